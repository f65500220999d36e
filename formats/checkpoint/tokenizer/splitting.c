/* What a tokenizer does to a text before it looks for tokens. llama.cpp has a fixed set of such
 * rules, and tokenizer.ggml.pre is set only if tokenizer.json describes exactly one of them. */
#include "formats/checkpoint/tokenizer/vocabulary.h"

#include "gguf/names.h"

static bool has_type(const json_t *step, const char *type)
{
    return tk_json_is_text(tk_json_get(step, "type"), type);
}

static bool is_set(const json_t *step, const char *name)
{
    return json_is_true(tk_json_get(step, name));
}

/* The regular expression of a Split step, or NULL. Isolating the matches is the same as removing
 * all else, since these expressions match every part of a text. */
static const char *split_expression(const json_t *step)
{
    bool keeps = tk_json_is_text(tk_json_get(step, "behavior"),
                                 is_set(step, "invert") ? "Removed" : "Isolated");
    return has_type(step, "Split") && keeps
               ? json_string_value(tk_json_get(tk_json_get(step, "pattern"), "Regex"))
               : NULL;
}

static const tk_pretokenizer *recognize(const json_t *steps)
{
    const json_t *stage = tk_json_get(steps, "pre_tokenizer");
    const json_t *first = tk_tokenizer_step(stage, "pretokenizers", 0);
    const char *split = split_expression(first);
    bool cuts_digits = has_type(first, "Digits") && is_set(first, "individual_digits");
    size_t last = split || cuts_digits;
    const json_t *bytes = tk_tokenizer_step(stage, "pretokenizers", last);
    if (!has_type(bytes, "ByteLevel") || is_set(bytes, "add_prefix_space") ||
        json_is_false(tk_json_get(bytes, "use_regex")) != (split != NULL) ||
        tk_tokenizer_step(stage, "pretokenizers", last + 1))
        return NULL;
    return tk_pretokenizer_like(split, cuts_digits, is_set(steps, "ignore_merges"));
}

static bool set_for_bytes(tk_token_table *v)
{
    tk_checkpoint *c = v->c;
    const json_t *stage = tk_json_get(v->steps, "normalizer"), *step;
    const tk_pretokenizer *rule = recognize(v->steps);
    bool composes = false;
    for (size_t i = 0; (step = tk_tokenizer_step(stage, "normalizers", i)); i++) {
        composes |= has_type(step, "NFC");
        rule = has_type(step, "NFC") ? rule : NULL;
    }
    if (!rule)
        tk_note(c->report, "checkpoint.pretokenizer", tk_at_key(TK_KEY_PRETOKENIZER),
                "%s/" TK_TOKENIZER_FILE
                " splits text by none of the rules that ternkit knows (" TK_PRETOKENIZER_NAMES
                "), so the key is not set.",
                c->path);
    if (rule && !rule->whole_words && is_set(v->steps, "ignore_merges"))
        tk_note(c->report, "tokenizer.differs", tk_at_key(TK_KEY_PRETOKENIZER),
                "The tokenizer of %s looks each word up whole, and runtimes only merge. That "
                "differs for a token that its own "
                "letters do not merge into, if the vocabulary has one.",
                c->path);
    if (composes)
        tk_note_nfc(c->report);
    return (!rule ||
            tk_header_set_text(c->header, TK_KEY_PRETOKENIZER, rule->names[0], c->report)) &&
           (!composes ||
            tk_header_set_number(c->header, TK_KEY_NFC, TK_VALUE_BOOL, true, c->report));
}

/* Where a SentencePiece tokenizer puts a space before a text. */
typedef enum prefixing {
    NEVER,
    ALWAYS,       /* after each marker too, as llama.cpp does */
    UNLESS_THERE, /* the same, but not before another space: Metaspace's "always" */
    FIRST,        /* the same, and not after a marker */
} prefixing;

static prefixing prefixing_of_steps(const json_t *steps)
{
    const json_t *step;
    for (size_t i = 0;
         (step = tk_tokenizer_step(tk_json_get(steps, "normalizer"), "normalizers", i)); i++)
        if (has_type(step, "Prepend"))
            return ALWAYS;
    for (size_t i = 0;
         (step = tk_tokenizer_step(tk_json_get(steps, "pre_tokenizer"), "pretokenizers", i)); i++) {
        const json_t *scheme = tk_json_get(step, "prepend_scheme");
        if (has_type(step, "Metaspace") && !tk_json_is_text(scheme, "never") &&
            !json_is_false(tk_json_get(step, "add_prefix_space")))
            return tk_json_is_text(scheme, "first") ? FIRST : UNLESS_THERE;
    }
    return NEVER;
}

/* transformers' LlamaTokenizer makes its own steps, whatever tokenizer.json has. */
static prefixing prefixing_of(const tk_token_table *v)
{
    const json_t *class = tk_json_get(v->settings, "tokenizer_class");
    bool is_off = json_is_false(tk_json_get(v->settings, "add_prefix_space"));
    if (tk_json_is_text(class, "LlamaTokenizer") || tk_json_is_text(class, "LlamaTokenizerFast"))
        return is_off ? NEVER : is_set(v->settings, "legacy") ? UNLESS_THERE : FIRST;
    return v->steps ? prefixing_of_steps(v->steps) : v->adds_space && !is_off ? ALWAYS : NEVER;
}

/* For FIRST neither value of the key is right. A chat begins with a marker, so false gives all of
 * its tokens; true gives those of a text with no marker. */
static bool set_prefixing(tk_token_table *v)
{
    tk_checkpoint *c = v->c;
    prefixing source = prefixing_of(v);
    bool is_for_chat = source == FIRST && tk_header_get(c->header, TK_KEY_CHAT_TEMPLATE);
    tk_value token = tk_token_text(c->header, tk_vocabulary_setting(c->header, TK_KEY_END_TOKEN));
    tk_label end = token.data ? tk_text_label(&token) : (tk_label){"</s>"};
    const char *marker = is_for_chat ? "" : end.text;
    if (source == FIRST)
        tk_warning(
            c->report, "tokenizer.differs", tk_at_key(TK_KEY_ADDS_SPACE),
            "The tokenizer of %s puts a space before a text but not after a marker "
            "(Metaspace's \"first\"), and no key can say so. %s: \"%sHello\" is \"%s%sHello\" "
            "in the source, and \"%s%sHello\" in a runtime." TK_CURE
            "If the other kind matters more, give --override-kv " TK_KEY_ADDS_SPACE "=bool:%s.",
            c->path,
            is_for_chat ? "Chats get the right tokens, and bare texts do not"
                        : "Bare texts get the right tokens, and those with markers do not",
            marker, marker, is_for_chat ? "▁" : "", marker, is_for_chat ? "" : "▁",
            is_for_chat ? "true" : "false");
    else if (source == UNLESS_THERE)
        tk_note(c->report, "tokenizer.differs", tk_at_key(TK_KEY_ADDS_SPACE),
                "The tokenizer of %s puts no space before another, and runtimes do: \" Hello\" is "
                "\"▁Hello\" in the source, and \"▁▁Hello\" in a runtime.",
                c->path);
    return tk_header_set_number(c->header, TK_KEY_ADDS_SPACE, TK_VALUE_BOOL,
                                source != NEVER && !is_for_chat, c->report);
}

/* The only normalizing that llama.cpp's SentencePiece does is to prepend a space and to mark
 * spaces. */
static bool check_normalizers(const tk_token_table *v)
{
    const json_t *stage = tk_json_get(v->steps, "normalizer"), *step;
    for (size_t i = 0; (step = tk_tokenizer_step(stage, "normalizers", i)); i++)
        if (!has_type(step, "Prepend") &&
            !(has_type(step, "Replace") &&
              tk_json_is_text(tk_json_get(tk_json_get(step, "pattern"), "String"), " ")))
            return TK_FAIL(v->c->report, "checkpoint.tokenizer", tk_nowhere(),
                           "%s/" TK_TOKENIZER_FILE
                           " changes a text by the normalizer %s, and runtimes would not. Remove "
                           "it there if your prompts do not need it.",
                           v->c->path, tk_json_label(tk_json_get(step, "type")).text);
    return true;
}

bool tk_import_splitting(tk_token_table *v)
{
    tk_checkpoint *c = v->c;
    if (is_set(v->settings, "split_special_tokens"))
        return TK_FAIL(c->report, "checkpoint.tokenizer", tk_at_key("split_special_tokens"),
                       "%s/" TK_TOKENIZER_CONFIG_FILE
                       " sets split_special_tokens, and a runtime would keep those tokens whole. "
                       "Set it to false, if the model was trained with them whole.",
                       c->path);
    if (v->kind == TK_TOKENIZER_BPE)
        return set_for_bytes(v);
    return check_normalizers(v) &&
           tk_header_set_text(c->header, TK_KEY_PRETOKENIZER, "default", c->report) &&
           set_prefixing(v);
}
