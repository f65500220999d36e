/* Which rules apply to a file, by its kind and its architecture. */
#include "verify/rules.h"

#include "gguf/names.h"
#include "model/kind.h"
#include "model/names.h"
#include "verify/model/adapter.h"

#include <string.h>

/* The architecture that the keys imply: the ARCH of a key ARCH.block_count, or nothing. */
static tk_label name_in_keys(const tk_header *header)
{
    for (size_t i = 0; i < header->key_count; i++) {
        const char *key = header->keys[i].name;
        size_t length = strspn(key, "abcdefghijklmnopqrstuvwxyz0123456789-_");
        if (length > 0 && strcmp(key + length, ".block_count") == 0)
            return tk_label_format("%.*s", (int)length, key);
    }
    return (tk_label){""};
}

static void report_unknown(const tk_value *name, tk_report *report)
{
    const char *fork = tk_fork_with(name);
    tk_warning(report, "model.architecture", tk_at_key(TK_KEY_ARCHITECTURE),
               "llama.cpp v0.9.0 has no architecture '%s', so it and the apps built on it refuse "
               "the model. Run it with %s.",
               tk_text_label(name).text,
               fork ? fork : "a later build, or with the fork that its page names");
}

/* Returns whether llama.cpp would go on to read the model's keys. */
static bool check_name(const tk_header *header, tk_report *report)
{
    const tk_value *name = tk_header_get(header, TK_KEY_ARCHITECTURE);
    tk_label implied = name_in_keys(header);
    tk_value as_value = {TK_VALUE_STRING, .data = implied.text, .size = strlen(implied.text)};
    if (!name) {
        if (!tk_report_missing_key(header, TK_KEY_ARCHITECTURE, report) && *implied.text)
            tk_offer_string(report, header, TK_KEY_ARCHITECTURE, implied.text);
    } else if (name->type != TK_VALUE_STRING) {
        return false;
    } else if (!tk_parameter_value(header, TK_PARAMETER_LAYERS) &&
               tk_builds_knowing(TK_ARCHITECTURES, &as_value)) {
        tk_error(report, "model.architecture", tk_at_key(TK_KEY_ARCHITECTURE),
                 TK_KEY_ARCHITECTURE " is '%s', but the hyperparameters are those of %s, so "
                                     "runtimes refuse the model. Set it to that.",
                 tk_text_label(name).text, implied.text);
        tk_offer_string(report, header, TK_KEY_ARCHITECTURE, implied.text);
    } else if (tk_builds_knowing(TK_ARCHITECTURES, name)) {
        return true;
    } else {
        report_unknown(name, report);
    }
    return false;
}

static void require_tensor(const tk_header *header, const char *name, const char *why,
                           tk_report *report)
{
    if (!tk_header_tensor(header, name))
        tk_error(report, "model.tensor_missing", tk_at_tensor(name),
                 "%s is missing, though %s, so runtimes refuse the model." TK_CURE_GRAFT, name,
                 why);
}

/* For an architecture whose tensors are not known: each weight of a layer must be in the next layer
 * too, and those of the last layer in the first. */
static void check_layers_alike(const tk_hyperparameters *m, tk_report *report)
{
    const tk_header *header = m->header;
    require_tensor(header, TK_EMBEDDING, "every model has it", report);
    require_tensor(header, "output_norm.weight", "this architecture has it", report);
    require_tensor(header, "blk.0.attn_norm.weight", "this architecture has it", report);
    for (const tk_tensor *t = header->tensors; t < header->tensors + header->tensor_count; t++) {
        uint64_t layer;
        const char *rest = tk_name_in_layer(t->name, &layer);
        if (rest && layer < m->layers && tk_ends_with(rest, ".weight"))
            require_tensor(header, tk_name_for_layer((layer + 1) % m->layers, rest).text,
                           "other layers have its like", report);
    }
}

void tk_check_architecture(const tk_header *header, tk_builds builds, tk_report *report)
{
    tk_kind kind = tk_header_kind(header);
    tk_hyperparameters model = tk_hyperparameters_read_as(header, builds);
    if (kind == TK_KIND_FRAGMENT)
        tk_note(report, "model.incomplete", tk_nowhere(),
                "The file declares few of a model's hyperparameters, or none, so llama.cpp cannot "
                "load it, and its tensors were not checked against an architecture.");
    if (kind == TK_KIND_PROJECTOR)
        tk_check_projector(header, report);
    if (kind == TK_KIND_KEY_MEANS)
        tk_check_key_means(header, report);
    if (kind == TK_KIND_ADAPTER)
        tk_check_adapter(header, report);
    if (kind == TK_KIND_MODEL || kind == TK_KIND_VOCABULARY)
        tk_check_vocabulary(&model, kind == TK_KIND_MODEL, report);
    if (kind != TK_KIND_MODEL || tk_check_dialect(&model, builds, report) ||
        !check_name(header, report))
        return;
    tk_check_parameters(&model, report);
    if (model.is_known) {
        tk_check_constraints(&model, report);
        tk_check_shapes(&model, report);
    } else if (tk_architecture_can(model.architecture, TK_HAS_EQUAL_LAYERS)) {
        check_layers_alike(&model, report);
    }
}
