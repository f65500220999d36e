/* The file OUT.calibration, in which a calibration keeps whatever grows with the text or with the
 * model's depth, and from which it resumes. progress.c has its contents. */
#ifndef TK_CONVERT_CALIBRATE_STATE_H
#define TK_CONVERT_CALIBRATE_STATE_H

#include "core/system/system.h"
#include "gguf/provider.h"
#include "quant/codec/codec.h"

/* At the start of the file. */
typedef struct tk_state_header {
    char magic[24];
    uint64_t job; /* a digest of all that decides the result */
} tk_state_header;

/* Says that a part of the file is finished. */
typedef struct tk_commit {
    uint64_t checksum; /* 0 if the part has never been committed */
    tk_loss loss;      /* for a tensor */
    /* For a tensor, its `plain_experts`; for hidden states, their layer; for the text, its chunks
     * that are written; and for a teacher's guesses, a digest of their text. */
    uint64_t count;
} tk_commit;

typedef struct tk_state_part {
    uint64_t offset, size;
    uint64_t record; /* the offset of its tk_commit */
} tk_state_part;

typedef struct tk_state {
    tk_provider provider; /* for a tensor whose `position` is in this file */
    const char *path;     /* NULL until it is open */
    tk_handle file;
    uint64_t job;
    bool is_resumed;
    bool no_sync;
} tk_state;

/* Opens and locks the file. One of the same job and size is resumed; any other state file is
 * emptied. Fails if another run holds it, or if the disk lacks space for its `size` bytes and for
 * `more` beside them. */
bool tk_state_open(tk_state *state, const char *path, uint64_t job, uint64_t size, uint64_t more,
                   tk_report *report);

bool tk_state_read(const tk_state *state, uint64_t offset, void *bytes, size_t size,
                   tk_report *report);
bool tk_state_write(const tk_state *state, uint64_t offset, const void *bytes, size_t size,
                    tk_report *report);

/* Writes the part's record, with the checksum of the part as it now is. */
bool tk_state_commit(const tk_state *state, tk_state_part part, tk_commit record,
                     tk_report *report);

/* Reads the part's record, and tests its checksum. Fails only if the file cannot be read. */
bool tk_state_verify(const tk_state *state, tk_state_part part, tk_commit *record, bool *is_valid,
                     tk_report *report);

/* Reports that a part has changed since this run wrote or verified it. Returns false. */
bool tk_refuse_changed_state(const tk_state *state, tk_report *report);

bool tk_state_sync(const tk_state *state, tk_report *report);

/* Removes the file, unless it `keeps` it. Does nothing if the file is not open. */
void tk_state_close(tk_state *state, bool keeps);

#endif
