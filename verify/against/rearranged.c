/* Recognizes a tensor that has the right weights in the wrong order.
 *
 * Each mistake that converters are known to make swaps two axes of some reshaping of the tensor, so
 * one table describes them all. A mistake is tested by looking up, for each sampled weight of the
 * reference, the place where that mistake would have put it in the tested tensor. Both directions
 * of the swap are tried. */
#include "verify/against/pair.h"

#include "core/bytes.h"
#include "model/tensors.h"

#include <math.h>

enum { MOST_SWAPS = 3, SCATTERED_COLUMNS = 16 };

/* From the weight `start` on, one file has the order [outer][inner][run], and the other
 * [inner][outer][run]. */
typedef struct swap {
    uint64_t outer, inner, run, start;
} swap;

typedef struct mistake {
    tk_cause cause;
    const char *text;
    bool applies;
    uint64_t period; /* after which the swaps repeat; 0 for the length of the first */
    swap swaps[MOST_SWAPS];
    bool is_stored; /* it happened after the rotation */
} mistake;

static uint64_t place_in_tested(const mistake *p, bool backwards, uint64_t index)
{
    const swap *s = p->swaps;
    uint64_t at = index % (p->period ? p->period : s->outer * s->inner * s->run);
    while (s + 1 < p->swaps + MOST_SWAPS && s[1].run > 0 && at >= s[1].start)
        s++;
    if (at < s->start)
        return index;
    uint64_t outer = backwards ? s->inner : s->outer, inner = backwards ? s->outer : s->inner;
    uint64_t run_index = (at - s->start) / s->run;
    return index + (run_index % inner * outer + run_index / inner) * s->run - run_index * s->run;
}

/* Reads row `number` of the tested tensor into `s->row`, unless `held` says that it is there. */
static bool load_row(const tk_sample *s, uint64_t number, bool is_stored, uint64_t *held)
{
    const tk_tensor *tested = s->pair->tensors[TK_TESTED];
    if (number == *held)
        return true;
    *held = number;
    if (!tk_read_floats(s->reader, tested, number * tested->dims[0], tested->dims[0], s->row,
                        s->report))
        return false;
    if (!is_stored)
        tk_unfold_rows(&s->pair->bases[TK_TESTED], s->row, 1, s->scratch);
    return true;
}

/* In a transposed tensor each weight costs the reading of a row, so only a few columns are
 * tested. */
static bool test_mistake(const tk_sample *s, const mistake *p, bool backwards, bool *matches)
{
    const tk_tensor *tested = s->pair->tensors[TK_TESTED];
    bool is_scattered = p->cause == TK_CAUSE_TRANSPOSED && p->swaps->run == 1;
    size_t step = is_scattered ? (s->width / SCATTERED_COLUMNS) | 1 : 1;
    uint64_t held = UINT64_MAX;
    tk_loss loss = {0};
    *matches = true;
    for (size_t r = 0; r < s->rows && *matches; r++) {
        float *right =
            memcpy(s->trial, s->plain[TK_REFERENCE] + r * s->width, s->width * sizeof *right);
        if (p->is_stored)
            tk_fold_rows(&s->pair->bases[TK_TESTED], right, 1, s->scratch);
        for (size_t j = r % step; j < s->width; j += step) {
            uint64_t at = place_in_tested(p, backwards, s->numbers[r] * s->width + j);
            if (at >= tested->count) {
                *matches = false;
                return true;
            }
            if (!load_row(s, at / tested->dims[0], p->is_stored, &held))
                return false;
            loss.error += pow((double)s->row[at % tested->dims[0]] - right[j], 2);
            loss.signal += (double)right[j] * right[j];
        }
        *matches = tk_relative_error(loss) <= TK_ROW_ALLOWANCE * s->tolerance;
    }
    *matches &= loss.signal > 0 && tk_relative_error(loss) <= s->tolerance;
    return true;
}

static tk_role role_of(const tk_tensor *tensor, const tk_hyperparameters *model)
{
    tk_placement place;
    return tk_place_tensor(model, tensor, &place) ? place.role : tk_name_about(tensor->name).role;
}

/* A delta net's value heads are grouped by key head in a checkpoint, and cycle through the key
 * heads in GGUF. They are the last rows of a tensor, or the columns of the output matrix. */
static mistake value_heads(const tk_tensor *t, const tk_hyperparameters *m, bool is_stored)
{
    static const bool has_value_heads[TK_ROLE_COUNT] = {
        [TK_ROLE_DELTA_QKV] = true,   [TK_ROLE_DELTA_GATE] = true,  [TK_ROLE_DELTA_CONV] = true,
        [TK_ROLE_DELTA_DECAY] = true, [TK_ROLE_DELTA_ALPHA] = true, [TK_ROLE_DELTA_BETA] = true,
        [TK_ROLE_DELTA_OUT] = true};
    tk_role role = role_of(t, m);
    uint64_t keys = m->delta_key_heads, values = m->delta_value_heads;
    uint64_t period = role == TK_ROLE_DELTA_OUT ? t->dims[0] : t->count;
    uint64_t start = role == TK_ROLE_DELTA_QKV || role == TK_ROLE_DELTA_CONV
                         ? 2 * keys * m->delta_head_size * t->dims[0]
                         : 0;
    if (!has_value_heads[role] || keys == 0 || values == 0 || values % keys != 0 || start >= period)
        return (mistake){0};
    return (mistake){
        TK_CAUSE_HEAD_ORDER,
        is_stored ? "The value heads were put in the other order after the fold, which no key can "
                    "declare. Convert it again, and reorder them before folding or not at all."
                  : "The value heads are in the other order. If only ssm_out differs, correct "
                    "prism.hadamard.gdn_v_grouped, in this file or in the one that it was unfolded "
                    "from. If not, convert it again with the heads reordered once.",
        (period - start) % values == 0,
        period,
        {{keys, values / keys, (period - start) / values, start}},
        is_stored};
}

/* A packer that fills each byte with consecutive weights, where the type spreads them. */
static mistake digits(tk_type type)
{
    uint64_t n = type == TK_PTQ1_0 ? 16 : 32;
    mistake p = {TK_CAUSE_DIGIT_ORDER,
                 "Each byte holds consecutive weights, where the type takes one from each of "
                 "several runs: its packer has the digits in byte order. Pack the weights again.",
                 type == TK_PTQ1_0 || type == TK_TQ1_0,
                 8 * n,
                 {{5, n, 1}, {5, n / 2, 1, 5 * n}, {4, n / 8, 1, 15 * n / 2}},
                 .is_stored = true};
    return type == TK_TQ2_0 ? (mistake){p.cause, p.text, true, 0, {{4, n, 1}}, true} : p;
}

bool tk_find_rearrangement(const tk_sample *s, tk_diagnosis *diagnosis)
{
    const tk_tensor *a = s->pair->tensors[TK_TESTED], *t = s->pair->tensors[TK_REFERENCE];
    const tk_hyperparameters *m = s->pair->model;
    tk_role role = role_of(t, m);
    uint64_t width = t->dims[0], rows = t->dims[1], planes = t->count / (width * rows);
    const char *mixed = "The axis of the experts is in the wrong place. Convert it again, with the "
                        "experts outermost.";
    const mistake mistakes[] = {
        {TK_CAUSE_TRANSPOSED,
         "It is the reference's, transposed. Convert it again, with a row for each output.",
         rows > 1,
         0,
         {{rows, width, 1}}},
        {TK_CAUSE_TRANSPOSED, mixed, planes > 1, 0, {{planes, rows, width}}},
        {TK_CAUSE_TRANSPOSED, mixed, planes > 1, 0, {{planes, rows * width, 1}}},
        /* The rest keep the shape. */
        {TK_CAUSE_ROW_ORDER,
         "The rows of each head are in the order for the other kind of RoPE, in pairs or in "
         "halves. Convert it again: q and k were permuted once too often, or not at all.",
         (role == TK_ROLE_QUERY || role == TK_ROLE_KEY) && m->key_size > 2 &&
             m->key_size <= t->count,
         0,
         {{2, m->key_size / 2, rows > 1 ? width : 1}}},
        value_heads(t, m, false),
        s->pair->bases[TK_TESTED].block > 0 ? value_heads(t, m, true) : (mistake){0},
        digits(a->type),
    };
    for (const mistake *p = mistakes; p < mistakes + TK_COUNT(mistakes); p++) {
        bool applies =
            p->applies && (p->cause == TK_CAUSE_TRANSPOSED || tk_tensor_same_shape(a, t));
        for (int backwards = 0; applies && backwards < 2; backwards++) {
            bool matches;
            if (!test_mistake(s, p, backwards, &matches))
                return false;
            if (matches) {
                diagnosis->cause = p->cause;
                diagnosis->mistake = p->text;
                return true;
            }
        }
    }
    return true;
}
