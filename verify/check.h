/* The internal part of ternkit/verify/check.h. */
#ifndef TK_VERIFY_CHECK_INTERNAL_H
#define TK_VERIFY_CHECK_INTERNAL_H

#include "model/builds.h"
#include "ternkit/verify/check.h"

/* The checks for someone who will run the file in these builds alone. What only others refuse
 * is then no error. */
bool tk_check_model_in(const tk_model *model, tk_builds builds, tk_report *report);
bool tk_check_header_in(const tk_header *header, tk_builds builds, tk_report *report);

#endif
