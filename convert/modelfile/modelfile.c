/* Putting a Modelfile together: the files, the chat format, where to stop, and how to sample. */
#include "convert/modelfile/modelfile.h"

#include "convert/modelfile/format.h"
#include "convert/plan/planner.h"
#include "core/bytes.h"
#include "core/system/system.h"
#include "core/text/textfile.h"
#include "gguf/names.h"
#include "model/end_tokens.h"
#include "model/kind.h"
#include "model/runtimes/ollama.h"
#include "verify/model/companion.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <zlib.h>

/* The first line. With the checksum of all others, a later run sees whether they were edited. */
#define SIGNATURE                                                                                  \
    "# Written by ternkit, which will not replace it once you edit it. %08" PRIx32 "\n"

typedef struct request {
    const char *path;
    const tk_model *projector;
    bool is_old; /* for 0.24, and not only for the versions that run on llama.cpp */
} request;

bool tk_modelfile_can_hold(const char *name, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (name[i] == '"' || name[i] == 0x7F || (unsigned char)name[i] < ' ')
            return false;
    return tk_utf8_valid_size(name, size) == size;
}

/* Ollama puts a start token before every prompt if the file asks for one, even before another. */
static bool put_renderer(tk_plan *plan, const tk_ollama_renderer *renderer, tk_buffer *text,
                         tk_report *report)
{
    if (renderer->differences)
        tk_note(report, "modelfile.renderer", tk_at_key(TK_KEY_CHAT_TEMPLATE),
                "Ollama's own renderer %s stands for the chat template, and differs from it in %s.",
                renderer->name, renderer->differences);
    if (renderer->writes_start && tk_vocabulary_setting(plan->keys, TK_KEY_ADDS_START) != 0) {
        tk_note(report, "route.edited", tk_at_key(TK_KEY_ADDS_START),
                "Ollama's renderer writes the start token, so the key is set to false.");
        if (!tk_header_set_number(plan->keys, TK_KEY_ADDS_START, TK_VALUE_BOOL, false, report))
            return false;
    }
    return tk_buffer_format(text, report, "RENDERER %s\nPARSER %s\n", renderer->name,
                            renderer->parser);
}

static bool put_template(prober *p, const chat_format *format, tk_buffer *text)
{
    if (format->differences.count > 0)
        tk_warning(p->report, "modelfile.differs", tk_at_key(TK_KEY_CHAT_TEMPLATE),
                   "A Modelfile cannot express all of this chat template. Ollama will differ from "
                   "the source in: %s." TK_CURE
                   "If that matters, use llama.cpp, which runs the template itself.",
                   format->differences.text);
    return (!format->parser || tk_buffer_format(text, p->report, "PARSER %s\n", format->parser)) &&
           tk_buffer_format(text, p->report, "TEMPLATE \"\"\"") &&
           tk_write_go_template(format, text, p->report) &&
           tk_buffer_format(text, p->report, "\"\"\"\n");
}

static void note_default_thinking(prober *p)
{
    probe unset = tk_probe(p, "u", SWITCH_UNSET), on = tk_probe(p, "u", SWITCH_ON);
    if (unset.prompt && on.prompt && strcmp(unset.prompt, on.prompt) != 0)
        tk_note(
            p->report, "modelfile.thinks", tk_at_key(TK_KEY_CHAT_TEMPLATE),
            "The source thinks only when asked to, and Ollama unless it is asked not to." TK_CURE
            "Send \"think\": false, or type /set nothink.");
}

static bool put_format(tk_plan *plan, prober *p, bool is_old, chat_format *format, tk_buffer *text)
{
    uint32_t print = tk_fingerprint(p);
    const tk_ollama_renderer *renderer = is_old ? NULL : tk_ollama_later_renderer(p->header);
    renderer = renderer ? renderer : tk_ollama_renderer_like(p->header, print);
    tk_find_parts(p, format);
    bool is_expressed = renderer || tk_find_gaps(p, format);
    if (format->thinking_tags)
        note_default_thinking(p);
    if (tk_report_blames_environment(p->report) ||
        !tk_buffer_format(text, p->report,
                          "\n# For the chat template with the fingerprint %08" PRIx32 ".\n", print))
        return false;
    if (is_expressed)
        return renderer ? put_renderer(plan, renderer, text, p->report)
                        : put_template(p, format, text);
    return tk_error_unless_allowed(
        p->report, plan->allows_errors, "modelfile.no_template", tk_at_key(TK_KEY_CHAT_TEMPLATE),
        "A Modelfile cannot express what this chat template makes of even one question, so Ollama "
        "would give the model bare text." TK_CURE "Use llama.cpp, which runs the template itself.");
}

static bool put_chat(tk_plan *plan, const tk_header *planned, bool is_old, tk_buffer *text,
                     tk_report *report)
{
    const tk_ollama_renderer *usual = tk_ollama_renderer_of(planned);
    if (!tk_has_chat_template(planned))
        return !usual ||
               put_renderer(plan, &(tk_ollama_renderer){usual->name, usual->parser}, text, report);
    tk_chat_template *template = tk_chat_template_open(planned, report);
    chat_format *format = template ? tk_alloc(1, sizeof *format, report) : NULL;
    prober p = tk_prober_open(template, planned, report);
    bool ok = format && put_format(plan, &p, is_old, format, text);
    tk_prober_close(&p);
    free(format);
    tk_chat_template_free(template);
    return ok;
}

/* Ollama stops at the end tokens by itself. Naming them also displaces the stops of a built-in
 * template, which it takes whenever one resembles the file's. */
static bool put_stops(const tk_header *planned, tk_buffer *text, tk_report *report)
{
    tk_end_tokens ends = tk_end_tokens_of(planned, TK_ENDS_IN_CHAT);
    for (size_t i = 0; i < ends.count; i++) {
        tk_value token = tk_token_text(planned, ends.ids[i]);
        bool is_marker = token.size > 2 && token.size < 100 && strchr("<[", *token.data) &&
                         tk_modelfile_can_hold(token.data, token.size);
        if (is_marker && !tk_buffer_format(text, report, "PARAMETER stop \"%.*s\"\n",
                                           (int)token.size, token.data))
            return false;
    }
    return true;
}

/* Ollama ignores these keys, and unless told otherwise it penalizes repeats, as no source does. */
static bool put_sampling(const tk_header *planned, tk_buffer *text, tk_report *report)
{
    static const struct {
        const char *key, *parameter, *fallback;
    } settings[] = {
        {TK_SAMPLING_PREFIX "temp", "temperature"},
        {TK_SAMPLING_PREFIX "top_k", "top_k"},
        {TK_SAMPLING_PREFIX "top_p", "top_p"},
        {TK_SAMPLING_PREFIX "min_p", "min_p"},
        {TK_SAMPLING_PREFIX "penalty_repeat", "repeat_penalty", "1"},
        {TK_SAMPLING_PREFIX "penalty_last_n", "repeat_last_n"},
    };
    for (size_t i = 0; i < TK_COUNT(settings); i++) {
        const tk_value *value = tk_header_get(planned, settings[i].key);
        double number;
        bool is_given = tk_value_real(value, &number) && isfinite(number);
        if ((is_given || settings[i].fallback) &&
            !tk_buffer_format(text, report, "PARAMETER %s %s\n", settings[i].parameter,
                              is_given ? tk_number_label(value).text : settings[i].fallback))
            return false;
    }
    return true;
}

/* The line that names a file beside the Modelfile. */
static bool put_from(tk_buffer *text, const char *path, tk_report *report)
{
    return tk_buffer_format(text, report, "FROM \"./%s\"\n", tk_path_name(path));
}

static bool check_projector(tk_plan *plan, const tk_header *planned, const request *r,
                            tk_report *report)
{
    const char *path = tk_file_path(r->projector->shards[0].file), *name = tk_path_name(path);
    const char *beside = tk_arena_format(&plan->arena, report, "%.*s%s",
                                         (int)(tk_path_name(r->path) - r->path), r->path, name);
    tk_status given, found;
    if (tk_header_kind(r->projector->header) != TK_KIND_PROJECTOR)
        return TK_FAIL(report, "usage.projector", tk_nowhere(), "%s is %s. Name a projector.", path,
                       tk_kind_about(tk_header_kind(r->projector->header))->description);
    if (r->is_old && !tk_ollama_takes_projector(planned))
        return TK_FAIL(
            report, "modelfile.projector", tk_nowhere(),
            "Ollama 0.24 fails to load this architecture with a projector." TK_CURE
            "Leave out --with. For pictures use llama.cpp: llama-server -m MODEL --mmproj %s.",
            r->projector->header->shell_path);
    if (!beside || tk_path_status(path, &given) != 0 || tk_path_status(beside, &found) != 0 ||
        !tk_is_same_file(&given, &found) || !tk_modelfile_can_hold(name, strlen(name)))
        return TK_FAIL(report, "usage.projector", tk_nowhere(),
                       "The Modelfile names its files in its own folder, so that they can move "
                       "together. Put %s beside the output, under a name with no quote in it.",
                       path);
    tk_check_companion(planned, r->projector->header, report);
    return tk_plan_protect_model(plan, r->projector, report);
}

static tk_label signature(const char *body)
{
    return tk_label_format(SIGNATURE, (uint32_t)crc32_z(0, (const Bytef *)body, strlen(body)));
}

/* Whether all that the older file says was ternkit's: it is signed, or only names the model. */
static bool is_unedited(const char *older, const char *body)
{
    const char *rest = older + strcspn(older, "\n");
    rest += *rest != '\0';
    size_t first_line = strcspn(body, "\n");
    return tk_starts_with(older, signature(rest).text) ||
           (!*rest && strcspn(older, "\n") == first_line && strncmp(older, body, first_line) == 0);
}

static bool attach(tk_plan *plan, const char *model_path, const char *body, tk_report *report)
{
    tk_arena *arena = &plan->arena;
    const char *path = tk_arena_format(arena, report, "%s" TK_MODELFILE_ENDING, model_path);
    tk_status status;
    if (!path)
        return false;
    bool exists = tk_path_status(path, &status) == 0 && status.kind == TK_NODE_FILE;
    const char *older = exists ? tk_read_text(arena, path, NULL, tk_report_quiet(report)) : NULL;
    if (exists && !(older && is_unedited(older, body))) {
        tk_warning(
            report, "modelfile.kept", tk_nowhere(),
            "%s has been edited, so it is kept as it is, and may not suit this model." TK_CURE
            "To get a new one, move it away and convert again.",
            path);
        return true;
    }
    plan->side_file = (tk_side_file){
        path, tk_arena_format(arena, report, "%s%s", signature(body).text, body), exists};
    return plan->side_file.text != NULL;
}

static bool plan_modelfile(tk_plan *plan, const tk_header *planned, const void *options,
                           tk_report *report)
{
    const request *r = options;
    tk_buffer body = {0};
    bool ok =
        put_from(&body, r->path, report) &&
        (!r->projector || (check_projector(plan, planned, r, report) &&
                           put_from(&body, tk_file_path(r->projector->shards[0].file), report))) &&
        put_stops(planned, &body, report) && put_sampling(planned, &body, report) &&
        put_chat(plan, planned, r->is_old, &body, report) &&
        attach(plan, r->path, body.data, report);
    tk_buffer_free(&body);
    return ok;
}

bool tk_plan_modelfile(tk_plan *plan, tk_builds builds, const char *path, const tk_model *projector,
                       tk_report *report)
{
    return tk_plan_apply(plan, plan_modelfile,
                         &(request){path, projector, builds & TK_BUILD_OLLAMA}, report);
}
