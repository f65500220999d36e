/* The one way to write a file: make a plan, change it, and run it.
 *
 * A new plan copies its model. Planners (convert/quantize.h, convert/fold.h...) change its keys
 * and its steps, and tk_plan_run does the work, in chunks, on all threads, in constant memory.
 * Each planner goes by the plan as it stands, so two in one plan do what two runs would, except
 * that the weights are rounded only once. */
#ifndef TK_CONVERT_PLAN_H
#define TK_CONVERT_PLAN_H

#include <ternkit/core/work.h>
#include <ternkit/gguf/model.h>
#include <ternkit/hadamard/rotation.h>
#include <ternkit/quant/codec.h>

TK_BEGIN_API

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
    tk_basis unfold; /* the plain basis skips that stage */
    tk_basis fold;
    tk_encoding encoding;
    /* Replaces `encoding` if the tensor does not fit, and is no smaller. Without one (TK_UNKNOWN)
     * the conversion is refused. */
    tk_encoding fallback;
    const tk_layout *layout;
    const float *importance; /* NULL, or dims[0] factors for each plane */
    uint32_t shard;          /* never less than that of the step before */

    tk_reason reason;
    tk_loss loss; /* of the encoding, once run; from a sample in a dry run */

    /* The library's own. */
    bool is_typed;                /* a planner has chosen `encoding` since the basis last changed */
    const tk_basis *source_basis; /* NULL where only the input's keys speak for it */
    bool clears_scales;           /* of groups of zeros, where they are not finite */
    uint64_t cleared;             /* how many, once run */
    const tk_tensor *unmerged;    /* what `source` was before adapters were added to it, or NULL */
    bool is_calibrated;           /* so that its loss says nothing of its worth */
    const tk_tensor *made;        /* its result as plain rows, if that has been made beforehand */
} tk_step;

typedef struct tk_plan tk_plan;

struct tk_plan {
    const tk_model *model;
    tk_header *keys; /* of the output; it has no tensors */
    tk_step *steps;
    size_t step_count;
    size_t shard_count; /* 1 unless the output is split */

    /* Called when the steps' types have been sampled, and with `final` when they are certain. It
     * may refuse. With `final` it may not change the size of the keys. */
    bool (*conclude)(tk_plan *plan, bool final, tk_report *report);
    tk_type target;       /* these two are for `conclude` */
    bool keeps_file_type; /* general.file_type has been set on purpose */

    /* Set by tk_plan_run. */
    const char **paths; /* one per shard; NULL for a shard that is left to another run */
    uint64_t size;      /* of all that was, or would be, written */
};

/* Fails unless the model passes tk_model_check_data. The model must outlive the plan. */
tk_plan *tk_plan_new(const tk_model *model, tk_report *report);
void tk_plan_free(tk_plan *plan);

/* Appends a step that copies `source`, and returns it. Pointers to earlier steps die. To drop or
 * reorder steps, change the array and `step_count` in place. */
tk_step *tk_plan_add(tk_plan *plan, const tk_tensor *source, tk_report *report);

/* Turns into warnings the errors that may be meant: zeros in a pruned model, faults that the input
 * had, or a result that talks nonsense until it is trained. Call it before the planners. */
void tk_plan_allow_errors(tk_plan *plan);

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

/* The tensor that a step makes. */
tk_tensor tk_step_result(const tk_step *step);
bool tk_step_rotates(const tk_step *step);
bool tk_step_converts(const tk_step *step);

/* Whether its source is from another model than the plan's. */
bool tk_step_is_graft(const tk_plan *plan, const tk_step *step);

/* Over all steps that encoded floats. */
tk_loss tk_plan_loss(const tk_plan *plan);

/* Whether every value is carried over unchanged. A rotation rounds, so it never is. */
bool tk_plan_is_exact(const tk_plan *plan);

typedef struct tk_write_options {
    bool replace;
    bool no_sync;
    bool dry_run;      /* check, sample and estimate, but create nothing */
    size_t only_shard; /* from 1, to write just that one; 0 for all */
    bool strict;       /* write nothing if planning or running this plan gave a warning */
} tk_write_options;

/* Writes the file at `path`, or shards named after it. After a failure nothing has changed on
 * disk. `options` may be NULL. */
bool tk_plan_run(tk_plan *plan, const char *path, const tk_write_options *options, tk_work *work,
                 tk_report *report);

TK_END_API

#endif
