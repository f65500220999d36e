/* The file in which a calibration keeps all that grows with the text or the model's depth, and from
 * which it resumes. It is for one machine and one version, so numbers are as they lie in memory.
 *
 * Each finished part of the file has a seal: a digest of its bytes, and of what is noted about
 * them. A part whose seal does not hold is made again, whether it was never finished or has been
 * damaged since. So no order of writes matters, and a crash at any moment loses only unsealed work.
 */
#ifndef TK_CONVERT_CALIBRATE_STATE_H
#define TK_CONVERT_CALIBRATE_STATE_H

#include "core/system/system.h"
#include "gguf/provider.h"
#include "quant/codec/codec.h"

/* At the start of the file. */
typedef struct tk_state_record {
    char magic[24];
    uint64_t job; /* a digest of all that decides the result */
} tk_state_record;

typedef struct tk_seal {
    uint64_t digest; /* 0 until the part has been sealed */
    tk_loss loss;    /* of a tensor */
    uint64_t count;  /* of a tensor, its experts with the plain fit; of the streams, their layer */
} tk_seal;

/* Where a part lies, and where its seal does. */
typedef struct tk_state_part {
    uint64_t offset, size, seal;
} tk_state_part;

typedef struct tk_state {
    tk_provider provider; /* for a tensor whose `position` is in this file */
    const char *path;     /* NULL until it is open */
    tk_handle file;
    uint64_t job;
    bool is_resumed;
    bool no_sync;
} tk_state;

/* Takes up the file of the same job, or else starts afresh. It fails if another run has it, or if
 * its disk lacks room for `size` bytes and `more` beside them. */
bool tk_state_open(tk_state *state, const char *path, uint64_t job, uint64_t size, uint64_t more,
                   tk_report *report);

bool tk_state_read(const tk_state *state, uint64_t offset, void *bytes, size_t size,
                   tk_report *report);
bool tk_state_write(const tk_state *state, uint64_t offset, const void *bytes, size_t size,
                    tk_report *report);

/* Seals a part as it now is. The seal's own digest is ignored. */
bool tk_state_seal(const tk_state *state, tk_state_part part, tk_seal seal, tk_report *report);

/* Reads a part's seal, and then whether that holds. These fail only if the file cannot be read. */
bool tk_state_read_seal(const tk_state *state, uint64_t offset, tk_seal *seal, tk_report *report);
bool tk_state_test(const tk_state *state, tk_state_part part, tk_seal seal, bool *holds,
                   tk_report *report);

bool tk_state_sync(const tk_state *state, tk_report *report);

void tk_state_close(tk_state *state, bool keeps);

#endif
