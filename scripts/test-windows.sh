#!/usr/bin/env bash
# Cross-builds for Windows in build-windows/, and runs the suites under Wine. Needs Debian.
# Options go to ctest. On Windows itself, it runs the suites that such a build has left there.
set -euo pipefail
cd "$(dirname "$0")/.."

if [[ $OSTYPE == msys* || $OSTYPE == cygwin* ]]; then
    for suite in build-windows/tests/test_*.exe; do
        "$suite"
    done
    exit
fi

# shellcheck source=scripts/cross.sh
source scripts/cross.sh

prepare_windows
# -O2 compiles faster than -O3, and asserts stay on. ./dev release tries the tools as shipped.
configure build-windows windows -DTERNKIT_STATIC=ON -DCMAKE_C_FLAGS_RELEASE=-O2
compile build-windows all
start_wine
run_suites build-windows "$@"
