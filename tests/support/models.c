/* Ready-made drafts. */
#include "tests/support/draft.h"

enum { WIDTH = 128, WORDS = 4 };

void draft_add_gaussian(draft *d, const char *name, uint64_t width, uint64_t rows)
{
    float *values = allocate(width * rows, sizeof *values);
    for (size_t i = 0; i < width * rows; i++)
        values[i] = random_gaussian();
    draft_add(d, name, TK_F32, width, rows, values)->rank = rows == 1 ? 1 : 2;
}

draft *draft_small_model(void)
{
    static const struct {
        const char *key;
        double value;
    } numbers[] = {{"block_count", 1},           {"context_length", 16},
                   {"embedding_length", WIDTH},  {"feed_forward_length", 32},
                   {"attention.head_count", 1},  {"attention.head_count_kv", 1},
                   {"attention.key_length", 32}, {"attention.value_length", 32},
                   {"rope.dimension_count", 32}};
    draft *d = draft_new("llama");
    for (size_t i = 0; i < TK_COUNT(numbers); i++)
        draft_set(d, text("llama.%s", numbers[i].key),
                  number_value(TK_VALUE_U32, numbers[i].value));
    draft_set(d, "llama.attention.layer_norm_rms_epsilon", number_value(TK_VALUE_F32, 1e-6));
    draft_set(d, "tokenizer.ggml.model", string_value("llama"));
    for (int i = 0; i < WORDS; i++)
        draft_list(d, "tokenizer.ggml.tokens", i == WORDS - 1 ? "▁" : text("%c", 'a' + i));
    draft_add_ternary(d, "token_embd.weight", TK_PQ2_0, WIDTH, WORDS);
    draft_add_gaussian(d, "output_norm.weight", WIDTH, 1);
    draft_add_gaussian(d, "blk.0.attn_norm.weight", WIDTH, 1);
    draft_add_gaussian(d, "blk.0.ffn_norm.weight", WIDTH, 1);
    draft_add_ternary(d, "blk.0.attn_q.weight", TK_PTQ1_0, WIDTH, 32);
    draft_add_ternary(d, "blk.0.attn_k.weight", TK_Q2_0, WIDTH, 32);
    draft_add_ternary(d, "blk.0.attn_v.weight", TK_Q1_0, WIDTH, 32);
    draft_add_ternary(d, "blk.0.attn_output.weight", TK_Q4_0, 32, WIDTH);
    draft_add_ternary(d, "blk.0.ffn_gate.weight", TK_PQ2_0, WIDTH, 32);
    draft_add_ternary(d, "blk.0.ffn_up.weight", TK_PQ2_0, WIDTH, 32);
    draft_add_ternary(d, "blk.0.ffn_down.weight", TK_Q4_0, 32, WIDTH);
    return d;
}

draft *draft_chat_model(const char *template, const char *path)
{
    run(0,
        "gguf-edit packs/llama-TQ2_0.gguf %s -f --no-sync --set "
        "'tokenizer.ggml.tokens[300]=<|im_start|>' "
        "--set 'tokenizer.ggml.tokens[301]=<|im_end|>' --set "
        "'tokenizer.ggml.token_type[300]=i32:3' "
        "--set 'tokenizer.ggml.token_type[301]=i32:3' --set tokenizer.ggml.eos_token_id=301",
        path);
    draft *d = draft_from(path);
    draft_set(d, "tokenizer.chat_template", string_value(template));
    draft_save(d, path);
    return d;
}
