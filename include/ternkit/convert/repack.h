/* The planner that changes layouts, and the choice of the fastest. docs/repack.md has the rules. */
#ifndef TK_CONVERT_REPACK_H
#define TK_CONVERT_REPACK_H

#include <ternkit/convert/plan.h>

TK_BEGIN_API

/* For each type: whether it is to change, and to which layout. NULL is plain rows. */
typedef struct tk_layout_choice {
    bool chosen[TK_TYPE_COUNT];
    const tk_layout *layout[TK_TYPE_COUNT];
} tk_layout_choice;

/* Parses names with commas between them, in any case; a later one overrides an earlier. A name is
 * "plain", for every type; a layout such as "PQ2_0_4x8", for its own type; or a shape such as
 * "4x8", for every type that has it. */
bool tk_layout_choice_parse(const char *names, tk_layout_choice *choice, tk_report *report);

/* Whether the tensor can take the layout. Lookup tables never do, since they are read by row. */
bool tk_tensor_takes_layout(const tk_tensor *tensor, const tk_layout *layout);

/* Sets each step's layout, and notes what stays plain. Fails if layouts were chosen and no tensor
 * takes any of them. */
bool tk_plan_repack(tk_plan *plan, const tk_layout_choice *choice, tk_report *report);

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

TK_END_API

#endif
