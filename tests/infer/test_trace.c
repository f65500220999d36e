/* gguf-run trace. */
#include "tests/support/draft.h"

#define FOLDED "packs/qwen35-PQ2_0.gguf"
#define PLAIN "packs/qwen35-unfolded-F32.gguf"
#define TOKENS " --tokens 1,75,104,111,9,200,3,41 "

static const char *const packs[] = {FOLDED, "packs/qwen35-tied-PTQ1_0.gguf",
                                    "packs/qwen3moe-PQ2_0.gguf", "packs/llama-TQ2_0.gguf"};

/* The value that each tensor computes, as llama.cpp's graphs name it, by the end of the tensor's
 * name. */
static const char *const outputs[][2] = {
    {"token_embd.weight", "inp_embd"},
    {"output_norm.weight", "result_norm"},
    {"attn_norm.weight", "attn_norm-"},
    {"attn_qkv.weight", "linear_attn_qkv_mixed-"},
    {"attn_q.weight", "Qcur_full-"},
    {"attn_k_norm.weight", "Kcur_normed-"},
    {"attn_v.weight", "Vcur-"},
    {"ssm_out.weight", "linear_attn_out-"},
    {"ffn_up.weight", "ffn_up-"},
    {"ffn_down.weight", "ffn_out-"},
    {"ffn_gate_inp.weight", "ffn_moe_logits-"},
    {"ffn_down_exps.weight", "ffn_moe_down-"},
};

static const json_t *first_difference(const char *model, const char *reference)
{
    outcome result = run(1, "gguf-run trace %s" TOKENS "--against %s --json", model, reference);
    ck_assert_str_eq(fault_codes(result), "trace.differs");
    return json_object_get(result.json, "first_difference");
}

/* Scales every other float, or moves each block of codes to the next. */
static void disturb(draft_tensor *tensor, tk_type type)
{
    size_t block = tk_type_size(type, tk_type_about(type)->group);
    for (size_t i = 0; type == TK_F32 && i < tensor->size / 4; i += 2)
        ((float *)tensor->bytes)[i] *= 1.25F;
    if (type != TK_F32)
        memmove(tensor->bytes + block, tensor->bytes, tensor->size - block);
}

START_TEST(a_change_to_any_tensor_names_its_output)
{
    const tk_header *header = open_model(packs[_i])->header;
    run(0, "gguf-run trace %s" TOKENS "--out good.npz", packs[_i]);
    for (const tk_tensor *t = header->tensors; t < header->tensors + header->tensor_count; t++) {
        draft *d = draft_from(packs[_i]);
        disturb(draft_find(d, t->name), t->type);
        draft_save(d, "changed.gguf");
        const json_t *first = first_difference("changed.gguf", packs[_i]);
        ck_assert_str_eq(text_of(first, "tensor"), t->name);
        ck_assert(json_equal(first, first_difference("changed.gguf", "good.npz")));
        for (size_t i = 0; i < TK_COUNT(outputs); i++)
            if (tk_ends_with(t->name, outputs[i][0]))
                expect_text(text_of(first, "name"), outputs[i][1]);
    }
}
END_TEST

START_TEST(a_folded_model_agrees_with_its_plain_form)
{
    json_t *found = run(0, "gguf-run trace " FOLDED TOKENS "--against " PLAIN " --json").json;
    ck_assert_double_gt(number_of(found, "compared"), 35);
    run(0, "gguf-run trace " PLAIN TOKENS "--out plain.npz && gguf-run trace " FOLDED TOKENS
           "--against plain.npz --strict");
    const char *listing = run(0, "gguf-run trace " FOLDED TOKENS).out;
    static const char *const names[] = {"attn_norm-0 ", "ffn_up-1 ", "l_out-1 ", "result_output ",
                                        "blk.0.ssm_out.input "};
    for (size_t i = 0; i < TK_COUNT(names); i++)
        expect_text(listing, names[i]);
}
END_TEST

START_TEST(a_wrong_rotation_is_blamed)
{
    run(0, "gguf-run trace " FOLDED TOKENS "--out good.npz");
    draft *d = draft_from(FOLDED);
    draft_unset(d, "prism.hadamard.gdn_v_grouped");
    draft_save(d, "wrong.gguf");
    outcome result = run(1, "gguf-run trace wrong.gguf" TOKENS "--against good.npz");
    expect_text(text("%s%s", result.out, result.err), "the rotation of blk.0.ssm_out.weight");
}
END_TEST

/* NumPy wrote it: compressed, with F64 in Fortran's order, F16, and a last token alone. */
START_TEST(a_porters_file_may_hold_any_subset)
{
    const char *trace = "gguf-run trace packs/qwen3-PQ2_0.gguf --against packs/port.npz";
    ck_assert_double_eq(
        number_of(run(0, "%s --tokens 1,75,104 --tolerance 1e-3 --json", trace).json, "compared"),
        3);
    ck_assert_str_eq(fault_codes(run(1, "%s --tokens 1,75,105 --json", trace)), "trace.tokens");
    run(0, "set -e; head -c 999 packs/port.npz > cut.npz; gguf-export " FOLDED
           " weights.npz --folded");
    ck_assert_str_eq(
        fault_codes(run(1, "gguf-run trace " FOLDED TOKENS "--against cut.npz --json")),
        "npz.malformed");
    expect_finding(run(1, "gguf-run trace " FOLDED TOKENS "--against weights.npz --json"),
                   "trace.nothing");
}
END_TEST

START_TEST(the_embedding_alone_proves_nothing)
{
    run(0, "gguf-run trace " FOLDED TOKENS "--out t.npz && gguf-run trace " FOLDED TOKENS
           "--against t.npz");
    run(0, "LC_ALL=C sed 's/blk\\./hid./g; s/-\\([01]\\.npy\\)/_\\1/g; s/result_/scores_/g; "
           "s/output\\./scores./g' t.npz > "
           "other.npz");
    expect_finding(run(1, "gguf-run trace " FOLDED TOKENS "--against other.npz --json"),
                   "trace.nothing");
}
END_TEST

/* Each is a command that makes bad.npz of good.npz, and what the message then says. */
static const char *const damages[][2] = {
    {": > bad.npz", "empty"},
    {"head -c -30 good.npz > bad.npz", "cut short"},
    {"cp good.npz bad.npz; at=$(LC_ALL=C grep -aob -m1 attn_norm-0 good.npz | head -n1 | cut -d: "
     "-f1); "
     "printf flipped | dd of=bad.npz bs=1 seek=$((at + 500)) conv=notrunc",
     "CRC"},
    {"LC_ALL=C sed 's/l_out-1/l_out-0/g' good.npz > bad.npz", "two arrays named l_out-0"},
};

START_TEST(a_damaged_archive_is_refused)
{
    run(0, "gguf-run trace " FOLDED TOKENS "--out good.npz; %s", damages[_i][0]);
    outcome result = run(1, "gguf-run trace " FOLDED TOKENS "--against bad.npz --json");
    expect_text(text_of(expect_finding(result, "npz.malformed"), "message"), damages[_i][1]);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_change_to_any_tensor_names_its_output, 0, TK_COUNT(packs));
    tcase_add_test(tests, a_folded_model_agrees_with_its_plain_form);
    tcase_add_test(tests, a_wrong_rotation_is_blamed);
    tcase_add_test(tests, a_porters_file_may_hold_any_subset);
    tcase_add_loop_test(tests, a_damaged_archive_is_refused, 0, TK_COUNT(damages));
    tcase_add_test(tests, the_embedding_alone_proves_nothing);
}
