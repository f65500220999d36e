#!/usr/bin/env bash
# Makes the packages in build/, and tries them outside the checkout, as their users would. Then
# builds a clone of HEAD with Clang, and has pip build one without OpenMP.
set -euo pipefail

top=$PWD
cores=$(getconf _NPROCESSORS_ONLN)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

step() {
    echo "== $*"
}

# main_job FOLDER_OF_TOOLS inspects, converts and verifies the sample pack.
main_job() {
    "$1/gguf-inspect" tiny-PQ2_0.gguf | grep 'rotation.*valid' >/dev/null
    "$1/gguf-quantize" tiny-PQ2_0.gguf out.gguf PTQ1_0 --force --quiet
    "$1/gguf-verify" out.gguf --strict --quiet
    cmp out.gguf "$top/tests/packs/qwen35-PTQ1_0.gguf"
}

# run_samples FOLDER. read_tensor and multiply both begin with the plain matrix's first weight.
run_samples() {
    "$1/convert_file" tiny-PQ2_0.gguf "$1/converted.gguf" Q2_0 >/dev/null 2>&1
    cmp "$1/converted.gguf" "$top/tests/packs/qwen35-Q2_0.gguf"
    local expected program
    expected=$("$prefix/bin/gguf-inspect" "$top/tests/packs/qwen35-unfolded-F32.gguf" \
        --values blk.0.ffn_up.weight --count 1 | awk 'END { print $NF }')
    for program in read_tensor multiply; do
        "$1/$program" repacked.gguf blk.0.ffn_up.weight |
            awk -v x="$expected" 'NR == 1 { near = ($1 - x)^2 < 1e-4 * x^2 } END { exit !near }'
    done
}

# build_samples SOURCES FOLDER. It hides the linker's warnings about glibc in a static libcrypto.
build_samples() {
    local source name
    mkdir -p "$2"/{shared,static}
    for source in "$1"/*.c; do
        name=$(basename "$source" .c)
        cc "$source" -o "$2/shared/$name" "${shared[@]}" -Wl,-rpath,"${library%/*}"
        cc -static "$source" -o "$2/static/$name" "${static[@]}" 2>log || { cat log && false; }
    done
}

step "packages"
rm -f build/ternkit[-_]*.{deb,tar.gz}
(cd build && cpack >/dev/null)
cd "$scratch"
cp -r "$top/samples/." .
mkdir tarball
tar -xzf "$top"/build/ternkit-*.tar.gz -C tarball --strip-components 1
prefix=$scratch/tarball
main_job "$prefix/bin"
if [[ -e /etc/debian_version ]]; then
    dpkg-deb --field "$top"/build/ternkit_*.deb Depends | grep 'libxxhash0' >/dev/null
    apt-get install --simulate "$top"/build/ternkit_*.deb >/dev/null
    dpkg-deb --extract "$top"/build/ternkit_*.deb deb
    prefix=$scratch/deb/usr
    main_job "$prefix/bin"
fi
"$top/scripts/test-readme.sh" "$prefix/bin"
for tool in "$prefix"/bin/*; do
    test -s "$prefix/share/ternkit/schemas/${tool##*/}.schema.json"
    test -s "$prefix/share/man/man1/${tool##*/}.1"
    test -s "$prefix/share/bash-completion/completions/${tool##*/}"
done

step "headers compile alone, as C and as C++"
strict=(-Wall -Wextra -Wpedantic -Werror -fsyntax-only -I "$prefix/include")
find "$prefix/include" -name '*.h' -print0 | xargs -0 cc -std=c11 "${strict[@]}" -x c
find "$prefix/include" -name '*.h' -print0 | xargs -0 c++ -std=c++11 "${strict[@]}" -x c++

step "the shared library exports the public API alone"
library=$(find "$prefix" -name libternkit.so)
nm -D --defined-only "$library" | awk '{ print $3 }' | sort >exported
cc -E -P -I "$prefix/include" "$prefix/include/ternkit/ternkit.h" | grep -ow 'tk_[a-z0-9_]*' | sort -u >public
comm -23 exported public | diff - /dev/null

step "samples, with CMake, with pkg-config, and static"
"$prefix/bin/gguf-repack" tiny-PQ2_0.gguf repacked.gguf --layout 4x8 --quiet
cmake -B with-cmake -DCMAKE_PREFIX_PATH="$prefix" >/dev/null
cmake --build with-cmake >/dev/null
run_samples with-cmake
export PKG_CONFIG_PATH=${library%/*}/pkgconfig
read -ra shared < <(pkg-config --cflags --libs ternkit)
read -ra static < <(pkg-config --cflags --libs --static ternkit)
build_samples . current
run_samples current/shared
run_samples current/static

step "the released samples, unchanged"
build_samples "$top/tests/release/samples" released
for programs in released/*; do
    "$top/tests/release/samples/run.sh" "$programs"
done

# These are about what compiles, links and installs, so they are not optimized.
step "a clone, with Clang"
git clone --quiet "file://$top" clone
cmake -S clone -B clone/build -DCMAKE_C_COMPILER=clang -DCMAKE_C_FLAGS_RELEASE=-O0 -DTERNKIT_WERROR=ON \
    -DTERNKIT_TESTS=OFF >/dev/null
cmake --build clone/build --parallel "$cores" >/dev/null
cmake --install clone/build --prefix "$scratch/installed" >/dev/null
main_job installed/bin

step "missing packages are named"
PKG_CONFIG_LIBDIR=/nowhere cmake -S clone -B lacking >log 2>&1 && exit 1
grep -q 'apt-get install libxxhash-dev libzip-dev' log

step "pip, from a git URL, without OpenMP"
python3 -m venv venv
CMAKE_ARGS='-DTERNKIT_OPENMP=OFF -DCMAKE_C_FLAGS_RELEASE=-Og -DTERNKIT_WERROR=ON' CMAKE_BUILD_PARALLEL_LEVEL=$cores \
    venv/bin/pip install --quiet --disable-pip-version-check "git+file://$scratch/clone"
main_job venv/bin
test -s venv/share/ternkit/schemas/common.schema.json
"$top/scripts/test-readme.sh" venv/bin

step "the sample in Python"
mkdir release
cp "$top/tests/packs/qwen35-Q2_0.gguf" release
PATH=$scratch/venv/bin:$PATH python gate_release.py release >/dev/null
cp tiny-PQ2_0.gguf release
PATH=$scratch/venv/bin:$PATH python gate_release.py release >log 2>&1 && exit 1
grep -q '^runtime.refuses' log
step "all is well"
