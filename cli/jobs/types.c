/* Tensor types and mixes as a command line names them. */
#include "cli/jobs/writing.h"

#include <string.h>
#include <strings.h>

#define WRITTEN_TYPES                                                                              \
    "PQ2_0, PTQ1_0, Q2_0, TQ1_0, TQ2_0, Q1_0, Q2_K to Q6_K, IQ2_XXS, IQ2_XS, IQ2_S, IQ3_XXS, "     \
    "IQ3_S, IQ4_NL, IQ4_XS, Q4_0, Q5_0, Q5_1, Q8_0, F16, BF16 and F32"

enum { LAST_LLAMA_FILE_TYPE = 41 };

/* Recognizes the mixes that only llama-quantize writes, such as IQ2_M, by their prefixes. */
static bool is_llama_quantize_type(const char *text)
{
    static const char *const starts[] = {"IQ1_", "IQ2_", "IQ3_", "MXFP4", NULL};
    for (const char *const *start = starts; *start; start++)
        if (strncasecmp(text, *start, strlen(*start)) == 0)
            return true;
    return false;
}

const tk_mix *cli_find_mix(const char *text)
{
    uint64_t number;
    return cli_parse_uint(text, &number) ? tk_mix_labelled(number) : tk_mix_named(text);
}

bool cli_parse_type(cli_app *app, const char *text, tk_type *type)
{
    uint64_t number;
    bool is_number = cli_parse_uint(text, &number);
    *type = is_number ? tk_type_from_file_type(number) : tk_type_from_name(text);
    if (tk_can_encode(*type))
        return true;
    const tk_mix *mix = cli_find_mix(text);
    if (mix)
        return TK_FAIL(app->report, "usage.type", tk_nowhere(),
                       "%s is a mix of types for a whole model, which only gguf-quantize's TYPE "
                       "may be. Here, name one type, such as %s.",
                       mix->name, tk_type_name(mix->type));
    bool is_llama_only = is_number ? number <= LAST_LLAMA_FILE_TYPE
                                   : is_llama_quantize_type(text) ||
                                         tk_type_about(*type)->class == TK_CLASS_QUANTIZED;
    if (is_llama_only)
        return TK_FAIL(
            app->report, "usage.type", tk_nowhere(),
            "ternkit does not write the %s %s. Use llama-quantize for it, on a plain F16 file: "
            "from gguf-hadamard unfold if the model is folded, and otherwise from this tool. "
            "ternkit writes " WRITTEN_TYPES ", and mixes them itself for --bits with --calibrate.",
            *type == TK_UNKNOWN ? "mix" : "type", text);
    if (strncasecmp(text, "UD-", 3) == 0 ||
        (strlen(text) == 7 && strcasecmp(text + 2, "_K_XL") == 0))
        return TK_FAIL(
            app->report, "usage.type", tk_nowhere(),
            "%s is no fixed mix: its publisher chooses each tensor's type for each model." TK_CURE
            "To do the same, give gguf-quantize --bits or --max-size, with --calibrate.",
            text);
    tk_nearest nearest = {.word = text};
    if (is_number && number == tk_type_about(TK_Q2_0)->id) /* a type id, not a file type */
        nearest.best = tk_type_name(TK_Q2_0);
    for (tk_type other = 0; other < TK_TYPE_COUNT; other++)
        if (tk_can_encode(other))
            tk_nearest_offer(&nearest, tk_type_name(other));
    for (size_t i = 0; i < tk_mix_count; i++)
        tk_nearest_offer(&nearest, tk_mixes[i].name);
    return TK_FAIL(app->report, "usage.type", tk_nowhere(),
                   "'%s' is no type that ternkit writes.%s The types are " WRITTEN_TYPES ".", text,
                   tk_nearest_hint(&nearest).text);
}

bool cli_type(cli_app *app, cli_flag flag, tk_type *type)
{
    const char *text = cli_value(app, flag);
    return !text || cli_parse_type(app, text, type);
}
