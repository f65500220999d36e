#!/bin/sh
# run.sh PROGRAMS PACKS: runs the released samples, and prints what expected.txt holds.
set -eu
for pack in qwen35-PQ2_0 llama-TQ1_0; do
    "$1/read_tensor" "$2/$pack.gguf" blk.0.ffn_up.weight
    "$1/multiply" "$2/$pack.gguf" blk.0.ffn_up.weight
    for type in Q2_0 Q4_0; do
        "$1/convert_file" "$2/$pack.gguf" converted.gguf $type 2>/dev/null
        cksum converted.gguf
        rm converted.gguf
    done
done
"$1/read_tensor" "$2/llama-TQ1_0.gguf" absent 2>&1 || echo "exit code $?"
