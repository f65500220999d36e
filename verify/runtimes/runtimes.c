#include "verify/runtimes/runtimes.h"

#include "core/bytes.h"
#include "core/io/file.h"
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
    TQ_TYPES = 1 << 7,
    ONE_BIT = 1 << 8,
    SHARDS = 1 << 9,
    MAINLINE = TQ_TYPES | ONE_BIT | SHARDS,
    BETWEEN = TK_BUILD_B9222 | TK_BUILD_V0_9,
};

const tk_runtime tk_runtimes[TK_RUNTIME_COUNT] = {
    {"llama.cpp",
     "llama.cpp b11556 or later",
     {"mainline", "llamacpp"},
     MAINLINE | GROUP_64 | FP8 | ROTATION | TIED,
     .builds = TK_BUILD_V0_9,
     .source = "run: v0.9.0"},
    {"prism",
     "Prism's fork v7 or later",
     {"prism-v7"},
     MAINLINE | GROUP_64 | PRISM_TYPES | ROTATION | TIED,
     TIED,
     "from about b10777, for the tied head",
     TK_PTQ1_0,
     "from about b10683, for PTQ1_0",
     BETWEEN,
     "read: its source"},
    {"llama.cpp-old",
     "older llama.cpp (as in LM Studio, KoboldCpp)",
     {"lm-studio", "lmstudio", "koboldcpp"},
     MAINLINE | GROUP_64,
     GROUP_64,
     "built after about July 2026",
     .builds = BETWEEN,
     .source = "inferred: between b9222 and v0.9.0"},
    {"llama.cpp-b9222",
     "llama.cpp before July 2026",
     {NULL},
     MAINLINE,
     .late_type = TK_Q1_0,
     "unless it predates Q1_0, which b9222 has",
     TK_BUILD_B9222,
     "run: b9222"},
    {"prism-v5",
     "Prism's fork v5",
     {NULL},
     MAINLINE | GROUP_128,
     .builds = BETWEEN,
     .source = "reported: a build of July 2026"},
    /* 0.24 lacks Q1_0, and the parser of 0.40 has no size for TQ1_0 and TQ2_0. */
    {"ollama",
     "Ollama",
     {NULL},
     0,
     .builds = TK_BUILD_OLLAMA | TK_BUILD_V0_9,
     .source = "run: 0.24; read: the parser of 0.40"},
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
        [TK_I2_S] = FOREIGN,       [TK_UNKNOWN] = FOREIGN,       [TK_TQ1_0] = TQ_TYPES,
        [TK_TQ2_0] = TQ_TYPES,     [TK_Q1_0] = ONE_BIT,
    };
    return tensor->layout ? FOREIGN : needs[tensor->type];
}

bool tk_runtime_has_type(const tk_runtime *runtime, tk_type type)
{
    return !(needs_of(&(tk_tensor){.type = type}) & ~runtime->abilities);
}

static unsigned needs_of_rotation(const tk_header *keys)
{
    uint64_t version = 0;
    tk_value_uint(tk_header_get(keys, TK_KEY_ROTATION_VERSION), &version);
    return (version > 0 ? ROTATION : 0U) | (version == 2 ? TIED : 0U);
}

bool tk_runtime_ignores_rotation(const tk_runtime *runtime, const tk_header *keys)
{
    return needs_of_rotation(keys) & ~runtime->abilities;
}

/* Why the runtime cannot load the tensor, or nothing. */
static tk_label objection(const tk_runtime *runtime, const tk_tensor *tensor)
{
    if (tensor->file && tk_file_part(tensor->file, 0))
        return (tk_label){"takes only GGUF files"};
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
    return tk_label_format("%slacks %s (type %" PRIu32 ")",
                           needs_of(tensor) == TQ_TYPES  ? "in 0.40 "
                           : needs_of(tensor) == ONE_BIT ? "in 0.24 "
                                                         : "",
                           tk_type_name(tensor->type), tensor->id);
}

/* By types, layouts, wrapping, shards and rotation: all that a conversion changes. */
static tk_support judge_packing(const tk_runtime *runtime, const tk_header *header)
{
    unsigned needs = needs_of_rotation(header);
    bool ignores = tk_runtime_ignores_rotation(runtime, header);
    uint64_t shards = 1;
    tk_value_uint(tk_header_get(header, TK_KEY_SPLIT_COUNT), &shards);
    tk_label why = {""};
    bool has_late_type = false;
    for (size_t i = 0; i < header->tensor_count && !*why.text; i++) {
        needs |= needs_of(&header->tensors[i]);
        has_late_type |= runtime->type_caveat && header->tensors[i].type == runtime->late_type;
        why = objection(runtime, &header->tensors[i]);
    }
    if (!*why.text && shards > 1 && !(runtime->abilities & SHARDS))
        why = (tk_label){"in 0.24 takes no shards"};

    tk_support p = {*why.text ? TK_OUTCOME_REFUSED
                    : ignores ? TK_OUTCOME_NONSENSE
                              : TK_OUTCOME_RUNS};
    if (p.outcome != TK_OUTCOME_RUNS)
        snprintf(p.reason, sizeof p.reason, ", which %s%s%s", why.text,
                 *why.text && ignores ? " and " : "", ignores ? "ignores the rotation" : "");
    else if ((needs & runtime->late) || has_late_type)
        snprintf(p.reason, sizeof p.reason, ", %s",
                 needs & runtime->late ? runtime->caveat : runtime->type_caveat);
    return p;
}

tk_obstacle tk_runtime_obstacle(const tk_runtime *runtime, const tk_header *header)
{
    return tk_find_obstacle(header, runtime->builds,
                            runtime->abilities & (PRISM_TYPES | GROUP_128));
}

/* What nothing can cure is said first, and then what a conversion can. */
tk_support tk_runtime_support(const tk_runtime *runtime, const tk_header *header)
{
    tk_support p = judge_packing(runtime, header);
    tk_obstacle obstacle = tk_runtime_obstacle(runtime, header);
    bool is_final = obstacle.outcome == TK_OUTCOME_REFUSED && !*obstacle.subject.text;
    if (is_final || (obstacle.outcome != TK_OUTCOME_RUNS && p.outcome == TK_OUTCOME_RUNS)) {
        p.outcome = obstacle.outcome;
        snprintf(p.reason, sizeof p.reason, ", which %.190s", obstacle.reason.text);
    }
    return p;
}
