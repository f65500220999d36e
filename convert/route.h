/* The internal part of ternkit/convert/route.h. */
#ifndef TK_CONVERT_ROUTE_INTERNAL_H
#define TK_CONVERT_ROUTE_INTERNAL_H

#include "ternkit/convert/route.h"

/* tk_find_route for several runtimes, planning each conversion only once. A runtime that is NULL
 * gets none. */
bool tk_find_routes(const tk_model *model, const tk_runtime *const *runtimes, size_t count,
                    tk_route *routes, tk_report *report);

#endif
