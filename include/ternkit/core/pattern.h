/* Choosing tensors by name. */
#ifndef TERNKIT_CORE_PATTERN_H
#define TERNKIT_CORE_PATTERN_H

#include <ternkit/core/report.h>

TK_BEGIN_API

/* Matching changes a pattern's scratch space, so it belongs to one thread at a time. */
typedef struct tk_pattern tk_pattern;

/* A glob (* ? [0-9]) that matches whole dot-separated parts of a name: "ffn_up", "blk.4" and
 * "blk.4.*" all match blk.4.ffn_up.weight, and none matches blk.40.ffn_up_exps.weight. Text that
 * holds one of \ ^ $ + ( | or starts with ".*" is taken as a regular expression instead. */
tk_pattern *tk_pattern_new(const char *text, tk_report *report);

void tk_pattern_free(tk_pattern *pattern);

TK_END_API

#endif
