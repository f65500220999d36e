/* Reading a vocabulary, and the two ways in which vocabularies spell bytes. */
#include "infer/tokenizer/vocabulary.h"

#include "core/bytes.h"
#include "gguf/names.h"

#include <stdlib.h>

#define KEY_MERGES "tokenizer.ggml.merges"

enum { SPACE_MARK = 0x2581 }; /* SentencePiece's space */

static const tk_value *strings_of(const tk_header *header, const char *key, tk_report *report)
{
    const tk_value *list = tk_header_get(header, key);
    if (tk_value_is_array_of(list, TK_VALUE_STRING) && list->count <= TK_MAX_VOCABULARY)
        return list;
    tk_error(report, "run.unsupported", tk_at_key(key),
             "%s is not a list of up to %d strings, so no text can be tokenized." TK_CURE
             "Give token ids with --tokens.",
             key, TK_MAX_VOCABULARY);
    return NULL;
}

static bool index_strings(tk_index *index, const tk_value *list, tk_report *report)
{
    size_t position = 0;
    for (tk_value rest = *list, item; tk_value_next(&rest, &item); position++)
        if (!tk_index_add(index, item.data, item.size, position, report))
            return false;
    return true;
}

/* The array under this key, or an empty one. */
static tk_value items_of(const tk_header *header, const char *key)
{
    const tk_value *list = tk_header_get(header, key);
    return list && list->type == TK_VALUE_ARRAY ? *list : (tk_value){0};
}

static double next_number(tk_value *rest)
{
    tk_value item;
    double number;
    return tk_value_next(rest, &item) && tk_value_real(&item, &number) ? number : 0;
}

static bool read_tokens(tk_vocabulary *v, tk_report *report)
{
    const tk_value *list = strings_of(v->header, TK_KEY_TOKENS, report);
    if (!list || !(v->tokens = tk_alloc(list->count, sizeof *v->tokens, report)))
        return false;
    tk_value scores = items_of(v->header, TK_KEY_SCORES);
    tk_value types = items_of(v->header, TK_KEY_TOKEN_TYPES);
    for (tk_value rest = *list, item; tk_value_next(&rest, &item);) {
        double type = next_number(&types);
        bool is_special = tk_token_is_special(type);
        v->tokens[v->count++] = (tk_token){item.data,
                                           (uint32_t)item.size,
                                           (float)next_number(&scores),
                                           is_special,
                                           is_special && type != TK_TOKEN_USER,
                                           type == TK_TOKEN_UNKNOWN};
        if (is_special && item.size <= TK_MAX_SPECIAL_BYTES)
            v->has_special_of_size[item.size] = true;
    }
    return index_strings(&v->ids, list, report);
}

static bool read_merges(tk_vocabulary *v, tk_report *report)
{
    const tk_value *list = strings_of(v->header, KEY_MERGES, report);
    return list && index_strings(&v->merge_ranks, list, report);
}

tk_vocabulary *tk_vocabulary_read(const tk_header *header, tk_report *report)
{
    const tk_value *model = tk_header_get(header, TK_KEY_TOKENIZER);
    tk_tokenizer tokenizer = tk_tokenizer_of(header);
    bool is_bpe = tokenizer == TK_TOKENIZER_BPE;
    if (!is_bpe && tokenizer != TK_TOKENIZER_SENTENCEPIECE) {
        tk_error(report, "run.unsupported", tk_at_key(TK_KEY_TOKENIZER),
                 TK_KEY_TOKENIZER
                 " is '%s', and ternkit has only the tokenizers " TK_TOKENIZER_NAMES "." TK_CURE
                 "Give token ids with --tokens.",
                 tk_text_label(model).text);
        return NULL;
    }
    tk_vocabulary *v = tk_alloc(1, sizeof *v, report);
    if (!v)
        return NULL;
    *v = (tk_vocabulary){.header = header, .is_bpe = is_bpe};
    if (read_tokens(v, report) && (!is_bpe || read_merges(v, report)))
        return v;
    tk_vocabulary_free(v);
    return NULL;
}

void tk_vocabulary_free(tk_vocabulary *vocabulary)
{
    if (!vocabulary)
        return;
    tk_index_free(&vocabulary->ids);
    tk_index_free(&vocabulary->merge_ranks);
    free(vocabulary->tokens);
    free(vocabulary);
}

/* BPE spells each byte as a visible character: its own in Latin-1, or else the next from U+0100. */
static uint32_t character_of(uint8_t byte)
{
    if (byte <= ' ')
        return 0x100U + byte;
    if (byte >= 0x7F && byte <= 0xA0)
        return 0x121U + byte - 0x7F;
    return byte == 0xAD ? 0x143 : byte;
}

static char byte_of(uint32_t character)
{
    for (unsigned byte = 0; byte <= UINT8_MAX; byte++)
        if (character_of((uint8_t)byte) == character)
            return (char)byte;
    return '?';
}

static bool spell_byte(const tk_vocabulary *v, uint8_t byte, tk_buffer *spelling, tk_report *report)
{
    uint32_t character = character_of(byte);
    if (v->is_bpe && character >= 0x80) {
        char utf8[4];
        return tk_buffer_append(spelling, utf8, tk_utf8_encode(character, utf8), report);
    }
    return byte == ' ' ? tk_buffer_append(spelling, "▁", strlen("▁"), report)
                       : tk_buffer_append(spelling, &byte, 1, report);
}

bool tk_vocabulary_spell(const tk_vocabulary *vocabulary, const char *bytes, size_t size,
                         tk_buffer *spelling, tk_report *report)
{
    for (size_t i = 0; i < size; i++)
        if (!spell_byte(vocabulary, (uint8_t)bytes[i], spelling, report))
            return false;
    return true;
}

/* Reads one byte from its spelling, and returns the length of that. */
static size_t unspell_byte(const tk_vocabulary *v, const char *text, size_t size, char *byte)
{
    uint32_t character;
    size_t length = tk_utf8_decode(text, size, &character);
    if (length > 0 && v->is_bpe) {
        *byte = byte_of(character);
        return length;
    }
    if (length > 0 && character == SPACE_MARK) {
        *byte = ' ';
        return length;
    }
    if (size == strlen("<0x00>") && memcmp(text, "<0x", 3) == 0) {
        *byte = (char)strtoul((char[]){text[3], text[4], '\0'}, NULL, 16);
        return size;
    }
    *byte = *text;
    return 1;
}

size_t tk_token_bytes(const tk_vocabulary *vocabulary, uint32_t id, char *bytes, size_t room)
{
    tk_token token = id < vocabulary->count ? vocabulary->tokens[id] : (tk_token){0};
    size_t size = 0;
    for (size_t at = 0; at < token.size && size < room;) {
        char byte = token.text[at];
        at += token.is_special ? 1
                               : unspell_byte(vocabulary, token.text + at, token.size - at, &byte);
        if (byte != '\0')
            bytes[size++] = byte;
    }
    return size;
}

bool tk_append_token(const tk_vocabulary *vocabulary, uint32_t id, tk_buffer *text,
                     tk_report *report)
{
    size_t most = id < vocabulary->count ? vocabulary->tokens[id].size : 0;
    char *room = tk_buffer_extend(text, most + 1, report);
    if (room)
        text->size -= most + 1 - tk_token_bytes(vocabulary, id, room, most);
    return room != NULL;
}

tk_label tk_detokenize(const tk_vocabulary *vocabulary, const uint32_t *ids, size_t count)
{
    tk_label label = {""};
    for (size_t i = 0, size = 0; i < count; i++)
        size += tk_token_bytes(vocabulary, ids[i], label.text + size, sizeof label.text - 1 - size);
    return label;
}
