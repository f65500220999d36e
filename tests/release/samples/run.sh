#!/usr/bin/env bash
# usage: run.sh FOLDER
# Runs the programs that were built from these sources into FOLDER, and compares what they print
# and write with expected.txt.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
programs=$(cd "$1" && pwd)
packs=$here/../../packs
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

{
    for pack in qwen35-PQ2_0 llama-TQ1_0; do
        "$programs/read_tensor" "$packs/$pack.gguf" blk.0.ffn_up.weight
        "$programs/multiply" "$packs/$pack.gguf" blk.0.ffn_up.weight
        for type in Q2_0 Q4_0; do
            "$programs/convert_file" "$packs/$pack.gguf" converted.gguf $type 2>/dev/null
            cksum converted.gguf
            rm converted.gguf
        done
    done
    "$programs/read_tensor" "$packs/llama-TQ1_0.gguf" absent 2>&1 || echo "exit code $?"

    cp "$packs/qwen35-PQ2_0.gguf" pack.gguf
    "$programs/manual" | grep -v '[.]$' # without the findings, whose wording may change
    cksum out.gguf
} | diff "$here/expected.txt" -
