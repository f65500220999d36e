/* Predicting the KL divergence that each type would add to each tensor. */
#ifndef TK_CONVERT_ALLOCATE_COSTS_H
#define TK_CONVERT_ALLOCATE_COSTS_H

#include "convert/allocate/knapsack.h"
#include "convert/quantize/quantize.h"
#include "formats/sensitivity.h"

/* Sets the costs of the options of each step's item, in the basis of `planned`. It takes those that
 * the sensitivity holds, unless the step rotates. An item with options must have been measured. */
bool tk_predict_costs(const tk_plan *plan, const tk_header *planned, const tk_header *sensitivity,
                      tk_item *items, tk_work *work, tk_report *report);

/* Adds the costs of every type to a sensitivity in memory, for a plan that has no types yet. */
bool tk_store_costs(const tk_plan *plan, tk_header *sensitivity, tk_work *work, tk_report *report);

#endif
