/* gguf-hadamard fold and unfold, against the packs that NumPy folded. */
#include "tests/support/draft.h"

#include "gguf/names.h"
#include "hadamard/keys.h"
#include "model/names.h"
#include "quant/codec/codec.h"

#include <math.h>

#define PACK "packs/qwen35-PQ2_0.gguf"
#define PLAIN "packs/qwen35-unfolded-F32.gguf"

static const char *const folded_packs[] = {PACK, "packs/qwen35-tied-PTQ1_0.gguf",
                                           "packs/qwen3moe-PQ2_0.gguf"};
static const char *const their_types[] = {"PQ2_0", "PTQ1_0", "PQ2_0"};

static double largest_difference(const char *a, const char *b)
{
    const tk_header *left = open_model(a)->header, *right = open_model(b)->header;
    ck_assert_uint_eq(left->tensor_count, right->tensor_count);
    double largest = 0;
    for (size_t i = 0; i < left->tensor_count; i++) {
        const float *x = tensor_floats(&left->tensors[i]), *y = tensor_floats(&right->tensors[i]);
        for (size_t j = 0; j < left->tensors[i].count; j++)
            largest = fmax(largest, fabsf(x[j] - y[j]));
    }
    return largest;
}

static const json_t *rotation_of(const char *path)
{
    return json_object_get(run(0, "gguf-hadamard check %s --strict --json", path).json, "rotation");
}

START_TEST(unfolding_gives_the_plain_model)
{
    static const struct {
        const char *command;
        tk_type type;
        double within;
    } cases[] = {
        {"gguf-hadamard unfold " PACK " out.gguf --type f32", TK_F32, 1e-6},
        {"gguf-quantize packs/qwen35-PTQ1_0.gguf out.gguf F32 --unfold", TK_F32, 1e-6},
        /* The weights are under 8, so these are half a step of each type. */
        {"gguf-hadamard unfold " PACK " out.gguf", TK_F16, 0x1p-9},
        {"gguf-hadamard unfold " PACK " out.gguf --type BF16", TK_BF16, 0x1p-6},
        {"gguf-hadamard unfold " PACK " out.gguf --type Q8_0", TK_Q8_0, 4.0 / 127},
    };
    ck_assert_str_eq(fault_codes(run(0, "%s --json", cases[_i].command)), "");
    const tk_header *header = open_model("out.gguf")->header;
    ck_assert(!tk_rotation_is_declared(header) && header->tensors[0].type == cases[_i].type);
    ck_assert_double_le(largest_difference("out.gguf", PLAIN), cases[_i].within);
    run(0, "gguf-verify out.gguf --strict");
}
END_TEST

START_TEST(folding_the_plain_model_gives_the_pack)
{
    run(0, "gguf-quantize " PLAIN " out.gguf PQ2_0 --fold --like " PACK);
    ck_assert(largest_difference("out.gguf", PACK) == 0);
}
END_TEST

START_TEST(through_f32_every_byte_comes_back)
{
    run(0,
        "gguf-hadamard unfold %s a.gguf --type F32 && gguf-hadamard fold a.gguf b.gguf --like %s",
        folded_packs[_i], folded_packs[_i]);
    ck_assert(open_model("b.gguf")->header->tensors[0].type == TK_F32);
    run(0, "gguf-quantize b.gguf c.gguf %s", their_types[_i]);
    expect_same_file("c.gguf", folded_packs[_i]);
}
END_TEST

/* A block of 512 mixes four groups, so rounding leaves noise in a group of zeros. */
START_TEST(through_f16_every_level_comes_back)
{
    enum { WIDTH = 1024, ROWS = 16, COUNT = WIDTH * ROWS };
    draft *d = draft_from("packs/qwen3moe-PQ2_0.gguf");
    d->tensor_count = 0;
    draft_unset(d, "qwen3moe.");
    draft_unset(d, TK_KEY_INVERSE_NAMES);
    draft_set(d, TK_KEY_BLOCK_SIZE, number_value(TK_VALUE_U32, 512));
    draft_set(d, TK_KEY_WEIGHT_NAMES,
              array_value(TK_VALUE_STRING, (tk_value[]){string_value(TK_OUTPUT_HEAD)}, 1));
    uint8_t *blocks = draft_add_ternary(d, TK_OUTPUT_HEAD, TK_PQ2_0, WIDTH, ROWS)->bytes;
    for (size_t g = 0; g < COUNT / 128; g += 5) {
        memset(blocks + 34 * g, 0x55, 34);
        tk_store16(blocks + 34 * g, 0);
    }
    draft_save(d, "pack.gguf");

    run(0, "gguf-hadamard unfold pack.gguf a.gguf && gguf-hadamard fold a.gguf b.gguf --like "
           "pack.gguf && "
           "gguf-quantize b.gguf c.gguf PQ2_0");
    const uint8_t *again = tensor_bytes(open_model("c.gguf")->header->tensors);
    for (size_t g = 0; g < COUNT / 128; g++) {
        ck_assert_mem_eq(again + 34 * g + 2, blocks + 34 * g + 2, 32);
        ck_assert_int_le(abs(tk_load16(again + 34 * g) - tk_load16(blocks + 34 * g)), 1);
    }
}
END_TEST

START_TEST(folding_chooses_and_declares)
{
    run(0, "gguf-hadamard fold " PLAIN " a.gguf && gguf-hadamard fold " PLAIN
           " b.gguf --seed 0 -t 1 && "
           "gguf-hadamard fold " PLAIN
           " c.gguf --seed 1 && gguf-hadamard unfold c.gguf d.gguf --type F32");
    const json_t *rotation = rotation_of("a.gguf");
    ck_assert(number_of(rotation, "version") == 1 && number_of(rotation, "block_size") == 128);
    ck_assert(number_of(rotation, "weights") == 14 &&
              json_is_true(json_object_get(rotation, "gdn_v_grouped")));
    ck_assert_str_eq(text_of(rotation, "sign_mode"), "explicit");
    expect_same_file("a.gguf", "b.gguf");
    ck_assert_double_gt(largest_difference("a.gguf", "c.gguf"), 0.1);
    ck_assert_double_le(largest_difference("d.gguf", PLAIN), 2e-6);

    run(0, "gguf-hadamard fold packs/qwen3-PQ2_0.gguf tied.gguf --identity --block 64");
    rotation = rotation_of("tied.gguf");
    ck_assert(number_of(rotation, "version") == 2 && number_of(rotation, "block_size") == 64);
    ck_assert_str_eq(text_of(rotation, "sign_mode"), "identity");
    ck_assert(open_model("tied.gguf")->header->tensors[0].type == TK_F16);
}
END_TEST

START_TEST(what_is_left_unfolded_is_named)
{
    static const struct {
        const char *options, *left, *why;
        int weights;
    } cases[] = {
        {"--exclude ffn_up --exclude 'blk.1.attn_*'", "blk.0.ffn_up.weight", "excluded", 8},
        {"--block 256", "blk.0.ssm_out.weight", "width", 13},
        {"--allow-errors", "blk.1.attn_q.weight", "MTP", 7},
    };
    draft *d = draft_from(PLAIN);
    if (_i == 2)
        draft_set(d, "qwen35.nextn_predict_layers", number_value(TK_VALUE_U32, 1));
    draft_save(d, "in.gguf");
    outcome result = run(0, "gguf-hadamard fold in.gguf out.gguf %s --json", cases[_i].options);
    const char *message = text_of(expect_finding(result, "fold.left_plain"), "message");
    expect_text(message, cases[_i].left);
    expect_text(message, cases[_i].why);
    ck_assert(number_of(rotation_of("out.gguf"), "weights") == cases[_i].weights);
    const tk_tensor *left = tk_header_tensor(open_model("out.gguf")->header, cases[_i].left);
    ck_assert_mem_eq(tensor_bytes(left), draft_find(d, cases[_i].left)->bytes, left->size);
}
END_TEST

START_TEST(what_cannot_be_done_is_refused)
{
    static const struct {
        const char *arguments, *code;
        int status;
    } cases[] = {
        {"fold " PACK " out.gguf", "fold.already_folded", 1},
        {"unfold " PLAIN " out.gguf", "fold.not_folded", 1},
        {"fold gemma.gguf out.gguf", "fold.architecture", 1},
        {"fold " PLAIN " out.gguf --like " PLAIN, "fold.like_plain", 1},
        {"fold " PLAIN " out.gguf --block 4096", "fold.nothing", 1},
        {"fold " PLAIN " out.gguf --block 100", "usage.block", 2},
        {"fold " PLAIN " out.gguf --like " PACK " --seed 1", "usage.arguments", 2},
        {"unfold " PACK " out.gguf --type PQ2_0", "quantize.off_levels", 1},
        {"unfold opaque.gguf out.gguf", "type.undecodable", 1},
    };
    draft *d = draft_from("packs/llama-TQ2_0.gguf");
    draft_set(d, TK_KEY_ARCHITECTURE, string_value("gemma3"));
    draft_save(d, "gemma.gguf");
    d = draft_from(PACK);
    draft_find(d, TK_OUTPUT_HEAD)->id = 177;
    draft_save(d, "opaque.gguf");
    expect_finding(run(cases[_i].status, "gguf-hadamard %s --json", cases[_i].arguments),
                   cases[_i].code);
    ck_assert(!file_exists("out.gguf"));
}
END_TEST

START_TEST(the_help_names_every_type_that_is_taken)
{
    const char *help = run(0, "gguf-hadamard --help").out;
    for (tk_type type = TK_F32; type < TK_TYPE_COUNT; type++)
        if (run(ANY_STATUS,
                "gguf-hadamard unfold packs/qwen3-PQ2_0.gguf o.gguf --dry-run --type '%s'",
                tk_type_name(type))
                .status == 0)
            expect_text(help, text(" %s", tk_type_name(type)));
    expect_text(help, "Q4_0");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, unfolding_gives_the_plain_model, 0, 5);
    tcase_add_test(tests, folding_the_plain_model_gives_the_pack);
    tcase_add_loop_test(tests, through_f32_every_byte_comes_back, 0, TK_COUNT(folded_packs));
    tcase_add_test(tests, through_f16_every_level_comes_back);
    tcase_add_test(tests, folding_chooses_and_declares);
    tcase_add_loop_test(tests, what_is_left_unfolded_is_named, 0, 3);
    tcase_add_loop_test(tests, what_cannot_be_done_is_refused, 0, 9);
    tcase_add_test(tests, the_help_names_every_type_that_is_taken);
}
