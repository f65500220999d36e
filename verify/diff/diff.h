/* What differs between two models, once packing, layout, byte order and sharding are set aside. */
#ifndef TK_VERIFY_DIFF_DIFF_H
#define TK_VERIFY_DIFF_DIFF_H

#include "core/compute/work.h"
#include "gguf/model.h"
#include "hadamard/rotation.h"
#include "verify/diff/pair_sweep.h"

/* How a key or a tensor changed from the first model (a) to the second (b). */
typedef enum tk_diff_change {
    TK_CHANGE_NONE,
    TK_CHANGE_REMOVED,
    TK_CHANGE_ADDED,
    TK_CHANGE_VALUES,
    TK_CHANGE_SHAPE, /* tensors only */
    TK_CHANGE_BYTES, /* tensors that are stored differently, where one type has no decoder */
} tk_diff_change;

typedef struct tk_key_diff {
    const char *name;
    const tk_value *a, *b; /* one may be NULL */
    tk_diff_change change;
    bool is_label; /* it only describes the packing, and so does not count */
    /* For two arrays of one type, or two strings: the first item or byte that differs, and how
     * many do, counting those that only one has. Otherwise 0. */
    uint64_t first, count;
} tk_key_diff;

typedef struct tk_tensor_diff {
    const char *name;
    const tk_tensor *a, *b; /* one may be NULL */
    tk_diff_change change;

    /* The rest is for TK_CHANGE_VALUES. Zeros of either sign are equal, and so are all NaNs. */
    bool unfolded;         /* the rotations differ, so the figures are of the unfolded weights */
    uint64_t first, count; /* the index of the first weight that differs, and how many do */
    double relative_error; /* |b - a| / |a|; may be NaN or infinite */
    double largest_error;  /* of one weight; may be NaN or infinite */
    /* For two low-bit tensors in one basis: how many stored levels and scales differ, within the
     * groups (of the smaller size) whose weights differ. */
    bool has_levels;
    uint64_t levels, scales;
} tk_tensor_diff;

/* The keys that differ, and all tensors: in the first model's order, then those added. */
typedef struct tk_diff {
    tk_key_diff *keys;
    size_t key_count;
    tk_tensor_diff *tensors;
    size_t tensor_count;
    bool same_metadata; /* labels aside */
    bool same_weights;
} tk_diff;

/* The result points into both models. It fails if tk_model_check_data does, or if a name is
 * repeated. Its figures do not depend on the number of threads. */
tk_diff *tk_diff_models(const tk_model *a, const tk_model *b, tk_work *work, tk_report *report);
void tk_diff_free(tk_diff *diff);

/* The step of tk_diff_models for two tensors of one shape: fills in `change` and the figures of
 * `diff`, with `a` as the reference. If either model's rotation is NULL, the tensors are compared
 * as they are stored. */
bool tk_diff_values(tk_pair_sweep *sweep, tk_rotation *const rotations[TK_SIDES],
                    tk_tensor_diff *diff, tk_report *report);

#endif
