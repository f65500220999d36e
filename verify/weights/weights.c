/* Findings from the statistics of the weights: NaN and infinity, holes left by a download, matrices
 * of zeros, and levels that no ternary model has. */
#include "verify/check.h"

#include "core/report/commands.h"
#include "model/adapter.h"
#include "model/names.h"
#include "verify/chat/chat.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Published ternary models are about a third zeros. The best ternary fit of ordinary weights is
 * under half zeros, and absmax rounding of them 84%. */
#define MAX_ZERO_SHARE 0.75

typedef struct totals {
    uint64_t low_bit, zeros, twos;
    const char *first_with_twos;
} totals;

static void check_finite(const tk_header *header, const tk_tensor *tensor, const tk_stats *stats,
                         bool is_allowed, tk_report *report)
{
    if (stats->non_finite == 0)
        return;
    const tk_type_info *info = tk_type_about(tensor->type);
    const char *unit = info->scales ? "block" : "weight";
    uint64_t index = stats->first_non_finite / (info->scales ? info->group : 1);
    (is_allowed ? tk_warning : tk_error)(
        report, info->scales ? "weights.non_finite_scale" : "weights.non_finite",
        tk_in_tensor(tensor->name, unit, index),
        "%s has %" PRIu64 " NaN or infinite %s%s, the first at %s %" PRIu64 " (row %" PRIu64
        "). %s",
        tensor->name, stats->non_finite, info->scales ? "scale" : "value",
        tk_plural(stats->non_finite), unit, index, stats->first_non_finite / tensor->dims[0],
        stats->idle == stats->non_finite
            ? "Each is over a group of zeros, where its encoder divided 0 by 0, and runtimes "
              "compute NaN from it. Set them to 0."
            : "The file is damaged, or its conversion overflowed: download or convert it again.");
    if (stats->idle == stats->non_finite)
        tk_offer(report, header->shell_path, TK_DO_CLEAR_SCALES, NULL, NULL);
}

/* Whether it is the half of a LoRA pair that training starts at random, and so cannot be zeros.
 * The other half starts as zeros, and may have stayed so. */
static bool is_random_lora_half(const tk_tensor *tensor)
{
    return tk_ends_with(tensor->name, TK_LORA_A) && !tk_starts_with(tensor->name, TK_EMBEDDING);
}

/* No encoder writes a block of zero bytes in a low-bit type, since level 0 has another code. In
 * other types a few whole rows of zeros may be meant, such as those of a vocabulary's unused
 * tokens. */
static void check_zeroed(const tk_tensor *tensor, const tk_stats *stats, bool is_allowed,
                         tk_report *report)
{
    bool certain = tk_type_is_low_bit(tensor->type);
    bool is_vocabulary =
        tk_name_is_lookup(tensor->name) || strcmp(tensor->name, TK_OUTPUT_HEAD) == 0;
    bool is_matrix =
        tk_tensor_is_quantizable(tensor) || (is_random_lora_half(tensor) && stats->has_torn_row);
    if (stats->zeroed == 0 || (!certain && !is_matrix))
        return;
    uint64_t row = tk_type_size(tensor->type, tensor->dims[0]);
    if (!certain && !stats->has_torn_row &&
        stats->zeroed < (is_vocabulary ? tensor->size / 4 : 4 * row))
        return;
    uint64_t position = tensor->position + stats->first_zeroed, first = stats->first_zeroed / row;
    tk_error_unless_allowed(
        report, is_allowed, "weights.zeroed",
        tk_in_tensor(tensor->name, tensor->provider ? "row" : "byte",
                     tensor->provider ? first : position),
        "%s has %s of zero bytes, from %s %" PRIu64 " %s %s. %s a preallocated download "
        "that was not finished: let it finish, or download the file again.",
        tensor->name, tk_size_label(stats->zeroed).text, tensor->provider ? "row" : "byte",
        tensor->provider ? first : position, tensor->provider ? "in" : "of",
        tk_file_path(tensor->file), certain ? "This is" : "Unless the model was pruned, this is");
}

static bool is_all_zeros(const tk_tensor *tensor, const tk_stats *stats)
{
    if (!(tk_tensor_is_quantizable(tensor) || is_random_lora_half(tensor)) || stats->non_finite > 0)
        return false;
    return stats->has_values
               ? stats->largest == 0
               : stats->has_scales && (stats->levels[1] == tensor->count ||
                                       (stats->scale_min == 0 && stats->scale_max == 0));
}

/* A hole in a download runs on into the neighbouring tensors, while a pruned matrix does not. */
static bool is_in_hole(const tk_header *header, const tk_stats *survey, size_t index)
{
    return survey[index].zeroed > 0 &&
           ((index > 0 && survey[index - 1].zeroed > 0) ||
            (index + 1 < header->tensor_count && survey[index + 1].zeroed > 0));
}

static void check_zeros(const tk_tensor *tensor, const tk_stats *stats, bool is_hole,
                        bool is_allowed, tk_report *report)
{
    is_hole |= stats->zeroed > 0 && tk_type_is_low_bit(tensor->type);
    if (is_hole || !is_all_zeros(tensor, stats))
        check_zeroed(tensor, stats, is_allowed, report);
    else
        tk_error_unless_allowed(
            report, is_allowed, "weights.zero_matrix", tk_at_tensor(tensor->name),
            "%s is all zeros, so the model loads and that part of it does nothing. Unless it "
            "was pruned, it was lost in a download or a conversion: get the model again.",
            tensor->name);
}

bool tk_check_damage(const tk_header *header, const tk_tensor *tensor, const tk_stats *stats,
                     bool is_allowed, tk_report *report)
{
    uint64_t errors = tk_report_count(report, TK_ERROR);
    check_finite(header, tensor, stats, is_allowed, report);
    check_zeros(tensor, stats, false, is_allowed, report);
    return tk_report_count(report, TK_ERROR) == errors;
}

static void check_levels(const totals *t, bool allows_zeros, tk_report *report)
{
    if (t->twos > 0)
        tk_warning(
            report, "weights.level_two", tk_at_tensor(t->first_with_twos),
            "Level +2 occurs %" PRIu64 " time%s, first in %s, so the model is not strictly "
            "ternary, as Prism's packs are. Keep it in a 2-bit type: PTQ1_0 and TQ1_0 cannot "
            "hold it.",
            t->twos, tk_plural(t->twos), t->first_with_twos);
    if ((double)t->zeros > MAX_ZERO_SHARE * (double)t->low_bit)
        tk_error_unless_allowed(
            report, allows_zeros, "weights.absmax", tk_nowhere(),
            "%.0f%% of the low-bit weights are zero, the mark of absmax rounding on a model "
            "that was not trained to be ternary. Expect nonsense; get a pack of a ternary "
            "model, or a wider type of this one.",
            100.0 * (double)t->zeros / (double)t->low_bit);
}

bool tk_check_survey(const tk_model *model, const tk_stats *survey, bool allows_zeros,
                     tk_report *report)
{
    tk_report *found = tk_report_begin(report);
    totals t = {0};
    for (size_t i = 0; i < model->header->tensor_count; i++) {
        const tk_tensor *tensor = &model->header->tensors[i];
        const tk_stats *stats = &survey[i];
        check_finite(model->header, tensor, stats, false, found);
        check_zeros(tensor, stats, is_in_hole(model->header, survey, i), allows_zeros, found);
        t.low_bit += tk_type_is_low_bit(tensor->type) ? tensor->count : 0;
        t.zeros += stats->levels[1];
        t.twos += stats->levels[3];
        if (stats->levels[3] > 0 && !t.first_with_twos)
            t.first_with_twos = tensor->name;
    }
    check_levels(&t, allows_zeros, found);
    return tk_report_end(report, found);
}

tk_stats *tk_survey_weights(const tk_model *model, tk_stats_depth depth, tk_work *work,
                            tk_report *report)
{
    const tk_header *header = model->header;
    tk_work_begin(work, "reading weights", tk_model_size(model));
    tk_stats *survey = tk_alloc(header->tensor_count, sizeof *survey, report);
    tk_sweep *sweep = survey ? tk_sweep_new(work, report) : NULL;
    bool ok = sweep != NULL;
    for (size_t i = 0; ok && i < header->tensor_count; i++)
        ok = tk_tensor_stats(sweep, &header->tensors[i], depth, &survey[i], report);
    tk_sweep_free(sweep);
    if (ok && tk_model_check_unchanged(model, report))
        return survey;
    free(survey);
    return NULL;
}

bool tk_check_weights(const tk_model *model, tk_work *work, tk_report *report)
{
    tk_stats *survey = tk_survey_weights(model, TK_STATS_QUICK, work, report);
    bool ok = survey && tk_check_survey(model, survey, false, report);
    if (ok)
        tk_check_markers_trained(model->header, report);
    free(survey);
    return ok;
}
