/* The digests of a model and of a file, made from spans.c and weights_digest.c. */
#include "verify/digest/hashing.h"

#include <inttypes.h>
#include <stdlib.h>

const char *tk_digest_name(tk_digest_kind kind)
{
    static const char *const names[TK_DIGEST_KINDS] = {
        [TK_DIGEST_XXH64] = "xxh64",      [TK_DIGEST_SHA1] = "sha1",
        [TK_DIGEST_SHA256] = "sha256",    [TK_DIGEST_UUID] = "uuid",
        [TK_DIGEST_WEIGHTS] = "weights1",
    };
    return names[kind];
}

static bool allocate_if_chosen(tk_digest **digests, bool chosen, size_t count, tk_report *report)
{
    if (chosen)
        *digests = tk_alloc(count, sizeof **digests, report);
    return *digests || !chosen;
}

static tk_span span_of(const tk_tensor *tensor, tk_report *report)
{
    if (tensor->type == TK_UNKNOWN)
        tk_warning(report, "digest.unknown_size", tk_at_tensor(tensor->name),
                   "%s has type %" PRIu32 ", of unknown size, so its digest includes the padding "
                   "after it." TK_CURE "Compare it only with digests that gguf-hash made.",
                   tensor->name, tensor->id);
    return (tk_span){tensor->file, tensor->position, tensor->size};
}

/* llama-gguf-hash knows nothing of split models, so each shard is hashed as a file of its own. */
static bool hash_shards(const tk_model *model, const tk_digests *digests, tk_work *work,
                        tk_report *report)
{
    tk_span *spans = tk_alloc(model->header->tensor_count, sizeof *spans, report);
    bool ok = spans != NULL;
    for (size_t shard = 0, first = 0; ok && shard < model->shard_count; shard++) {
        const tk_header *header = model->shards[shard].header;
        for (size_t i = 0; i < header->tensor_count; i++)
            spans[i] = span_of(&header->tensors[i], report);
        tk_span_digests out;
        for (tk_digest_kind kind = 0; kind < TK_DIGEST_KINDS; kind++) {
            out.whole[kind] = digests->whole[kind] ? digests->whole[kind] + shard : NULL;
            out.each[kind] = digests->tensors[kind] ? digests->tensors[kind] + first : NULL;
        }
        ok = tk_hash_spans(spans, header->tensor_count, &out, work, report);
        first += header->tensor_count;
    }
    free(spans);
    return ok;
}

bool tk_require_gguf_bytes(const tk_model *model, tk_report *report)
{
    return !model->format ||
           TK_FAIL(report, "usage.not_a_file", tk_nowhere(),
                   "%s is a %s, and such a digest is of the bytes of a GGUF file." TK_CURE
                   "Use gguf-hash --weights, or check its files with sha256sum.",
                   tk_file_path(model->shards[0].file), model->format);
}

tk_digests *tk_digest_model(const tk_model *model, const tk_digest_choice *choice, tk_work *work,
                            tk_report *report)
{
    const tk_header *header = model->header;
    tk_digests *digests =
        tk_model_check_data(model, report) ? tk_alloc(1, sizeof *digests, report) : NULL;
    bool ok = digests != NULL, bytes = false, weights = false;
    for (tk_digest_kind kind = 0; ok && kind < TK_DIGEST_KINDS; kind++) {
        bool is_chosen = choice->whole[kind] || choice->tensors[kind];
        weights |= is_chosen && kind == TK_DIGEST_WEIGHTS;
        bytes |= is_chosen && kind != TK_DIGEST_WEIGHTS;
        ok = allocate_if_chosen(&digests->whole[kind], choice->whole[kind], model->shard_count,
                                report) &&
             allocate_if_chosen(&digests->tensors[kind], choice->tensors[kind],
                                header->tensor_count, report);
    }
    ok = ok && (!bytes || tk_require_gguf_bytes(model, report));
    uint64_t size = 0;
    for (size_t i = 0; i < header->tensor_count; i++)
        size += header->tensors[i].size;
    tk_work_begin(work, "hashing", bytes && weights ? 2 * size : size);

    if (ok && weights)
        ok = tk_hash_weights(header, digests->whole[TK_DIGEST_WEIGHTS],
                             digests->tensors[TK_DIGEST_WEIGHTS], work, report);
    if (ok && (!bytes || hash_shards(model, digests, work, report)) &&
        tk_model_check_unchanged(model, report))
        return digests;
    tk_digests_free(digests);
    return NULL;
}

void tk_digests_free(tk_digests *digests)
{
    for (tk_digest_kind kind = 0; digests && kind < TK_DIGEST_KINDS; kind++) {
        free(digests->whole[kind]);
        free(digests->tensors[kind]);
    }
    free(digests);
}

bool tk_digest_file(const tk_file *file, tk_digest *digest, tk_work *work, tk_report *report)
{
    tk_span all = {file, 0, tk_file_size(file)};
    tk_work_begin(work, "hashing", all.size);
    return tk_hash_spans(&all, 1, &(tk_span_digests){.whole[TK_DIGEST_SHA256] = digest}, work,
                         report) &&
           tk_file_check_unchanged(file, report);
}
