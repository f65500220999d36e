/* A base model often has the markers of a chat in its vocabulary, and a template too, but has never
 * seen them. Their rows of the embedding are then next to nothing, or else all alike: tokens that
 * never occur get the same push at every step. In SmolLM2-135M the cosine between such rows is over
 * 0.9998; its instruction tuning takes the chat's markers down to 0.993. A rotation changes neither
 * lengths nor angles. */
#include "verify/chat/chat.h"

#include "core/bytes.h"
#include "gguf/names.h"
#include "model/names.h"
#include "model/tokenizers.h"
#include "quant/source.h"

#include <math.h>
#include <stdlib.h>

#define UNTRAINED_COSINE 0.999
#define UNTRAINED_LENGTH 0.01 /* of an ordinary row's */

enum { MOST_MARKERS = 16, MOST_IDLE = 32, ORDINARY = 16 };

typedef struct rows {
    uint32_t ids[MOST_MARKERS + MOST_IDLE + ORDINARY]; /* markers, idle tokens, ordinary ones */
    tk_label names[MOST_MARKERS];
    size_t markers, idle, width;
    float *values;
} rows;

/* Markers are the special tokens in the prompt, and idle ones some of those that are not. */
static void choose_rows(const tk_header *header, const tk_value *prompt, uint64_t count, rows *r)
{
    const tk_value *types = tk_header_get(header, TK_KEY_TOKEN_TYPES);
    uint32_t idle[MOST_IDLE], id = 0;
    for (tk_value rest = *tk_header_get(header, TK_KEY_TOKENS), token;
         id < tk_min(count, types->count) && tk_value_next(&rest, &token); id++) {
        uint32_t type = tk_load32(types->data + sizeof type * id);
        if (type != TK_TOKEN_CONTROL && type != TK_TOKEN_USER && type != TK_TOKEN_UNUSED)
            continue;
        bool is_used =
            type != TK_TOKEN_UNUSED && token.size > 2 && tk_value_contains(prompt, &token);
        if (is_used && r->markers < MOST_MARKERS) {
            r->names[r->markers] = tk_text_label(&token);
            r->ids[r->markers++] = id;
        } else if (!is_used) {
            idle[r->idle++ % MOST_IDLE] = id; /* the last ones, which are the likeliest spares */
        }
    }
    r->idle = tk_min(r->idle, MOST_IDLE);
    memcpy(r->ids + r->markers, idle, r->idle * sizeof *idle);
    for (size_t i = 0; i < ORDINARY; i++)
        r->ids[r->markers + r->idle + i] = (uint32_t)(count * (2 * i + 1) / ORDINARY / 2);
}

static double dot(const rows *r, size_t a, size_t b)
{
    double sum = 0;
    for (size_t i = 0; i < r->width; i++)
        sum += (double)r->values[a * r->width + i] * r->values[b * r->width + i];
    return sum;
}

static bool is_untrained(const rows *r, size_t marker)
{
    size_t special = r->markers + r->idle;
    double square = dot(r, marker, marker), ordinary = 0;
    for (size_t i = special; i < special + ORDINARY; i++)
        ordinary += dot(r, i, i) / ORDINARY;
    for (size_t i = 0; i < special; i++)
        if (i != marker && dot(r, marker, i) > UNTRAINED_COSINE * sqrt(square * dot(r, i, i)))
            return true;
    return square < UNTRAINED_LENGTH * UNTRAINED_LENGTH * ordinary;
}

static void check_rows(const tk_header *header, const tk_tensor *embedding, const char *prompt,
                       tk_report *report)
{
    rows r = {.width = embedding->dims[0]};
    choose_rows(header, &(tk_value){TK_VALUE_STRING, .data = prompt, .size = strlen(prompt)},
                embedding->dims[1], &r);
    size_t count = r.markers + r.idle + ORDINARY;
    tk_reader *reader = tk_reader_new(report);
    bool ok = reader && (r.values = tk_alloc(count * r.width, sizeof *r.values, report));
    for (size_t i = 0; ok && i < count; i++)
        ok = tk_read_floats(reader, embedding, r.ids[i] * r.width, r.width, r.values + i * r.width,
                            report);
    tk_name_list untrained = {0};
    for (size_t i = 0; ok && i < r.markers; i++)
        if (is_untrained(&r, i))
            tk_name_list_add(&untrained, r.names[i].text);
    if (untrained.count > 0)
        tk_warning(
            report, "template.untrained", tk_at_tensor(TK_EMBEDDING),
            "The chat template uses %s, which the model seems never to have been trained on: "
            "in the embedding, such a row is nearly zero, or the same as that of a spare token. "
            "So it may be a base model, which will not chat well or stop." TK_CURE
            "Use the model's instruct edition. If it is a fine-tune, train its embedding and "
            "its head too (modules_to_save).",
            untrained.text);
    free(r.values);
    tk_reader_free(reader);
}

void tk_check_markers_trained(const tk_header *header, tk_report *report)
{
    const tk_tensor *embedding = tk_header_tensor(header, TK_EMBEDDING);
    tk_report *quiet = tk_report_quiet(report);
    if (!tk_has_chat_template(header) || !embedding || embedding->count == 0 ||
        !tk_value_is_array_of(tk_header_get(header, TK_KEY_TOKENS), TK_VALUE_STRING) ||
        !tk_value_is_array_of(tk_header_get(header, TK_KEY_TOKEN_TYPES), TK_VALUE_I32) ||
        !tk_require_decodable(embedding, quiet) || !tk_require_short_rows(embedding, quiet))
        return;
    tk_arena arena = {0};
    tk_chat_template *template = tk_chat_template_open(header, quiet);
    const char *prompt = template ? tk_render_sample(template, "u a u", NULL, &arena, quiet) : NULL;
    if (prompt)
        check_rows(header, embedding, prompt, report);
    tk_chat_template_free(template);
    tk_arena_free(&arena);
}
