/* The weights1 digest, as docs/compare.md defines it. People store it, so any change to what is
 * hashed needs a new name. */
#include "verify/digest/hashing.h"

#include "core/bytes.h"
#include "core/compute/cpu.h"
#include "hadamard/rotation.h"
#include "quant/source.h"
#include "verify/digest/canonical.h"

#include <inttypes.h>
#include <stdlib.h>
#include <xxhash.h>

enum { STORED_BLOCKS_AT_ONCE = 1 << 12 };

typedef XXH128_canonical_t hash;
typedef XXH128_hash_t hash_function(const void *bytes, size_t size);

typedef struct named_hash {
    const char *name;
    hash hash;
} named_hash;

typedef struct job {
    const tk_rotation *rotation;
    tk_sweep *sweep;
    tk_work *work;
    XXH3_state_t *state;
    hash_function *xxh3;
    tk_buffer scratch;
    XXH128_hash_t sums[TK_MAX_THREADS];
} job;

/* Whether a type is hashed by its decoded values, and not by its bytes. The list is frozen, unlike
 * tk_can_decode, so that a new decoder changes no digest. */
static bool counts_by_value(tk_type type)
{
    static const bool listed[TK_TYPE_COUNT] = {
        [TK_F32] = true,    [TK_F16] = true,      [TK_BF16] = true,        [TK_PQ2_0] = true,
        [TK_PTQ1_0] = true, [TK_Q2_0] = true,     [TK_TQ1_0] = true,       [TK_TQ2_0] = true,
        [TK_Q1_0] = true,   [TK_Q2_0_OXI] = true, [TK_Q2_0_LEGACY] = true, [TK_Q8_0] = true,
        [TK_Q4_0] = true,   [TK_Q4_1] = true,     [TK_Q5_0] = true,        [TK_Q5_1] = true,
        [TK_Q2_K] = true,   [TK_Q3_K] = true,     [TK_Q4_K] = true,        [TK_Q5_K] = true,
        [TK_Q6_K] = true,   [TK_IQ4_NL] = true,   [TK_IQ4_XS] = true,      [TK_MXFP4] = true,
    };
    return listed[type];
}

static void put_number(XXH3_state_t *state, uint64_t number)
{
    XXH3_128bits_update(state, &number, sizeof number);
}

static hash finish(XXH3_state_t *state)
{
    hash result;
    XXH128_canonicalFromHash(&result, XXH3_128bits_digest(state));
    XXH3_128bits_reset(state);
    return result;
}

static void xor_into(XXH128_hash_t *sum, XXH128_hash_t part)
{
    sum->low64 ^= part.low64;
    sum->high64 ^= part.high64;
}

#if defined(__x86_64__) && defined(__ELF__)
/* Only some builds of xxHash have this variant, which uses the widest vectors that the CPU has. */
XXH128_hash_t XXH3_128bits_dispatch(const void *bytes, size_t size) __attribute__((weak));
#endif

static hash_function *fastest_xxh3(void)
{
#if defined(__x86_64__) && defined(__ELF__)
    if (XXH3_128bits_dispatch && (tk_features_in_use() & TK_FEATURE_AVX2))
        return XXH3_128bits_dispatch;
#endif
    return XXH3_128bits;
}

/* A tile's hash covers its number, so the tiles can be combined in any order. */
static bool hash_chunk(void *context, const tk_chunk *chunk, tk_report *report)
{
    (void)report;
    job *j = context;
    tk_type type = chunk->tensor->type;
    const uint8_t *blocks = chunk->blocks;
    size_t tile_bytes = tk_type_size(type, TK_FORM_WEIGHTS);
    XXH128_hash_t sum = {0};
    for (size_t at = 0; at < chunk->count; at += TK_FORM_WEIGHTS) {
        _Alignas(64) tk_form form;
        form.number = (chunk->first + at) / TK_FORM_WEIGHTS;
        size_t size = tk_form_fill(&form, type, blocks + at / TK_FORM_WEIGHTS * tile_bytes,
                                   tk_min(chunk->count - at, TK_FORM_WEIGHTS));
        xor_into(&sum, j->xxh3(&form, size));
    }
    xor_into(&j->sums[chunk->worker], sum);
    return true;
}

static bool put_values(job *j, const tk_tensor *tensor, tk_report *report)
{
    memset(j->sums, 0, sizeof j->sums);
    if (!tk_sweep_tensor(j->sweep, tensor, (tk_chunking){.unit = TK_FORM_WEIGHTS}, hash_chunk, j,
                         report))
        return false;
    for (unsigned worker = 1; worker < tk_sweep_workers(j->sweep); worker++)
        xor_into(&j->sums[0], j->sums[worker]);
    hash values;
    XXH128_canonicalFromHash(&values, j->sums[0]);
    put_number(j->state, 0);
    XXH3_128bits_update(j->state, &values, sizeof values);
    return true;
}

static bool put_stored_bytes(job *j, const tk_tensor *tensor, tk_report *report)
{
    if (tensor->type == TK_UNKNOWN)
        return TK_FAIL(report, "type.undecodable", tk_at_tensor(tensor->name),
                       "%s has type %" PRIu32 ", which ternkit does not know, so its weights have "
                       "no digest." TK_CURE
                       "Use --sha256 or --xxh64, which hash the bytes as they are.",
                       tensor->name, tensor->id);
    size_t step = (size_t)tk_type_about(tensor->type)->bytes * STORED_BLOCKS_AT_ONCE;
    void *bytes = tk_buffer_scratch(&j->scratch, step, report);
    put_number(j->state, tensor->id);
    for (uint64_t at = 0; bytes && at < tensor->size; at += step) {
        size_t size = tk_min(tensor->size - at, step);
        if (!tk_tensor_read(tensor, at, bytes, size, report) ||
            !tk_work_advance(j->work, size, report))
            return false;
        XXH3_128bits_update(j->state, bytes, size);
    }
    return bytes != NULL;
}

static void put_shape(XXH3_state_t *state, const tk_tensor *tensor)
{
    size_t rank = tensor->rank;
    while (rank > 0 && tensor->dims[rank - 1] == 1)
        rank--;
    put_number(state, rank);
    for (size_t i = 0; i < rank; i++)
        put_number(state, tensor->dims[i]);
}

static void put_basis(XXH3_state_t *state, tk_basis basis)
{
    bool permuted = basis.key_heads > 1 && basis.repeats > 1;
    put_number(state, basis.block);
    put_number(state, permuted ? basis.key_heads : 0);
    put_number(state, permuted ? basis.repeats : 0);
    for (size_t i = 0; basis.signs && i < basis.width; i++)
        if (basis.signs[i] < 0)
            put_number(state, i + 1);
    put_number(state, 0);
}

static bool hash_tensor(job *j, const tk_tensor *tensor, named_hash *result, tk_report *report)
{
    put_shape(j->state, tensor);
    if (tensor->count > 0) {
        put_basis(j->state, tk_rotation_basis(j->rotation, tensor));
        if (!(counts_by_value(tensor->type) ? put_values : put_stored_bytes)(j, tensor, report))
            return false;
    }
    *result = (named_hash){tensor->name, finish(j->state)};
    return true;
}

static int by_name(const void *left, const void *right)
{
    const named_hash *a = left, *b = right;
    int order = strcmp(a->name, b->name);
    return order ? order : memcmp(&a->hash, &b->hash, sizeof a->hash);
}

static hash hash_model(XXH3_state_t *state, named_hash *tensors, size_t count)
{
    qsort(tensors, count, sizeof *tensors, by_name);
    for (size_t i = 0; i < count; i++) {
        put_number(state, strlen(tensors[i].name));
        XXH3_128bits_update(state, tensors[i].name, strlen(tensors[i].name));
        XXH3_128bits_update(state, &tensors[i].hash, sizeof tensors[i].hash);
    }
    return finish(state);
}

bool tk_hash_weights(const tk_header *header, tk_digest *whole, tk_digest *tensors, tk_work *work,
                     tk_report *report)
{
    tk_rotation *rotation = tk_rotation_read(header, report);
    named_hash *hashes = tk_alloc(header->tensor_count, sizeof *hashes, report);
    job j = {rotation, tk_sweep_new(work, report), work, XXH3_createState(), fastest_xxh3()};
    if (j.state)
        XXH3_128bits_reset(j.state);
    else
        tk_out_of_memory(report);

    bool ok = rotation && hashes && j.sweep && j.state;
    for (size_t i = 0; ok && i < header->tensor_count; i++) {
        ok = hash_tensor(&j, &header->tensors[i], &hashes[i], report);
        if (tensors)
            tensors[i] = tk_digest_from_bytes(hashes[i].hash.digest, sizeof(hash));
    }
    if (ok && whole) {
        hash model = hash_model(j.state, hashes, header->tensor_count);
        *whole = tk_digest_from_bytes(model.digest, sizeof model);
    }

    XXH3_freeState(j.state);
    tk_buffer_free(&j.scratch);
    tk_sweep_free(j.sweep);
    free(hashes);
    tk_rotation_free(rotation);
    return ok;
}
