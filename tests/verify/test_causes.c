/* gguf-verify --against on what converters really get wrong. Each mistake is made here from its
 * definition, with plain loops. */
#include "tests/support/advice.h"
#include "tests/support/draft.h"

#include "quant/codec/codec.h"

#define PACK "packs/qwen35-PQ2_0.gguf"
#define PLAIN "packs/qwen35-unfolded-F32.gguf"

/* Turns `count` parts of [a][b][run] floats into [b][a][run], from the float `start`. */
static void swap_axes(draft_tensor *t, size_t start, size_t count, size_t a, size_t b, size_t run)
{
    float *to = (float *)t->bytes + start;
    const float *from = (float *)memcpy(allocate(t->size, 1), t->bytes, t->size) + start;
    for (size_t part = 0; part < count; part++, to += a * b * run, from += a * b * run)
        for (size_t i = 0; i < a; i++)
            for (size_t j = 0; j < b; j++)
                memcpy(to + (j * a + i) * run, from + (i * b + j) * run, run * sizeof *to);
}

static void expect_cause(const draft *d, const char *reference, const char *cause,
                         const char *words)
{
    draft_save(d, "bad.gguf");
    outcome result = run(1, "gguf-verify bad.gguf --against %s --json", reference);
    expect_text(text_of(expect_finding(result, text("against.%s", cause)), "message"), words);
    ck_assert_msg(!strstr(strstr(fault_codes(result), "against.") + 1, "against."), "%s",
                  fault_codes(result));
}

static const struct {
    const char *tensor;
    size_t start, count, a, b, run;
    const char *cause, *words;
} rearrangements[] = {
    {"blk.1.attn_output.weight", 0, 1, 256, 256, 1, "transposed", "transposed"},
    {"blk.1.ffn_up.weight", 0, 1, 512, 256, 1, "transposed", "transposed"},
    {"blk.1.ffn_up.weight", 0, 1, 256, 512, 1, "transposed", "transposed"},
    {"blk.1.attn_k.weight", 0, 1, 2, 64, 256, "row_order", "RoPE"},
    {"blk.1.attn_q.weight", 0, 4, 64, 2, 256, "row_order", "RoPE"},
    {"blk.0.attn_qkv.weight", 256 * 256, 1, 2, 3, 64 * 256, "head_order", "other order"},
    {"blk.0.attn_gate.weight", 0, 1, 3, 2, 64 * 256, "head_order", "other order"},
    {"blk.0.ssm_conv1d.weight", 256 * 4, 1, 3, 2, 64 * 4, "head_order", "other order"},
    {"blk.0.ssm_alpha.weight", 0, 1, 3, 2, 256, "head_order", "other order"},
    {"blk.0.ssm_a", 0, 1, 2, 3, 1, "head_order", "other order"},
    {"blk.0.ssm_out.weight", 0, 256, 2, 3, 64, "head_order", "gdn_v_grouped"},
    /* No converter does these, so they get no name. */
    {"blk.1.ffn_up.weight", 0, 1, 8, 64, 256, "values", "cosine"},
    {"blk.1.ffn_up.weight", 0, 512, 2, 2, 64, "values", "cosine"},
    {"blk.0.ssm_out.weight", 0, 256, 3, 4, 32, "values", "cosine"},
};

START_TEST(a_rearrangement_is_named_if_undoing_it_helps)
{
    draft *d = draft_from(PLAIN);
    swap_axes(draft_find(d, rearrangements[_i].tensor), rearrangements[_i].start,
              rearrangements[_i].count, rearrangements[_i].a, rearrangements[_i].b,
              rearrangements[_i].run);
    expect_cause(d, PLAIN, rearrangements[_i].cause, rearrangements[_i].words);
    expect_cause(d, PACK, rearrangements[_i].cause, rearrangements[_i].words);
    run(0, "gguf-hadamard fold bad.gguf folded.gguf --type Q8_0");
    expect_cause(draft_from("folded.gguf"), PACK, rearrangements[_i].cause,
                 rearrangements[_i].words);
}
END_TEST

START_TEST(a_transposed_shape_is_explained)
{
    draft *d = draft_from(PLAIN);
    draft_tensor *t = draft_find(d, "blk.1.ffn_up.weight");
    t->dims[0] = 512;
    t->dims[1] = 256;
    expect_cause(d, PACK, "shape", "cannot be compared");
    swap_axes(t, 0, 1, 512, 256, 1);
    expect_cause(d, PACK, "shape", "transposed");
}
END_TEST

START_TEST(transposed_experts_are_named)
{
    const char *pack = "packs/qwen3moe-PQ2_0.gguf";
    run(0, "gguf-hadamard unfold %s plain.gguf --type F32", pack);
    draft *d = draft_from("plain.gguf");
    draft_tensor *t = draft_find(d, "blk.0.ffn_up_exps.weight");
    if (_i == 0)
        swap_axes(t, 0, t->dims[2], t->dims[1], t->dims[0], 1);
    else
        swap_axes(t, 0, 1, t->dims[2], _i == 1 ? t->dims[1] : t->dims[1] * t->dims[0],
                  _i == 1 ? t->dims[0] : 1);
    expect_cause(d, pack, "transposed", _i == 0 ? "transposed" : "experts");
}
END_TEST

START_TEST(heads_that_moved_after_the_fold_are_no_block_size)
{
    run(0, "gguf-quantize " PACK " folded.gguf F32");
    draft *d = draft_from("folded.gguf");
    swap_axes(draft_find(d, "blk.0.ssm_out.weight"), 0, 256, 2 + _i, 3 - _i, 64);
    expect_cause(d, PACK, "head_order", "after the fold");
    expect_cause(d, PLAIN, "head_order", "after the fold");
}
END_TEST

START_TEST(a_norm_is_off_by_one_or_by_a_factor)
{
    static const struct {
        float factor, offset;
        const char *cause, *words;
    } changes[] = {{1, 1, "offset", "plus 1"},
                   {1, -1, "offset", "minus 1"},
                   {2, 0, "scale", "times 2,"},
                   {1, 0.5F, "values", "cosine"}};
    draft *d = draft_from(PLAIN);
    const draft_tensor *t = draft_find(d, "output_norm.weight");
    for (float *w = (float *)t->bytes; w < (float *)(t->bytes + t->size); w++)
        *w = *w * changes[_i].factor + changes[_i].offset;
    expect_cause(d, PACK, changes[_i].cause, changes[_i].words);
}
END_TEST

/* A packer that gives byte m the weights 5m to 5m + 4 has them read back as m, m + c, m + 2c... */
START_TEST(digits_in_byte_order_are_named)
{
    const char *pack = _i ? "packs/llama-TQ1_0.gguf" : "packs/qwen35-PTQ1_0.gguf";
    tk_type type = _i ? TK_TQ1_0 : TK_PTQ1_0;
    const tk_tensor *tensor = tk_header_tensor(open_model(pack)->header, "blk.0.ffn_up.weight");
    draft *d = draft_from(pack);
    draft_tensor floats = {.bytes = (uint8_t *)tensor_floats(tensor),
                           .size = tensor->count * sizeof(float)};
    size_t group = tk_type_about(type)->group, c = group / 8;
    for (size_t at = 0; at < tensor->count; at += group) {
        draft_tensor block = {.bytes = floats.bytes + at * sizeof(float),
                              .size = group * sizeof(float)};
        swap_axes(&block, 0, 1, c, 5, 1);
        swap_axes(&block, 5 * c, 1, c / 2, 5, 1);
        swap_axes(&block, 15 * c / 2, 1, c / 8, 4, 1);
    }
    tk_encode(type, TK_METHOD_ABSMAX, (float *)floats.bytes, NULL, tensor->count,
              draft_find(d, tensor->name)->bytes);
    expect_cause(d, _i ? "packs/llama-TQ2_0.gguf" : PLAIN, "digit_order", "byte order");
}
END_TEST

static const char *const other_outputs[][3] = {
    {"--set qwen35.rope.freq_base=f32:1e6", "hyperparameter",
     "qwen35.rope.freq_base is 1e+06 here and absent (so 10000)"},
    {"--set qwen35.attention.layer_norm_rms_epsilon=1e-3", "hyperparameter", "epsilon"},
    {"--set qwen35.rope.dimension_count=16", "hyperparameter", "dimension_count"},
    {"--set qwen35.rope.scale_linear=f32:2", "hyperparameter", "scale_linear is 2 here"},
    {"--set qwen35.rope.scaling.type=string:yarn", "hyperparameter", "'yarn'"},
    {"--set qwen35.attention.causal=bool:false", "hyperparameter",
     "is false here and absent (so true)"},
    {"--set 'tokenizer.ggml.tokens[300]=other'", "vocabulary", "item 300"},
    {"--set 'tokenizer.ggml.scores[299]=7'", "vocabulary", "item 299"},
    {"--set tokenizer.ggml.add_bos_token=false", "vocabulary", "add_bos_token"},
    {"--set tokenizer.ggml.eos_token_id=9", "vocabulary", "eos_token_id"},
};

START_TEST(a_key_that_changes_the_output_fails)
{
    run(0, "gguf-edit " PACK " bad.gguf %s", other_outputs[_i][0]);
    outcome result = run(1, "gguf-verify bad.gguf --against " PLAIN " --json");
    follow_advice(
        expect_diagnosis(result, text("against.%s", other_outputs[_i][1]), other_outputs[_i][2]),
        "out.gguf --against " PLAIN);
}
END_TEST

START_TEST(a_default_that_is_spelt_out_changes_nothing)
{
    run(0, "gguf-edit " PACK
           " same.gguf --set qwen35.rope.freq_base=f32:10000 --set general.name=other "
           "--set qwen35.rope.scaling.type=string:linear --set qwen35.rope.scaling.factor=f32:1 "
           "--set tokenizer.ggml.add_bos_token=true --set qwen35.context_length=64 && "
           "gguf-verify same.gguf --against " PLAIN " --strict");
    run(0, "for pre in llama3 llama-bpe; do gguf-edit " PACK
           " $pre.gguf --set tokenizer.ggml.model=gpt2 --set 'tokenizer.ggml.merges=str[]:[]' "
           "--set tokenizer.ggml.pre=$pre; done; gguf-verify llama3.gguf --against llama-bpe.gguf");
}
END_TEST

START_TEST(a_missing_tensor_is_grafted)
{
    run(0, "gguf-edit " PLAIN " bad.gguf --drop output.weight");
    follow_advice(
        expect_finding(run(1, "gguf-verify bad.gguf --against " PACK " --json"), "against.missing"),
        "out.gguf --against " PACK);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_rearrangement_is_named_if_undoing_it_helps, 0,
                        TK_COUNT(rearrangements));
    tcase_add_test(tests, a_transposed_shape_is_explained);
    tcase_add_loop_test(tests, transposed_experts_are_named, 0, 3);
    tcase_add_loop_test(tests, heads_that_moved_after_the_fold_are_no_block_size, 0, 2);
    tcase_add_loop_test(tests, a_norm_is_off_by_one_or_by_a_factor, 0, 4);
    tcase_add_loop_test(tests, digits_in_byte_order_are_named, 0, 2);
    tcase_add_loop_test(tests, a_key_that_changes_the_output_fails, 0, TK_COUNT(other_outputs));
    tcase_add_test(tests, a_default_that_is_spelt_out_changes_nothing);
    tcase_add_test(tests, a_missing_tensor_is_grafted);
}
