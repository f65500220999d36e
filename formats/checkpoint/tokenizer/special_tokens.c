/* The tokens that start and end a text, and the chat template. */
#include "formats/checkpoint/tokenizer/vocabulary.h"

#include "core/bytes.h"
#include "core/system/system.h"

#define TEMPLATE_FOLDER "additional_chat_templates"

/* Places in tk_special_tokens. */
enum { START, END };

const tk_special_token tk_special_tokens[] = {
    [START] = {"bos_token", "bos_token_id", TK_KEY_START_TOKEN},
    [END] = {"eos_token", "eos_token_id", TK_KEY_END_TOKEN},
    {"unk_token", "unk_token_id", "tokenizer.ggml.unknown_token_id"},
    {"pad_token", "pad_token_id", TK_KEY_PADDING_TOKEN},
    {0},
};

/* Added tokens come last, and win over a plain one with the same text. */
static size_t id_of(const tk_token_table *v, const json_t *token)
{
    const json_t *text = tk_token_content(token);
    for (size_t id = v->count; json_is_string(text) && id-- > 0;)
        if (v->tokens[id].text && v->tokens[id].size == json_string_length(text) &&
            memcmp(v->tokens[id].text, json_string_value(text), v->tokens[id].size) == 0)
            return id;
    return TK_ABSENT;
}

/* The token that a part of a post-processor's template stands for. Its name need not be its text.
 */
static const json_t *token_of_part(const json_t *step, const json_t *part, size_t *count)
{
    const json_t *name = tk_json_get(tk_json_get(part, "SpecialToken"), "id");
    const json_t *known = json_is_string(name) ? tk_json_get(tk_json_get(step, "special_tokens"),
                                                             json_string_value(name))
                                               : NULL;
    const json_t *texts = tk_json_get(known, "tokens");
    *count += texts ? json_array_size(texts) : name != NULL;
    return texts ? json_array_get(texts, 0) : name;
}

/* Finds the tokens that the post-processor puts at the START and the END of a text, each NULL for
 * none. It fails if there are several at either. */
static bool find_added_ends(const tk_token_table *v, const json_t *added[2])
{
    static const char *const of_bert[] = {[START] = "cls", [END] = "sep"}; /* and of RoBERTa */
    const json_t *stage = tk_json_get(v->steps, "post_processor"), *step, *part;
    size_t counts[2] = {0};
    for (size_t i = 0; (step = tk_tokenizer_step(stage, "processors", i)); i++) {
        size_t side = START;
        for (size_t p = 0; (part = json_array_get(tk_json_get(step, "single"), p)); p++) {
            if (tk_json_get(part, "Sequence"))
                side = END;
            else
                added[side] = token_of_part(step, part, &counts[side]);
        }
        for (side = START; side <= END; side++) {
            if ((part = json_array_get(tk_json_get(step, of_bert[side]), 0))) {
                added[side] = part;
                counts[side]++;
            }
        }
    }
    return (counts[START] < 2 && counts[END] < 2) ||
           TK_FAIL(v->c->report, "checkpoint.tokenizer", tk_nowhere(),
                   "%s/" TK_TOKENIZER_FILE " puts several tokens %s every text, and a key can name "
                   "only one. Take the others out of its post_processor, and put them into your "
                   "prompts.",
                   v->c->path, counts[START] > 1 ? "before" : "after");
}

/* The id that config.json gives. Of a list of ids, the first is the usual one. */
static size_t configured_id(const tk_token_table *v, const char *name)
{
    const json_t *first = tk_json_item(tk_json_get(v->c->config, name), 0);
    uint64_t id;
    return tk_json_count(first, &id) && id < v->count ? id : TK_ABSENT;
}

bool tk_import_special_tokens(tk_token_table *v)
{
    tk_checkpoint *c = v->c;
    const json_t *map = tk_checkpoint_json(c, TK_SPECIAL_TOKENS_FILE, false), *added[2] = {NULL};
    bool ok = map && find_added_ends(v, added);
    for (size_t i = 0; ok && tk_special_tokens[i].name; i++) {
        const tk_special_token *s = &tk_special_tokens[i];
        size_t id = id_of(v, i == START || i == END ? added[i] : NULL);
        id = id == TK_ABSENT ? id_of(v, tk_json_get(v->settings, s->name)) : id;
        id = id == TK_ABSENT ? id_of(v, tk_json_get(map, s->name)) : id;
        id = id == TK_ABSENT ? configured_id(v, s->id_name) : id;
        ok =
            id == TK_ABSENT || tk_header_set_number(c->header, s->key, TK_VALUE_U32, id, c->report);
    }
    /* With a tokenizer.json, transformers heeds these two settings no more. */
    const json_t *start = tk_json_get(v->settings, "add_bos_token");
    bool adds_start = v->steps ? added[START] != NULL
                      : start  ? json_is_true(start)
                               : v->kind == TK_TOKENIZER_SENTENCEPIECE;
    bool adds_end =
        v->steps ? added[END] != NULL : json_is_true(tk_json_get(v->settings, "add_eos_token"));
    if (v->is_borrowed) /* the base's keys say what is added */
        return ok;
    return ok &&
           tk_header_set_number(c->header, TK_KEY_ADDS_START, TK_VALUE_BOOL, adds_start,
                                c->report) &&
           (!(adds_end || (v->base && tk_header_get(v->base, TK_KEY_ADDS_END))) ||
            tk_header_set_number(c->header, TK_KEY_ADDS_END, TK_VALUE_BOOL, adds_end, c->report));
}

static bool set_template(tk_checkpoint *c, const char *name, const char *text)
{
    tk_label key = strcmp(name, "default") == 0 ? (tk_label){TK_KEY_CHAT_TEMPLATE}
                                                : tk_label_format(TK_KEY_CHAT_TEMPLATE ".%s", name);
    return !text || tk_header_set_text(c->header, key.text, text, c->report);
}

static bool set_from_file(tk_checkpoint *c, const char *name, const char *file)
{
    const char *text = tk_checkpoint_has(c, file) ? tk_checkpoint_text(c, file, NULL) : "";
    return text && set_template(c, name, *text ? text : NULL);
}

static bool set_named_templates(tk_checkpoint *c)
{
    if (!tk_checkpoint_has(c, TEMPLATE_FOLDER))
        return true;
    const char *folder = tk_arena_format(&c->scratch, c->report, "%s/" TEMPLATE_FOLDER, c->path);
    const char **paths = folder ? tk_folder_list(&c->scratch, folder, c->report) : NULL;
    for (; paths && *paths; paths++) {
        const char *file = tk_path_name(*paths);
        if (tk_ends_with(file, ".jinja") &&
            !set_from_file(
                c, tk_label_format("%.*s", (int)(strlen(file) - strlen(".jinja")), file).text,
                tk_label_format(TEMPLATE_FOLDER "/%s", file).text))
            return false;
    }
    return paths != NULL;
}

/* A file wins over the config, as in transformers. */
bool tk_import_template(tk_token_table *v)
{
    tk_checkpoint *c = v->c;
    if (tk_checkpoint_has(c, TK_TEMPLATE_FILE))
        return set_from_file(c, "default", TK_TEMPLATE_FILE) && set_named_templates(c);
    const json_t *holder = tk_json_get(v->settings, "chat_template")
                               ? v->settings
                               : tk_checkpoint_json(c, TK_TEMPLATE_JSON_FILE, false);
    const json_t *given = tk_json_get(holder, "chat_template");
    bool ok = holder && set_template(c, "default", json_string_value(given));
    for (size_t i = 0; ok && i < json_array_size(given); i++) {
        const json_t *entry = json_array_get(given, i);
        const char *name = json_string_value(tk_json_get(entry, "name"));
        ok = !name || set_template(c, name, json_string_value(tk_json_get(entry, "template")));
    }
    return ok;
}
