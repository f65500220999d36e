/* The private part of ternkit/convert/plan.h.
 *
 * A plan describes an output: its keys, and for each tensor a step that makes it from a source. A
 * new plan copies its model. Planners (planner.h) then change the keys and the steps, and the
 * engine (convert/engine/) runs the result. */
#ifndef TK_CONVERT_PLAN_PLAN_H
#define TK_CONVERT_PLAN_PLAN_H

#include "core/compute/work.h"
#include "core/text/text.h"
#include "gguf/model.h"
#include "hadamard/rotation.h"
#include "infer/network.h"
#include "quant/codec/codec.h"
#include "ternkit/convert/plan.h"
#include "verify/run/passage.h"

/* A low-bit type with TK_METHOD_EXACT takes a tensor only if it fits: every block exactly, if it
 * comes as levels, or every row within TK_ROW_TOLERANCE, if it comes as floats. */
typedef struct tk_encoding {
    tk_type type;
    tk_method method;
} tk_encoding;

#define TK_ROW_TOLERANCE 0.01

/* Why a matrix does not get what was asked for. */
typedef enum tk_reason {
    TK_AS_ASKED,
    TK_OFF_LEVELS, /* its weights are not on the type's levels */
    TK_ROW_LENGTH, /* its rows are not whole groups */
    TK_UNDECODABLE,
    TK_REASON_COUNT
} tk_reason;

/* How one tensor of the output is made: decode, unfold, fold, encode, interleave. */
typedef struct tk_step {
    const tk_tensor *source;
    const char *name;
    tk_basis unfold; /* the plain basis, here or in `fold`, means no rotation */
    tk_basis fold;
    tk_encoding encoding;
    /* Replaces `encoding` if the tensor does not fit, and is never a smaller type. Without one
     * (TK_UNKNOWN), such a tensor is refused. */
    tk_encoding fallback;
    const tk_layout *layout;
    const float *importance; /* NULL, or dims[0] factors for each plane */
    uint32_t shard;          /* never less than that of the step before */

    tk_reason reason;
    tk_loss loss; /* of the encoding, once run; from a sample in a dry run */

    bool is_typed;                /* a planner has chosen `encoding` since the basis last changed */
    const tk_basis *source_basis; /* if a planner has recorded it; see bases.h */
    bool clears_scales;           /* zero any non-finite scale whose levels are all 0 */
    uint64_t cleared;             /* how many scales, once run */
    const tk_tensor *unmerged;    /* what `source` was before adapters were added to it, or NULL */
    bool is_calibrated;           /* its loss then says nothing of its quality */
    bool is_trained;              /* a preparation changes its scales, whatever its type */
    const tk_tensor *made;        /* the result without its layout, if a preparation made it */
} tk_step;

/* Long work that a run does once its types are certain and its output has been checked, and before
 * it writes. Calibration is the one kind. */
typedef struct tk_preparation {
    bool (*run)(void *context, const char *path, const tk_write_options *options, tk_work *work,
                tk_report *report); /* NULL if there is nothing to do */
    void (*finish)(void *context, bool is_written, tk_report *report); /* when that run ends */
    void (*free)(void *context);
    void *context;
} tk_preparation;

/* A small text file that appears together with the output, or not at all. */
typedef struct tk_side_file {
    const char *path, *text; /* NULL if there is none */
    bool replaces;           /* an older one, whatever the run's options say */
} tk_side_file;

/* What a model does with the built-in passage, and with TK_RUN_QUESTION. */
typedef struct tk_behaviour {
    tk_passage_score passage;
    const char *answer; /* its start; NULL if the model was not asked */
    bool answer_ends;
} tk_behaviour;

struct tk_plan {
    const tk_model *model;
    tk_header *keys; /* of the output; it has no tensors */
    tk_step *steps;
    size_t step_count;
    size_t shard_count; /* 1 unless the output is split */

    /* Called when the steps' types have been sampled, and with `final` when they are certain. It
     * may refuse. With `final` it may not change the size of the keys. */
    bool (*conclude)(tk_plan *plan, bool final, tk_report *report);
    tk_type target;           /* the type that was asked for */
    const struct tk_mix *mix; /* and the mix whose main type that is, if any */
    bool keeps_file_type;     /* general.file_type has been set on purpose */

    /* What planners tell the run. */
    tk_preparation preparation;
    tk_side_file side_file;
    bool keeps_split;          /* each tensor stays in its input's shard */
    bool has_runtime;          /* the output is for one runtime, so warn of no others */
    uint64_t most_bytes;       /* of the output; 0 for no limit */
    tk_label job;              /* from tk_plan_mark_job, or empty */
    bool unlisted_all_weights; /* dropping tensors has emptied the list of folded weights */
    bool allows_errors;
    bool has_warnings; /* from planning; a strict run refuses them */
    double survival;   /* with adapters: the share of their updates that the types keep, or NaN */

    /* Set by tk_plan_run. */
    const char **paths; /* one per shard; NULL for a shard that is left to another run */
    uint64_t size;      /* of all that was, or would be, written */
    /* Of a lossy or calibrated run, where the model could be run: the source, and the result. */
    tk_behaviour before, after;

    tk_buffer step_buffer; /* holds `steps` */
    tk_buffer inputs;      /* const char *: paths that the output must not replace */
    tk_buffer adapters;    /* const tk_model *: those that are merged */
    tk_buffer rotations;   /* tk_rotation *: those whose signs the steps use */
    tk_arena arena;        /* for whatever must last as long as the plan */
};

/* Appends a step that copies `source`, and returns it. Pointers to earlier steps become invalid. To
 * drop or reorder steps, change the array and `step_count` in place. */
tk_step *tk_plan_add(tk_plan *plan, const tk_tensor *source, tk_report *report);

/* Names another input, so that the output never replaces it. */
bool tk_plan_protect(tk_plan *plan, const char *path, tk_report *report);
bool tk_plan_protect_model(tk_plan *plan, const tk_model *model, tk_report *report);

/* Gives the plan a rotation whose signs its steps borrow, and returns it. On failure, or for
 * NULL, it returns NULL and has freed the rotation. */
tk_rotation *tk_plan_adopt(tk_plan *plan, tk_rotation *rotation, tk_report *report);

/* Puts each tensor in the shard that its source is in; one from elsewhere follows its neighbour. */
void tk_plan_keep_split(tk_plan *plan);

/* The keys and all tensors as now planned. Free it before the plan. */
tk_header *tk_plan_header(const tk_plan *plan, tk_report *report);

/* tk_network_read for that header. The network reads each step's source, with any adapters merged;
 * or, where the step converts, its entry in `results`, if those are given. */
tk_network *tk_plan_network(const tk_plan *plan, const tk_header *planned, const tk_tensor *results,
                            tk_report *report);

/* The tensor that a step makes. */
tk_tensor tk_step_result(const tk_step *step);

bool tk_step_rotates(const tk_step *step);

/* Whether the result has another type than the source, or other weights. */
bool tk_step_converts(const tk_step *step);

/* Whether the step's source is from another model than the plan's. */
bool tk_step_is_graft(const tk_plan *plan, const tk_step *step);

/* How many weights all its tensors have. */
uint64_t tk_plan_weights(const tk_plan *plan);

/* The sum over all steps that encoded floats. */
tk_loss tk_plan_loss(const tk_plan *plan);

#endif
