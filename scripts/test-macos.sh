#!/usr/bin/env bash
# Compiles every source file for macOS on Arm, with Zig's Clang, which carries that system's headers.
# The files and their flags are those of the aarch64 build. Nothing is linked or run. Needs Debian.
set -euo pipefail
cd "$(dirname "$0")/.."

# shellcheck source=scripts/cross.sh
source scripts/cross.sh

install_zig() {
    python3 -m venv "$cache/zig"
    "$cache/zig/bin/pip" install "ziglang==$1"
}

need jq ensurepip clang omp.h
prepare_aarch64
once zig install_zig 0.13.0
configure build-aarch64 aarch64

export ZIG_GLOBAL_CACHE_DIR=$cache/zig/cache
cp "$(clang -print-resource-dir)/include/omp.h" "$cache/zig/include"
zig=("$cache"/zig/lib/python*/site-packages/ziglang/zig)
compiler="'${zig[0]}' cc -target aarch64-macos -isystem '$cache/zig/include'"

# Apple's compiler takes OpenMP only through -Xclang.
commands=$(jq --raw-output --arg compiler "$compiler" 'unique_by(.file)[].command |
    sub("^[^ ]+"; $compiler) | sub(" -fopenmp"; " -Xclang -fopenmp") | sub(" -O3"; " -O1") |
    sub(" -o [^ ]+"; " -o /dev/null")' build-aarch64/compile_commands.json)
mkdir -p "$cache/zig/objects"
cd "$cache/zig/objects" # Zig leaves them in the current folder, whatever -o says
xargs -d '\n' -n 1 -P "$cores" sh -c <<<"$commands"
echo "All $(wc -l <<<"$commands") files compile for macOS."
