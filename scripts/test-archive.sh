#!/usr/bin/env bash
# Unpacks a release's archive in an empty folder, and compares its tools with those of build/.
set -euo pipefail
archive=$(realpath "$1")
cd "$(dirname "$0")/.."

# shellcheck source=scripts/cross.sh
source scripts/cross.sh

top=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

emulator=() suffix=
if [[ $archive == *.zip ]]; then
    unzip -q "$archive"
    start_wine
    emulator=(wine) suffix=.exe
else
    tar -xzf "$archive"
    [[ $archive != *aarch64.tar.gz ]] || emulator=(qemu-aarch64)
fi
unpacked=("$scratch"/ternkit-*)

tool() {
    "${emulator[@]}" "${unpacked[0]}/bin/$1$suffix" "${@:2}"
}

# The libraries that a program needs, but for those that are part of Windows.
needed_by() {
    objdump -p "$1" | awk '/NEEDED|DLL Name/ { print tolower($NF) }' |
        grep -vxE '(kernel32|msvcrt|shell32|shlwapi|bcrypt|advapi32)\.dll' || true
}

# writes_the_same TOOL IN [OPTION...]
writes_the_same() {
    tool "$1" "$2" "выход 三.gguf" "${@:3}" --force --quiet
    "$top/build/bin/$1" "$2" native.gguf "${@:3}" --force --quiet 2>/dev/null
    cmp "выход 三.gguf" native.gguf
    tool gguf-verify "выход 三.gguf" --quiet
}

divergence_of() {
    tool gguf-run score "$1" --against plain.gguf --text unseen -c 32 --chunks 8 --json |
        jq .kl_divergence
}

test -s "${unpacked[0]}/docs/tools.md"
test -s "${unpacked[0]}/licences/openblas.txt"
for program in "${unpacked[0]}"/bin/*; do
    needed_by "$program" | diff /dev/null -
done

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
tool gguf-run trace plain.gguf --tokens 1,75,104 --against trace.npz >/dev/null
printf '三値 🌳' | iconv -f UTF-8 -t UTF-16 >utf16.txt
writes_the_same gguf-edit "$pack" --set-file general.description=utf16.txt

seq 1000 3 4000 | tr '\n' ' ' >text
seq 5001 39 9000 | tr '\n' ' ' >unseen
tool gguf-quantize plain.gguf rounded.gguf Q3_K --pure --token-embedding-type F32 --quiet
tool gguf-quantize plain.gguf calibrated.gguf Q3_K --pure --token-embedding-type F32 --quiet \
    --calibrate text --context 32 --chunks 64
jq --null-input --exit-status \
    "$(divergence_of calibrated.gguf) < $(divergence_of rounded.gguf) / 2" >/dev/null
echo "${archive##*/} needs nothing installed, writes the native build's bytes, and calibrates."
