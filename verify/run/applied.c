#include "verify/run/applied.h"

#include "hadamard/keys.h"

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
