#!/usr/bin/env bash
# Fills dist/ with the archive and the wheel for macOS on Arm. Needs such a Mac, with Homebrew, whose
# static libraries are linked in. They run only on the version of macOS that they were built for.
set -euo pipefail
cd "$(dirname "$0")/.."

# shellcheck source=scripts/packing.sh
source scripts/packing.sh

formulae=(xxhash zlib pcre2 jansson libyaml libunistring openssl libomp)

# Homebrew has no static build of it.
build_libzip_for_macos() {
    brew unpack --destdir . libzip
    cmake -S libzip-* -B build -DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=OFF \
        -DENABLE_{COMMONCRYPTO,GNUTLS,MBEDTLS,OPENSSL,BZIP2,LZMA,ZSTD}=OFF \
        -DBUILD_{TOOLS,REGRESS,EXAMPLES,DOC}=OFF -DCMAKE_INSTALL_PREFIX="$cache/macos"
    compile build install
    cp libzip-*/LICENSE "$cache/macos"
}

brew install --quiet "${formulae[@]}"
once macos-libzip build_libzip_for_macos
start_release
PKG_CONFIG_PATH=$cache/macos/lib/pkgconfig:$PKG_CONFIG_PATH \
    cmake -B "$work/macos-arm64" --log-level=WARNING "${static[@]}" >/dev/null
install_tools macos-arm64
cp "$cache/macos/LICENSE" "$folder/licences/libzip.txt"
for formula in "${formulae[@]}"; do
    find "$(brew --prefix "$formula")/" -maxdepth 1 \( -iname 'licen[cs]e*' -o -iname 'copying*' \) \
        -exec cat {} + >"$folder/licences/$formula.txt"
done
system=$(sw_vers -productVersion)
pack "$folder" tar.gz "macosx_${system%%.*}_0_arm64"
finish_release
