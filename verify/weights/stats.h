/* What one reading of a tensor's weights shows. */
#ifndef TK_VERIFY_WEIGHTS_STATS_H
#define TK_VERIFY_WEIGHTS_STATS_H

#include "quant/source.h"

typedef struct tk_stats {
    bool was_read; /* false for a type of which nothing can be told */

    /* Low-bit types: how many weights have each level, from -1 to +2. */
    uint64_t levels[4];

    /* Types with fp16 scales: the range of the finite ones. */
    bool has_scales;
    float scale_min, scale_max;

    /* Float types, and with TK_STATS_VALUES all that decode but the low-bit: of the finite values.
     */
    bool has_values;
    float largest; /* magnitude */
    double squares;

    /* NaN and infinite scales if the type has scales, else such values. */
    uint64_t non_finite;
    uint64_t first_non_finite; /* a weight's number */

    /* Bytes in stretches of 4 KiB or more that are all zero, and the first one's offset. */
    uint64_t zeroed;
    uint64_t first_zeroed;

    uint64_t idle;     /* of the non-finite scales, those whose levels are all 0 */
    bool has_torn_row; /* a stretch of zeros starts or ends well inside a row */
} tk_stats;

typedef enum tk_stats_depth { TK_STATS_QUICK, TK_STATS_VALUES } tk_stats_depth;

bool tk_tensor_stats(tk_sweep *sweep, const tk_tensor *tensor, tk_stats_depth depth,
                     tk_stats *stats, tk_report *report);

/* Those of no weights. */
extern const tk_stats tk_empty_stats;

/* Adds just what tk_check_damage needs, at nearly no cost: stretches of zeros, whether any weight
 * is not zero and, if it `finds_non_finite`, NaN and infinity. */
void tk_stats_scan(tk_stats *stats, const tk_chunk *chunk, bool finds_non_finite);

void tk_stats_add(tk_stats *stats, const tk_stats *part);

#endif
