#include "model/runtimes/ollama.h"

#include "core/bytes.h"
#include "gguf/names.h"
#include "model/tokenizers.h"

#define HOW_LFM2_DIFFERS "how it lists tools, and in showing earlier calls of tools"
#define UNMEASURED "ways that ternkit has not measured"

/* Its renderers for DeepSeek, Nemotron and Laguna differ from the published templates in every
 * prompt, so those get a TEMPLATE where Ollama allows one. */
/* clang-format off */
static const tk_ollama_renderer renderers[] = {
    {"qwen3.5", "qwen3.5", 0x27715837, "qwen35 qwen35moe ",
     "escaping <, > and & in tools, and in how it shows earlier calls of tools with thinking off"},
    {"qwen3-coder", "qwen3-coder", 0x40e633a5, "",
     "how it lists tools, and in moving a system message in mid-chat to the top"},
    {"glm-4.7", "glm-4.7", 0x9186bde2, "",
     "escaping <, > and & in tools, and in keeping earlier thinking and white space around a message"},
    {"gemma4-large", "gemma4", 0xed0d5d71, "", .writes_start = true},
    {"lfm2", "lfm2", 0x4fc5076d, "", HOW_LFM2_DIFFERS, .writes_start = true},
    {"lfm2", "lfm2", 0xc61529ff, "", HOW_LFM2_DIFFERS, .writes_start = true},
    {"lfm2-thinking", "lfm2-thinking", 0xf02956dc, "", HOW_LFM2_DIFFERS, .writes_start = true},
    {"gemma4", "gemma4", 0, "gemma4 ", UNMEASURED, .writes_start = true, .is_forced = true},
    {"laguna", "laguna", 0, "laguna ", UNMEASURED, .writes_start = true, .is_forced = true},
    {"nemotron-3-nano", "nemotron-3-nano", 0, "nemotron_h nemotron_h_moe ", UNMEASURED, .is_forced = true},
};
/* clang-format on */

const tk_ollama_renderer *tk_ollama_renderer_like(const tk_header *header, uint32_t fingerprint)
{
    for (size_t i = 0; i < TK_COUNT(renderers); i++)
        if (fingerprint != 0 && renderers[i].fingerprint == fingerprint)
            return &renderers[i];
    const tk_ollama_renderer *usual = tk_ollama_renderer_of(header);
    return usual && usual->is_forced ? usual : NULL;
}

const tk_ollama_renderer *tk_ollama_renderer_of(const tk_header *header)
{
    for (size_t i = 0; i < TK_COUNT(renderers); i++)
        if (tk_value_is_among(tk_header_get(header, TK_KEY_ARCHITECTURE),
                              renderers[i].architectures))
            return &renderers[i];
    return NULL;
}

const tk_ollama_renderer *tk_ollama_later_renderer(const tk_header *header)
{
    static const tk_ollama_renderer renderer = {"qwen3.8", "qwen3.5", 0, "qwen35 qwen35moe ",
                                                UNMEASURED};
    static const char *const words[] = {"resolved_reasoning_effort", "preserve_thinking"};
    const tk_value *template = tk_header_get(header, TK_KEY_CHAT_TEMPLATE);
    for (size_t i = 0; i < TK_COUNT(words); i++)
        if (!template || template->type != TK_VALUE_STRING ||
            !tk_value_contains(
                template, &(tk_value){TK_VALUE_STRING, .data = words[i], .size = strlen(words[i])}))
            return NULL;
    return tk_value_is_among(tk_header_get(header, TK_KEY_ARCHITECTURE), renderer.architectures)
               ? &renderer
               : NULL;
}

const char *tk_ollama_parser_for(const char *call, bool thinks)
{
    if (!tk_starts_with(call + strcspn(call, ">"), ">\n<parameter=") ||
        !strstr(call, "</function>\n</tool_call>"))
        return NULL;
    return thinks ? "qwen3.5" : "qwen3-coder";
}

bool tk_ollama_takes_projector(const tk_header *header)
{
    return !tk_value_is_among(tk_header_get(header, TK_KEY_ARCHITECTURE), "qwen35 qwen35moe ");
}
