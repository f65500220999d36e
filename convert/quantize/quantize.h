/* The private part of ternkit/convert/quantize.h. */
#ifndef TK_CONVERT_QUANTIZE_QUANTIZE_H
#define TK_CONVERT_QUANTIZE_QUANTIZE_H

#include "convert/plan/plan.h"
#include "convert/quantize/choose.h"
#include "core/text/pattern.h"

/* The two halves of tk_plan_quantize. The first reads no weight, so it can be tried on branches of
 * a plan. The second loads the importance matrix, if there is one, and judges merged adapters. */
bool tk_plan_set_types(tk_plan *plan, const tk_type_request *request, tk_report *report);
bool tk_plan_finish_types(tk_plan *plan, const char *imatrix, tk_report *report);

/* What to call the result: the mix, the type, or COPY. */
const char *tk_quantize_name(const tk_quantize_options *options);

/* A few words for a table: "not on the levels". */
const char *tk_reason_text(tk_reason reason);

/* A plan's `conclude`: refuses if nothing could be packed, labels the file, and says what the
 * user should know about it. */
bool tk_conclude_quantize(tk_plan *plan, bool final, tk_report *report);

/* Gives each least-squares step its column weights from llama-imatrix's file, in the step's basis,
 * and notes the steps for which it has none, or for which a rotation evens them out. Call it after
 * tk_plan_quantize. */
bool tk_plan_weigh(tk_plan *plan, const char *path, tk_report *report);

#endif
