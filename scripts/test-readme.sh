#!/usr/bin/env bash
# usage: scripts/test-readme.sh FOLDER_OF_TOOLS
# Runs each command of the README's first table in an empty folder, on a tiny model.
set -euo pipefail
PATH=$(cd "$1" && pwd):$PATH
top=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

cp "$top/tests/packs/qwen35-Q2_0.gguf" pack.gguf
gguf-edit "$top/tests/packs/llama-TQ2_0.gguf" chat.gguf --quiet \
    --set 'tokenizer.chat_template={% for m in messages %}{{ m.role }}: {{ m.content }}</s>{% endfor %}{{ "assistant:" if add_generation_prompt }}'
gguf-export chat.gguf folder --format hf --quiet

# A PiSSA adapter of rank 1, whose merge also takes LAPACK. Each byte is "<", so each weight is 0.0115.
width=$(jq .hidden_size folder/config.json)
mkdir adapter
echo '{"peft_type": "LORA", "r": 1, "lora_alpha": 99, "init_lora_weights": "pissa"}' >adapter/adapter_config.json
header=$(jq --null-input --compact-output --argjson w "$width" '
    "base_model.model.model.layers.0.self_attn.o_proj.lora_" as $name | {
    ($name + "A.weight"): {dtype: "F32", shape: [1, $w], data_offsets: [0, 4 * $w]},
    ($name + "B.weight"): {dtype: "F32", shape: [$w, 1], data_offsets: [4 * $w, 8 * $w]}}')
{
    printf '\0\2\0\0\0\0\0\0%-512s' "$header"
    head -c $((8 * width)) /dev/zero | tr '\0' '<'
} >adapter/adapter_model.safetensors

# The model is small and its weights are random, so it gets short texts, and is not asked for sense.
awk -F '`' '/^\| \[/ { print $(NF - 1); found = 1 } found && !/^\|/ { exit }' "$top/README.md" >commands
(($(wc -l <commands) >= 10))
while read -r command; do
    command=${command/ --run/ --run --tokens 1,2}
    command=${command/--distill 512K/--distill 1K --calibrate self}
    command=${command/--calibrate self/--calibrate self --chunks 16 --context 48}
    bash -c "$command" </dev/null >log 2>&1 || { echo "$command" && cat log && false; }
done <commands
echo "The README's $(($(wc -l <commands))) commands work."
