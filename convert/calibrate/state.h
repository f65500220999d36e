/* The file in which a calibration keeps all that grows with the text or the model's depth, and from
 * which it resumes. It is for one machine and one version, so numbers are as they lie in memory. */
#ifndef TK_CONVERT_CALIBRATE_STATE_H
#define TK_CONVERT_CALIBRATE_STATE_H

#include "core/system.h"
#include "gguf/provider.h"

/* At the start of the file. */
typedef struct tk_state_record {
    char magic[24];
    uint64_t job;  /* a digest of all that decides the result */
    uint64_t done; /* how many steps: the start, and then each layer */
    uint64_t plain_experts;
} tk_state_record;

typedef struct tk_state {
    tk_provider provider; /* for a tensor whose `position` is in this file */
    const char *path;     /* NULL until it is open */
    tk_handle file;
    tk_state_record record;
    bool no_sync;
} tk_state;

/* Takes up the file of the same job, or else starts afresh. It waits while another run has it. */
bool tk_state_open(tk_state *state, const char *path, uint64_t job, uint64_t size,
                   tk_report *report);

bool tk_state_read(const tk_state *state, uint64_t offset, void *bytes, size_t size,
                   tk_report *report);
bool tk_state_write(const tk_state *state, uint64_t offset, const void *bytes, size_t size,
                    tk_report *report);

/* Counts a step as done, once all that it wrote is on the disk. */
bool tk_state_commit(tk_state *state, tk_report *report);

void tk_state_close(tk_state *state, bool keeps);

#endif
