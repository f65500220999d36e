/* gguf-quantize --distill. tests/faults interrupts it, the peer tests hold its gradients against
 * torch's, and measure_distillation.py has llama.cpp judge it on a trained model. */
#include "tests/support/draft.h"

#include "convert/distill/scales.h"
#include "quant/source.h"

#include <math.h>

#define PLAIN "packs/qwen35-unfolded-F32.gguf"
#define ON_TEXT " --calibrate text --context 32 --chunks 40"

static void write_texts(void)
{
    run(0, "seq 1000 3 4000 | tr '\\n' ' ' > text; seq 5001 39 9000 | tr '\\n' ' ' > unseen");
}

static double divergence(const char *model, const char *teacher)
{
    return number_of(run(0, "gguf-run score %s --against %s --text unseen -c 32 --chunks 12 --json",
                         model, teacher)
                         .json,
                     "kl_divergence");
}

static const json_t *training_of(outcome result)
{
    return json_object_get(json_object_get(result.json, "calibration"), "distillation");
}

static const struct {
    const char *teacher, *type;
} cases[] = {
    {PLAIN, "Q1_0 --lossy --fold"},
    {PLAIN, "Q4_0"},
    {PLAIN, "Q2_K"},
    {"packs/qwen3moe-PQ2_0.gguf", "Q3_K --unfold"},
};

/* With --pure, the embedding and the head are trained too. */
START_TEST(a_rounded_file_comes_nearer_to_its_teacher)
{
    write_texts();
    run(0, "gguf-quantize %s rounded.gguf %s --pure", cases[_i].teacher, cases[_i].type);
    outcome result = run(
        0, "gguf-quantize rounded.gguf out.gguf COPY --distill 16K --teacher %s" ON_TEXT " --json",
        cases[_i].teacher);
    ck_assert_double_lt(divergence("out.gguf", cases[_i].teacher),
                        0.95 * divergence("rounded.gguf", cases[_i].teacher));
    ck_assert(json_is_false(json_object_get(result.json, "exact")));
    run(0, "gguf-verify out.gguf");
    expect_text(
        run(0, "gguf-hash %s --weights --no-layer", cases[_i].teacher).out,
        text("%.32s", run(0, "gguf-inspect out.gguf --key ternkit.calibration.teacher").out +
                          strlen("weights1:")));
    ck_assert(!file_exists("out.gguf.calibration"));
}
END_TEST

/* The pack is folded and repacked, and its teacher has one matrix that is a fifth stronger. */
START_TEST(a_pack_learns_a_fine_tune_and_keeps_its_levels)
{
    write_texts();
    draft *d = draft_from(PLAIN);
    draft_tensor *down = draft_find(d, "blk.1.ffn_down.weight");
    for (size_t i = 0; i < down->size / sizeof(float); i++)
        ((float *)down->bytes)[i] *= 1.2F;
    draft_save(d, "tuned.gguf");
    run(0, "gguf-repack packs/qwen35-PQ2_0.gguf pack.gguf --layout 4x8");
    run(0, "gguf-quantize pack.gguf out.gguf COPY --distill 8K --teacher tuned.gguf" ON_TEXT);
    ck_assert_double_lt(divergence("out.gguf", "tuned.gguf"),
                        0.9 * divergence("pack.gguf", "tuned.gguf"));

    const tk_header *before = open_model("pack.gguf")->header,
                    *after = open_model("out.gguf")->header;
    tk_reader *reader = tk_reader_new(report);
    for (size_t i = 0; i < before->tensor_count; i++) {
        const tk_tensor *pair[2] = {&before->tensors[i], &after->tensors[i]};
        ck_assert(pair[0]->type == pair[1]->type && pair[0]->layout == pair[1]->layout);
        if (!tk_type_is_low_bit(pair[0]->type))
            continue;
        size_t count = pair[0]->count;
        int8_t *levels = allocate(2, count);
        uint16_t *scales = allocate(2, count);
        for (size_t side = 0; side < 2; side++)
            expect_ok(tk_read_levels(reader, pair[side], 0, count, levels + side * count,
                                     scales + side * count / 2, report));
        ck_assert_mem_eq(levels, levels + count, count);
        ck_assert_mem_ne(scales, scales + count / 2, count);
    }
    tk_reader_free(reader);
}
END_TEST

START_TEST(it_follows_calibration_and_reports_each_text)
{
    write_texts();
    outcome result = run(0, "gguf-quantize " PLAIN " out.gguf Q2_K --calibrate self" ON_TEXT
                            " --distill 6K --json");
    const json_t *calibration = json_object_get(result.json, "calibration");
    const json_t *texts = json_object_get(calibration, "texts");
    double sum = 0, chunks = 0;
    ck_assert_uint_eq(json_array_size(texts), 2);
    for (size_t i = 0; i < json_array_size(texts); i++) {
        const json_t *part = json_array_get(texts, i);
        ck_assert_str_eq(text_of(part, "name"), i == 0 ? "text" : "plain text");
        chunks += number_of(part, "held_out_chunks");
        sum += number_of(part, "held_out_chunks") * number_of(part, "kl_divergence");
    }
    ck_assert_double_eq(number_of(training_of(result), "chunks"),
                        63); /* besides the calibration's 40 */
    ck_assert_double_eq(number_of(json_array_get(texts, 0), "chunks"), 52);
    double held = number_of(json_object_get(calibration, "held_out"), "kl_divergence");
    ck_assert_double_eq_tol(sum / chunks, held, 1e-6);
    ck_assert_double_lt(held,
                        number_of(json_object_get(training_of(result), "start"), "kl_divergence"));
    expect_text(run(0, "gguf-inspect out.gguf --key ternkit.calibration.text").out, " self:0");
    expect_text(run(0, "gguf-inspect out.gguf --key ternkit.calibration.distilled_tokens").out,
                "6000");
    ck_assert_str_eq(fault_codes(run(0, "gguf-verify out.gguf --against " PLAIN " --json")),
                     "against.calibrated");
}
END_TEST

/* The median is 1, since neither the blocks that are never used count, nor the head's. */
START_TEST(a_block_moves_in_inverse_proportion_to_its_gradient)
{
    enum { IN_LAYERS = 12, COUNT = 20 };
    float gradients[COUNT] = {1, -1, 1, 100, 0.001F}, factors[COUNT], squares[COUNT];
    double steps[COUNT] = {-1, 1, -1, -0.01, -2}, rate = 0.01;
    for (size_t i = IN_LAYERS; i < COUNT; i++) {
        gradients[i] = 1e-6F;
        steps[i] = -0.4;
    }
    tk_scales scales = {.count = COUNT, IN_LAYERS, factors, squares, gradients};
    tk_scales_reset(&scales);
    ck_assert(tk_scales_descend(&scales, rate, 0));
    for (size_t i = 0; i < COUNT; i++)
        ck_assert_double_le(fabs(log((double)factors[i]) / rate - steps[i]), 0.07 * fabs(steps[i]));
}
END_TEST

START_TEST(a_loss_that_diverges_is_undone)
{
    draft_save(draft_small_model(), "small.gguf");
    run(0, "gguf-quantize small.gguf rounded.gguf Q8_0 --pure --fold");
    outcome result = run(0, "gguf-quantize rounded.gguf out.gguf COPY --distill 50K --context 16 "
                            "--learning-rate 1 --teacher small.gguf --json");
    expect_finding(result, "distill.no_gain");
    ck_assert_double_ge(number_of(training_of(result), "undone"), 2);
    expect_same_tensors("out.gguf", "rounded.gguf");
}
END_TEST

START_TEST(a_dry_run_counts_the_guesses_and_the_scales)
{
    run(0, "gguf-quantize " PLAIN " rounded.gguf Q4_0");
    double disks[2], seconds[2];
    for (int i = 0; i < 2; i++) {
        outcome result = run(0,
                             "gguf-quantize rounded.gguf out.gguf COPY --teacher " PLAIN
                             " --distill %d --dry-run --json",
                             (1 + i) * 3 * 200 * 512);
        const json_t *estimate =
            json_object_get(json_object_get(result.json, "calibration"), "estimate");
        disks[i] = number_of(estimate, "disk_bytes");
        seconds[i] = number_of(estimate, "seconds");
        ck_assert_double_gt(number_of(estimate, "memory_bytes"),
                            12 * number_of(training_of(result), "scales"));
        ck_assert_double_gt(seconds[i], 0);
    }
    /* Each token has its id, and 64 guesses with their probabilities. */
    ck_assert_double_eq(disks[1] - disks[0], 200 * 512 * (4 + 64 * 8));
    ck_assert_str_eq(run(0, "ls").out, "packs\nrounded.gguf\n");
}
END_TEST

static const struct {
    const char *arguments;
    int status;
    const char *code, *words;
} troubles[] = {
    {"out.gguf COPY --distill 1K", 2, "usage.plan", "--teacher"},
    {"out.gguf F16 --unfold --distill 1K --teacher " PLAIN, 2, "usage.plan", "nothing to distill"},
    {"out.gguf COPY --teacher " PLAIN, 2, "usage.arguments", "--distill"},
    {"out.gguf COPY --distill 1GB --teacher " PLAIN, 2, "usage.arguments", "number of tokens"},
    {"out.gguf COPY --distill 0 --teacher " PLAIN, 2, "usage.arguments", "number of tokens"},
    {"out.gguf COPY --distill 1K --teacher small.gguf", 1, "run.unsupported", "another vocabulary"},
    {"own.gguf COPY --distill 1K --teacher own.gguf -f", 2, "usage.output_is_input",
     "never replaced"},
    {"out.gguf COPY --distill 1K --teacher own.gguf --calibrate text --calibrate ./text", 2,
     "usage.text", "each text once"},
    {"out.gguf COPY --distill 1K --teacher own.gguf --calibrate text --calibrate short", 2,
     "usage.text", "than short"},
};

START_TEST(trouble_is_named)
{
    write_texts();
    draft_save(draft_small_model(), "small.gguf");
    run(0, "cp " PLAIN " own.gguf; echo a > short");
    outcome result = run(troubles[_i].status, "gguf-quantize packs/qwen35-PQ2_0.gguf %s --json",
                         troubles[_i].arguments);
    expect_text(text_of(expect_finding(result, troubles[_i].code), "message"), troubles[_i].words);
    ck_assert(!file_exists("out.gguf") && !file_exists("out.gguf.calibration"));
}
END_TEST

/* The last rung is measured first, which writes only a part of the text. */
START_TEST(a_ladder_trains_the_files_that_can_learn)
{
    draft_save(draft_small_model(), "small.gguf");
    const char *job = "gguf-quantize floats.gguf release --ladder F16,Q4_0,6 --distill 8K "
                      "--context 16 --chunks 40 --json";
    run(0, "gguf-quantize small.gguf floats.gguf F32 --fold; gguf-edit floats.gguf plain.gguf "
           "--remove 'prism.*' --allow-errors; mv plain.gguf floats.gguf");
    const json_t *first = json_object_get(run(0, "%s", job).json, "ladder");
    run(2, "gguf-inspect release/floats-F16.gguf --key ternkit.calibration.distilled_tokens");
    run(0, "gguf-inspect release/floats-Q4_0.gguf --key ternkit.calibration.distilled_tokens");
    const json_t *again = json_object_get(run(0, "%s", job).json, "ladder");
    for (size_t i = 0; i < 3; i++)
        ck_assert_double_eq(number_of(json_array_get(again, i), "perplexity"),
                            number_of(json_array_get(first, i), "perplexity"));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_rounded_file_comes_nearer_to_its_teacher, 0, TK_COUNT(cases));
    tcase_add_test(tests, a_pack_learns_a_fine_tune_and_keeps_its_levels);
    tcase_add_test(tests, it_follows_calibration_and_reports_each_text);
    tcase_add_test(tests, a_block_moves_in_inverse_proportion_to_its_gradient);
    tcase_add_test(tests, a_loss_that_diverges_is_undone);
    tcase_add_test(tests, a_dry_run_counts_the_guesses_and_the_scales);
    tcase_add_loop_test(tests, trouble_is_named, 0, TK_COUNT(troubles));
    tcase_add_test(tests, a_ladder_trains_the_files_that_can_learn);
}
