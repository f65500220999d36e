/* Folding and unfolding rows with the fast Walsh-Hadamard transform: log₂(block) stages of
 * butterflies, each of which replaces two values with their sum and their difference. The signs are
 * applied as the kernel loads or stores, so only the reordering of heads needs a pass of its
 * own. */
#include "hadamard/transform.h"

#include "core/bytes.h"
#include "core/system/system.h"
#include "hadamard/kernels.h"

#include <assert.h>
#include <math.h>
#include <string.h>

void tk_transform_scalar(const float *in, const float *before, size_t size, float scale,
                         const float *after, float *out)
{
    for (size_t i = 0; i < size; i++)
        out[i] = before ? in[i] * before[i] : in[i];
    for (size_t distance = 1; distance < size; distance *= 2) {
        for (float *run = out; run < out + size; run += 2 * distance) {
            for (size_t i = 0; i < distance; i++) {
                float a = run[i], b = run[i + distance];
                run[i] = a + b;
                run[i + distance] = a - b;
            }
        }
    }
    for (size_t i = 0; i < size; i++)
        out[i] = after ? out[i] * scale * after[i] : out[i] * scale;
}

void tk_transforms_fill(tk_transforms *transforms, tk_features features)
{
    transforms->transform = tk_transform_scalar;
#if defined(__x86_64__)
    if (features & TK_FEATURE_AVX2)
        transforms->transform = tk_transform_avx2;
    if (features & TK_FEATURE_AVX512)
        transforms->transform = tk_transform_avx512;
#elif defined(__aarch64__)
    if (features & TK_FEATURE_NEON)
        transforms->transform = tk_transform_neon;
#else
    (void)features;
#endif
}

static tk_transforms active;

static void fill_active(void)
{
    tk_transforms_fill(&active, tk_features_in_use());
}

static void transform_row(const float *in, const float *before, size_t width, size_t block,
                          const float *after, float *out)
{
    static atomic_bool once;
    tk_run_once(&once, fill_active);
    assert(tk_is_power_of_two(block) && width % block == 0);
    float scale = (float)(1 / sqrt((double)block));
    for (size_t at = 0; at < width; at += block)
        active.transform(in + at, before ? before + at : NULL, block, scale,
                         after ? after + at : NULL, out + at);
}

static bool permutes(const tk_basis *basis)
{
    return basis->block > 0 && basis->repeats > 1 && basis->key_heads > 1;
}

/* Views a row as a matrix of heads, `rows` by `columns`, and transposes it. */
static void transpose_heads(const float *in, size_t width, size_t rows, size_t columns, float *out)
{
    assert(in && out && width % (rows * columns) == 0);
    size_t head = width / (rows * columns);
    for (size_t r = 0; r < rows; r++)
        for (size_t c = 0; c < columns; c++)
            memcpy(out + head * (c * rows + r), in + head * (r * columns + c), head * sizeof *in);
}

void tk_fold_rows(const tk_basis *basis, float *rows, size_t row_count, float *scratch)
{
    for (size_t i = 0; basis->block > 0 && i < row_count; i++, rows += basis->width) {
        if (permutes(basis))
            transpose_heads(rows, basis->width, basis->repeats, basis->key_heads, scratch);
        transform_row(permutes(basis) ? scratch : rows, basis->signs, basis->width, basis->block,
                      NULL, rows);
    }
}

void tk_unfold_rows(const tk_basis *basis, float *rows, size_t row_count, float *scratch)
{
    for (size_t i = 0; basis->block > 0 && i < row_count; i++, rows += basis->width) {
        transform_row(rows, NULL, basis->width, basis->block, basis->signs,
                      permutes(basis) ? scratch : rows);
        if (permutes(basis))
            transpose_heads(scratch, basis->width, basis->key_heads, basis->repeats, rows);
    }
}

bool tk_basis_equal(const tk_basis *a, const tk_basis *b)
{
    if (a->block != b->block || permutes(a) != permutes(b))
        return false;
    if (permutes(a) && (a->key_heads != b->key_heads || a->repeats != b->repeats))
        return false;
    for (size_t i = 0; a->block > 0 && (a->signs || b->signs) && i < a->width; i++)
        if ((a->signs ? a->signs[i] : 1) != (b->signs ? b->signs[i] : 1))
            return false;
    return true;
}
