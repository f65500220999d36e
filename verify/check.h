/* The private part of ternkit/verify/check.h. */
#ifndef TK_VERIFY_CHECK_H
#define TK_VERIFY_CHECK_H

#include "core/compute/work.h"
#include "gguf/model.h"
#include "model/builds.h"
#include "ternkit/verify/check.h"
#include "verify/weights/stats.h"

/* The rules that need only keys and a tensor table, so that a planned file can be checked too:
 * those of the container, of the rotation and of the architecture. */
bool tk_check_header(const tk_header *header, tk_report *report);

/* Its two halves, for a caller that wants the figures too. The first gives those of each tensor
 * in turn; release them with free(). */
tk_stats *tk_survey_weights(const tk_model *model, tk_stats_depth depth, tk_work *work,
                            tk_report *report);
bool tk_check_survey(const tk_model *model, const tk_stats *survey, tk_report *report);

/* The checks for someone who will run the file in these builds alone. What only others refuse
 * is then no error. */
bool tk_check_model_in(const tk_model *model, tk_builds builds, tk_report *report);
bool tk_check_header_in(const tk_header *header, tk_builds builds, tk_report *report);

/* tk_check_survey, in which zeros are only warnings if it `allows_zeros`. */
bool tk_check_pruned(const tk_model *model, const tk_stats *survey, bool allows_zeros,
                     tk_report *report);

/* Its part for one tensor: NaN, infinity and zeros, each only a warning if it `is_allowed`. */
bool tk_check_damage(const tk_header *header, const tk_tensor *tensor, const tk_stats *stats,
                     bool is_allowed, tk_report *report);

#endif
