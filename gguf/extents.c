/* Where each tensor's bytes lie, and whether they are all in the file and overlap no others.
 *
 * Some writers pad a file to another alignment than they declare, which shifts every weight. So
 * if the offsets and the file's size do not fit the declared alignment, tk_find_alignment tries
 * the other powers of two, and takes the first that fits exactly and has zeros where its padding
 * would be. */
#include "gguf/reader.h"

#include "core/bytes.h"
#include "core/report/commands.h"
#include "gguf/paths.h"

#include <inttypes.h>
#include <stdlib.h>

enum { LARGEST_GUESSED_ALIGNMENT = 1 << 16 };

static int by_offset(const void *left, const void *right)
{
    const tk_tensor *a = *(const tk_tensor *const *)left, *b = *(const tk_tensor *const *)right;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    if ((a->count == 0) != (b->count == 0))
        return a->count == 0 ? -1 : 1;
    return a < b ? -1 : a > b;
}

tk_tensor **tk_tensors_by_offset(const tk_shard *shard, tk_report *report)
{
    size_t count = shard->header->tensor_count;
    tk_tensor **sorted = tk_alloc(count, sizeof(tk_tensor *), report);
    if (!sorted)
        return NULL;
    for (size_t i = 0; i < count; i++)
        sorted[i] = &shard->header->tensors[i];
    qsort(sorted, count, sizeof(tk_tensor *), by_offset);
    return sorted;
}

static void give_type(tk_tensor *tensor, const tk_header *keys)
{
    uint64_t version = 0;
    tk_value_uint(tk_header_get(keys, TK_LAYOUT_VERSION_KEY), &version);
    bool trusted = tensor->id < TK_LAYOUT_FIRST_OWN_ID || version == TK_LAYOUT_VERSION;
    const tk_layout *layout = trusted ? tk_layout_from_id(tensor->id) : NULL;
    tk_type type = layout ? layout->type : tk_type_from_id(tensor->id);
    if (type != TK_UNKNOWN)
        tk_tensor_set_type(tensor, type, layout);
}

bool tk_place_tensors(tk_shard *shard, const tk_header *keys, tk_report *report)
{
    tk_tensor **sorted = tk_tensors_by_offset(shard, report);
    if (!sorted)
        return false;
    shard->alignment = tk_header_alignment(shard->header);
    shard->data_position = tk_round_up(shard->header_size, shard->alignment);
    uint64_t next = tk_file_size(shard->file);
    for (size_t i = shard->header->tensor_count; i-- > 0;) {
        tk_tensor *tensor = sorted[i];
        tensor->position = shard->data_position + tensor->offset;
        /* A tensor of an unknown type is taken to reach the next one, and to have at least a
         * byte. */
        tensor->size = tensor->count ? tk_max(next, tensor->position + 1) - tensor->position : 0;
        give_type(tensor, keys);
        next = tensor->position;
    }
    free(sorted);
    return true;
}

/* Whether the offsets are just what this alignment would give. `*end` is then that of the data. */
static bool has_offsets_for(const tk_shard *shard, uint64_t alignment, uint64_t *end)
{
    for (size_t i = 0; i < shard->header->tensor_count; i++) {
        const tk_tensor *tensor = &shard->header->tensors[i];
        if (tensor->offset != tk_round_up(*end, alignment) || tensor->type == TK_UNKNOWN)
            return false;
        *end = tensor->offset + tensor->size;
    }
    return true;
}

static bool is_laid_out_for(const tk_shard *shard, uint64_t alignment, uint64_t start)
{
    uint64_t end = 0, size = tk_file_size(shard->file);
    return has_offsets_for(shard, alignment, &end) &&
           (size == start + end || size == start + tk_round_up(end, alignment));
}

/* Sets `*is_zero` if the bytes from `from` to `to` are zeros. Only the first 32 are read. */
static bool is_padding(const tk_shard *shard, uint64_t from, uint64_t to, bool *is_zero,
                       tk_report *report)
{
    static const uint8_t zeros[TK_DEFAULT_ALIGNMENT];
    uint8_t bytes[sizeof zeros] = {0};
    bool ok = tk_file_read(shard->file, from, bytes, tk_min(sizeof bytes, to - from), report);
    *is_zero = memcmp(bytes, zeros, sizeof zeros) == 0;
    return ok;
}

/* Moves the data to `start`, and sets `*is_taken`, if the offsets and the size fit that, and the
 * bytes agree: those between the declared start and this one must be padding if this one is
 * later, and weights if it is earlier. Does nothing once `*is_taken` is set. */
static bool try_alignment(tk_shard *shard, uint64_t alignment, uint64_t start, bool *is_taken,
                          tk_report *report)
{
    uint64_t declared = shard->data_position;
    bool is_zero = false;
    if (*is_taken || !is_laid_out_for(shard, alignment, start) ||
        tk_max(start, declared) > tk_file_size(shard->file))
        return true;
    if (start != declared &&
        !is_padding(shard, tk_min(start, declared), tk_max(start, declared), &is_zero, report))
        return false;
    *is_taken = start == declared ? !has_offsets_for(shard, shard->alignment, &(uint64_t){0})
                                  : is_zero == (start > declared);
    if (!*is_taken)
        return true;
    shard->alignment = alignment;
    shard->data_position = start;
    for (size_t i = 0; i < shard->header->tensor_count; i++)
        shard->header->tensors[i].position = start + shard->header->tensors[i].offset;
    return true;
}

bool tk_find_alignment(tk_shard *shard, tk_report *report)
{
    uint64_t declared = shard->alignment, start = shard->data_position,
             size = tk_file_size(shard->file);
    if (shard->header->tensor_count == 0 || !tk_file_size_is_final(shard->file) ||
        is_laid_out_for(shard, declared, start))
        return true;
    bool is_taken = false, ends_in_zeros = true;
    for (uint64_t alignment = TK_DEFAULT_ALIGNMENT; alignment <= LARGEST_GUESSED_ALIGNMENT;
         alignment *= 2)
        if (!try_alignment(shard, alignment, tk_round_up(shard->header_size, alignment), &is_taken,
                           report))
            return false;
    for (uint64_t alignment = TK_DEFAULT_ALIGNMENT / 2; alignment > 0; alignment /= 2)
        if (!try_alignment(shard, alignment, tk_round_up(shard->header_size, alignment), &is_taken,
                           report))
            return false;
    /* Last, a writer may have added a whole unit of padding after the header. But if the file
     * ends in zeros, the extra bytes may as well be at its end, so it is left as declared. */
    return is_taken || size < start + declared ||
           (is_padding(shard, size - declared, size, &ends_in_zeros, report) &&
            (ends_in_zeros || try_alignment(shard, declared, start + declared, &is_taken, report)));
}

uint64_t tk_shard_expected_size(const tk_shard *shard)
{
    if (shard->header->tensor_count == 0 && tk_file_size(shard->file) == shard->header_size)
        return shard->header_size;
    uint64_t end = shard->header_size;
    for (size_t i = 0; i < shard->header->tensor_count; i++)
        end = tk_max(end, shard->header->tensors[i].position + shard->header->tensors[i].size);
    return tk_round_up(end, shard->alignment);
}

bool tk_shard_runs_into_another(const tk_shard *shard, tk_report *report)
{
    char magic[4];
    uint64_t end = tk_shard_expected_size(shard);
    return end + sizeof magic <= tk_file_size(shard->file) &&
           tk_file_read(shard->file, end, magic, sizeof magic, report) &&
           memcmp(magic, "GGUF", sizeof magic) == 0;
}

static void check_shape(const tk_tensor *tensor, tk_report *report)
{
    if (!tk_tensor_fits(tensor, tensor->type, NULL))
        tk_error(report, "tensor.row_length", tk_at_tensor(tensor->name),
                 "%s has rows of %" PRIu64 " weights, but %s holds them in groups of %u. Its "
                 "writer is at fault: get another edition of the model.",
                 tensor->name, tensor->dims[0], tk_type_name(tensor->type),
                 tk_type_about(tensor->type)->group);
    else if (!tk_tensor_fits(tensor, tensor->type, tensor->layout))
        tk_error(report, "tensor.row_count", tk_at_tensor(tensor->name),
                 "%s has %" PRIu64 " rows, but %s interleaves them %u at a time. Repack the "
                 "original again.",
                 tensor->name, tensor->dims[1], tensor->layout->name, tensor->layout->rows);
}

static void check_overlaps(tk_tensor *const *sorted, size_t count, tk_report *report)
{
    const tk_tensor *furthest = NULL;
    uint64_t end = 0;
    for (size_t i = 0; i < count; i++) {
        const tk_tensor *tensor = sorted[i];
        if (furthest && tensor->size > 0 && tensor->position < end)
            tk_error(report, "tensor.overlap", tk_in_tensor(tensor->name, "byte", tensor->position),
                     "%s overlaps %s by %" PRIu64 " bytes, so an offset, a shape or a type in the "
                     "table is wrong. Download the file again, or get another edition.",
                     tensor->name, furthest->name, tk_min(end - tensor->position, tensor->size));
        if (tensor->position + tensor->size > end) {
            end = tensor->position + tensor->size;
            furthest = tensor;
        }
    }
}

static void report_truncation(const tk_shard *shard, const tk_tensor *first, tk_report *report)
{
    const char *path = tk_file_path(shard->file);
    tk_part_name part;
    bool join = tk_parse_part_name(path, &part);
    uint64_t size = tk_file_size(shard->file), expected = tk_shard_expected_size(shard);
    tk_error(report, join ? "file.byte_split" : "file.truncated",
             tk_in_tensor(first->name, "byte", size),
             "%s is %s: it has %" PRIu64 " of %" PRIu64 " bytes, so %" PRIu64 " (%s) are missing, "
             "starting in %s. %s",
             path, join ? "the first part of a file that was cut by bytes" : "truncated", size,
             expected, expected - size, tk_size_label(expected - size).text, first->name,
             join ? "Download all the parts and join them." : "Resume or repeat the download.");
    if (join)
        tk_offer_join(report, &part);
}

static void check_length(const tk_shard *shard, tk_tensor *const *sorted, tk_report *report)
{
    for (size_t i = 0; i < shard->header->tensor_count && tk_file_size_is_final(shard->file); i++) {
        if (sorted[i]->position + sorted[i]->size > tk_file_size(shard->file)) {
            report_truncation(shard, sorted[i], report);
            return;
        }
    }
    if (tk_file_gzip_ends_early(shard->file))
        tk_warning(report, "gzip.truncated", tk_nowhere(),
                   "The gzip data of %s ends early, so its checksum was not checked. Resume or "
                   "repeat the download.",
                   tk_file_path(shard->file));
}

static void check_shard(const tk_shard *shard, tk_report *report)
{
    size_t count = shard->header->tensor_count;
    tk_tensor **sorted = tk_tensors_by_offset(shard, report);
    if (!sorted)
        return;
    for (size_t i = 0; i < count; i++)
        check_shape(sorted[i], report);
    check_overlaps(sorted, count, report);
    check_length(shard, sorted, report);
    free(sorted);
}

/* Whether a tensor starts beyond the end of its file, which no meaning of id 42 explains. */
static bool is_surely_cut(const tk_header *header)
{
    for (const tk_tensor *t = header->tensors; t < header->tensors + header->tensor_count; t++)
        if (tk_file_size_is_final(t->file) && t->position > tk_file_size(t->file))
            return true;
    return false;
}

bool tk_model_check_data(const tk_model *model, tk_report *report)
{
    if (model->id42_is_ambiguous && !is_surely_cut(model->header))
        return TK_FAIL(report, "type.id42_ambiguous", tk_nowhere(),
                       "Type id 42 has three meanings, and the evidence in %s is ambiguous." TK_CURE
                       "Say which it has: --id42 q2_0 (mainline, group 64), --id42 legacy (Prism, "
                       "group 128) or --id42 oxibonsai (group 128, scale last).",
                       tk_file_path(model->shards[0].file));
    tk_report *found = tk_report_begin(report);
    for (size_t i = 0; found && i < model->shard_count; i++)
        check_shard(&model->shards[i], found);
    return tk_report_end(report, found);
}
