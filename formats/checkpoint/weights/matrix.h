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
    tk_region scales, biases; /* of its groups; for codes of 4 bits, the second has the zeros */
    tk_region groups;         /* the group of each column, if they are out of order */
    tk_scheme scheme;
    unsigned bits, group;
    uint64_t group_rows;      /* how many rows share a scale */
    tk_column_cache *columns; /* if an array is transposed */
    tk_stored_matrix *whole;  /* of which this is every other row, from row `phase` */
    unsigned phase;
    float scale; /* BitNet's; 0 until that of master weights has been found */
};

/* Takes the arrays of a module, which must make a matrix of this extent. `is_linear` says that the
 * BitNet schemes apply to it. */
bool tk_matrix_open(tk_checkpoint *c, const char *module, const char *leaf, tk_extent extent,
                    bool is_linear, tk_stored_matrix *matrix);

tk_stored_matrix tk_matrix_of_floats(const tk_region *region, tk_extent extent);

/* Zeroed matrices that last as long as the header, as those of a tk_assembly must. */
tk_stored_matrix *tk_matrices_new(const tk_checkpoint *c, size_t count);

/* Swaps the rows and the columns in each plane of a matrix of floats. */
bool tk_matrix_transpose(tk_checkpoint *c, tk_stored_matrix *matrix);

/* Keeps every other row, from row 0 or 1. */
bool tk_matrix_alternate(tk_checkpoint *c, tk_stored_matrix *matrix, unsigned phase);

/* Splits a matrix of floats with one plane into planes: its column i goes to plane i % planes. */
void tk_matrix_deinterleave(tk_stored_matrix *matrix, uint64_t planes);

/* Fails unless the array has this shape, ignoring axes of length 1. */
bool tk_require_shape(const tk_checkpoint *c, const tk_stored *array, tk_extent extent);

/* Takes an array, which must exist, hold floats and have this shape. */
tk_stored *tk_require_floats(tk_checkpoint *c, const char *module, const char *leaf,
                             tk_extent extent);

/* The same for an array of one dtype, such as "I32". */
tk_stored *tk_require_array(tk_checkpoint *c, const char *module, const char *leaf,
                            const char *dtype, tk_extent extent);

/* Lets a matrix read columns, by tk_region_columns. */
bool tk_matrix_use_columns(tk_checkpoint *c, tk_stored_matrix *matrix);

/* Reads `count` columns of one plane of an array of floats, or of words if it has no type. */
bool tk_region_columns(const tk_stored_matrix *matrix, const tk_region *region, tk_extent extent,
                       uint64_t plane, uint64_t first, size_t count, void *columns,
                       tk_report *report);

/* Read a range of a region's numbers as they are stored, or as F32. */
bool tk_region_bytes(const tk_region *r, uint64_t first, size_t count, void *bytes,
                     tk_report *report);
bool tk_region_read(const tk_region *region, uint64_t first, size_t count, float *values,
                    tk_report *report);

/* Rearranges 32 codes of 4 bits from neighbours in a byte to ggml's order, which pairs those 16
 * apart. */
static inline void tk_spread_nibbles(const uint8_t *restrict from, uint8_t *restrict to)
{
    for (size_t j = 0; j < 8; j++) {
        to[2 * j] = (uint8_t)((from[j] & 0x0F) | from[j + 8] << 4);
        to[2 * j + 1] = (uint8_t)(from[j] >> 4 | (from[j + 8] & 0xF0));
    }
}

/* The packings, for tk_matrix_open, which has set the matrix's `extent` and `weights`. */
bool tk_matrix_open_affine(tk_checkpoint *c, const char *module, const tk_stored *codes,
                           tk_stored_matrix *matrix);
bool tk_matrix_open_bitnet(tk_checkpoint *c, const char *module, const tk_stored *codes,
                           tk_stored_matrix *matrix);
void tk_matrix_round_masters(tk_stored_matrix *matrix);
bool tk_matrix_open_fp8(tk_checkpoint *c, const char *module, const char *leaf,
                        tk_stored_matrix *matrix);

/* These have no ".weight", so only the `extent` is set. */
const tk_stored *tk_find_four_bit_codes(const tk_checkpoint *c, const char *module);
bool tk_matrix_open_four_bit(tk_checkpoint *c, const char *module, tk_stored_matrix *matrix);
bool tk_matrix_open_mxfp4(tk_checkpoint *c, const char *name, tk_stored_matrix *matrix);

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
