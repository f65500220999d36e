/* A planned model as a network, so that it can be run before it is written. */
#include "convert/plan/plan.h"

#include "gguf/provider.h"

typedef struct sources {
    const tk_plan *plan;
    const tk_header *planned;
    const tk_tensor *results;
} sources;

/* A tensor with no basis of its own takes the one that the output declares. */
static tk_role_tensors weights_of(void *context, const tk_tensor *tensor)
{
    const sources *s = context;
    size_t index = (size_t)(tk_header_tensor(s->planned, tensor->name) - s->planned->tensors);
    const tk_step *step = &s->plan->steps[index];
    if (s->results && tk_step_converts(step))
        return (tk_role_tensors){&s->results[index]};
    return (tk_role_tensors){tk_tensor_values(step->source),
                             .basis = tk_step_rotates(step) ? &step->unfold : NULL};
}

tk_network *tk_plan_network(const tk_plan *plan, const tk_header *planned, const tk_tensor *results,
                            tk_report *report)
{
    tk_network *network = tk_network_read(planned, report);
    if (network)
        tk_network_substitute(network, weights_of, &(sources){plan, planned, results});
    return network;
}
