/* The parts of tk_check_header and tk_check_model. Each only adds findings. */
#ifndef TK_VERIFY_RULES_H
#define TK_VERIFY_RULES_H

#include "model/hyperparameters.h"
#include "ternkit/verify/check.h"

void tk_check_keys(const tk_header *header, tk_report *report);
void tk_check_table(const tk_header *header, tk_report *report);
void tk_check_types(const tk_header *header, tk_report *report);
void tk_check_editions(const tk_model *model, tk_report *report);
void tk_check_placement(const tk_shard *shard, tk_report *report);
void tk_check_wrapping(const tk_model *model, tk_report *report);

/* llama.cpp converts no value. An absent key passes. */
void tk_check_key_type(const tk_header *header, const char *key, tk_value_type type,
                       tk_report *report);

/* The hyperparameters and the vocabulary and, through the second, the tensors against them. */
void tk_check_architecture(const tk_header *header, tk_report *report);
void tk_check_shapes(const tk_hyperparameters *model, tk_report *report);

#endif
