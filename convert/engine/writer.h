/* One engine runs every plan. A writer is a file format's side of that: where the bytes go, and
 * what lies around them. */
#ifndef TK_CONVERT_ENGINE_WRITER_H
#define TK_CONVERT_ENGINE_WRITER_H

#include "convert/engine/step.h"
#include "core/io/output.h"
#include "core/memory.h"

/* One output file, and the steps that make its tensors. */
typedef struct tk_target {
    size_t number; /* among those of this run */
    size_t shard;
    tk_step *first, *end;
    const char *path;
    uint64_t size;
    uint64_t data_position, alignment; /* for the writer's use */
    tk_output *output;
} tk_target;

typedef struct tk_writer tk_writer;

struct tk_writer {
    /* The path of shard `number`, from 1, of several. */
    const char *(*name_shard)(tk_writer *writer, tk_arena *arena, const char *path, unsigned number,
                              unsigned count, tk_report *report);
    /* Sets the target's size. It is called once, before any file exists. */
    bool (*lay_out)(tk_writer *writer, tk_target *target, tk_report *report);
    /* Called for each step in turn. The steps before it are final; this one may yet fall back. */
    tk_sink (*place)(tk_writer *writer, const tk_target *target, const tk_step *step);
    /* Writes all else, once every step of the run is final, and corrects the size. */
    bool (*finish)(tk_writer *writer, tk_target *target, tk_report *report);
    /* May be NULL. Called before that, with every tensor written; it may refuse the result. */
    bool (*judge)(tk_writer *writer, const tk_target *targets, size_t count, tk_work *work,
                  tk_report *report);
};

/* tk_plan_run, into the writer's format. */
bool tk_plan_write(tk_plan *plan, tk_writer *writer, const char *path,
                   const tk_write_options *options, tk_work *work, tk_report *report);

#endif
