/* The renderers and parsers that Ollama 0.24 has built in. */
#ifndef TK_MODEL_RUNTIMES_OLLAMA_H
#define TK_MODEL_RUNTIMES_OLLAMA_H

#include "gguf/header.h"

typedef struct tk_ollama_renderer {
    const char *name, *parser;
    /* Of the chat templates that it stands for, as a comment in their Modelfile shows it.
     * Fine-tunes change their base's template, so an architecture does not say which that is. */
    uint32_t fingerprint;
    const char
        *architectures;      /* which get it if they have no template; each with a space after it */
    const char *differences; /* from those templates, as measured; or NULL */
    bool writes_start;       /* the start token */
    bool is_forced;          /* on its architectures, in place of any TEMPLATE */
} tk_ollama_renderer;

/* The one for a model whose template has this fingerprint, and for one with no template; or NULL.
 */
const tk_ollama_renderer *tk_ollama_renderer_like(const tk_header *header, uint32_t fingerprint);
const tk_ollama_renderer *tk_ollama_renderer_of(const tk_header *header);

/* One that only later versions have, by the words of the template that they go by too; or NULL. */
const tk_ollama_renderer *tk_ollama_later_renderer(const tk_header *header);

/* The parser of calls whose arguments are no JSON, by the prompt from a call's name on; or NULL. */
const char *tk_ollama_parser_for(const char *call, bool thinks);

/* Whether it can run the model with a projector. For that it turns to a llama.cpp that lacks some
 * of the architectures of its own engine. */
bool tk_ollama_takes_projector(const tk_header *header);

#endif
