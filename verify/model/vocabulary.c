/* Checks the vocabulary as llama.cpp reads it: the types and lengths of its keys, the tokenizer's
 * name, repeated tokens, and its fit to the embedding. */
#include "verify/rules.h"

#include "core/bytes.h"
#include "core/report/commands.h"
#include "gguf/names.h"
#include "model/names.h"
#include "model/tokenizers.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MARKS_PER_TOKEN = 16 }; /* in the search for repeated tokens */
enum { MOST_RENAMED = 16 };    /* repeated tokens, in one command */

/* An id out of range is an error only for the tokens that start or end a text, since the others do
 * not change the output. */
static void report_token_id(const tk_vocabulary_key *k, uint64_t id, uint64_t tokens,
                            tk_report *report)
{
    (k->matters_to ? tk_error : tk_warning)(
        report, "model.token_id", tk_at_key(k->name),
        "%s is %" PRIu64 ", and the vocabulary has %" PRIu64
        " tokens. Runtimes fall back on a default%s." TK_CURE_SET_KEY,
        k->name, id, tokens, k->matters_to ? ", and may then start wrongly, or never stop" : "");
}

static void check_key(const tk_hyperparameters *m, const tk_vocabulary_key *k, uint64_t tokens,
                      tk_report *report)
{
    const tk_value *value = tk_header_get(m->header, k->name);
    uint64_t id;
    if (!value || (k->age == TK_UNREAD_BY_OLD && !m->is_new_build))
        return;
    bool is_misread =
        !m->is_new_build && k->age == TK_MISREAD_BY_OLD && value->type == TK_VALUE_ARRAY;
    if (!tk_check_key_type(m->header, k->name, k->types, is_misread, report))
        return;
    if (k->age == TK_MISREAD_BY_OLD && value->count < tokens)
        tk_error(report, "model.array_length", tk_at_key(k->name),
                 "%s has %" PRIu64 " items for %" PRIu64
                 " tokens, so runtimes refuse the model." TK_CURE_SET_KEY,
                 k->name, value->count, tokens);
    else if (tokens > 0 && tk_ends_with(k->name, "_token_id") && tk_value_uint(value, &id) &&
             id >= tokens)
        report_token_id(k, id, tokens, report);
}

static void check_name(const tk_header *header, const char *key, tk_catalog catalog,
                       tk_report *report)
{
    const tk_value *name = tk_header_get(header, key);
    if (!name || name->type != TK_VALUE_STRING || tk_builds_knowing(catalog, name))
        return;
    tk_label nearest = tk_nearest_known(catalog, name);
    tk_warning(
        report, "tokenizer.unknown", tk_at_key(key),
        "%s is '%s', which llama.cpp v0.9.0 does not know, so it refuses the model. %s", key,
        tk_text_label(name).text,
        *nearest.text
            ? tk_label_format("If that is a mistake for '%s', set it; if not, use a later build.",
                              nearest.text)
                  .text
            : "Use a later build, or the fork that the model's page names.");
    if (*nearest.text)
        tk_offer(report, header->shell_path, TK_DO_SET, key, nearest.text);
}

static void check_pretokenizer(const tk_hyperparameters *m, tk_report *report)
{
    const tk_value *name = tk_header_get(m->header, TK_KEY_PRETOKENIZER);
    bool is_default = tk_value_is_text(name, "default");
    if (name && !is_default && !tk_value_is_text(name, "")) {
        check_name(m->header, TK_KEY_PRETOKENIZER, TK_PRETOKENIZERS, report);
        return;
    }
    const char *usual = m->architecture ? m->architecture->pretokenizer : NULL;
    tk_warning(report, "tokenizer.no_pretokenizer", tk_at_key(TK_KEY_PRETOKENIZER),
               TK_KEY_PRETOKENIZER
               " is %s, so runtimes split text by a default rule that the model was not trained "
               "with, and it does worse. Set it to the rule of the model's tokenizer.json: %s%s.",
               is_default ? "'default'" : "missing",
               usual ? "for this architecture that is usually " : "common ones are ",
               usual ? usual : TK_PRETOKENIZER_NAMES);
    if (usual)
        tk_offer_string(report, m->header, TK_KEY_PRETOKENIZER, usual);
}

typedef struct repeats {
    size_t count, ids[MOST_RENAMED];
    size_t original; /* of the first */
    tk_label text;
} repeats;

static void report_repeats(const tk_header *header, const repeats *r, tk_report *report)
{
    tk_error(report, "tokenizer.repeated",
             (tk_place){.key = TK_KEY_TOKENS, .unit = "item", .index = r->ids[0]},
             "The tokens %zu and %zu are both '%s'%s, and llama.cpp aborts on that. Give those "
             "that are not used other texts.",
             r->original, r->ids[0], r->text.text,
             r->count > 1 ? tk_label_format(" (%zu repeats in all)", r->count).text : "");
    for (size_t i = 0; r->count <= MOST_RENAMED && i < r->count; i++)
        tk_offer(report, header->shell_path, TK_DO_SET,
                 tk_label_format(TK_KEY_TOKENS "[%zu]", r->ids[i]).text,
                 tk_label_format("[PAD%zu]", r->ids[i]).text);
}

/* Two bits for each place: whether a token has fallen on it, and whether a second one has. */
typedef struct marks {
    uint8_t *bits;
    size_t places;
} marks;

static size_t place_of(marks m, const tk_value *token)
{
    return (size_t)((tk_index_hash(m.bits, token->data, token->size) >> 32) * m.places >> 32);
}

/* Empty tokens are skipped, since llama.cpp gives each a name of its own. */
static bool find_repeats(tk_value rest, marks m, tk_index *index, repeats *r, tk_report *report)
{
    size_t id = 0;
    for (tk_value item; tk_value_next(&rest, &item); id++) {
        size_t known = index->count, place = place_of(m, &item);
        if (item.size == 0 || !(m.bits[place / 4] >> 2 * (place % 4) & 2))
            continue;
        if (!tk_index_add(index, item.data, item.size, id, report))
            return false;
        if (index->count > known)
            continue;
        if (r->count == 0)
            *r = (repeats){.original = tk_index_find(index, item.data, item.size),
                           .text = tk_text_label(&item)};
        if (r->count++ < MOST_RENAMED)
            r->ids[r->count - 1] = id;
    }
    return true;
}

/* An index of all tokens would take half as much memory as the header, and most of the time of a
 * check. So only those are indexed whose hashes fall on one place, which is about one in 16. */
static void check_repeats(const tk_header *header, const tk_value *tokens, tk_report *report)
{
    size_t places = tk_min((tokens->count + 1) * MARKS_PER_TOKEN, UINT32_C(1) << 30);
    marks m = {tk_alloc(places / 4, 1, report), places};
    tk_value rest = *tokens;
    for (tk_value item; m.bits && tk_value_next(&rest, &item);) {
        size_t place = place_of(m, &item);
        unsigned once = 1U << 2 * (place % 4);
        m.bits[place / 4] |= (uint8_t)((m.bits[place / 4] & once) << 1 | once);
    }
    tk_index index = {0};
    repeats r = {0};
    if (m.bits && find_repeats(*tokens, m, &index, &r, report) && r.count > 0)
        report_repeats(header, &r, report);
    tk_index_free(&index);
    free(m.bits);
}

/* Indexes the only tokens that the checks look up: chat markers, and single bytes. */
static bool index_special_tokens(tk_value rest, tk_index *index, tk_report *report)
{
    size_t id = 0;
    for (tk_value item; tk_value_next(&rest, &item); id++)
        if ((item.size <= 2 || item.data[0] == '<') &&
            !tk_index_add(index, item.data, item.size, id, report))
            return false;
    return true;
}

static bool has_token(const tk_index *index, const char *text)
{
    return tk_index_find(index, text, strlen(text)) != TK_ABSENT;
}

/* Tests whether the vocabulary can spell any byte, by looking for the line break. Byte-level BPE
 * spells that U+010A. */
static void check_bytes(const tk_header *header, const tk_index *index, tk_report *report)
{
    tk_tokenizer kind = tk_tokenizer_of(header);
    bool suits_bpe = has_token(index, "\xC4\x8A"),
         suits_sentencepiece = has_token(index, "<0x0A>") || has_token(index, "\n");
    if (kind == TK_TOKENIZER_OTHER || (kind == TK_TOKENIZER_BPE ? suits_bpe : suits_sentencepiece))
        return;
    bool is_bpe = suits_bpe && tk_header_get(header, TK_KEY_MERGES);
    (is_bpe ? tk_error : tk_warning)(
        report, "tokenizer.no_bytes", tk_at_key(TK_KEY_TOKENS),
        "The vocabulary has no token for a line break, and runtimes drop or abort on text that it "
        "cannot spell. %s",
        is_bpe || suits_sentencepiece
            ? "Its tokens are those of the other kind of tokenizer: correct " TK_KEY_TOKENIZER "."
            : "Convert the model again with its own tokenizer.");
    if (is_bpe || suits_sentencepiece)
        tk_offer(report, header->shell_path, TK_DO_SET, TK_KEY_TOKENIZER,
                 tk_tokenizer_name(is_bpe ? TK_TOKENIZER_BPE : TK_TOKENIZER_SENTENCEPIECE));
}

static void check_size(const tk_hyperparameters *m, uint64_t tokens, tk_report *report)
{
    if (m->vocabulary > 0 && m->vocabulary != tokens && m->is_known)
        tk_error(report, "model.vocabulary", (tk_place){TK_EMBEDDING, TK_KEY_TOKENS},
                 "The vocabulary has %" PRIu64 " tokens and " TK_EMBEDDING " has %" PRIu64
                 " rows, so runtimes refuse the model. Convert it again with its own tokenizer, or "
                 "get another edition.",
                 tokens, m->vocabulary);
}

/* A model that pools its output is for embeddings, and may want the token. */
static void check_added_end(const tk_header *header, tk_report *report)
{
    if (!tk_value_is_true(tk_header_get(header, TK_KEY_ADDS_END)) ||
        tk_parameter_value(header, TK_PARAMETER_POOLING))
        return;
    tk_error(report, "tokenizer.adds_end", tk_at_key(TK_KEY_ADDS_END),
             TK_KEY_ADDS_END " is true, so every prompt ends the text, and llama-completion "
                             "aborts. Unless the model is for embeddings, set it to false.");
    tk_offer(report, header->shell_path, TK_DO_SET, TK_KEY_ADDS_END, "false");
}

static void check_presence(const tk_hyperparameters *m, bool is_model, tk_report *report)
{
    const tk_header *header = m->header;
    const tk_value *pre = tk_header_get(header, TK_KEY_PRETOKENIZER);
    bool is_loaded =
        is_model && tk_builds_knowing(TK_ARCHITECTURES, tk_header_get(header, TK_KEY_ARCHITECTURE));
    const char *missing = !tk_header_get(header, TK_KEY_TOKENIZER) ? TK_KEY_TOKENIZER
                          : !tk_header_get(header, TK_KEY_TOKENS)  ? TK_KEY_TOKENS
                          : tk_tokenizer_of(header) == TK_TOKENIZER_BPE &&
                                  !tk_header_get(header, TK_KEY_MERGES) &&
                                  !tk_value_is_text(pre, "kimi-k2")
                              ? TK_KEY_MERGES
                              : NULL;
    if (missing && is_loaded)
        tk_report_missing_key(header, missing, report);
}

static void check_stripping_name(const tk_header *header, const tk_value *tokens, tk_report *report)
{
    for (size_t i = 0; tk_find_stripping_word(header) && i < TK_COUNT(tk_tokens_for_stripping);
         i++) {
        bool is_there = false;
        for (tk_value rest = *tokens, token; !is_there && tk_value_next(&rest, &token);)
            is_there = tk_value_is_text(&token, tk_tokens_for_stripping[i]);
        if (is_there)
            continue;
        tk_error(report, "tokenizer.name", tk_at_key("general.name"),
                 "By general.name, llama.cpp takes the vocabulary for " TK_STRIPPING_WORD
                 "'s, and refuses it for lack of %s." TK_CURE "Give the model another name.",
                 tk_tokens_for_stripping[i]);
        tk_offer(report, header->shell_path, TK_DO_REMOVE, "general.name", NULL);
        return;
    }
}

void tk_check_vocabulary(const tk_hyperparameters *m, bool is_model, tk_report *report)
{
    const tk_header *header = m->header;
    const tk_value *tokens = tk_header_get(header, TK_KEY_TOKENS);
    tk_tokenizer kind = tk_tokenizer_of(header);
    bool has_tokens = tk_value_is_array_of(tokens, TK_VALUE_STRING);
    if (kind == TK_TOKENIZER_NONE) {
        check_size(m, tk_parameter_at(header, TK_PARAMETER_VOCABULARY, 0), report);
        return;
    }
    check_presence(m, is_model, report);
    for (const tk_vocabulary_key *k = tk_vocabulary_keys; k->name; k++)
        if (k->read_by & 1U << kind)
            check_key(m, k, has_tokens ? tokens->count : 0, report);
    check_name(header, TK_KEY_TOKENIZER, TK_TOKENIZERS, report);
    if (kind == TK_TOKENIZER_BPE)
        check_pretokenizer(m, report);
    if (m->is_known)
        check_added_end(header, report);
    tk_index index = {0};
    if (has_tokens && index_special_tokens(*tokens, &index, report)) {
        check_repeats(header, tokens, report);
        check_stripping_name(header, tokens, report);
        check_size(m, tokens->count, report);
        check_bytes(header, &index, report);
        tk_check_chat_template(m, &index, report);
    }
    tk_index_free(&index);
}
