/* A model's tensors against its hyperparameters. A size whose key is missing or faulty is 0 here,
 * and matches anything: that fault has a finding of its own. */
#include "verify/rules.h"

#include "core/bytes.h"
#include "core/report/commands.h"
#include "gguf/names.h"
#include "model/names.h"
#include "model/tensors.h"

#include <inttypes.h>

typedef struct checking {
    tk_hyperparameters model; /* with the layers counted, if no key does that */
    uint64_t trunk;
    uint64_t end;                /* past the last layer that has a tensor */
    bool present[TK_MAX_LAYERS]; /* a layer has a tensor */
    tk_report *report;
} checking;

/* Whether `name` is unknown, and is `right` with one letter changed or with its ending left off. */
static bool is_misspelling_of(const char *name, const char *right)
{
    tk_nearest nearest = {.word = name};
    tk_nearest_offer(&nearest, right);
    size_t length = strlen(name);
    return tk_name_about(name).use == TK_USE_UNKNOWN &&
           ((nearest.best && nearest.distance <= 1) ||
            (strncmp(name, right, length) == 0 && right[length] == '.'));
}

static void report_unused(const checking *c, const tk_tensor *tensor, uint64_t layer)
{
    const tk_header *header = c->model.header;
    tk_label missing;
    for (size_t cursor = 0; tk_next_missing_tensor(&c->model, layer, &cursor, &missing);) {
        if (!is_misspelling_of(tensor->name, missing.text))
            continue;
        tk_error(c->report, "model.tensor_unused", tk_at_tensor(tensor->name),
                 "%s has no place in this model, while %s is missing. Rename it.", tensor->name,
                 missing.text);
        tk_offer(c->report, header->shell_path, TK_DO_RENAME_TENSOR, tensor->name, missing.text);
        return;
    }
    tk_error(
        c->report, "model.tensor_unused", tk_at_tensor(tensor->name),
        "%s has no place in this %s model, and llama.cpp refuses a file with such a tensor." TK_CURE
        "Drop it with gguf-edit --drop, or use the fork that wrote the file.",
        tensor->name, tk_text_label(tk_header_get(header, TK_KEY_ARCHITECTURE)).text);
    /* A name that some model has is more likely left over by a wrong key. */
    if (tk_name_about(tensor->name).use == TK_USE_UNKNOWN &&
        !tk_next_missing_tensor(&c->model, layer, &(size_t){0}, &missing))
        tk_offer_drop(c->report, header->shell_path, tensor->name);
}

/* The CPU's elementwise operations take F32 alone. An MTP layer runs only on request. */
static void check_precision(const checking *c, const tk_tensor *tensor, tk_use use)
{
    if (!tk_use_is_elementwise(use) || tensor->type == TK_F32)
        return;
    (tk_name_is_mtp(&c->model, tensor->name) ? tk_warning : tk_error)(
        c->report, "model.vector_type", tk_at_tensor(tensor->name),
        "%s is %s, and llama.cpp aborts on a norm, a bias or a convolution that is not F32. Widen "
        "them.",
        tensor->name, tk_tensor_type_label(tensor).text);
    tk_offer(c->report, c->model.header->shell_path, TK_DO_WIDEN, NULL, NULL);
}

static void check_tensor(const checking *c, const tk_tensor *tensor)
{
    uint64_t layer = TK_NO_LAYER;
    const char *rest = tk_name_in_layer(tensor->name, &layer);
    /* Matrices in FP4 and FP8 come with factors. A layer too many has been reported. */
    if (tk_ends_with(tensor->name, ".scale") || tk_ends_with(tensor->name, ".input_scale") ||
        (rest && layer >= c->model.layers))
        return;
    tk_placement place;
    if (!tk_place_tensor(&c->model, tensor, &place)) {
        report_unused(c, tensor, layer);
    } else if (tk_tensor_same_shape(tensor, &place.shape)) {
        check_precision(c, tensor, place.use);
    } else {
        tk_error(
            c->report, "model.shape", tk_at_tensor(tensor->name),
            "%s is %s where the hyperparameters call for %s, so runtimes refuse the model." TK_CURE
            "If a key was changed, correct it with gguf-edit; else get another edition.",
            tensor->name, tk_shape_label(tensor).text, tk_shape_label(&place.shape).text);
        tk_offer_fitting_sizes(&c->model, TK_PARAMETER_COUNT, c->report);
    }
}

static void check_complete(const checking *c, uint64_t layer)
{
    tk_label name;
    for (size_t cursor = 0; tk_next_missing_tensor(&c->model, layer, &cursor, &name);)
        tk_error(c->report, "model.tensor_missing", tk_at_tensor(name.text),
                 "%s is missing, so runtimes refuse the model." TK_CURE_GRAFT, name.text);
}

static void report_layer_count(const checking *c)
{
    tk_label key = tk_parameter_key(c->model.header, TK_PARAMETER_LAYERS);
    tk_error(c->report, "model.block_count", tk_at_key(key.text),
             "%s is %" PRIu64 ", and the tensors make %" PRIu64
             " block%s, so runtimes refuse the model." TK_CURE
             "If blocks were added or dropped on purpose, correct the key; else download the model "
             "again.",
             key.text, c->model.layers, c->end, tk_plural(c->end));
    if (c->end > 0 && c->trunk == c->model.layers)
        tk_offer_u32(c->report, c->model.header, key.text, c->end);
}

static void report_absent_mtp(const checking *c)
{
    const tk_header *header = c->model.header;
    tk_label key = tk_parameter_key(header, TK_PARAMETER_LAYERS);
    (c->model.is_new_build ? tk_warning : tk_error)(
        c->report, "model.mtp_missing", tk_at_key(key.text),
        "%s counts an MTP block that the file lacks. llama.cpp v0.9.0 does without it, but older "
        "builds and Ollama refuse the model. Count only the blocks that are there.",
        key.text);
    tk_offer_u32(c->report, header, key.text, c->trunk);
    tk_offer(c->report, header->shell_path, TK_DO_REMOVE,
             tk_parameter_key(header, TK_PARAMETER_MTP_LAYERS).text, NULL);
}

/* A file may hold the trunk without its MTP layers, or those alone, as a draft model. */
static void check_layers(const checking *c)
{
    if (c->end != c->model.layers && c->end != c->trunk)
        report_layer_count(c);
    else if (c->end != c->model.layers)
        report_absent_mtp(c);
    uint64_t end = tk_min(tk_min(c->end, c->model.layers), TK_MAX_LAYERS);
    bool is_draft = c->trunk < end && !memchr(c->present, true, c->trunk);
    for (uint64_t layer = is_draft ? c->trunk : 0; layer < end; layer++) {
        if (c->present[layer])
            check_complete(c, layer);
        else
            tk_error(c->report, "model.block_missing", tk_in_tensor(NULL, "block", layer),
                     "Block %" PRIu64 " of %" PRIu64
                     " has no tensor, so runtimes refuse the model." TK_CURE
                     "Download it again, or get another edition.",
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
        if (layer < TK_MAX_LAYERS)
            c.present[layer] = true;
    }
    c.model.layers = model->layers ? model->layers : c.end;
    c.trunk = tk_trunk_layers(&c.model);

    check_complete(&c, TK_NO_LAYER);
    check_layers(&c);
    for (size_t i = 0; i < header->tensor_count; i++)
        check_tensor(&c, &header->tensors[i]);
}
