/* What follows from the types that a quantization ends up with. */
#ifndef TK_CONVERT_QUANTIZE_CONCLUDE_H
#define TK_CONVERT_QUANTIZE_CONCLUDE_H

#include "convert/plan/plan.h"

/* A plan's `conclude`: refuses if nothing could be packed, labels the file, and says what the
 * user should know about it. */
bool tk_conclude_quantize(tk_plan *plan, bool final, tk_report *report);

#endif
