/* The keys that describe a model, as llama.cpp reads them. */
#include "verify/rules.h"

#include "core/bytes.h"
#include "gguf/names.h"
#include "ternkit/verify/kind.h"
#include "verify/run/vocabulary.h"

#include <inttypes.h>

#define RESTORE "Set it with gguf-edit to what the original model has, or get another edition."

enum { ROPE_SECTIONS = 4 };

static const struct {
    const char *name;
    unsigned traits;
} architectures[] = {
    {"llama", TK_LLAMA | TK_UNIFORM},
    {"qwen3", TK_QWEN | TK_UNIFORM | TK_DENSE},
    {"qwen3moe", TK_QWEN | TK_UNIFORM | TK_SPARSE},
    {"qwen35", TK_QWEN | TK_HYBRID | TK_QWEN35 | TK_DENSE},
    {"qwen35moe", TK_QWEN | TK_HYBRID | TK_QWEN35 | TK_SPARSE},
    {"qwen3next", TK_QWEN | TK_HYBRID | TK_QWEN_NEXT | TK_SPARSE},
};

/* SIZE is a u32 above 0, and COUNT any u32. The last three may be arrays, and HEADS may be 0 only
 * in one. */
typedef enum form { SIZE, COUNT, REAL, PER_BLOCK, HEADS, PER_SECTION } form;

typedef struct parameter {
    const char *suffix;
    form form;
    unsigned traits; /* it is read where all of these hold */
    bool is_required;
} parameter;

static const parameter parameters[] = {
    {"block_count", SIZE, TK_ANY, true},
    {"context_length", SIZE, TK_ANY, true},
    {"embedding_length", SIZE, TK_ANY, true},
    {"feed_forward_length", PER_BLOCK, TK_DENSE, true},
    {"feed_forward_length", PER_BLOCK, TK_SPARSE},
    {"attention.head_count", HEADS, TK_ANY, true},
    {"attention.head_count_kv", HEADS},
    {"attention.key_length", SIZE},
    {"attention.value_length", SIZE},
    {"attention.layer_norm_rms_epsilon", REAL, TK_ANY, true},
    {"rope.dimension_count", COUNT},
    {"rope.freq_base", REAL},
    {"rope.dimension_sections", PER_SECTION, TK_QWEN35, true},
    {"nextn_predict_layers", COUNT},
    {"expert_count", SIZE, TK_SPARSE, true},
    {"expert_used_count", PER_BLOCK, TK_SPARSE, true},
    {"expert_feed_forward_length", PER_BLOCK, TK_SPARSE | TK_QWEN},
    {"expert_shared_feed_forward_length", COUNT, TK_SPARSE | TK_HYBRID},
    {"ssm.conv_kernel", SIZE, TK_HYBRID, true},
    {"ssm.inner_size", SIZE, TK_HYBRID, true},
    {"ssm.state_size", SIZE, TK_HYBRID, true},
    {"ssm.time_step_rank", SIZE, TK_HYBRID, true},
    {"ssm.group_count", SIZE, TK_HYBRID, true},
    {"full_attention_interval", SIZE, TK_HYBRID},
    {"attention.recurrent_layers", PER_BLOCK, TK_HYBRID},
};

static void report_missing(const char *key, tk_report *report)
{
    tk_error(report, "model.key_missing", tk_at_key(key),
             "The key %s is missing, so runtimes refuse the model. " RESTORE, key);
}

static void check_array(const tk_header *header, const parameter *p, const char *key,
                        tk_report *report)
{
    const tk_value *value = tk_header_get(header, key);
    bool per_block = p->form != PER_SECTION;
    uint64_t wanted =
        per_block ? tk_header_arch_uint(header, "block_count", value->count) : ROPE_SECTIONS;
    if (value->item_type != TK_VALUE_U32 && value->item_type != TK_VALUE_I32 &&
        value->item_type != TK_VALUE_BOOL)
        tk_error(report, "key.type", tk_at_key(key),
                 "%s is stored as %s, and llama.cpp takes only u32[] or i32[]. " RESTORE, key,
                 tk_value_type_label(value).text);
    else if (value->count != wanted)
        tk_error(
            report, "model.array_length", tk_at_key(key),
            "%s has %" PRIu64 " item%s for %" PRIu64 " %s, so runtimes refuse the model. " RESTORE,
            key, value->count, tk_plural(value->count), wanted, per_block ? "blocks" : "sections");
}

static void check_parameter(const tk_header *header, const parameter *p, tk_report *report)
{
    tk_label key = tk_arch_key(header, p->suffix);
    const tk_value *value = tk_header_get(header, key.text);
    if (!value && p->is_required)
        report_missing(key.text, report);
    else if (value && value->type == TK_VALUE_ARRAY && p->form >= PER_BLOCK)
        check_array(header, p, key.text, report);
    else if ((p->form == SIZE || p->form == HEADS) &&
             tk_header_arch_uint(header, p->suffix, 1) == 0)
        tk_error(report, "model.key_value", tk_at_key(key.text),
                 "%s is 0, which no model can have. " RESTORE, key.text);
    else
        tk_check_key_type(header, key.text, p->form == REAL ? TK_VALUE_F32 : TK_VALUE_U32, report);
}

static void check_at_most(const tk_header *header, const char *part, const char *whole,
                          tk_report *report)
{
    uint64_t number = tk_header_arch_uint(header, part, 0);
    uint64_t limit = tk_header_arch_uint(header, whole, UINT64_MAX);
    tk_label key = tk_arch_key(header, part);
    if (number > limit)
        tk_error(report, "model.key_value", tk_at_key(key.text),
                 "%s is %" PRIu64 ", more than %s (%" PRIu64 "). " RESTORE, key.text, number, whole,
                 limit);
}

static void check_rope(const tk_header *header, tk_report *report)
{
    uint64_t heads = tk_header_arch_uint(header, "attention.head_count", 0);
    uint64_t share = heads ? tk_header_arch_uint(header, "embedding_length", 0) / heads : 0;
    uint64_t head = tk_header_arch_uint(header, "attention.key_length", share);
    uint64_t turned = tk_header_arch_uint(header, "rope.dimension_count", 0);
    tk_label key = tk_arch_key(header, "rope.dimension_count");
    if (head > 0 && turned > head)
        tk_error(report, "model.key_value", tk_at_key(key.text),
                 "%s is %" PRIu64 ", more than a head's size (%" PRIu64 "). " RESTORE, key.text,
                 turned, head);
}

static void check_special_token(const tk_header *header, const tk_key *key, uint64_t tokens,
                                tk_report *report)
{
    uint64_t id;
    if (tk_value_uint(&key->value, &id) && id >= tokens)
        tk_warning(report, "model.token_id", tk_at_key(key->name),
                   "%s is %" PRIu64 ", and the vocabulary has %" PRIu64 " tokens. Runtimes fall "
                   "back on a default, and may then never stop. " RESTORE,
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
            tk_error(report, "model.array_length", tk_at_key(per_token[i]),
                     "%s has %" PRIu64 " items for %" PRIu64 " tokens, so runtimes refuse the "
                     "model. " RESTORE,
                     per_token[i], list->count, tokens->count);
    }
    for (const tk_key *key = header->keys; key < header->keys + header->key_count; key++)
        if (tk_starts_with(key->name, "tokenizer.ggml.") && tk_ends_with(key->name, "_token_id"))
            check_special_token(header, key, tokens->count, report);
}

static void check_tokenizer(const tk_header *header, tk_report *report)
{
    static const char model_key[] = "tokenizer.ggml.model";
    const tk_value *model = tk_header_get(header, model_key);
    const tk_value *tokens = tk_header_get(header, TK_KEY_TOKENS);
    const tk_tensor *embedding = tk_header_tensor(header, TK_EMBEDDING);
    if (tk_value_is_text(model, "none") || tk_value_is_text(model, "no_vocab"))
        return;
    if (!model || !tokens)
        report_missing(model ? TK_KEY_TOKENS : model_key, report);
    else if (embedding && embedding->dims[1] != tokens->count)
        tk_error(report, "model.vocabulary", (tk_place){TK_EMBEDDING, TK_KEY_TOKENS},
                 "The vocabulary has %" PRIu64 " tokens and " TK_EMBEDDING " has %" PRIu64 " rows, "
                 "so runtimes refuse the model. Convert it again with its own tokenizer, or get "
                 "another edition.",
                 tokens->count, embedding->dims[1]);
}

static void check_model(const tk_header *header, unsigned traits, tk_report *report)
{
    if (traits & TK_LLAMA)
        traits |= tk_header_arch_uint(header, "expert_count", 0) ? TK_SPARSE : TK_DENSE;
    for (const parameter *p = parameters; p < parameters + TK_COUNT(parameters); p++)
        if (!(p->traits & ~traits))
            check_parameter(header, p, report);
    check_at_most(header, "nextn_predict_layers", "block_count", report);
    check_at_most(header, "expert_used_count", "expert_count", report);
    check_rope(header, report);
    check_tokenizer(header, report);
    tk_check_anatomy(header, traits, report);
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
        if (length > 0 && strcmp(key + length, ".block_count") == 0)
            tk_suggest(report, "%s --set " TK_KEY_ARCHITECTURE "=string:%.*s",
                       tk_command(header, "gguf-edit").text, (int)length, key);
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
    for (size_t i = 0; i < TK_COUNT(architectures); i++)
        if (tk_value_is_text(tk_header_get(header, TK_KEY_ARCHITECTURE), architectures[i].name))
            check_model(header, architectures[i].traits, report);
}
