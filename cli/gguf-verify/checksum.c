/* --sha256: whole files against their published sums. */
#include "cli/gguf-verify/checks.h"

#include "cli/jobs/file_sums.h"
#include "cli/output/json.h"
#include "core/system/system.h"
#include "formats/sums.h"
#include "verify/digest/digest.h"
#include "verify/digest/hashing.h"

#include <ctype.h>
#include <string.h>

const cli_option cli_checksum_options[] = {
    {FLAG_SHA256, "sha256", "HEX",
     "check the whole file against its published sum; for a set of shards, give it once for the "
     "shard that you name, or once for each shard in order"},
    {0},
};

/* Takes a sum as it gets pasted: in either case, after "sha256:", or with a file name after it. */
static bool parse_sum(cli_app *app, const char *text, tk_digest *sum)
{
    const char *digits = text + strspn(text, " \t");
    digits += tk_starts_with(digits, "sha256:") ? strlen("sha256:") : 0;
    if (strspn(digits, "0123456789abcdefABCDEF") != TK_SUM_DIGITS ||
        strcspn(digits, " \t\r\n") != TK_SUM_DIGITS)
        return cli_misuse(app,
                          "--sha256 takes %d hex digits, not '%s'. Copy the whole sum from the "
                          "page that offers the file.",
                          TK_SUM_DIGITS, text);
    for (size_t i = 0; i < TK_SUM_DIGITS; i++)
        sum->text[i] = (char)tolower((unsigned char)digits[i]);
    return true;
}

/* The shard that the command line names, or the count of shards if it names a folder. */
static size_t named_shard(const cli_app *app, const tk_model *model)
{
    size_t shard = 0;
    while (shard < model->shard_count &&
           strcmp(tk_file_path(model->shards[shard].file), app->operands[0]) != 0)
        shard++;
    return shard;
}

bool cli_verify_checksum(cli_app *app, const cli_tested *tested)
{
    const tk_model *model = tested->model;
    if (tested->is_in_release)
        return true;
    if (!cli_has(app, FLAG_SHA256))
        return model->format || tk_path_is_folder(app->operands[0]) ||
               tk_file_is_pipe(model->shards[0].file) || cli_check_sums_beside(app, tested->path);
    tk_digest *sums = tk_arena_alloc(&app->arena, app->argument_count, sizeof *sums, app->report);
    if (!sums || !tk_require_gguf_bytes(model, app->report))
        return false;
    size_t count = 0, shards = model->shard_count;
    const char *text;
    for (size_t at = 0; (text = cli_next(app, FLAG_SHA256, &at));)
        if (!parse_sum(app, text, &sums[count++]))
            return false;

    size_t first = count == shards ? 0 : named_shard(app, model);
    if (count != shards && (count > 1 || first == shards))
        return cli_misuse(app,
                          "The model is in %zu file%s, but you gave %zu sum%s. Give --sha256 once "
                          "for each file, in order, or name one shard and give its sum.",
                          shards, tk_plural(shards), count, tk_plural(count));
    if (count != shards)
        tk_note(app->report, "checksum.one_shard", tk_nowhere(),
                "The sum covers only shard %zu of %zu. To check them all, give --sha256 once for "
                "each, in order.",
                first + 1, shards);
    json_t *list = cli_put_array(app->json, "sha256");
    for (size_t i = 0; i < count; i++)
        if (!cli_check_sum(app, model->shards[first + i].file, sums[i].text, list))
            return false;
    return true;
}
