/* A checkpoint's matrix as rows of a GGUF type, however it is packed, and tensors made of those. */
#ifndef TK_FORMATS_CHECKPOINT_WEIGHTS_MATRIX_H
#define TK_FORMATS_CHECKPOINT_WEIGHTS_MATRIX_H

#include "formats/checkpoint/checkpoint.h"
#include "model/tensors.h"

/* A shape, outermost axis first. A vector is one row. */
typedef struct tk_extent {
    uint64_t planes, rows, width;
} tk_extent;

typedef struct tk_stored_matrix tk_stored_matrix;

struct tk_stored_matrix {
    /* Rows are counted through all planes. Any thread may call it. */
    bool (*read)(tk_stored_matrix *matrix, uint64_t first, size_t count, void *rows,
                 tk_report *report);
    tk_type type;
    tk_extent extent;
    bool is_folded;
    bool is_bitnet; /* its weights are 0 and ± one number */

    tk_region weights;
    tk_region scales, biases; /* of MLX's groups */
    unsigned bits, group;
    float scale; /* BitNet's; 0 until that of master weights has been found */
};

/* Takes the arrays of a module, which must make a matrix of this extent. `is_linear` says that the
 * BitNet schemes apply to it. */
bool tk_matrix_open(tk_checkpoint *c, const char *module, const char *leaf, tk_extent extent,
                    bool is_linear, tk_stored_matrix *matrix);

tk_stored_matrix tk_matrix_of_floats(const tk_region *region, tk_extent extent);

/* Zeroed matrices that last as long as the header, as those of a tk_assembly must. */
tk_stored_matrix *tk_matrices_new(const tk_checkpoint *c, size_t count);

/* Swaps the axes of a matrix of floats with one plane. */
void tk_matrix_transpose(tk_stored_matrix *matrix);

/* Splits such a matrix into planes: its column i goes to plane i % planes. */
void tk_matrix_deinterleave(tk_stored_matrix *matrix, uint64_t planes);

/* Fails unless the array has this shape, ignoring axes of length 1. */
bool tk_require_shape(const tk_checkpoint *c, const tk_stored *array, tk_extent extent);

/* Takes an array, which must exist, hold floats and have this shape. */
tk_stored *tk_require_floats(tk_checkpoint *c, const char *module, const char *leaf,
                             tk_extent extent);

/* Reads a range of a region's numbers as F32. */
bool tk_region_read(const tk_region *region, uint64_t first, size_t count, float *values,
                    tk_report *report);

/* The packings, for tk_matrix_open, which has set the matrix's `extent` and `weights`. */
bool tk_matrix_open_affine(tk_checkpoint *c, const char *module, const tk_stored *codes,
                           tk_stored_matrix *matrix);
bool tk_matrix_open_bitnet(tk_checkpoint *c, const char *module, const tk_stored *codes,
                           tk_stored_matrix *matrix);
void tk_matrix_round_masters(tk_stored_matrix *matrix);

/* How a tensor is put together from matrices. */
typedef struct tk_assembly {
    tk_stored_matrix *matrices; /* one for each plane, or one for all; from tk_matrices_new */
    size_t count;
    tk_order rows, columns;
    tk_value_transform change;
    float factor; /* multiplies every value; 0 for none */
    bool needs_f32;
} tk_assembly;

/* Adds a tensor to the header, with the name, the rank and the dims of `shape`. */
bool tk_checkpoint_assemble(tk_checkpoint *c, const tk_tensor *shape, const tk_assembly *assembly);

/* Whether the checkpoint has this counterpart of a tensor, in any of the forms that experts take.
 */
bool tk_checkpoint_has_tensor(const tk_checkpoint *c, const tk_counterpart *counterpart);

/* Takes the counterpart's arrays, and adds the tensor of this slot to the header. */
bool tk_checkpoint_add_tensor(tk_checkpoint *c, const tk_slot *slot,
                              const tk_counterpart *counterpart);

#endif
