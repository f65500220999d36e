/* The internal part of ternkit/core/output.h. */
#ifndef TK_CORE_OUTPUT_INTERNAL_H
#define TK_CORE_OUTPUT_INTERNAL_H

#include "core/memory.h"
#include "ternkit/core/output.h"

/* Closes a finished output under a hidden name, so that a set may have more files than can be open
 * at once. It is committed or discarded like any other. */
bool tk_output_park(tk_output *output, tk_report *report);

/* Reads back what has been written. Threads may share the output. */
bool tk_output_read(const tk_output *output, uint64_t offset, void *bytes, size_t size,
                    tk_report *report);

#endif
