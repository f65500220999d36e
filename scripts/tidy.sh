#!/usr/bin/env bash
# Runs clang-tidy on the C files given, from the top of the checkout, with build/'s flags.
set -euo pipefail

printf '%s\n' "$@" | xargs -n 4 -P "$(getconf _NPROCESSORS_ONLN)" \
    clang-tidy -p build --quiet --extra-arg=-Wno-unknown-warning-option 2>&1 |
    sed '/warnings\{0,1\} generated/d'
