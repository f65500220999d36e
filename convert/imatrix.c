/* Both formats hold, per tensor, the summed squares of each input column: one run of dims[0]
 * floats for each plane. Only their ratios within a run matter, so the counts are not needed.
 *
 *     GGUF     F32 tensors named NAME.in_sum2, beside NAME.counts
 *     binary   i32 entries; for each: i32 length, NAME, i32 calls, i32 count, the floats */
#include "ternkit/convert/imatrix.h"

#include "convert/store.h"
#include "core/bytes.h"
#include "gguf/names.h"
#include "model/names.h"
#include "ternkit/quant/source.h"

#include <inttypes.h>
#include <math.h>

/* A column that the calibration never used still counts this much, beside the heaviest. */
#define LEAST_IMPORTANCE 1e-9F

static bool malformed(const tk_file *file, const char *detail, tk_report *report)
{
    return TK_FAIL(report, "imatrix.malformed", tk_nowhere(),
                   "%s is not a valid importance matrix: %s. Make one with llama-imatrix.",
                   tk_file_path(file), detail);
}

static bool take_count(const tk_file *file, uint64_t *at, uint64_t unit, uint32_t *count,
                       tk_report *report)
{
    uint64_t size = tk_file_size(file);
    if (*at + 4 > size)
        return malformed(file, "it ends early", report);
    if (!tk_file_read(file, *at, count, 4, report))
        return false;
    *at += 4;
    return *count * unit <= size - *at || malformed(file, "a count runs past its end", report);
}

/* Lists a binary entry as the tensor that the GGUF format would have. */
static bool take_entry(const tk_file *file, uint64_t *at, tk_header *entries, tk_report *report)
{
    uint32_t length, calls, count;
    if (!take_count(file, at, 1, &length, report))
        return false;
    if (length == 0 || length >= sizeof(tk_label))
        return malformed(file, "a name has an impossible length", report);
    char *name = tk_header_adopt(entries, tk_alloc(length + sizeof ".in_sum2", 1, report), report);
    if (!name || !tk_file_read(file, *at, name, length, report))
        return false;
    memcpy(name + length, ".in_sum2", sizeof ".in_sum2");
    *at += length;
    if (!take_count(file, at, 0, &calls, report) || !take_count(file, at, 4, &count, report))
        return false;

    tk_tensor entry = {name, 1, {count}, count, .file = file, .position = *at};
    tk_tensor_set_type(&entry, TK_F32, NULL);
    *at += entry.size;
    return tk_header_add_tensor(entries, &entry, report);
}

static bool list_binary(const tk_file *file, tk_header *entries, tk_report *report)
{
    uint64_t at = 0;
    uint32_t count;
    if (!take_count(file, &at, 13, &count, report))
        return false;
    if (count == 0 || count > TK_MAX_TENSORS)
        return malformed(file, "its number of entries is impossible", report);
    for (uint32_t i = 0; i < count; i++)
        if (!take_entry(file, &at, entries, report))
            return false;
    return true;
}

static bool normalize(float *run, size_t width)
{
    float top = 0;
    for (size_t i = 0; i < width; i++) {
        if (!isfinite(run[i]) || run[i] < 0)
            return false;
        top = run[i] > top ? run[i] : top;
    }
    for (size_t i = 0; i < width; i++)
        run[i] = top > 0 ? fmaxf(run[i] / top, LEAST_IMPORTANCE) : 1;
    return true;
}

static bool load(tk_plan *plan, tk_step *step, const tk_tensor *entry, tk_report *report)
{
    const tk_tensor *tensor = step->source;
    uint64_t width = tensor->dims[0], wanted = tensor->count / tensor->dims[1];
    if (entry->count != wanted || entry->type != TK_F32)
        return TK_FAIL(report, "imatrix.mismatch", tk_at_tensor(tensor->name),
                       "%s has %" PRIu64 " %s values for %s, which needs %" PRIu64 " F32: it was "
                       "made for another model. Make one for this model with llama-imatrix.",
                       tk_file_path(entry->file), entry->count, tk_type_name(entry->type),
                       tensor->name, wanted);
    float *values = tk_arena_alloc(&tk_store_of(plan)->arena, wanted, sizeof *values, report);
    if (!values || !tk_tensor_read(entry, 0, values, entry->size, report))
        return false;
    for (uint64_t at = 0; at < wanted; at += width)
        if (!normalize(values + at, width))
            return malformed(entry->file, "it holds a negative or non-finite value", report);
    step->importance = values;
    return true;
}

static bool is_least_squares(tk_encoding encoding)
{
    return tk_type_is_low_bit(encoding.type) &&
           (encoding.method == TK_METHOD_BEST || encoding.method == TK_METHOD_FOUR_LEVEL);
}

static void explain(size_t weighed, size_t folded, size_t lacking, const char *first_lacking,
                    tk_report *report)
{
    if (folded > 0)
        tk_note(report, "imatrix.moot", tk_nowhere(),
                "The importance matrix was not used for %zu folded tensor%s: the "
                "rotation mixes the columns, so they all matter about equally.",
                folded, tk_plural(folded));
    if (lacking > 0)
        tk_warning(
            report, "imatrix.lacks_tensor", tk_at_tensor(first_lacking),
            "The importance matrix has nothing for %zu tensor%s, such as %s, so their fit is "
            "not weighted. Check that it was made for this model.",
            lacking, tk_plural(lacking), first_lacking);
    if (weighed + folded + lacking == 0)
        tk_note(report, "imatrix.unused", tk_nowhere(),
                "The importance matrix was not used: only lossy fits with the method best or "
                "four-level take one.");
}

static bool weigh_steps(tk_plan *plan, const tk_header *entries, tk_report *report)
{
    /* Its findings were reported when the types were planned. */
    tk_rotation *rotation =
        tk_plan_adopt(plan, tk_rotation_read(plan->model->header, tk_report_quiet(report)), report);
    if (!rotation)
        return false;
    size_t weighed = 0, folded = 0, lacking = 0;
    const char *first_lacking = NULL;
    for (tk_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        if (!is_least_squares(step->encoding) && !is_least_squares(step->fallback))
            continue;
        const tk_tensor *entry =
            tk_header_tensor(entries, tk_label_format("%s.in_sum2", step->name).text);
        if (step->fold.block > 0 ||
            (tk_rotation_lists(rotation, step->name) && !step->unfold.block)) {
            folded++;
        } else if (tk_name_is_lookup(step->name) || step->source->count == 0) {
            continue;
        } else if (!entry) {
            first_lacking = lacking++ ? first_lacking : step->name;
        } else if (load(plan, step, entry, report)) {
            weighed++;
        } else {
            return false;
        }
    }
    explain(weighed, folded, lacking, first_lacking, report);
    return true;
}

static bool weigh_from_gguf(tk_plan *plan, const tk_file *file, tk_report *report)
{
    /* It is opened again as a model, which a stream does not allow. */
    if (tk_file_is_pipe(file) || strcmp(tk_file_shell_path(file), "-") == 0)
        return TK_FAIL(
            report, "imatrix.pipe", tk_nowhere(),
            "A GGUF importance matrix cannot come from a pipe. Save it, and name the file.");
    tk_model *model = tk_model_open(tk_file_path(file), NULL, report);
    bool ok = model && tk_model_check_data(model, report);
    bool has_sums = false;
    for (size_t i = 0; ok && i < model->header->tensor_count; i++)
        has_sums |= tk_ends_with(model->header->tensors[i].name, ".in_sum2");
    ok = ok && (has_sums || malformed(file, "it is a GGUF file with no .in_sum2 tensor", report)) &&
         weigh_steps(plan, model->header, report);
    tk_model_close(model);
    return ok;
}

static bool weigh_from_binary(tk_plan *plan, const tk_file *file, tk_report *report)
{
    tk_header *entries = tk_header_new(report);
    bool ok = entries && list_binary(file, entries, report) && weigh_steps(plan, entries, report);
    tk_header_free(entries);
    return ok;
}

bool tk_plan_weigh(tk_plan *plan, const char *path, tk_report *report)
{
    char magic[4] = {0};
    tk_file *file = tk_file_open(path, report);
    bool ok =
        file && tk_file_reach(file, UINT64_MAX, report) && tk_plan_protect(plan, path, report) &&
        tk_file_read(file, 0, magic, tk_min(sizeof magic, tk_file_size(file)), report) &&
        (memcmp(magic, "GGUF", 4) == 0 ? weigh_from_gguf : weigh_from_binary)(plan, file, report);
    tk_file_close(file);
    return ok;
}
