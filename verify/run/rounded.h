/* Whether a model's levels come from rounding ordinary weights. */
#ifndef TK_VERIFY_RUN_ROUNDED_H
#define TK_VERIFY_RUN_ROUNDED_H

#include "gguf/header.h"

/* By a sample of its low-bit matrices. False if there are none. */
bool tk_looks_rounded(const tk_header *header, bool *is_rounded, tk_report *report);

#endif
