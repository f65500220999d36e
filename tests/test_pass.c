/* The steps of the forward pass: batches, and the observer. test_forward.c checks its numbers. */
#include "tests/support/support.h"

#include "infer/pass.h"
#include "ternkit/hadamard/reference.h"

#include <math.h>

enum { LENGTH = 5, SEQUENCES = 3, TOKENS = LENGTH * SEQUENCES };

static const char *const packs[] = {"packs/qwen35-PQ2_0.gguf", "packs/qwen3moe-PQ2_0.gguf",
                                    "packs/llama-TQ2_0.gguf"};

static const uint32_t ids[TOKENS] = {1, 75, 104, 111, 9, 200, 3, 3, 41, 7, 1, 75, 104, 12, 13};

static tk_network *network;
static tk_rotation *rotation;

/* For each token, of the whole vocabulary. */
static const float *logits_of(const char *path, const uint32_t *first, tk_pass_options options)
{
    const tk_header *header = open_model(path)->header;
    expect_ok((network = tk_network_read(header, report)) &&
              (rotation = tk_rotation_read(header, report)));
    tk_pass *pass = tk_pass_new(network, rotation, &options, NULL, report);
    size_t count = network->model.vocabulary,
           size = options.sequences * options.length * count * sizeof(float);
    const float *logits = tk_pass_run(pass, first) ? tk_pass_logits(pass, 0, count) : NULL;
    logits = logits ? memcpy(allocate(size, 1), logits, size) : NULL;
    tk_pass_free(pass);
    tk_rotation_free(rotation);
    free(network);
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

typedef struct watch {
    const char *names;
    const float *normed; /* the last value that a norm gave */
    size_t inputs, folded;
} watch;

static bool see_value(void *context, const char *name, uint64_t layer, const tk_batch *values,
                      tk_report *to)
{
    (void)to;
    watch *w = context;
    size_t size = values->width * values->columns * sizeof(float);
    w->names = text("%s%s%s ", w->names, name, layer == TK_NO_LAYER ? "" : text("-%d", (int)layer));
    if (tk_ends_with(name, "_norm"))
        w->normed = memcpy(allocate(size, 1), values->values, size);
    return values->columns == TOKENS;
}

static bool see_input(void *context, const tk_tensor *matrix, size_t plane, const tk_batch *plain,
                      const tk_batch *rotated, tk_report *to)
{
    (void)to;
    watch *w = context;
    tk_basis basis = tk_rotation_basis(rotation, matrix);
    double *expected = allocate(basis.width, sizeof *expected);
    size_t last = (plain->columns - 1) * basis.width;
    tk_reference_fold(&basis, plain->values + last, expected);
    for (size_t j = 0; j < basis.width; j++)
        ck_assert_double_eq_tol(rotated->values[last + j], expected[j], 1e-4);
    if (strstr(matrix->name, "ffn_up") || strcmp(matrix->name, "output.weight") == 0)
        ck_assert_mem_eq(plain->values, w->normed, TOKENS * basis.width * sizeof(float));
    w->inputs++;
    w->folded += basis.block > 0;
    return plane == 0;
}

START_TEST(the_observer_sees_each_value_and_each_input)
{
    watch w = {""};
    expect_ok(
        logits_of(packs[0], ids,
                  (tk_pass_options){SEQUENCES, LENGTH, .observer = {see_value, see_input, &w}}));
    ck_assert_str_eq(w.names,
                     "inp_embd attn_norm-0 attn_out-0 ffn_inp-0 ffn_norm-0 ffn_out-0 l_out-0 "
                     "attn_norm-1 attn_out-1 ffn_inp-1 ffn_norm-1 ffn_out-1 l_out-1 result_norm ");
    ck_assert_uint_eq(w.folded, 14);
    ck_assert_uint_eq(w.inputs, 16); /* with ssm_alpha and ssm_beta */
    ck_assert_ptr_null(
        logits_of(packs[0], ids, (tk_pass_options){1, LENGTH, .observer = {see_value, NULL, &w}}));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, sequences_in_a_batch_do_not_meet, 0, TK_COUNT(packs));
    tcase_add_test(tests, the_observer_sees_each_value_and_each_input);
}
