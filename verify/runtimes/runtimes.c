/* The table of runtimes, and the verdict on a file. A file needs a set of abilities, for its types
 * and its rotation, and each runtime has a set. What the keys and the architecture add to that is
 * in obstacles.c. */
#include "verify/runtimes/runtimes.h"

#include "core/bytes.h"
#include "gguf/names.h"
#include "hadamard/keys.h"
#include "model/tokenizers.h"

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

/* Abilities. */
enum {
    GROUP_64 = 1 << 0,  /* id 42 is Q2_0 */
    GROUP_128 = 1 << 1, /* id 42 has the bytes of PQ2_0 */
    PQ2_0 = 1 << 2,
    PTQ1_0 = 1 << 3,
    TQ_TYPES = 1 << 4,
    Q1_0 = 1 << 5,
    FP8 = 1 << 6,
    FOREIGN = 1 << 7, /* a type or a layout that no runtime here has */
    ROTATION = 1 << 8,
    TIED = 1 << 9, /* a rotation of version 2 */
    SHARDS = 1 << 10,
    MAINLINE = TQ_TYPES | Q1_0 | SHARDS,
};

enum { BETWEEN = TK_BUILD_B9222 | TK_BUILD_V0_9 };

/* An older row has only what holds in every version before the later one. */
const tk_runtime tk_runtimes[TK_RUNTIME_COUNT] = {
    {.name = "llama.cpp",
     .title = "llama.cpp b11556 or later",
     .aliases = {"mainline", "llamacpp"},
     .since = "b11556",
     .older = "llama.cpp@b9222",
     .abilities = MAINLINE | GROUP_64 | FP8 | ROTATION | TIED,
     .builds = TK_BUILD_V0_9,
     .source = "run: v0.9.0"},
    /* Its parser has no size for TQ1_0 and TQ2_0. */
    {.name = "ollama",
     .title = "Ollama 0.40.6 or later",
     .since = "0.40.6",
     .older = "ollama@0.24",
     .abilities = Q1_0 | SHARDS | GROUP_64 | ROTATION | TIED,
     .builds = TK_BUILD_V0_9,
     .takes_modelfile = true,
     .source = "read: its release notes, its users' reports, and the parser of 0.40.4"},
    {.name = "prism",
     .title = "Prism's fork v7 or later",
     .aliases = {"prism-v7"},
     .since = "v7",
     .older = "prism-v5",
     .abilities = MAINLINE | GROUP_64 | PQ2_0 | PTQ1_0 | ROTATION | TIED,
     .caveats = {{TIED, "from about b10777, for the tied head"},
                 {PTQ1_0, "from about b10683, for PTQ1_0"}},
     .builds = BETWEEN,
     .fork = "Prism's fork",
     .source = "read: its source"},
    {.name = "ik_llama.cpp",
     .title = "ik_llama.cpp from October 2026",
     .aliases = {"ik_llama", "ik"},
     .abilities = Q1_0 | SHARDS | PQ2_0 | PTQ1_0 | ROTATION,
     .doubts = TQ_TYPES | GROUP_64 | TIED,
     .builds = BETWEEN,
     .fork = "ik_llama.cpp",
     .source = "read: its pull request 2550, and a user's test"},
    {.name = "koboldcpp",
     .title = "KoboldCpp and LM Studio",
     .names_several = true,
     .aliases = {"lm-studio", "lmstudio"},
     .abilities = MAINLINE | GROUP_64,
     .doubts = ROTATION | TIED,
     .caveats = {{GROUP_64, "built after about July 2026"}},
     .builds = BETWEEN,
     .source = "inferred: they follow llama.cpp"},
    {.name = "llama.cpp@b9222",
     .title = "older llama.cpp (as b9222)",
     .aliases = {"llama.cpp-old", "llama.cpp-b9222"},
     .abilities = MAINLINE,
     .caveats = {{Q1_0, "unless it predates Q1_0, which b9222 has"}},
     .builds = TK_BUILD_B9222,
     .source = "run: b9222"},
    {.name = "ollama@0.24",
     .title = "older Ollama (as 0.24)",
     .builds = TK_BUILD_OLLAMA | TK_BUILD_V0_9,
     .takes_modelfile = true,
     .source = "run: 0.24; read: the parser of 0.40"},
    {.name = "prism-v5",
     .title = "Prism's fork v5",
     .abilities = MAINLINE | GROUP_128,
     .builds = BETWEEN,
     .fork = "Prism's fork",
     .source = "reported: a build of July 2026"},
};

static const tk_runtime *find_row(const char *name, tk_nearest *nearest, tk_name_list *names)
{
    for (const tk_runtime *runtime = tk_runtimes; runtime < tk_runtimes + TK_RUNTIME_COUNT;
         runtime++) {
        const char *const *alias = runtime->aliases;
        tk_name_list_add(names, runtime->name);
        for (const char *word = runtime->name; word; word = *alias++) {
            if (strcasecmp(word, name) == 0)
                return runtime;
            tk_nearest_offer(nearest, word);
        }
    }
    return NULL;
}

/* "0.40.6", "v7" or "b9222" as one number, which orders those of one form. 0 for anything else. */
static uint64_t number_of(const char *version)
{
    uint64_t number = 0;
    const char *at = version + (*version == 'b' || *version == 'v');
    for (size_t part = 0; part < 3; part++) {
        size_t digits = strspn(at, "0123456789");
        if (digits > 6 || (*at && digits == 0))
            return 0;
        number = number * 1000000 + strtoull(at, NULL, 10);
        at += digits + (at[digits] == '.');
    }
    return *at ? 0 : number;
}

/* A program that counts builds took up dotted versions only after `since`. */
static const tk_runtime *find_version(const char *name)
{
    const char *at = strchr(name, '@');
    const tk_runtime *later = at ? find_row(tk_label_format("%.*s", (int)(at - name), name).text,
                                            &(tk_nearest){.word = ""}, &(tk_name_list){0})
                                 : NULL;
    if (!later || !later->since || number_of(at + 1) == 0)
        return NULL;
    bool is_later =
        (*later->since == 'b' && strchr(at, '.')) || number_of(at + 1) >= number_of(later->since);
    return is_later ? later : find_row(later->older, &(tk_nearest){.word = ""}, &(tk_name_list){0});
}

const tk_runtime *tk_runtime_named(const char *name, tk_report *report)
{
    tk_nearest nearest = {.word = name};
    tk_name_list names = {0};
    const tk_runtime *runtime = find_row(name, &nearest, &names);
    if (!runtime && !(runtime = find_version(name)))
        tk_error(report, "usage.runtime", tk_nowhere(),
                 "'%s' is no runtime that ternkit knows.%s The names are %s.", name,
                 tk_nearest_hint(&nearest).text, names.text);
    return runtime;
}

static unsigned needs_of(const tk_tensor *tensor)
{
    static const unsigned needs[TK_TYPE_COUNT] = {
        [TK_Q2_0] = GROUP_64,  [TK_Q2_0_LEGACY] = GROUP_128,
        [TK_PQ2_0] = PQ2_0,    [TK_PTQ1_0] = PTQ1_0,
        [TK_F8_E4M3] = FP8,    [TK_Q2_0_OXI] = FOREIGN,
        [TK_I2_S] = FOREIGN,   [TK_UNKNOWN] = FOREIGN,
        [TK_TQ1_0] = TQ_TYPES, [TK_TQ2_0] = TQ_TYPES,
        [TK_Q1_0] = Q1_0,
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
    if (!(needs_of(tensor) & ~(runtime->abilities | runtime->doubts)))
        return (tk_label){""};
    if (tensor->layout)
        return tk_label_format("lacks the layout %s", tensor->layout->name);
    if (tensor->type == TK_UNKNOWN)
        return tk_label_format("lacks type %" PRIu32, tensor->id);
    if (tensor->id == tk_type_about(TK_Q2_0)->id && (runtime->abilities & (GROUP_64 | GROUP_128)))
        return (tk_label){"gives type 42 another meaning"};
    return tk_label_format("%slacks %s (type %" PRIu32 ")",
                           needs_of(tensor) == TQ_TYPES ? "in 0.40 "
                           : needs_of(tensor) == Q1_0   ? "in 0.24 "
                                                        : "",
                           tk_type_name(tensor->type), tensor->id);
}

static tk_label caveat_for(const tk_runtime *runtime, unsigned needs)
{
    for (size_t i = 0; i < TK_COUNT(runtime->caveats); i++)
        if (needs & runtime->caveats[i].ability)
            return tk_label_format("%s", runtime->caveats[i].text);
    return (tk_label){""};
}

/* Goes by all that a conversion can change: types, layouts, byte order, compression, shards and
 * the rotation. */
static tk_support judge_packing(const tk_runtime *runtime, const tk_header *header)
{
    unsigned needs = needs_of_rotation(header);
    bool ignores_rotation = needs & ~(runtime->abilities | runtime->doubts);
    uint64_t shards = 1;
    tk_value_uint(tk_header_get(header, TK_KEY_SPLIT_COUNT), &shards);
    tk_label why = {""};
    for (size_t i = 0; i < header->tensor_count && !*why.text; i++) {
        needs |= needs_of(&header->tensors[i]);
        why = objection(runtime, &header->tensors[i]);
    }
    if (!*why.text && shards > 1 && !(runtime->abilities & SHARDS))
        why = (tk_label){"in 0.24 takes no shards"};

    if (*why.text)
        return (tk_support){TK_OUTCOME_REFUSED,
                            tk_label_format("which %s%s", why.text,
                                            ignores_rotation ? " and ignores the rotation" : "")};
    if (ignores_rotation)
        return (tk_support){TK_OUTCOME_NONSENSE, {"which ignores the rotation"}};
    if (needs & runtime->doubts)
        return (tk_support){TK_OUTCOME_UNKNOWN,
                            tk_label_format("which is not known to %s",
                                            needs & runtime->doubts & ROTATION
                                                ? "apply the rotation"
                                            : needs & runtime->doubts & TIED ? "rotate a tied head"
                                                                             : "have these types")};
    return (tk_support){TK_OUTCOME_RUNS, caveat_for(runtime, needs)};
}

tk_obstacle tk_runtime_obstacle(const tk_runtime *runtime, const tk_header *header,
                                tk_report *report)
{
    return tk_find_obstacle(header, runtime->builds, runtime->fork, report);
}

/* An incurable refusal is named first, then what a conversion can cure, and then the rest. */
tk_support tk_runtime_support(const tk_runtime *runtime, const tk_header *header, tk_report *report)
{
    tk_support packing = judge_packing(runtime, header);
    tk_obstacle obstacle = tk_runtime_obstacle(runtime, header, report);
    bool is_final = obstacle.outcome == TK_OUTCOME_REFUSED && obstacle.remedy == TK_REMEDY_NONE;
    if (is_final || (obstacle.outcome != TK_OUTCOME_RUNS && packing.outcome == TK_OUTCOME_RUNS))
        return (tk_support){obstacle.outcome, tk_label_format("which %s", obstacle.reason.text)};
    packing.tools_fail = obstacle.tools_fail;
    return packing;
}

void tk_warn_of_limits(const tk_runtime *runtime, const tk_header *header,
                       const tk_support *support, tk_report *report)
{
    if (runtime->builds != TK_BUILD_V0_9 && tk_value_is_true(tk_header_get(header, TK_KEY_NFC)))
        tk_note_nfc(report);
    if (support->outcome == TK_OUTCOME_RUNS && *support->tools_fail.text)
        tk_warning(report, "runtime.no_tools", tk_at_key(TK_KEY_CHAT_TEMPLATE),
                   "Chats with tools may fail in %s, which then %s." TK_CURE
                   "Use a later build, or set a template that does without that.",
                   runtime->title, support->tools_fail.text);
}
