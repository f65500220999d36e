/* Experts in MXFP4, whose codes and exponents carry over as they are. Only their places differ: a
 * checkpoint has neighbours in one byte and the exponents apart, and GGUF has weights 16 apart in
 * one byte, after their exponent. */
#include "formats/checkpoint/weights/matrix.h"

#include "core/bytes.h"

#include <inttypes.h>

enum { GROUP = 32, CODE_BYTES = GROUP / 2, BLOCKS = 1024 };

static bool read_rows(tk_stored_matrix *m, uint64_t first, size_t count, void *rows,
                      tk_report *report)
{
    uint8_t codes[BLOCKS][CODE_BYTES], exponents[BLOCKS], *out = rows;
    uint64_t in_row = m->extent.width / GROUP, end = (first + count) * in_row;
    for (uint64_t at = first * in_row; at < end; at += BLOCKS) {
        size_t part = tk_min(end - at, BLOCKS);
        if (!tk_file_read(m->weights.file, m->weights.position + at * CODE_BYTES, codes,
                          part * CODE_BYTES, report) ||
            !tk_file_read(m->scales.file, m->scales.position + at, exponents, part, report))
            return false;
        for (size_t i = 0; i < part; i++, out += 1 + CODE_BYTES) {
            out[0] = exponents[i];
            tk_spread_nibbles(codes[i], out + 1);
        }
    }
    return true;
}

bool tk_matrix_open_mxfp4(tk_checkpoint *c, const char *name, tk_stored_matrix *m)
{
    tk_extent e = m->extent;
    if (e.width % GROUP != 0)
        return TK_FAIL(
            c->report, "checkpoint.shape", tk_at_tensor(name),
            "The config calls for rows of %" PRIu64
            " weights in %s, which are no whole blocks of MXFP4. Get the two from one place.",
            e.width, name);
    const tk_stored *scales =
        tk_require_array(c, name, "_scales", "U8", (tk_extent){e.planes, e.rows, e.width / GROUP});
    tk_stored *codes = scales ? tk_checkpoint_find(c, name, "_blocks") : NULL;
    if (codes && codes->rank == 4 && codes->shape[3] == CODE_BYTES)
        codes->shape[--codes->rank - 1] *= CODE_BYTES;
    if (!codes ||
        !tk_require_array(c, name, "_blocks", "U8", (tk_extent){e.planes, e.rows, e.width / 2}))
        return false;
    *m = (tk_stored_matrix){read_rows, TK_MXFP4, e, .weights = codes->region, scales->region};
    return true;
}
