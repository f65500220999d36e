/* The checks that read no weights: runs the rules of verify/header and verify/model in order. */
#include "verify/check.h"

#include "core/report/commands.h"
#include "hadamard/rotation.h"
#include "verify/chat/chat.h"
#include "verify/rules.h"

bool tk_check_header_in(const tk_header *header, tk_builds builds, tk_report *report)
{
    tk_report *found = tk_report_begin(report);
    if (found) {
        tk_check_keys(header, found);
        tk_check_table(header, found);
        tk_check_types(header, found);
        tk_check_architecture(header, builds, found);
        tk_rotation_free(tk_rotation_read(header, found));
    }
    return tk_report_end(report, found);
}

bool tk_check_header(const tk_header *header, tk_report *report)
{
    return tk_check_header_in(header, TK_ALL_BUILDS, report);
}

static void check_model(const tk_model *model, tk_builds builds, tk_report *report)
{
    tk_model_check_data(model, report);
    /* The other rules would only echo the fault in a broken set of shards. */
    if (model->shards_missing)
        return;
    /* Where the tensors' sizes are in doubt, so is where each one belongs. */
    bool can_check_placement = !model->id42_is_ambiguous &&
                               !tk_report_find(report, "tensor.overlap") &&
                               !tk_report_find(report, "tensor.row_length") && !model->format;
    for (size_t i = 0; i < model->shard_count; i++) {
        if (can_check_placement)
            tk_check_placement(&model->shards[i], report);
        if (i > 0)
            tk_check_keys(model->shards[i].header, report);
    }
    tk_check_editions(model, report);
    tk_check_wrapping(model, report);
    tk_check_header_in(model->header, builds, report);
    tk_check_turns(model->header, report);
}

bool tk_check_model(const tk_model *model, tk_report *report)
{
    return tk_check_model_in(model, TK_ALL_BUILDS, report);
}

bool tk_check_model_in(const tk_model *model, tk_builds builds, tk_report *report)
{
    tk_report *found = tk_report_begin(report);
    if (found)
        check_model(model, builds, found);
    return tk_report_end(report, found);
}

bool tk_vet_header(const tk_header *header, tk_builds builds, tk_finding summary, tk_report *report)
{
    tk_report *found = tk_report_begin(report);
    bool ok = found && tk_check_header_in(header, builds, found);
    if (found && !ok && !tk_report_blames_environment(found)) {
        const tk_finding *first = tk_report_first_error(found);
        summary.place = first->place;
        summary.cure = first->cure;
        tk_report_add(report, summary, "%s%s", summary.message, first->message);
        tk_offer(report, header->shell_path, TK_DO_VERIFY, NULL, NULL);
        ok = summary.severity != TK_ERROR;
    }
    tk_report_end(tk_report_quiet(report), found);
    return ok;
}
