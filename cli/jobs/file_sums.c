#include "cli/jobs/file_sums.h"

#include "cli/output/json.h"
#include "cli/output/print.h"
#include "verify/digest/digest.h"

#include <string.h>

void cli_compare_sum(cli_app *app, const tk_file *file, const char *found, const char *expected,
                     json_t *entry)
{
    const char *path = tk_file_path(file);
    bool matches = strcmp(found, expected) == 0;
    cli_field(app, "sha256", "%s  %s: %s", found, path, matches ? "matches" : "differs");
    cli_put_text(entry, "file", path);
    cli_put_text(entry, "expected", expected);
    cli_put_text(entry, "digest", found);
    cli_put_bool(entry, "matches", matches);
    if (!matches)
        tk_error(app->report, "checksum.mismatch", tk_nowhere(),
                 "The SHA-256 of %s is %s, not %s. %s", path, found, expected,
                 tk_file_is_gzip(file)
                     ? "That is the sum of its unpacked content. If yours is of the gzip file, "
                       "check it with sha256sum; if not, download the file again."
                     : "The file is damaged, or the sum is that of another file or revision: check "
                       "where it came from, and download the file again.");
}

bool cli_check_sum(cli_app *app, const tk_file *file, const char *expected, json_t *list)
{
    tk_digest found;
    if (!tk_digest_file(file, &found, &app->work, app->report))
        return false;
    cli_compare_sum(app, file, found.text, expected, cli_append_object(list));
    return true;
}
