#!/usr/bin/env bash
# Cross-builds for aarch64 in build-aarch64/, and tests the kernels under qemu-user. Needs Debian.
# With options for ctest, it runs those suites instead: -R . runs them all.
set -euo pipefail
cd "$(dirname "$0")/.."

# shellcheck source=scripts/packages.sh
source scripts/packages.sh

cache=${TERNKIT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/ternkit}
sysroot=$cache/aarch64
cores=$(getconf _NPROCESSORS_ONLN)
libraries=(libxxhash0 libxxhash-dev zlib1g zlib1g-dev libssl-dev libpcre2-8-0 libpcre2-dev
    libjansson4 libjansson-dev check libsubunit0 libsubunit-dev)

install_tools() {
    local missing=()
    command -v aarch64-linux-gnu-gcc >/dev/null || missing+=(gcc-aarch64-linux-gnu)
    [[ -e /usr/aarch64-linux-gnu/include/stdio.h ]] || missing+=(libc6-dev-arm64-cross)
    command -v qemu-aarch64 >/dev/null || missing+=(qemu-user)
    if ((${#missing[@]} > 0)); then
        install_packages apt-get "${missing[@]}"
    fi
    need make cmake pkg-config
}

# Unpacks the arm64 libraries into a folder. apt gets package lists of its own for this, so the
# host's packages and architectures stay as they are.
make_sysroot() (
    local work=$sysroot.partial package link
    echo "Unpacking the arm64 libraries into $sysroot"
    rm -rf "$work"
    mkdir -p "$work"/{lists/partial,root/usr/lib}
    cd "$work"
    local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
        -o "Dir::State::Lists=$work/lists" -o Dir::State::status=/dev/null -o "Dir::Cache=$work"
        -o "APT::Sandbox::User=$(id -un)")
    "${apt[@]}" update
    # OpenSSL's package has another name in each release of Debian.
    if ! "${apt[@]}" download "${libraries[@]}" '?name(^libssl[0-9t]+$)'; then
        echo "apt's sources lack arm64 packages. Run this on Debian, or in a container of it." >&2
        exit 1
    fi
    ln -s usr/lib root/lib
    for package in *.deb; do
        dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink -C root
    done
    find root -lname '/*' | while read -r link; do
        ln -sfn "$sysroot$(readlink "$link")" "$link"
    done
    mv root "$sysroot"
    rm -rf "$work"
)

if [[ $(package_manager) != apt-get ]]; then
    echo "The aarch64 tests need apt. Run them on Debian, or in a container of it." >&2
    exit 1
fi
install_tools
[[ -d $sysroot ]] || make_sysroot

cmake -B build-aarch64 --log-level=WARNING -DCMAKE_TOOLCHAIN_FILE="$PWD/cmake/aarch64.cmake" \
    -DTERNKIT_SYSROOT="$sysroot" -DTERNKIT_WERROR=ON -Wno-dev --no-warn-unused-cli >/dev/null

build() {
    cmake --build build-aarch64 --parallel "$cores" --target "$@" >/dev/null
}

run_suites() {
    (cd build-aarch64 && ctest --parallel "$cores" --output-on-failure --no-tests=error "$@")
}

export QEMU_CPU=neoverse-n1
if (($# > 0)); then
    build all
    run_suites "$@"
    exit
fi

# test_on CPU SUITES
test_on() {
    local type
    echo "On an emulated $1:"
    export QEMU_CPU=$1
    run_suites -R "$2"
    for type in PQ2_0 Q2_0; do
        build-aarch64/emulated/gguf-quantize "tests/packs/qwen35-$type.gguf" \
            build-aarch64/converted.gguf PTQ1_0 --force --quiet
        cmp build-aarch64/converted.gguf tests/packs/qwen35-PTQ1_0.gguf
        echo "gguf-quantize turns the $type test pack into the PTQ1_0 one, byte for byte."
    done
}

build gguf-quantize test_kernels test_codecs test_transform test_matmul
test_on neoverse-n1 'kernels|codecs|transform|matmul'
test_on cortex-a53 matmul # it lacks the dot product, so a stray instruction would trap
