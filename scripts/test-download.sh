#!/usr/bin/env bash
# usage: scripts/test-download.sh ARCHIVE WHEEL
# Unpacks the one and installs the other in an empty folder. Their tools must be the same files, and
# do what those of build/ do, with every kernel that this machine can run.
set -euo pipefail
archive=$(realpath "$1") wheel=$(realpath "$2")
cd "$(dirname "$0")/.."

# shellcheck source=scripts/cross.sh
source scripts/cross.sh

top=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# OpenBLAS's kernels, each with the flag of /proc/cpuinfo that it needs. It runs one that it is told
# to, whether the CPU can or not.
cores_x86=(Prescott:pni Nehalem:sse4_2 Sandybridge:avx Haswell:avx2 Zen:avx2 SkylakeX:avx512vl)
levels=(scalar avx2 avx-vnni avx512 avx512-vnni avx512-vbmi avx512-bf16)
emulator='' suffix='' is_slow=false platform=() blas_cores=()
case $archive in
*windows-x86_64.zip)
    start_wine
    emulator=wine suffix=.exe platform=(--platform win_amd64)
    cores_x86=(Nehalem:sse4_2 Haswell:avx2 SkylakeX:avx512vl)
    ;;
*linux-aarch64.tar.gz)
    # A calibration takes minutes under qemu, so there is one. ./dev aarch64 tries our kernels.
    emulator=qemu-aarch64 platform=(--platform manylinux_2_17_aarch64) is_slow=true
    cores_x86=() blas_cores=(NeoverseN1) levels=(scalar neon neon-dot neon-i8mm)
    ;;
*macos-arm64.tar.gz) cores_x86=() levels=(scalar neon neon-dot neon-i8mm) ;;
esac
for core in ${cores_x86[@]+"${cores_x86[@]}"}; do
    if grep -qw "${core#*:}" /proc/cpuinfo; then blas_cores+=("${core%:*}"); fi
done

if [[ $archive == *.zip ]]; then unzip -q "$archive"; else tar -xzf "$archive"; fi
unpacked=$(echo "$scratch"/ternkit-*)
python3 -m venv venv
if [[ -n $emulator ]]; then
    prefix=$scratch/target
    venv/bin/pip install --quiet --no-index "${platform[@]}" --no-deps --target "$prefix" "$wheel"
else
    prefix=$scratch/venv
    venv/bin/pip install --quiet --no-index "$wheel"
    UV_TOOL_DIR=uv UV_TOOL_BIN_DIR=$scratch/uv-bin "$cache/packers/bin/uv" tool install --quiet \
        --no-index --python venv/bin/python "$wheel"
    uv-bin/gguf-inspect --version >/dev/null
fi

# The libraries that a program needs, but for those that are part of Windows or macOS.
needed_by() {
    if [[ $archive == *macos* ]]; then
        otool -L "$1" | awk 'NR > 1 && $1 !~ /^\/usr\/lib\// { print $1 }'
    else
        objdump -p "$1" | awk '/NEEDED|DLL Name/ { print tolower($NF) }' |
            grep -vxE '(kernel32|msvcrt|shell32|shlwapi|bcrypt|advapi32|normaliz)\.dll' || true
    fi
}

test -s "$unpacked/docs/tools.md"
test -s "$unpacked/licences/libzip.txt"
diff -r "$unpacked/share/ternkit" "$prefix/share/ternkit"
mkdir tools
for program in "$unpacked"/bin/*; do
    name=${program##*/}
    needed_by "$program" | diff /dev/null -
    cmp "$program" "$prefix/bin/$name"
    printf '#!/bin/sh\nexec %s "%s" "$@"\n' "$emulator" "$prefix/bin/$name" >"tools/${name%"$suffix"}"
done
chmod +x tools/*

tool() {
    "tools/$1" "${@:2}"
}

# writes_the_same TOOL IN [OPTION...]
writes_the_same() {
    tool "$1" "$2" "выход 三.gguf" "${@:3}" --force --quiet
    TERNKIT_CPU='' "$top/build/bin/$1" "$2" native.gguf "${@:3}" --force --quiet 2>/dev/null
    cmp "выход 三.gguf" native.gguf
    tool gguf-verify "выход 三.gguf" --quiet
}

divergence_of() {
    tool gguf-run score "$1" --against plain.gguf --text unseen -c 32 --chunks 8 --json |
        jq --exit-status '.kl_divergence | numbers'
}

pack="modèle 三値 🌳.gguf"
cp "$top/samples/tiny-PQ2_0.gguf" "$pack"
cp "$top/tests/packs/qwen35-unfolded-F32.gguf" plain.gguf
tool gguf-inspect "$pack" | diff - <("$top/build/bin/gguf-inspect" "$pack") -I 'gguf-'
tool gguf-hash "$pack" --sha256 --weights | diff - <("$top/build/bin/gguf-hash" "$pack" --sha256 --weights)
writes_the_same gguf-quantize "$pack" PTQ1_0
writes_the_same gguf-quantize "$pack" Q4_K_M --unfold --allow-requantize
writes_the_same gguf-quantize plain.gguf PQ2_0 --fold --like "$pack"
writes_the_same gguf-repack "$pack" --layout 4x8

tool gguf-run trace "$pack" --tokens 1,75,104 --out trace.npz >/dev/null
tool gguf-run trace plain.gguf --tokens 1,75,104 --against trace.npz >/dev/null 2>&1
printf '三値 🌳' | iconv -f UTF-8 -t UTF-16 >utf16.txt
writes_the_same gguf-edit "$pack" --set-file general.description=utf16.txt

seq 1000 3 4000 | tr '\n' ' ' >text
seq 5001 39 9000 | tr '\n' ' ' >unseen
tool gguf-quantize plain.gguf rounded.gguf Q3_K --pure --token-embedding-type F32 --quiet
rounded=$(divergence_of rounded.gguf)

# calibrates SETTING
calibrates() (
    export "${1?}"
    tool gguf-quantize plain.gguf calibrated.gguf Q3_K --pure --token-embedding-type F32 --quiet \
        --force --calibrate text --context 32 --chunks 64
    calibrated=$(divergence_of calibrated.gguf)
    jq --null-input --exit-status "$calibrated < $rounded / 2" >/dev/null
    echo "It calibrates with $1."
)

for core in ${blas_cores[@]+"${blas_cores[@]}"}; do
    calibrates "OPENBLAS_CORETYPE=$core"
done
for level in "${levels[@]}"; do
    if [[ $(TERNKIT_CPU=$level tool gguf-inspect "$pack" --json) != *usage.cpu* ]]; then
        TERNKIT_CPU=$level writes_the_same gguf-quantize "$pack" PTQ1_0
        $is_slow || calibrates "TERNKIT_CPU=$level"
    fi
done
$is_slow || "$top/scripts/test-readme.sh" tools
echo "${archive##*/} and its wheel need nothing installed, and write the native build's bytes."
