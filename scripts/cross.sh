# shellcheck shell=bash
# Building for other systems, on Debian for x86-64. Their libraries go into folders of the cache.
# Source it from the top of the checkout.

# shellcheck source=scripts/building.sh
source scripts/building.sh

toolchains=$PWD/cmake

# Gives apt package lists of its own, in the current folder, so that the host's stay as they are.
private_apt() {
    mkdir -p lists/partial
    apt-get -qq -o "Dir::State::Lists=$PWD/lists" -o Dir::State::status=/dev/null \
        -o "Dir::Cache=$PWD" -o "APT::Sandbox::User=$(id -un)" "$@"
}

# configure FOLDER SYSTEM [CMAKE OPTION...]
configure() {
    cmake -B "$1" --log-level=WARNING -Wno-dev --no-warn-unused-cli -DTERNKIT_WERROR=ON \
        -DCMAKE_TOOLCHAIN_FILE="$toolchains/$2.cmake" -DTERNKIT_SYSROOT="$cache/$2" "${@:3}" >/dev/null
}

unpack_arm64_libraries() {
    local arm64=(-o APT::Architecture=arm64 -o APT::Architectures=arm64) package link
    private_apt "${arm64[@]}" update
    # OpenSSL's package has another name in each release of Debian.
    private_apt "${arm64[@]}" download libxxhash{0,-dev} zlib1g{,-dev} libpcre2-{8-0,dev} \
        '?name(^libssl[0-9t]+$)' libssl-dev libjansson{4,-dev} check libsubunit{0,-dev} \
        libunistring{2,-dev} libyaml{-0-2,-dev} libopenblas-openmp-dev
    mkdir -p root/usr/lib
    ln -s usr/lib root/lib
    for package in *.deb; do
        dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink -C root
    done
    find root -lname '/*' | while read -r link; do
        ln -sfn "$cache/aarch64$(readlink "$link")" "$link"
    done
    rm -rf "$cache/aarch64"
    mv root "$cache/aarch64"
    DESTDIR=$cache/aarch64 build_libzip -DCMAKE_TOOLCHAIN_FILE="$toolchains/aarch64.cmake" \
        -DTERNKIT_SYSROOT="$cache/aarch64" -DCMAKE_INSTALL_PREFIX=/usr \
        -DCMAKE_INSTALL_LIBDIR=lib/aarch64-linux-gnu
}

prepare_aarch64() {
    need_debs gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user make cmake pkg-config xz-utils
    once aarch64 unpack_arm64_libraries
}

# unpack_source PACKAGE SHA256: the makers' tarball, as Debian 12's source package holds it.
unpack_source() {
    local own=(-o "Dir::Etc::SourceList=$PWD/sources.list" -o Dir::Etc::SourceParts=/dev/null)
    # shellcheck disable=SC2016 # apt fills these in
    apt-get indextargets --format 'deb-src $(REPO_URI) bookworm main' 'Label: Debian' |
        sort -u >sources.list
    private_apt "${own[@]}" update
    private_apt "${own[@]}" source --download-only --tar-only --only-source "$1"
    local tarball=("$1"_*.orig.tar.[gx]z)
    echo "$2  ${tarball[0]}" | sha256sum --check
    mkdir source
    tar -xf "${tarball[0]}" -C source --strip-components 1
}

# build_static PACKAGE SHA256 FOLDER_IN_IT [CMAKE OPTION...]
build_static() {
    unpack_source "$1" "$2"
    cmake -S "source/$3" -B build -DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=OFF "${@:4}"
    compile build install
}

# build_libzip [CMAKE OPTION...]. Debian has no static build of it. An .npz needs only deflate.
build_libzip() {
    build_static libzip a60473ffdb7b4260c08bfa19c2ccea0438edac11193c3afbbb1f17fbcf6c6132 . \
        -DENABLE_{GNUTLS,MBEDTLS,OPENSSL,WINDOWS_CRYPTO,BZIP2,LZMA}=OFF \
        -DBUILD_{TOOLS,REGRESS,EXAMPLES,DOC}=OFF -DCMAKE_POSITION_INDEPENDENT_CODE=ON "$@"
}

# build_yaml [CMAKE OPTION...]. Its CMake files, unlike its others, make no file for pkg-config.
build_yaml() {
    build_static libyaml fa240dbf262be053f3898006d502d514936c818e422afdcf33921c63bed9bf2e . \
        -DBUILD_TESTING=OFF "$@"
    mkdir -p "$cache/windows/lib/pkgconfig"
    printf 'Name: LibYAML\nDescription:\nVersion: 0.2.5\nCflags: -I%s\nLibs: -L%s -lyaml\n' \
        "$cache"/windows/{include,lib} >"$cache/windows/lib/pkgconfig/yaml-0.1.pc"
}

# for_windows FUNCTION [WORD...] runs one of the three above with the cross compiler.
for_windows() {
    "$@" -DCMAKE_TOOLCHAIN_FILE="$toolchains/windows.cmake" -DCMAKE_INSTALL_PREFIX="$cache/windows"
}

# Only what we call: single precision, and no threads of its own.
#
# OpenBLAS compares this compiler's version, "12-posix", with 4.6 as text, and takes it for too old
# for AVX2. It then gives Haswell's kernels the packing of Sandy Bridge's, which ruins every
# triangular solve. The two empty settings overrule that. The vectorizer is off, as it is for some
# kernels in later versions of OpenBLAS, and the stack is not aligned for AVX.
build_openblas_for_windows() {
    unpack_source openblas bbec5cca61c8033b2d57aaecde205d709323a0b35a5f193290081dbb3826848a
    make -C source --jobs "$cores" libs CC=x86_64-w64-mingw32-gcc-posix HOSTCC=cc BINARY=64 \
        CROSS=1 CROSS_SUFFIX=x86_64-w64-mingw32- TARGET=NEHALEM DYNAMIC_ARCH=1 \
        DYNAMIC_LIST='HASWELL SKYLAKEX' NO_AVX2= OLDGCC= USE_THREAD=0 \
        COMMON_OPT='-O2 -fno-tree-vectorize -Wa,-muse-unaligned-vector-move' \
        USE_LOCKING=1 NUM_THREADS=32 BUILD_SINGLE=1 NO_CBLAS=1 NO_LAPACKE=1 NOFORTRAN=1 C_LAPACK=1
    cp --dereference source/libopenblas.a "$cache/windows/lib/"
}

# Debian's source of OpenBLAS has no eigensolver. This compiles LAPACK's, and whatever that calls
# and OpenBLAS lacks.
build_eigensolver_for_windows() {
    local mingw=x86_64-w64-mingw32 name file wanted=ssyevr
    unpack_source lapack 4b9ba79bfd4921ca820e83979db76ab3363155709444a787979e81c22285ffa9
    "$mingw-gfortran-posix" -O2 -frecursive -c source/SRC/{la_constants.f90,la_xisnan.F90}
    while [[ -n $wanted ]]; do
        for name in $wanted; do
            file=$(find source/{SRC,INSTALL} -maxdepth 1 -name "$name.[fF]*" | head -n 1)
            "$mingw-gfortran-posix" -O2 -frecursive -c "$file"
        done
        wanted=$({ "$mingw-nm" --defined-only "$cache/windows/lib/libopenblas.a" && "$mingw-nm" ./*.o; } |
            awk '$2 == "T" { known[$3] } $1 == "U" && $2 ~ /^[a-z0-9]+_$/ { used[$2] }
                END { for (name in used) if (!(name in known)) print substr(name, 1, length(name) - 1) }')
    done
    rm -f "$cache/windows/lib/libeigensolver.a"
    "$mingw-ar" rcs "$cache/windows/lib/libeigensolver.a" ./*.o
}

prepare_windows() {
    need_debs gcc-mingw-w64-x86-64-posix libz-mingw-w64-dev wine wine64 make cmake pkg-config \
        xz-utils
    once windows-xxhash for_windows build_static xxhash \
        3bb6b7d6f30c591dd65aaaff1c8b7a5b94d81687998ca9400082c739a690436c cmake_unofficial \
        -DXXHASH_BUILD_XXHSUM=OFF
    once windows-pcre2 for_windows build_static pcre2 \
        c33b418e3b936ee3153de2c61cc638e7e4fe3156022a5c77d0711bcbb9d64f1f . \
        -DPCRE2_SUPPORT_JIT=ON -DPCRE2_BUILD_PCRE2GREP=OFF -DPCRE2_BUILD_TESTS=OFF
    once windows-jansson for_windows build_static jansson \
        c739578bf6b764aa0752db9a2fdadcfe921c78f1228c7ec0bb47fa804c55d17b . \
        -DJANSSON_BUILD_DOCS=OFF -DJANSSON_EXAMPLES=OFF -DJANSSON_WITHOUT_TESTS=ON
    once windows-check for_windows build_static check \
        8451b68ac5d6f3157b24f22eceff575bcf566264f6d78f3852f89d4e08cf42e1 . \
        -DBUILD_TESTING=OFF
    once windows-yaml for_windows build_yaml
    once windows-libzip for_windows build_libzip
}

# Starts Wine's server and services ahead of the tests. If the first tool started them, they would
# inherit its output and keep the pipe open.
start_wine() {
    export WINEPREFIX=$cache/wine WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml=' LC_ALL=C.UTF-8
    mkdir -p "$WINEPREFIX"
    wineserver --persistent=120 </dev/null >/dev/null 2>&1 || true
    wine wineboot </dev/null >/dev/null 2>&1
}
