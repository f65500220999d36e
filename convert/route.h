/* The internal part of ternkit/convert/route.h. */
#ifndef TK_CONVERT_ROUTE_INTERNAL_H
#define TK_CONVERT_ROUTE_INTERNAL_H

#include "ternkit/convert/route.h"
#include "verify/obstacles.h"

enum { TK_MOST_EDITS = 6 };

/* Edits, and then a conversion. Either may be enough; without a way the size is 0. */
typedef struct tk_full_route {
    tk_obstacle edits[TK_MOST_EDITS];
    size_t edit_count;
    tk_route conversion; /* its size and exactness are those of the whole */
} tk_full_route;

/* tk_find_route for several runtimes, which share the planning where they can. A runtime that is
 * NULL gets none. */
bool tk_find_routes(const tk_model *model, const tk_runtime *const *runtimes, size_t count,
                    tk_full_route *routes, tk_report *report);

/* The shell command, or NULL for want of memory. There must be a way. */
const char *tk_spell_route(tk_arena *arena, const tk_full_route *route, const char *file,
                           tk_report *report);

#endif
