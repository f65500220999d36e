/* Types by measured cost: gguf-quantize --max-size and --bits, and gguf-run sensitivity.
 * tests/peers/test_sizes.py has llama.cpp judge them on a trained model. */
#include "tests/support/draft.h"

#include "convert/allocate/knapsack.h"

#include <math.h>

#define PLAIN "packs/qwen35-unfolded-F32.gguf"
#define ON_TEXT " --calibrate text --context 32 --chunks 18"
#define MEASURED " --imatrix measured.gguf"

static void write_text(void)
{
    run(0, "seq 1000 3 4000 | tr '\\n' ' ' > text");
}

static void measure(const char *model)
{
    write_text();
    run(0, "gguf-run sensitivity %s measured.gguf --text text -c 32 --chunks 16", model);
}

static double size_of(const char *path)
{
    size_t size;
    read_file(path, &size);
    return (double)size;
}

static tk_type type_of(const char *path, const char *name)
{
    return tk_header_tensor(open_model(path)->header, name)->type;
}

static double divergence(const char *model, const char *source)
{
    return number_of(
        run(0, "gguf-run score %s --against %s --text text -c 32 --chunks 16 --precise --json",
            model, source)
            .json,
        "kl_divergence");
}

START_TEST(the_knapsack_comes_close_to_the_best_choice)
{
    enum { ITEMS = 7, OPTIONS = 3, CHOICES = 2187 };
    static const tk_type types[OPTIONS] = {TK_Q3_K, TK_Q4_K, TK_Q6_K};
    static const uint64_t bits[OPTIONS] = {7, 9, 13};
    for (int round = 0; round < 50; round++) {
        tk_item *items = allocate(ITEMS, sizeof *items);
        for (size_t i = 0; i < ITEMS; i++) {
            uint64_t count = 10 + random_below(20);
            float weight = expf(random_gaussian());
            for (size_t k = 0; k < OPTIONS; k++) {
                items[i].sizes[types[k]] = count * bits[k];
                items[i].costs[types[k]] = weight * (float)count * exp2f(-(float)bits[k]);
            }
        }
        uint64_t least = tk_choose_smallest(items, ITEMS), spare = random_below(least), spent = 0;
        double cost = 0, best = INFINITY;
        tk_spend(items, ITEMS, spare);
        for (const tk_item *item = items; item < items + ITEMS; item++)
            spent += item->sizes[item->chosen], cost += item->costs[item->chosen];
        for (size_t choice = 0; choice < CHOICES; choice++) {
            uint64_t size = 0;
            double sum = 0;
            for (size_t i = 0, rest = choice; i < ITEMS; i++, rest /= OPTIONS) {
                size += items[i].sizes[types[rest % OPTIONS]];
                sum += items[i].costs[types[rest % OPTIONS]];
            }
            best = size <= least + spare ? fmin(best, sum) : best;
        }
        ck_assert_uint_le(spent, least + spare);
        ck_assert_double_le(cost, 1.2 * best);
    }
}
END_TEST

START_TEST(the_file_fills_its_size_and_never_passes_it)
{
    measure(PLAIN);
    for (int size = 650000; size < 1700000; size += 170001) {
        run(0, "gguf-quantize " PLAIN " out.gguf -f --max-size %dB" MEASURED, size);
        ck_assert_double_le(size_of("out.gguf"), size);
        ck_assert_double_ge(size_of("out.gguf"), 0.99 * size);
    }
    run(0, "gguf-verify out.gguf --for llama.cpp@b9222");
}
END_TEST

static const char *const models[] = {PLAIN, "moe.gguf"};

START_TEST(it_beats_the_mix_of_the_same_size)
{
    run(0, "gguf-hadamard unfold packs/qwen3moe-PQ2_0.gguf moe.gguf");
    measure(models[_i]);
    run(0, "gguf-quantize %s mix.gguf Q3_K_M" MEASURED, models[_i]);
    run(0, "gguf-quantize %s out.gguf --max-size %.0fB" MEASURED, models[_i],
        size_of("mix.gguf") + 128);
    ck_assert_double_le(divergence("out.gguf", models[_i]), divergence("mix.gguf", models[_i]));
}
END_TEST

START_TEST(bits_count_the_tensors_alone)
{
    write_text();
    run(0, "gguf-quantize " PLAIN " out.gguf --bits 3.5" ON_TEXT);
    const tk_header *h = open_model("out.gguf")->header;
    double bits = 0, weights = 0;
    for (const tk_tensor *t = h->tensors; t < h->tensors + h->tensor_count; t++)
        bits += 8 * (double)t->size, weights += (double)t->count;
    ck_assert_double_le(bits / weights, 3.5);
    ck_assert_double_ge(bits / weights, 0.99 * 3.5);
    ck_assert_str_eq(run(0, "ls out*").out, "out.gguf\n");
}
END_TEST

START_TEST(a_size_that_cannot_be_met_is_refused_with_one_that_can)
{
    write_text();
    outcome refused = run(1, "gguf-quantize " PLAIN " out.gguf --max-size 100K --json" ON_TEXT);
    char size[16];
    const char *message = text_of(expect_finding(refused, "route.too_large"), "message");
    ck_assert_int_eq(sscanf(strstr(message, "--max-size"), "--max-size %15s", size), 1);
    run(2, "ls out*");
    run(0, "gguf-quantize " PLAIN " out.gguf --max-size %s" ON_TEXT, size);
}
END_TEST

START_TEST(a_size_under_every_mix_is_met_by_the_cure_that_is_named)
{
    const char *command = "gguf-quantize " PLAIN " out.gguf --bits 2.6 --json";
    const char *message =
        text_of(expect_finding(run(1, "%s", command), "route.too_large"), "message");
    ck_assert_ptr_nonnull(strstr(message, "--calibrate"));
    write_text();
    run(0, "%s" ON_TEXT, command);
}
END_TEST

START_TEST(rules_pin_their_tensors_and_the_rest_adapts)
{
    measure(PLAIN);
    run(0, "gguf-quantize " PLAIN " out.gguf --max-size 1M --tensor-type ffn_up=Q8_0 "
           "--token-embedding-type Q2_K" MEASURED);
    ck_assert_int_eq(type_of("out.gguf", "blk.1.ffn_up.weight"), TK_Q8_0);
    ck_assert_int_eq(type_of("out.gguf", "token_embd.weight"), TK_Q2_K);
    ck_assert_double_eq_tol(size_of("out.gguf"), 995000, 5000);
}
END_TEST

START_TEST(a_dry_run_saves_the_types_of_the_real_one)
{
    measure(PLAIN);
    outcome dry =
        run(0, "gguf-quantize " PLAIN " out.gguf --bits 4 --dry-run --save-types types" MEASURED);
    expect_text(dry.out, "by measured cost");
    ck_assert(!file_exists("out.gguf"));
    run(0, "gguf-quantize " PLAIN " out.gguf --bits 4" MEASURED);
    run(0, "gguf-quantize " PLAIN " again.gguf Q4_K_M --tensor-type-file types" MEASURED);
    expect_same_tensors("out.gguf", "again.gguf");
    run(2, "gguf-quantize " PLAIN " third.gguf --bits 4 --save-types types" MEASURED);
    run(2, "gguf-quantize " PLAIN " third.gguf --bits 4 -f --save-types measured.gguf" MEASURED);
    ck_assert(!file_exists("third.gguf"));
}
END_TEST

START_TEST(the_sensitivity_of_other_weights_is_refused)
{
    measure(PLAIN);
    run(0, "gguf-edit " PLAIN " renamed.gguf --set general.name=other");
    run(0, "gguf-quantize renamed.gguf out.gguf --bits 4" MEASURED);
    run(0, "gguf-quantize " PLAIN " other.gguf Q8_0");
    expect_finding(run(1, "gguf-quantize other.gguf no.gguf --bits 4 --json" MEASURED),
                   "imatrix.other_model");
}
END_TEST

START_TEST(bytes_that_buy_nothing_are_not_spent)
{
    write_text();
    run(0, "gguf-quantize packs/qwen35-PQ2_0.gguf out.gguf --for prism --max-size 1G" ON_TEXT);
    ck_assert_double_le(size_of("out.gguf"), size_of("packs/qwen35-PQ2_0.gguf") + 1024);
    run(0, "gguf-verify out.gguf --against packs/qwen35-PQ2_0.gguf");
}
END_TEST

START_TEST(threads_do_not_change_the_measurement)
{
    write_text();
    for (int threads = 1; threads <= 3; threads += 2)
        run(0,
            "gguf-run sensitivity packs/qwen3moe-PQ2_0.gguf %d.gguf --text text -c 32 --chunks 4 "
            "-t %d",
            threads, threads);
    expect_same_file("1.gguf", "3.gguf");
}
END_TEST

START_TEST(the_size_is_that_of_all_shards)
{
    measure(PLAIN);
    run(0, "gguf-quantize " PLAIN " out.gguf --max-size 1M --split 300K" MEASURED);
    run(0, "cat out-*-of-00004.gguf > all; find . -name 'out-*' -size +300000c | (! grep .)");
    ck_assert_double_eq_tol(size_of("all"), 995000, 5000);
    run(0, "gguf-verify out-00001-of-00004.gguf");
}
END_TEST

START_TEST(publishers_names_widen_the_embedding_and_the_head)
{
    run(0, "gguf-quantize " PLAIN " a.gguf Q4_K_L; gguf-quantize " PLAIN " b.gguf Q4_K_M "
           "--token-embedding-type Q8_0 --output-tensor-type Q8_0");
    expect_same_tensors("a.gguf", "b.gguf");
    run(0, "gguf-quantize " PLAIN " c.gguf q3_k_xl; gguf-quantize " PLAIN " d.gguf Q3_K_L "
           "--token-embedding-type Q8_0 --output-tensor-type Q8_0");
    expect_same_tensors("c.gguf", "d.gguf");
    expect_text(run(2, "gguf-quantize " PLAIN " e.gguf UD-Q4_K_XL").err, "--calibrate");
}
END_TEST

START_TEST(a_stored_measurement_serves_a_calibration)
{
    run(0, "seq 1000 3 9000 | tr '\\n' ' ' > text");
    run(0, "gguf-run sensitivity " PLAIN " measured.gguf --text text -c 32 --chunks 64");
    run(0, "gguf-quantize " PLAIN " own.gguf --bits 5 --calibrate text --context 32 --chunks 140");
    run(0, "gguf-quantize " PLAIN
           " given.gguf --bits 5 --calibrate text --context 32 --chunks 140" MEASURED);
    expect_same_tensors("own.gguf", "given.gguf");
    run(0, "gguf-run imatrix " PLAIN " plain.gguf --text text -c 32 --chunks 2");
    expect_text(run(2, "gguf-quantize " PLAIN " out.gguf Q4_0 --imatrix plain.gguf" ON_TEXT).err,
                "plain importance matrix");
}
END_TEST

START_TEST(a_tied_head_that_was_not_measured_gets_the_plain_fit)
{
    run(0, "gguf-edit " PLAIN " tied.gguf --drop output.weight");
    measure("tied.gguf");
    run(0, "gguf-edit measured.gguf part.gguf --drop '^output.weight.in_fisher$' --allow-errors");
    double matrices[2];
    for (int i = 0; i < 2; i++) {
        outcome done =
            run(0, "gguf-quantize tied.gguf out.gguf Q4_0 --pure -f --json --imatrix %s" ON_TEXT,
                i ? "part.gguf" : "measured.gguf");
        matrices[i] = number_of(json_object_get(done.json, "calibration"), "matrices");
    }
    ck_assert_double_eq(matrices[1], matrices[0] - 1);
}
END_TEST

START_TEST(a_calibration_begins_with_its_time)
{
    write_text();
    for (int i = 0; i < 2; i++) {
        run(0, "echo '{}' | gguf-quantize " PLAIN " out.gguf -f %s" ON_TEXT " > said",
            i ? "--bits 5" : "Q4_0 --metadata -");
        ck_assert_str_eq(run(0, "grep -n '^estimate .* in all' said | cut -d: -f1").out, "1\n");
    }
}
END_TEST

START_TEST(what_is_wrong_with_the_source_is_said_once_despite_the_rehearsal)
{
    write_text();
    run(0, "gguf-export " PLAIN " m/ --format hf && mkdir m/head && cp m/*.safetensors m/head/");
    run(0, "gguf-quantize m out.gguf --bits 8" ON_TEXT " 2> said");
    ck_assert_str_eq(run(0, "grep -c 'also has weights' said").out, "1\n");
}
END_TEST

START_TEST(a_pipe_serves_the_rehearsal_and_the_run)
{
    measure(PLAIN);
    run(0, "echo '{\"general.author\": \"a\"}' | gguf-quantize " PLAIN
           " out.gguf --bits 5 --metadata -" MEASURED);
    ck_assert_str_eq(run(0, "gguf-inspect out.gguf --key general.author").out, "a");
    run(0, "cat packs/qwen35-PQ2_0.gguf | gguf-quantize " PLAIN
           " folded.gguf --bits 5 --fold --like - --allow-errors" MEASURED);
    run(0, "gguf-verify folded.gguf --require rotation");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, the_knapsack_comes_close_to_the_best_choice);
    tcase_add_test(tests, the_file_fills_its_size_and_never_passes_it);
    tcase_add_loop_test(tests, it_beats_the_mix_of_the_same_size, 0, TK_COUNT(models));
    tcase_add_test(tests, bits_count_the_tensors_alone);
    tcase_add_test(tests, a_size_that_cannot_be_met_is_refused_with_one_that_can);
    tcase_add_test(tests, a_size_under_every_mix_is_met_by_the_cure_that_is_named);
    tcase_add_test(tests, rules_pin_their_tensors_and_the_rest_adapts);
    tcase_add_test(tests, a_dry_run_saves_the_types_of_the_real_one);
    tcase_add_test(tests, the_sensitivity_of_other_weights_is_refused);
    tcase_add_test(tests, bytes_that_buy_nothing_are_not_spent);
    tcase_add_test(tests, threads_do_not_change_the_measurement);
    tcase_add_test(tests, the_size_is_that_of_all_shards);
    tcase_add_test(tests, publishers_names_widen_the_embedding_and_the_head);
    tcase_add_test(tests, a_stored_measurement_serves_a_calibration);
    tcase_add_test(tests, a_tied_head_that_was_not_measured_gets_the_plain_fit);
    tcase_add_test(tests, a_calibration_begins_with_its_time);
    tcase_add_test(tests, what_is_wrong_with_the_source_is_said_once_despite_the_rehearsal);
    tcase_add_test(tests, a_pipe_serves_the_rehearsal_and_the_run);
}
