/* The lines of the summary that say what a file holds. */
#include "cli/summary/summary.h"

#include "cli/output/json.h"
#include "cli/output/print.h"
#include "gguf/names.h"
#include "model/kind.h"
#include "model/names.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MOST_TYPES = 32, MOST_MATRIX_TYPES = 4 };

/* The tensors of one type and layout. */
typedef struct type_total {
    const tk_tensor *example;
    uint64_t tensors, weights, bytes;
} type_total;

/* A damaged table may claim more than 64 bits can count. The sum then stays at their limit. */
static uint64_t saturating_add(uint64_t sum, uint64_t more)
{
    return more > UINT64_MAX - sum ? UINT64_MAX : sum + more;
}

/* Extends `text` by a hyperparameter's value, and puts that into JSON, if the file has the key. */
static tk_label with_number(cli_summary *s, const tk_header *header, tk_label text,
                            tk_parameter parameter, const char *before, const char *after)
{
    uint64_t number;
    if (!tk_value_uint(tk_parameter_value(header, parameter), &number))
        return text;
    cli_put_uint(s->json, tk_parameter_about(parameter)->suffix, number);
    return tk_label_format("%s, %s%" PRIu64 "%s", text.text, before, number, after);
}

static void describe_model(cli_summary *s, const tk_header *header)
{
    uint64_t parameters = 0;
    for (size_t i = 0; i < header->tensor_count; i++)
        parameters = saturating_add(parameters, header->tensors[i].count);
    tk_label name = tk_text_label(tk_header_get(header, "general.name"));
    tk_label architecture = tk_text_label(tk_header_get(header, TK_KEY_ARCHITECTURE));
    cli_put_text(s->json, "name", *name.text ? name.text : NULL);
    cli_put_text(s->json, "architecture", *architecture.text ? architecture.text : NULL);
    cli_put_uint(s->json, "parameters", parameters);
    cli_put_uint(s->json, "tensor_count", header->tensor_count);

    tk_label text = tk_label_format(
        "%.60s, %s parameters", *architecture.text ? architecture.text : "no architecture",
        parameters == UINT64_MAX ? "countless" : cli_count_label(parameters).text);
    text = with_number(s, header, text, TK_PARAMETER_LAYERS, "", " blocks");
    text = with_number(s, header, text, TK_PARAMETER_EXPERTS, "", " experts");
    text = with_number(s, header, text, TK_PARAMETER_CONTEXT, "context ", "");
    if (*name.text)
        cli_add_line(s, "name", NULL, "%s", name.text);
    cli_add_line(s, "model", NULL, "%s", text.text);
}

static int by_weights(const void *left, const void *right)
{
    const type_total *a = left, *b = right;
    return a->weights != b->weights  ? (a->weights < b->weights ? 1 : -1)
           : a->example < b->example ? -1
                                     : 1;
}

static size_t total_by_type(const tk_header *header, type_total totals[MOST_TYPES])
{
    size_t count = 0;
    for (size_t i = 0; i < header->tensor_count; i++) {
        const tk_tensor *tensor = &header->tensors[i];
        size_t k = 0;
        while (k < count && totals[k].example->id != tensor->id)
            k++;
        if (k == MOST_TYPES)
            continue;
        if (k == count)
            totals[count++] = (type_total){.example = tensor};
        totals[k].tensors++;
        totals[k].weights = saturating_add(totals[k].weights, tensor->count);
        totals[k].bytes = saturating_add(totals[k].bytes, tensor->size);
    }
    qsort(totals, count, sizeof *totals, by_weights);
    return count;
}

static void describe_weights(cli_summary *s, const tk_header *header)
{
    type_total totals[MOST_TYPES];
    size_t count = total_by_type(header, totals);
    json_t *types = cli_put_array(s->json, "types");
    const char *text = count ? "" : "none";
    for (const type_total *k = totals; k < totals + count; k++) {
        const tk_type_info *info = tk_type_about(k->example->type);
        tk_label name = tk_tensor_type_label(k->example), detail = {""};
        if (info->class == TK_CLASS_LOW_BIT)
            detail = tk_label_format(" (%.5g bits, group %u)", 8.0 * info->bytes / info->group,
                                     info->group);
        text =
            cli_join(s->app, text, ", ",
                     tk_label_format("%" PRIu64 " %s%s", k->tensors, name.text, detail.text).text);
        json_t *entry = cli_append_object(types);
        cli_put_text(entry, "type", name.text);
        cli_put_uint(entry, "id", k->example->id);
        cli_put_uint(entry, "tensors", k->tensors);
        cli_put_uint(entry, "weights", k->weights);
        cli_put_uint(entry, "bytes", k->bytes);
    }
    cli_add_line(s, "weights", NULL, "%s", text);
}

void cli_summarize_contents(cli_summary *summary, const tk_model *model)
{
    const tk_header *header = model->header;
    tk_kind kind = model->shards_missing ? TK_KIND_MODEL : tk_header_kind(header);
    cli_put_text(summary->json, "kind", tk_kind_about(kind)->name);
    if (kind != TK_KIND_MODEL)
        cli_add_line(summary, "kind", NULL, "%s", tk_kind_about(kind)->description);
    describe_model(summary, header);
    describe_weights(summary, header);
}

const char *cli_matrix_types(cli_app *app, const tk_header *header)
{
    double weights[TK_TYPE_COUNT] = {0};
    const tk_tensor *examples[TK_TYPE_COUNT] = {0};
    for (const tk_tensor *t = header->tensors; t < header->tensors + header->tensor_count; t++) {
        bool is_matrix =
            tk_tensor_is_quantizable(t) || tk_type_about(t->type)->class == TK_CLASS_OTHER;
        weights[t->type] += is_matrix ? (double)t->count : 0;
        examples[t->type] = t;
    }
    const char *list = "";
    for (size_t listed = 0; listed < MOST_MATRIX_TYPES; listed++) {
        tk_type most = TK_UNKNOWN;
        for (tk_type type = 0; type < TK_TYPE_COUNT; type++)
            most = weights[type] > weights[most] ? type : most;
        if (weights[most] == 0)
            break;
        list = cli_join(app, list, ", ", tk_tensor_type_label(examples[most]).text);
        weights[most] = 0;
    }
    return list;
}
