/* Packing what the search found for the IQ2 and IQ3 types. iq.c has their layouts. */
#include "quant/codec/kernels.h"

#include "core/bytes.h"
#include "quant/search/grids.h"

#include <assert.h>
#include <stdlib.h>

enum { RUNS = TK_MAX_GROUP / TK_RUN, RUNS_IN_GROUP = 4, GROUPS = RUNS / RUNS_IN_GROUP };

/* The fields of one block. */
typedef struct fields {
    unsigned indices[2 * RUNS]; /* one for each point */
    uint8_t signs[RUNS];
    uint8_t scales[TK_MOST_SLICES];
} fields;

/* The points are in rising order, and there is a power of two of them. */
static unsigned index_of(const tk_codebook *book, unsigned point)
{
    unsigned index = 0;
    for (unsigned step = book->count / 2; step > 0; step /= 2)
        index += book->points[index + step] <= point ? step : 0;
    assert(book->points[index] == point);
    return index;
}

static void find_fields(const tk_grid *g, const tk_codes *codes, size_t block, fields *f)
{
    const tk_codebook *book = g->codebook;
    const int8_t *values = (const int8_t *)codes->q + block * TK_MAX_GROUP;
    size_t slices = TK_MAX_GROUP / g->slice;
    uint8_t code_of[INT8_MAX + 2] = {0};
    for (size_t code = 0; code < TK_COUNT(book->levels); code++)
        code_of[book->levels[code]] = (uint8_t)code;
    *f = (fields){0};
    for (size_t first = 0; first < TK_MAX_GROUP; first += book->length) {
        unsigned point = 0;
        for (unsigned j = 0; j < book->length; j++)
            point |= (unsigned)code_of[abs(values[first + j])] << j * (16 / book->length);
        f->indices[first / book->length] = index_of(book, point);
    }
    for (size_t j = 0; j < TK_MAX_GROUP; j++)
        f->signs[j / TK_RUN] |= (uint8_t)((values[j] < 0) << j % TK_RUN);
    for (size_t i = 0; i < slices; i++)
        f->scales[i] = (uint8_t)(codes->s[block * slices + i] / 2);
}

/* Packs `bits` bits of each index, from bit `shift` up, into bytes that are zeros. */
static void put_indices(const fields *f, size_t count, unsigned shift, unsigned bits, uint8_t *out)
{
    for (size_t i = 0; i < count; i++)
        out[i * bits / 8] |= (uint8_t)(f->indices[i] >> shift << i * bits % 8);
}

static void put_nibbles(const fields *f, size_t count, uint8_t *out)
{
    for (size_t i = 0; i < count; i += 2)
        out[i / 2] = (uint8_t)(f->scales[i] | f->scales[i + 1] << 4);
}

static uint32_t signs_and_scale(const fields *f, size_t group)
{
    uint32_t word = (uint32_t)f->scales[group] << 28;
    for (size_t i = 0; i < RUNS_IN_GROUP; i++)
        word |= (f->signs[RUNS_IN_GROUP * group + i] & 127U) << 7 * i;
    return word;
}

static void put_iq2_xxs(const fields *f, uint8_t *out)
{
    for (size_t run = 0; run < RUNS; run++)
        out[2 + run / RUNS_IN_GROUP * 8 + run % RUNS_IN_GROUP] = (uint8_t)f->indices[run];
    for (size_t group = 0; group < GROUPS; group++)
        tk_store32(out + 6 + 8 * group, signs_and_scale(f, group));
}

static void put_iq2_xs(const fields *f, uint8_t *out)
{
    for (size_t run = 0; run < RUNS; run++)
        tk_store16(out + 2 + 2 * run, (uint16_t)(f->indices[run] | (f->signs[run] & 127U) << 9));
    put_nibbles(f, 2 * GROUPS, out + 66);
}

static void put_iq2_s(const fields *f, uint8_t *out)
{
    put_indices(f, RUNS, 0, 8, out + 2);
    memcpy(out + 34, f->signs, RUNS);
    put_indices(f, RUNS, 8, 2, out + 66);
    put_nibbles(f, 2 * GROUPS, out + 74);
}

static void put_iq3_xxs(const fields *f, uint8_t *out)
{
    put_indices(f, 2 * RUNS, 0, 8, out + 2);
    for (size_t group = 0; group < GROUPS; group++)
        tk_store32(out + 66 + 4 * group, signs_and_scale(f, group));
}

static void put_iq3_s(const fields *f, uint8_t *out)
{
    put_indices(f, 2 * RUNS, 0, 8, out + 2);
    put_indices(f, 2 * RUNS, 8, 1, out + 66);
    memcpy(out + 74, f->signs, RUNS);
    put_nibbles(f, GROUPS, out + 106);
}

static void store_blocks(tk_type type, void (*put)(const fields *, uint8_t *),
                         const tk_codes *codes, size_t blocks, uint8_t *out)
{
    size_t size = tk_type_about(type)->bytes;
    memset(out, 0, blocks * size);
    for (size_t block = 0; block < blocks; block++, out += size) {
        fields f;
        find_fields(tk_grid_of(type), codes, block, &f);
        tk_store16(out, codes->d[block]);
        put(&f, out);
    }
}

#define STORE(name, type)                                                                          \
    static void store_##name(const tk_codes *codes, size_t blocks, uint8_t *out)                   \
    {                                                                                              \
        store_blocks(type, put_##name, codes, blocks, out);                                        \
    }

STORE(iq2_xxs, TK_IQ2_XXS)
STORE(iq2_xs, TK_IQ2_XS)
STORE(iq2_s, TK_IQ2_S)
STORE(iq3_xxs, TK_IQ3_XXS)
STORE(iq3_s, TK_IQ3_S)

void tk_codecs_add_iq_stores(tk_codecs *codecs)
{
    codecs->store[TK_IQ2_XXS] = store_iq2_xxs;
    codecs->store[TK_IQ2_XS] = store_iq2_xs;
    codecs->store[TK_IQ2_S] = store_iq2_s;
    codecs->store[TK_IQ3_XXS] = store_iq3_xxs;
    codecs->store[TK_IQ3_S] = store_iq3_s;
}
