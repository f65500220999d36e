/* The parts of tk_check_header and tk_check_model. Each only adds findings. */
#ifndef TK_VERIFY_RULES_H
#define TK_VERIFY_RULES_H

#include "verify/check.h"

void tk_check_keys(const tk_header *header, tk_report *report);
void tk_check_table(const tk_header *header, tk_report *report);
void tk_check_types(const tk_header *header, tk_report *report);
void tk_check_placement(const tk_shard *shard, tk_report *report);
void tk_check_wrapping(const tk_model *model, tk_report *report);

#endif
