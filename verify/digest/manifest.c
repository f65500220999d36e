/* Parses a manifest into lines. */
#include "verify/digest/manifest.h"

#include "core/text/textfile.h"

#include <stdlib.h>
#include <string.h>

#define BLANKS " \t"
#define HEX_DIGITS "0123456789abcdef"

enum { UUID_LENGTH = 36, SHA256_LENGTH = 64 };

static const size_t lengths[TK_DIGEST_KINDS] = {
    [TK_DIGEST_XXH64] = 16,         [TK_DIGEST_SHA1] = 40,    [TK_DIGEST_SHA256] = SHA256_LENGTH,
    [TK_DIGEST_UUID] = UUID_LENGTH, [TK_DIGEST_WEIGHTS] = 32,
};

/* Cuts the next word off `*rest`, in lower case. */
static const char *take_word(char **rest)
{
    char *word = *rest, *end = word + strcspn(word, BLANKS);
    *rest = end + strspn(end, BLANKS);
    *end = '\0';
    for (char *c = word; c < end; c++)
        if (*c >= 'A' && *c <= 'Z')
            *c += 'a' - 'A';
    return word;
}

static bool is_spelt_with(const char *word, const char *characters, size_t length)
{
    return strlen(word) == length && strspn(word, characters) == length;
}

static bool unknown_kind(const char *word, tk_place place, const char *name, tk_report *report)
{
    if (is_spelt_with(word, HEX_DIGITS, SHA256_LENGTH))
        return TK_FAIL(report, "manifest.file_sum", place,
                       "Line %zu of %s is the sum of a whole file, as sha256sum prints it, but a "
                       "manifest covers only the tensors." TK_CURE
                       "Check it with gguf-verify FILE --sha256 %s.",
                       (size_t)place.index, name, word);
    return TK_FAIL(report, "manifest.line", place,
                   "Line %zu of %s starts with '%.40s', not with xxh64, sha1, sha256, uuid or "
                   "weights1." TK_CURE
                   "Use lines that gguf-hash printed, and start any other with #.",
                   (size_t)place.index, name, word);
}

static bool parse_line(char *rest, tk_manifest_line *line, const char *name, tk_report *report)
{
    tk_place place = {.unit = "line", .index = line->number};
    const char *kind = take_word(&rest), *digest = take_word(&rest);
    while (line->kind < TK_DIGEST_KINDS && strcmp(kind, tk_digest_name(line->kind)) != 0)
        line->kind++;
    if (line->kind == TK_DIGEST_KINDS)
        return unknown_kind(kind, place, name, report);

    size_t length = lengths[line->kind];
    if (!is_spelt_with(digest, line->kind == TK_DIGEST_UUID ? HEX_DIGITS "-" : HEX_DIGITS, length))
        return TK_FAIL(report, "manifest.line", place,
                       "Line %zu of %s has '%.80s' where %s takes %zu characters of hex. Copy the "
                       "line again, whole.",
                       line->number, name, digest, kind, length);
    memcpy(line->digest.text, digest, length);
    line->target = rest;
    return *rest || TK_FAIL(report, "manifest.line", place,
                            "Line %zu of %s names no file after its digest. Copy the line again, "
                            "whole.",
                            line->number, name);
}

static void parse_lines(tk_manifest *manifest, char *rest, tk_report *report)
{
    size_t number = 0;
    for (char *text; (text = tk_next_line(&rest));) {
        tk_manifest_line line = {.number = ++number};
        if (*text == '\0' || *text == '#' || !parse_line(text, &line, manifest->name, report))
            continue;
        if (!tk_buffer_append(&manifest->buffer, &line, sizeof line, report))
            return;
        manifest->lines = manifest->buffer.data;
        manifest->count++;
    }
    if (manifest->count == 0 && tk_report_size(report) == 0)
        tk_error(report, "manifest.empty", tk_nowhere(),
                 "%s holds no digest." TK_CURE "Make one with gguf-hash FILE > MANIFEST.",
                 manifest->name);
}

tk_manifest *tk_manifest_parse(const char *text, size_t size, const char *name, tk_report *report)
{
    if (memchr(text, '\0', size)) {
        tk_error(report, "text.encoding", tk_nowhere(),
                 "%s holds a NUL, so it is not UTF-8 text. Save it as UTF-8.", name);
        return NULL;
    }
    tk_manifest *manifest = tk_alloc(1, sizeof *manifest, report);
    if (!manifest)
        return NULL;
    char *copy = tk_arena_copy(&manifest->arena, text, size, report);
    manifest->name = tk_arena_copy(&manifest->arena, name, strlen(name), report);
    tk_report *found = copy && manifest->name ? tk_report_begin(report) : NULL;
    if (found)
        parse_lines(manifest, copy, found);
    if (tk_report_end(report, found))
        return manifest;
    tk_manifest_free(manifest);
    return NULL;
}

void tk_manifest_free(tk_manifest *manifest)
{
    if (!manifest)
        return;
    tk_buffer_free(&manifest->buffer);
    tk_arena_free(&manifest->arena);
    free(manifest);
}
