/* Added tokens that would not work in a runtime as they do in transformers. */
#include "formats/checkpoint/tokenizer/vocabulary.h"

#include "core/bytes.h"
#include "gguf/names.h"

static bool has_role(const tk_token_table *v, const char *role, const tk_token_entry *t)
{
    return tk_json_is_text(tk_token_content(tk_json_get(v->settings, role)), t->text);
}

static bool template_has(const tk_token_table *v, const char *before, const tk_token_entry *t,
                         const char *after)
{
    const tk_value *template = tk_header_get(v->c->header, TK_KEY_CHAT_TEMPLATE);
    tk_label text = tk_label_format("%s%.*s%s", before, (int)t->size, t->text, after);
    return template && *text.text &&
           tk_value_contains(template, &(tk_value){TK_VALUE_STRING, .data = text.text,
                                                   .size = strlen(text.text)});
}

/* Checks the added tokens that have no row in the embedding. Many checkpoints have a spare one
 * that nothing uses, which is only a warning. An adapter's were added in order to be used. */
static bool check_rowless(const tk_token_table *v)
{
    const tk_token_entry *tokens = v->beyond.data;
    size_t count = v->beyond.size / sizeof *tokens;
    for (const tk_token_entry *t = tokens; count > 0 && t < tokens + count; t++)
        if (has_role(v, "eos_token", t) || has_role(v, "bos_token", t) ||
            template_has(v, "", t, "") || (v->base && !has_role(v, "pad_token", t)))
            return TK_FAIL(v->c->report, "checkpoint.tokenizer", tk_nowhere(),
                           "The tokenizer of %s adds %.60s, and the embedding has no row for it. "
                           "Resize the embedding before training, and save it%s.",
                           v->c->path, t->text,
                           v->base ? " with the adapter (save_embedding_layers=True). If the base "
                                     "has that token too, and the training did not use it, take "
                                     "the tokenizer's files out of the adapter's folder"
                                   : "");
    if (count > 0)
        tk_warning(
            v->c->report, "checkpoint.tokenizer", tk_nowhere(),
            "The tokenizer of %s adds %zu token%s that the embedding has no row for, and so the "
            "model lacks them. If it needs them, get the edition with a larger embedding.",
            v->c->path, count, tk_plural(count));
    return true;
}

/* A text that the source and a runtime would tokenize differently. */
static tk_label example_of(const tk_token_entry *t)
{
    return tk_label_format(t->strips_right  ? "\"%.60s a\""
                           : t->strips_left ? "\"a %.60s\""
                                            : "\"a%.60sb\"",
                           t->text);
}

static const char *const spaces[] = {" ", "\n", "\\n"};

static bool precedes_space(const tk_token_table *v, const tk_token_entry *t)
{
    for (size_t i = 0; i < TK_COUNT(spaces); i++)
        if (template_has(v, "", t, spaces[i]))
            return true;
    return false;
}

/* No GGUF key can say that a token strips white space. For a special token, that matters only if
 * the chat template puts white space beside it. */
static bool check_stripping(const tk_token_table *v, const tk_token_entry *t)
{
    for (size_t i = 0; i < TK_COUNT(spaces); i++)
        if ((t->strips_left && template_has(v, spaces[i], t, "")) ||
            (t->strips_right && template_has(v, "", t, spaces[i])))
            return TK_FAIL(v->c->report, "checkpoint.tokenizer", tk_nowhere(),
                           "In %s, %.60s swallows the white space that the chat template puts "
                           "beside it, and no key can say so: %s would get other tokens. Take it "
                           "out of the template, which "
                           "changes no token in transformers.",
                           v->c->path, t->text, example_of(t).text);
    tk_note(v->c->report, "tokenizer.differs", tk_nowhere(),
            "In %s, %.60s %s, and no key can say so. Chats get the right tokens, but %s does not.",
            v->c->path, t->text,
            t->is_word && !t->strips_left && !t->strips_right
                ? "matches only as a whole word"
                : "swallows the white space beside it",
            example_of(t).text);
    return true;
}

/* A token that is not special may occur in any text, so none of its matching options can be
 * ignored. */
static bool check_matching(const tk_token_table *v, const tk_token_entry *t)
{
    const char *setting = t->strips_left    ? "lstrip"
                          : t->strips_right ? "rstrip"
                          : t->is_word      ? "single_word"
                                            : NULL;
    if (!setting || t->type != TK_TOKEN_USER)
        return !setting || check_stripping(v, t);
    return TK_FAIL(
        v->c->report, "checkpoint.tokenizer", tk_nowhere(),
        "In %s, the added token %.60s has %s, which no key can say, so a runtime would split "
        "%s otherwise. To accept that, set it to false in " TK_TOKENIZER_FILE ".",
        v->c->path, t->text, setting, example_of(t).text);
}

static bool has_token(const tk_token_table *v, const char *text)
{
    for (const tk_token_entry *t = v->tokens; t < v->tokens + v->count; t++)
        if (t->text && t->size == strlen(text) && memcmp(t->text, text, t->size) == 0)
            return true;
    return false;
}

/* Whether llama.cpp's stripping is closer to this tokenizer than none is. */
static bool wants_stripping(const tk_token_table *v)
{
    size_t helped = 0, harmed = 0;
    for (const tk_token_entry *t = v->tokens; t < v->tokens + v->count; t++) {
        if (!t->text || !tk_token_would_strip(t->text, t->size, tk_token_is_special(t->type)))
            continue;
        if (!t->strips_right && precedes_space(v, t))
            return false;
        ++*(t->strips_right ? &helped : &harmed);
    }
    for (size_t i = 0; i < TK_COUNT(tk_tokens_for_stripping); i++)
        if (helped > harmed && !has_token(v, tk_tokens_for_stripping[i]))
            return false;
    return helped > harmed;
}

/* Adds the word to general.name, or breaks it there. */
static bool name_for_stripping(const tk_token_table *v, bool strips)
{
    tk_checkpoint *c = v->c;
    for (const char *word; ((word = tk_find_stripping_word(c->header)) != NULL) != strips;) {
        const tk_value *old = tk_header_get(c->header, "general.name");
        const char *text = old ? old->data : "", *end = text + (old ? old->size : 0),
                   *digit = word ? memchr(word, '3', (size_t)(end - word)) : NULL;
        const char *name =
            word ? tk_arena_format(&c->scratch, c->report, "%.*s %.*s", (int)(word + 3 - text),
                                   text, (int)(end - digit), digit)
                 : tk_arena_format(&c->scratch, c->report, "%.*s (" TK_STRIPPING_WORD ")",
                                   (int)(end - text), text);
        if (!name || !tk_header_set_text(c->header, "general.name", name, c->report))
            return false;
    }
    return true;
}

bool tk_check_added_tokens(const tk_token_table *v)
{
    bool strips = v->base ? tk_find_stripping_word(v->base) != NULL : wants_stripping(v);
    if (!v->base && !name_for_stripping(v, strips))
        return false;
    for (const tk_token_entry *t = v->tokens; t < v->tokens + v->count; t++) {
        tk_token_entry left = *t;
        left.strips_right &=
            !(strips && t->text &&
              tk_token_would_strip(t->text, t->size, tk_token_is_special(t->type)));
        if (!check_matching(v, &left))
            return false;
    }
    return check_rowless(v);
}
