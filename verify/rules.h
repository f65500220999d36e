/* The parts of tk_check_header and tk_check_model. Each only adds findings. */
#ifndef TK_VERIFY_RULES_H
#define TK_VERIFY_RULES_H

#include "core/index.h"
#include "model/family.h"
#include "verify/check.h"

/* Cures that many rules share. */
#define TK_CURE_SET_KEY                                                                            \
    TK_CURE "Set it with gguf-edit to what the original model has, or get another edition."
#define TK_CURE_GRAFT                                                                              \
    TK_CURE "Graft it from another edition with gguf-edit, or download the model again."

/* The rules for any GGUF file, in verify/header/. */
void tk_check_keys(const tk_header *header, tk_report *report);
void tk_check_alignment(const tk_header *header, tk_report *report);
void tk_check_table(const tk_header *header, tk_report *report);
void tk_check_types(const tk_header *header, tk_report *report);
void tk_check_editions(const tk_model *model, tk_report *report);
void tk_check_placement(const tk_shard *shard, tk_report *report);
void tk_check_wrapping(const tk_model *model, tk_report *report);

/* Reports a key whose type is not among `types`, each of which has a space after it; llama.cpp
 * converts no value. `is_misread` says that old builds take the wrong type's bytes as they are.
 * Returns whether the key is right, or absent. */
bool tk_check_key_type(const tk_header *header, const char *key, const char *types, bool is_misread,
                       tk_report *report);

/* If the file has a key that looks like a misspelling of the missing one, this offers to rename it
 * and returns true. */
bool tk_report_missing_key(const tk_header *header, const char *key, tk_report *report);

/* Whether the key is in the table of hyperparameters, or in that of the vocabulary's keys. */
bool tk_key_is_known(const tk_header *header, const char *key);

/* tk_offer, to set a key to a u32 or to a string. */
void tk_offer_u32(tk_report *report, const tk_header *header, const char *key, uint64_t number);
void tk_offer_string(tk_report *report, const tk_header *header, const char *key, const char *text);

/* The rules for a model, in verify/model/. The first calls those of the others that apply. */
void tk_check_architecture(const tk_header *header, tk_builds builds, tk_report *report);
void tk_check_parameters(const tk_hyperparameters *model, tk_report *report);
void tk_check_constraints(const tk_hyperparameters *model, tk_report *report);
void tk_check_shapes(const tk_hyperparameters *model, tk_report *report);
void tk_check_vocabulary(const tk_hyperparameters *model, bool is_model, tk_report *report);

/* `tokens` maps the text of each token that starts with "<" to its id. */
void tk_check_chat_template(const tk_hyperparameters *model, const tk_index *tokens,
                            tk_report *report);

/* Reports a file in a layout that is another program's own, and returns whether it is one. */
bool tk_check_dialect(const tk_hyperparameters *model, tk_builds builds, tk_report *report);
bool tk_is_ollama_layout(const tk_hyperparameters *model);

/* Gives the finding just added a command that sets the keys to the sizes that the tensors have, if
 * all tensors agree on them. Unless `needed` is TK_PARAMETER_COUNT, it does so only if that would
 * change this parameter. */
void tk_offer_fitting_sizes(const tk_hyperparameters *model, tk_parameter needed,
                            tk_report *report);

/* model/projector.c and model/key_means.c: two kinds of file that go beside a model. */
void tk_check_projector(const tk_header *header, tk_report *report);
void tk_check_key_means(const tk_header *header, tk_report *report);
void tk_check_key_means_fit(const tk_header *means, const tk_hyperparameters *model,
                            tk_report *report);

#endif
