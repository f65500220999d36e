/* Each rule of prism.hadamard, broken alone in a sound pack, gives its own finding and no other. */
#include "tests/support/draft.h"

#include "hadamard/keys.h"

#define PACK "qwen35-PQ2_0"
#define TIED "qwen35-tied-PTQ1_0"
#define MOE "qwen3moe-PQ2_0"
#define UP "blk.0.ffn_up.weight"

typedef enum { UNSET, NUMBER, TEXT, RETYPE, ITEM, SHORTEN, EMPTY, LIST, UNLIST, DROP } change;

typedef struct rule {
    const char *code;
    const char *pack;
    change change;
    const char *key;
    const char *text;   /* TEXT, LIST, UNLIST, DROP */
    tk_value_type type; /* NUMBER, and the items of RETYPE */
    double number;      /* NUMBER, and the last item for ITEM */
} rule;

static const rule errors[] = {
    {"hadamard.version_missing", PACK, UNSET, TK_KEY_ROTATION_VERSION},
    {"hadamard.version_missing", TIED, UNSET, TK_KEY_ROTATION_VERSION},
    {"hadamard.version", PACK, NUMBER, TK_KEY_ROTATION_VERSION, NULL, TK_VALUE_U32, 0},
    {"hadamard.version", PACK, NUMBER, TK_KEY_ROTATION_VERSION, NULL, TK_VALUE_U32, 3},
    {"hadamard.key_type", PACK, NUMBER, TK_KEY_ROTATION_VERSION, NULL, TK_VALUE_I32, 1},
    {"hadamard.key_type", PACK, NUMBER, TK_KEY_BLOCK_SIZE, NULL, TK_VALUE_U64, 128},
    {"hadamard.key_type", PACK, NUMBER, TK_KEY_GROUPED, NULL, TK_VALUE_U8, 1},
    {"hadamard.key_type", TIED, NUMBER, TK_KEY_TIED, NULL, TK_VALUE_U32, 1},
    {"hadamard.key_type", PACK, NUMBER, TK_KEY_AXIS, NULL, TK_VALUE_U32, 0},
    {"hadamard.key_type", PACK, TEXT, TK_KEY_WEIGHT_NAMES, UP},
    {"hadamard.key_type", PACK, TEXT, TK_KEY_INVERSE_NAMES, "token_embd.weight"},
    {"hadamard.key_type", PACK, RETYPE, TK_KEY_SIGN_VALUES, NULL, TK_VALUE_I8},
    {"hadamard.key_type", PACK, RETYPE, TK_KEY_SIGN_VALUES, NULL, TK_VALUE_F32},
    {"hadamard.key_type", PACK, RETYPE, TK_KEY_SIGN_WIDTHS, NULL, TK_VALUE_I64},
    {"hadamard.key_missing", PACK, UNSET, TK_KEY_BLOCK_SIZE},
    {"hadamard.key_missing", PACK, UNSET, TK_KEY_TRANSFORM},
    {"hadamard.key_missing", PACK, UNSET, TK_KEY_AXIS},
    {"hadamard.key_missing", PACK, UNSET, TK_KEY_SIGN_MODE},
    {"hadamard.key_missing", PACK, UNSET, TK_KEY_WEIGHT_NAMES},
    {"hadamard.key_missing", PACK, UNSET, TK_KEY_SIGN_WIDTHS},
    {"hadamard.key_missing", PACK, UNSET, TK_KEY_SIGN_VALUES},
    {"hadamard.block_size", PACK, NUMBER, TK_KEY_BLOCK_SIZE, NULL, TK_VALUE_U32, 0},
    {"hadamard.block_size", PACK, NUMBER, TK_KEY_BLOCK_SIZE, NULL, TK_VALUE_U32, 96},
    {"hadamard.block_width", MOE, NUMBER, TK_KEY_BLOCK_SIZE, NULL, TK_VALUE_U32, 4096},
    {"hadamard.transform", PACK, TEXT, TK_KEY_TRANSFORM, "walsh"},
    {"hadamard.axis", PACK, TEXT, TK_KEY_AXIS, "output"},
    {"hadamard.sign_mode", PACK, TEXT, TK_KEY_SIGN_MODE, "seeded"},
    {"hadamard.signs_ignored", PACK, TEXT, TK_KEY_SIGN_MODE, "identity"},
    {"hadamard.sign_widths", PACK, EMPTY, TK_KEY_SIGN_WIDTHS},
    {"hadamard.sign_widths", PACK, ITEM, TK_KEY_SIGN_WIDTHS, .number = 0},
    {"hadamard.sign_widths", PACK, ITEM, TK_KEY_SIGN_WIDTHS, .number = -512},
    {"hadamard.sign_count", PACK, SHORTEN, TK_KEY_SIGN_VALUES},
    {"hadamard.sign_count", PACK, SHORTEN, TK_KEY_SIGN_WIDTHS},
    {"hadamard.sign_value", PACK, ITEM, TK_KEY_SIGN_VALUES, .number = 0},
    {"hadamard.sign_value", PACK, ITEM, TK_KEY_SIGN_VALUES, .number = 2},
    {"hadamard.no_weights", PACK, EMPTY, TK_KEY_WEIGHT_NAMES},
    {"hadamard.name_repeated", PACK, LIST, TK_KEY_WEIGHT_NAMES, UP},
    {"hadamard.name_repeated", PACK, LIST, TK_KEY_INVERSE_NAMES, "token_embd.weight"},
    {"hadamard.tensor_missing", PACK, LIST, TK_KEY_WEIGHT_NAMES, "blk.9.ffn_up.weight"},
    {"hadamard.tensor_missing", PACK, DROP, NULL, UP},
    {"hadamard.not_foldable", PACK, LIST, TK_KEY_WEIGHT_NAMES, "blk.0.ssm_alpha.weight"},
    {"hadamard.not_foldable", PACK, LIST, TK_KEY_WEIGHT_NAMES, "token_embd.weight"},
    {"hadamard.inverse_name", PACK, LIST, TK_KEY_INVERSE_NAMES, "output.weight"},
    {"hadamard.architecture", MOE, TEXT, "general.architecture", "gemma3"},
    {"hadamard.head_geometry", PACK, NUMBER, "qwen35.ssm.group_count", NULL, TK_VALUE_U32, 4},
    {"hadamard.head_geometry", PACK, NUMBER, "qwen35.ssm.time_step_rank", NULL, TK_VALUE_U32, 10},
    {"hadamard.head_geometry", PACK, UNSET, "qwen35.ssm.group_count"},
    {"hadamard.tied_version", PACK, NUMBER, TK_KEY_ROTATION_VERSION, NULL, TK_VALUE_U32, 2},
    {"hadamard.tied_version", PACK, NUMBER, TK_KEY_TIED, NULL, TK_VALUE_BOOL, 1},
    {"hadamard.tied_version", TIED, UNSET, TK_KEY_TIED},
};

static const rule warnings[] = {
    {"hadamard.ungrouped_heads", PACK, UNSET, TK_KEY_GROUPED},
    {"hadamard.ungrouped_heads", PACK, NUMBER, TK_KEY_GROUPED, NULL, TK_VALUE_BOOL, 0},
    {"hadamard.unlisted", PACK, UNLIST, TK_KEY_WEIGHT_NAMES, UP},
    {"hadamard.unlisted", PACK, UNSET, TK_KEY_INVERSE_NAMES},
    {"hadamard.mtp_folded", PACK, NUMBER, "qwen35.nextn_predict_layers", NULL, TK_VALUE_U32, 1},
};

static void change_array(draft *d, const rule *r)
{
    tk_value rest = *draft_get(d, r->key), *items = allocate(rest.count + 1, sizeof *items);
    tk_value_type type = r->change == RETYPE ? r->type : rest.item_type;
    size_t count = 0;
    for (double number; r->change != EMPTY && tk_value_next(&rest, &items[count]); count++)
        if (tk_value_real(&items[count], &number))
            items[count] =
                number_value(type, r->change == ITEM && !rest.count ? r->number : number);
    draft_set(d, r->key, array_value(type, items, count - (r->change == SHORTEN)));
}

static void apply(draft *d, const rule *r)
{
    if (r->change == UNSET)
        draft_unset(d, r->key);
    else if (r->change == NUMBER)
        draft_set(d, r->key, number_value(r->type, r->number));
    else if (r->change == TEXT)
        draft_set(d, r->key, string_value(r->text));
    else if (r->change == LIST)
        draft_list(d, r->key, r->text);
    else if (r->change == UNLIST)
        draft_unlist(d, r->key, r->text);
    else if (r->change == DROP)
        draft_drop(d, r->text);
    else
        change_array(d, r);
}

static draft *broken(const rule *r)
{
    draft *d = draft_from(text("packs/%s.gguf", r->pack));
    apply(d, r);
    return d;
}

/* Checks that every error and warning has this code. */
static outcome expect_only(const draft *d, int status, const char *code)
{
    draft_save(d, "in.gguf");
    outcome result = run(status, "gguf-hadamard check in.gguf --json");
    char *codes = text("%s", fault_codes(result));
    for (char *one; (one = strsep(&codes, " "));)
        ck_assert_str_eq(one, code);
    return result;
}

START_TEST(a_broken_rule_is_an_error)
{
    expect_only(broken(&errors[_i]), 1, errors[_i].code);
    expect_finding(run(1, "gguf-verify in.gguf --json"), errors[_i].code);
    expect_finding(run(1, "gguf-quantize in.gguf out.gguf Q2_0 --json"), errors[_i].code);
    ck_assert(!file_exists("out.gguf"));
}
END_TEST

START_TEST(a_suspicion_is_a_warning)
{
    expect_only(broken(&warnings[_i]), 0, warnings[_i].code);
    run(1, "gguf-hadamard check in.gguf --strict");
}
END_TEST

static draft *with_widths(double a, double b, double c)
{
    draft *d = draft_from("packs/" PACK ".gguf");
    tk_value widths[] = {number_value(TK_VALUE_I32, a), number_value(TK_VALUE_I32, b),
                         number_value(TK_VALUE_I32, c)};
    draft_set(d, TK_KEY_SIGN_WIDTHS, array_value(TK_VALUE_I32, widths, 3));
    return d;
}

START_TEST(widths_that_add_up_can_still_be_wrong)
{
    expect_only(with_widths(384, 384, 384), 1, "hadamard.sign_widths");
    expect_only(with_widths(256, 128, 768), 1, "hadamard.signs_missing");
    draft_save(with_widths(256, 400, 496), "in.gguf");
    expect_finding(run(1, "gguf-hadamard check in.gguf --json"), "hadamard.sign_widths");
}
END_TEST

START_TEST(tying_must_match_the_tensors)
{
    draft *d = draft_from("packs/" TIED ".gguf");
    draft_add(d, "output.weight", TK_F16, 256, 320, NULL);
    expect_only(d, 1, "hadamard.tied_output");

    d = broken(&(rule){.pack = TIED, UNSET, TK_KEY_TIED});
    draft_set(d, TK_KEY_ROTATION_VERSION, number_value(TK_VALUE_U32, 1));
    expect_only(d, 1, "hadamard.tied_embedding");

    draft_save(broken(&(rule){.pack = TIED, UNSET, TK_KEY_INVERSE_NAMES}), "in.gguf");
    expect_finding(run(1, "gguf-hadamard check in.gguf --json"), "hadamard.tied_output");
}
END_TEST

START_TEST(unsigned_sign_tables_are_accepted)
{
    draft *d = broken(&(rule){.pack = PACK, RETYPE, TK_KEY_SIGN_VALUES, NULL, TK_VALUE_U32});
    apply(d, &(rule){.change = RETYPE, TK_KEY_SIGN_WIDTHS, NULL, TK_VALUE_U32});
    expect_only(d, 0, "");
    run(0,
        "gguf-hadamard unfold in.gguf a.gguf && gguf-hadamard unfold packs/" PACK ".gguf b.gguf");
    expect_same_file("a.gguf", "b.gguf");
}
END_TEST

START_TEST(all_faults_are_listed_at_once)
{
    draft *d = draft_from("packs/" PACK ".gguf");
    draft_set(d, TK_KEY_AXIS, string_value("output"));
    draft_unset(d, TK_KEY_ROTATION_VERSION);
    draft_unset(d, TK_KEY_GROUPED);
    draft_list(d, TK_KEY_WEIGHT_NAMES, UP);
    draft_save(d, "in.gguf");
    ck_assert_str_eq(fault_codes(run(1, "gguf-hadamard check in.gguf --json")),
                     "hadamard.version_missing hadamard.axis hadamard.name_repeated "
                     "hadamard.ungrouped_heads");
}
END_TEST

/* The faults whose finding has a command that repairs them. */
static const rule mendable[] = {
    {"hadamard.version_missing", PACK, UNSET, TK_KEY_ROTATION_VERSION},
    {"hadamard.version_missing", TIED, UNSET, TK_KEY_ROTATION_VERSION},
    {"hadamard.key_type", PACK, NUMBER, TK_KEY_BLOCK_SIZE, NULL, TK_VALUE_U64, 128},
    {"hadamard.key_type", PACK, NUMBER, TK_KEY_GROUPED, NULL, TK_VALUE_U8, 1},
    {"hadamard.key_missing", PACK, UNSET, TK_KEY_TRANSFORM},
    {"hadamard.sign_mode", PACK, TEXT, TK_KEY_SIGN_MODE, "seeded"},
    {"hadamard.signs_ignored", PACK, TEXT, TK_KEY_SIGN_MODE, "identity"},
    {"hadamard.tensor_missing", PACK, LIST, TK_KEY_WEIGHT_NAMES, "blk.9.ffn_up.weight"},
    {"hadamard.tied_version", PACK, NUMBER, TK_KEY_TIED, NULL, TK_VALUE_BOOL, 1},
    {"hadamard.tied_version", TIED, UNSET, TK_KEY_TIED},
    {"hadamard.ungrouped_heads", PACK, UNSET, TK_KEY_GROUPED},
    {"hadamard.unlisted", PACK, UNLIST, TK_KEY_WEIGHT_NAMES, UP},
    {"hadamard.unlisted", PACK, UNSET, TK_KEY_INVERSE_NAMES},
};

START_TEST(the_suggested_command_restores_the_model)
{
    draft_save(broken(&mendable[_i]), "it's broken.gguf");
    outcome result = run(1, "gguf-hadamard check \"it's broken.gguf\" --strict --json");
    run(0, "%s", text_of(expect_finding(result, mendable[_i].code), "fix"));
    run(0,
        "gguf-hadamard unfold out.gguf a.gguf --strict && gguf-hadamard unfold packs/%s.gguf "
        "b.gguf",
        mendable[_i].pack);
    expect_same_file("a.gguf", "b.gguf");
}
END_TEST

START_TEST(the_packs_are_sound)
{
    run(0, "for pack in packs/{llama,qwen}*.gguf; do "
           "gguf-hadamard check --strict $pack && gguf-verify --strict $pack || exit; done");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_broken_rule_is_an_error, 0, TK_COUNT(errors));
    tcase_add_loop_test(tests, a_suspicion_is_a_warning, 0, TK_COUNT(warnings));
    tcase_add_test(tests, widths_that_add_up_can_still_be_wrong);
    tcase_add_test(tests, tying_must_match_the_tensors);
    tcase_add_test(tests, unsigned_sign_tables_are_accepted);
    tcase_add_test(tests, all_faults_are_listed_at_once);
    tcase_add_loop_test(tests, the_suggested_command_restores_the_model, 0, TK_COUNT(mendable));
    tcase_add_test(tests, the_packs_are_sound);
}
