/* The internal part of ternkit/verify/stats.h: statistics of chunks that are being read anyway. */
#ifndef TK_VERIFY_STATS_INTERNAL_H
#define TK_VERIFY_STATS_INTERNAL_H

#include "ternkit/verify/stats.h"

/* Those of no weights. */
extern const tk_stats tk_empty_stats;

/* Adds just what tk_check_damage needs, at nearly no cost: stretches of zeros, whether any weight
 * is not zero and, if it `finds_non_finite`, NaN and infinity. */
void tk_stats_scan(tk_stats *stats, const tk_chunk *chunk, bool finds_non_finite);

void tk_stats_add(tk_stats *stats, const tk_stats *part);

#endif
