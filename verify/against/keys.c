/* Compares the keys of two models, for differences that change the output though the weights are
 * the same. Every key that differs counts, unless it is listed as harmless. An absent key counts as
 * its default, where that is known. */
#include "verify/against/pair.h"

#include "core/bytes.h"
#include "core/report/commands.h"
#include "gguf/names.h"
#include "hadamard/rotation.h"
#include "model/end_tokens.h"
#include "model/layer.h"
#include "model/names.h"
#include "verify/rules.h"

#include <math.h>

typedef struct comparison {
    const tk_header *tested, *reference;
    const char *path; /* the reference's */
    tk_report *report;
} comparison;

void tk_offer_reference_key(tk_report *report, const tk_header *tested, const tk_header *reference,
                            const char *path, const char *key)
{
    bool is_there = tk_header_get(reference, key);
    if (is_there || tk_header_get(tested, key))
        tk_offer(report, tested->shell_path, is_there ? TK_DO_COPY_KEY : TK_DO_REMOVE, key,
                 is_there ? path : NULL);
}

static void offer_copy(const comparison *c, const char *key)
{
    tk_offer_reference_key(c->report, c->tested, c->reference, c->path, key);
}

static tk_label describe(const tk_header *header, const char *key, double fallback, bool is_flag)
{
    const tk_value *value = tk_header_get(header, key);
    if (!value)
        return isnan(fallback) ? (tk_label){"absent"}
               : is_flag       ? tk_label_format("absent (so %s)", fallback != 0 ? "true" : "false")
                               : tk_label_format("absent (so %g)", fallback);
    if (value->type == TK_VALUE_ARRAY)
        return tk_label_format("a list of %zu", (size_t)value->count);
    return value->type == TK_VALUE_STRING ? tk_label_format("'%s'", tk_text_label(value).text)
                                          : tk_number_label(value);
}

static tk_label first_difference(const tk_value *a, const tk_value *b)
{
    if (!a || !b || a->type != TK_VALUE_ARRAY)
        return (tk_label){""};
    tk_value rests[] = {*a, *b}, x, y;
    size_t index = 0;
    while (tk_value_next(&rests[0], &x) && tk_value_next(&rests[1], &y) && tk_value_equal(&x, &y))
        index++;
    return tk_label_format(" (they part at item %zu)", index);
}

/* `ours` and `theirs` are what a runtime takes where the key is absent, or NaN. */
static void report_key(const comparison *c, const char *code, const char *key, double ours,
                       double theirs)
{
    const tk_value *either =
        tk_header_get(tk_header_get(c->tested, key) ? c->tested : c->reference, key);
    bool is_flag = either && either->type == TK_VALUE_BOOL;
    tk_error(
        c->report, code, tk_at_key(key),
        "%s is %s here and %s in the reference%s, so the same weights give another output. Unless "
        "that is meant, give it the reference's value.",
        key, describe(c->tested, key, ours, is_flag).text,
        describe(c->reference, key, theirs, is_flag).text,
        first_difference(tk_header_get(c->tested, key), tk_header_get(c->reference, key)).text);
    offer_copy(c, key);
}

/* Compares values, and not how they are stored: a u32 may equal an i64, and an f32 an f64. */
static bool is_same(const tk_value *a, const tk_value *b)
{
    int64_t x, y;
    double u, v;
    if (!a || !b || tk_value_equal(a, b))
        return !a == !b;
    if (a->type != TK_VALUE_ARRAY || b->type != TK_VALUE_ARRAY)
        return tk_value_int(a, &x) && tk_value_int(b, &y)
                   ? x == y
                   : tk_value_real(a, &u) && tk_value_real(b, &v) && (float)u == (float)v;
    tk_value rests[] = {*a, *b}, items[2];
    while (tk_value_next(&rests[0], &items[0]) && tk_value_next(&rests[1], &items[1]))
        if (!is_same(&items[0], &items[1]))
            return false;
    return a->count == b->count;
}

/* Whether the key cannot change the output. An entry that ends with a dot is a prefix. The
 * rotation's keys are here because they are compared through the weights, and the templates through
 * what they render. */
static bool is_harmless(const char *key)
{
    static const char *const names[] = {"general.",
                                        "split.",
                                        "quantize.",
                                        "imatrix.",
                                        "ternkit.",
                                        "oxibonsai.",
                                        TK_ROTATION_PREFIX,
                                        "tokenizer.huggingface.json",
                                        "tokenizer.chat_templates",
                                        TK_KEY_CHAT_TEMPLATE,
                                        (TK_KEY_TOOL_TEMPLATE),
                                        "tokenizer.ggml.token_type_count",
                                        TK_KEY_PADDING_TOKEN,
                                        "tokenizer.ggml.unknown_token_id",
                                        "tokenizer.ggml.mask_token_id",
                                        "tokenizer.ggml.add_padding_token",
                                        "tokenizer.ggml.add_unknown_token",
                                        "adapter.lora.task_name",
                                        "adapter.lora.prompt_prefix"};

    for (size_t i = 0; i < TK_COUNT(names); i++)
        if (tk_ends_with(names[i], ".") ? tk_starts_with(key, names[i])
                                        : strcmp(key, names[i]) == 0)
            return true;

    return false;
}

static void compare_stored(const comparison *c, const char *code, const char *key)
{
    if (!is_same(tk_header_get(c->tested, key), tk_header_get(c->reference, key)) &&
        !is_harmless(key))
        report_key(c, code, key, NAN, NAN);
}

/* Sets `effect` to the value that a runtime would use, or to NaN where the parameter has no effect.
 * Returns false if the parameter can only be compared as it is stored. */
static bool find_effect(const tk_hyperparameters *m, tk_parameter p, double *effect)
{
    const tk_value *stored = tk_parameter_value(m->header, p);
    if (p == TK_PARAMETER_ROPE_SCALING)
        *effect = m->rope.scaling;
    else if (p == TK_PARAMETER_ROPE_LINEAR_FACTOR || /* it counts as rope.scaling.factor */
             (p == TK_PARAMETER_ROPE_CONTEXT && m->rope.scaling == TK_SCALING_LINEAR &&
              !tk_header_tensor(m->header, TK_LONG_ROPE_FACTORS)))
        *effect = NAN;
    else if (!tk_parameter_about(p)->field)
        return false;
    else if ((p == TK_PARAMETER_WINDOW && m->is_known && m->window >= m->context) ||
             (p == TK_PARAMETER_WINDOW_ROPE_BASE && m->window_rope_base == m->rope.base))
        *effect = 0; /* the window is never felt, or a change of both bases counts once */
    else if (p == TK_PARAMETER_EXPERT_GROUPS || p == TK_PARAMETER_EXPERT_GROUPS_USED)
        *effect = fmax(tk_parameter_get(m, p), 1);
    else
        *effect = tk_parameter_about(p)->form == TK_FORM_REAL ? (float)tk_parameter_get(m, p)
                                                              : tk_parameter_get(m, p);
    return (m->is_known && p != TK_PARAMETER_WINDOW_PATTERN) || !stored ||
           stored->type != TK_VALUE_ARRAY;
}

/* RoPE's factor has an older key too, and the type of scaling can turn it off. */
static void report_rope_factor(const comparison *c, double ours, double theirs)
{
    bool has_new_key = tk_parameter_value(c->tested, TK_PARAMETER_ROPE_FACTOR) ||
                       tk_parameter_value(c->reference, TK_PARAMETER_ROPE_FACTOR);
    tk_label old_key = tk_parameter_key(c->tested, TK_PARAMETER_ROPE_LINEAR_FACTOR);
    report_key(c, "against.hyperparameter",
               has_new_key ? tk_parameter_key(c->tested, TK_PARAMETER_ROPE_FACTOR).text
                           : old_key.text,
               ours, theirs);
    if (has_new_key)
        offer_copy(c, old_key.text);
    offer_copy(c, tk_parameter_key(c->tested, TK_PARAMETER_ROPE_SCALING).text);
}

static void compare_hyperparameters(const comparison *c)
{
    tk_hyperparameters a = tk_hyperparameters_read(c->tested),
                       b = tk_hyperparameters_read(c->reference);
    for (tk_parameter p = 0; p < TK_PARAMETER_COUNT; p++) {
        const tk_parameter_info *info = tk_parameter_about(p);
        tk_label key = tk_parameter_key(c->tested, p);
        double ours, theirs;
        /* In a known architecture, such a key is checked against the tensors, and the tensors are
         * compared. */
        bool switches_rope =
            p == TK_PARAMETER_ROPE_TUNED &&
            tk_layer_of(&a, 0).attention.skips_rope != tk_layer_of(&b, 0).attention.skips_rope;
        if ((info->effect == TK_CHANGES_NOTHING && !switches_rope) ||
            (info->effect == TK_CHANGES_TENSORS && a.is_known))
            continue;
        if (!find_effect(&a, p, &ours) || !find_effect(&b, p, &theirs))
            compare_stored(c, "against.hyperparameter", key.text);
        else if (!islessgreater(ours, theirs))
            continue;
        else if (p == TK_PARAMETER_ROPE_FACTOR)
            report_rope_factor(c, ours, theirs);
        else
            report_key(c, "against.hyperparameter", key.text, info->words ? NAN : ours,
                       info->words ? NAN : theirs);
    }
}

/* Compares the keys of `header` that no table lists. It is called for each of the two headers, and
 * takes a key that both have only once. */
static void compare_other_keys(const comparison *c, const tk_header *header)
{
    for (const tk_key *key = header->keys; key < header->keys + header->key_count; key++)
        if (!tk_key_is_known(header, key->name) && strcmp(key->name, TK_KEY_END_TOKENS) != 0 &&
            (header == c->tested || !tk_header_get(c->tested, key->name)))
            compare_stored(c,
                           tk_starts_with(key->name, "tokenizer.") ? "against.vocabulary"
                                                                   : "against.hyperparameter",
                           key->name);
}

/* Whether both have the same pre-tokenizer, which may go by several names. */
static bool same_pretokenizer(const comparison *c)
{
    const tk_pretokenizer *rule =
        tk_pretokenizer_named(tk_header_get(c->tested, TK_KEY_PRETOKENIZER));
    return rule && rule == tk_pretokenizer_named(tk_header_get(c->reference, TK_KEY_PRETOKENIZER));
}

/* Special tokens take no part in merges, and converters give them different scores. */
static bool same_scores(const comparison *c)
{
    const tk_value *ours = tk_header_get(c->tested, TK_KEY_SCORES),
                   *theirs = tk_header_get(c->reference, TK_KEY_SCORES),
                   *types = tk_header_get(c->reference, TK_KEY_TOKEN_TYPES);
    if (!tk_value_is_array_of(ours, TK_VALUE_F32) || !tk_value_is_array_of(theirs, TK_VALUE_F32) ||
        !tk_value_is_array_of(types, TK_VALUE_I32) || ours->count != types->count ||
        theirs->count != types->count)
        return false;
    for (size_t at = 0; at < types->count * sizeof(float); at += sizeof(float))
        if (!tk_token_is_special(tk_load32(types->data + at)) &&
            tk_load32(ours->data + at) != tk_load32(theirs->data + at))
            return false;
    return true;
}

/* Whether both stop at the same tokens. Converters spread those over different keys, or rely on
 * llama.cpp to know them by their text. */
static bool same_end_tokens(const comparison *c)
{
    tk_end_tokens ours = tk_end_tokens_of(c->tested, TK_ENDS_ANYWHERE),
                  theirs = tk_end_tokens_of(c->reference, TK_ENDS_ANYWHERE);
    for (size_t i = 0; i < ours.count; i++)
        if (!tk_end_tokens_has(&theirs, ours.ids[i]))
            return false;
    return ours.count == theirs.count;
}

static bool agrees_otherwise(const comparison *c, const char *key, bool ends_alike)
{
    if (strcmp(key, TK_KEY_TURN_END_TOKEN) == 0 || strcmp(key, TK_KEY_MESSAGE_END_TOKEN) == 0)
        return ends_alike;
    return strcmp(key, TK_KEY_PRETOKENIZER) == 0
               ? same_pretokenizer(c)
               : strcmp(key, TK_KEY_SCORES) == 0 && same_scores(c);
}

static void compare_vocabularies(const comparison *c)
{
    tk_tokenizer kind = tk_tokenizer_of(c->reference);
    bool ends_alike = same_end_tokens(c);
    for (const tk_vocabulary_key *k = tk_vocabulary_keys; k->name; k++) {
        double ours = tk_vocabulary_setting(c->tested, k->name),
               theirs = tk_vocabulary_setting(c->reference, k->name);
        if ((k->matters_to && !(k->matters_to & 1U << kind)) ||
            agrees_otherwise(c, k->name, ends_alike))
            continue;
        if (isnan(ours) || isnan(theirs) || is_harmless(k->name))
            compare_stored(c, "against.vocabulary", k->name);
        else if (ours != theirs)
            report_key(c, "against.vocabulary", k->name, ours, theirs);
    }
    if (!ends_alike)
        compare_stored(c, "against.vocabulary", TK_KEY_END_TOKENS);
}

void tk_compare_keys(const tk_header *tested, const tk_model *reference, tk_report *report)
{
    comparison c = {tested, reference->header, tk_file_path(reference->shards[0].file), report};

    const tk_value *ours = tk_header_get(tested, TK_KEY_ARCHITECTURE),
                   *theirs = tk_header_get(c.reference, TK_KEY_ARCHITECTURE);
    if (!is_same(ours, theirs)) {
        tk_error(report, "against.hyperparameter", tk_at_key(TK_KEY_ARCHITECTURE),
                 "The architecture is '%s' here and '%s' in the reference, so runtimes compute "
                 "them differently. Check that both files are the same model.",
                 tk_text_label(ours).text, tk_text_label(theirs).text);
    } else {
        compare_hyperparameters(&c);
        compare_other_keys(&c, tested);
        compare_other_keys(&c, c.reference);
    }
    compare_vocabularies(&c);
    tk_compare_chats(tested, c.reference, c.path, report);
}
