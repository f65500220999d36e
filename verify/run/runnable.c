#include "verify/run/runnable.h"

#include "hadamard/keys.h"
#include "model/kind.h"
#include "model/tokenizers.h"

tk_network *tk_network_of(const tk_model *model, tk_report *report)
{
    tk_report *found = tk_report_begin(report);
    bool is_whole = found && tk_model_check_data(model, found);
    tk_report_end(is_whole ? tk_report_quiet(report) : report, found);
    if (!is_whole)
        return NULL;
    tk_kind kind = tk_header_kind(model->header);
    if (kind == TK_KIND_MODEL || kind == TK_KIND_FRAGMENT)
        return tk_network_read(model->header, report);
    tk_error(report, "run.unsupported", tk_nowhere(), "The file is %s. Name a whole model to run.",
             tk_kind_about(kind)->description);
    return NULL;
}

bool tk_require_same_vocabulary(const tk_network *network, const tk_network *reference,
                                tk_report *report)
{
    const tk_value *own = tk_header_get(network->model.header, TK_KEY_TOKENS);
    const tk_value *other = tk_header_get(reference->model.header, TK_KEY_TOKENS);
    return (network->model.vocabulary == reference->model.vocabulary &&
            (!own || !other || tk_value_equal(own, other))) ||
           TK_FAIL(report, "run.unsupported", tk_at_key(TK_KEY_TOKENS),
                   "The reference has another vocabulary, so the two files' guesses cannot be "
                   "compared. Give a reference of the same model.");
}

tk_rotation *tk_rotation_as_applied(const tk_header *header, bool *is_suspect, tk_report *report)
{
    tk_rotation *rotation;
    bool ok = tk_rotation_peek(header, &rotation, is_suspect, report);
    if (ok && !rotation && tk_value_is_text(tk_header_get(header, TK_KEY_SIGN_MODE), "identity")) {
        tk_header *copy = tk_header_copy(header, report);
        if (!copy)
            return NULL;
        tk_header_remove(copy, TK_KEY_SIGN_WIDTHS);
        tk_header_remove(copy, TK_KEY_SIGN_VALUES);
        ok = tk_rotation_peek(copy, &rotation, NULL, report);
        tk_header_free(copy);
    }
    if (!ok || rotation)
        return rotation;
    tk_note(report, "hadamard.ignored", tk_nowhere(),
            "The rotation keys of %s have errors, so its weights were taken as plain, as they are "
            "by runtimes that do not refuse it.",
            header->shell_path);
    return tk_rotation_new(header, report);
}
