/* gguf-edit on tensors. */
#include "tests/support/draft.h"

#include "gguf/names.h"
#include "hadamard/keys.h"
#include "model/names.h"
#include "model/parameters.h"

#include <math.h>

#define PACK "packs/qwen35-PQ2_0.gguf"
#define PLAIN "packs/qwen35-unfolded-F32.gguf"
#define TIED "packs/qwen35-tied-PTQ1_0.gguf"

static outcome edit(int status, const char *arguments)
{
    return run(status, "gguf-edit --force --no-sync --json %s", arguments);
}

static bool is_folded(const char *path, const char *name)
{
    tk_rotation *rotation = tk_rotation_read(open_model(path)->header, report);
    expect_ok(rotation != NULL);
    bool listed = tk_rotation_lists(rotation, name);
    tk_rotation_free(rotation);
    return listed;
}

static void expect_plain(const char *path, const char *name, const char *original)
{
    const tk_tensor *got = tk_header_tensor(open_model(path)->header, name);
    const tk_tensor *wanted = tk_header_tensor(open_model(PLAIN)->header, original);
    const float *a = tensor_floats(got), *b = tensor_floats(wanted);
    float worst = 0;
    for (size_t i = 0; i < wanted->count; i++)
        worst = fmaxf(worst, fabsf(a[i] - b[i]));
    ck_assert_float_le(worst, got->type == TK_F32 ? 1e-6F : 2e-4F);
    ck_assert(!is_folded(path, name));
}

/* The pack with a copy of its block 1 as an MTP block, which is folded or passes for plain. */
static draft *with_mtp(unsigned number, bool folded)
{
    draft *d = draft_from(PACK);
    for (size_t i = 0, count = d->tensor_count; i < count; i++) {
        if (!tk_starts_with(d->tensors[i].name, "blk.1."))
            continue;
        draft_tensor *copy = &d->tensors[d->tensor_count++];
        *copy = d->tensors[i];
        copy->name = text("blk.%u.%s", number, copy->name + strlen("blk.1."));
        if (folded && tk_name_is_foldable(copy->name))
            draft_list(d, TK_KEY_WEIGHT_NAMES, copy->name);
    }
    draft_tensor *joint =
        draft_add(d, text("blk.%u.nextn.eh_proj.weight", number), TK_Q8_0, 512, 256, NULL);
    memset(joint->bytes, 0x11, joint->size);
    draft_add(d, text("blk.%u.nextn.enorm.weight", number), TK_F32, 256, 1, NULL)->rank = 1;
    draft_add(d, text("blk.%u.nextn.hnorm.weight", number), TK_F32, 256, 1, NULL)->rank = 1;
    draft_set(d, "qwen35.block_count", number_value(TK_VALUE_U32, number + 1));
    draft_set(d, "qwen35.nextn_predict_layers", number_value(TK_VALUE_U32, 1));
    return d;
}

START_TEST(an_mtp_block_comes_and_goes)
{
    draft_save(with_mtp(2, false), "mtp.gguf");
    draft_save(with_mtp(7, false), "far.gguf");
    static const char *const grafts[] = {"--graft mtp.gguf", "--only blk.2 --graft mtp.gguf",
                                         "--graft far.gguf --only 'blk.7.*'"};
    for (size_t i = 0; i < TK_COUNT(grafts); i++) {
        ck_assert_str_eq(fault_codes(edit(0, text(PACK " out.gguf %s", grafts[i]))), "");
        expect_same_file("out.gguf", "mtp.gguf");
    }
    edit(0, "out.gguf back.gguf --drop blk.2");
    expect_same_file("back.gguf", PACK);
}
END_TEST

START_TEST(an_mtp_block_is_always_plain)
{
    draft_save(with_mtp(2, true), "mtp.gguf");
    expect_finding(edit(0, PACK " out.gguf --graft mtp.gguf"), "graft.unfolded");
    expect_plain("out.gguf", "blk.2.ffn_down.weight", "blk.1.ffn_down.weight");
    edit(0, "mtp.gguf mended.gguf --drop blk.2 --graft mtp.gguf --only blk.2");
    expect_same_file("mended.gguf", "out.gguf");
}
END_TEST

START_TEST(the_same_basis_stays_folded)
{
    edit(0, PACK " short.gguf --drop blk.1");
    ck_assert_uint_eq(tk_hyperparameters_read(open_model("short.gguf")->header).layers, 1);
    ck_assert(!is_folded("short.gguf", "blk.1.ffn_up.weight"));
    edit(0, "short.gguf out.gguf --graft " PACK);
    expect_same_file("out.gguf", PACK);

    edit(0,
         PACK " out.gguf --graft packs/qwen35-PTQ1_0.gguf --only '*' --set general.file_type=143");
    expect_same_file("out.gguf", "packs/qwen35-PTQ1_0.gguf");
}
END_TEST

START_TEST(another_basis_is_left_plain)
{
    static const char *const folds[] = {"--block 128 --seed 5", "--block 128 --identity",
                                        "--block 64"};
    for (size_t i = 0; i < TK_COUNT(folds); i++) {
        run(0, "gguf-hadamard fold " PLAIN " other.gguf --force --no-sync %s", folds[i]);
        edit(0, PACK " out.gguf --graft other.gguf --only ssm_out --graft " PLAIN " --only attn_q");
        expect_plain("out.gguf", "blk.0.ssm_out.weight", "blk.0.ssm_out.weight");
        expect_plain("out.gguf", "blk.1.attn_q.weight", "blk.1.attn_q.weight");
        ck_assert(is_folded("out.gguf", "blk.1.attn_k.weight"));
    }
    outcome result = edit(0, PLAIN " out.gguf --graft " PACK " --only token_embd --type F32");
    json_t *changes = json_object_get(result.json, "changes");
    ck_assert_uint_eq(json_array_size(changes), 1);
    ck_assert_str_eq(text_of(json_array_get(changes, 0), "change"), "replaced");
    expect_plain("out.gguf", TK_EMBEDDING, TK_EMBEDDING);
}
END_TEST

START_TEST(later_blocks_move_down)
{
    draft *d = with_mtp(2, false);
    draft_save(d, "mtp.gguf");
    edit(0, "mtp.gguf out.gguf --drop blk.0 --set qwen35.full_attention_interval=1");
    const tk_header *was = open_model("mtp.gguf")->header, *now = open_model("out.gguf")->header;
    const tk_tensor *moved = tk_header_tensor(now, "blk.0.attn_q.weight");
    ck_assert_mem_eq(tensor_bytes(moved),
                     tensor_bytes(tk_header_tensor(was, "blk.1.attn_q.weight")), moved->size);
    ck_assert(is_folded("out.gguf", "blk.0.attn_q.weight"));
    ck_assert(!is_folded("out.gguf", "blk.1.attn_q.weight"));
    ck_assert(tk_header_tensor(now, "blk.1.nextn.enorm.weight"));
    ck_assert_uint_eq(tk_hyperparameters_read(now).layers, 2);
    ck_assert_uint_eq(tk_hyperparameters_read(now).mtp_layers, 1);
}
END_TEST

START_TEST(tying_follows_the_head)
{
    edit(0, PACK " tied.gguf --drop '^output.weight'");
    ck_assert(tk_value_is_true(tk_header_get(open_model("tied.gguf")->header, TK_KEY_TIED)));
    edit(0, TIED " untied.gguf --graft " PLAIN);
    ck_assert(!tk_value_is_true(tk_header_get(open_model("untied.gguf")->header, TK_KEY_TIED)));
    edit(0, "untied.gguf back.gguf --drop output.weight");
    expect_same_file("back.gguf", TIED);
}
END_TEST

START_TEST(wrong_grafts_are_refused)
{
    draft *d = draft_from(PACK);
    draft_set(d, "qwen35.embedding_length", number_value(TK_VALUE_U32, 512));
    draft_save(d, "wide.gguf");
    d = draft_from(PACK);
    draft_unset(d, TK_KEY_ROTATION_VERSION);
    draft_save(d, "faulty.gguf");
    draft_save(with_mtp(2, false), "mtp.gguf");
    d = with_mtp(3, false);
    draft_add(d, "blk.2.attn_norm.weight", TK_F32, 256, 1, NULL);
    draft_save(d, "deep.gguf");
    run(0, "head -c 200000 " PACK " > cut.gguf");

    static const struct {
        int status;
        const char *arguments, *code;
    } cases[] = {
        {1, PACK " out.gguf --graft " PACK, "graft.nothing"},
        {1, PACK " out.gguf --graft wide.gguf --only blk.1", "graft.foreign"},
        {1, PACK " out.gguf --graft faulty.gguf --only blk.1", "graft.basis_unknown"},
        {1, PACK " out.gguf --graft cut.gguf --only blk.1", "file.truncated"},
        {1, "mtp.gguf out.gguf --graft deep.gguf --only blk.2", "graft.after_mtp"},
        {1, "packs/qwen3-PQ2_0.gguf out.gguf --graft packs/qwen3-legacy42.gguf --only ffn_up",
         "type.id42_mixed"},
        {2, PACK " out.gguf --graft mtp.gguf --only blk.9", "usage.no_such_tensor"},
        {2, PACK " out.gguf --drop blk.9", "usage.no_such_tensor"},
        {2, PACK " out.gguf --only blk.1", "usage.arguments"},
        {2, PACK " mtp.gguf --graft mtp.gguf", "usage.output_is_input"},
    };
    for (size_t i = 0; i < TK_COUNT(cases); i++)
        expect_finding(edit(cases[i].status, cases[i].arguments), cases[i].code);
    ck_assert(!file_exists("out.gguf"));
}
END_TEST

START_TEST(id_42_keeps_one_meaning)
{
    static const char *const commands[] = {
        "gguf-quantize packs/qwen3-legacy42.gguf out.gguf COPY --tensor-type ffn_down=Q2_0",
        "gguf-quantize packs/qwen3-legacy42.gguf out.gguf COPY --tensor-type ffn_down=Q2_0 "
        "--dry-run",
        "gguf-edit packs/qwen35-Q2_0.gguf out.gguf --set " TK_KEY_OXI_FORMAT "=string:TQ2_0_G128",
    };
    for (size_t i = 0; i < TK_COUNT(commands); i++)
        expect_finding(run(1, "%s --json", commands[i]), "type.id42_mixed");
    ck_assert(!file_exists("out.gguf"));
    run(0, "gguf-quantize packs/qwen3-legacy42.gguf out.gguf Q2_0 && gguf-verify out.gguf");
}
END_TEST

START_TEST(strict_writes_nothing_after_a_warning)
{
    expect_finding(run(1, "gguf-quantize " PACK " out.gguf Q2_0 --strict --json"),
                   "convert.strict");
    run(0, "cp " PACK " in.gguf && gzip in.gguf && head -c -4 in.gguf.gz > cut.gz");
    expect_finding(run(1, "gguf-export cut.gz out.npz --folded --strict --json"), "convert.strict");
    ck_assert(!file_exists("out.gguf") && !file_exists("out.npz"));
    run(0, "gguf-quantize " PACK " out.gguf PTQ1_0 --strict");
}
END_TEST

START_TEST(a_lost_tensor_comes_back_folded)
{
    static const char name[] = "blk.1.ffn_up.weight";
    draft *d = draft_from(PACK);
    draft_drop(d, name);
    draft_save(d, "in.gguf");
    edit(0, "in.gguf out.gguf --graft " PACK);
    ck_assert(is_folded("out.gguf", name));
    run(0, "gguf-diff out.gguf " PACK);
}
END_TEST

START_TEST(doubts_about_the_donor_are_passed_on)
{
    draft *d = draft_from(PACK);
    draft_unset(d, TK_KEY_GROUPED);
    draft_save(d, "donor.gguf");
    expect_finding(edit(0, PLAIN " out.gguf --graft donor.gguf --only ssm_out"),
                   "hadamard.ungrouped_heads");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, an_mtp_block_comes_and_goes);
    tcase_add_test(tests, an_mtp_block_is_always_plain);
    tcase_add_test(tests, the_same_basis_stays_folded);
    tcase_add_test(tests, another_basis_is_left_plain);
    tcase_add_test(tests, later_blocks_move_down);
    tcase_add_test(tests, tying_follows_the_head);
    tcase_add_test(tests, wrong_grafts_are_refused);
    tcase_add_test(tests, id_42_keeps_one_meaning);
    tcase_add_test(tests, strict_writes_nothing_after_a_warning);
    tcase_add_test(tests, a_lost_tensor_comes_back_folded);
    tcase_add_test(tests, doubts_about_the_donor_are_passed_on);
}
