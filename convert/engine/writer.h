/* The interface between the engine (run.c), which runs every plan, and a file format. The engine
 * makes the tensors' bytes and owns the files. A writer says where the bytes go, and writes
 * whatever lies around them. In one run the engine calls:
 *
 *     name_shard   for each file, if there are several
 *     lay_out      for each file, before any exists, so that the disk's space can be checked
 *     place        for each step in order, and sends the step's bytes to the sink that it returns
 *     judge        once, when every tensor is written
 *     finish       for each file
 *
 * A dry run ends after lay_out. A writer with state embeds tk_writer as its first member. */
#ifndef TK_CONVERT_ENGINE_WRITER_H
#define TK_CONVERT_ENGINE_WRITER_H

#include "convert/engine/step.h"
#include "core/io/output.h"
#include "core/memory.h"

/* One output file, and the steps that make its tensors. */
typedef struct tk_target {
    size_t number; /* among the files of this run, from 0 */
    size_t shard;
    tk_step *first, *end;
    const char *path;
    uint64_t size;
    uint64_t data_position, alignment; /* for the writer's use */
    tk_output *output;
} tk_target;

typedef struct tk_writer tk_writer;

struct tk_writer {
    /* Returns the path of shard `number` of `count`, which starts at 1. */
    const char *(*name_shard)(tk_writer *writer, tk_arena *arena, const char *path, unsigned number,
                              unsigned count, tk_report *report);
    /* Sets the target's size. */
    bool (*lay_out)(tk_writer *writer, tk_target *target, tk_report *report);
    /* The steps before this one are final, but this one may still fall back to a larger type, and
     * is then written again through the same sink. */
    tk_sink (*place)(tk_writer *writer, const tk_target *target, const tk_step *step);
    /* Writes everything but the tensors, and corrects the target's size. Every step is final by
     * now. */
    bool (*finish)(tk_writer *writer, tk_target *target, tk_report *report);
    /* May be NULL. It can read the tensors back, and refuse the result. */
    bool (*judge)(tk_writer *writer, const tk_target *targets, size_t count, tk_work *work,
                  tk_report *report);
};

/* As tk_plan_run, but in the writer's format. */
bool tk_plan_write(tk_plan *plan, tk_writer *writer, const char *path,
                   const tk_write_options *options, tk_work *work, tk_report *report);

#endif
