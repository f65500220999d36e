/* Unaligned loads and stores, and small arithmetic on sizes. */
#ifndef TK_CORE_BYTES_H
#define TK_CORE_BYTES_H

#include "ternkit/core/api.h"

#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && sizeof(size_t) == 8,
               "ternkit needs a 64-bit little-endian host");

#define TK_COUNT(array) (sizeof(array) / sizeof((array)[0]))

static inline uint16_t tk_load16(const void *from)
{
    uint16_t value;
    memcpy(&value, from, sizeof value);
    return value;
}

static inline uint32_t tk_load32(const void *from)
{
    uint32_t value;
    memcpy(&value, from, sizeof value);
    return value;
}

static inline uint64_t tk_load64(const void *from)
{
    uint64_t value;
    memcpy(&value, from, sizeof value);
    return value;
}

static inline void tk_store16(void *to, uint16_t value)
{
    memcpy(to, &value, sizeof value);
}

static inline void tk_store32(void *to, uint32_t value)
{
    memcpy(to, &value, sizeof value);
}

static inline void tk_store64(void *to, uint64_t value)
{
    memcpy(to, &value, sizeof value);
}

/* Reverses the bytes of each of `count` words of `width` bytes. */
static inline void tk_swap_words(uint8_t *words, size_t count, size_t width)
{
    for (size_t i = 0; i < count; i++, words += width) {
        for (size_t low = 0, high = width - 1; low < high; low++, high--) {
            uint8_t byte = words[low];
            words[low] = words[high];
            words[high] = byte;
        }
    }
}

static inline uint64_t tk_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t tk_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline uint64_t tk_divide_up(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) / unit;
}

static inline uint64_t tk_round_up(uint64_t value, uint64_t unit)
{
    return tk_divide_up(value, unit) * unit;
}

static inline bool tk_is_power_of_two(uint64_t value)
{
    return value != 0 && (value & (value - 1)) == 0;
}

/* SplitMix64. Seeded signs come from it, so its sequence must never change. */
static inline uint64_t tk_random(uint64_t *state)
{
    uint64_t z = *state += 0x9E3779B97F4A7C15U;
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9U;
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBU;
    return z ^ (z >> 31);
}

#endif
