/* A model against its architecture. tests/peers/test_models.py holds llama.cpp's verdicts on the
 * same. */
#include "tests/support/advice.h"
#include "tests/support/draft.h"

#include "verify/check.h"

#define LLAMA "packs/llama-TQ2_0.gguf"
#define HYBRID "packs/qwen35-unfolded-F32.gguf"

enum { NONE = -1 };

static outcome verify(const draft *d, int status)
{
    draft_save(d, "in.gguf");
    return run(status, "gguf-verify in.gguf --json");
}

static tk_value u32(double number)
{
    return number_value(TK_VALUE_U32, number);
}

START_TEST(healthy_files_get_no_warning)
{
    run(0, "for pack in packs/{llama,qwen}*.gguf; do gguf-verify $pack --strict || exit; done");
}
END_TEST

static const struct {
    const char *pack, *key;
    double number; /* NONE removes the key */
    const char *code, *advice;
    bool has_fix;
} key_faults[] = {
    {LLAMA, "llama.block_count", 3, "model.block_count", "is 3, and the tensors make 2", true},
    {LLAMA, "llama.block_count", 1, "model.block_count", "correct the key", true},
    {LLAMA, "llama.block_count", 4e9, "model.block_count", "correct the key", true},
    {LLAMA, "llama.block_count", 0, "model.key_value", "is 0"},
    {LLAMA, "llama.attention.head_count", 0, "model.key_value", "is 0", true},
    {LLAMA, "llama.attention.head_count_kv", 0, "model.key_value", "is 0", true},
    {LLAMA, "llama.rope.dimension_count", 999, "model.key_value", "a head's size", true},
    {LLAMA, "llama.block_count", NONE, "model.key_missing", "llama.block_count is missing"},
    {LLAMA, "llama.embedding_length", NONE, "model.key_missing", "Set it with gguf-edit", true},
    {LLAMA, "llama.nextn_predict_layers", 3, "model.key_value", "at most block_count"},
    {LLAMA, "general.architecture", NONE, "model.key_missing", "general.architecture", true},
    {LLAMA, "tokenizer.ggml.model", NONE, "model.key_missing", "tokenizer.ggml.model"},
    {HYBRID, "qwen35.ssm.conv_kernel", 3, "model.shape",
     "is 4x640 where the hyperparameters call for 3x640", true},
    {HYBRID, "qwen35.ssm.state_size", NONE, "model.key_missing", "state_size", true},
    {"packs/qwen3moe-PQ2_0.gguf", "qwen3moe.expert_used_count", 5, "model.key_value",
     "expert_count (4)"},
};

START_TEST(a_wrong_key_is_one_error)
{
    draft *d = draft_from(key_faults[_i].pack);
    if (key_faults[_i].number == NONE)
        draft_unset(d, key_faults[_i].key);
    else
        draft_set(d, key_faults[_i].key, u32(key_faults[_i].number));
    const json_t *finding =
        expect_diagnosis(verify(d, 1), key_faults[_i].code, key_faults[_i].advice);
    ck_assert(key_faults[_i].has_fix == (json_object_get(finding, "fix") != NULL));
    if (key_faults[_i].has_fix)
        follow_advice(finding, "out.gguf");
}
END_TEST

START_TEST(a_mistyped_hyperparameter_is_retyped)
{
    draft *d = draft_from(LLAMA);
    draft_set(d, "llama.context_length", number_value(TK_VALUE_U64, 256));
    follow_advice(expect_diagnosis(verify(d, 1), "key.type", "stored as u64"), "out.gguf");
    expect_same_file("out.gguf", LLAMA);
}
END_TEST

START_TEST(every_tensor_is_needed_but_the_head)
{
    static const char *const packs[] = {LLAMA, "packs/qwen3-PQ2_0.gguf", HYBRID};
    const tk_header *header = open_model(packs[_i])->header;
    for (size_t i = 0; i < header->tensor_count; i++) {
        tk_header *fewer = tk_header_derive(header, report);
        for (size_t kept = 0; kept < header->tensor_count; kept++)
            expect_ok(kept == i || tk_header_add_tensor(fewer, &header->tensors[kept], report));
        const char *name = header->tensors[i].name;
        ck_assert(tk_check_header(fewer, report) == (strcmp(name, "output.weight") == 0));
        if (tk_report_size(report) > 0) {
            ck_assert_uint_eq(tk_report_size(report), 1);
            ck_assert_str_eq(tk_report_find(report, "model.tensor_missing")->place.tensor, name);
        }
        tk_report_clear(report);
        tk_header_free(fewer);
    }
}
END_TEST

START_TEST(a_missing_block_is_one_error)
{
    draft *d = draft_from(LLAMA);
    for (size_t i = d->tensor_count; i-- > 0;)
        if (tk_starts_with(d->tensors[i].name, "blk.0."))
            draft_drop(d, d->tensors[i].name);
    expect_diagnosis(verify(d, 1), "model.block_missing", "Block 0 of 2 has no tensor");
}
END_TEST

START_TEST(a_stray_tensor_is_refused)
{
    draft *d = draft_from(LLAMA);
    draft_add(d, "blk.0.attn_q.bias", TK_F32, 256, 1, NULL);
    draft_add(d, "blk.0.attn_q_norm.weight", TK_F32, 128, 1, NULL);
    expect_diagnosis(verify(d, 1), "model.tensor_unused", "blk.0.attn_q_norm.weight has no place");
}
END_TEST

START_TEST(arrays_have_an_item_for_each)
{
    const tk_value items[] = {u32(2), u32(2), u32(2)};
    draft *d = draft_from(LLAMA);
    draft_set(d, "llama.attention.head_count", array_value(TK_VALUE_U32, items, 2));
    ck_assert_str_eq(fault_codes(verify(d, 0)), "");
    draft_set(d, "llama.attention.head_count", array_value(TK_VALUE_U32, items, 3));
    expect_diagnosis(verify(d, 1), "model.array_length", "3 items for 2 blocks");

    d = draft_from(LLAMA);
    draft_set(d, "tokenizer.ggml.token_type", array_value(TK_VALUE_I32, items, 3));
    expect_diagnosis(verify(d, 1), "model.array_length", "3 items for 320 tokens");
}
END_TEST

START_TEST(the_vocabulary_fits_the_embedding)
{
    draft *d = draft_from(LLAMA);
    draft_set(d, "tokenizer.ggml.eos_token_id", u32(319));
    ck_assert_str_eq(fault_codes(verify(d, 0)), "");
    draft_set(d, "tokenizer.ggml.eos_token_id", u32(320));
    expect_diagnosis(verify(d, 1), "model.token_id", "is 320, and the vocabulary has 320 tokens");

    d = draft_from(LLAMA);
    draft_unlist(d, "tokenizer.ggml.tokens", "<unk>");
    expect_diagnosis(verify(d, 1), "model.vocabulary", "319 tokens and token_embd.weight has 320");
}
END_TEST

START_TEST(an_mtp_block_may_come_or_not_or_alone)
{
    draft *d = draft_from(HYBRID);
    draft_set(d, "qwen35.block_count", u32(3));
    draft_set(d, "qwen35.nextn_predict_layers", u32(1));
    follow_advice(expect_diagnosis(verify(d, 0), "model.mtp_missing", "older builds"), "out.gguf");
    expect_same_file("out.gguf", HYBRID);
    run(0, "gguf-verify in.gguf --for llama.cpp");
    run(1, "gguf-verify in.gguf --for llama.cpp@b9222");

    for (size_t i = 0, count = d->tensor_count; i < count; i++) {
        if (!tk_starts_with(d->tensors[i].name, "blk.1."))
            continue;
        d->tensors[d->tensor_count] = d->tensors[i];
        d->tensors[d->tensor_count++].name = text("blk.2.%s", d->tensors[i].name + 6);
    }
    draft_add_ternary(d, "blk.2.nextn.eh_proj.weight", TK_Q2_0, 512, 256);
    draft_add(d, "blk.2.nextn.enorm.weight", TK_F32, 256, 1, NULL);
    expect_diagnosis(verify(d, 1), "model.tensor_missing", "blk.2.nextn.hnorm.weight");
    draft_add(d, "blk.2.nextn.hnorm.weight", TK_F32, 256, 1, NULL);
    ck_assert_str_eq(fault_codes(verify(d, 0)), "");

    for (size_t i = d->tensor_count; i-- > 0;)
        if (tk_starts_with(d->tensors[i].name, "blk.") && d->tensors[i].name[4] != '2')
            draft_drop(d, d->tensors[i].name);
    ck_assert_str_eq(fault_codes(verify(d, 0)), "");
}
END_TEST

START_TEST(a_bare_file_is_not_said_to_be_checked)
{
    draft *d = draft_new("llama");
    draft_add_ternary(d, "blk.7.ffn_up.weight", TK_PQ2_0, 256, 8);
    outcome result = verify(d, 0);
    expect_text(text_of(expect_finding(result, "model.incomplete"), "message"),
                "llama.cpp cannot load it");
    ck_assert_str_eq(fault_codes(result), "model.unchecked");
}
END_TEST

START_TEST(unlikely_levels_are_warned_of)
{
    draft *d = draft_from("packs/qwen3-PQ2_0.gguf");
    draft_find(d, "blk.1.ffn_up.weight")->bytes[2] = 0x5F;
    expect_diagnosis(verify(d, 0), "weights.level_two", "2 times, first in blk.1.ffn_up.weight");

    float weights[256 * 64];
    for (size_t i = 0; i < TK_COUNT(weights); i++)
        weights[i] = random_gaussian();
    d = draft_new("llama");
    draft_add(d, "blk.0.ffn_up.weight", TK_F32, 256, 64, weights);
    draft_save(d, "in.gguf");
    run(0, "gguf-quantize in.gguf best.gguf PQ2_0 --lossy && gguf-verify best.gguf");
    run(0, "gguf-quantize in.gguf absmax.gguf PQ2_0 --lossy --method absmax");
    expect_finding(run(1, "gguf-verify absmax.gguf --json"), "weights.absmax");
}
END_TEST

START_TEST(a_lost_alignment_is_one_error)
{
    draft *d = draft_from(LLAMA);
    d->alignment = 4096;
    outcome result = verify(d, 1);
    ck_assert_str_eq(fault_codes(result), "key.alignment");
    run(0, "%s && gguf-verify out.gguf --strict",
        text_of(expect_finding(result, "key.alignment"), "fix"));
    expect_same_tensors("out.gguf", LLAMA);
}
END_TEST

START_TEST(a_cut_gzip_is_not_to_be_rewritten)
{
    run(0, "gzip < " LLAMA " | head -c 100000 > in.gz");
    json_t *note = expect_finding(run(1, "gguf-verify in.gz --json"), "file.gzip");
    ck_assert_ptr_null(json_object_get(note, "fix"));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, healthy_files_get_no_warning);
    tcase_add_loop_test(tests, a_wrong_key_is_one_error, 0, TK_COUNT(key_faults));
    tcase_add_test(tests, a_mistyped_hyperparameter_is_retyped);
    tcase_add_loop_test(tests, every_tensor_is_needed_but_the_head, 0, 3);
    tcase_add_test(tests, a_missing_block_is_one_error);
    tcase_add_test(tests, a_stray_tensor_is_refused);
    tcase_add_test(tests, arrays_have_an_item_for_each);
    tcase_add_test(tests, the_vocabulary_fits_the_embedding);
    tcase_add_test(tests, an_mtp_block_may_come_or_not_or_alone);
    tcase_add_test(tests, a_bare_file_is_not_said_to_be_checked);
    tcase_add_test(tests, unlikely_levels_are_warned_of);
    tcase_add_test(tests, a_lost_alignment_is_one_error);
    tcase_add_test(tests, a_cut_gzip_is_not_to_be_rewritten);
}
