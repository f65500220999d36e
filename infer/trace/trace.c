/* A trace observes every named value of a pass. To compare two models, the reference runs one step
 * (the embedding, a layer or the head) and its values are copied; then the model under test runs
 * the same step, and each of its values is compared with the copy of that name. */
#include "infer/trace/tracer.h"

#include "core/bytes.h"
#include "model/names.h"
#include "quant/codec/kernels.h"

#include <math.h>

typedef struct kept {
    tk_label name;
    tk_basis basis;
    tk_batch value;
} kept;

typedef struct tracer {
    const tk_trace_options *options;
    tk_arena *arena;
    tk_buffer values; /* tk_traced */
    const char *tensor;
    tk_trace_writer writer;
    bool is_reference; /* that is running */
    tk_buffer kept;
    tk_arena copies;
} tracer;

typedef struct runner {
    const tk_network *network;
    tk_pass *pass;
    float *hidden;
} runner;

static bool keep(tracer *t, kept k, tk_report *report)
{
    size_t size = k.value.width * k.value.columns * sizeof(float);
    return (k.value.values = (void *)tk_arena_copy(&t->copies, k.value.values, size, report)) &&
           tk_buffer_append(&t->kept, &k, sizeof k, report);
}

/* Inputs in two bases cannot be compared, but the values that they were folded from have been. */
static bool compare_kept(const tracer *t, const kept *own, tk_traced *traced, tk_report *report)
{
    for (size_t i = 0; i < t->kept.size / sizeof *own; i++) {
        const kept *k = (const kept *)t->kept.data + i;
        if (strcmp(k->name.text, traced->name) != 0)
            continue;
        if (k->value.width != own->value.width)
            return TK_FAIL(
                report, "trace.shape", tk_nowhere(),
                "%s is %zu wide here and %zu in the reference. Give a reference of the same model.",
                traced->name, own->value.width, k->value.width);
        if (k->basis.width == own->basis.width && tk_basis_equal(&k->basis, &own->basis))
            tk_trace_compare(&own->value, &k->value, traced);
    }
    return true;
}

static bool take(tracer *t, const kept *k, const tk_tensor *source, tk_report *report)
{
    if (t->is_reference)
        return keep(t, *k, report);
    const tk_batch *value = &k->value;
    size_t count = value->width * value->columns;
    double squares = tk_codecs_get()->distance(value->values, value->values, count).signal;
    t->tensor = source ? source->name : t->tensor;
    tk_traced traced = {tk_arena_format(t->arena, report, "%s", k->name.text), t->tensor,
                        k->basis.block > 0, value->width, sqrt(squares / (double)count)};
    return traced.name &&
           (!t->writer.output || tk_trace_save(&t->writer, traced.name, value, report)) &&
           (t->options->arrays ? tk_trace_compare_array(t->options->arrays, value, &traced, report)
                               : compare_kept(t, k, &traced, report)) &&
           tk_buffer_append(&t->values, &traced, sizeof traced, report);
}

static bool see_value(void *context, const tk_observed *observed, tk_report *report)
{
    kept k = {observed->layer == TK_NO_LAYER
                  ? tk_label_format("%s", observed->name)
                  : tk_label_format("%s-%zu", observed->name, (size_t)observed->layer),
              .value = observed->values};
    return take(context, &k, observed->source, report);
}

/* Only rotated inputs are new: a plain one has been observed as a value. For experts, a token's row
 * holds the inputs of all its choices. */
static bool see_input(void *context, const tk_input *input, tk_report *report)
{
    tracer *t = context;
    if (input->basis.block == 0)
        return true;
    const char *name = input->role == TK_ROLE_OUTPUT ? TK_OUTPUT_HEAD : input->matrix->name;
    size_t tokens = t->options->prompt.length;
    kept k = {tk_label_format("%.*s.input", (int)(strlen(name) - strlen(".weight")), name),
              input->basis,
              {input->rotated.values,
               input->rotated.width * input->rotated.columns / tokens,
               tokens,
               {1, 1}}};
    return take(t, &k, input->matrix, report);
}

static bool run_head(tracer *t, const runner *r, tk_report *report)
{
    size_t tokens = t->options->prompt.length, vocabulary = r->network->model.vocabulary;
    tk_observed observed = {"result_output",
                            TK_NO_LAYER,
                            r->network->ends.roles[TK_ROLE_OUTPUT].weight,
                            {NULL, vocabulary, tokens, {1, 1}}};
    return tk_pass_end(r->pass, r->hidden, 0) &&
           (observed.values.values = tk_pass_logits(r->pass, 0, vocabulary)) &&
           see_value(t, &observed, report);
}

/* The steps are the embedding, each layer, and the head. */
static bool run_step(tracer *t, const runner *r, size_t step, tk_report *report)
{
    return step == 0 ? tk_pass_embed(r->pass, t->options->prompt.ids, r->hidden)
           : step <= r->network->layer_count ? tk_pass_layer(r->pass, step - 1, r->hidden)
                                             : run_head(t, r, report);
}

static bool start(tracer *t, const tk_network *network, runner *r, tk_work *work, tk_report *report)
{
    size_t tokens = t->options->prompt.length;
    const tk_pass_options options = {1, tokens, t->options->precision, {see_value, see_input, t}};
    r->network = network;
    return (r->hidden = tk_arena_alloc(t->arena, tokens * r->network->model.width, sizeof(float),
                                       report)) &&
           (r->pass = tk_pass_new(network, &options, work, report));
}

static bool run_steps(tracer *t, const runner *own, const runner *reference, tk_report *report)
{
    size_t layers = own->network->layer_count;
    if (reference->pass && reference->network->layer_count != layers)
        return TK_FAIL(
            report, "trace.shape", tk_nowhere(),
            "The model has %zu layers and the reference %zu. Give a reference of the same model.",
            layers, reference->network->layer_count);
    bool ok = true;
    for (size_t step = 0; ok && step < layers + 2; step++) {
        t->is_reference = true;
        ok = !reference->pass || run_step(t, reference, step, report);
        t->is_reference = false;
        ok = ok && run_step(t, own, step, report);
        t->kept.size = 0;
        tk_arena_free(&t->copies);
    }
    return ok;
}

bool tk_trace_prompt(const tk_network *network, const tk_trace_options *options, tk_trace *trace,
                     tk_arena *arena, tk_work *work, tk_report *report)
{
    const tk_network *other = options->reference;
    tracer t = {options, arena, .writer.output = options->output};
    runner own = {0}, reference = {0};
    tk_work_begin(work, "tracing", tk_pass_bytes(network) + (other ? tk_pass_bytes(other) : 0));
    bool ok =
        (!options->arrays || tk_trace_check_tokens(options->arrays, options->prompt, report)) &&
        start(&t, network, &own, work, report) &&
        (!other || start(&t, other, &reference, work, report)) &&
        run_steps(&t, &own, &reference, report) &&
        (!options->output || tk_trace_finish(&t.writer, options->prompt, report));
    *trace =
        (tk_trace){ok ? (void *)tk_arena_copy(arena, t.values.data, t.values.size, report) : NULL,
                   t.values.size / sizeof(tk_traced)};
    tk_pass_free(own.pass);
    tk_pass_free(reference.pass);
    tk_buffer_free(&t.values);
    tk_buffer_free(&t.kept);
    tk_buffer_free(&t.writer.arrays);
    return trace->values &&
           ((!other && !options->arrays) || tk_trace_judge(options, trace, report));
}
