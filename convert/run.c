/* Running a whole plan into files.
 *
 * A header's size does not depend on its tensors' types, and a tensor's place depends only on
 * those before it. So the tensors go first and the header last, and when one turns out to need
 * its fallback, only that one is made again. */
#include "convert/run.h"

#include "convert/engine.h"
#include "convert/store.h"
#include "core/advice.h"
#include "core/bytes.h"
#include "gguf/names.h"
#include "gguf/paths.h"
#include "ternkit/gguf/writer.h"

#include <stdlib.h>

enum { MAX_SHARDS = UINT16_MAX };

typedef struct target {
    size_t shard;
    size_t first_step, end_step;
    uint64_t data_position;
    uint64_t alignment;
    uint64_t size;
} target;

typedef struct runner {
    tk_plan *plan;
    tk_write_options options;
    tk_output_options output_options;
    tk_work *work;
    tk_engine *engine;
    target *targets; /* the shards to write, and their files */
    tk_output **outputs;
    size_t count;
    bool refused; /* the remaining steps still run, to list every refusal, but write nothing */
    tk_report *report;
} runner;

typedef struct place {
    tk_output *output;
    uint64_t position;
} place;

static bool write_at(void *context, uint64_t offset, const void *bytes, size_t size,
                     tk_report *report)
{
    const place *p = context;
    return tk_output_write(p->output, p->position + offset, bytes, size, report);
}

static void fall_back(tk_step *step)
{
    if (step->fallback.type != step->encoding.type)
        step->reason = TK_OFF_LEVELS;
    step->encoding = step->fallback;
    step->fallback.type = TK_UNKNOWN;
}

static bool go_on(runner *r, tk_outcome outcome)
{
    r->refused |= outcome == TK_STEP_REFUSED;
    return outcome != TK_STEP_FAILED;
}

/* Settles the types that depend on values, as far as a sample can. It covers the steps of other
 * runs' shards too, so that all agree on the keys. */
static bool sample_steps(runner *r)
{
    tk_plan *plan = r->plan;
    for (tk_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        tk_outcome outcome = TK_STEP_DONE;
        if (step->fallback.type != TK_UNKNOWN || r->options.dry_run)
            outcome = tk_engine_sample(r->engine, step, r->report);
        if (outcome == TK_STEP_MISSED) {
            fall_back(step);
            outcome =
                r->options.dry_run ? tk_engine_sample(r->engine, step, r->report) : TK_STEP_DONE;
        }
        if (!r->options.dry_run)
            step->loss = (tk_loss){0};
        if (!go_on(r, outcome))
            return false;
    }
    return !r->refused;
}

static bool has_type(const tk_header *header, tk_type type)
{
    for (size_t i = 0; i < header->tensor_count; i++)
        if (header->tensors[i].type == type)
            return true;
    return false;
}

/* A file can give id 42 only one meaning. OxiBonsai's keys say which, and a graft may not bring in
 * a legacy one. */
static bool check_id42(const tk_plan *plan, tk_report *report)
{
    const tk_step *first = NULL;
    for (const tk_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        tk_type type = step->encoding.type;
        if (tk_step_result(step).id != tk_type_about(TK_Q2_0)->id)
            continue;
        first = first ? first : step;
        if (type != first->encoding.type)
            return TK_REFUSE(
                TK_CURE_LEGACY_FIRST, report, "type.id42_mixed", tk_at_tensor(step->name),
                "%s would be %s and %s %s, but both types have id 42, and no reader "
                "could tell them apart.",
                step->name, tk_type_name(type), first->name, tk_type_name(first->encoding.type));
    }
    if (!first)
        return true;
    tk_type meaning = first->encoding.type;
    if (meaning != TK_Q2_0 && tk_step_is_graft(plan, first) &&
        !has_type(plan->model->header, meaning))
        return TK_REFUSE(TK_CURE_LEGACY_FIRST, report, "type.id42_mixed", tk_at_tensor(first->name),
                         "%s would be %s, in a file where id 42 means Q2_0.", first->name,
                         tk_type_name(meaning));
    return !tk_is_marked_oxibonsai(plan->keys) || meaning == TK_Q2_0_OXI ||
           TK_REFUSE(TK_CURE_UNMARK_OXIBONSAI, report, "type.id42_mixed", tk_at_tensor(first->name),
                     "%s would be %s, in a file whose keys say that id 42 is OxiBonsai's type.",
                     first->name, tk_type_name(meaning));
}

static bool conclude(runner *r, bool final)
{
    return (!r->plan->conclude || r->plan->conclude(r->plan, final, r->report)) &&
           check_id42(r->plan, r->report);
}

/* Lays a file out for the steps as they now are, and writes its header if it is open. */
static bool lay_out(runner *r, target *t, tk_output *output)
{
    const tk_shard *source = &r->plan->model->shards[0];
    tk_header *header = tk_plan_shard_header(r->plan, t->shard, t->first_step, r->report);
    if (!header)
        return false;
    t->alignment = tk_header_alignment(header);
    t->data_position = tk_round_up(tk_header_size(header), t->alignment);
    r->plan->size -= t->size;
    t->size = tk_header_lay_out(header);
    /* A file with no tensor may end without padding. Such a one stays that way. */
    if (header->tensor_count == 0 && tk_file_size(source->file) < source->data_position)
        t->size = tk_header_size(header);
    r->plan->size += t->size;
    bool ok = !output || (tk_header_write(header, output, r->report) &&
                          tk_output_finish(output, t->size, r->report));
    tk_header_free(header);
    return ok;
}

bool tk_plan_start_paths(tk_plan *plan, size_t only_shard, tk_report *report)
{
    size_t shards = plan->shard_count;
    if (shards > MAX_SHARDS)
        return TK_FAIL(report, "usage.shard", tk_nowhere(),
                       "The output would have %zu shards, and %d is the most. Make them larger.",
                       shards, MAX_SHARDS);
    if (only_shard > 0 && shards == 1 && plan->model->shard_count > 1)
        return TK_REFUSE(TK_CURE_KEEP_SPLIT, report, "usage.shard", tk_nowhere(),
                         "The output would be the whole model in one file, not a shard.");
    if (only_shard > shards)
        return TK_REFUSE(shards > 1 ? TK_CURE_OTHER_SHARD : TK_CURE_SPLIT_FIRST, report,
                         "usage.shard", tk_nowhere(), "There is no shard %zu: the output has %zu.",
                         only_shard, shards);
    plan->size = 0;
    plan->paths = tk_arena_alloc(&tk_store_of(plan)->arena, shards, sizeof *plan->paths, report);
    return plan->paths != NULL;
}

tk_output_options tk_plan_output_options(const tk_plan *plan, const tk_write_options *options)
{
    const tk_buffer *inputs = &tk_store_of(plan)->inputs;
    return (tk_output_options){options->replace, options->no_sync, inputs->data,
                               inputs->size / sizeof(char *)};
}

static bool choose_targets(runner *r, const char *path)
{
    tk_plan *plan = r->plan;
    tk_arena *arena = &tk_store_of(plan)->arena;
    size_t shards = plan->shard_count, only = r->options.only_shard;
    if (!tk_plan_start_paths(plan, only, r->report))
        return false;
    r->targets = tk_arena_alloc(arena, shards, sizeof *r->targets, r->report);
    r->outputs = tk_arena_alloc(arena, shards, sizeof(tk_output *), r->report);
    if (!r->targets || !r->outputs)
        return false;

    for (size_t shard = 0, step = 0; shard < shards; shard++) {
        target t = {shard, step, step};
        while (step < plan->step_count && plan->steps[step].shard == shard)
            t.end_step = ++step;
        if (only && only != shard + 1)
            continue;
        r->targets[r->count++] = t;
        plan->paths[shard] = shards == 1 ? tk_arena_format(arena, r->report, "%s", path)
                                         : tk_shard_path(arena, path, (unsigned)shard + 1,
                                                         (unsigned)shards, r->report);
        if (!plan->paths[shard] ||
            !tk_output_check(plan->paths[shard], 0, &r->output_options, r->report))
            return false;
    }
    return true;
}

static bool check_space(runner *r)
{
    for (size_t i = 0; i < r->count; i++)
        if (!lay_out(r, &r->targets[i], NULL))
            return false;
    return tk_output_check(r->plan->paths[r->targets[0].shard], r->plan->size, &r->output_options,
                           r->report);
}

static bool write_tensors(runner *r, const target *t, tk_output *output)
{
    place next = {output, t->data_position};
    for (size_t i = t->first_step; i < t->end_step; i++) {
        tk_step *step = &r->plan->steps[i];
        const tk_sink *sink = r->refused ? NULL : &(tk_sink){write_at, &next};
        tk_outcome outcome = tk_engine_run(r->engine, step, sink, r->report);
        if (outcome == TK_STEP_MISSED) {
            fall_back(step);
            outcome = tk_engine_run(r->engine, step, sink, r->report);
        }
        if (!go_on(r, outcome))
            return false;
        next.position += tk_round_up(tk_step_result(step).size, t->alignment);
    }
    return true;
}

bool tk_may_commit(const tk_write_options *options, tk_report *report)
{
    return !options->strict || !report || tk_report_count(report, TK_WARNING) == 0 ||
           TK_REFUSE(TK_CURE_STRICT, report, "convert.strict", tk_nowhere(),
                     "Nothing was written.");
}

static bool write_files(runner *r)
{
    uint64_t total = 0;
    for (size_t i = r->targets[0].first_step; i < r->targets[r->count - 1].end_step; i++)
        total += r->plan->steps[i].source->size;
    tk_work_begin(r->work, "writing", total);

    bool ok = true;
    for (size_t i = 0; ok && i < r->count; i++) {
        const target *t = &r->targets[i];
        r->outputs[i] =
            tk_output_create(r->plan->paths[t->shard], t->size, &r->output_options, r->report);
        ok = r->outputs[i] && write_tensors(r, t, r->outputs[i]);
    }
    ok = ok && !r->refused && conclude(r, true) && tk_may_commit(&r->options, r->report);
    tk_work_begin(r->work, "syncing", 0);
    for (size_t i = 0; ok && i < r->count; i++)
        ok = tk_work_advance(r->work, 0, r->report) && lay_out(r, &r->targets[i], r->outputs[i]);
    return ok && tk_work_advance(r->work, 0, r->report) &&
           tk_output_commit(r->outputs, r->count, r->report);
}

bool tk_plan_run(tk_plan *plan, const char *path, const tk_write_options *options, tk_work *work,
                 tk_report *report)
{
    runner r = {
        .plan = plan, .work = work, .engine = tk_engine_new(work, report), .report = report};
    if (options)
        r.options = *options;
    r.output_options = tk_plan_output_options(plan, &r.options);
    tk_work_begin(work, "sampling", 0);
    bool ok = r.engine && choose_targets(&r, path) && sample_steps(&r) && conclude(&r, false) &&
              check_space(&r) && (r.options.dry_run ? conclude(&r, true) : write_files(&r));
    for (size_t i = 0; i < r.count; i++)
        tk_output_close(r.outputs[i]);
    tk_engine_free(r.engine);
    return ok;
}
