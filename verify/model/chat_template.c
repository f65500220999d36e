/* The chat template: whether it parses, and whether the vocabulary has its markers. */
#include "verify/rules.h"

#include "core/bytes.h"
#include "core/report/commands.h"
#include "formats/jinja/jinja.h"
#include "gguf/names.h"
#include "model/end_tokens.h"

enum { LONGEST_MARKER = 40, MOST_MARKERS = 256 };

/* Markers that must be tokens wherever a template has them. Others, such as "<|user|>", are plain
 * text in some models. */
#define TURN_MARKERS                                                                               \
    "<|im_start|> <|im_end|> <|start_header_id|> <|eot_id|> <start_of_turn> <end_of_turn> "

#define TURN_ENDS                                                                                  \
    "<|im_end|> <|eot_id|> <|eot|> <|end|> <end_of_turn> "                                         \
    "<|end_of_turn|> <|END_OF_TURN_TOKEN|> <|endofturn|> <|turn_end|> "

typedef struct checking {
    const tk_hyperparameters *model;
    const tk_value *types; /* NULL unless they are readable */
    tk_report *report;
} checking;

/* Checks that a key makes a marker that ends a turn an end token. If llama.cpp knows the marker by
 * its text, an architecture that ternkit does not know passes, since published files rely on that.
 */
static void check_end(const checking *c, const tk_value *marker, size_t id)
{
    const tk_header *header = c->model->header;
    tk_end_tokens listed = tk_end_tokens_of(header, TK_ENDS_BY_KEYS);
    bool stops_by_text = tk_is_end_by_text(header, marker);
    if (!tk_value_is_among(marker, TURN_ENDS) || tk_end_tokens_has(&listed, id) ||
        (stops_by_text && !c->model->is_known) || tk_ends_only_a_message(header, marker))
        return;
    (stops_by_text ? tk_warning : tk_error)(
        c->report, "template.no_stop", tk_at_key(TK_KEY_END_TOKEN),
        "The chat template ends a turn with %s (token %zu), but no key makes that an end token, so "
        "%s on past the answer. Make it the end token.",
        tk_text_label(marker).text, id,
        stops_by_text ? "though llama.cpp stops at that name, other runtimes go" : "runtimes go");
    tk_offer_u32(c->report, header, TK_KEY_END_TOKEN, id);
}

static void check_marker(const checking *c, const tk_value *marker, size_t id)
{
    bool is_plain = id != TK_ABSENT && c->types && id < c->types->count &&
                    tk_load32(c->types->data + 4 * id) == TK_TOKEN_NORMAL;
    if (id == TK_ABSENT && tk_value_is_among(marker, TURN_MARKERS))
        tk_error(c->report, "template.marker", tk_at_key(TK_KEY_CHAT_TEMPLATE),
                 "The chat template has the marker %s, which is no token of this vocabulary, so it "
                 "is probably another model's. Set the model's own template.",
                 tk_text_label(marker).text);
    if (is_plain && (marker->data[1] == '|' || tk_value_is_among(marker, TURN_MARKERS))) {
        (tk_value_is_among(marker, TURN_MARKERS) ? tk_error : tk_warning)(
            c->report, "template.marker",
            (tk_place){.key = TK_KEY_TOKEN_TYPES, .unit = "item", .index = id},
            "The chat template has the marker %s, and token %zu has that text but is no control "
            "token, so runtimes cut it into pieces. Give it the type 3.",
            tk_text_label(marker).text, id);
        tk_offer(c->report, c->model->header->shell_path, TK_DO_SET,
                 tk_label_format(TK_KEY_TOKEN_TYPES "[%zu]", id).text,
                 tk_label_format("%d", TK_TOKEN_CONTROL).text);
    }
    if (id != TK_ABSENT)
        check_end(c, marker, id);
}

static void check_markers(const checking *c, const char *text, const tk_index *tokens)
{
    tk_index seen = {0};
    size_t count = 0;
    for (const char *at = text; count < MOST_MARKERS && (at = strchr(at, '<')); at++) {
        size_t size = 1 + strcspn(at + 1, "<> \n") + 1;
        if (at[size - 1] != '>' || size > LONGEST_MARKER ||
            tk_index_find(&seen, at, size) != TK_ABSENT)
            continue;
        if (!tk_index_add(&seen, at, size, count++, c->report))
            break;
        check_marker(c, &(tk_value){TK_VALUE_STRING, .data = at, .size = size},
                     tk_index_find(tokens, at, size));
    }
    tk_index_free(&seen);
}

void tk_check_chat_template(const tk_hyperparameters *model, const tk_index *tokens,
                            tk_report *report)
{
    const tk_value *template = tk_header_get(model->header, TK_KEY_CHAT_TEMPLATE);
    const tk_value *types = tk_header_get(model->header, TK_KEY_TOKEN_TYPES);
    tk_arena arena = {0};
    const char *text = template && template->type == TK_VALUE_STRING
                           ? tk_arena_copy(&arena, template->data, template->size, report)
                           : NULL;
    tk_jinja *parsed = text ? tk_jinja_parse(text, template->size, report) : NULL;
    if (parsed)
        check_markers(
            &(checking){model, tk_value_is_array_of(types, TK_VALUE_I32) ? types : NULL, report},
            text, tokens);
    tk_jinja_free(parsed);
    tk_arena_free(&arena);
}
