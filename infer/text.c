#include "infer/text.h"

#include "core/bytes.h"
#include "infer/chat/records.h"
#include "model/names.h"

#include <inttypes.h>

static bool check_utf8(const char *text, size_t size, tk_report *report)
{
    for (size_t at = 0, length; at < size; at += length)
        if ((length = tk_utf8_decode(text + at, size - at, &(uint32_t){0})) == 0)
            return TK_FAIL(report, "usage.text", tk_at_byte(at),
                           "The text is not UTF-8 at byte %zu. Save it as UTF-8.", at);
    return true;
}

bool tk_tokenize_for(const tk_network *network, const tk_vocabulary *vocabulary, const char *text,
                     size_t size, tk_text_kind kind, tk_chunks *tokens, tk_arena *arena,
                     tk_report *report)
{
    if (vocabulary->count > network->model.vocabulary)
        return TK_FAIL(report, "run.tensor", tk_at_tensor(TK_EMBEDDING),
                       TK_EMBEDDING " has %" PRIu64
                                    " rows for %zu tokens, so the model cannot run. Get "
                                    "another copy of the file.",
                       network->model.vocabulary, vocabulary->count);
    tk_buffer ids = {0};
    bool ok =
        check_utf8(text, size, report) && tk_tokenize(vocabulary, text, size, kind, &ids, report);
    *tokens = (tk_chunks){
        ok ? (void *)tk_arena_copy(arena, ids.size ? ids.data : "", ids.size, report) : NULL,
        ids.size / sizeof(uint32_t), 1};
    tk_buffer_free(&ids);
    return tokens->ids != NULL;
}

/* Tokenizes ever longer starts of the text, until one has more tokens than are needed. A cut
 * changes only the last few. */
static bool tokenize_start(const tk_network *network, const tk_vocabulary *vocabulary,
                           const char *text, size_t size, uint64_t needed, tk_chunks *tokens,
                           tk_arena *arena, tk_report *report)
{
    enum { MARGIN = 512, BYTES_A_TOKEN = 6 };
    size -= size > 0 && text[size - 1] == '\n';
    for (size_t end = (tk_min(needed, size) + MARGIN) * BYTES_A_TOKEN;; end *= 2) {
        while (end < size && (text[end] & 0xC0) == 0x80)
            end++;
        tk_report *found = tk_report_begin(report);
        bool ok = found && tk_tokenize_for(network, vocabulary, text, tk_min(end, size),
                                           TK_TEXT_CORPUS, tokens, arena, found);
        bool is_last =
            !ok || end >= size || tokens->length - tk_min(tokens->length, MARGIN) >= needed;
        tk_report_end(is_last ? report : NULL, found);
        if (is_last)
            return ok;
    }
}

bool tk_tokenize_start(const tk_network *network, const tk_vocabulary *vocabulary, const char *text,
                       size_t size, uint64_t needed, tk_chunks *tokens, tk_arena *arena,
                       tk_report *report)
{
    enum { MOST_BYTES_A_TOKEN = 64 }; /* on average, in any text worth reading */
    if (!tk_looks_like_records(text, size))
        return tokenize_start(network, vocabulary, text, size, needed, tokens, arena, report);
    tk_buffer rendered = {0};
    bool ok = tk_render_records(network->model.header, text, size,
                                tk_min(needed, UINT32_MAX) * MOST_BYTES_A_TOKEN + 4096, &rendered,
                                report) &&
              tokenize_start(network, vocabulary, rendered.size ? rendered.data : "", rendered.size,
                             needed, tokens, arena, report);
    tk_buffer_free(&rendered);
    return ok;
}

bool tk_cut_tokens(const tk_network *network, const tk_vocabulary *vocabulary, tk_chunks all,
                   size_t length, size_t most, tk_chunks *chunks, tk_report *report)
{
    size_t count = all.length / length;
    if (count == 0)
        return TK_FAIL(report, "usage.text", tk_nowhere(),
                       "The text has %zu token%s, and one chunk takes %zu." TK_CURE
                       "Give a longer text, or a shorter --context.",
                       all.length, tk_plural(all.length), length);
    *chunks = (tk_chunks){all.ids, length, tk_min(count, most)};
    for (size_t i = 1; tk_vocabulary_adds_start(vocabulary) && i < chunks->count; i++)
        ((uint32_t *)all.ids)[i * length] = all.ids[0];
    if (network->model.context > 0 && length > network->model.context)
        tk_note(report, "run.long_context", tk_nowhere(),
                "Chunks of %zu tokens are longer than the model's context of %" PRIu64
                ", so it will do worse than it can.",
                length, network->model.context);
    return true;
}

bool tk_check_ids(const tk_network *network, const uint32_t *ids, size_t count, tk_report *report)
{
    for (size_t i = 0; i < count; i++)
        if (ids[i] >= network->model.vocabulary)
            return TK_FAIL(report, "usage.tokens", tk_nowhere(),
                           "The model has no token %" PRIu32 ". Give ids from 0 to %" PRIu64 ".",
                           ids[i], network->model.vocabulary - 1);
    return true;
}

bool tk_cut_text(const tk_network *network, const char *text, size_t size, size_t length,
                 size_t most, tk_chunks *chunks, tk_arena *arena, tk_report *report)
{
    tk_vocabulary *vocabulary = tk_vocabulary_read(network->model.header, report);
    tk_chunks all;
    bool ok = vocabulary &&
              tk_tokenize_start(network, vocabulary, text, size, (uint64_t)most * length, &all,
                                arena, report) &&
              tk_cut_tokens(network, vocabulary, all, length, most, chunks, report);
    tk_vocabulary_free(vocabulary);
    return ok;
}
