# shellcheck shell=bash
# `need NAME...` installs whichever of these are missing, and says so. It asks for root only then.

# A dash stands for what the system has already. cmake/missing.cmake reads this table too.
# name          found by       apt              dnf                  Homebrew
package_table='
cc              command        gcc              gcc                  gcc
make            command        make             make                 make
cmake           command        cmake            cmake                cmake
pkg-config      command        pkg-config       pkgconf-pkg-config   pkgconf
clang           command        clang            clang                llvm
clang-format    command        clang-format     clang-tools-extra    clang-format
clang-tidy      command        clang-tidy       clang-tools-extra    llvm
shellcheck      command        shellcheck       ShellCheck           shellcheck
libxxhash       pkg-config     libxxhash-dev    xxhash-devel         xxhash
zlib            pkg-config     zlib1g-dev       zlib-devel           zlib
libzip          pkg-config     libzip-dev       libzip-devel         libzip
unistr.h        cc-header      libunistring-dev libunistring-devel   libunistring
libcrypto       pkg-config     libssl-dev       openssl-devel        openssl
libpcre2-8      pkg-config     libpcre2-dev     pcre2-devel          pcre2
jansson         pkg-config     libjansson-dev   jansson-devel        jansson
yaml-0.1        pkg-config     libyaml-dev      libyaml-devel        libyaml
check           pkg-config     check            check-devel          check
lapack          pkg-config     libopenblas-dev  lapack-devel         -
stdio.h         cc-header      libc6-dev        glibc-devel          gcc
omp.h           clang-header   libomp-dev       libomp-devel         libomp
ensurepip       python         python3-venv     python3              python
c++             command        g++              gcc-c++              gcc
git             command        git              git                  git
file            command        file             file                 file-formula
dpkg-shlibdeps  command        dpkg-dev         dpkg-dev             dpkg
curl            command        curl             curl                 curl
jq              command        jq               jq                   jq
gcovr           command        gcovr            gcovr                gcovr
libfuzzer       clang-runtime  libclang-rt-dev  compiler-rt          llvm
'

is_present() {
    case $2 in
    command) command -v "$1" ;;
    pkg-config) pkg-config --exists "$1" ;;
    cc-header | clang-header) echo "#include <$1>" | "${2%-header}" -E - ;;
    clang-runtime) find "$(clang -print-resource-dir)/lib/" -name '*fuzzer*' | grep . ;;
    python) python3 -c "import $1" ;;
    esac >/dev/null 2>&1
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

package_manager() {
    local manager
    for manager in apt-get dnf brew; do
        if command -v "$manager" >/dev/null; then
            echo "$manager"
            return
        fi
    done
}

install_packages() {
    local manager=$1
    shift
    if [[ -z $manager ]]; then
        echo "Missing: $*. Install them, then run this again." >&2
        return 1
    fi
    echo "Installing with $manager: $*"
    case $manager in
    apt-get)
        as_root apt-get update -qq
        as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$@" >/dev/null
        ;;
    dnf) as_root dnf install -y -q "$@" ;;
    brew) brew install "$@" ;;
    esac
}

need() {
    local manager name found_by apt dnf brew missing=()
    manager=$(package_manager)
    while read -r name found_by apt dnf brew; do
        if [[ -n $name && " $* " == *" $name "* ]] && ! is_present "$name" "$found_by"; then
            case $manager in
            apt-get) missing+=("$apt") ;;
            dnf) missing+=("$dnf") ;;
            brew) [[ $brew == - ]] || missing+=("$brew") ;;
            *) missing+=("$name") ;;
            esac
        fi
    done <<<"$package_table"
    if ((${#missing[@]} > 0)); then
        install_packages "$manager" "${missing[@]}"
    fi
}

need_to_build() {
    need cc stdio.h make cmake pkg-config libxxhash zlib libzip unistr.h libcrypto libpcre2-8 \
        jansson yaml-0.1 lapack
}

# need_debs PACKAGE...: the same by Debian's names, for what only Debian offers.
need_debs() {
    local package missing=()
    if [[ $(package_manager) != apt-get ]]; then
        echo "This needs apt. Run it on Debian, or in a container of it." >&2
        return 1
    fi
    for package; do
        dpkg-query --show --showformat '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
            missing+=("$package")
    done
    if ((${#missing[@]} > 0)); then
        install_packages apt-get --no-install-recommends "${missing[@]}"
    fi
}

# Homebrew keeps these out of the default paths. Apple's compiler has no OpenMP without libomp.
if [[ $(package_manager) == brew ]]; then
    OpenMP_ROOT=$(brew --prefix)/opt/libomp
    [[ -d $OpenMP_ROOT ]] || install_packages brew libomp
    PATH=$PATH:$(brew --prefix)/opt/llvm/bin
    PKG_CONFIG_PATH=${PKG_CONFIG_PATH:-}:$(brew --prefix)/opt/zlib/lib/pkgconfig
    CPATH=${CPATH:+$CPATH:}$(brew --prefix)/opt/libunistring/include
    export OpenMP_ROOT PKG_CONFIG_PATH CPATH
fi
