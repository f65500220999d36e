#include "model/architectures.h"

#include "core/bytes.h"
#include "gguf/names.h"

enum {
    QWEN3 = TK_HEAD_NORMS | TK_ROPE_HALVES,
    QWEN3_EXPERTS = TK_SPARSE | TK_EXPERT_LENGTH,
    QWEN35 = QWEN3 | TK_HYBRID | TK_ROPE_SECTIONS | TK_SPLIT_RATES | TK_COUNTS_MTP,
    LLAMA = TK_UNIFORM | TK_DENSE | TK_SPARSE | TK_ROPE_FACTORS | TK_OUTPUT_BIASES |
            TK_SIZED_BY_VOCABULARY,
};

enum { KNOWN = TK_HAS_SCHEMA | TK_FOLDS, QWEN = KNOWN | TK_OLLAMA_OWN };

/* clang-format off */
static const tk_architecture architectures[] = {
    {"llama",     KNOWN | TK_RUNS, LLAMA,                                                                 "llama-bpe"},
    {"qwen3",     QWEN | TK_RUNS,  QWEN3 | TK_UNIFORM | TK_DENSE | TK_CLASSIFIER,                         "qwen2"},
    {"qwen3moe",  QWEN | TK_RUNS,  QWEN3 | TK_UNIFORM | QWEN3_EXPERTS,                                    "qwen2"},
    {"qwen35",    QWEN | TK_RUNS,  QWEN35 | TK_DENSE | TK_CLASSIFIER,                                     "qwen35"},
    {"qwen35moe", QWEN,            QWEN35 | QWEN3_EXPERTS | TK_SHARED_EXPERT,                             "qwen35"},
    {"qwen3next", QWEN,            QWEN3 | TK_HYBRID | TK_JOINT_RATES | QWEN3_EXPERTS | TK_SHARED_EXPERT, "qwen2"},
    {"dspark",    TK_BORROWS | TK_FOLDS_HEAD},
    {"dflash",    TK_BORROWS},
    {"eagle3",    TK_BORROWS},
};
/* clang-format on */

const tk_architecture *tk_architecture_of(const tk_header *header)
{
    const tk_value *name = tk_header_get(header, TK_KEY_ARCHITECTURE);
    for (size_t i = 0; i < TK_COUNT(architectures); i++)
        if (tk_value_is_text(name, architectures[i].name))
            return &architectures[i];
    return NULL;
}

bool tk_architecture_can(const tk_architecture *architecture, tk_ability ability)
{
    return architecture && (architecture->abilities & ability);
}

tk_label tk_architecture_list(tk_ability ability)
{
    tk_label list = {""};
    size_t count = 0;
    for (size_t i = TK_COUNT(architectures); i-- > 0;) {
        if (!tk_architecture_can(&architectures[i], ability))
            continue;
        const char *between = count == 0 ? "" : count == 1 ? " and " : ", ";
        list = tk_label_format("%s%s%s", architectures[i].name, between, list.text);
        count++;
    }
    return list;
}
