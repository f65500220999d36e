/* The parts of tk_check_header and tk_check_model. Each only adds findings. */
#ifndef TK_VERIFY_RULES_H
#define TK_VERIFY_RULES_H

#include "core/index.h"
#include "model/family.h"
#include "verify/check.h"

void tk_check_keys(const tk_header *header, tk_report *report);
void tk_check_alignment(const tk_header *header, tk_report *report);
void tk_check_table(const tk_header *header, tk_report *report);
void tk_check_types(const tk_header *header, tk_report *report);
void tk_check_editions(const tk_model *model, tk_report *report);
void tk_check_placement(const tk_shard *shard, tk_report *report);
void tk_check_wrapping(const tk_model *model, tk_report *report);

/* llama.cpp converts no value. Each of `types` has a space after it. An absent key passes. */
bool tk_key_has_type(const tk_header *header, const char *key, const char *types);
bool tk_check_key_type(const tk_header *header, const char *key, const char *types,
                       tk_report *report);
void tk_report_key_type(const tk_header *header, const char *key, const char *types,
                        bool is_misread, tk_report *report);

/* It offers to rename a key that is nearly this one, and then returns true. */
bool tk_report_missing_key(const tk_header *header, const char *key, tk_report *report);

/* What kind of model it is and, through the others, all that follows from that. */
void tk_check_architecture(const tk_header *header, tk_builds builds, tk_report *report);
void tk_check_parameters(const tk_hyperparameters *model, tk_report *report);
void tk_check_constraints(const tk_hyperparameters *model, tk_report *report);
void tk_check_shapes(const tk_hyperparameters *model, tk_report *report);
void tk_check_vocabulary(const tk_hyperparameters *model, bool is_model, tk_report *report);

/* `tokens` maps those that start with "<" to their ids. */
void tk_check_chat_template(const tk_hyperparameters *model, const tk_index *tokens,
                            tk_report *report);

/* Reports a file in a layout that is another program's own, and returns whether it is one. */
bool tk_check_dialect(const tk_hyperparameters *model, tk_builds builds, tk_report *report);
bool tk_is_ollama_layout(const tk_hyperparameters *model);

/* Gives the finding just added a command that sets the sizes to what the tensors have, if they
 * agree on them. With a parameter below TK_PARAMETER_COUNT, they must settle that one. */
bool tk_offer_fitting_sizes(const tk_hyperparameters *model, tk_parameter needed,
                            tk_report *report);

#endif
