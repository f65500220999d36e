/* What a faulty rotation might have been meant to be. */
#include "verify/run/explain.h"

#include "core/bytes.h"
#include "hadamard/keys.h"
#include "model/names.h"

#include <inttypes.h>

/* Each guess doubles the passes. The last one takes all tensors that are left. */
enum { MAX_GUESSES = 3 };

/* A copy of a header that is being changed, and a tk_key_edit for each change. */
typedef struct edit {
    tk_header *header;
    tk_buffer changes;
    tk_report *report;
} edit;

static bool record(edit *e, tk_action action, const char *key, const char *value)
{
    tk_key_edit change = {action, key, tk_label_format("%s", value)};
    return tk_buffer_append(&e->changes, &change, sizeof change, e->report);
}

static bool set_text(edit *e, const char *key, const char *text)
{
    return tk_value_is_text(tk_header_get(e->header, key), text) ||
           (tk_header_set_text(e->header, key, text, e->report) &&
            record(e, TK_DO_SET, key, tk_label_format("string:%s", text).text));
}

static bool set_u32(edit *e, const char *key, uint64_t number)
{
    const tk_value *old = tk_header_get(e->header, key);
    return (old && old->type == TK_VALUE_U32 && tk_load32(old->data) == number) ||
           (tk_header_set_number(e->header, key, TK_VALUE_U32, number, e->report) &&
            record(e, TK_DO_SET, key, tk_label_format("u32:%" PRIu64, number).text));
}

/* An absent flag is false already. */
static bool set_flag(edit *e, const char *key, bool flag)
{
    const tk_value *old = tk_header_get(e->header, key);
    return (old ? old->type == TK_VALUE_BOOL && tk_value_is_true(old) == flag : !flag) ||
           (tk_header_set_number(e->header, key, TK_VALUE_BOOL, flag, e->report) &&
            record(e, TK_DO_SET, key, flag ? "bool:true" : "bool:false"));
}

/* Sets the keys that follow from the others. */
static bool correct(edit *e, bool folds_embedding)
{
    const tk_header *h = e->header;
    bool tied = folds_embedding && !tk_header_tensor(h, TK_OUTPUT_HEAD);
    uint64_t block;
    return set_u32(e, TK_KEY_ROTATION_VERSION, tied ? 2 : 1) && set_flag(e, TK_KEY_TIED, tied) &&
           (!tk_value_uint(tk_header_get(h, TK_KEY_BLOCK_SIZE), &block) || block > UINT32_MAX ||
            set_u32(e, TK_KEY_BLOCK_SIZE, block)) &&
           set_text(e, TK_KEY_TRANSFORM, TK_TRANSFORM_NAME) &&
           set_text(e, TK_KEY_AXIS, TK_AXIS_NAME) &&
           set_text(e, TK_KEY_SIGN_MODE,
                    tk_rotation_key_has_items(h, TK_KEY_SIGN_VALUES) ? "explicit" : "identity");
}

/* Which guesses one attempt makes: a bit for each, in the order in which they come up. */
typedef struct choice {
    unsigned bits;
    unsigned seen;
} choice;

static bool take_guess(choice *c)
{
    return c->bits >> tk_min(c->seen++, MAX_GUESSES - 1) & 1;
}

static bool could_fold(const tk_rotation *rotation, const tk_tensor *tensor)
{
    return !tk_rotation_lists(rotation, tensor->name) && tensor->dims[0] % rotation->block == 0 &&
           (rotation->sign_count == 0 || tk_rotation_signs(rotation, tensor->dims[0]));
}

/* Guesses that a matrix is folded if it is stored like those that are. */
static bool guess_matrices(edit *e, const tk_network *network, tk_rotation *rotation, choice *c)
{
    const tk_header *h = e->header;
    bool is_listed_type[TK_TYPE_COUNT] = {false};
    for (size_t i = 0; i < rotation->weight_count; i++)
        is_listed_type[tk_header_tensor(h, rotation->weights[i])->type] = true;
    for (const tk_tensor *t = h->tensors; t < h->tensors + h->tensor_count; t++) {
        if (!(is_listed_type[t->type] || tk_type_is_low_bit(t->type)) ||
            !tk_name_is_foldable(t->name) || tk_name_is_mtp(&network->model, t->name) ||
            !could_fold(rotation, t) || !take_guess(c))
            continue;
        if (!tk_rotation_add_weight(rotation, t->name, e->report) ||
            !record(e, TK_DO_APPEND, TK_KEY_WEIGHT_NAMES, t->name))
            return false;
    }
    return true;
}

static bool make_guesses(edit *e, const tk_network *network, tk_rotation *rotation, choice *c)
{
    if (!rotation->grouped_heads &&
        network->model.delta_value_heads > network->model.delta_key_heads && take_guess(c)) {
        rotation->grouped_heads = true;
        if (!set_flag(e, TK_KEY_GROUPED, true))
            return false;
    }
    if (could_fold(rotation, network->ends.roles[TK_ROLE_EMBEDDING].weight) && take_guess(c)) {
        rotation->embedding = true;
        if (!record(e, TK_DO_APPEND, TK_KEY_INVERSE_NAMES, TK_EMBEDDING))
            return false;
    }
    return guess_matrices(e, network, rotation, c);
}

/* The rotation once it is corrected, or NULL if errors remain. */
static bool read_corrected(const tk_header *header, tk_rotation **rotation, tk_report *report)
{
    edit e = {tk_header_copy(header, report), .report = report};
    bool ok = e.header && correct(&e, tk_rotation_key_has_items(header, TK_KEY_INVERSE_NAMES)) &&
              tk_rotation_peek(e.header, rotation, NULL, report);
    tk_header_free(e.header);
    tk_buffer_free(&e.changes);
    return ok;
}

typedef struct search {
    tk_network *network;
    tk_scoring scoring;
    tk_repair *best;
    tk_arena *arena;
    tk_work *work;
} search;

static bool try_edit(const search *s, const edit *e, tk_rotation *rotation)
{
    tk_arena arena = {0};
    tk_scores scores;
    tk_rotation *declared = s->network->rotation;
    s->network->rotation = rotation;
    bool ok = tk_score(&s->scoring, &scores, &arena, s->work, e->report);
    s->network->rotation = declared;
    tk_arena_free(&arena);
    if (!ok || !scores.is_finite[0] ||
        (s->best->count && scores.perplexities[0].value >= s->best->perplexity))
        return ok;
    s->best->perplexity = scores.perplexities[0].value;
    s->best->edits = (void *)tk_arena_copy(s->arena, e->changes.data, e->changes.size, e->report);
    s->best->count = e->changes.size / sizeof(tk_key_edit);
    return s->best->edits != NULL;
}

static bool try_choice(const search *s, choice *c, tk_report *report)
{
    edit e = {tk_header_copy(s->network->model.header, report), .report = report};
    tk_rotation *rotation = NULL;
    bool ok = e.header && read_corrected(e.header, &rotation, report);
    if (ok && rotation)
        ok = make_guesses(&e, s->network, rotation, c) && correct(&e, rotation->embedding) &&
             (e.changes.size == 0 || try_edit(s, &e, rotation));
    tk_rotation_free(rotation);
    tk_header_free(e.header);
    tk_buffer_free(&e.changes);
    return ok;
}

bool tk_find_repair(tk_network *network, const tk_scoring *scoring, tk_repair *best,
                    tk_arena *arena, tk_work *work, tk_report *report)
{
    search s = {network, *scoring, best, arena, work};
    s.scoring.job.count = 1;
    s.scoring.stage = "trying a repair";
    *best = (tk_repair){0};
    for (unsigned bits = 0, choices = 1; bits < choices; bits++) {
        choice c = {bits, 0};
        if (!try_choice(&s, &c, report))
            return false;
        choices = 1U << tk_min(c.seen, MAX_GUESSES);
    }
    return true;
}
