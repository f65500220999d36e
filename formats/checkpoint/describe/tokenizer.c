/* Writing a model's tokenizer as transformers' files. tokenizer.json is appended to a text one
 * entry at a time, since as one Jansson tree it would take 200 MiB. */
#include "formats/checkpoint/describe/describe.h"

#include "core/bytes.h"
#include "core/text/textfile.h"
#include "gguf/names.h"

#include <stdlib.h>

#define SPACE_MARK "▁"
#define BYTE_LEVEL                                                                                 \
    "{sssbsbsb}", "type", "ByteLevel", "add_prefix_space", 0, "trim_offsets", 0, "use_regex"

typedef struct writer {
    const tk_header *header;
    const tk_pretokenizer *rule; /* NULL for SentencePiece */
    tk_token_entry *tokens;      /* with no text for a gap */
    size_t count;
    tk_buffer *text;
    bool keeps_gaps; /* the [PADn] tokens that an import made up are listed too */
    bool is_first;   /* the next item is the first of its list */
    tk_report *report;
} writer;

static bool put(writer *w, const char *text)
{
    return tk_buffer_append(w->text, text, strlen(text), w->report);
}

static bool put_json(writer *w, const char *before, json_t *json)
{
    if (put(w, before))
        return tk_json_append(w->text, json, w->report);
    json_decref(json);
    return false;
}

static bool open_list(writer *w, const char *opening)
{
    w->is_first = true;
    return put(w, opening);
}

static bool start_item(writer *w)
{
    bool is_first = w->is_first;
    w->is_first = false;
    return put(w, is_first ? "\n" : ",\n");
}

static json_t *text_of(const tk_token_entry *token)
{
    return json_stringn_nocheck(token->text, token->size);
}

static bool is_text(const tk_value *string)
{
    return tk_utf8_valid_size(string->data, string->size) == string->size;
}

static bool list_tokens(writer *w)
{
    tk_value rest = *tk_header_get(w->header, TK_KEY_TOKENS), text;
    if (!(w->tokens = tk_alloc(w->count = rest.count, sizeof *w->tokens, w->report)))
        return false;
    for (size_t id = 0; tk_value_next(&rest, &text); id++) {
        tk_token_entry t = tk_token_entry_of(w->header, id, &text);
        if (!is_text(&text))
            return tk_refuse_to_describe(w->header, TK_KEY_TOKENS, w->report);
        if (w->keeps_gaps || t.type != TK_TOKEN_UNUSED ||
            !tk_value_is_text(&text, tk_label_format("[PAD%zu]", id).text))
            w->tokens[id] = t;
    }
    return true;
}

/* The token whose id a key gives, or NULL. */
static const tk_token_entry *special(const writer *w, const char *key)
{
    double id = tk_vocabulary_setting(w->header, key);
    return id >= 0 && id < (double)w->count && w->tokens[(size_t)id].text ? &w->tokens[(size_t)id]
                                                                          : NULL;
}

static bool put_added_tokens(writer *w)
{
    bool ok = open_list(w, ",\n\"added_tokens\": [");
    for (const tk_token_entry *t = w->tokens; ok && t < w->tokens + w->count; t++)
        ok = !t->is_added ||
             (start_item(w) &&
              put_json(w, "",
                       json_pack("{sIsosbsbsbsbsb}", "id", (json_int_t)(t - w->tokens), "content",
                                 text_of(t), "single_word", 0, "lstrip", 0, "rstrip",
                                 tk_find_stripping_word(w->header) &&
                                     tk_token_would_strip(t->text, t->size, true),
                                 "normalized", 0, "special", t->type != TK_TOKEN_USER)));
    return ok && put(w, "]");
}

/* The vocabulary lists the added tokens too, or transformers would renumber those after a gap. */
static bool put_tokens(writer *w)
{
    bool ok = open_list(w, ",\n\"vocab\": {");
    for (size_t id = 0; ok && id < w->count; id++)
        ok = !w->tokens[id].text || (start_item(w) && put_json(w, "", text_of(&w->tokens[id])) &&
                                     put(w, tk_label_format(": %zu", id).text));
    return ok && put(w, "}");
}

static bool put_merge(writer *w, const char *left, size_t left_size, const char *right,
                      size_t right_size)
{
    return start_item(w) && put_json(w, "[", json_stringn_nocheck(left, left_size)) &&
           put_json(w, ", ", json_stringn_nocheck(right, right_size)) && put(w, "]");
}

static bool put_listed_merges(writer *w)
{
    for (tk_value rest = *tk_header_get(w->header, TK_KEY_MERGES), merge;
         tk_value_next(&rest, &merge);) {
        const char *space = merge.size > 1 ? memchr(merge.data + 1, ' ', merge.size - 1) : NULL;
        if (!space || !is_text(&merge))
            return tk_refuse_to_describe(w->header, TK_KEY_MERGES, w->report);
        size_t left = (size_t)(space - merge.data);
        if (!put_merge(w, merge.data, left, space + 1, merge.size - left - 1))
            return false;
    }
    return true;
}

static int by_falling_score(const void *a, const void *b)
{
    const tk_token_entry *x = a, *y = b;
    return x->score > y->score   ? -1
           : x->score < y->score ? 1
                                 : (x->text > y->text) - (x->text < y->text);
}

/* SentencePiece has no list of merges: it joins any two pieces that make a third, the best score
 * first. This writes those pairs, and leaves the tokens sorted by score. */
static bool put_implied_merges(writer *w)
{
    tk_index known = {0};
    bool ok = tk_index_reserve(&known, w->count, w->report);
    qsort(w->tokens, w->count, sizeof *w->tokens, by_falling_score);
    for (const tk_token_entry *t = w->tokens; ok && t < w->tokens + w->count; t++)
        ok = t->type != TK_TOKEN_NORMAL || tk_index_add(&known, t->text, t->size, 0, w->report);
    for (const tk_token_entry *t = w->tokens; ok && t < w->tokens + w->count; t++)
        for (size_t cut = 1; ok && t->type == TK_TOKEN_NORMAL && cut < tk_min(t->size, 1024); cut++)
            ok = tk_index_find(&known, t->text, cut) == TK_ABSENT ||
                 tk_index_find(&known, t->text + cut, t->size - cut) == TK_ABSENT ||
                 put_merge(w, t->text, cut, t->text + cut, t->size - cut);
    tk_index_free(&known);
    return ok;
}

static json_t *sequence(const char *list, json_t *first, json_t *second)
{
    return json_pack("{sss[oo]}", "type", "Sequence", list, first, second);
}

static bool put_byte_stages(writer *w)
{
    const tk_pretokenizer *rule = w->rule;
    bool composes = tk_value_is_true(tk_header_get(w->header, TK_KEY_NFC));
    if (!put_json(w,
                  ",\n\"normalizer\": ", composes ? json_pack("{ss}", "type", "NFC") : json_null()))
        return false;
    json_t *steps = json_pack(BYTE_LEVEL, !rule->split);
    if (rule->split)
        steps = sequence("pretokenizers",
                         json_pack("{sss{ss}sssb}", "type", "Split", "pattern", "Regex",
                                   rule->split, "behavior", "Isolated", "invert", 0),
                         steps);
    else if (rule->cuts_digits)
        steps = sequence("pretokenizers",
                         json_pack("{sssb}", "type", "Digits", "individual_digits", 1), steps);
    return put_json(w, ",\n\"pre_tokenizer\": ", steps) &&
           put_json(w, ",\n\"decoder\": ", json_pack(BYTE_LEVEL, 1));
}

static bool put_piece_stages(writer *w)
{
    /* clang-format off */
    static const char
        normalizer[] = ",\n\"normalizer\": {\"type\": \"Sequence\", \"normalizers\": [",
        prepend[]    = "{\"type\": \"Prepend\", \"prepend\": \"" SPACE_MARK "\"}, ",
        mark[]       = "{\"type\": \"Replace\", \"pattern\": {\"String\": \" \"}, "
                       "\"content\": \"" SPACE_MARK "\"}]},\n\"pre_tokenizer\": null,\n",
        decoder[]    = "\"decoder\": {\"type\": \"Sequence\", \"decoders\": [{\"type\": \"Replace\", "
                       "\"pattern\": {\"String\": \"" SPACE_MARK "\"}, \"content\": \" \"}, "
                       "{\"type\": \"ByteFallback\"}, {\"type\": \"Fuse\"}",
        strip[]      = ", {\"type\": \"Strip\", \"content\": \" \", \"start\": 1, \"stop\": 0}";
    /* clang-format on */
    bool adds_space = tk_vocabulary_setting(w->header, TK_KEY_ADDS_SPACE) == 1;
    return put(w, normalizer) && put(w, adds_space ? prepend : "") && put(w, mark) &&
           put(w, decoder) && put(w, adds_space ? strip : "") && put(w, "]}");
}

/* Appends to a template the token with the id `key`, if the flag `adds` says to add it to a text.
 * `known` is the post-processor's table of such tokens. */
static void add_special_token(const writer *w, json_t **parts, json_t **known, const char *adds,
                              const char *key)
{
    const tk_token_entry *token =
        tk_vocabulary_setting(w->header, adds) == 1 ? special(w, key) : NULL;
    if (!token)
        return;
    json_t *text = text_of(token);
    tk_json_push(parts, json_pack("{s{sOsi}}", "SpecialToken", "id", text, "type_id", 0));
    tk_json_put(known, json_string_value(text),
                json_pack("{sOs[I]s[O]}", "id", text, "ids", (json_int_t)(token - w->tokens),
                          "tokens", text));
    json_decref(text);
}

static void add_sequence(const writer *w, json_t **parts, json_t **known, const char *id)
{
    add_special_token(w, parts, known, TK_KEY_ADDS_START, TK_KEY_START_TOKEN);
    tk_json_push(parts, json_pack("{s{sssi}}", "Sequence", "id", id, "type_id", 0));
    add_special_token(w, parts, known, TK_KEY_ADDS_END, TK_KEY_END_TOKEN);
}

static bool put_post_processor(writer *w)
{
    json_t *single = json_array(), *pair = json_array(), *known = json_object();
    add_sequence(w, &single, &known, "A");
    add_sequence(w, &pair, &known, "A");
    add_sequence(w, &pair, &known, "B");
    return put_json(w, ",\n\"post_processor\": ",
                    json_pack("{sssososo}", "type", "TemplateProcessing", "single", single, "pair",
                              pair, "special_tokens", known));
}

static bool put_model(writer *w)
{
    const tk_token_entry *unknown = NULL;
    for (size_t id = w->count; !w->rule && id-- > 0;)
        unknown = w->tokens[id].type == TK_TOKEN_UNKNOWN ? &w->tokens[id] : unknown;
    return put_json(w, ",\n\"model\": {\"type\": \"BPE\", \"unk_token\": ",
                    unknown ? text_of(unknown) : json_null()) &&
           put_json(w, ", \"byte_fallback\": ", json_boolean(!w->rule)) &&
           put_json(w, ", \"ignore_merges\": ", json_boolean(w->rule && w->rule->whole_words)) &&
           put_tokens(w) && open_list(w, ",\n\"merges\": [") &&
           (w->rule ? put_listed_merges(w) : put_implied_merges(w)) && put(w, "]}");
}

static bool choose_rule(writer *w)
{
    const tk_value *name = tk_header_get(w->header, TK_KEY_PRETOKENIZER);
    tk_tokenizer kind = tk_tokenizer_of(w->header);
    if (kind != TK_TOKENIZER_BPE)
        return kind == TK_TOKENIZER_SENTENCEPIECE ||
               tk_refuse_to_describe(w->header, TK_KEY_TOKENIZER, w->report);
    return (w->rule = tk_pretokenizer_named(name)) ||
           TK_FAIL(w->report, "export.inexpressible", tk_at_key(TK_KEY_PRETOKENIZER),
                   "The pre-tokenizer is '%.60s', and ternkit can write only " TK_PRETOKENIZER_NAMES
                   "." TK_CURE "Leave the tokenizer out with --no-tokenizer, and copy in the "
                   "original model's files.",
                   tk_text_label(name).text);
}

bool tk_describe_tokenizer(const tk_header *header, tk_buffer *text, tk_report *report)
{
    writer w = {header, .text = text, .report = report};
    bool ok = choose_rule(&w) && list_tokens(&w) && put(&w, "{\"version\": \"1.0\"") &&
              put_added_tokens(&w) && (w.rule ? put_byte_stages(&w) : put_piece_stages(&w)) &&
              put_post_processor(&w) && put_model(&w) && put(&w, "}");
    free(w.tokens);
    return ok;
}

bool tk_describe_pieces(const tk_header *header, tk_buffer *bytes, tk_report *report)
{
    writer w = {header, .keeps_gaps = true, .report = report};
    bool adds_space = tk_vocabulary_setting(header, TK_KEY_ADDS_SPACE) == 1;
    bool ok =
        list_tokens(&w) && tk_write_sentencepiece(w.tokens, w.count, adds_space, bytes, report);
    free(w.tokens);
    return ok;
}

/* The name of the chat template that a key holds, or NULL if it holds none. */
static const char *template_name(const tk_key *key)
{
    if (key->value.type != TK_VALUE_STRING || !is_text(&key->value) || !tk_is_utf8(key->name))
        return NULL;
    if (tk_starts_with(key->name, TK_KEY_CHAT_TEMPLATE "."))
        return key->name + strlen(TK_KEY_CHAT_TEMPLATE ".");
    return strcmp(key->name, TK_KEY_CHAT_TEMPLATE) == 0 ? "default" : NULL;
}

bool tk_has_named_templates(const tk_header *header)
{
    for (const tk_key *key = header->keys; key < header->keys + header->key_count; key++)
        if (template_name(key) && strcmp(key->name, TK_KEY_CHAT_TEMPLATE) != 0)
            return true;
    return false;
}

static json_t *list_templates(const tk_header *header)
{
    json_t *list = json_array();
    for (const tk_key *key = header->keys; key < header->keys + header->key_count; key++)
        if (template_name(key))
            tk_json_push(&list, json_pack("{ssss%}", "name", template_name(key), "template",
                                          key->value.data, key->value.size));
    return list;
}

/* The settings for tokenizer_config.json. PreTrainedTokenizerFast is the only class that takes
 * tokenizer.json unchanged in every version of transformers. */
json_t *tk_describe_special_tokens(const tk_header *header, tk_report *report)
{
    writer w = {header, .report = report};
    json_t *settings = NULL;
    if (list_tokens(&w)) {
        settings = json_pack("{sssb}", "tokenizer_class", "PreTrainedTokenizerFast",
                             "clean_up_tokenization_spaces", 0);
        if (tk_has_named_templates(header))
            tk_json_put(&settings, "chat_template", list_templates(header));
        for (const tk_special_token *s = tk_special_tokens; s->name; s++)
            if (special(&w, s->key))
                tk_json_put(&settings, s->name, text_of(special(&w, s->key)));
    }
    free(w.tokens);
    return settings;
}
