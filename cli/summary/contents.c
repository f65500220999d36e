/* The lines of the summary that say what a file holds. */
#include "cli/summary/summary.h"

#include "cli/output/json.h"
#include "cli/output/print.h"
#include "gguf/names.h"
#include "model/hyperparameters.h"
#include "model/kind.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MOST_KINDS = 32 };

/* The tensors of one type and layout. */
typedef struct kind {
    const tk_tensor *example;
    uint64_t tensors, weights, bytes;
} kind;

/* A damaged table may claim more than 64 bits can count. The sum then stays at their limit. */
static uint64_t add(uint64_t sum, uint64_t more)
{
    return more > UINT64_MAX - sum ? UINT64_MAX : sum + more;
}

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
        parameters = add(parameters, header->tensors[i].count);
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
    const kind *a = left, *b = right;
    return a->weights != b->weights  ? (a->weights < b->weights ? 1 : -1)
           : a->example < b->example ? -1
                                     : 1;
}

static size_t count_kinds(const tk_header *header, kind kinds[MOST_KINDS])
{
    size_t count = 0;
    for (size_t i = 0; i < header->tensor_count; i++) {
        const tk_tensor *tensor = &header->tensors[i];
        size_t k = 0;
        while (k < count && kinds[k].example->id != tensor->id)
            k++;
        if (k == MOST_KINDS)
            continue;
        if (k == count)
            kinds[count++] = (kind){.example = tensor};
        kinds[k].tensors++;
        kinds[k].weights = add(kinds[k].weights, tensor->count);
        kinds[k].bytes = add(kinds[k].bytes, tensor->size);
    }
    qsort(kinds, count, sizeof *kinds, by_weights);
    return count;
}

static void describe_weights(cli_summary *s, const tk_header *header)
{
    kind kinds[MOST_KINDS];
    size_t count = count_kinds(header, kinds);
    json_t *types = cli_put_array(s->json, "types");
    const char *text = count ? "" : "none";
    for (const kind *k = kinds; text && k < kinds + count; k++) {
        const tk_type_info *info = tk_type_about(k->example->type);
        tk_label name = tk_tensor_type_label(k->example), detail = {""};
        if (info->family == TK_FAMILY_LOW_BIT)
            detail = tk_label_format(" (%.5g bits, group %u)", 8.0 * info->bytes / info->group,
                                     info->group);
        text = tk_arena_format(&s->app->arena, s->app->report, "%s%s%" PRIu64 " %s%s", text,
                               *text ? ", " : "", k->tensors, name.text, detail.text);
        json_t *entry = cli_append_object(types);
        cli_put_text(entry, "type", name.text);
        cli_put_uint(entry, "id", k->example->id);
        cli_put_uint(entry, "tensors", k->tensors);
        cli_put_uint(entry, "weights", k->weights);
        cli_put_uint(entry, "bytes", k->bytes);
    }
    if (text)
        cli_add_line(s, "weights", NULL, "%s", text);
}

void cli_summarize_contents(cli_summary *summary, const tk_model *model)
{
    const tk_header *header = model->header;
    tk_kind what = model->shards_missing ? TK_KIND_MODEL : tk_header_kind(header);
    cli_put_text(summary->json, "kind", tk_kind_about(what)->name);
    if (what != TK_KIND_MODEL)
        cli_add_line(summary, "kind", NULL, "%s", tk_kind_about(what)->description);
    describe_model(summary, header);
    describe_weights(summary, header);
}
