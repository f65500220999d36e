/* Running a plan into files.
 *
 * A run first settles what it can cheaply: it samples the tensors whose type depends on their
 * values, lays out the files, and checks the disk. Then it makes each tensor in turn (step.c) and
 * hands it to the writer. If a tensor misses its exact encoding after all, only that tensor is made
 * again, with its fallback; the header is written last, so it can still change. The files get their
 * names only when all of them are whole, and nothing has objected. */
#include "convert/engine/writer.h"

#include "convert/engine/findings.h"
#include "convert/plan/planner.h"
#include "core/system/system.h"
#include "model/adapter.h"
#include "verify/check.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_SHARDS = UINT16_MAX };

typedef struct runner {
    tk_plan *plan;
    tk_writer *writer;
    tk_write_options options;
    tk_output_options output_options;
    tk_work *work;
    tk_engine *engine;
    tk_target *targets;  /* the shards to write */
    tk_output **outputs; /* their files, and then the side file's */
    size_t count;
    bool refused; /* if so, the other steps still run to list their refusals, but write nothing */
    tk_report *report; /* of this run alone */
} runner;

/* Returns whether the run can go on. */
static bool note_outcome(runner *r, tk_step_outcome outcome)
{
    r->refused |= outcome == TK_STEP_REFUSED;
    return outcome != TK_STEP_FAILED;
}

/* Settles the types that depend on values, as far as a sample can. A calibration needs them
 * certain, and so reads such tensors whole. The steps of other runs' shards are sampled too, so
 * that all runs agree on the keys. */
static bool sample_steps(runner *r)
{
    tk_plan *plan = r->plan;
    bool needs_certainty = plan->preparation.run && !r->options.dry_run;
    for (tk_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        tk_step_outcome outcome = TK_STEP_DONE;
        if (step->fallback.type != TK_UNKNOWN || r->options.dry_run)
            outcome = tk_engine_sample(r->engine, step, r->report);
        if (outcome == TK_STEP_DONE && step->fallback.type != TK_UNKNOWN && needs_certainty)
            outcome = tk_engine_run(r->engine, step, NULL, r->report);
        if (outcome == TK_STEP_MISSED) {
            tk_step_fall_back(step);
            outcome =
                r->options.dry_run ? tk_engine_sample(r->engine, step, r->report) : TK_STEP_DONE;
        }
        if (!r->options.dry_run)
            step->loss = (tk_loss){0};
        if (!note_outcome(r, outcome))
            return false;
    }
    return !r->refused;
}

static bool conclude(runner *r, bool final)
{
    return (!final || tk_judge_losses(r->plan, r->report)) &&
           (!r->plan->conclude || r->plan->conclude(r->plan, final, r->report));
}

static bool check_shards(const tk_plan *plan, size_t only_shard, tk_report *report)
{
    size_t shards = plan->shard_count;
    if (shards > MAX_SHARDS)
        return TK_FAIL(report, "usage.shard", tk_nowhere(),
                       "The output would have %zu shards, and %d is the most. Make them larger.",
                       shards, MAX_SHARDS);
    if (only_shard > 0 && shards == 1 && plan->model->shard_count > 1)
        return TK_FAIL(report, "usage.shard", tk_nowhere(),
                       "The output would be the whole model in one file, not a shard." TK_CURE
                       "Give --keep-split with --shard.");
    if (only_shard > shards)
        return TK_FAIL(report, "usage.shard", tk_nowhere(),
                       "There is no shard %zu: the output has %zu." TK_CURE "%s", only_shard,
                       shards,
                       shards > 1 ? "Ask for one of those."
                                  : "Split the model first, with gguf-edit --split.");
    return true;
}

static bool choose_targets(runner *r, const char *path)
{
    tk_plan *plan = r->plan;
    tk_arena *arena = &plan->arena;
    size_t shards = plan->shard_count, only = r->options.only_shard;
    if (!check_shards(plan, only, r->report) ||
        !(plan->paths = tk_arena_alloc(arena, shards, sizeof *plan->paths, r->report)) ||
        !(r->targets = tk_arena_alloc(arena, shards, sizeof *r->targets, r->report)) ||
        !(r->outputs = tk_arena_alloc(arena, shards + 1, sizeof(tk_output *), r->report)))
        return false;
    tk_step *step = plan->steps;
    for (size_t shard = 0; shard < shards; shard++) {
        tk_target t = {r->count, shard, step, step};
        while (step < plan->steps + plan->step_count && step->shard == shard)
            t.end = ++step;
        if (only && only != shard + 1)
            continue;
        plan->paths[shard] = t.path =
            shards == 1 ? tk_arena_format(arena, r->report, "%s", path)
                        : r->writer->name_shard(r->writer, arena, path, (unsigned)shard + 1,
                                                (unsigned)shards, r->report);
        r->targets[r->count++] = t;
        if (!t.path || !tk_output_check(t.path, 0, &r->output_options, r->report))
            return false;
    }
    return step == plan->steps + plan->step_count ||
           TK_FAIL(r->report, "usage.plan", tk_at_tensor(step->name),
                   "%s is planned for a shard that is out of order, or beyond the last. Split the "
                   "plan again.",
                   step->name);
}

static void add_up_sizes(runner *r)
{
    r->plan->size = 0;
    for (size_t i = 0; i < r->count; i++)
        r->plan->size += r->targets[i].size;
}

static tk_output_options side_options(const runner *r)
{
    tk_output_options options = r->output_options;
    options.replace = r->plan->side_file.replaces;
    return options;
}

static bool check_space(runner *r)
{
    for (size_t i = 0; i < r->count; i++)
        if (!r->writer->lay_out(r->writer, &r->targets[i], r->report))
            return false;
    add_up_sizes(r);
    uint64_t limit = r->plan->most_bytes;
    if (limit && r->plan->size > limit)
        return TK_FAIL(r->report, "route.too_large", tk_nowhere(),
                       "The output would be %s too large." TK_CURE "Give --max-size %s or more.",
                       tk_size_label(r->plan->size - limit).text,
                       tk_limit_label(r->plan->size).text);
    const char *side = r->plan->side_file.path;
    tk_output_options options = side_options(r);
    return tk_output_check(r->targets[0].path, r->plan->size, &r->output_options, r->report) &&
           (!side || tk_output_check(side, 0, &options, r->report));
}

/* Reports any damage in the input tensor that the engine has just scanned for this step. */
static void check_source(runner *r, const tk_step *step, const tk_tensor *tensor)
{
    tk_stats stats = *tk_engine_source_stats(r->engine);
    stats.non_finite -= step->clears_scales ? stats.idle : 0;
    stats.idle = step->clears_scales ? 0 : stats.idle;
    r->refused |=
        !tk_check_damage(r->plan->model->header, tensor, &stats, r->plan->allows_errors, r->report);
}

/* Most tensors are scanned as they are converted. A preparation takes long, so with one, every
 * tensor is scanned beforehand. */
static bool is_checked_first(const runner *r, const tk_step *step)
{
    return r->plan->preparation.run || !tk_engine_scans(step);
}

/* A tensor that replaces one of the base's is checked under that one's name, by its rules. */
static bool check_adapter(runner *r, const tk_header *adapter)
{
    for (const tk_tensor *t = adapter->tensors; t < adapter->tensors + adapter->tensor_count; t++) {
        size_t ending = tk_ends_with(t->name, TK_LORA_WHOLE) ? strlen(TK_LORA_WHOLE) : 0;
        tk_label name = tk_label_format("%.*s", (int)(strlen(t->name) - ending), t->name);
        tk_tensor named = *t;
        named.name = name.text;
        if (!tk_engine_survey(r->engine, t, r->report))
            return false;
        r->refused |= !tk_check_damage(adapter, &named, tk_engine_source_stats(r->engine),
                                       r->plan->allows_errors, r->report);
    }
    return true;
}

static bool check_sources(runner *r)
{
    const tk_buffer *adapters = &r->plan->adapters;
    tk_work_begin(r->work, "checking", 0);
    for (size_t i = 0; i < adapters->size / sizeof(tk_model *); i++)
        if (!check_adapter(r, ((const tk_model **)adapters->data)[i]->header))
            return false;
    for (const tk_step *step = r->targets[0].first; step < r->targets[r->count - 1].end; step++) {
        const tk_tensor *tensor = step->unmerged ? step->unmerged : step->source;
        if (!is_checked_first(r, step))
            continue;
        if (!tk_engine_survey(r->engine, tensor, r->report))
            return false;
        check_source(r, step, tensor);
    }
    return !r->refused;
}

static bool prepare(runner *r, const char *path)
{
    tk_preparation p = r->plan->preparation;
    return !p.run || p.run(p.context, path, &r->options, r->work, r->report);
}

static bool write_tensors(runner *r, const tk_target *t)
{
    for (tk_step *step = t->first; step < t->end; step++) {
        tk_sink place = r->writer->place(r->writer, t, step), *sink = r->refused ? NULL : &place;
        tk_step_outcome outcome = tk_engine_run(r->engine, step, sink, r->report);
        if (outcome == TK_STEP_MISSED) {
            tk_step_fall_back(step);
            outcome = tk_engine_run(r->engine, step, sink, r->report);
        }
        if (outcome == TK_STEP_DONE && !is_checked_first(r, step))
            check_source(r, step, step->source);
        if (!note_outcome(r, outcome))
            return false;
    }
    return true;
}

static bool check_strictly(const runner *r)
{
    bool has_warnings = r->plan->has_warnings || tk_report_count(r->report, TK_WARNING) > 0;
    return !r->options.strict || !has_warnings || tk_refuse_warnings(r->report);
}

static bool check_inputs_unchanged(const runner *r)
{
    const tk_plan *plan = r->plan;
    for (const tk_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
        if (step->source->file && tk_step_is_graft(plan, step) &&
            !tk_file_check_unchanged(step->source->file, r->report))
            return false;
    const tk_buffer *adapters = &plan->adapters;
    for (size_t i = 0; i < adapters->size / sizeof(tk_model *); i++)
        if (!tk_model_check_unchanged(((const tk_model **)adapters->data)[i], r->report))
            return false;
    return tk_model_check_unchanged(plan->model, r->report);
}

static bool write_side_file(runner *r)
{
    const tk_side_file *side = &r->plan->side_file;
    tk_output_options options = side_options(r);
    size_t size = strlen(side->text);
    tk_output *output = r->outputs[r->count] =
        tk_output_create(side->path, size, &options, r->report);
    return output && tk_output_write(output, 0, side->text, size, r->report) &&
           tk_output_finish(output, size, r->report);
}

static bool write_files(runner *r)
{
    tk_target *const end = r->targets + r->count;
    uint64_t total = 0;
    for (const tk_step *step = r->targets[0].first; step < end[-1].end; step++)
        total += (step->made ? step->made : step->source)->size;
    tk_work_begin(r->work, "writing", total);

    bool ok = true;
    for (tk_target *t = r->targets; ok && t < end; t++) {
        r->outputs[t->number] = t->output =
            tk_output_create(t->path, t->size, &r->output_options, r->report);
        ok = t->output && write_tensors(r, t);
    }
    /* The inputs are checked after a refusal too, since a changed input would be its true cause. */
    ok = !tk_report_blames_environment(r->report) && check_inputs_unchanged(r) && ok;
    ok = ok && !r->refused && conclude(r, true) &&
         (!r->writer->judge ||
          r->writer->judge(r->writer, r->targets, r->count, r->work, r->report)) &&
         check_strictly(r);

    tk_work_begin(r->work, "syncing", 0);
    for (tk_target *t = r->targets; ok && t < end; t++)
        ok = tk_work_advance(r->work, 0, r->report) && r->writer->finish(r->writer, t, r->report) &&
             tk_output_finish(t->output, t->size, r->report);
    add_up_sizes(r);
    bool has_side_file = r->plan->side_file.path != NULL;
    return ok && (!has_side_file || write_side_file(r)) && tk_work_advance(r->work, 0, r->report) &&
           tk_output_commit(r->outputs, r->count + has_side_file, r->report);
}

/* Whether `other` is the first file of an output with this name, but another number of shards. */
static bool is_older_output(const runner *r, tk_arena *arena, const char *path, const char *other)
{
    const char *name = tk_path_name(other), *tag = name, *first = path;
    unsigned long count = 1;
    while ((tag = strstr(tag, "-00001-of-")))
        count = strtoul(tag += strlen("-00001-of-"), NULL, 10);
    if (count > 1 && count <= MAX_SHARDS)
        first = r->writer->name_shard(r->writer, arena, path, 1, (unsigned)count, NULL);
    return count != r->plan->shard_count && first && strcmp(tk_path_name(first), name) == 0 &&
           tk_plan_may_replace(r->plan, other, NULL);
}

/* The files are in place by now, so a folder that cannot be listed only loses the note. */
static void note_older_outputs(const runner *r, const char *path)
{
    tk_arena arena = {0};
    const char *folder = tk_path_folder(&arena, path, NULL);
    for (const char **other = folder ? tk_folder_list(&arena, folder, NULL) : NULL; other && *other;
         other++)
        if (is_older_output(r, &arena, path, *other))
            tk_note(r->report, "output.older_set", tk_nowhere(),
                    "%s is of an older output with this name and another number of shards, which "
                    "was left as it is. Delete that one, so that nothing loads it by mistake.",
                    *other);
    tk_arena_free(&arena);
}

bool tk_plan_write(tk_plan *plan, tk_writer *writer, const char *path,
                   const tk_write_options *options, tk_work *work, tk_report *report)
{
    const tk_buffer *inputs = &plan->inputs;
    runner r = {plan, writer, options ? *options : (tk_write_options){0}, .work = work,
                .report = tk_report_begin(report)};
    r.output_options = (tk_output_options){r.options.replace, r.options.no_sync, inputs->data,
                                           inputs->size / sizeof(char *)};

    tk_work_begin(work, "sampling", 0);
    bool ok = r.report && (r.engine = tk_engine_new(work, r.report)) && choose_targets(&r, path) &&
              sample_steps(&r) && conclude(&r, false) && check_space(&r) &&
              (r.options.dry_run || check_sources(&r)) && prepare(&r, path) &&
              (r.options.dry_run ? conclude(&r, true) : write_files(&r));
    if (plan->preparation.run)
        plan->preparation.finish(plan->preparation.context, ok, r.report);
    if (ok && !r.options.dry_run)
        note_older_outputs(&r, path);
    for (size_t i = 0; r.outputs && i <= r.count; i++)
        tk_output_close(r.outputs[i]);
    tk_engine_free(r.engine);
    tk_report_end(report, r.report);
    return ok;
}
