/* What llama.cpp insists on in a GGUF file, beyond its being readable. */
#include "verify/rules.h"

#include "core/advice.h"
#include "core/bytes.h"
#include "gguf/names.h"

#include <inttypes.h>

enum { RUNTIME_MAX_RANK = 4, RUNTIME_MAX_NAME = 63 };

static bool is_usable_alignment(const tk_value *value)
{
    return !value || (value->type == TK_VALUE_U32 && tk_is_power_of_two(tk_load32(value->data)));
}

static void check_alignment(const tk_header *header, tk_report *report)
{
    const tk_value *value = tk_header_get(header, TK_KEY_ALIGNMENT);
    if (is_usable_alignment(value))
        return;
    uint64_t number = 0;
    tk_value_uint(value, &number);
    tk_error(report, "key.alignment", tk_at_key(TK_KEY_ALIGNMENT),
             TK_KEY_ALIGNMENT " is the %s %" PRIu64
                              ", and runtimes take only a u32 that is a power "
                              "of two. Rewrite the file with the default alignment.",
             tk_value_type_label(value).text, number);
    tk_offer(report, header->shell_path, TK_DO_REMOVE, TK_KEY_ALIGNMENT, NULL);
}

void tk_check_key_type(const tk_header *header, const char *key, tk_value_type type,
                       tk_report *report)
{
    const tk_value *value = tk_header_get(header, key);
    if (!value || value->type == type)
        return;
    TK_ERROR_WITH(TK_CURE_SET_AGAIN, report, "key.type", tk_at_key(key),
                  "%s is stored as %s, and llama.cpp refuses any type but %s.", key,
                  tk_value_type_label(value).text, tk_value_type_name(type));
    uint64_t number, shards = 0;
    tk_value_uint(tk_header_get(header, TK_KEY_SPLIT_COUNT), &shards);
    if (shards > 1 && tk_starts_with(key, "split."))
        tk_offer(report, header->shell_path, TK_DO_MERGE, NULL, NULL);
    else if (type != TK_VALUE_STRING && tk_value_uint(value, &number) && number <= UINT32_MAX)
        tk_offer(report, header->shell_path, TK_DO_RETYPE, key, tk_value_type_name(type));
}

void tk_check_keys(const tk_header *header, tk_report *report)
{
    static const struct {
        const char *key;
        tk_value_type type;
    } typed[] = {
        {TK_KEY_ARCHITECTURE, TK_VALUE_STRING}, {"general.name", TK_VALUE_STRING},
        {TK_KEY_FILE_TYPE, TK_VALUE_U32},       {TK_KEY_SPLIT_NO, TK_VALUE_U16},
        {TK_KEY_SPLIT_COUNT, TK_VALUE_U16},     {TK_KEY_SPLIT_TENSORS, TK_VALUE_I32},
    };
    for (size_t i = 0; i < TK_COUNT(typed); i++)
        tk_check_key_type(header, typed[i].key, typed[i].type, report);
    for (const tk_key *key = header->keys; key < header->keys + header->key_count; key++) {
        if (tk_header_get(header, key->name) != &key->value)
            TK_ERROR_WITH(TK_CURE_SET_ONCE, report, "key.repeated", tk_at_key(key->name),
                          "The key %s is there twice, so runtimes refuse the file.", key->name);
        if (tk_value_is_array_of(&key->value, TK_VALUE_ARRAY)) {
            TK_ERROR_WITH(TK_CURE_REMOVE_KEY, report, "key.nested_array", tk_at_key(key->name),
                          "%s is an array of arrays, which GGUF allows but llama.cpp refuses.",
                          key->name);
            tk_offer(report, header->shell_path, TK_DO_REMOVE, key->name, NULL);
        }
    }
    check_alignment(header, report);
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
            TK_ERROR_WITH(TK_CURE_DROP_OR_EDITION, report, "tensor.name_length", place,
                          "The name %s has %zu bytes, and llama.cpp takes at most %d.",
                          tensor->name, strlen(tensor->name), RUNTIME_MAX_NAME);
        if (tensor->rank > RUNTIME_MAX_RANK)
            TK_ERROR_WITH(TK_CURE_DROP_OR_EDITION, report, "tensor.rank", place,
                          "%s has %" PRIu32 " dimensions, and llama.cpp takes at most %d.",
                          tensor->name, tensor->rank, RUNTIME_MAX_RANK);
    }
}

static void suggest_rewrite(const tk_header *header, tk_report *report)
{
    tk_offer(report, header->shell_path, TK_DO_COPY, NULL, NULL);
}

static void check_end(const tk_shard *shard, tk_report *report)
{
    const char *path = tk_file_path(shard->file);
    uint64_t size = tk_file_size(shard->file), expected = tk_shard_expected_size(shard);
    if (size <= expected || !tk_file_size_is_final(shard->file))
        return;
    tk_warning(report, "file.trailing_bytes", tk_at_byte(expected),
               "%s has %" PRIu64 " bytes after its last tensor%s. Runtimes ignore them, but a "
               "download that was resumed wrongly looks like this: compare its checksum, or "
               "rewrite it without them.",
               path, size - expected,
               tk_shard_runs_into_another(shard, report) ? ", and they start another GGUF file"
                                                         : "");
    suggest_rewrite(shard->header, report);
}

/* An unusable key has a finding already. */
static void report_lost_alignment(const tk_shard *shard, tk_report *report)
{
    if (!is_usable_alignment(tk_header_get(shard->header, TK_KEY_ALIGNMENT)))
        return;
    tk_error(report, "key.alignment", tk_at_key(TK_KEY_ALIGNMENT),
             "The data of %s is aligned to %" PRIu64 " bytes, but " TK_KEY_ALIGNMENT
             " does not say so, and runtimes look for it in the wrong place. Set that key.",
             tk_file_path(shard->file), shard->alignment);
    tk_offer(report, shard->header->shell_path, TK_DO_SET, TK_KEY_ALIGNMENT,
             tk_label_format("u32:%" PRIu64, shard->alignment).text);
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
    for (size_t i = 0; i < header->tensor_count; i++) {
        const tk_tensor *tensor = &header->tensors[i];
        if (tensor->offset != expected) {
            tk_error(
                report, "tensor.misplaced", tk_in_tensor(tensor->name, "byte", tensor->position),
                "%s is at offset %" PRIu64 ", but llama.cpp insists on %" PRIu64 ", right after "
                "%s. If the offsets are true, rewriting the file puts it there.",
                tensor->name, tensor->offset, expected, i ? tensor[-1].name : "the header");
            suggest_rewrite(header, report);
        }
        expected = tk_round_up(tensor->offset + tensor->size, alignment);
    }
    check_end(shard, report);
}

void tk_check_wrapping(const tk_model *model, tk_report *report)
{
    const tk_shard *shard = &model->shards[0];
    if (shard->big_endian) {
        tk_note(report, "file.big_endian", tk_nowhere(),
                "%s is big-endian, so it runs only on such a machine. Any rewrite makes it "
                "little-endian.",
                tk_file_path(shard->file));
        suggest_rewrite(model->header, report);
    }
    if (tk_file_is_gzip(shard->file)) {
        tk_note(report, "file.gzip", tk_nowhere(),
                "%s is compressed with gzip, which runtimes do not read. Unpack it to run it.",
                tk_file_path(shard->file));
        if (!tk_file_gzip_ends_early(shard->file) && !tk_report_find(report, "file.truncated"))
            suggest_rewrite(model->header, report);
    }
}
