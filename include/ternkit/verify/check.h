/* Checks of a model. Each adds all that it finds to the report, and returns whether it found no
 * error. What llama.cpp's loader refuses is an error; a type that it merely lacks is no fault. */
#ifndef TK_VERIFY_CHECK_H
#define TK_VERIFY_CHECK_H

#include <ternkit/core/work.h>
#include <ternkit/gguf/model.h>
#include <ternkit/verify/stats.h>

TK_BEGIN_API

/* The rules that need only keys and a tensor table, so that a planned file can be checked too:
 * those of the container, of the rotation and of the architecture. */
bool tk_check_header(const tk_header *header, tk_report *report);

/* That, tk_model_check_data, and how the tensors lie in the files. Reads no weight. */
bool tk_check_model(const tk_model *model, tk_report *report);

/* Reads every weight, for non-finite numbers, zeroed stretches and unlikely levels. The model
 * has passed tk_model_check_data. */
bool tk_check_weights(const tk_model *model, tk_work *work, tk_report *report);

/* Its two halves, for a caller that wants the figures too. The first gives those of each tensor
 * in turn; release them with free(). */
tk_stats *tk_survey_weights(const tk_model *model, tk_stats_depth depth, tk_work *work,
                            tk_report *report);
bool tk_check_survey(const tk_model *model, const tk_stats *survey, tk_report *report);

TK_END_API

#endif
