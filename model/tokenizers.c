/* The tables behind tokenizers.h: the kinds of vocabulary, llama.cpp's keys with their defaults,
 * and the pre-tokenizers' regular expressions. */
#include "model/tokenizers.h"

#include "core/bytes.h"

#include <assert.h>
#include <math.h>
#include <strings.h>

static const char *const names[] = {[TK_TOKENIZER_NONE] = "none",
                                    [TK_TOKENIZER_BPE] = "gpt2",
                                    [TK_TOKENIZER_SENTENCEPIECE] = "llama"};

tk_tokenizer tk_tokenizer_of(const tk_header *header)
{
    const tk_value *name = tk_header_get(header, TK_KEY_TOKENIZER);
    for (tk_tokenizer kind = 0; kind < TK_COUNT(names); kind++)
        if (names[kind] && tk_value_is_text(name, names[kind]))
            return kind;
    return tk_value_is_text(name, "no_vocab") ? TK_TOKENIZER_NONE : TK_TOKENIZER_OTHER;
}

const char *tk_tokenizer_name(tk_tokenizer tokenizer)
{
    assert(tokenizer != TK_TOKENIZER_OTHER);
    return names[tokenizer];
}

enum {
    BPE = 1 << TK_TOKENIZER_BPE,
    PIECES = 1 << TK_TOKENIZER_SENTENCEPIECE,
    ALL = BPE | PIECES | 1 << TK_TOKENIZER_OTHER
};

const tk_vocabulary_key tk_vocabulary_keys[] = {
    {TK_KEY_TOKENIZER, "string ", ALL, ALL},
    {TK_KEY_PRETOKENIZER, "string ", ALL, BPE},
    {TK_KEY_TOKENS, "string[] ", ALL, ALL},
    {TK_KEY_MERGES, "string[] ", BPE, BPE},
    {TK_KEY_TOKEN_TYPES, "i32[] ", ALL, ALL, TK_MISREAD_BY_OLD},
    {TK_KEY_SCORES, "f32[] i32[] ", ALL, ALL ^ BPE, TK_MISREAD_BY_OLD},
    {"tokenizer.ggml.token_type_count", "u32 ", ALL},
    {TK_KEY_ADDS_START, "bool ", ALL, ALL},
    {TK_KEY_ADDS_END, "bool ", ALL, ALL},
    {"tokenizer.ggml.add_sep_token", "bool ", ALL},
    {TK_KEY_ADDS_SPACE, "bool ", ALL, ALL ^ BPE},
    {"tokenizer.ggml.remove_extra_whitespaces", "bool ", ALL},
    {"tokenizer.ggml.dna_auto_tags", "bool ", ALL, 0, TK_UNREAD_BY_OLD},
    {TK_KEY_NFC, "bool ", ALL, 0, TK_UNREAD_BY_OLD},
    {"tokenizer.ggml.normalizer.lowercase", "bool ", ALL, 0, TK_UNREAD_BY_OLD},
    {"tokenizer.ggml.normalizer.strip_accents", "bool ", ALL, 0, TK_UNREAD_BY_OLD},
    {"tokenizer.ggml.metaspace.prepend_scheme", "string ", ALL, 0, TK_UNREAD_BY_OLD},
    {"tokenizer.ggml.suppress_tokens", "i32[] ", ALL, ALL, TK_UNREAD_BY_OLD},
    {TK_KEY_START_TOKEN, "u32 ", ALL, ALL},
    {TK_KEY_END_TOKEN, "u32 ", ALL, ALL},
    {TK_KEY_TURN_END_TOKEN, "u32 ", ALL, ALL},
    {TK_KEY_MESSAGE_END_TOKEN, "u32 ", ALL, ALL},
    {"tokenizer.ggml.unknown_token_id", "u32 ", ALL},
    {"tokenizer.ggml.seperator_token_id", "u32 ", ALL},
    {TK_KEY_PADDING_TOKEN, "u32 ", ALL},
    {"tokenizer.ggml.mask_token_id", "u32 ", ALL},
    {"tokenizer.ggml.fim_pre_token_id", "u32 ", ALL},
    {"tokenizer.ggml.fim_suf_token_id", "u32 ", ALL},
    {"tokenizer.ggml.fim_mid_token_id", "u32 ", ALL},
    {"tokenizer.ggml.fim_pad_token_id", "u32 ", ALL},
    {"tokenizer.ggml.fim_rep_token_id", "u32 ", ALL},
    {"tokenizer.ggml.fim_sep_token_id", "u32 ", ALL},
    {"tokenizer.ggml.prefix_token_id", "u32 ", ALL},
    {"tokenizer.ggml.suffix_token_id", "u32 ", ALL},
    {"tokenizer.ggml.middle_token_id", "u32 ", ALL},
    {0},
};

double tk_vocabulary_setting(const tk_header *header, const char *key)
{
    const tk_value *value = tk_header_get(header, key);
    uint64_t number;
    if (value)
        return value->type == TK_VALUE_BOOL    ? tk_value_is_true(value)
               : tk_value_uint(value, &number) ? (double)number
                                               : NAN;
    bool has_pieces = tk_tokenizer_of(header) == TK_TOKENIZER_SENTENCEPIECE;
    const tk_pretokenizer *rule = tk_pretokenizer_named(tk_header_get(header, TK_KEY_PRETOKENIZER));
    const struct {
        const char *key;
        double value;
    } defaults[] = {
        {TK_KEY_ADDS_START, has_pieces ? 1.0
                            : rule     ? (double)rule->adds_start
                                       : NAN},
        {TK_KEY_ADDS_END, 0},
        {TK_KEY_NFC, 0},
        {"tokenizer.ggml.add_sep_token", 0},
        {"tokenizer.ggml.remove_extra_whitespaces", 0},
        {TK_KEY_ADDS_SPACE, has_pieces},
        {TK_KEY_START_TOKEN, has_pieces ? 1 : NAN},
        {TK_KEY_END_TOKEN, has_pieces ? 2 : NAN},
    };
    for (size_t i = 0; i < TK_COUNT(defaults); i++)
        if (strcmp(defaults[i].key, key) == 0)
            return defaults[i].value;
    return NAN;
}

tk_value tk_token_text(const tk_header *header, double id)
{
    const tk_value *all = tk_header_get(header, TK_KEY_TOKENS);
    tk_value token = {0};
    if (!tk_value_is_array_of(all, TK_VALUE_STRING) || !(id >= 0 && id < (double)all->count))
        return token;
    tk_value rest = *all;
    for (uint64_t at = 0; at <= (uint64_t)id; at++)
        tk_value_next(&rest, &token);
    return token;
}

void tk_note_nfc(tk_report *report)
{
    if (!tk_report_find(report, "tokenizer.nfc"))
        tk_note(
            report, "tokenizer.nfc", tk_at_key(TK_KEY_NFC),
            "The tokenizer composes accents (NFC), which llama.cpp b9222 and Ollama 0.24 do not. "
            "There \"cafe\" and U+0301 gets other tokens than \"café\", and in the source the "
            "same.");
}

const char *const tk_tokens_for_stripping[4] = {"</s>", "<unk>", "<s>", "<|endoftext|>"};

const char *tk_find_stripping_word(const tk_header *header)
{
    static const char *const words[] = {"phi-3", "phi3"};
    const tk_value *name = tk_header_get(header, "general.name");
    for (size_t at = 0; name && name->type == TK_VALUE_STRING && at < name->size; at++)
        for (size_t i = 0; i < TK_COUNT(words); i++)
            if (name->size - at >= strlen(words[i]) &&
                strncasecmp(name->data + at, words[i], strlen(words[i])) == 0)
                return name->data + at;
    return NULL;
}

bool tk_token_would_strip(const char *text, size_t size, bool is_special)
{
    for (size_t i = 0; i < TK_COUNT(tk_tokens_for_stripping); i++)
        if (strlen(tk_tokens_for_stripping[i]) == size &&
            memcmp(text, tk_tokens_for_stripping[i], size) == 0)
            return i == 0;
    return is_special;
}

#define SUFFIX "'(?:[stmd]|re|ve|ll)"
#define ANY_CASE_SUFFIX "'(?:[sStTmMdD]|[rRvV][eE]|[lL][lL])"
#define LEAD "[^\\r\\n\\pL\\pN]?"
#define SIGNS " ?[^\\s\\pL\\pN]+"
#define SPACES "\\s+(?!\\S)|\\s+"
#define LINES_AND_SPACES "\\s*[\\r\\n]+|" SPACES
/* llama.cpp tells case apart in ASCII alone. */
#define UPPER "(?:(?![a-z])[\\pL\\pM])"
#define LOWER "(?:(?![A-Z])[\\pL\\pM])"

#define WORDS_AND(digits)                                                                          \
    ANY_CASE_SUFFIX "|" LEAD "\\pL+|" digits "|" SIGNS "[\\r\\n]*|" LINES_AND_SPACES

/* The same parts as Hugging Face's tokenizers library spells them. A checkpoint's rule is
 * recognized by its exact text. */
#define HF_LEAD "[^\\r\\n\\p{L}\\p{N}]?"
#define HF_SUFFIX "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
#define HF_WORDS HF_SUFFIX "|" HF_LEAD
#define HF_SIGNS " ?[^\\s\\p{L}\\p{N}]+"
#define HF_WORDS_AND(digits) HF_WORDS "\\p{L}+|" digits "|" HF_SIGNS "[\\r\\n]*|" LINES_AND_SPACES
#define HF_UPPER "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define HF_LOWER "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"

static const tk_pretokenizer rules[] = {
    {{"gpt-2"}, SUFFIX "| ?\\pL+| ?\\pN+|" SIGNS "|" SPACES},
    {{"smollm", "refact", "starcoder"},
     SUFFIX "| ?\\pL+|\\pN|" SIGNS "|\\s+(?![^\\s\\pN])|\\s+",
     .cuts_digits = true},
    {{"qwen2", "deepseek-r1-qwen"}, WORDS_AND("\\pN"), .split = HF_WORDS_AND("\\p{N}")},
    {{"qwen35"},
     ANY_CASE_SUFFIX "|" LEAD "[\\pL\\pM]+|\\pN| ?[^\\s\\pL\\pM\\pN]+[\\r\\n]*|" LINES_AND_SPACES,
     .split =
         HF_WORDS "[\\p{L}\\p{M}]+|\\p{N}| ?[^\\s\\p{L}\\p{M}\\p{N}]+[\\r\\n]*|" LINES_AND_SPACES},
    {{"llama-bpe", "llama3", "llama-v3", "falcon3", "lfm2"},
     WORDS_AND("\\pN{1,3}"),
     .whole_words = true,
     .adds_start = true,
     .split = HF_WORDS_AND("\\p{N}{1,3}")},
    {{"smaug-bpe", "dbrx"}, WORDS_AND("\\pN{1,3}"), .split = HF_WORDS_AND("\\p{N}{1,3}")},
    {{"gpt-4o"},
     LEAD UPPER "*" LOWER "+(?:" ANY_CASE_SUFFIX ")?|" LEAD UPPER "+" LOWER "*(?:" ANY_CASE_SUFFIX
                ")?|\\pN{1,3}|" SIGNS "[\\r\\n/]*|" LINES_AND_SPACES,
     .split =
         HF_LEAD HF_UPPER "*" HF_LOWER "+" HF_SUFFIX "?|" HF_LEAD HF_UPPER "+" HF_LOWER
                          "*" HF_SUFFIX "?|\\p{N}{1,3}|" HF_SIGNS "[\\r\\n/]*|" LINES_AND_SPACES,
     .stands_for_whole_words = true},
    {{"tekken"},
     LEAD UPPER "*" LOWER "+|" LEAD UPPER "+" LOWER "*|\\pN|" SIGNS "[\\r\\n/]*|" LINES_AND_SPACES,
     .whole_words = true,
     .adds_start = true,
     .split = HF_LEAD HF_UPPER "*" HF_LOWER "+|" HF_LEAD HF_UPPER "+" HF_LOWER "*|\\p{N}|" HF_SIGNS
                               "[\\r\\n/]*|" LINES_AND_SPACES},
};

const tk_pretokenizer *tk_pretokenizer_like(const char *split, bool cuts_digits, bool whole_words)
{
    for (const tk_pretokenizer *r = rules; r < rules + TK_COUNT(rules); r++)
        if ((split && r->split ? strcmp(split, r->split) == 0 : split == r->split) &&
            r->cuts_digits == cuts_digits &&
            (r->whole_words == whole_words || r->stands_for_whole_words))
            return r;
    return NULL;
}

const tk_pretokenizer *tk_pretokenizer_named(const tk_value *name)
{
    for (size_t i = 0; i < TK_COUNT(rules); i++)
        for (const char *const *known = rules[i].names; *known; known++)
            if (tk_value_is_text(name, *known))
                return &rules[i];
    return NULL;
}

const tk_pretokenizer *tk_pretokenizer_for_plain_text(void)
{
    return &rules[0];
}
