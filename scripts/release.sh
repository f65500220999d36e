#!/usr/bin/env bash
# Fills dist/ with an archive of static tools for each system, the .deb of build/, and SHA256SUMS.
# Each archive is tried before it gets there. Needs Debian for x86-64.
set -euo pipefail
cd "$(dirname "$0")/.."

# shellcheck source=scripts/cross.sh
source scripts/cross.sh

version=$(sed -n 's/^#define TK_VERSION "\(.*\)"/\1/p' include/ternkit/core/api.h)
work=build-release
static=(-DTERNKIT_STATIC=ON -DTERNKIT_TESTS=OFF)

# What is linked in, and the Debian package that has its licence.
everywhere=(xxhash:libxxhash-dev zlib:zlib1g-dev pcre2:libpcre2-dev jansson:libjansson-dev
    libzip:libzip-dev libyaml:libyaml-dev openblas:libopenblas-openmp-dev gcc-runtime:libgomp1)
on_linux=(glibc:libc6 openssl:libssl-dev libunistring:libunistring-dev)
on_windows=(mingw-w64:mingw-w64-common)

# copy_licences FOLDER NAME:PACKAGE... Debian's notices only point to the longer licences.
copy_licences() {
    local entry name
    mkdir "$1"
    for entry in "${@:2}"; do
        cp "/usr/share/doc/${entry#*:}/copyright" "$1/${entry%:*}.txt"
    done
    grep -ohE 'common-licenses/[A-Za-z0-9.-]*[A-Za-z0-9]' "$1"/* | sort -u | while read -r name; do
        cp "/usr/share/$name" "$1/${name#*/}.txt"
    done
}

# pack SYSTEM EXTENSION LICENCE...
pack() {
    local name=ternkit-$version-$1
    echo "Building $name.$2"
    # The linker warns of glibc's dlopen and name lookups, which no static tool reaches.
    compile "$work/$1" tools 2>"$work/log" || { cat "$work/log" && false; }
    rm -rf "${work:?}/$name"
    cmake --install "$work/$1" --prefix "$work/$name" --strip >/dev/null
    cp -r README.md LICENSE docs "$work/$name"
    copy_licences "$work/$name/licences" "${everywhere[@]}" "${@:3}"
    if [[ $2 == zip ]]; then
        (cd "$work" && zip -qrX9 "dist/$name.zip" "$name")
    else
        tar -czf "$work/dist/$name.$2" --owner=0 --group=0 --sort=name -C "$work" "$name"
    fi
    scripts/test-archive.sh "$work/dist/$name.$2"
}

need_to_build
need_debs libopenblas-openmp-dev zip unzip
prepare_aarch64
prepare_windows
once windows-openblas build_openblas_for_windows
once x86_64-libzip build_libzip -DCMAKE_INSTALL_PREFIX="$cache/x86_64"
rm -rf "$work/dist"
mkdir -p "$work/dist"

cmake -B "$work/linux-x86_64" --log-level=WARNING "${static[@]}" \
    -DCMAKE_PREFIX_PATH="$cache/x86_64" \
    -DTERNKIT_LAPACK=/usr/lib/x86_64-linux-gnu/openblas-openmp/libopenblas.a >/dev/null
pack linux-x86_64 tar.gz "${on_linux[@]}"

configure "$work/linux-aarch64" aarch64 "${static[@]}" \
    -DTERNKIT_LAPACK="$cache/aarch64/usr/lib/aarch64-linux-gnu/openblas-openmp/libopenblas.a"
pack linux-aarch64 tar.gz "${on_linux[@]}"

configure "$work/windows-x86_64" windows "${static[@]}" \
    -DTERNKIT_LAPACK="$cache/windows/lib/libopenblas.a"
pack windows-x86_64 zip "${on_windows[@]}"

(cd build && cpack -G DEB >/dev/null)
cp build/ternkit_"$version"_*.deb "$work/dist"
(cd "$work/dist" && sha256sum -- ternkit* >SHA256SUMS)
rm -rf dist
mv "$work/dist" dist
ls -lh dist
