#!/usr/bin/env bash
# Cross-builds for aarch64 in build-aarch64/, and tests the kernels under qemu-user. Needs Debian.
# With options for ctest, it runs those suites instead: -R . runs them all.
set -euo pipefail
cd "$(dirname "$0")/.."

# shellcheck source=scripts/cross.sh
source scripts/cross.sh

prepare_aarch64
# -O2 compiles faster than -O3, and asserts stay on. ./dev release tries the tools as shipped.
configure build-aarch64 aarch64 -DCMAKE_C_FLAGS_RELEASE=-O2

export QEMU_CPU=neoverse-n1
if (($# > 0)); then
    compile build-aarch64 all
    run_suites build-aarch64 "$@"
    exit
fi

# test_on CPU SUITES
test_on() {
    local type
    echo "On an emulated $1:"
    export QEMU_CPU=$1
    run_suites build-aarch64 -R "$2"
    for type in PQ2_0 Q2_0; do
        build-aarch64/emulated/gguf-quantize "tests/packs/qwen35-$type.gguf" \
            build-aarch64/converted.gguf PTQ1_0 --force --quiet
        cmp build-aarch64/converted.gguf tests/packs/qwen35-PTQ1_0.gguf
        echo "gguf-quantize turns the $type test pack into the PTQ1_0 one, byte for byte."
    done
}

compile build-aarch64 gguf-quantize test_kernels test_codecs test_transform test_matmul
test_on neoverse-n1 'kernels|codecs|transform|matmul'
test_on max 'kernels|matmul' # it has i8mm
test_on cortex-a53 matmul # it lacks the dot product, so a stray instruction would trap
