/* The private part of ternkit/convert/repack.h. */
#ifndef TK_CONVERT_REPACK_REPACK_H
#define TK_CONVERT_REPACK_REPACK_H

#include "convert/plan/plan.h"
#include "ternkit/convert/repack.h"

/* Whether the tensor can take the layout. Lookup tables never do, since they are read by row. */
bool tk_tensor_takes_layout(const tk_tensor *tensor, const tk_layout *layout);

/* The number of weights in all tensors that can take the layout. */
uint64_t tk_weights_taking_layout(const tk_header *header, const tk_layout *layout);

typedef struct tk_layout_speed {
    tk_type type;
    const tk_layout *layout; /* NULL for plain rows */
    double weights_per_second;
} tk_layout_speed;

enum { TK_MAX_LAYOUT_SPEEDS = 64 };

typedef struct tk_tuning {
    tk_layout_choice best;
    tk_layout_speed speeds[TK_MAX_LAYOUT_SPEEDS]; /* type by type */
    size_t speed_count;
} tk_tuning;

/* Times the product with one column, in plain rows and in every layout that the model's matrices
 * take, on a sample of those matrices. It needs under a second for each type. Fails if no tensor
 * takes any layout. The model has passed tk_model_check_data. */
bool tk_tune_layouts(const tk_model *model, tk_tuning *tuning, tk_work *work, tk_report *report);

/* Says why nothing in the file can be repacked as asked, and what can. Returns false. */
bool tk_refuse_repack(const tk_header *header, tk_report *report);

#endif
