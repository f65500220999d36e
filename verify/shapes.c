/* A model's tensors against its hyperparameters. A size whose key is missing or faulty is 0 here,
 * and matches anything: that fault has a finding of its own. */
#include "verify/rules.h"

#include "core/advice.h"
#include "core/bytes.h"
#include "gguf/names.h"
#include "model/names.h"
#include "model/schema.h"

#include <inttypes.h>

enum { MAX_LAYERS = 512 };

typedef struct checking {
    tk_hyperparameters model; /* with the layers counted, if no key does that */
    uint64_t trunk;
    uint64_t end;             /* past the last layer that has a tensor */
    bool present[MAX_LAYERS]; /* a layer has a tensor */
    tk_report *report;
} checking;

static void check_tensor(const checking *c, const tk_tensor *tensor)
{
    uint64_t layer;
    const char *rest = tk_name_in_layer(tensor->name, &layer);
    /* Matrices in FP4 and FP8 come with factors. A layer too many has been reported. */
    if (tk_ends_with(tensor->name, ".scale") || tk_ends_with(tensor->name, ".input_scale") ||
        (rest && layer >= c->model.layers))
        return;
    tk_placement place;
    if (!tk_schema_place(&c->model, tensor, &place))
        TK_ERROR_WITH(
            TK_CURE_DROP_OR_FORK, c->report, "model.tensor_unused", tk_at_tensor(tensor->name),
            "%s has no place in this %s model, and llama.cpp refuses a file with such a "
            "tensor.",
            tensor->name, tk_text_label(tk_header_get(c->model.header, TK_KEY_ARCHITECTURE)).text);
    else if (!tk_tensor_same_shape(tensor, &place.shape))
        TK_ERROR_WITH(
            TK_CURE_KEY_OR_EDITION, c->report, "model.shape", tk_at_tensor(tensor->name),
            "%s is %s where the hyperparameters call for %s, so runtimes refuse the model.",
            tensor->name, tk_shape_label(tensor).text, tk_shape_label(&place.shape).text);
}

static void check_complete(const checking *c, uint64_t layer)
{
    tk_label name;
    for (size_t cursor = 0; tk_schema_next_missing(&c->model, layer, &cursor, &name);)
        TK_ERROR_WITH(TK_CURE_GRAFT_OR_DOWNLOAD, c->report, "model.tensor_missing",
                      tk_at_tensor(name.text), "%s is missing, so runtimes refuse the model.",
                      name.text);
}

static void report_layer_count(const checking *c)
{
    tk_label key = tk_parameter_key(c->model.header, TK_PARAMETER_LAYERS);
    TK_ERROR_WITH(TK_CURE_COUNT_OR_DOWNLOAD, c->report, "model.block_count", tk_at_key(key.text),
                  "%s is %" PRIu64 ", and the tensors make %" PRIu64
                  " block%s, so runtimes refuse the "
                  "model.",
                  key.text, c->model.layers, c->end, tk_plural(c->end));
    if (c->end > 0 && c->trunk == c->model.layers)
        tk_offer(c->report, c->model.header->shell_path, TK_DO_SET, key.text,
                 tk_label_format("u32:%" PRIu64, c->end).text);
}

/* A file may hold the trunk without its MTP layers, or those alone, as a draft model. */
static void check_layers(const checking *c)
{
    if (c->end != c->model.layers && c->end != c->trunk)
        report_layer_count(c);
    uint64_t end = tk_min(tk_min(c->end, c->model.layers), MAX_LAYERS);
    bool is_draft = c->trunk < end && !memchr(c->present, true, c->trunk);
    for (uint64_t layer = is_draft ? c->trunk : 0; layer < end; layer++) {
        if (c->present[layer])
            check_complete(c, layer);
        else
            TK_ERROR_WITH(TK_CURE_DOWNLOAD, c->report, "model.block_missing",
                          tk_in_tensor(NULL, "block", layer),
                          "Block %" PRIu64 " of %" PRIu64 " has no tensor, so runtimes refuse the "
                          "model.",
                          layer, c->model.layers);
    }
}

void tk_check_shapes(const tk_hyperparameters *model, tk_report *report)
{
    const tk_header *header = model->header;
    checking c = {*model, .report = report};
    for (size_t i = 0; i < header->tensor_count; i++) {
        uint64_t layer;
        if (!tk_name_in_layer(header->tensors[i].name, &layer))
            continue;
        c.end = tk_max(c.end, layer + 1);
        if (layer < MAX_LAYERS)
            c.present[layer] = true;
    }
    c.model.layers = model->layers ? model->layers : c.end;
    c.trunk = tk_trunk_layers(&c.model);

    check_complete(&c, TK_NO_LAYER);
    check_layers(&c);
    for (size_t i = 0; i < header->tensor_count; i++)
        check_tensor(&c, &header->tensors[i]);
}
