/* The forward pass, against llama.cpp's recorded log-probabilities, and its figures against their
 * definitions. */
#include "tests/support/draft.h"

#include "gguf/names.h"
#include "model/names.h"
#include "quant/codec/codec.h"
#include "quant/codec/kernels.h"
#include "ternkit/verify/run/run.h"

#include <math.h>

#define FLOAT_TOLERANCE 0.005
#define INT8_TOLERANCE 0.08

static const uint32_t prompt[] = {1, 75, 104, 111, 111, 114, 35, 122, 114, 117, 111, 103};

/* Threads would only wait for each other on so little work, and long on a busy machine. */
static tk_work alone = {.threads = 1};

static tk_run_result *score(const char *path, size_t count, bool precise, const char *reference)
{
    tk_run_options options = {.tokens = prompt, .token_count = count, .precise = precise};
    options.reference = reference ? open_model(reference) : NULL;
    tk_run_result *result = tk_run(open_model(path), &options, &alone, report);
    expect_ok(result);
    return result;
}

static tk_run_result *score_draft(const draft *d)
{
    draft_save(d, "model.gguf");
    return score("model.gguf", TK_COUNT(prompt), true, NULL);
}

/* Frees the result. */
static double distance(tk_run_result *result, const char *model)
{
    json_t *all = json_load_file("packs/logprobs.json", 0, NULL);
    const json_t *expected = json_object_get(all, model);
    expect_ok(result->verdict == TK_VERDICT_NONE);
    ck_assert_uint_eq(result->vocabulary, json_array_size(expected));
    double worst = 0;
    for (size_t id = 0; id < result->vocabulary; id++) {
        double error =
            fabs(result->last_logprobs[id] - json_real_value(json_array_get(expected, id)));
        worst = error <= worst ? worst : error;
        ck_assert(!isnan(worst));
    }
    json_decref(all);
    tk_run_result_free(result);
    return worst;
}

static void expect_recorded(const char *path, const char *model)
{
    ck_assert_double_le(distance(score(path, TK_COUNT(prompt), true, NULL), model),
                        FLOAT_TOLERANCE);
    ck_assert_double_le(distance(score(path, TK_COUNT(prompt), false, NULL), model),
                        INT8_TOLERANCE);
    ck_assert_uint_eq(tk_report_size(report), 0);
}

static const char *const packs[][2] = {
    {"qwen35", "PQ2_0"},        {"qwen35", "PTQ1_0"},      {"qwen35", "Q2_0"},
    {"qwen35", "unfolded-F32"}, {"qwen35-tied", "PTQ1_0"}, {"qwen3moe", "PQ2_0"},
    {"qwen3", "PQ2_0"},         {"qwen3", "legacy42"},     {"llama", "TQ1_0"},
    {"llama", "TQ2_0"},         {"llama", "PTQ1_0"},
};

START_TEST(every_pack_gives_the_recorded_logprobs)
{
    expect_recorded(text("packs/%s-%s.gguf", packs[_i][0], packs[_i][1]), packs[_i][0]);
}
END_TEST

static void repack(draft_tensor *t, tk_type from, const tk_layout *layout)
{
    size_t rows = t->dims[1] * t->dims[2], count = t->dims[0] * rows;
    t->size = tk_type_size(layout->type, count);
    uint8_t *plain = allocate(t->size, 1);
    ck_assert(tk_transcode(from, t->bytes, count, layout->type, plain, 0, &(tk_misfits){0}));
    tk_interleave(layout, plain, t->dims[0], rows, t->bytes = allocate(t->size, 1));
    t->id = layout->id;
}

static const char *const interleaved[][2] = {
    {"qwen35", "PQ2_0"}, {"qwen35-tied", "PTQ1_0"}, {"qwen3moe", "PQ2_0"}};

START_TEST(every_layout_that_holds_a_pack_gives_them_too)
{
    const char *model = interleaved[_i][0], *type_name = interleaved[_i][1];
    tk_type type = tk_type_from_name(type_name);
    const tk_layout *layout;
    for (size_t i = 0; (layout = tk_layout_at(i)); i++) {
        if (layout->type == TK_Q1_0 || !tk_codecs_get()->pack[layout->type])
            continue;
        draft *d = draft_from(text("packs/%s-%s.gguf", model, type_name));
        draft_set(d, TK_LAYOUT_VERSION_KEY, number_value(TK_VALUE_U32, TK_LAYOUT_VERSION));
        for (draft_tensor *t = d->tensors; t < d->tensors + d->tensor_count; t++)
            if (t->id == tk_type_about(type)->id)
                repack(t, type, layout);
        draft_save(d, text("%s.gguf", layout->name));
        expect_recorded(text("%s.gguf", layout->name), model);
    }
}
END_TEST

START_TEST(threads_change_nothing)
{
    const tk_model *model =
        open_model(_i ? "packs/qwen3moe-PQ2_0.gguf" : "packs/qwen35-PQ2_0.gguf");
    tk_run_options options = {.tokens = prompt, .token_count = TK_COUNT(prompt)};
    tk_run_result *one = tk_run(model, &options, &alone, report);
    tk_run_result *five = tk_run(model, &options, &(tk_work){.threads = 5}, report);
    ck_assert_mem_eq(one->last_logprobs, five->last_logprobs, one->vocabulary * sizeof(float));
    tk_run_result_free(one);
    tk_run_result_free(five);
}
END_TEST

static bool note_progress(void *user, const char *stage, uint64_t done, uint64_t total)
{
    (void)stage;
    double *share = user;
    ck_assert_double_lt(*share, 1);
    *share = (double)done / (double)total;
    return true;
}

START_TEST(progress_ends_at_its_total)
{
    double share = 0;
    tk_work work = {.progress = note_progress, .user = &share};
    tk_run_options options = {.tokens = prompt, .token_count = 1};
    const char *path = text("packs/%s-%s.gguf", interleaved[_i][0], interleaved[_i][1]);
    tk_run_result_free(tk_run(open_model(path), &options, &work, report));
    ck_assert_double_eq(share, 1);
}
END_TEST

START_TEST(an_mtp_block_is_skipped)
{
    draft *d = draft_from("packs/qwen35-PQ2_0.gguf");
    draft_set(d, "qwen35.block_count", number_value(TK_VALUE_U32, 3));
    draft_set(d, "qwen35.nextn_predict_layers", number_value(TK_VALUE_U32, 1));
    draft_add(d, "blk.2.nextn.eh_proj.weight", TK_Q8_0, 512, 256, NULL);
    ck_assert_double_le(distance(score_draft(d), "qwen35"), FLOAT_TOLERANCE);
}
END_TEST

/* A model whose vocabulary takes three slices, with a head of its own. */
static void save_with_large_vocabulary(const char *path)
{
    enum { WIDTH = 256, ROWS = 9000 };
    draft *d = draft_from("packs/qwen3-PQ2_0.gguf");
    draft_tensor small = *draft_find(d, TK_EMBEDDING);
    draft_unset(d, "tokenizer.");
    draft_drop(d, TK_EMBEDDING);
    memcpy(draft_add(d, TK_EMBEDDING, TK_PQ2_0, WIDTH, ROWS, NULL)->bytes, small.bytes, small.size);
    draft_add_ternary(d, TK_OUTPUT_HEAD, TK_PQ2_0, WIDTH, ROWS);
    draft_save(d, path);
}

static size_t best_of(const tk_run_result *result)
{
    size_t best = 0;
    for (size_t id = 0; id < result->vocabulary; id++)
        best = result->last_logprobs[id] > result->last_logprobs[best] ? id : best;
    return best;
}

START_TEST(the_figures_follow_from_the_logprobs_of_each_prefix)
{
    enum { TOKENS = 4 };
    save_with_large_vocabulary("a.gguf");
    save_with_large_vocabulary("b.gguf");
    double nll = 0, divergence = 0, agreements = 0;
    for (size_t count = 1; count <= TOKENS; count++) {
        tk_run_result *a = score("a.gguf", count, true, NULL),
                      *b = score("b.gguf", count, true, NULL);
        double mass = 0;
        for (size_t id = 0; id < a->vocabulary; id++) {
            double own = a->last_logprobs[id], other = b->last_logprobs[id];
            mass += exp(own);
            divergence += exp(other) * (other - own);
        }
        ck_assert_double_eq_tol(mass, 1, 1e-5);
        nll -= count < TOKENS ? a->last_logprobs[prompt[count]] : 0;
        agreements += best_of(a) == best_of(b);
        tk_run_result_free(a);
        tk_run_result_free(b);
    }
    tk_run_result *both = score("a.gguf", TOKENS, true, "b.gguf");
    ck_assert_double_gt(divergence, 0.01);
    ck_assert_double_eq_tol(log(both->perplexity), nll / (TOKENS - 1), 1e-4);
    ck_assert_double_eq_tol(both->divergence, divergence / TOKENS, 1e-4);
    ck_assert_double_eq(both->agreement, agreements / TOKENS);
    tk_run_result_free(both);
}
END_TEST

START_TEST(a_pack_and_its_unfolded_model_do_not_diverge)
{
    tk_run_result *result =
        score("packs/qwen35-PQ2_0.gguf", TK_COUNT(prompt), true, "packs/qwen35-unfolded-F32.gguf");
    ck_assert_double_le(result->divergence, 1e-6);
    ck_assert_double_eq(result->agreement, 1);
    tk_run_result_free(result);
}
END_TEST

START_TEST(a_reference_with_another_vocabulary_is_not_compared)
{
    save_with_large_vocabulary("other.gguf");
    tk_run_result *result = score("packs/qwen3-PQ2_0.gguf", TK_COUNT(prompt), true, "other.gguf");
    ck_assert(isnan(result->divergence) && tk_report_find(report, "run.not_compared"));
    ck_assert_double_le(distance(result, "qwen3"), FLOAT_TOLERANCE);
}
END_TEST

static void expect_not_run(const draft *d, const char *code, const char *words)
{
    tk_run_result *result = score_draft(d);
    ck_assert_int_eq(result->verdict, TK_VERDICT_NOT_CHECKED);
    ck_assert_uint_eq(tk_report_size(report), 1);
    ck_assert_str_eq(tk_report_at(report, 0)->code, code);
    expect_text(tk_report_at(report, 0)->message, words);
    tk_run_result_free(result);
    tk_report_clear(report);
}

static const struct {
    const char *key, *text;
    double number;
    const char *code, *words;
} obstacles[] = {
    {"general.architecture", "mamba", 0, "run.not_checked", "'mamba'"},
    {"qwen35.rope.scaling.type", "dynamic", 0, "run.not_checked", "'dynamic'"},
    {"qwen35.attention.value_length", NULL, 64, "run.key", "value_length must be key_length"},
    {"qwen35.embedding_length", NULL, 4e9, "run.not_checked", "takes at most 131072"},
    {"qwen35.block_count", NULL, 1, "run.not_checked", "blk.1."},
    {"qwen35.block_count", NULL, 3, "run.tensor", "blk.2.attn_norm.weight is missing"},
    {"qwen35.feed_forward_length", NULL, 384, "run.tensor",
     "256x512 where the keys call for 256x384"},
    {"qwen35.attention.head_count", NULL, 0, "run.key", "positive"},
    {"qwen35.attention.head_count_kv", NULL, 3, "run.key", "divisor"},
    {"qwen35.rope.dimension_count", NULL, 130, "run.key", "from 2 to a head's size"},
    {"qwen35.ssm.group_count", NULL, 4, "run.key", "divisor"},
    {"qwen35.nextn_predict_layers", NULL, 2, "run.key", "below block_count"},
};

START_TEST(keys_that_it_cannot_follow_stop_it)
{
    draft *d = draft_from("packs/qwen35-PQ2_0.gguf");
    draft_set(d, obstacles[_i].key,
              obstacles[_i].text ? string_value(obstacles[_i].text)
                                 : number_value(TK_VALUE_U32, obstacles[_i].number));
    expect_not_run(d, obstacles[_i].code, obstacles[_i].words);
}
END_TEST

START_TEST(tensors_that_it_cannot_use_stop_it)
{
    draft *d = draft_from("packs/qwen3moe-PQ2_0.gguf");
    draft_add(d, "blk.0.ffn_up_shexp.weight", TK_F16, 256, 4, NULL);
    expect_not_run(d, "run.not_checked", "ffn_up_shexp");
    d = draft_from("packs/qwen3-PQ2_0.gguf");
    draft_add(d, TK_OUTPUT_HEAD, TK_Q8_K, 256, 320, NULL);
    expect_not_run(d, "run.not_checked", "Q8_K");
}
END_TEST

START_TEST(a_nan_is_an_error)
{
    draft *d = draft_from(_i ? "packs/qwen3moe-PQ2_0.gguf" : "packs/qwen35-PQ2_0.gguf");
    memcpy(draft_find(d, "blk.0.attn_norm.weight")->bytes, &(float){NAN}, sizeof(float));
    draft_save(d, "model.gguf");
    tk_run_result *result = score("model.gguf", TK_COUNT(prompt), false, NULL);
    ck_assert(isnan(result->perplexity) && tk_report_find(report, "run.not_finite"));
    tk_run_result_free(result);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, every_pack_gives_the_recorded_logprobs, 0, TK_COUNT(packs));
    tcase_add_loop_test(tests, every_layout_that_holds_a_pack_gives_them_too, 0,
                        TK_COUNT(interleaved));
    tcase_add_loop_test(tests, threads_change_nothing, 0, 2);
    tcase_add_loop_test(tests, progress_ends_at_its_total, 0, TK_COUNT(interleaved));
    tcase_add_test(tests, an_mtp_block_is_skipped);
    tcase_add_test(tests, the_figures_follow_from_the_logprobs_of_each_prefix);
    tcase_add_test(tests, a_pack_and_its_unfolded_model_do_not_diverge);
    tcase_add_test(tests, a_reference_with_another_vocabulary_is_not_compared);
    tcase_add_loop_test(tests, keys_that_it_cannot_follow_stop_it, 0, TK_COUNT(obstacles));
    tcase_add_test(tests, tensors_that_it_cannot_use_stop_it);
    tcase_add_loop_test(tests, a_nan_is_an_error, 0, 2);
}
