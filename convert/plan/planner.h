/* What planners and the engine ask of a plan. */
#ifndef TK_CONVERT_PLAN_PLANNER_H
#define TK_CONVERT_PLAN_PLANNER_H

#include "convert/plan/plan.h"
#include "convert/plan/select.h"
#include "core/text/text.h"
#include "quant/source.h"

/* A planner changes the plan. It must look at `planned` and never at the input, so that it sees
 * what earlier planners did. `planned` is the header that the plan would have written before the
 * call, and its tensor i is made by step i. */
typedef bool tk_planner(tk_plan *plan, const tk_header *planned, const void *options,
                        tk_report *report);

/* Calls the planner. Fails if that returns false, or adds an error. */
bool tk_plan_apply(tk_plan *plan, tk_planner *planner, const void *options, tk_report *report);

/* A copy to try planners on, but not to run. Free it before the plan. */
tk_plan *tk_plan_branch(const tk_plan *plan, tk_report *report);

/* Counts the report's warnings against the plan, for a strict run. */
void tk_plan_own_warnings(tk_plan *plan, const tk_report *report);

/* The input's path, for messages. */
const char *tk_plan_path(const tk_plan *plan);

/* tk_selection_check, for the tensors of any header. */
bool tk_selection_check_in(tk_selection selection, const tk_header *header, const char *path,
                           tk_report *report);

/* Whether the step is a graft that replaced no tensor of the input. */
bool tk_step_is_new(const tk_plan *plan, const tk_step *step);

/* Whether a rotation, an adapter or training gives the step other weights than the input has. */
static inline bool tk_step_makes_weights(const tk_step *step)
{
    return tk_step_rotates(step) || step->unmerged || step->is_trained;
}

/* Whether the step decodes its weights to floats and encodes those, rather than copying its bytes
 * or carrying its levels and scales over. */
bool tk_step_encodes_floats(const tk_step *step);

/* Whether the encoding takes only weights that are on its levels; see tk_encoding. */
static inline bool tk_demands_fit(tk_encoding encoding)
{
    return tk_type_is_low_bit(encoding.type) && encoding.method == TK_METHOD_EXACT;
}

/* Whether the step rounds weights to a low-bit type, though they need not lie on its levels. */
static inline bool tk_step_is_lossy(const tk_step *step)
{
    return tk_type_is_low_bit(step->encoding.type) && step->encoding.method != TK_METHOD_EXACT;
}

/* Reads rows of `tensor`, which is in the basis of the step's source, and rotates them as the step
 * does. `spare` is scratch for one row. */
bool tk_step_read_rows(const tk_step *step, tk_reader *reader, const tk_tensor *tensor,
                       uint64_t first, size_t rows, float *weights, float *spare,
                       tk_report *report);

/* Fails unless a file may be written at `path`, over any that is there: it must not be an input. */
bool tk_plan_may_replace(const tk_plan *plan, const char *path, tk_report *report);

/* The general.file_type for a type in a layout, which may be NULL. */
int tk_file_type_in(tk_type type, const tk_layout *layout);

/* The header of one output file, whose tensors are made by the steps from `first_step` on. */
tk_header *tk_plan_shard_header(const tk_plan *plan, size_t shard, size_t first_step,
                                tk_report *report);

/* job.c: digests that identify a job. Shards that separate runs write carry one as a mark, to show
 * that they belong together, and a calibration resumes only the job that it began. */

/* Gives the plan its mark, if it writes several shards and changes anything. It is a digest of the
 * plan and of a little of each source, so it is the same on every machine, whatever the paths. A
 * mere split has none, and stays llama-gguf-split's byte for byte. */
bool tk_plan_mark_job(tk_plan *plan, tk_report *report);

/* "weights1:" and that digest, of a header that has the model's tensors. It reads every weight. */
bool tk_name_weights(const tk_model *model, const tk_header *header, tk_label *name, tk_work *work,
                     tk_report *report);

/* The same for the input, with any adapters merged. */
bool tk_plan_name_weights(const tk_plan *plan, tk_label *name, tk_work *work, tk_report *report);

/* A digest of the keys, the steps and a sample of each source. With `is_local` it also covers
 * ternkit's version and the inputs' sizes and times, and so notices any change to them. */
bool tk_plan_digest(const tk_plan *plan, bool is_local, uint64_t *digest, tk_report *report);

#endif
