/* The keys that describe a model, as llama.cpp reads them. */
#include "verify/rules.h"

#include "core/advice.h"
#include "core/bytes.h"
#include "gguf/names.h"
#include "model/names.h"
#include "model/tokenizers.h"
#include "ternkit/verify/kind.h"

#include <inttypes.h>
#include <math.h>

enum { ROPE_SECTIONS = 4 };

static void report_missing(const char *key, tk_report *report)
{
    TK_ERROR_WITH(TK_CURE_RESTORE_KEY, report, "model.key_missing", tk_at_key(key),
                  "The key %s is missing, so runtimes refuse the model.", key);
}

static void check_array(const tk_hyperparameters *m, const tk_parameter_info *p, const char *key,
                        tk_report *report)
{
    const tk_value *value = tk_header_get(m->header, key);
    bool per_layer = p->form != TK_TAKES_SECTIONS;
    uint64_t wanted = per_layer ? m->layers : ROPE_SECTIONS;
    if (value->item_type != TK_VALUE_U32 && value->item_type != TK_VALUE_I32 &&
        value->item_type != TK_VALUE_BOOL)
        TK_ERROR_WITH(TK_CURE_RESTORE_KEY, report, "key.type", tk_at_key(key),
                      "%s is stored as %s, and llama.cpp takes only u32[] or i32[].", key,
                      tk_value_type_label(value).text);
    else if (wanted > 0 && value->count != wanted)
        TK_ERROR_WITH(TK_CURE_RESTORE_KEY, report, "model.array_length", tk_at_key(key),
                      "%s has %" PRIu64 " item%s for %" PRIu64 " %s, so runtimes refuse the model.",
                      key, value->count, tk_plural(value->count), wanted,
                      per_layer ? "blocks" : "sections");
}

static void check_parameter(const tk_hyperparameters *m, const tk_parameter_info *p,
                            tk_report *report)
{
    const tk_header *header = m->header;
    uint64_t size;
    double real;
    tk_label key = tk_arch_key(header, p->suffix);
    const tk_value *value = tk_header_get(header, key.text);
    if (!value && tk_has_traits(m->traits, p->required))
        report_missing(key.text, report);
    else if (value && value->type == TK_VALUE_ARRAY && p->form >= TK_TAKES_PER_LAYER)
        check_array(m, p, key.text, report);
    else if ((p->form == TK_TAKES_SIZE || p->form == TK_TAKES_HEADS) &&
             tk_value_uint(value, &size) && size == 0)
        TK_ERROR_WITH(TK_CURE_RESTORE_KEY, report, "model.key_value", tk_at_key(key.text),
                      "%s is 0, which no model can have.", key.text);
    else if (tk_value_real(value, &real) && !isfinite(real))
        TK_ERROR_WITH(TK_CURE_RESTORE_KEY, report, "model.key_value", tk_at_key(key.text),
                      "%s is %g, which no model can have.", key.text, real);
    else
        tk_check_key_type(header, key.text, p->form == TK_TAKES_REAL ? TK_VALUE_F32 : TK_VALUE_U32,
                          report);
}

static void check_at_most(const tk_header *header, tk_parameter parameter, uint64_t number,
                          const char *what, uint64_t limit, tk_report *report)
{
    tk_label key = tk_parameter_key(header, parameter);
    if (limit > 0 && number > limit && tk_parameter_value(header, parameter))
        TK_ERROR_WITH(TK_CURE_RESTORE_KEY, report, "model.key_value", tk_at_key(key.text),
                      "%s is %" PRIu64 ", more than %s (%" PRIu64 ").", key.text, number, what,
                      limit);
}

static void check_special_token(const tk_header *header, const tk_key *key, uint64_t tokens,
                                tk_report *report)
{
    uint64_t id;
    if (tk_value_uint(&key->value, &id) && id >= tokens)
        TK_WARNING_WITH(TK_CURE_RESTORE_KEY, report, "model.token_id", tk_at_key(key->name),
                        "%s is %" PRIu64 ", and the vocabulary has %" PRIu64
                        " tokens. Runtimes fall "
                        "back on a default, and may then never stop.",
                        key->name, id, tokens);
    tk_check_key_type(header, key->name, TK_VALUE_U32, report);
}

static void check_vocabulary(const tk_header *header, tk_report *report)
{
    static const char *const per_token[] = {"tokenizer.ggml.scores", "tokenizer.ggml.token_type"};
    const tk_value *tokens = tk_header_get(header, TK_KEY_TOKENS);
    if (!tk_value_is_array_of(tokens, TK_VALUE_STRING))
        return;
    for (size_t i = 0; i < TK_COUNT(per_token); i++) {
        const tk_value *list = tk_header_get(header, per_token[i]);
        if (list && list->count < tokens->count)
            TK_ERROR_WITH(TK_CURE_RESTORE_KEY, report, "model.array_length",
                          tk_at_key(per_token[i]),
                          "%s has %" PRIu64 " items for %" PRIu64 " tokens, so runtimes refuse the "
                          "model.",
                          per_token[i], list->count, tokens->count);
    }
    for (const tk_key *key = header->keys; key < header->keys + header->key_count; key++)
        if (tk_starts_with(key->name, "tokenizer.ggml.") && tk_ends_with(key->name, "_token_id"))
            check_special_token(header, key, tokens->count, report);
}

static void check_tokenizer(const tk_header *header, tk_report *report)
{
    const tk_value *model = tk_header_get(header, TK_KEY_TOKENIZER);
    const tk_value *tokens = tk_header_get(header, TK_KEY_TOKENS);
    const tk_tensor *embedding = tk_header_tensor(header, TK_EMBEDDING);
    if (tk_tokenizer_of(header) == TK_TOKENIZER_NONE)
        return;
    if (!model || !tokens)
        report_missing(model ? TK_KEY_TOKENS : TK_KEY_TOKENIZER, report);
    else if (embedding && embedding->dims[1] != tokens->count)
        tk_error(report, "model.vocabulary", (tk_place){TK_EMBEDDING, TK_KEY_TOKENS},
                 "The vocabulary has %" PRIu64 " tokens and " TK_EMBEDDING " has %" PRIu64 " rows, "
                 "so runtimes refuse the model. Convert it again with its own tokenizer, or get "
                 "another edition.",
                 tokens->count, embedding->dims[1]);
}

static void check_model(const tk_hyperparameters *m, tk_report *report)
{
    const tk_header *header = m->header;
    for (tk_parameter p = 0; p < TK_PARAMETER_COUNT; p++)
        if (tk_has_traits(m->traits, tk_parameter_about(p)->checked))
            check_parameter(m, tk_parameter_about(p), report);
    check_at_most(header, TK_PARAMETER_MTP_LAYERS, m->mtp_layers, "block_count", m->layers, report);
    check_at_most(header, TK_PARAMETER_EXPERTS_USED, m->experts_used, "expert_count", m->experts,
                  report);
    check_at_most(header, TK_PARAMETER_ROPE_SIZE, m->rope.size, "a head's size", m->key_size,
                  report);
    check_tokenizer(header, report);
    tk_check_shapes(m, report);
}

/* The architecture's name starts every hyperparameter's, so it can be told from them. */
static void check_named(const tk_header *header, tk_report *report)
{
    if (tk_header_get(header, TK_KEY_ARCHITECTURE))
        return;
    report_missing(TK_KEY_ARCHITECTURE, report);
    for (size_t i = 0; i < header->key_count; i++) {
        const char *key = header->keys[i].name;
        size_t length = strspn(key, "abcdefghijklmnopqrstuvwxyz0123456789-_");
        if (length > 0 && strcmp(key + length, ".block_count") == 0) {
            tk_offer(report, header->shell_path, TK_DO_SET, TK_KEY_ARCHITECTURE,
                     tk_label_format("string:%.*s", (int)length, key).text);
            return;
        }
    }
}

void tk_check_architecture(const tk_header *header, tk_report *report)
{
    tk_kind kind = tk_header_kind(header);
    if (kind == TK_KIND_FRAGMENT)
        tk_note(report, "model.incomplete", tk_nowhere(),
                "The file declares few of a model's hyperparameters, or none, so llama.cpp cannot "
                "load it, and its tensors were not checked against an architecture.");
    if (kind == TK_KIND_MODEL || kind == TK_KIND_VOCABULARY)
        check_vocabulary(header, report);
    if (kind != TK_KIND_MODEL)
        return;
    check_named(header, report);
    tk_hyperparameters model = tk_hyperparameters_read(header);
    if (model.architecture)
        check_model(&model, report);
}
