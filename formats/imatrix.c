/* Both formats hold, per tensor, the summed squares of each input column: one run of dims[0]
 * floats for each plane. Only their ratios within a run matter, so the counts are not needed.
 *
 *     GGUF     F32 tensors named NAME.in_sum2, beside NAME.counts
 *     binary   i32 entries; for each: i32 length, NAME, i32 calls, i32 count, the floats
 *
 * The squares in one basis do not give those in another. So our NAME.in_sum2 is always plain, and a
 * folded tensor has NAME.folded_DIGEST too, which other readers pass over. */
#include "formats/imatrix.h"

#include "core/bytes.h"
#include "core/system/system.h"
#include "core/text/text.h"
#include "core/text/textfile.h"
#include "gguf/names.h"
#include "gguf/provider.h"
#include "gguf/writer.h"

#include <inttypes.h>
#include <math.h>

#define CREDIT "quantize.imatrix."
#define KEY_CHUNKS "imatrix.chunk_count"
#define KEY_DATASETS "imatrix.datasets"
#define KEY_BASIS "ternkit.imatrix.basis"

/* The least importance of a column, relative to the largest, even if the calibration never used
 * it. */
#define LEAST_IMPORTANCE 1e-9F

static bool malformed(const tk_file *file, const char *detail, tk_report *report)
{
    return TK_FAIL(report, "imatrix.malformed", tk_nowhere(),
                   "%s is not a valid importance matrix: %s. Make it again.", tk_file_path(file),
                   detail);
}

/* Reads a count at `*at`, and steps over it. So many items of `unit` bytes must fit in the rest of
 * the file. */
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

/* What follows the entries, in all but the oldest files, becomes the GGUF format's keys. */
static bool take_trailer(const tk_file *file, uint64_t at, tk_header *keys, tk_report *report)
{
    uint32_t numbers[2]; /* the chunks, and the length of the text's name */
    tk_label name = {""};
    if (tk_file_size(file) - at < sizeof numbers)
        return true;
    if (!tk_file_read(file, at, numbers, sizeof numbers, report))
        return false;
    at += sizeof numbers;
    size_t length = tk_min(tk_min(numbers[1], tk_file_size(file) - at), sizeof name.text - 1);
    return tk_file_read(file, at, name.text, length, report) &&
           tk_header_set_number(keys, KEY_CHUNKS, TK_VALUE_U32, numbers[0], report) &&
           tk_header_set_texts(keys, KEY_DATASETS, &(const char *){name.text}, 1, report);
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
    return take_trailer(file, at, entries, report);
}

/* The model takes over the file, which is closed on failure. */
static tk_model *open_binary(tk_file *file, tk_report *report)
{
    tk_model *model = tk_alloc(1, sizeof *model, report);
    if (model && (model->shards = tk_alloc(1, sizeof *model->shards, report)))
        model->shards[model->shard_count++].file = file;
    else
        tk_file_close(file);
    if (model && model->shards && (model->header = tk_header_new(report)) &&
        list_binary(file, model->header, report))
        return model;
    tk_model_close(model);
    return NULL;
}

static tk_model *open_gguf(const tk_file *file, tk_report *report)
{
    /* It is opened again as a model, which a stream does not allow. */
    if (tk_file_is_pipe(file) || strcmp(tk_file_path(file), TK_STANDARD_INPUT) == 0) {
        tk_error(report, "imatrix.pipe", tk_nowhere(),
                 "A GGUF importance matrix cannot come from a pipe. Save it, and name the file.");
        return NULL;
    }
    tk_model *model = tk_model_open(tk_file_path(file), NULL, report);
    bool ok = model && tk_model_check_data(model, report);
    for (size_t i = 0; ok && i < model->header->tensor_count; i++)
        if (tk_ends_with(model->header->tensors[i].name, ".in_sum2"))
            return model;
    if (ok)
        malformed(file, "it is a GGUF file with no .in_sum2 tensor", report);
    tk_model_close(model);
    return NULL;
}

tk_model *tk_imatrix_open(const char *path, tk_report *report)
{
    char magic[4] = {0};
    tk_file *file = tk_file_open(path, report);
    bool ok = file && tk_file_reach(file, UINT64_MAX, report) &&
              tk_file_read(file, 0, magic, tk_min(sizeof magic, tk_file_size(file)), report);
    if (ok && memcmp(magic, "GGUF", sizeof magic) != 0)
        return open_binary(file, report);
    tk_model *model = ok ? open_gguf(file, report) : NULL;
    tk_file_close(file);
    return model;
}

/* The name of a tensor's entry for a basis. Files store the digest, so it must never change. */
static tk_label name_entry(const char *name, const tk_basis *basis)
{
    if (basis->block == 0)
        return tk_label_format("%s.in_sum2", name);
    uint64_t digest =
        basis->block + (basis->repeats > 1 && basis->key_heads > 1 ? basis->key_heads << 32 : 0);
    for (size_t i = 0; i < basis->width; i++)
        digest = tk_random(&digest) + (basis->signs && basis->signs[i] < 0);
    return tk_label_format("%s.folded_%016" PRIx64, name, digest);
}

const tk_tensor *tk_imatrix_entry(const tk_header *imatrix, const char *name, const tk_basis *basis)
{
    return tk_header_tensor(imatrix, name_entry(name, basis).text);
}

bool tk_imatrix_is_plain(const tk_header *imatrix)
{
    return tk_value_is_text(tk_header_get(imatrix, KEY_BASIS), "plain");
}

bool tk_imatrix_credit(const tk_header *header, const char *path, tk_header *keys,
                       tk_report *report)
{
    const tk_value *datasets = tk_header_get(header, KEY_DATASETS);
    const char *name = tk_path_name(path);
    tk_value rest = tk_value_is_array_of(datasets, TK_VALUE_STRING) ? *datasets : (tk_value){0},
             first;
    tk_label dataset = tk_text_label(tk_value_next(&rest, &first) ? &first : NULL);
    uint64_t entries = 0, chunks = 0;
    for (size_t i = 0; i < header->tensor_count; i++)
        entries += tk_ends_with(header->tensors[i].name, ".in_sum2");
    tk_value_uint(tk_header_get(header, KEY_CHUNKS), &chunks);
    tk_header_remove_prefix(keys, CREDIT);
    return (!tk_is_utf8(name) || tk_header_set_text(keys, CREDIT "file", name, report)) &&
           (!*dataset.text || !tk_is_utf8(dataset.text) ||
            tk_header_set_text(keys, CREDIT "dataset", tk_path_name(dataset.text), report)) &&
           tk_header_set_number(keys, CREDIT "entries_count", TK_VALUE_U32, entries, report) &&
           (chunks == 0 ||
            tk_header_set_number(keys, CREDIT "chunks_count", TK_VALUE_U32, chunks, report));
}

void tk_imatrix_normalize(float *factors, size_t count, size_t width)
{
    for (float *run = factors; run < factors + count; run += width) {
        float top = 0;
        for (size_t i = 0; i < width; i++)
            top = run[i] > top ? run[i] : top;
        for (size_t i = 0; i < width; i++)
            run[i] = top > 0 ? fmaxf(run[i] / top, LEAST_IMPORTANCE) : 1;
    }
}

bool tk_imatrix_read(const tk_tensor *entry, const char *name, uint64_t count, float *values,
                     tk_report *report)
{
    if (entry->count != count || entry->type != TK_F32)
        return TK_FAIL(report, "imatrix.mismatch", tk_at_tensor(name),
                       "%s has %" PRIu64 " %s values for %s, which needs %" PRIu64 " F32: it was "
                       "made for another model. Make one for this model.",
                       tk_file_path(entry->file), entry->count, tk_type_name(entry->type), name,
                       count);
    if (!tk_tensor_read(entry, 0, values, entry->size, report))
        return false;
    for (uint64_t i = 0; i < count; i++)
        if (!isfinite(values[i]) || values[i] < 0)
            return malformed(entry->file, "it holds a negative or non-finite value", report);
    return true;
}

float *tk_imatrix_add(tk_header *imatrix, tk_label name, uint64_t width, uint64_t planes,
                      tk_report *report)
{
    tk_arena *arena = tk_header_arena(imatrix);
    float *values;
    const tk_provider *provider = tk_provide_floats(arena, width * planes, &values, report);
    if (!provider)
        return NULL;
    tk_tensor tensor = {tk_arena_format(arena, report, "%s", name.text),
                        planes > 1 ? 2 : 1,
                        {width, planes, 1, 1, 1, 1, 1, 1},
                        width * planes,
                        .provider = provider};
    tk_tensor_set_type(&tensor, TK_F32, NULL);
    return tensor.name && tk_header_add_tensor(imatrix, &tensor, report) ? values : NULL;
}

bool tk_imatrix_add_entry(tk_header *imatrix, const tk_tensor *matrix, const tk_basis *basis,
                          tk_importance *entry, tk_report *report)
{
    const char *name = matrix->name;
    uint64_t width = matrix->dims[0], planes = matrix->dims[2];
    *entry = (tk_importance){matrix};
    return (entry->plain =
                tk_imatrix_add(imatrix, name_entry(name, &(tk_basis){0}), width, planes, report)) &&
           (entry->counts =
                tk_imatrix_add(imatrix, tk_label_format("%s.counts", name), 1, planes, report)) &&
           (basis->block == 0 || (entry->folded = tk_imatrix_add(imatrix, name_entry(name, basis),
                                                                 width, planes, report)));
}

tk_header *tk_imatrix_new(const char *dataset, size_t chunks, size_t length, tk_report *report)
{
    tk_header *header = tk_header_new(report);
    if (header && tk_header_set_text(header, "general.type", "imatrix", report) &&
        tk_header_set_texts(header, KEY_DATASETS, &dataset, 1, report) &&
        tk_header_set_number(header, KEY_CHUNKS, TK_VALUE_U32, chunks, report) &&
        tk_header_set_number(header, "imatrix.chunk_size", TK_VALUE_U32, length, report) &&
        tk_header_set_text(header, KEY_BASIS, "plain", report))
        return header;
    tk_header_free(header);
    return NULL;
}

bool tk_imatrix_write(tk_header *imatrix, const char *path, const tk_output_options *options,
                      tk_report *report)
{
    uint64_t size = tk_header_lay_out(imatrix);
    tk_output *output = tk_output_create(path, size, options, report);
    bool ok = output && tk_header_write(imatrix, output, report);
    for (const tk_tensor *t = imatrix->tensors; ok && t < imatrix->tensors + imatrix->tensor_count;
         t++)
        ok = tk_output_write(output, t->position, tk_provided_floats(t), t->size, report);
    ok = ok && tk_output_finish(output, size, report) && tk_output_commit(&output, 1, report);
    tk_output_close(output);
    return ok;
}
