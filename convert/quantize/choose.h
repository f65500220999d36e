/* Which type each tensor is to have. All choices of type come through here: a plain type, a mix,
 * the user's rules, and what a runtime needs. quantize.c then works out how to get there. */
#ifndef TK_CONVERT_QUANTIZE_CHOOSE_H
#define TK_CONVERT_QUANTIZE_CHOOSE_H

#include "convert/plan/planner.h"
#include "model/mixes.h"
#include "model/names.h"
#include "ternkit/convert/quantize.h"

#include <string.h>

/* tk_quantize_options, with its mix looked up. */
typedef struct tk_type_request {
    tk_quantize_options options; /* with a mix, `type` is the mix's main one */
    const tk_mix *mix;
    /* NULL, or a type for each step in place of the mix and of `type`, which is then only the
     * file's label. TK_UNKNOWN leaves a step as it is. */
    const tk_type *types;
} tk_type_request;

typedef struct tk_type_choice {
    tk_type type;  /* TK_UNKNOWN leaves the tensor as it is */
    bool is_named; /* the user gave it for this tensor in particular */
} tk_type_choice;

/* A choice for each step, in the plan's arena. The first of these that applies to a tensor wins:
 * the type of the embedding or of the head, the first rule that takes it, leave_output, and then
 * the request's `types`, its mix, or its one type. */
const tk_type_choice *tk_choose_types(tk_plan *plan, const tk_header *planned,
                                      const tk_type_request *request, tk_report *report);

/* Whether tensors that are neither low-bit nor rotated are left alone, as they are in a pack. */
bool tk_spares_plain_tensors(const tk_header *planned, const tk_quantize_options *options);

/* The float type that most of the rotated or merged weights come in, or else F16. */
tk_type tk_plan_float_type(const tk_plan *plan);

/* The type that most of the plan's weights are to have. */
tk_type tk_plan_main_type(const tk_plan *plan);

/* The type for weights that are decoded and not packed again: their own float type, or else F16. */
static inline tk_type tk_float_type_for(tk_type type)
{
    return tk_type_is_float(type) ? type : TK_F16;
}

static inline bool tk_type_is_narrower(tk_type type, tk_type other)
{
    return tk_type_size(type, TK_MAX_GROUP) < tk_type_size(other, TK_MAX_GROUP);
}

/* I2_S has levels too, though it is read as floats. */
static inline bool tk_type_has_levels(tk_type type)
{
    return tk_type_is_low_bit(type) || type == TK_I2_S;
}

/* Rotated or merged weights lie on no levels, so their old type may not hold them. */
static inline bool tk_step_awaits_type(const tk_step *step)
{
    return tk_step_makes_weights(step) && !step->is_typed;
}

static inline bool tk_is_head(const tk_tensor *tensor)
{
    return strcmp(tensor->name, TK_OUTPUT_HEAD) == 0;
}

static inline bool tk_is_embedding(const tk_tensor *tensor)
{
    return tk_ends_with(tensor->name, TK_EMBEDDING);
}

#endif
