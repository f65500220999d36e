#!/usr/bin/env bash
# Fills dist/ with an archive and a wheel of static tools for each system, the .deb of build/, and
# SHA256SUMS. Each is tried before it gets there. Needs Debian for x86-64.
set -euo pipefail
cd "$(dirname "$0")/.."

# shellcheck source=scripts/cross.sh
source scripts/cross.sh
# shellcheck source=scripts/packing.sh
source scripts/packing.sh

# What is linked in, and the Debian package that has its licence.
everywhere=(xxhash:libxxhash-dev zlib:zlib1g-dev pcre2:libpcre2-dev jansson:libjansson-dev
    libzip:libzip-dev libyaml:libyaml-dev openblas:libopenblas-openmp-dev lapack:liblapack3 gcc-runtime:libgomp1)
on_linux=(glibc:libc6 openssl:libssl-dev libunistring:libunistring-dev)
on_windows=(mingw-w64:mingw-w64-common)

# copy_licences FOLDER NAME:PACKAGE... Debian's notices only point to the longer licences.
copy_licences() {
    local entry name
    for entry in "${@:2}"; do
        cp "/usr/share/doc/${entry#*:}/copyright" "$1/${entry%:*}.txt"
    done
    grep -ohE 'common-licenses/[A-Za-z0-9.-]*[A-Za-z0-9]' "$1"/* | sort -u | while read -r name; do
        cp "/usr/share/$name" "$1/${name#*/}.txt"
    done
}

# archives_of COMPILER ARCHIVE... gives their paths as a CMake list.
archives_of() {
    local archive
    for archive in "${@:2}"; do
        "$1" -print-file-name="$archive"
    done | paste -s -d ';'
}

# lapack_of ROOT CPU ARCHIVE... gives a CMake list. Debian's LAPACK needs Fortran's runtime. That
# refers weakly to a function that it calls on exit, which a static link would leave out.
lapack_of() {
    printf '%s;' -Wl,--undefined=pthread_mutex_destroy "$1/usr/lib/$2-linux-gnu/openblas-openmp/libopenblas.a"
    archives_of "$2-linux-gnu-gcc" "${@:3}"
}

# release SYSTEM LICENCE...
release() {
    local folder cpu=${1#*-}
    echo "Building for $1"
    install_tools "$1"
    copy_licences "$folder/licences" "${everywhere[@]}" "${@:2}"
    if [[ $1 == windows-* ]]; then
        pack "$folder" zip win_amd64
    else # static tools need nothing of either C library
        pack "$folder" tar.gz "manylinux_2_17_$cpu" "musllinux_1_1_$cpu"
    fi
}

need_to_build
need_debs liblapack3 libopenblas-openmp-dev libgfortran-12-dev{,-arm64-cross} zip unzip \
    gfortran-mingw-w64-x86-64-posix
prepare_aarch64
prepare_windows
once windows-openblas build_openblas_for_windows
once windows-eigensolver build_eigensolver_for_windows
once x86_64-libzip build_libzip -DCMAKE_INSTALL_PREFIX="$cache/x86_64"
start_release

cmake -B "$work/linux-x86_64" --log-level=WARNING "${static[@]}" \
    -DCMAKE_PREFIX_PATH="$cache/x86_64" \
    -DTERNKIT_LAPACK="$(lapack_of "" x86_64 libgfortran.a libquadmath.a)" >/dev/null
release linux-x86_64 "${on_linux[@]}"

configure "$work/linux-aarch64" aarch64 "${static[@]}" \
    -DTERNKIT_LAPACK="$(lapack_of "$cache/aarch64" aarch64 libgfortran.a)"
release linux-aarch64 "${on_linux[@]}"

lapack=$(printf '%s;' "$cache"/windows/lib/lib{eigensolver,openblas}.a)
lapack+=$(archives_of x86_64-w64-mingw32-gfortran-posix libgfortran.a libquadmath.a)
configure "$work/windows-x86_64" windows "${static[@]}" -DTERNKIT_LAPACK="$lapack"
release windows-x86_64 "${on_windows[@]}"

(cd build && cpack -G DEB >/dev/null)
cp build/ternkit_"$version"_*.deb "$work/dist"
(cd "$work/dist" && sha256sum -- ternkit* >SHA256SUMS)
finish_release
