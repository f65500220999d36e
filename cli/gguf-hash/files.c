#include "cli/gguf-hash/files.h"

#include "cli/jobs/file_sums.h"
#include "cli/output/json.h"
#include "cli/summary/summary.h"
#include "core/bytes.h"
#include "core/system/system.h"
#include "formats/sums.h"
#include "verify/digest/digest.h"

#include <string.h>

/* Recognizes the output of sha256sum, shasum, openssl, certutil and Get-FileHash. A row of
 * Get-FileHash starts like a line of a manifest, but has wider columns. */
bool cli_is_list_of_sums(const char *text)
{
    static const char *const starts[] = {"Algorithm", "\"Algorithm", "SHA256       ",
                                         "SHA256 (",  "SHA256(",     "SHA2-256(",
                                         "Hash ",     "sha256:",     "\\"};
    while (*(text += strspn(text, " \t\n")) == '#')
        text += strcspn(text, "\n");
    size_t length = strcspn(text, "\n");
    for (size_t i = 0; i < TK_COUNT(starts); i++)
        if (tk_starts_with(text, starts[i]))
            return true;
    bool is_heading = length > 0 && text[length - 1] == ':';
    return is_heading || strspn(text, "0123456789abcdefABCDEF ") >= TK_SUM_DIGITS / 2;
}

/* Base scores for closeness(). */
#define UNRELATED 0U
#define NAMELESS 1U
#define SAME_NAME 2U

/* How well a sum's file name fits `path`. With the same base name, each shared parent folder adds
 * 2, and 1 more if the sum's whole name is a tail of the path. */
static size_t closeness(const tk_sum *sum, const char *path)
{
    if (!sum->name)
        return NAMELESS;
    if (strcmp(tk_path_name(sum->name), tk_path_name(path)) != 0)
        return UNRELATED;
    size_t score = SAME_NAME, a = strlen(sum->name), b = strlen(path);
    for (; a > 0 && b > 0 && sum->name[a - 1] == path[b - 1]; a--, b--)
        score += path[b - 1] == '/' ? 2 : 0;
    bool is_whole = a == 0 && (b == 0 || path[b - 1] == '/');
    return score + is_whole;
}

/* The sum whose name best fits the file, or NULL. Ties are broken so that any one of several
 * nameless sums may match the digest `found`, while all of several with the same name must. */
static const tk_sum *closest_sum(const tk_sum *sums, size_t count, const char *path,
                                 const char *found)
{
    const tk_sum *best = NULL;
    for (const tk_sum *sum = sums; sum < sums + count; sum++) {
        size_t own = closeness(sum, path), rival = best ? closeness(best, path) : UNRELATED;
        if (own > rival ||
            (best && own == rival && (strcmp(sum->digits, found) == 0) == (own == NAMELESS)))
            best = sum;
    }
    return best;
}

static bool check_file(cli_app *app, const tk_file *file, const tk_sum *sums, size_t count,
                       bool is_only_file, const char *name, json_t *list)
{
    const char *path = tk_file_path(file);
    tk_digest found;
    if (!tk_digest_file(file, &found, &app->work, app->report))
        return false;
    const tk_sum *sum = closest_sum(sums, count, path, found.text);
    if (!sum && is_only_file && count == 1) {
        sum = sums;
        tk_note(app->report, "manifest.other_name", tk_nowhere(),
                "%s names only %s, so %s was checked against that line.", name, sum->name, path);
    }
    if (!sum ||
        (!sum->name && !is_only_file && strcmp(sum->digits, found.text) != 0 && count == 1)) {
        tk_error(app->report, is_only_file ? "manifest.no_line" : "manifest.partial", tk_nowhere(),
                 "%s has no sum for %s. Get a list that has one for every file of the model.", name,
                 path);
        return true;
    }
    json_t *entry = cli_append_object(list);
    cli_put_uint(entry, "line", sum->line);
    cli_put_text(entry, "kind", "file");
    cli_put_text(entry, "subject", sum->name ? sum->name : path);
    cli_compare_sum(app, file, found.text, sum->digits, entry);
    return true;
}

static bool check_model(cli_app *app, const tk_model *model, const tk_buffer *sums,
                        const char *name)
{
    json_t *list = cli_put_array(app->json, "checked");
    const tk_file *file;
    bool ok = true;
    for (size_t i = 0; ok && (file = tk_model_file(model, i)); i++) {
        bool is_gzip = tk_file_is_gzip(file) && !tk_file_is_pipe(file);
        tk_file *stored = is_gzip ? tk_file_open_as_stored(tk_file_path(file), app->report) : NULL;
        ok = (stored || !is_gzip) &&
             check_file(app, stored ? stored : file, sums->data, sums->size / sizeof(tk_sum),
                        !tk_model_file(model, 1), name, list);
        tk_file_close(stored);
    }
    cli_give_verdict(app);
    return ok;
}

bool cli_check_files(cli_app *app, char *text, const char *name)
{
    const cli_flag *unused = CLI_FLAGS(FLAG_XXH64, FLAG_SHA1, FLAG_UUID, FLAG_WEIGHTS);
    tk_buffer sums = {0};
    const tk_model *model;
    bool ok = cli_forbid(app, unused, "a list of whole files' sums") &&
              tk_parse_sums(text, name, &sums, app->report) &&
              (model = cli_open(app, app->operands[0])) && check_model(app, model, &sums, name);
    tk_buffer_free(&sums);
    return ok;
}
