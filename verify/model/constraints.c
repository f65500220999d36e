/* Findings for hyperparameters that do not go together. */
#include "model/constraints.h"

#include "core/report/commands.h"
#include "model/departures.h"
#include "verify/rules.h"

#include <inttypes.h>
#include <string.h>

static bool has_error(const tk_report *report, const tk_header *header, tk_parameter parameter)
{
    tk_label key = tk_parameter_key(header, parameter);
    for (size_t i = 0; i < tk_report_size(report); i++) {
        const tk_finding *finding = tk_report_at(report, i);
        if (finding->severity == TK_ERROR && finding->place.key &&
            strcmp(finding->place.key, key.text) == 0)
            return true;
    }
    return false;
}

/* Skips a key that has an error already, and one whose limit comes from such a key. */
static void report_violation(const tk_hyperparameters *m, const tk_violation *v, tk_report *report)
{
    bool goes_by_experts =
        v->parameter == TK_PARAMETER_EXPERTS_USED || v->parameter == TK_PARAMETER_EXPERT_GROUPS;
    if (has_error(report, m->header, v->parameter) ||
        (goes_by_experts && has_error(report, m->header, TK_PARAMETER_EXPERTS)))
        return;
    tk_label key = tk_parameter_key(m->header, v->parameter);
    bool is_stored = tk_parameter_value(m->header, v->parameter);
    tk_error(report, "model.key_value", tk_at_key(key.text),
             "%s is %s%" PRIu64
             ", and llama.cpp refuses the model or aborts unless it is %s." TK_CURE_SET_KEY,
             key.text, is_stored ? "" : "absent, so ", v->value, v->demand.text);
    tk_offer_fitting_sizes(m, v->parameter, report);
    if (v->may_be_left_out && is_stored)
        tk_offer(report, m->header->shell_path, TK_DO_REMOVE, key.text, NULL);
}

static void check_section_order(const tk_hyperparameters *m, tk_report *report)
{
    tk_label key = tk_parameter_key(m->header, TK_PARAMETER_SECTION_ORDER);
    if (!tk_parameter_is_read(m, TK_PARAMETER_SECTION_ORDER) ||
        tk_parameter_is_read(m, TK_PARAMETER_ROPE_SECTIONS) ||
        !tk_value_is_text(tk_header_get(m->header, key.text), "zyxt"))
        return;
    tk_error(report, "model.key_value", tk_at_key(key.text),
             "%s reorders sections that this architecture lacks, so llama.cpp refuses the model. "
             "Remove it.",
             key.text);
    tk_offer(report, m->header->shell_path, TK_DO_REMOVE, key.text, NULL);
}

void tk_check_constraints(const tk_hyperparameters *model, tk_report *report)
{
    tk_violations violations;
    tk_find_violations(model, &violations);
    for (size_t i = 0; i < violations.count; i++)
        report_violation(model, &violations.items[i], report);
    check_section_order(model, report);
    tk_report_departures(model, report);
}
