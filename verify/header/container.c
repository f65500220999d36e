/* What llama.cpp insists on in a GGUF file, beyond its being readable. */
#include "verify/rules.h"

#include "core/bytes.h"
#include "core/report/commands.h"
#include "gguf/names.h"
#include "gguf/writer.h"

#include <inttypes.h>

enum { RUNTIME_MAX_RANK = 4, RUNTIME_MAX_NAME = 63 };

static bool is_usable_alignment(const tk_value *value)
{
    return !value || (value->type == TK_VALUE_U32 && tk_is_power_of_two(tk_load32(value->data)));
}

/* ggml asserts that a mapped buffer starts at a multiple of 32. */
static void check_mappable(const tk_header *header, tk_report *report)
{
    uint64_t alignment = tk_header_alignment(header);
    if (alignment >= TK_DEFAULT_ALIGNMENT || header->tensor_count == 0)
        return;
    bool is_lucky = tk_round_up(tk_header_size(header), alignment) % TK_DEFAULT_ALIGNMENT == 0;
    (is_lucky ? tk_warning : tk_error)(
        report, "key.alignment", tk_at_key(TK_KEY_ALIGNMENT),
        TK_KEY_ALIGNMENT " is %" PRIu64
                         ", and llama.cpp aborts when it maps data that does not start at a "
                         "multiple of 32%s. Rewrite the file with the default alignment.",
        alignment, is_lucky ? ", as this does only by chance" : "");
    tk_offer(report, header->shell_path, TK_DO_REMOVE, TK_KEY_ALIGNMENT, NULL);
}

void tk_check_alignment(const tk_header *header, tk_report *report)
{
    const tk_value *value = tk_header_get(header, TK_KEY_ALIGNMENT);
    if (is_usable_alignment(value)) {
        check_mappable(header, report);
        return;
    }
    uint64_t number = 0;
    tk_value_uint(value, &number);
    tk_error(report, "key.alignment", tk_at_key(TK_KEY_ALIGNMENT),
             TK_KEY_ALIGNMENT " is the %s %" PRIu64
                              ", and runtimes take only a u32 that is a power of two. Rewrite the "
                              "file with the default alignment.",
             tk_value_type_label(value).text, number);
    tk_offer(report, header->shell_path, TK_DO_REMOVE, TK_KEY_ALIGNMENT, NULL);
}

void tk_check_table(const tk_header *header, tk_report *report)
{
    for (size_t i = 0; i < header->tensor_count; i++) {
        const tk_tensor *tensor = &header->tensors[i];
        const tk_place place = tk_at_tensor(tensor->name);
        if (tk_header_tensor(header, tensor->name) != tensor)
            tk_error(report, "tensor.repeated", place,
                     "The tensor %s is there twice, so runtimes refuse the file. Its writer is at "
                     "fault: get another edition of the model.",
                     tensor->name);
        if (strlen(tensor->name) > RUNTIME_MAX_NAME)
            tk_error(report, "tensor.name_length", place,
                     "The name %s has %zu bytes, and llama.cpp takes at most %d." TK_CURE
                     "Drop the tensor with gguf-edit, or get another edition of the model.",
                     tensor->name, strlen(tensor->name), RUNTIME_MAX_NAME);
        if (tensor->rank > RUNTIME_MAX_RANK)
            tk_error(report, "tensor.rank", place,
                     "%s has %" PRIu32 " dimensions, and llama.cpp takes at most %d." TK_CURE
                     "Drop the tensor with gguf-edit, or get another edition of the model.",
                     tensor->name, tensor->rank, RUNTIME_MAX_RANK);
    }
}

static void check_end(const tk_shard *shard, tk_report *report)
{
    const char *path = tk_file_path(shard->file);
    uint64_t size = tk_file_size(shard->file), expected = tk_shard_expected_size(shard);
    if (size <= expected || !tk_file_size_is_final(shard->file))
        return;
    tk_warning(report, "file.trailing_bytes", tk_at_byte(expected),
               "%s has %" PRIu64
               " bytes after its last tensor%s. Runtimes ignore them, but a download that was "
               "resumed wrongly looks like this: compare its checksum, or rewrite it without them.",
               path, size - expected,
               tk_shard_runs_into_another(shard, report) ? ", and they start another GGUF file"
                                                         : "");
    tk_offer(report, shard->header->shell_path, TK_DO_COPY, NULL, NULL);
}

/* The data has another alignment than the header declares. A key that is unusable in itself has
 * been reported by tk_check_alignment. */
static void report_lost_alignment(const tk_shard *shard, tk_report *report)
{
    const tk_header *header = shard->header;
    const tk_value *key = tk_header_get(header, TK_KEY_ALIGNMENT);
    if (!is_usable_alignment(key))
        return;
    bool is_wide = shard->alignment >= TK_DEFAULT_ALIGNMENT;
    tk_error(report, "key.alignment", tk_at_key(TK_KEY_ALIGNMENT),
             "The data of %s is aligned to %" PRIu64 " bytes, but " TK_KEY_ALIGNMENT
             " %s, and runtimes look for it in the wrong place. %s.",
             tk_file_path(shard->file), shard->alignment,
             key ? tk_label_format("says %s", tk_number_label(key).text).text : "does not say so",
             is_wide ? "Set that key" : "Rewrite the file");
    if (is_wide)
        tk_offer_u32(report, header, TK_KEY_ALIGNMENT, shard->alignment);
    else
        tk_offer(report, header->shell_path, TK_DO_COPY, NULL, NULL);
}

static void check_start(const tk_shard *shard, tk_report *report)
{
    uint64_t start = tk_round_up(shard->header_size, shard->alignment);
    if (shard->data_position == start)
        return;
    tk_error(
        report, "header.padded_twice", tk_at_byte(start),
        "The header of %s was padded twice, so runtimes load it, take every tensor from %" PRIu64
        " bytes too early, and compute nonsense. Rewrite the file.",
        tk_file_path(shard->file), shard->alignment);
    tk_offer(report, shard->header->shell_path, TK_DO_COPY, NULL, NULL);
}

/* Each offset must be the padded sum of the sizes before it. */
void tk_check_placement(const tk_shard *shard, tk_report *report)
{
    const tk_header *header = shard->header;
    uint64_t expected = 0, alignment = tk_header_alignment(header);
    if (shard->alignment != alignment) {
        report_lost_alignment(shard, report);
        return;
    }
    check_start(shard, report);
    for (size_t i = 0; i < header->tensor_count; i++) {
        const tk_tensor *tensor = &header->tensors[i];
        if (tensor->offset != expected) {
            tk_error(report, "tensor.misplaced",
                     tk_in_tensor(tensor->name, "byte", tensor->position),
                     "%s is at offset %" PRIu64 ", but llama.cpp insists on %" PRIu64
                     ", right after %s. If the offsets are true, rewriting the file puts it there.",
                     tensor->name, tensor->offset, expected, i ? tensor[-1].name : "the header");
            tk_offer(report, header->shell_path, TK_DO_COPY, NULL, NULL);
        }
        expected = tk_round_up(tensor->offset + tensor->size, alignment);
    }
    check_end(shard, report);
}

/* Notes a byte order or a compression that ternkit reads and runtimes do not. */
void tk_check_wrapping(const tk_model *model, tk_report *report)
{
    const tk_shard *shard = &model->shards[0];
    if (shard->big_endian) {
        tk_note(report, "file.big_endian", tk_nowhere(),
                "%s is big-endian, so it runs only on such a machine. Any rewrite makes it "
                "little-endian.",
                tk_file_path(shard->file));
        tk_offer(report, model->header->shell_path, TK_DO_COPY, NULL, NULL);
    }
    if (tk_file_is_gzip(shard->file)) {
        tk_note(report, "file.gzip", tk_nowhere(),
                "%s is compressed with gzip, which runtimes do not read. Unpack it to run it.",
                tk_file_path(shard->file));
        if (!tk_file_gzip_ends_early(shard->file) && !tk_report_find(report, "file.truncated"))
            tk_offer(report, model->header->shell_path, TK_DO_COPY, NULL, NULL);
    }
}
