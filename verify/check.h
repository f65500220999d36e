/* The private part of ternkit/verify/check.h. */
#ifndef TK_VERIFY_CHECK_H
#define TK_VERIFY_CHECK_H

#include "core/compute/work.h"
#include "gguf/model.h"
#include "model/runtimes/builds.h"
#include "ternkit/verify/check.h"
#include "verify/weights/stats.h"

/* The rules that need only keys and a tensor table, so that a planned file can be checked too:
 * those of the container, of the rotation and of the architecture. */
bool tk_check_header(const tk_header *header, tk_report *report);

/* tk_check_model and tk_check_header for a file that will run only in `builds`. What other builds
 * alone refuse is then no error. */
bool tk_check_model_in(const tk_model *model, tk_builds builds, tk_report *report);
bool tk_check_header_in(const tk_header *header, tk_builds builds, tk_report *report);

/* Checks a header that must have no error in `builds`. If it has any, this adds the one finding
 * `summary`, with the first error appended to its message and gguf-verify as its command. It fails
 * then, unless `summary` is only a warning. */
bool tk_vet_header(const tk_header *header, tk_builds builds, tk_finding summary,
                   tk_report *report);

/* The two halves of tk_check_weights, for a caller that wants the statistics too. The survey has
 * one tk_stats for each tensor, in the header's order; free it with free(). */
tk_stats *tk_survey_weights(const tk_model *model, tk_stats_depth depth, tk_work *work,
                            tk_report *report);

bool tk_check_survey(const tk_model *model, const tk_stats *survey, bool allows_zeros,
                     tk_report *report);

/* Checks one tensor for NaN, infinity and zeros, which are only warnings if `is_allowed`. */
bool tk_check_damage(const tk_header *header, const tk_tensor *tensor, const tk_stats *stats,
                     bool is_allowed, tk_report *report);

#endif
