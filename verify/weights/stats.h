/* Statistics of a tensor's weights: what gguf-inspect --stats lists, and what the checks for damage
 * need. */
#ifndef TK_VERIFY_WEIGHTS_STATS_H
#define TK_VERIFY_WEIGHTS_STATS_H

#include "quant/source.h"

typedef struct tk_stats {
    bool was_read; /* false if the type has neither a decoder nor scales that can be read */

    /* Low-bit types: how many weights have each level, from -1 to +2. */
    uint64_t levels[4];

    /* Types with fp16 scales: the range of the finite ones. */
    bool has_scales;
    float scale_min, scale_max;

    /* Over the finite values. Float types have these figures, and with TK_STATS_VALUES so do all
     * types that can be decoded, except the low-bit ones. */
    bool has_values;
    float largest;  /* magnitude */
    double squares; /* their sum */

    /* NaN and infinite scales if the type has scales, else such values. */
    uint64_t non_finite;
    uint64_t first_non_finite; /* the index of a weight */

    /* Bytes in stretches of 4 KiB or more that are all zero, and the first one's offset. */
    uint64_t zeroed;
    uint64_t first_zeroed;

    uint64_t idle;     /* of the non-finite scales, those whose levels are all 0 */
    bool has_torn_row; /* a stretch of zeros starts or ends well inside a row */
} tk_stats;

/* Whether quantized types have only their scales read, or are decoded too. */
typedef enum tk_stats_depth { TK_STATS_QUICK, TK_STATS_VALUES } tk_stats_depth;

bool tk_tensor_stats(tk_sweep *sweep, const tk_tensor *tensor, tk_stats_depth depth,
                     tk_stats *stats, tk_report *report);

/* The value from which tk_stats_scan and tk_stats_add start. */
extern const tk_stats tk_empty_stats;

/* For a caller that reads the chunks anyway. Adds just what tk_check_damage needs, at nearly no
 * cost: runs of zeros, whether any weight is not zero and, if `finds_non_finite`, NaN and infinity.
 */
void tk_stats_scan(tk_stats *stats, const tk_chunk *chunk, bool finds_non_finite);

void tk_stats_add(tk_stats *stats, const tk_stats *part);

#endif
