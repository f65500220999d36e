/* Importance matrices from llama-imatrix, in its GGUF format or its older binary one. */
#ifndef TK_CONVERT_QUANTIZE_IMPORTANCE_H
#define TK_CONVERT_QUANTIZE_IMPORTANCE_H

#include "convert/plan/plan.h"

/* Gives each least-squares step its column weights from the file at `path`, in the step's basis,
 * and notes the steps for which it has none, or for which a rotation evens them out. Call it after
 * tk_plan_quantize. */
bool tk_plan_weigh(tk_plan *plan, const char *path, tk_report *report);

#endif
