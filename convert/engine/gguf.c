/* The writer of GGUF files (writer.h), and tk_plan_run.
 *
 * A tensor's type may not be certain until all of it has been read: one row that is off the levels
 * makes its step fall back to another type. But a header's size does not depend on the tensors'
 * types, and a tensor's offset depends only on the tensors before it. So space is left for the
 * header, the tensors are written in order, and the header is written last. When a step falls
 * back, only its own tensor is written again.
 *
 * Before anything is written, this file refuses a plan whose output a reader would misread: one
 * with two meanings for type id 42, an unknown pre-tokenizer, keys that declare the wrong rotation,
 * or a header beyond the reader's limits. After a lossy run, it reads the tensors back so that
 * sense.c can run the new model. */
#include "convert/engine/writer.h"

#include "convert/engine/findings.h"
#include "convert/plan/bases.h"
#include "convert/plan/planner.h"
#include "core/bytes.h"
#include "gguf/names.h"
#include "gguf/paths.h"
#include "gguf/provider.h"
#include "gguf/writer.h"

#include <inttypes.h>

#define LEGACY_CURE                                                                                \
    TK_CURE                                                                                        \
    "Convert the file with the legacy type to PQ2_0 first, with gguf-quantize; that is exact."

typedef struct gguf_writer {
    tk_writer writer; /* first, so that a pointer to it is a pointer to this */
    tk_plan *plan;
    tk_output *output;
    uint64_t position; /* of the tensor that is being written */
} gguf_writer;

static bool has_type(const tk_header *header, tk_type type)
{
    for (size_t i = 0; i < header->tensor_count; i++)
        if (header->tensors[i].type == type)
            return true;
    return false;
}

/* Several types claim id 42, and a file can give it only one meaning. OxiBonsai's keys, if it has
 * them, say which. A grafted tensor may not bring in a legacy meaning that the input lacks. */
static bool check_id42(const tk_plan *plan, tk_report *report)
{
    const tk_step *first = NULL;
    for (const tk_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        tk_type type = step->encoding.type;
        if (tk_step_result(step).id != tk_type_about(TK_Q2_0)->id)
            continue;
        first = first ? first : step;
        if (type != first->encoding.type)
            return TK_FAIL(report, "type.id42_mixed", tk_at_tensor(step->name),
                           "%s would be %s and %s %s, but both types have id 42, and no reader "
                           "could tell them apart." LEGACY_CURE,
                           step->name, tk_type_name(type), first->name,
                           tk_type_name(first->encoding.type));
    }
    if (!first)
        return true;
    tk_type meaning = first->encoding.type;
    if (meaning != TK_Q2_0 && tk_step_is_graft(plan, first) &&
        !has_type(plan->model->header, meaning))
        return TK_FAIL(report, "type.id42_mixed", tk_at_tensor(first->name),
                       "%s would be %s, in a file where id 42 means Q2_0." LEGACY_CURE, first->name,
                       tk_type_name(meaning));
    return !tk_is_marked_oxibonsai(plan->keys) || meaning == TK_Q2_0_OXI ||
           TK_FAIL(
               report, "type.id42_mixed", tk_at_tensor(first->name),
               "%s would be %s, in a file whose keys say that id 42 is OxiBonsai's type." TK_CURE
               "With gguf-edit, remove oxibonsai.quant_format and make "
               "general.quantization_version u32:2.",
               first->name, tk_type_name(meaning));
}

/* Without the key, runtimes would guess the pre-tokenizer of an imported checkpoint, and a wrong
 * guess silently makes the model worse. */
static bool check_pretokenizer(const tk_plan *plan, tk_report *report)
{
    return !plan->model->format || tk_tokenizer_of(plan->keys) != TK_TOKENIZER_BPE ||
           tk_header_get(plan->keys, TK_KEY_PRETOKENIZER) ||
           TK_FAIL(report, "checkpoint.pretokenizer", tk_at_key(TK_KEY_PRETOKENIZER),
                   "The pre-tokenizer of %s is not known, and with a wrong one the model would "
                   "quietly get other tokens than it was trained on." TK_CURE
                   "Find llama.cpp's name for the rule, in the model's GGUF edition or its "
                   "convert_hf_to_gguf.py, and set it with gguf-quantize --override-kv "
                   "tokenizer.ggml.pre=str:NAME.",
                   tk_plan_path(plan));
}

/* Refuses a header that our own reader would reject as too large. */
static bool check_limits(const tk_plan *plan, const tk_header *header, const char *path,
                         tk_report *report)
{
    size_t longest = 0;
    for (size_t i = 0; i < header->key_count; i++)
        longest = tk_max(longest, strlen(header->keys[i].name));
    for (size_t i = 0; i < header->tensor_count; i++)
        longest = tk_max(longest, strlen(header->tensors[i].name));
    const struct {
        const char *what;
        uint64_t count, limit;
    } limits[] = {
        {"bytes of header", tk_header_size(header), TK_MAX_HEADER_BYTES},
        {"keys", header->key_count, TK_MAX_KEYS},
        {"tensors", plan->step_count, TK_MAX_TENSORS},
        {"bytes in a name", longest, TK_MAX_NAME_BYTES},
    };
    for (size_t i = 0; i < TK_COUNT(limits); i++)
        if (limits[i].count > limits[i].limit)
            return TK_FAIL(report, "limit.header", tk_nowhere(),
                           "%s would have %" PRIu64 " %s, and ternkit reads at most %" PRIu64
                           ". Add less, or remove something.",
                           path, limits[i].count, limits[i].what, limits[i].limit);
    return true;
}

static const char *name_shard(tk_writer *writer, tk_arena *arena, const char *path, unsigned number,
                              unsigned count, tk_report *report)
{
    (void)writer;
    return tk_shard_path(arena, path, number, count, report);
}

/* Lays a file out for the steps as they now are, and writes its header if it is open. */
static bool lay_out(tk_writer *writer, tk_target *t, tk_report *report)
{
    const tk_plan *plan = ((gguf_writer *)writer)->plan;
    const tk_shard *source = &plan->model->shards[0];
    if (t->number == 0 && !check_id42(plan, report))
        return false;
    tk_header *header =
        tk_plan_shard_header(plan, t->shard, (size_t)(t->first - plan->steps), report);
    if (!header)
        return false;
    uint64_t planned_position = t->data_position;
    t->alignment = tk_header_alignment(header);
    t->data_position = tk_round_up(tk_header_size(header), t->alignment);
    t->size = tk_header_lay_out(header);
    /* An input with no tensors may end without padding, and its copy then does too. */
    if (header->tensor_count == 0 && tk_file_size(source->file) < source->data_position)
        t->size = tk_header_size(header);
    bool ok = !t->output || t->data_position == planned_position ||
              TK_FAIL(report, "usage.plan", tk_nowhere(),
                      "The keys of %s changed their size after its tensors were placed. Settle the "
                      "types in one run, and do the rest in another.",
                      t->path);
    ok = ok && (t->output ? tk_header_write(header, t->output, report)
                          : check_limits(plan, header, t->path, report));
    tk_header_free(header);
    return ok;
}

static bool write_chunk(void *context, const tk_chunk *chunk, tk_report *report)
{
    const gguf_writer *w = context;
    tk_type type = chunk->tensor->type;
    return tk_output_write(w->output, w->position + tk_type_size(type, chunk->first), chunk->blocks,
                           tk_type_size(type, chunk->count), report);
}

/* The chunk is the source's own. */
static bool copy_chunk(void *context, const tk_chunk *chunk, tk_report *report)
{
    const gguf_writer *w = context;
    const tk_tensor *t = chunk->tensor;
    uint64_t at = tk_type_size(t->type, chunk->first);
    return tk_output_copy(
        w->output, w->position + at, chunk->blocks, tk_type_size(t->type, chunk->count),
        &(tk_origin){t->file, t->position + at, t->position, t->position + t->size}, report);
}

static tk_sink place(tk_writer *writer, const tk_target *target, const tk_step *step)
{
    gguf_writer *w = (gguf_writer *)writer;
    w->output = target->output;
    w->position = step == target->first
                      ? target->data_position
                      : w->position + tk_round_up(tk_step_result(step - 1).size, target->alignment);
    return (tk_sink){write_chunk, w, .copy = copy_chunk};
}

/* An output file as the provider of the tensors that have been written to it. */
typedef struct written_file {
    tk_provider provider;
    const tk_output *output;
} written_file;

static bool read_back(const tk_tensor *tensor, uint64_t start, void *bytes, size_t size,
                      tk_report *report)
{
    return tk_output_read(((const written_file *)tensor->provider)->output,
                          tensor->position + start, bytes, size, report);
}

static bool judge(tk_writer *writer, const tk_target *targets, size_t count, tk_work *work,
                  tk_report *report)
{
    tk_plan *plan = ((gguf_writer *)writer)->plan;
    if (!tk_plan_needs_judging(plan))
        return true;
    if (count < plan->shard_count)
        return tk_judge_sense(plan, NULL, work, report);
    tk_arena *arena = &plan->arena;
    tk_tensor *results = tk_arena_alloc(arena, plan->step_count, sizeof *results, report);
    written_file *files = results ? tk_arena_alloc(arena, count, sizeof *files, report) : NULL;
    for (size_t i = 0; files && i < count; i++) {
        uint64_t position = targets[i].data_position;
        files[i] = (written_file){{read_back}, targets[i].output};
        for (const tk_step *step = targets[i].first; step < targets[i].end; step++) {
            tk_tensor *result = &results[step - plan->steps];
            *result = tk_step_result(step);
            result->provider = &files[i].provider;
            result->position = position;
            position += tk_round_up(result->size, targets[i].alignment);
        }
    }
    return files && tk_judge_sense(plan, results, work, report);
}

bool tk_plan_run(tk_plan *plan, const char *path, const tk_write_options *options, tk_work *work,
                 tk_report *report)
{
    gguf_writer w = {{name_shard, lay_out, place, lay_out, judge}, plan};
    return check_pretokenizer(plan, report) && tk_require_known_bases(plan, report) &&
           tk_plan_mark_job(plan, report) &&
           tk_plan_write(plan, &w.writer, path, options, work, report);
}
