/* A step as a list of operations on rows, and the running of that list on one chunk. */
#ifndef TK_CONVERT_ENGINE_OPERATIONS_H
#define TK_CONVERT_ENGINE_OPERATIONS_H

#include "convert/plan/plan.h"
#include "core/memory.h"
#include "quant/source.h"
#include "verify/weights/stats.h"

/* What the operations have counted. */
typedef struct tk_tally {
    tk_loss loss;
    uint64_t weights;

    tk_misfits blocks;
    uint64_t rows, first_row; /* the rows that do not fit, and the first of them */
    uint64_t cleared;         /* scales that were set to zero */
    double magnitudes;        /* the sum of |weight|, for absmean */
} tk_tally;

bool tk_tally_has_misfits(const tk_tally *tally);

/* One thread's scratch space, and its tally. */
typedef struct tk_worker {
    tk_buffer floats, encoded, result;
    tk_tally tally;
    tk_stats source;  /* of the chunks that it has read */
    char padding[64]; /* against false sharing */
} tk_worker;

typedef struct tk_tile tk_tile;
typedef bool tk_operation(tk_tile *tile, tk_report *report);

enum { TK_MAX_OPERATIONS = 8 };

typedef struct tk_operations {
    const tk_step *step;
    tk_operation *list[TK_MAX_OPERATIONS]; /* if it is empty, the bytes are copied */
    size_t count;
    size_t unit;      /* a chunk must hold a multiple of this many weights */
    size_t tile;      /* in weights; 0 if no floats are made, and a chunk is one tile */
    bool judges_rows; /* each row must fit the levels */
    bool stops_at_misfit;
    float mean; /* of |weight| over the whole tensor, for absmean */
} tk_operations;

/* Lists the operations of a step, or fails if the step cannot be done. With `measures`, the list
 * sums the magnitudes of the weights that the step would encode, and makes no bytes. */
bool tk_list_operations(const tk_step *step, bool measures, tk_operations *operations,
                        tk_report *report);

/* The result's bytes for a chunk of the source, which last until the worker's next use. They are
 * unusable if the tally has misfits. */
const void *tk_run_operations(const tk_operations *operations, tk_worker *worker,
                              const tk_chunk *chunk, tk_report *report);

#endif
