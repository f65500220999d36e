/* The steps of the forward pass: batches, the cache, and the observer. test_forward.c checks its
 * numbers. */
#include "tests/support/support.h"

#include "hadamard/reference.h"
#include "infer/pass.h"

#include <math.h>

enum { LENGTH = 5, SEQUENCES = 3, TOKENS = LENGTH * SEQUENCES };

static const char *const packs[] = {"packs/qwen35-PQ2_0.gguf", "packs/qwen3moe-PQ2_0.gguf",
                                    "packs/llama-TQ2_0.gguf"};

static const uint32_t ids[TOKENS] = {1, 75, 104, 111, 9, 200, 3, 3, 41, 7, 1, 75, 104, 12, 13};

static tk_network *network;

/* For each token, of the whole vocabulary. */
static const float *logits_of(const char *path, const uint32_t *first, tk_pass_options options)
{
    const tk_header *header = open_model(path)->header;
    expect_ok((network = tk_network_read(header, report)) &&
              (network->rotation = tk_rotation_read(header, report)));
    tk_pass *pass = tk_pass_new(network, &options, NULL, report);
    size_t count = network->model.vocabulary,
           size = options.sequences * options.length * count * sizeof(float);
    const float *logits = tk_pass_run(pass, first, 0) ? tk_pass_logits(pass, 0, count) : NULL;
    logits = logits ? memcpy(allocate(size, 1), logits, size) : NULL;
    tk_pass_free(pass);
    tk_network_free(network);
    return logits;
}

START_TEST(sequences_in_a_batch_do_not_meet)
{
    const float *all =
        logits_of(packs[_i], ids, (tk_pass_options){SEQUENCES, LENGTH, TK_PRECISION_FLOAT});
    size_t count =
        LENGTH * tk_header_tensor(open_model(packs[_i])->header, "token_embd.weight")->dims[1];
    for (size_t s = 0; s < SEQUENCES; s++) {
        const float *alone = logits_of(packs[_i], ids + s * LENGTH,
                                       (tk_pass_options){1, LENGTH, TK_PRECISION_FLOAT});
        for (size_t i = 0; i < count; i++)
            if (!(fabsf(all[s * count + i] - alone[i]) < 1e-4))
                ck_abort_msg("sequence %zu, logit %zu: %g, not %g", s, i, all[s * count + i],
                             alone[i]);
    }
}
END_TEST

START_TEST(a_cache_goes_on_where_the_last_batch_ended)
{
    const float *all =
        logits_of(packs[_i], ids, (tk_pass_options){SEQUENCES, LENGTH, TK_PRECISION_FLOAT});
    const tk_header *header = open_model(packs[_i])->header;
    expect_ok((network = tk_network_read(header, report)) &&
              (network->rotation = tk_rotation_read(header, report)));
    tk_pass *pass =
        tk_pass_new(network, &(tk_pass_options){SEQUENCES, 2, TK_PRECISION_FLOAT, .cache = LENGTH},
                    NULL, report);
    size_t count = network->model.vocabulary;
    for (size_t at = 0, length; at < LENGTH; at += length) {
        uint32_t next[2 * SEQUENCES];
        length = at == 2 ? 1 : 2;
        for (size_t i = 0; i < SEQUENCES * length; i++)
            next[i] = ids[i / length * LENGTH + at + i % length];
        tk_pass_resize(pass, SEQUENCES, length);
        expect_ok(tk_pass_run(pass, next, length - 1));
        const float *last = tk_pass_logits(pass, 0, count);
        for (size_t s = 0; s < SEQUENCES; s++)
            for (size_t i = 0; i < count; i++)
                ck_assert_float_eq_tol(last[s * count + i],
                                       all[(s * LENGTH + at + length - 1) * count + i], 1e-4);
    }
    tk_pass_free(pass);
    tk_network_free(network);
}
END_TEST

/* With one layer, a token's logits follow from the tokens in its window alone, since RoPE sees only
 * distances. */
START_TEST(a_window_hides_the_tokens_before_it)
{
    enum { COUNT = 100 };
    static const size_t windows[] = {1, 5, 33, 64};
    size_t window = windows[_i];
    uint32_t text[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        text[i] = (uint32_t)(3 + 37 * i % 200);
    run(0, "gguf-edit packs/llama-PTQ1_0.gguf one.gguf --drop blk.1");
    run(0, "gguf-edit one.gguf window.gguf --set llama.attention.sliding_window=u32:%zu", window);
    expect_finding(run(0, "gguf-verify window.gguf --json"), "model.window_ignored");
    size_t count = tk_header_tensor(open_model("one.gguf")->header, "token_embd.weight")->dims[1];
    const float *all =
        logits_of("window.gguf", text, (tk_pass_options){1, COUNT, TK_PRECISION_FLOAT});
    for (size_t end = window; end <= COUNT; end += 7) {
        const float *alone = logits_of("one.gguf", text + end - window,
                                       (tk_pass_options){1, window, TK_PRECISION_FLOAT});
        for (size_t i = 0; i < count; i++)
            ck_assert_float_eq_tol(all[(end - 1) * count + i], alone[(window - 1) * count + i],
                                   1e-3);
    }
}
END_TEST

typedef struct watch {
    const float *normed; /* the last value that a norm gave */
    size_t values, inputs, folded;
} watch;

static bool see_value(void *context, const tk_observed *observed, tk_report *to)
{
    (void)to;
    watch *w = context;
    size_t size = observed->values.width * observed->values.columns * sizeof(float);
    w->values += strcmp(observed->name, "l_out") == 0;
    if (tk_ends_with(observed->name, "_norm"))
        w->normed = memcpy(allocate(size, 1), observed->values.values, size);
    return observed->values.columns == TOKENS;
}

static bool see_input(void *context, const tk_input *in, tk_report *to)
{
    (void)to;
    watch *w = context;
    tk_basis basis = tk_rotation_basis(network->rotation, in->matrix);
    double *expected = allocate(basis.width, sizeof *expected);
    size_t last = (in->plain.columns - 1) * basis.width;
    tk_reference_fold(&basis, in->plain.values + last, expected);
    for (size_t j = 0; j < basis.width; j++)
        ck_assert_double_eq_tol(in->rotated.values[last + j], expected[j], 1e-4);
    if (in->role == TK_ROLE_UP || in->role == TK_ROLE_OUTPUT)
        ck_assert_mem_eq(in->plain.values, w->normed, TOKENS * basis.width * sizeof(float));
    w->inputs++;
    w->folded += basis.block > 0;
    return true;
}

START_TEST(the_observer_sees_each_value_and_each_input)
{
    watch w = {0};
    expect_ok(
        logits_of(packs[0], ids,
                  (tk_pass_options){SEQUENCES, LENGTH, .observer = {see_value, see_input, &w}}));
    ck_assert_uint_eq(w.values, 2);
    ck_assert_uint_eq(w.folded, 14);
    ck_assert_uint_eq(w.inputs, 16); /* with ssm_alpha and ssm_beta */
    ck_assert_ptr_null(
        logits_of(packs[0], ids, (tk_pass_options){1, LENGTH, .observer = {see_value, NULL, &w}}));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, sequences_in_a_batch_do_not_meet, 0, TK_COUNT(packs));
    tcase_add_loop_test(tests, a_cache_goes_on_where_the_last_batch_ended, 0, TK_COUNT(packs));
    tcase_add_loop_test(tests, a_window_hides_the_tokens_before_it, 0, 4);
    tcase_add_test(tests, the_observer_sees_each_value_and_each_input);
}
