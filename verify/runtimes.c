#include "ternkit/verify/runtimes.h"

#include "core/bytes.h"
#include "gguf/names.h"
#include "hadamard/keys.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

enum {
    GROUP_64 = 1 << 0,  /* id 42 is Q2_0 */
    GROUP_128 = 1 << 1, /* id 42 has the bytes of PQ2_0 */
    PRISM_TYPES = 1 << 2,
    FP8 = 1 << 3,
    ROTATION = 1 << 4,
    TIED = 1 << 5,    /* a rotation of version 2 */
    FOREIGN = 1 << 6, /* none has this */
};

const tk_runtime tk_runtimes[TK_RUNTIME_COUNT] = {
    {"llama.cpp",
     "llama.cpp b11556 or later",
     {"mainline", "llamacpp"},
     GROUP_64 | FP8 | ROTATION | TIED},
    {"prism",
     "Prism's fork v7 or later",
     {"prism-v7"},
     GROUP_64 | PRISM_TYPES | ROTATION | TIED,
     TIED,
     "from about b10777, for the tied head"},
    {"llama.cpp-old",
     "older llama.cpp (as in Ollama, LM Studio, KoboldCpp)",
     {"ollama", "lm-studio", "lmstudio", "koboldcpp"},
     GROUP_64,
     GROUP_64,
     "built after about July 2026"},
    {"llama.cpp-b9222", "llama.cpp before July 2026", {NULL}, 0},
    {"prism-v5", "Prism's fork v5", {NULL}, GROUP_128},
};

const tk_runtime *tk_runtime_named(const char *name, tk_report *report)
{
    tk_nearest nearest = {.word = name};
    tk_label names = {""};
    for (const tk_runtime *runtime = tk_runtimes; runtime < tk_runtimes + TK_RUNTIME_COUNT;
         runtime++) {
        const char *const *alias = runtime->aliases;
        for (const char *word = runtime->name; word; word = *alias++) {
            if (strcasecmp(word, name) == 0)
                return runtime;
            tk_nearest_offer(&nearest, word);
            names = tk_label_format("%s%s%s", names.text, *names.text ? ", " : "", word);
        }
    }
    tk_error(report, "usage.runtime", tk_nowhere(),
             "'%s' is no runtime that ternkit knows.%s The names are %s.", name,
             tk_nearest_hint(&nearest).text, names.text);
    return NULL;
}

static unsigned needs_of(const tk_tensor *tensor)
{
    static const unsigned needs[TK_TYPE_COUNT] = {
        [TK_Q2_0] = GROUP_64,      [TK_Q2_0_LEGACY] = GROUP_128, [TK_PQ2_0] = PRISM_TYPES,
        [TK_PTQ1_0] = PRISM_TYPES, [TK_F8_E4M3] = FP8,           [TK_Q2_0_OXI] = FOREIGN,
        [TK_I2_S] = FOREIGN,       [TK_UNKNOWN] = FOREIGN,
    };
    return tensor->layout ? FOREIGN : needs[tensor->type];
}

/* Why the runtime cannot load the tensor, or nothing. */
static tk_label obstacle(const tk_runtime *runtime, const tk_tensor *tensor)
{
    if (tensor->file && tk_file_is_gzip(tensor->file))
        return (tk_label){"does not unpack gzip"};
    if (tensor->big_endian)
        return (tk_label){"reads big-endian files only on such a machine"};
    if (!(needs_of(tensor) & ~runtime->abilities))
        return (tk_label){""};
    if (tensor->layout)
        return tk_label_format("lacks the layout %s", tensor->layout->name);
    if (tensor->type == TK_UNKNOWN)
        return tk_label_format("lacks type %" PRIu32, tensor->id);
    if (tensor->id == tk_type_about(TK_Q2_0)->id && (runtime->abilities & (GROUP_64 | GROUP_128)))
        return (tk_label){"gives type 42 another meaning"};
    return tk_label_format("lacks %s (type %" PRIu32 ")", tk_type_name(tensor->type), tensor->id);
}

tk_prospect tk_runtime_prospect(const tk_runtime *runtime, const tk_header *header)
{
    uint64_t version = 0;
    tk_value_uint(tk_header_get(header, TK_KEY_ROTATION_VERSION), &version);
    unsigned needs = (version > 0 ? ROTATION : 0U) | (version == 2 ? TIED : 0U);
    bool ignores = needs & ~runtime->abilities;
    tk_label why = {""};
    for (size_t i = 0; i < header->tensor_count && !*why.text; i++) {
        needs |= needs_of(&header->tensors[i]);
        why = obstacle(runtime, &header->tensors[i]);
    }

    tk_prospect p = {*why.text ? TK_FATE_REFUSED : ignores ? TK_FATE_NONSENSE : TK_FATE_RUNS};
    if (p.fate != TK_FATE_RUNS)
        snprintf(p.reason, sizeof p.reason, ", which %s%s%s", why.text,
                 *why.text && ignores ? " and " : "", ignores ? "ignores the rotation" : "");
    else if (needs & runtime->late)
        snprintf(p.reason, sizeof p.reason, ", %s", runtime->caveat);
    return p;
}
