/* Reference kernels: what a runtime must compute, written to be read and not to be fast.
 * gguf-verify checks the fast kernels against them.
 *
 * They take the operands of <ternkit/quant/matmul.h> and give outputs of the same dims, for any
 * type that tk_can_decode, in any layout. Sums are in double precision, and activations are never
 * quantized. The rotation follows the definition of the matrix, shares no code with transform.c,
 * and takes width × block steps for each column.
 *
 * `basis` is that of the weights, or NULL for the plain one. The caller must give shapes that match
 * and ids that are in range, so these fail only for lack of memory. */
#ifndef TK_HADAMARD_REFERENCE_H
#define TK_HADAMARD_REFERENCE_H

#include "hadamard/transform.h"
#include "quant/matmul/matmul.h"

/* H(s ⊙ P x), and its inverse P⁻¹(s ⊙ H z), for basis->width values. The buffers are distinct. */
void tk_reference_fold(const tk_basis *basis, const float *x, double *folded);
void tk_reference_unfold(const tk_basis *basis, const float *z, double *plain);

/* y = W · H(s ⊙ P x). Consecutive planes of `x` share one of `w`, as in tk_matmul. */
bool tk_reference_matmul(const tk_matrix *w, const tk_basis *basis, const tk_batch *x, float *y,
                         tk_report *report);

/* The same with each column routed to an expert, as in tk_matmul_experts. */
bool tk_reference_experts(const tk_matrix *w, const tk_basis *basis, const tk_batch *x,
                          const int32_t *ids, size_t used, float *y, tk_report *report);

/* Rows of an embedding table, in the plain basis. `rows` gets the dims {w.width, count}. */
bool tk_reference_lookup(const tk_matrix *w, const tk_basis *basis, const int32_t *ids,
                         size_t count, float *rows, tk_report *report);

#endif
