/* The errors for weights that a step cannot write. */
#include "convert/engine/findings.h"

#include <inttypes.h>
#include <math.h>

void tk_refuse_blocks(const tk_step *step, const tk_misfits *misfits, tk_report *report)
{
    static const struct {
        const char *code, *fault, *cure;
    } kinds[TK_MISFIT_COUNT] = {
        [TK_MISFIT_NON_FINITE] = {"weights.non_finite_scale", "a NaN or infinite scale",
                                  "The file is damaged: download it again."},
        [TK_MISFIT_LEVEL_TWO] = {"quantize.level_two", "level +2, which that type lacks",
                                 "Choose PQ2_0 or Q2_0, or accept a loss with --lossy."},
        [TK_MISFIT_LEVEL_ZERO] = {"quantize.level_zero", "level 0, which that type lacks",
                                  "Choose a ternary type, or accept a loss with --lossy."},
        [TK_MISFIT_SCALES] = {"quantize.scales_differ", "parts whose scales differ",
                              "Choose a type with a smaller group, or accept a loss with --lossy."},
    };
    const tk_tensor *tensor = step->source;
    for (tk_misfit kind = 0; kind < TK_MISFIT_COUNT; kind++) {
        uint64_t count = misfits->count[kind], first = misfits->first[kind];
        if (count == 0)
            continue;
        unsigned group =
            tk_type_about(kind == TK_MISFIT_SCALES ? step->encoding.type : tensor->type)->group;
        tk_error(report, kinds[kind].code, tk_in_tensor(tensor->name, "block", first / group),
                 "%s does not fit %s exactly: %" PRIu64 " block%s of %u weights %s %s. The first "
                 "is block %" PRIu64 " (row %" PRIu64 ")." TK_CURE "%s",
                 tensor->name, tk_type_name(step->encoding.type), count, tk_plural(count), group,
                 count == 1 ? "has" : "have", kinds[kind].fault, first / group,
                 first / tensor->dims[0], kinds[kind].cure);
    }
}

void tk_refuse_rows(const tk_step *step, uint64_t count, uint64_t first_row, tk_report *report)
{
    const tk_tensor *tensor = step->source;
    tk_error(report, "quantize.off_levels", tk_in_tensor(tensor->name, "row", first_row),
             "%s%s is not on the levels of %s: %" PRIu64 " row%s would change by over %g%%, the "
             "first being row %" PRIu64 "." TK_CURE
             "Choose F16 or Q8_0, or accept the loss with --lossy.",
             tensor->name, tk_step_rotates(step) ? ", once rotated," : "",
             tk_type_name(step->encoding.type), count, tk_plural(count), 100 * TK_ROW_TOLERANCE,
             first_row);
}

void tk_refuse_values(const tk_step *step, const float *weights, size_t count, uint64_t first,
                      tk_report *report)
{
    const tk_tensor *tensor = step->source;
    size_t worst = 0;
    for (size_t i = 0; i < count && isfinite(weights[worst]); i++)
        worst = fabsf(weights[i]) <= fabsf(weights[worst]) ? worst : i;
    uint64_t at = first + worst;
    tk_label where = tk_label_format("weight %" PRIu64 " (row %" PRIu64 ", column %" PRIu64 ")", at,
                                     at / tensor->dims[0], at % tensor->dims[0]);
    if (isfinite(weights[worst]))
        tk_error(report, "quantize.overflow", tk_in_tensor(tensor->name, "weight", at),
                 "%s has the value %g at %s, too large for %s. Choose F32 or BF16 for that tensor.",
                 tensor->name, weights[worst], where.text, tk_type_name(step->encoding.type));
    else
        tk_error(report, "weights.non_finite", tk_in_tensor(tensor->name, "weight", at),
                 "%s has a non-finite value (%s) at %s. The file is damaged, or its conversion "
                 "overflowed: download or convert it again.",
                 tensor->name, isnan(weights[worst]) ? "NaN" : "infinity", where.text);
}
