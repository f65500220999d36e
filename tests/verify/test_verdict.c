/* Verdicts and repairs. The packs are random, so one is given words for tokens and an output head
 * that is fitted to recite the passage. Any fault in its rotation then makes it stumble. */
#include "tests/support/draft.h"

#include "gguf/names.h"
#include "hadamard/keys.h"
#include "infer/steps.h"
#include "model/names.h"
#include "verify/run/passage.h"

enum { WIDTH = 256, VOCABULARY = 320, LOGIT = 40, SWEEPS = 8 };

static tk_work alone = {.threads = 1};

typedef struct recital {
    uint32_t ids[VOCABULARY];
    size_t count, words;
} recital;

static recital set_vocabulary(draft *d)
{
    recital r = {0};
    tk_value words[VOCABULARY];
    for (const char *at = tk_passage, *end; *at; at = end) {
        end = at + 1 + strcspn(at + 1, " ,.");
        bool spaced = *at == ' ';
        words[r.words] =
            string_value(text("%s%.*s", spaced ? "Ġ" : "", (int)(end - at - spaced), at + spaced));
        uint32_t id = 0;
        while (!tk_value_equal(&words[id], &words[r.words]))
            id++;
        r.ids[r.count++] = id;
        r.words += id == r.words;
    }
    draft_unset(d, "tokenizer.");
    draft_set(d, "tokenizer.ggml.model", string_value("gpt2"));
    draft_set(d, "tokenizer.ggml.pre", string_value("llama-bpe"));
    draft_set(d, "tokenizer.ggml.add_bos_token", number_value(TK_VALUE_BOOL, 0));
    draft_set(d, "tokenizer.ggml.merges", array_value(TK_VALUE_STRING, NULL, 0));
    for (size_t id = r.words; id < VOCABULARY; id++)
        words[id] = string_value(text("unused%zu", id));
    draft_set(d, TK_KEY_TOKENS, array_value(TK_VALUE_STRING, words, VOCABULARY));
    return r;
}

/* Kaczmarz's method, towards a logit of LOGIT for the next word and 0 for the rest. */
static void fit_row(float *row, uint32_t id, const recital *r, const float *states)
{
    const tk_arithmetic *math = tk_arithmetic_get();
    for (size_t step = 0; step < SWEEPS * (r->count - 1); step++) {
        size_t at = step % (r->count - 1);
        const float *state = states + at * WIDTH;
        float miss = (r->ids[at + 1] == id ? LOGIT : 0) - math->dot(row, state, WIDTH);
        math->add_scaled(row, state, miss / math->dot(state, state, WIDTH), WIDTH);
    }
}

static draft *reciter(void)
{
    const char *path = "packs/qwen35-PQ2_0.gguf";
    const tk_header *header = open_model(path)->header;
    draft *d = draft_from(path);
    recital r = set_vocabulary(d);
    tk_network *network = tk_network_read(header, report);
    const tk_rotation *rotation = network->rotation = tk_rotation_read(header, report);
    tk_pass *pass = tk_pass_new(network, &(tk_pass_options){1, r.count}, &alone, report);
    expect_ok(tk_pass_run(pass, r.ids, 0));

    float *head = allocate(VOCABULARY * WIDTH, sizeof *head);
    for (uint32_t id = 0; id < r.words; id++)
        fit_row(head + id * WIDTH, id, &r, pass->values);
    tk_basis basis = tk_rotation_basis(rotation, tk_header_tensor(header, TK_OUTPUT_HEAD));
    tk_fold_rows(&basis, head, VOCABULARY, NULL);
    draft_drop(d, TK_OUTPUT_HEAD);
    draft_add(d, TK_OUTPUT_HEAD, TK_F32, WIDTH, VOCABULARY, head);
    tk_pass_free(pass);
    tk_network_free(network);
    return d;
}

/* Expects the verdict, and the options of gguf-edit that repair the file, or NULL for none. */
static void expect_verdict(const draft *d, tk_verdict verdict, const char *code, const char *repair)
{
    draft_save(d, "model.gguf");
    tk_run_result *result = tk_run(open_model("model.gguf"), NULL, &alone, report);
    expect_ok(result);
    ck_assert_msg(result->verdict == verdict, "%g bits per byte", result->bits_per_byte);
    const tk_finding *finding = tk_report_find(report, code);
    ck_assert_ptr_nonnull(finding);
    ck_assert_pstr_eq(finding->fix,
                      repair ? text("gguf-edit model.gguf out.gguf %s", repair) : NULL);
    ck_assert(repair ? result->repaired_perplexity < 1.1 : isnan(result->repaired_perplexity));
    if (repair) {
        run(0, "%s", finding->fix);
        run(0, "gguf-verify out.gguf --run");
    }
    tk_run_result_free(result);
}

static void expect_nonsense(const draft *d, const char *repair)
{
    expect_verdict(d, TK_VERDICT_NONSENSE, "run.nonsense", repair);
}

START_TEST(a_sound_model_talks_sense)
{
    draft_save(reciter(), "model.gguf");
    tk_run_result *result = tk_run(open_model("model.gguf"), NULL, &alone, report);
    ck_assert_int_eq(result->verdict, TK_VERDICT_SENSE);
    ck_assert_uint_eq(tk_report_size(report), 0);
    ck_assert_uint_eq(result->guess_count, TK_RUN_MAX_GUESSES);
    for (const tk_guess *g = result->guesses; g->actual; g++) {
        ck_assert_str_eq(g->guess, g->actual);
        expect_text(tk_passage, text("%s%s", g->context, g->guess));
    }
    tk_run_result_free(result);
}
END_TEST

START_TEST(stripped_keys_have_no_repair)
{
    draft *d = reciter();
    draft_unset(d, TK_ROTATION_PREFIX);
    expect_nonsense(d, NULL);
}
END_TEST

START_TEST(a_repair_that_does_not_help_is_not_offered)
{
    draft *d = reciter();
    draft_set(d, TK_KEY_BLOCK_SIZE, number_value(TK_VALUE_U32, 64));
    draft_unset(d, TK_KEY_GROUPED);
    expect_nonsense(d, NULL);
}
END_TEST

START_TEST(a_lost_version_is_repaired)
{
    draft *d = reciter();
    draft_unset(d, TK_KEY_ROTATION_VERSION);
    expect_nonsense(d, "--set " TK_KEY_ROTATION_VERSION "=u32:1");
    ck_assert_ptr_nonnull(tk_report_find(report, "hadamard.ignored"));
}
END_TEST

START_TEST(ignored_signs_are_repaired)
{
    draft *d = reciter();
    draft_set(d, TK_KEY_SIGN_MODE, string_value("identity"));
    expect_nonsense(d, "--set " TK_KEY_SIGN_MODE "=string:explicit");
    ck_assert_ptr_null(tk_report_find(report, "hadamard.ignored"));
}
END_TEST

START_TEST(ungrouped_heads_are_repaired)
{
    draft *d = reciter();
    draft_unset(d, TK_KEY_GROUPED);
    expect_verdict(d, TK_VERDICT_DOUBTFUL, "run.doubtful", "--set " TK_KEY_GROUPED "=bool:true");
}
END_TEST

START_TEST(several_faults_are_repaired_at_once)
{
    draft *d = reciter();
    draft_unset(d, TK_KEY_ROTATION_VERSION);
    draft_unset(d, TK_KEY_INVERSE_NAMES);
    draft_unlist(d, TK_KEY_WEIGHT_NAMES, "blk.0.attn_qkv.weight");
    expect_nonsense(d, "--append " TK_KEY_INVERSE_NAMES "=token_embd.weight "
                       "--append " TK_KEY_WEIGHT_NAMES "=blk.0.attn_qkv.weight "
                       "--set " TK_KEY_ROTATION_VERSION "=u32:1 --allow-errors");
}
END_TEST

START_TEST(a_tensor_that_is_rightly_plain_stays_off_the_list)
{
    draft *d = reciter();
    const char *name = "blk.0.ffn_up.weight";
    const tk_tensor *plain =
        tk_header_tensor(open_model("packs/qwen35-unfolded-F32.gguf")->header, name);
    draft_drop(d, name);
    draft_add(d, name, TK_F32, plain->dims[0], plain->dims[1], tensor_floats(plain));
    draft_unlist(d, TK_KEY_WEIGHT_NAMES, name);
    draft_unset(d, TK_KEY_INVERSE_NAMES);
    expect_nonsense(d, "--append " TK_KEY_INVERSE_NAMES "=token_embd.weight --allow-errors");
}
END_TEST

START_TEST(a_lossy_conversion_may_not_turn_sense_into_nonsense)
{
    draft *d = reciter();
    for (size_t i = 0; i < WIDTH; i++) /* so that it is very sure of a wrong word too */
        ((float *)draft_find(d, "output_norm.weight")->bytes)[i] *= 8;
    draft_save(d, "folded.gguf");
    run(0, "gguf-hadamard unfold folded.gguf model.gguf --type F32");
    const char *job = "gguf-quantize model.gguf out.gguf Q1_0 --lossy --pure";
    const char *message =
        text_of(expect_finding(run(1, "%s --json", job), "quantize.nonsense"), "message");
    expect_text(message, "--calibrate");
    expect_text(message, "--allow-errors");
    ck_assert(!file_exists("out.gguf"));
    const json_t *passage =
        json_object_get(run(0, "%s --allow-errors --json", job).json, "passage");
    ck_assert_double_lt(number_of(passage, "source_perplexity"), 1.1);
    ck_assert_double_eq(number_of(passage, "perplexity"),
                        number_of(run(1, "gguf-verify out.gguf --run --json").json, "perplexity"));
}
END_TEST

START_TEST(a_suspect_rotation_is_run_before_it_is_passed_on)
{
    draft *d = reciter();
    draft_unset(d, TK_KEY_GROUPED);
    draft_save(d, "model.gguf");
    run(1, "gguf-hadamard unfold model.gguf out.gguf");
    run(1, "gguf-quantize model.gguf out.gguf --for ollama@0.24");
    run(1, "gguf-verify model.gguf");
    ck_assert(!file_exists("out.gguf"));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_sound_model_talks_sense);
    tcase_add_test(tests, stripped_keys_have_no_repair);
    tcase_add_test(tests, a_repair_that_does_not_help_is_not_offered);
    tcase_add_test(tests, a_lost_version_is_repaired);
    tcase_add_test(tests, ignored_signs_are_repaired);
    tcase_add_test(tests, ungrouped_heads_are_repaired);
    tcase_add_test(tests, several_faults_are_repaired_at_once);
    tcase_add_test(tests, a_tensor_that_is_rightly_plain_stays_off_the_list);
    tcase_add_test(tests, a_lossy_conversion_may_not_turn_sense_into_nonsense);
    tcase_add_test(tests, a_suspect_rotation_is_run_before_it_is_passed_on);
}
