/* gguf-hash: prints digests as llama-gguf-hash does, or checks a model against a manifest. */
#include "cli/gguf-hash/files.h"
#include "cli/output/json.h"
#include "cli/output/print.h"
#include "cli/summary/summary.h"
#include "core/text/textfile.h"
#include "formats/checkpoint/open.h"
#include "verify/digest/manifest.h"

#include <string.h>

static const cli_option digest_options[] = {
    {FLAG_XXH64, "xxh64", NULL, "xxHash of the tensors' bytes (the default)"},
    {FLAG_SHA1, "sha1", NULL, "SHA-1 of them"},
    {FLAG_SHA256, "sha256", NULL,
     "SHA-256 of them; for that of the whole file, see gguf-verify --sha256"},
    {FLAG_UUID, "uuid", NULL, "a UUID made from them"},
    {FLAG_WEIGHTS, "weights", NULL,
     "a digest of names, shapes, values and rotation, which is the same in any exact packing, "
     "layout or sharding"},
    {FLAG_ALL, "all", NULL, "--xxh64, --sha1 and --sha256"},
    {FLAG_NO_LAYER, "no-layer", NULL, "leave out the lines for single tensors"},
    {0},
};

static const cli_option check_options[] = {
    {FLAG_CHECK, "check", "MANIFEST",
     "compare with lines that this tool or llama-gguf-hash printed: all of them, or those of the "
     "digests chosen; or with whole files' sums from sha256sum, certutil or Get-FileHash",
     'c'},
    {0},
};

/* With no digest named, --check compares every kind, and a listing has the default. A
 * checkpoint has no GGUF bytes to hash, so its default is that of the weights. */
static tk_digest_choice choose(const cli_app *app)
{
    static const struct {
        cli_flag flag;
        bool is_in_all;
    } digests[TK_DIGEST_KINDS] = {
        [TK_DIGEST_XXH64] = {FLAG_XXH64, true},   [TK_DIGEST_SHA1] = {FLAG_SHA1, true},
        [TK_DIGEST_SHA256] = {FLAG_SHA256, true}, [TK_DIGEST_UUID] = {FLAG_UUID},
        [TK_DIGEST_WEIGHTS] = {FLAG_WEIGHTS},
    };
    tk_digest_choice choice = {0};
    bool any = false, checking = cli_has(app, FLAG_CHECK);
    for (tk_digest_kind kind = 0; kind < TK_DIGEST_KINDS; kind++)
        any |= choice.whole[kind] =
            cli_has(app, digests[kind].flag) || (cli_has(app, FLAG_ALL) && digests[kind].is_in_all);
    bool has_bytes = !tk_is_checkpoint(app->operands[0], app->report);
    tk_digest_kind default_kind = has_bytes ? TK_DIGEST_XXH64 : TK_DIGEST_WEIGHTS;
    for (tk_digest_kind kind = 0; kind < TK_DIGEST_KINDS; kind++) {
        choice.whole[kind] |= !any && ((checking && has_bytes) || kind == default_kind);
        choice.tensors[kind] = choice.whole[kind] && !cli_has(app, FLAG_NO_LAYER) &&
                               (checking || kind != TK_DIGEST_UUID);
    }
    return choice;
}

static void print_digest(cli_app *app, json_t *list, tk_digest_kind kind, const tk_digest *digest,
                         const tk_file *file, const char *tensor)
{
    cli_print(app, "%-8s  %s  %s%s%s", tk_digest_name(kind), digest->text, tk_file_path(file),
              tensor ? ":" : "", tensor ? tensor : "");
    json_t *entry = cli_append_object(list);
    cli_put_text(entry, "kind", tk_digest_name(kind));
    cli_put_text(entry, "digest", digest->text);
    cli_put_text(entry, "file", tk_file_path(file));
    cli_put_text(entry, "tensor", tensor);
}

/* The lines that llama-gguf-hash prints for each shard, and then those of the weights. */
static void print_digests(cli_app *app, const tk_model *model, const tk_digests *digests)
{
    json_t *list = cli_put_array(app->json, "digests");
    const tk_header *header = model->header;
    for (size_t shard = 0, i = 0; shard < model->shard_count; shard++) {
        const tk_file *file = model->shards[shard].file;
        for (; i < header->tensor_count && header->tensors[i].shard == shard; i++)
            for (tk_digest_kind kind = 0; kind < TK_DIGEST_KINDS; kind++)
                if (kind != TK_DIGEST_WEIGHTS && digests->tensors[kind])
                    print_digest(app, list, kind, &digests->tensors[kind][i], file,
                                 header->tensors[i].name);
        for (tk_digest_kind kind = 0; kind < TK_DIGEST_KINDS; kind++)
            if (kind != TK_DIGEST_WEIGHTS && digests->whole[kind])
                print_digest(app, list, kind, &digests->whole[kind][shard], file, NULL);
    }
    const tk_file *first = model->shards[0].file;
    const tk_digest *tensors = digests->tensors[TK_DIGEST_WEIGHTS];
    for (size_t i = 0; tensors && i < header->tensor_count; i++)
        print_digest(app, list, TK_DIGEST_WEIGHTS, &tensors[i], first, header->tensors[i].name);
    if (digests->whole[TK_DIGEST_WEIGHTS])
        print_digest(app, list, TK_DIGEST_WEIGHTS, digests->whole[TK_DIGEST_WEIGHTS], first, NULL);
}

static void print_outcomes(cli_app *app, const tk_manifest *manifest)
{
    static const char *const words[] = {[TK_LINE_MATCHES] = "Ok",
                                        [TK_LINE_DIFFERS] = "Mismatch",
                                        [TK_LINE_NO_TENSOR] = "Not Found"};
    json_t *list = cli_put_array(app->json, "checked");
    for (size_t i = 0; i < manifest->count; i++) {
        const tk_manifest_line *line = &manifest->lines[i];
        if (line->outcome == TK_LINE_UNCHECKED)
            continue;
        const char *found = line->outcome == TK_LINE_NO_TENSOR ? NULL : line->found.text;
        if (!app->quiet)
            cli_print(app, "%-8s  %s  %s  -  %s", tk_digest_name(line->kind),
                      found ? found : line->digest.text, line->target, words[line->outcome]);
        json_t *entry = cli_append_object(list);
        cli_put_uint(entry, "line", line->number);
        cli_put_text(entry, "kind", tk_digest_name(line->kind));
        cli_put_text(entry, "subject", line->target);
        cli_put_text(entry, "expected", line->digest.text);
        cli_put_text(entry, "digest", found);
        cli_put_bool(entry, "matches", line->outcome == TK_LINE_MATCHES);
    }
}

static bool check(cli_app *app, const char *path, const tk_digest_choice *choice)
{
    bool piped = strcmp(path, "-") == 0;
    if (piped && strcmp(app->operands[0], "-") == 0)
        return cli_misuse(app, "The model and the manifest cannot both come from standard input. "
                               "Save one of them in a file.");
    size_t size;
    const char *name = piped ? TK_STANDARD_INPUT : path;
    char *text = tk_read_text(&app->arena, path, &size, app->report);
    if (text && cli_is_list_of_sums(text))
        return cli_check_files(app, text, name);
    tk_manifest *manifest = text ? tk_manifest_parse(text, size, name, app->report) : NULL;
    const tk_model *model = manifest ? cli_open(app, app->operands[0]) : NULL;
    bool ok = model && tk_manifest_check(manifest, model, choice, &app->work, app->report);
    if (model) {
        print_outcomes(app, manifest);
        cli_give_verdict(app);
    }
    tk_manifest_free(manifest);
    return ok;
}

static bool run(cli_app *app)
{
    tk_digest_choice choice = choose(app);
    if (cli_has(app, FLAG_CHECK))
        return check(app, cli_value(app, FLAG_CHECK), &choice);
    const tk_model *model = cli_open(app, app->operands[0]);
    tk_digests *digests = model ? tk_digest_model(model, &choice, &app->work, app->report) : NULL;
    if (!digests)
        return false;
    print_digests(app, model, digests);
    tk_digests_free(digests);
    return true;
}

const cli_tool cli_this_tool = {
    .name = "gguf-hash",
    .summary = "print or check digests of a GGUF model's tensors",
    .usage = "FILE",
    .description =
        "Prints a line for each tensor and one for them all, exactly as llama-gguf-hash does. "
        "Those digests ignore the metadata, and change with the packing.\n"
        "--weights identifies the model itself: it stays the same through every exact conversion, "
        "and changes with one level or one sign. Like xxh64, it catches accidents, not forgery.",
    .sections =
        (const cli_section[]){{"Digests", digest_options}, {"Checking", check_options}, {0}},
    .examples =
        (const cli_example[]){
            {"gguf-hash pack.gguf --weights --no-layer", "which model is this?"},
            {"gguf-hash pack.gguf --sha256 --weights > pack.manifest", "publish a manifest"},
            {"gguf-hash pack.gguf --check pack.manifest", "check a copy"},
            {"gguf-hash converted.gguf --check pack.manifest --weights", "check a conversion"},
            {0}},
    .least_operands = 1,
    .most_operands = 1,
    .run = run,
};
