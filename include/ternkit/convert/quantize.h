/* The planner that changes types. docs/quantize.md has the rules. */
#ifndef TERNKIT_CONVERT_QUANTIZE_H
#define TERNKIT_CONVERT_QUANTIZE_H

#include <ternkit/convert/plan.h>
#include <ternkit/core/pattern.h>

TK_BEGIN_API

typedef struct tk_type_rule {
    const tk_pattern *pattern;
    tk_type type;
} tk_type_rule;

/* Each type here is one that tk_can_encode, or TK_UNKNOWN for none. */
typedef struct tk_quantize_options {
    tk_type type;          /* none copies every tensor */
    tk_method method;      /* any but TK_METHOD_EXACT lets inexact weights into a low-bit type */
    bool pure;             /* give every matrix `type`, the embedding and the head too */
    bool spare_plain;      /* change only rotated and low-bit tensors, as in a low-bit source */
    bool leave_output;     /* copy output.weight */
    bool allow_requantize; /* do not warn of rounding what was rounded before */
    tk_type output_type;
    tk_type embedding_type;
    const tk_type_rule *rules; /* the first that matches a name wins */
    size_t rule_count;
    const char *mix;     /* in place of `type`: one of llama.cpp's, such as "Q4_K_M" */
    const char *imatrix; /* the path of an importance matrix to weight the fit by */
} tk_quantize_options;

/* Chooses each tensor's type. Refuses a model whose rotation has an error. */
bool tk_plan_quantize(tk_plan *plan, const tk_quantize_options *options, tk_report *report);

TK_END_API

#endif
