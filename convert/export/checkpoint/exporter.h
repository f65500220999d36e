/* Exporting a model as a checkpoint's folder, for transformers or MLX.
 *
 * choose.c gives each step of the plan its type and its shard. folder.c writes the config and the
 * tokenizer, with the help of formats/checkpoint/describe/describe.h and mlx.c. weights.c then runs
 * the plan into safetensors files. All goes into a hidden folder, and takes its place only when it
 * is complete. */
#ifndef TK_CONVERT_EXPORT_CHECKPOINT_EXPORTER_H
#define TK_CONVERT_EXPORT_CHECKPOINT_EXPORTER_H

#include "convert/export/export.h"
#include "convert/plan/planner.h"
#include "core/io/staging.h"
#include "formats/archive.h"
#include "formats/checkpoint/describe/describe.h"

/* In the metadata of the weights' files, so that an export knows its own. */
#define TK_PRODUCER_KEY "producer"
#define TK_PRODUCER "ternkit"

typedef struct tk_folder_export {
    tk_plan *plan;
    tk_checkpoint_options options;
    tk_report *report;
    tk_arena *arena; /* the plan's */

    const tk_rotation *rotation;
    bool stays_folded;    /* MLX is to apply the rotation */
    tk_rope_tensors rope; /* the config describes them, and no array has them */
    tk_header *planned;   /* the header that the chosen steps make */
    tk_hyperparameters model;
    const tk_model_class *class;

    tk_staging staging;
    const char *saved[10]; /* the names of the small files so far */
    size_t saved_count;
    tk_archive *archives; /* one for each shard */
} tk_folder_export;

/* Chooses the steps, their types and their shards, and fills the fields about the model. */
bool tk_choose_for_folder(tk_folder_export *e);

/* Replaces the experts' steps by those of the arrays that tk_model_class.alternates_experts
 * describes. The gates' step then makes the ups too. */
bool tk_alternate_experts(tk_folder_export *e, const tk_hyperparameters *model, tk_report *report);

/* Turns a config for transformers into one for mlx-lm. It fails if mlx-lm would compute something
 * else. */
bool tk_describe_for_mlx(const tk_folder_export *e, json_t **config);

/* Writes the safetensors files into the staging folder. */
bool tk_write_folder_weights(tk_folder_export *e, const tk_write_options *options, tk_work *work);

/* What comes before every name in the files. */
static inline const char *tk_folder_prefix(const tk_folder_export *e)
{
    return e->options.for_mlx && e->class->is_nested_in_mlx ? "language_model." : "";
}

static inline bool tk_stays_folded(const tk_folder_export *e, const tk_step *step)
{
    return e->stays_folded && !tk_step_rotates(step) && tk_rotation_lists(e->rotation, step->name);
}

#endif
