# shellcheck shell=bash
# Packing a system's static tools as an archive and as a wheel. Source it from the top of the checkout.

# shellcheck source=scripts/building.sh
source scripts/building.sh

version=$(sed -n 's/^#define TK_VERSION "\(.*\)"/\1/p' include/ternkit/core/api.h)
work=build-release
# shellcheck disable=SC2034 # for the scripts that source this
static=(-DTERNKIT_STATIC=ON -DTERNKIT_TESTS=OFF)
packers=$cache/packers/bin

install_packers() {
    python3 -m venv --clear "$cache/packers"
    "$packers/pip" install "$@"
}

start_release() {
    # shellcheck disable=SC2046 # each line is one requirement
    once packers install_packers $(cat scripts/wheel-requirements.txt)
    rm -rf "$work/dist"
    mkdir -p "$work/dist"
}

# install_tools SYSTEM builds $work/SYSTEM, and sets `folder` to what is to be packed.
install_tools() {
    folder=$work/ternkit-$version-$1
    # The linker warns of glibc's dlopen and name lookups, which no static tool reaches.
    compile "$work/$1" tools 2>"$work/log" || { cat "$work/log" >&2 && return 1; }
    rm -rf "$folder"
    cmake --install "$work/$1" --prefix "$folder" --strip >/dev/null
    cp -r README.md CHANGELOG.md LICENSE docs "$folder"
    mkdir "$folder/licences"
}

# make_wheel FOLDER PLATFORM_TAG... pip puts a wheel's scripts on the PATH, whatever they are.
make_wheel() {
    local root=$work/wheel name=ternkit-$version
    rm -rf "$root"
    mkdir -p "$root/$name.data/data"
    cp -r "$1/bin" "$root/$name.data/scripts"
    cp -r "$1/share" "$root/$name.data/data"
    "$packers/python" -c 'import sys, scikit_build_core.build as backend
backend.prepare_metadata_for_build_wheel(sys.argv[1])' "$root" >/dev/null
    cp -r "$1/licences" "$root/$name.dist-info/licenses/linked"
    {
        printf 'Wheel-Version: 1.0\nGenerator: ternkit\nRoot-Is-Purelib: false\n'
        printf 'Tag: py3-none-%s\n' "${@:2}"
    } >"$root/$name.dist-info/WHEEL"
    "$packers/wheel" pack "$root" --dest-dir "$work/dist" >/dev/null
}

# pack FOLDER EXTENSION PLATFORM_TAG... makes both, and tries them.
pack() {
    local name=${1##*/} owner=(--owner=0 --group=0)
    [[ $OSTYPE != darwin* ]] || owner=(--uid 0 --gid 0)
    if [[ $2 == zip ]]; then
        (cd "$work" && zip -qrX9 "dist/$name.zip" "$name")
    else
        tar -czf "$work/dist/$name.$2" "${owner[@]}" -C "$work" "$name"
    fi
    make_wheel "$1" "${@:3}"
    "$packers/twine" --no-color check --strict "$work"/dist/*"$3"*.whl
    scripts/test-download.sh "$work/dist/$name.$2" "$work"/dist/*"$3"*.whl
}

finish_release() {
    rm -rf dist
    mv "$work/dist" dist
    ls -lh dist
}
