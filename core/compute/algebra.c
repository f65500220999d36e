/* Unless LAPACK is linked in, it is opened when it is first needed. Merely loading OpenBLAS
 * starts threads and claims hundreds of mebibytes of addresses, which no other job should pay
 * for.
 *
 * It is called through the Fortran interface, which every BLAS has. Fortran stores matrices by
 * columns, so it sees the transpose of each of ours: operands swap places, and upper triangles
 * become lower ones. Each string argument has its length appended to the arguments. */
#include "core/compute/algebra.h"

#include "core/system/system.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#ifdef __aarch64__
#define PLAIN_CORE "ARMV8"
#else
#define PLAIN_CORE "Nehalem"
#endif

typedef const char *letter;
typedef const int *number;

typedef void multiplier(letter, letter, number m, number n, number k, const float *alpha,
                        const float *a, number lda, const float *b, number ldb, const float *beta,
                        float *c, number ldc, size_t, size_t);
typedef void factorer(letter, number n, float *a, number lda, int *info, size_t);
typedef void inverter(letter, letter, number n, float *a, number lda, int *info, size_t, size_t);
typedef void eigensolver(letter, letter, letter, number n, float *a, number lda, const float *low,
                         const float *high, number first, number last, const float *tolerance,
                         int *found, float *values, float *vectors, number ldz, int *support,
                         float *work, number lwork, int *iwork, number liwork, int *info, size_t,
                         size_t, size_t);
typedef void thread_setter(int);
typedef int threading_getter(void);

static struct {
    multiplier *gemm;
    factorer *potrf;
    inverter *trtri;
    eigensolver *syevr;
    bool needs_lock; /* OpenBLAS built without threads may hand two callers one buffer */
} blas;

#ifdef TK_LAPACK_IS_LINKED
multiplier sgemm_;
factorer spotrf_;
inverter strtri_;
eigensolver ssyevr_;
thread_setter openblas_set_num_threads;

static void find_functions(void)
{
    blas.gemm = sgemm_;
    blas.potrf = spotrf_;
    blas.trtri = strtri_;
    blas.syevr = ssyevr_;
    openblas_set_num_threads(1);
}
#else
static void find_functions(void)
{
    void *library = tk_library_open(TK_LAPACK);
    if (!library)
        return;
    blas.gemm = (multiplier *)tk_library_function(library, "sgemm_");
    blas.potrf = (factorer *)tk_library_function(library, "spotrf_");
    blas.trtri = (inverter *)tk_library_function(library, "strtri_");
    blas.syevr = (eigensolver *)tk_library_function(library, "ssyevr_");
    thread_setter *set_threads =
        (thread_setter *)tk_library_function(library, "openblas_set_num_threads");
    if (set_threads)
        set_threads(1);
    threading_getter *get_threading =
        (threading_getter *)tk_library_function(library, "openblas_get_parallel");
    blas.needs_lock = get_threading && get_threading() == 0;
}
#endif

bool tk_algebra_load(tk_report *report)
{
    static atomic_bool once;
    tk_run_once(&once, find_functions);
    if (!blas.gemm || !blas.potrf || !blas.trtri || !blas.syevr)
        return TK_FAIL(report, "system.blas", tk_nowhere(),
                       "This job needs a BLAS with LAPACK, and " TK_LAPACK " did not load. Install "
                       "OpenBLAS: libopenblas0 on Debian and Ubuntu.");
    const char *faulty = tk_find_faulty_routine();
    return !faulty || TK_FAIL(report, "system.blas", tk_nowhere(),
                              "The BLAS (" TK_LAPACK
                              ") gets a known %s wrong on this CPU, so its results cannot "
                              "be trusted." TK_CURE
                              "Install another build of OpenBLAS, or have it use plainer kernels "
                              "with OPENBLAS_CORETYPE=" PLAIN_CORE ".",
                              faulty);
}

static void lock_blas(tk_lock *lock)
{
    if (blas.needs_lock)
        tk_lock_take(lock, &blas);
}

static void unlock_blas(tk_lock *lock)
{
    if (blas.needs_lock)
        tk_unlock(lock);
}

#define INT(size) (&(int){(int)(size)})

void tk_copy_dense(tk_dense to, tk_dense from)
{
    for (size_t row = 0; row < from.rows; row++)
        memcpy(to.at + row * to.stride, from.at + row * from.stride, from.columns * sizeof(float));
}

void tk_multiply_dense(tk_dense c, float beta, float alpha, tk_dense a, tk_dense b)
{
    assert(blas.gemm);
    tk_lock lock;
    lock_blas(&lock);
    blas.gemm(b.is_transposed ? "T" : "N", a.is_transposed ? "T" : "N", INT(c.columns), INT(c.rows),
              INT(a.is_transposed ? a.rows : a.columns), &alpha, b.at, INT(b.stride), a.at,
              INT(a.stride), &beta, c.at, INT(c.stride), 1, 1);
    unlock_blas(&lock);
}

static void reverse(float *values, size_t count)
{
    for (float *a = values, *b = values + count - 1; a < b; a++, b--) {
        float other = *a;
        *a = *b;
        *b = other;
    }
}

/* With the order of rows and columns reversed, the Cholesky factorization gives H = RRᵀ for an
 * upper triangular R. Then U is R⁻¹. */
bool tk_factor_inverse(tk_dense h)
{
    assert(blas.potrf && h.rows == h.columns && h.stride == h.columns);
    int info = 0;
    tk_lock lock;
    reverse(h.at, h.rows * h.rows);
    lock_blas(&lock);
    blas.potrf("U", INT(h.rows), h.at, INT(h.rows), &info, 1);
    if (info == 0)
        blas.trtri("U", "N", INT(h.rows), h.at, INT(h.rows), &info, 1, 1);
    unlock_blas(&lock);
    reverse(h.at, h.rows * h.rows);
    return info == 0;
}

bool tk_top_eigenvectors(tk_dense h, tk_dense vectors, tk_report *report)
{
    assert(blas.syevr && h.rows == h.columns);
    enum { REALS = 96, INTEGERS = 10 }; /* of working space, for each row */
    size_t n = h.rows;
    float *reals = tk_alloc(n * (REALS + 1), sizeof *reals, report), zero = 0;
    int *integers = reals ? tk_alloc(n * (INTEGERS + 2), sizeof *integers, report) : NULL;
    int found = 0, info = 0;
    tk_lock lock;
    lock_blas(&lock);
    if (integers)
        blas.syevr("V", "I", "U", INT(n), h.at, INT(h.stride), &zero, &zero,
                   INT(n - vectors.rows + 1), INT(n), &zero, &found, reals, vectors.at,
                   INT(vectors.stride), integers, reals + n, INT(n * REALS), integers + 2 * n,
                   INT(n * INTEGERS), &info, 1, 1, 1);
    unlock_blas(&lock);
    bool ok = integers &&
              ((info == 0 && (size_t)found == vectors.rows) ||
               TK_FAIL(report, "system.blas", tk_nowhere(),
                       "LAPACK's ssyevr failed with %d. Try another build of OpenBLAS.", info));
    free(integers);
    free(reals);
    return ok;
}
