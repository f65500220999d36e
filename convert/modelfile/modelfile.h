/* The Modelfile by which Ollama chats with a model as its source does. */
#ifndef TK_CONVERT_MODELFILE_MODELFILE_H
#define TK_CONVERT_MODELFILE_MODELFILE_H

#include "convert/plan/plan.h"
#include "model/runtimes/builds.h"

#define TK_MODELFILE_ENDING ".Modelfile"

/* Has the plan write one beside its output, which is to be at `path`, and warns of what Ollama will
 * still do otherwise. `projector` is NULL, or a model in the same folder. Call it once the keys are
 * final.
 *
 * An older Modelfile is replaced only if nobody has edited it, and is otherwise kept, with a
 * warning. */
bool tk_plan_modelfile(tk_plan *plan, tk_builds builds, const char *path, const tk_model *projector,
                       tk_report *report);

/* Whether a Modelfile can hold this name. It has no escapes, so what follows a line break or a
 * quote would be a directive. */
bool tk_modelfile_can_hold(const char *name, size_t size);

#endif
