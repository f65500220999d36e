#include "model/tokenizers.h"

#include "core/bytes.h"

tk_tokenizer tk_tokenizer_of(const tk_header *header)
{
    static const struct {
        const char *name;
        tk_tokenizer tokenizer;
    } names[] = {
        {"gpt2", TK_TOKENIZER_BPE},
        {"llama", TK_TOKENIZER_SENTENCEPIECE},
        {"none", TK_TOKENIZER_NONE},
        {"no_vocab", TK_TOKENIZER_NONE},
    };
    for (size_t i = 0; i < TK_COUNT(names); i++)
        if (tk_value_is_text(tk_header_get(header, TK_KEY_TOKENIZER), names[i].name))
            return names[i].tokenizer;
    return TK_TOKENIZER_OTHER;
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

static const tk_pretokenizer rules[] = {
    {{"gpt-2"}, SUFFIX "| ?\\pL+| ?\\pN+|" SIGNS "|" SPACES},
    {{"smollm"}, SUFFIX "| ?\\pL+|\\pN|" SIGNS "|\\s+(?![^\\s\\pN])|\\s+"},
    {{"qwen2", "deepseek-r1-qwen"},
     ANY_CASE_SUFFIX "|" LEAD "\\pL+|\\pN|" SIGNS "[\\r\\n]*|" LINES_AND_SPACES},
    {{"qwen35"},
     ANY_CASE_SUFFIX "|" LEAD "[\\pL\\pM]+|\\pN| ?[^\\s\\pL\\pM\\pN]+[\\r\\n]*|" LINES_AND_SPACES},
    {{"llama-bpe", "llama3", "llama-v3", "falcon3"},
     ANY_CASE_SUFFIX "|" LEAD "\\pL+|\\pN{1,3}|" SIGNS "[\\r\\n]*|" LINES_AND_SPACES,
     .whole_words = true,
     .adds_start = true},
    {{"tekken"},
     LEAD UPPER "*" LOWER "+|" LEAD UPPER "+" LOWER "*|\\pN|" SIGNS "[\\r\\n/]*|" LINES_AND_SPACES,
     .whole_words = true,
     .adds_start = true},
};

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
