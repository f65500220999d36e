#include "cli/jobs/writing.h"

#include "cli/output/progress.h"
#include "cli/summary/summary.h"
#include "convert/plan/planner.h"
#include "ternkit/convert/edit.h"
#include "verify/check.h"

const cli_option cli_output_options[] = {
    {FLAG_DRY_RUN, "dry-run", NULL, "print the plan, and write nothing"},
    {FLAG_FORCE, "force", NULL, "replace OUT if it exists; an input is never replaced", 'f'},
    {FLAG_NO_SYNC, "no-sync", NULL, "do not wait for the disk before naming the file"},
    {FLAG_ALLOW_ERRORS, "allow-errors", NULL,
     "write the result despite an error that may be meant, such as the zeros of a pruned model"},
    {0},
};

const cli_option cli_split_options[] = {
    {FLAG_SPLIT, "split", "SIZE",
     "write shards of at most SIZE, as in 2G, 500M or 2GiB; a bare number counts tensors"},
    {FLAG_NO_TENSOR_FIRST_SPLIT, "no-tensor-first-split", NULL,
     "put only the keys in the first shard"},
    {0},
};

const cli_option cli_shard_options[] = {
    {FLAG_KEEP_SPLIT, "keep-split", NULL,
     "write the same shards as the input has, named after OUT (default: one file)"},
    {FLAG_SHARD, "shard", "N",
     "write only shard N, from 1, so that other machines can write the rest"},
    {0},
};

const cli_option cli_fold_options[] = {
    {FLAG_BLOCK, "block", "N",
     "the block size, a power of two (default: the largest up to 1024 that divides the widths)"},
    {FLAG_SEED, "seed", "N", "the seed of the signs (default: 0)"},
    {FLAG_IDENTITY, "identity", NULL, "use no signs"},
    {FLAG_LIKE, "like", "PACK", "take the block size, the signs and the lists from PACK"},
    {FLAG_EXCLUDE, "exclude", "PATTERN", "leave the matching tensors unfolded; may be repeated"},
    {0},
};

bool cli_plan_fold(cli_app *app, tk_plan *plan, const tk_model *like)
{
    tk_fold_options options = {.identity = cli_has(app, FLAG_IDENTITY), .like = like};
    uint64_t block = 0;
    bool ok =
        cli_exclusive(app, FLAG_SEED, FLAG_IDENTITY) && cli_exclusive(app, FLAG_LIKE, FLAG_SEED) &&
        cli_exclusive(app, FLAG_LIKE, FLAG_IDENTITY) && cli_exclusive(app, FLAG_LIKE, FLAG_BLOCK) &&
        cli_uint(app, FLAG_BLOCK, 1, UINT32_MAX, &block) &&
        cli_uint(app, FLAG_SEED, 0, UINT64_MAX, &options.seed) &&
        (options.exclude.patterns = cli_patterns(app, FLAG_EXCLUDE, &options.exclude.count));
    options.block = (uint32_t)block;
    return ok && tk_plan_fold(plan, &options, app->report);
}

tk_plan *cli_new_plan(cli_app *app, const tk_model *model)
{
    tk_plan_free(app->plan);
    app->plan = model ? tk_plan_new(model, app->report) : NULL;
    if (app->plan && cli_has(app, FLAG_ALLOW_ERRORS))
        tk_plan_allow_errors(app->plan);
    return app->plan;
}

bool cli_check_result(cli_app *app, const tk_plan *plan)
{
    tk_finding faulty = {
        plan->allows_errors ? TK_WARNING : TK_ERROR, "convert.errors_remain",
        "The output would have errors. The first: ", .can_be_allowed = !plan->allows_errors};
    tk_header *planned = tk_plan_header(plan, app->report);
    bool ok = planned && tk_vet_header(planned, TK_ALL_BUILDS, faulty, app->report);
    tk_header_free(planned);
    return ok;
}

bool cli_write_options(cli_app *app, tk_write_options *options)
{
    uint64_t shard = 0;
    bool ok = cli_uint(app, FLAG_SHARD, 1, UINT16_MAX, &shard);
    *options = (tk_write_options){.replace = cli_has(app, FLAG_FORCE),
                                  .no_sync = cli_has(app, FLAG_NO_SYNC),
                                  .dry_run = cli_has(app, FLAG_DRY_RUN),
                                  .only_shard = shard,
                                  .strict = cli_has(app, FLAG_STRICT)};
    return ok;
}

static bool parse_limit(cli_app *app, const char *text, tk_split_options *options)
{
    if (cli_parse_uint(text, &options->most_tensors) && options->most_tensors > 0)
        return true;
    options->most_tensors = 0;
    return cli_parse_size(text, &options->most_bytes) ||
           cli_misuse(app,
                      "--split takes a size such as 2G, 500M or 1.5GiB, or a number of "
                      "tensors, not '%s'.",
                      text);
}

bool cli_plan_shards(cli_app *app, tk_plan *plan)
{
    const char *limit = cli_value(app, FLAG_SPLIT);
    tk_split_options split = {.bare_first = cli_has(app, FLAG_NO_TENSOR_FIRST_SPLIT)};
    if (cli_has(app, FLAG_KEEP_SPLIT))
        tk_plan_keep_split(plan);
    return cli_exclusive(app, FLAG_SPLIT, FLAG_KEEP_SPLIT) &&
           cli_requires(app, FLAG_NO_TENSOR_FIRST_SPLIT, FLAG_SPLIT) &&
           (!limit ||
            (parse_limit(app, limit, &split) && tk_plan_split(plan, &split, app->report)));
}

bool cli_run_plan(cli_app *app, tk_plan *plan, const char *path)
{
    tk_write_options options;
    if (!cli_write_options(app, &options))
        return false;
    cli_catch_signals();
    tk_plan_own_warnings(plan, app->report);
    if (!tk_plan_run(plan, path, &options, &app->work, app->report))
        return false;
    cli_summarize_plan(app, plan, options.dry_run);
    return true;
}

bool cli_write(cli_app *app, tk_plan *plan, const char *path)
{
    return cli_plan_shards(app, plan) && cli_run_plan(app, plan, path);
}
