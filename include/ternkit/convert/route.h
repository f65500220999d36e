/* The conversion that gets a model to a runtime. */
#ifndef TK_CONVERT_ROUTE_H
#define TK_CONVERT_ROUTE_H

#include <ternkit/gguf/model.h>
#include <ternkit/verify/runtimes.h>

TK_BEGIN_API

typedef struct tk_route {
    const char *tool; /* the command is TOOL IN OUT ARGUMENTS; NULL if there is no way */
    const char *arguments;
    bool is_exact;
    uint64_t size; /* of the output, to the byte if the sample is true to the whole */
} tk_route;

/* Finds the smallest exact form that the runtime runs, or else the usual rounded one. It plans, and
 * reads only a sample of the weights. A model that fails tk_model_check_data has no route. Fails
 * only if the system does. */
bool tk_find_route(const tk_model *model, const tk_runtime *runtime, tk_route *route,
                   tk_report *report);

TK_END_API

#endif
