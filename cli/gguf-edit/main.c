/* gguf-edit: applies the edits to a plan that copies the model, and writes that in one pass. */
#include "cli/gguf-edit/changes.h"
#include "cli/jobs/writing.h"
#include "convert/edit/assign.h"
#include "convert/edit/edit.h"
#include "core/bytes.h"
#include "gguf/names.h"

static const cli_option key_options[] = {
    {FLAG_SET, "set", "KEY=[TYPE:]VALUE",
     "set a key, keeping its type unless one is given: u32, f32, bool, string, i32[]...; a list is "
     "JSON, and KEY[N] is its item N"},
    {FLAG_SET_FILE, "set-file", "KEY=[TYPE:]PATH",
     "the same, with the value in a text file, where a list may also have one item on each line"},
    {FLAG_RETYPE, "retype", "KEY=TYPE", "store the same value as another type"},
    {FLAG_REMOVE, "remove", "KEY", "remove a key; PREFIX* removes all that start so"},
    {FLAG_RENAME, "rename", "OLD=NEW", "rename a key; a * in both stands for any text"},
    {FLAG_COPY, "copy", "KEY=FILE", "take a key from another GGUF file"},
    {FLAG_APPEND, "append", "KEY=ITEM", "add an item to a list"},
    {FLAG_TAKE, "take", "KEY=ITEM", "take an item off a list"},
    {FLAG_HADAMARD_FROM, "hadamard-from", "PACK",
     "restore the prism.hadamard keys from a valid pack"},

    {0},
};

static const cli_option tensor_options[] = {
    {FLAG_DROP, "drop", "PATTERN", "remove the matching tensors, such as blk.64 or '*.bias'"},
    {FLAG_RENAME_TENSOR, "rename-tensor", "OLD=NEW",
     "rename a tensor; a * in both stands for any text"},
    {FLAG_WIDEN, "widen", NULL, "store every norm, bias and convolution as F32, as runtimes need"},
    {FLAG_CLEAR_SCALES, "clear-scales", NULL,
     "set the NaN or infinite scale of a group of zeros to 0"},
    {FLAG_GRAFT, "graft", "FILE", "add the tensors of FILE that the model lacks"},
    {FLAG_ONLY, "only", "PATTERN",
     "make the --graft before it take the matching tensors instead, replacing any of the same "
     "name"},
    {FLAG_TYPE, "type", "TYPE",
     "the type of grafts that must be unfolded: F16, BF16, F32, Q8_0 or Q4_0 (default: F16, or "
     "their float type)"},
    {0},
};

static const cli_option merge_options[] = {
    {FLAG_MERGE, "merge", NULL, "make one file of a set of shards, which is also the default"},
    {0},
};

/* A key that an earlier step has removed already is no mistake. */
static bool remove_keys(cli_app *app, tk_plan *plan, const char *key)
{
    const tk_header *input = plan->model->header;
    if (tk_header_remove(plan->keys, key) > 0)
        return true;
    const char *prefix = tk_ends_with(key, "*")
                             ? tk_arena_copy(&app->arena, key, strlen(key) - 1, app->report)
                             : NULL;
    if (prefix && tk_header_remove_prefix(plan->keys, prefix) > 0)
        return true;
    return tk_require_key(input, key, app->report) != NULL;
}

static bool copy_key(cli_app *app, tk_plan *plan, const char *assignment)
{
    const char *equals = strchr(assignment, '=');
    if (!equals)
        return cli_misuse(app, "--copy takes KEY=FILE, not '%s'.", assignment);
    const char *key =
        tk_arena_copy(&app->arena, assignment, (size_t)(equals - assignment), app->report);
    const tk_model *other = key ? cli_open_header(app, equals + 1) : NULL;
    const tk_value *value = other ? tk_require_key(other->header, key, app->report) : NULL;
    return value && tk_plan_protect_model(plan, other, app->report) &&
           tk_header_set(plan->keys, key, value, app->report);
}

static bool edit_key(cli_app *app, tk_plan *plan, cli_flag flag, const char *value)
{
    switch (flag) {
    case FLAG_SET:
        return tk_header_assign(plan->keys, value, app->report);
    case FLAG_SET_FILE:
        return tk_plan_assign_file(plan, value, app->report);
    case FLAG_RETYPE:
        return tk_header_retype(plan->keys, value, app->report);
    case FLAG_REMOVE:
        return remove_keys(app, plan, value);
    case FLAG_RENAME:
        return tk_header_rename(plan->keys, value, app->report);
    case FLAG_COPY:
        return copy_key(app, plan, value);
    case FLAG_APPEND:
        return tk_header_append(plan->keys, value, app->report);
    case FLAG_TAKE:
        return tk_header_take(plan->keys, value, app->report);
    default:
        return true;
    }
}

static bool edit_keys(cli_app *app, tk_plan *plan)
{
    for (const cli_argument *a = app->arguments; a < app->arguments + app->argument_count; a++)
        if (!edit_key(app, plan, a->option->flag, a->value))
            return false;
    return true;
}

static bool restore_rotation(cli_app *app, tk_plan *plan)
{
    const char *path = cli_value(app, FLAG_HADAMARD_FROM);
    if (!path)
        return true;
    const tk_model *pack = cli_open_header(app, path);
    return pack && !pack->shards_missing && tk_plan_declare_like(plan, pack, app->report);
}

/* Reads one --graft and its --only patterns, from argument `*at` up to the next --graft. */
static bool parse_graft(cli_app *app, size_t *at, tk_graft_options *graft)
{
    const tk_pattern **patterns =
        tk_arena_alloc(&app->arena, app->argument_count, sizeof(tk_pattern *), app->report);
    graft->only.patterns = patterns;
    bool ok = patterns != NULL;
    for (; ok && *at < app->argument_count; ++*at) {
        const cli_argument *a = &app->arguments[*at];
        bool is_donor = a->option->flag == FLAG_GRAFT;
        if (is_donor && graft->donor)
            break;
        if (is_donor)
            ok = (graft->donor = cli_open(app, a->value)) != NULL;
        else if (a->option->flag == FLAG_ONLY)
            ok = (patterns[graft->only.count++] =
                      cli_keep_pattern(app, tk_pattern_new(a->value, app->report))) != NULL;
    }
    return ok;
}

static bool edit_tensors(cli_app *app, tk_plan *plan)
{
    for (size_t at = 0; cli_has(app, FLAG_GRAFT) && at < app->argument_count;) {
        tk_graft_options graft = {0};
        if (!cli_type(app, FLAG_TYPE, &graft.type) || !parse_graft(app, &at, &graft) ||
            !tk_plan_graft(plan, &graft, app->report))
            return false;
    }
    tk_selection dropped;
    dropped.patterns = cli_patterns(app, FLAG_DROP, &dropped.count);
    return dropped.patterns && tk_plan_drop(plan, dropped, app->report);
}

static bool repair_tensors(cli_app *app, tk_plan *plan)
{
    const char *assignment;
    for (size_t at = 0; (assignment = cli_next(app, FLAG_RENAME_TENSOR, &at));)
        if (!tk_plan_rename_tensors(plan, assignment, app->report))
            return false;
    if (cli_has(app, FLAG_CLEAR_SCALES))
        tk_plan_clear_scales(plan);
    return !cli_has(app, FLAG_WIDEN) || tk_plan_widen(plan, app->report);
}

static bool run(cli_app *app)
{
    if (!cli_exclusive(app, FLAG_SPLIT, FLAG_MERGE) ||
        !cli_exclusive(app, FLAG_MERGE, FLAG_KEEP_SPLIT) ||
        !cli_requires(app, FLAG_ONLY, FLAG_GRAFT) || !cli_requires(app, FLAG_TYPE, FLAG_GRAFT))
        return false;
    tk_plan *plan = cli_new_plan(app, cli_open(app, app->operands[0]));
    return plan && restore_rotation(app, plan) && edit_tensors(app, plan) &&
           repair_tensors(app, plan) && edit_keys(app, plan) &&
           tk_plan_vet(plan, cli_has(app, FLAG_ALLOW_ERRORS), app->report) &&
           cli_write(app, plan, app->operands[1]) && cli_describe_changes(app, plan);
}

const cli_tool cli_this_tool = {
    .name = "gguf-edit",
    .summary = "change the keys and tensors of a GGUF model, and split or merge it",
    .usage = "IN OUT",
    .description =
        "Writes an edited copy in one pass. Tensors are copied untouched, whatever their type. "
        "The input may be faulty, but an edit that adds an error is refused.\n"
        "--hadamard-from applies first, then --graft, --drop and the other changes of tensors, "
        "then the other changes of keys in the order given. All of those may be repeated.",
    .sections = (const cli_section[]){{"Keys", key_options},
                                      {"Tensors", tensor_options},
                                      {"Splitting", cli_split_options},
                                      {"Merging", merge_options},
                                      {"Output", cli_output_options},
                                      {"Shards", cli_shard_options},
                                      {0}},
    .examples =
        (const cli_example[]){
            {"gguf-edit in.gguf out.gguf --set-file tokenizer.chat_template=chat.jinja",
             "replace the chat template"},
            {"gguf-edit in.gguf out.gguf --graft mtp.gguf --only blk.64", "add an MTP block"},
            {"gguf-edit in.gguf out.gguf --drop blk.64", "strip it again"},
            {"gguf-edit in.gguf out.gguf --split 2G", "cut a file for upload"},
            {"gguf-edit in-00001-of-00004.gguf out.gguf --merge", "join shards"},
            {0}},
    .least_operands = 2,
    .most_operands = 2,
    .run = run,
};
