/* How fast RoPE turns each pair of a head's values. */
#ifndef TK_MODEL_ROPE_H
#define TK_MODEL_ROPE_H

#include "model/parameters.h"

/* Radians per token, before any tensor of factors divides them. */
double tk_rope_frequency(const tk_rope *rope, uint64_t pair);

/* By default YaRN multiplies the cosines and sines by 1 plus this. */
double tk_yarn_boost(double factor);

#endif
