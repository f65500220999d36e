/* The backward pass through FILE, beside the forward pass of the same 512 tokens with all their
 * logits. The two take turns, and the best of each counts. */
#include "tests/bench/support/bench.h"

#include "core/bytes.h"
#include "core/system/system.h"
#include "gguf/model.h"
#include "infer/arithmetic.h"
#include "infer/gradients.h"

#include <math.h>
#include <stdio.h>

enum { TOKENS = 512, ROUNDS = 2 };
#define RATIO_TARGET 3.0

static tk_report *report;
static uint32_t ids[TOKENS];
static double turned; /* when the backward steps began */

static double forward_seconds(const tk_network *network)
{
    double start = tk_seconds();
    tk_pass *pass =
        tk_pass_new(network, &(tk_pass_options){1, TOKENS, TK_PRECISION_FAST}, NULL, report);
    bench_require(pass && tk_pass_run(pass, ids, 0), report);
    for (size_t id = 0, all = network->model.vocabulary; id < all; id += TK_LOGIT_SLICE)
        bench_require(tk_pass_logits(pass, id, tk_min(TK_LOGIT_SLICE, all - id)), report);
    tk_pass_free(pass);
    return tk_seconds() - start;
}

static bool note_turn(void *network, const tk_observed *observed, tk_report *unused)
{
    (void)unused;
    if (!turned && observed->layer + 1 == ((tk_network *)network)->layer_count &&
        strcmp(observed->name, "l_out") == 0)
        turned = tk_seconds();
    return true;
}

static void cross_entropy(void *context, size_t token, float *logits, size_t count)
{
    (void)context;
    tk_arithmetic_get()->softmax(logits, count, 1);
    logits[ids[token]] -= 1;
}

static bool end(void *context, size_t first, size_t count, const float *gradient, tk_report *unused)
{
    (void)context, (void)first, (void)count, (void)gradient, (void)unused;
    return true;
}

static double backward_seconds(tk_network *network)
{
    const tk_gradient_job job = {network,           {ids, TOKENS, 1},
                                 TK_PRECISION_FAST, {note_turn, NULL, network},
                                 cross_entropy,     end};
    turned = 0;
    bench_require(tk_run_gradients(&job, "", NULL, report) && turned, report);
    return tk_seconds() - turned;
}

int main(int argc, char **argv)
{
    report = tk_report_new();
    tk_model *model = report && argc == 2 ? tk_model_open(argv[1], NULL, report) : NULL;
    tk_network *network = model ? tk_network_read(model->header, report) : NULL;
    bench_require(network && (network->rotation = tk_rotation_read(model->header, report)), report);
    for (uint32_t i = 0; i < TOKENS; i++)
        ids[i] = 3 * i + 5;
    double forward = INFINITY, backward = INFINITY;
    for (size_t i = 0; i < ROUNDS; i++) {
        forward = fmin(forward, forward_seconds(network));
        backward = fmin(backward, backward_seconds(network));
    }
    printf("forward %.2f s, backward %.2f s: %.2f×, which %s the target of %.0f×\n", forward,
           backward, backward / forward, backward <= RATIO_TARGET * forward ? "meets" : "misses",
           RATIO_TARGET);
    tk_network_free(network);
    tk_model_close(model);
    tk_report_free(report);
    return 0;
}
