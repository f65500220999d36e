/* Faults that a runtime refuses or runs wrongly, and the commands that repair them.
 * tests/peers/test_slips.py holds the same to real runtimes. */
#include "tests/support/advice.h"
#include "tests/support/draft.h"

#define LLAMA "packs/llama-TQ2_0.gguf"
#define HYBRID "packs/qwen35-PQ2_0.gguf"
#define MOE "packs/qwen3moe-PQ2_0.gguf"
#define T "tokenizer.ggml."
#define BPE "--set " T "model=gpt2 --set '" T "tokens[13]=Ċ' --set '" T "merges=string[]:[]' "
#define CHAT                                                                                       \
    "--set '" T "tokens[300]=<|im_end|>' --set 'tokenizer.chat_template={{ messages "              \
    "}}<|im_end|>' "

static const struct {
    const char *pack, *edit, *code;
    enum { WARNS, FAILS } status;
    enum { NO_FIX, PASSES, IS_RESTORED } after;
} faults[] = {
    {LLAMA, "--set general.architecture=Llama", "model.architecture", FAILS, IS_RESTORED},
    {LLAMA, "--rename 'llama.*=bitnet-25.*' --set general.architecture=bitnet-25",
     "model.architecture", WARNS},
    {LLAMA, "--rename 'llama.*=llm.*'", "model.dialect", FAILS, IS_RESTORED},
    {LLAMA, "--rename llama.context_length=llama.context_lenght", "model.key_missing", FAILS,
     IS_RESTORED},
    {LLAMA, "--set llama.feed_forward_length=0", "model.key_value", FAILS, IS_RESTORED},
    {LLAMA, "--set 'llama.feed_forward_length=i32[]:[512,512,512]'", "model.array_length", FAILS,
     IS_RESTORED},
    {LLAMA, "--set llama.rope.dimension_count=u32:32", "model.key_value", FAILS, PASSES},
    {LLAMA, "--set llama.rope.scaling.type=string:llama3", "model.key_value", FAILS, IS_RESTORED},
    {LLAMA, "--set llama.rope.scaling.factor=f64:2", "key.type", FAILS, PASSES},
    {LLAMA, "--set llama.rope.freq_base=f32:0", "model.key_value", FAILS},
    {LLAMA, "--set llama.expert_used_count=u32:2", "model.key_value", FAILS, IS_RESTORED},
    {MOE, "--remove qwen3moe.expert_used_count", "model.key_missing", FAILS},
    {MOE, "--remove qwen3moe.expert_count", "model.key_missing", FAILS, PASSES},
    {MOE, "--set qwen3moe.expert_group_count=u32:3", "model.key_value", FAILS, IS_RESTORED},
    {HYBRID, "--set qwen35.rope.dimension_count=31", "model.key_value", FAILS},
    {HYBRID, "--set 'qwen35.rope.dimension_sections=[0,0,0,0]'", "model.key_value", FAILS},
    {HYBRID, "--set qwen35.ssm.inner_size=768", "model.key_value", FAILS, IS_RESTORED},
    {HYBRID, "--rename-tensor blk.0.attn_norm.weight=blk.0.attn_norm", "model.tensor_unused", FAILS,
     IS_RESTORED},
    {HYBRID,
     "--rename-tensor 'blk.*.ssm_dt.bias=blk.*.ssm_dt' --set "
     "'qwen35.attention.head_count_kv=u32[]:[0,1]'",
     "model.dialect", FAILS, IS_RESTORED},
    {HYBRID, "--retype prism.hadamard.sign_values=i8", "hadamard.key_type", FAILS, IS_RESTORED},
    {HYBRID, "--retype prism.hadamard.sign_values=f32", "hadamard.key_type", FAILS, IS_RESTORED},
    {HYBRID, "--set prism.hadamard.axis=input-last", "hadamard.axis", FAILS, IS_RESTORED},
    {HYBRID, "--append prism.hadamard.weight_names=output_norm.weight", "hadamard.not_foldable",
     FAILS, IS_RESTORED},
    {HYBRID, "--append prism.hadamard.weight_names=output.weight", "hadamard.name_repeated", FAILS,
     PASSES},
    {LLAMA, "--retype " T "token_type=u8", "key.type", FAILS, IS_RESTORED},
    {LLAMA, "--retype " T "scores=f64", "key.type", FAILS, IS_RESTORED},
    {LLAMA, "--set " T "add_bos_token=u8:1", "key.type", FAILS, PASSES},
    {LLAMA, "--set " T "add_eos_token=true", "tokenizer.adds_end", FAILS, PASSES},
    {LLAMA, "--set " T "model=lama", "tokenizer.unknown", WARNS, IS_RESTORED},
    {LLAMA, "--set '" T "tokens[301]=<0x41>'", "tokenizer.repeated", FAILS, PASSES},
    {LLAMA, BPE "--set " T "pre=qwen2 --remove " T "merges", "model.key_missing", FAILS},
    {LLAMA, BPE "--set " T "pre=", "tokenizer.no_pretokenizer", WARNS, PASSES},
    {LLAMA, BPE "--set " T "pre=lama-bpe", "tokenizer.unknown", WARNS, PASSES},
    {LLAMA, BPE "--set " T "pre=qwen2 --set " T "model=llama", "tokenizer.no_bytes", FAILS, PASSES},
    {LLAMA, CHAT "--set " T "eos_token_id=300", "template.marker", FAILS, PASSES},
    {LLAMA, CHAT "--set '" T "token_type[300]=i32:3'", "template.no_stop", WARNS, PASSES},
    {LLAMA, "--set 'tokenizer.chat_template=<|im_start|>{{ x }}'", "template.marker", FAILS},
    {LLAMA, "--set 'tokenizer.chat_template={% if x %}'", "template.syntax", FAILS},
};

START_TEST(a_fault_is_named_and_repaired)
{
    run(0, "gguf-edit %s in.gguf --allow-errors --no-sync %s", faults[_i].pack, faults[_i].edit);
    const json_t *finding =
        expect_finding(run(faults[_i].status, "gguf-verify in.gguf --json"), faults[_i].code);
    run(1, "gguf-verify in.gguf --for llama.cpp --strict");
    ck_assert((json_object_get(finding, "fix") != NULL) == (faults[_i].after != NO_FIX));
    if (faults[_i].after != NO_FIX)
        follow_advice(finding, "out.gguf");
    if (faults[_i].after == IS_RESTORED)
        expect_text(run(0, "gguf-diff out.gguf %s", faults[_i].pack).out,
                    "same weights, same metadata");
}
END_TEST

START_TEST(what_runtimes_take_is_no_fault)
{
    run(0, "gguf-edit " LLAMA " in.gguf --strict --set " T
           "image_token_id=i32:7 --set llama.context_length=0 && "
           "gguf-verify in.gguf --for llama.cpp --strict --run --tokens 1,2,3");
    run(0, "gguf-edit " LLAMA " new.gguf --allow-errors --set llama.rope.section_order=u32:1 && "
           "gguf-verify new.gguf --for llama.cpp@b9222 --strict");
    run(1, "gguf-verify new.gguf --for llama.cpp@b9222 --for llama.cpp");
}
END_TEST

static const json_t *diagnose(const draft *d, int status, const char *code)
{
    draft_save(d, "in.gguf");
    return expect_diagnosis(run(status, "gguf-verify in.gguf --json"), code, "");
}

START_TEST(vectors_are_widened)
{
    static const char *const names[] = {"output_norm.weight", "blk.0.ssm_a", "blk.0.ssm_dt.bias",
                                        "blk.0.ssm_conv1d.weight"};
    draft *d = draft_from(HYBRID), *right = draft_from(HYBRID);
    draft_tensor *t = draft_find(d, names[_i]);
    uint32_t *wide = (uint32_t *)draft_find(right, names[_i])->bytes;
    t->id = 30; /* BF16 */
    t->size /= 2;
    for (size_t i = 0; i < t->size / 2; i++)
        ((uint16_t *)t->bytes)[i] = (wide[i] &= 0xFFFF0000) >> 16;
    follow_advice(diagnose(d, 1, "model.vector_type"), "out.gguf");
    draft_save(right, "right.gguf");
    expect_same_file("out.gguf", "right.gguf");
}
END_TEST

START_TEST(only_an_idle_scale_is_cleared)
{
    draft *d = draft_from(HYBRID);
    uint8_t *block = draft_find(d, "blk.1.ffn_up.weight")->bytes + 34 * 700;
    memset(block, 0, 2);
    memset(block + 2, 0x55, 32);
    draft_save(d, "right.gguf");
    block[1] = 0x7E;
    follow_advice(diagnose(d, 1, "weights.non_finite_scale"), "out.gguf");
    expect_same_file("out.gguf", "right.gguf");
    run(0, "gguf-repack in.gguf r.gguf --layout 4x8 --allow-errors && gguf-edit r.gguf c.gguf "
           "--clear-scales && "
           "gguf-diff c.gguf right.gguf");

    block[20] = 0x56;
    ck_assert_ptr_null(json_object_get(diagnose(d, 1, "weights.non_finite_scale"), "fix"));
    run(0, "gguf-edit in.gguf same.gguf --clear-scales --allow-errors && cmp in.gguf same.gguf");
}
END_TEST

START_TEST(a_matrix_of_zeros_is_named)
{
    draft *d = draft_from(_i == 2 ? "packs/qwen35-unfolded-F32.gguf" : HYBRID);
    const draft_tensor *t = draft_find(d, "blk.1.ffn_down.weight");
    for (size_t i = 0; i < t->size; i++)
        t->bytes[i] = _i == 2 || (_i == 1 && i % 34 < 2) ? 0
                      : _i == 0 && i % 34 >= 2           ? 0x55
                                                         : t->bytes[i];
    ck_assert_str_eq(text_of(diagnose(d, 1, "weights.zero_matrix"), "tensor"), t->name);
    expect_finding(run(1, "gguf-quantize in.gguf out.gguf F16 --json"), "weights.zero_matrix");
    run(0,
        "gguf-quantize in.gguf out.gguf F16 --allow-errors && gguf-verify out.gguf --allow-errors");
}
END_TEST

START_TEST(a_repeated_key_or_a_stray_tensor_goes)
{
    draft *d = draft_from(LLAMA);
    if (_i)
        draft_add_gaussian(d, "norm", 8, 1);
    else
        draft_repeat(d, T "tokens", *draft_get(d, T "tokens"));
    follow_advice(diagnose(d, 1, _i ? "model.tensor_unused" : "key.repeated"), "out.gguf");
    expect_same_tensors("out.gguf", LLAMA);
}
END_TEST

START_TEST(a_header_that_was_padded_twice_is_named)
{
    /* The name's length moves the end of the header through every remainder. */
    run(0, "gguf-edit " LLAMA " right.gguf --set general.name=x%0*d", _i + 1, 0);
    unsigned long long start = open_model("right.gguf")->shards[0].data_position;
    run(0, "{ head -c %llu right.gguf; head -c 32 /dev/zero; tail -c +%llu right.gguf; } > in.gguf",
        start, start + 1);
    follow_advice(expect_diagnosis(run(1, "gguf-verify in.gguf --json"),
                                   start % 64 ? "key.alignment" : "header.padded_twice", ""),
                  "out.gguf");
    expect_same_tensors("out.gguf", LLAMA);
}
END_TEST

START_TEST(an_alignment_that_disagrees_with_the_data_is_named)
{
    static const struct {
        double declared;
        size_t real;
    } cases[] = {{64, 32}, {4096, 32}, {32, 64}, {32, 8}, {128, 1}, {8, 8}};
    draft *d = draft_from(HYBRID);
    draft_set(d, "general.alignment", number_value(TK_VALUE_U32, cases[_i].declared));
    d->alignment = cases[_i].real;
    draft_save(d, "in.gguf");
    follow_advice(expect_finding(run(1, "gguf-verify in.gguf --strict --json"), "key.alignment"),
                  "out.gguf");
    expect_same_tensors("out.gguf", HYBRID);
}
END_TEST

START_TEST(tensors_and_items_are_named_with_care)
{
    static const char *const cases[][2] = {
        {"--rename-tensor output.weight=token_embd.weight", "usage.tensor_exists"},
        {"--rename-tensor 'blk.*.ffn_up.weight=up'", "usage.tensor_exists"},
        {"--rename-tensor output.wieght=a", "usage.no_such_tensor"},
        {"--rename-tensor output.weight", "usage.assignment"},
        {"--rename 'llm.*=a.*'", "usage.no_such_key"},
        {"--set '" T "tokens[320]=a'", "usage.no_such_item"},
        {"--set '" T "token_type[3]=a'", "usage.value"},
        {"--set '" T "token_typ[3]=i32:3'", "usage.not_a_list"},
        {"--set '" T "token_type[-1]=i32:3'", "usage.no_such_item"},
        {"--set 'general.name[0]=a'", "usage.not_a_list"},
        {"--copy absent=" LLAMA, "usage.no_such_key"},
    };
    for (size_t i = 0; i < TK_COUNT(cases); i++)
        expect_finding(run(2, "gguf-edit " HYBRID " o.gguf %s --json", cases[i][0]), cases[i][1]);
    expect_finding(run(2, "cp " LLAMA " o.gguf; gguf-edit " HYBRID
                          " o.gguf -f --copy general.name=o.gguf --json"),
                   "usage.output_is_input");
    /* The rotation's lists follow a renaming, and its undoing. */
    run(0, "gguf-edit " HYBRID " a.gguf --rename-tensor 'blk.*=layer.*' --allow-errors && "
           "gguf-edit a.gguf b.gguf --rename-tensor 'layer.*=blk.*'");
    expect_text(run(0, "gguf-inspect a.gguf --key prism.hadamard.weight_names").out,
                "layer.0.ffn_up");
    expect_same_file("b.gguf", HYBRID);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_fault_is_named_and_repaired, 0, TK_COUNT(faults));
    tcase_add_test(tests, what_runtimes_take_is_no_fault);
    tcase_add_loop_test(tests, vectors_are_widened, 0, 4);
    tcase_add_test(tests, only_an_idle_scale_is_cleared);
    tcase_add_loop_test(tests, a_matrix_of_zeros_is_named, 0, 3);
    tcase_add_loop_test(tests, a_repeated_key_or_a_stray_tensor_goes, 0, 2);
    tcase_add_loop_test(tests, a_header_that_was_padded_twice_is_named, 0, 64);
    tcase_add_loop_test(tests, an_alignment_that_disagrees_with_the_data_is_named, 0, 6);
    tcase_add_test(tests, tensors_and_items_are_named_with_care);
}
