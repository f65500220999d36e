/* Checks of a model. Each adds all that it finds to the report, and returns whether it found no
 * error. What llama.cpp's loader refuses is an error; a type that it merely lacks is no fault. */
#ifndef TERNKIT_VERIFY_CHECK_H
#define TERNKIT_VERIFY_CHECK_H

#include <ternkit/core/work.h>
#include <ternkit/gguf/model.h>

TK_BEGIN_API

/* Checks the keys, the tensor table, the rotation, the architecture, and that each tensor's data is
 * there (tk_model_check_data) and in its proper place. Reads no weight. */
bool tk_check_model(const tk_model *model, tk_report *report);

/* Reads every weight, for non-finite numbers, zeroed stretches and unlikely levels. The model
 * must have passed tk_model_check_data. */
bool tk_check_weights(const tk_model *model, tk_work *work, tk_report *report);

TK_END_API

#endif
