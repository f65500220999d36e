/* Recognizing a checkpoint, and running the stages that checkpoint.h describes. */
#include "formats/checkpoint/open.h"

#include "core/bytes.h"
#include "core/system/system.h"
#include "core/text/textfile.h"
#include "formats/card.h"
#include "formats/checkpoint/checkpoint.h"
#include "gguf/names.h"
#include "gguf/paths.h"
#include "hadamard/rotation.h"

#include <limits.h>

enum { MXFP4_MOE_FILE_TYPE = 38 };

static bool is_config(const char *name)
{
    return strcmp(name, TK_CONFIG_FILE) == 0 || strcmp(name, TK_ADAPTER_CONFIG_FILE) == 0;
}

static bool is_weights(const char *name)
{
    return tk_ends_with(name, ".safetensors") || tk_ends_with(name, ".safetensors.index.json");
}

typedef struct contents {
    bool config, weights, whole_weights, gguf;
} contents;

static contents look_in(const char *folder, tk_report *report)
{
    tk_arena arena = {0};
    const char **paths = folder ? tk_folder_list(&arena, folder, tk_report_quiet(report)) : NULL;
    contents found = {.gguf = paths && tk_lists_a_model(paths)};
    for (; paths && *paths; paths++) {
        const char *name = tk_path_name(*paths);
        found.config |= is_config(name);
        found.weights |= is_weights(name) || tk_is_pickle(name);
        found.whole_weights |= is_weights(name) && !tk_is_adapter_file(name);
    }
    tk_arena_free(&arena);
    return found;
}

bool tk_is_checkpoint(const char *path, tk_report *report)
{
    if (strcmp(path, "-") != 0 && tk_path_is_folder(path)) {
        contents found = look_in(path, report);
        return found.gguf ? found.config && found.weights : found.config || found.weights;
    }
    if (!(is_config(tk_path_name(path)) || is_weights(tk_path_name(path))) || !tk_path_exists(path))
        return false;
    tk_arena arena = {0};
    bool has_config = look_in(tk_path_folder(&arena, path, report), report).config;
    tk_arena_free(&arena);
    return has_config;
}

static const char *folder_of(tk_arena *arena, const char *path, tk_report *report)
{
    return (tk_path_is_folder(path) ? tk_path_trim : tk_path_folder)(arena, path, report);
}

/* As with a GGUF file, the shard's header owns the keys and tensors, and the model's header is a
 * shallow copy of it. */
static bool fill_model(tk_checkpoint *c, tk_model *model, tk_checkpoint_filler *fill,
                       const void *context)
{
    tk_shard *shard = model->shards;
    model->shard_count = 1;
    if (!(shard->file = c->folder = tk_file_for_folder(c->path, c->report)) ||
        !(shard->header = c->header = tk_header_new(c->report)))
        return false;
    c->lasting = tk_header_arena(c->header);
    c->header->shell_path = tk_file_shell_path(c->folder);
    if (!(model->format = fill(c, context)) ||
        !(model->header = tk_header_copy(c->header, c->report)))
        return false;
    model->ties_ends = json_is_true(tk_json_get(c->config, "tie_word_embeddings"));
    c->header->tensor_count = 0;
    shard->header_size = shard->data_position = tk_file_size(c->folder);
    shard->alignment = TK_DEFAULT_ALIGNMENT;
    return true;
}

tk_model *tk_checkpoint_read(const char *path, bool header_only, tk_checkpoint_filler *fill,
                             const void *context, tk_report *report)
{
    tk_checkpoint c = {.header_only = header_only, report};
    if (is_weights(tk_path_name(path)) && !tk_path_is_folder(path))
        c.weights_file = tk_path_name(path);
    tk_model *model = tk_alloc(1, sizeof *model, report);
    bool ok = model && (model->shards = tk_alloc(1, sizeof *model->shards, report)) &&
              (c.path = folder_of(&c.scratch, path, report)) &&
              fill_model(&c, model, fill, context);
    tk_rotation_free(c.rotation);
    json_decref(c.trees);
    tk_index_free(&c.names);
    tk_buffer_free(&c.arrays);
    tk_arena_free(&c.scratch);
    if (ok)
        return model;
    tk_model_close(model);
    return NULL;
}

/* general.name is the folder's name or, in the hub's cache, the NAME of
 * models--OWNER--NAME/snapshots/COMMIT. */
static bool set_name(tk_checkpoint *c)
{
    const char *name = tk_path_name(c->path), *repository = strstr(c->path, "models--");
    const char *end = repository ? strstr(repository, "/snapshots/") : NULL;
    if (end)
        name = repository;
    for (const char *dashes; end && (dashes = strstr(name, "--")) && dashes < end;)
        name = dashes + 2;
    tk_label label = tk_label_format("%.*s", end ? (int)(end - name) : INT_MAX, name);
    return !label.text[strspn(label.text, ".")] || !tk_is_utf8(label.text) ||
           tk_header_set_text(c->header, "general.name", label.text, c->report);
}

/* The card is no part of the model, so it is not among the folder's files. */
static bool read_card(tk_checkpoint *c)
{
    const char *path = tk_arena_format(&c->scratch, c->report, "%s/" TK_CARD_FILE, c->path);
    tk_status status;
    return path && (tk_path_status(path, &status) != 0 || status.kind != TK_NODE_FILE ||
                    tk_import_card(c->header, path, c->report));
}

/* general.file_type follows the type that holds the most weights of matrices. */
static bool label_types(tk_checkpoint *c)
{
    uint64_t weights[TK_TYPE_COUNT] = {0};
    tk_type most = TK_F32;
    bool is_quantized = false;
    for (const tk_tensor *t = c->header->tensors; t < c->header->tensors + c->header->tensor_count;
         t++) {
        weights[t->type] += t->rank > 1 ? t->count : 0;
        most = weights[t->type] > weights[most] ? t->type : most;
        is_quantized |= !tk_type_is_float(t->type);
    }
    int label =
        most == TK_MXFP4
            ? MXFP4_MOE_FILE_TYPE
            : tk_type_about(most == TK_I2_S ? TK_Q1_0 : most)->file_type; /* I2_S uses its number */
    return tk_header_set_number(c->header, TK_KEY_FILE_TYPE, TK_VALUE_U32, (uint64_t)label,
                                c->report) &&
           (!is_quantized ||
            tk_header_set_number(c->header, TK_KEY_QUANTIZATION_VERSION, TK_VALUE_U32,
                                 TK_QUANTIZATION_VERSION, c->report));
}

static bool read_language_model(tk_checkpoint *c)
{
    return tk_checkpoint_list_mtp(c) && tk_checkpoint_set_parameters(c) &&
           tk_checkpoint_read_pooling(c) && tk_checkpoint_read_rotation(c) &&
           tk_checkpoint_add_tensors(c) && tk_checkpoint_declare_rotation(c) &&
           tk_checkpoint_check_taken(c) && tk_checkpoint_name_unread(c) && label_types(c) &&
           tk_checkpoint_read_vocabulary(c, NULL);
}

static const char *fill_checkpoint(tk_checkpoint *c, const void *context)
{
    static const char *const formats[] = {
        [TK_UNPACKED] = "Hugging Face checkpoint",
        [TK_AFFINE] = "MLX pack",
        [TK_BITNET_DIVIDING] = "BitNet checkpoint",
        [TK_BITNET_MULTIPLYING] = "BitNet checkpoint",
        [TK_BITNET_MASTERS] = "BitNet checkpoint",
        [TK_FP8] = "FP8 checkpoint",
        [TK_COMPRESSED] = "compressed-tensors checkpoint",
        [TK_GPTQ] = "GPTQ checkpoint",
        [TK_GPTQ_V2] = "GPTQ checkpoint",
        [TK_AWQ] = "AWQ checkpoint",
        [TK_MX] = "MXFP4 checkpoint",
    };
    c->is_projector = ((const tk_open_options *)context)->projector;
    bool has_model = tk_checkpoint_has(c, TK_CONFIG_FILE) &&
                     (c->weights_file ? !tk_is_adapter_file(c->weights_file)
                                      : look_in(c->path, c->report).whole_weights);
    if (!has_model && tk_checkpoint_has(c, TK_ADAPTER_CONFIG_FILE)) {
        tk_error(c->report, "checkpoint.adapter", tk_nowhere(),
                 "%s is an adapter, which has a meaning only beside its base model." TK_CURE
                 "To convert it, give gguf-quantize --base BASE; to merge or check it, name the "
                 "base and give --lora.",
                 c->path);
        return NULL;
    }
    bool ok = tk_checkpoint_read_config(c) && set_name(c) && read_card(c) &&
              tk_checkpoint_list_weights(c, TK_MODEL_STEM) && tk_checkpoint_read_scheme(c) &&
              (c->is_projector
                   ? tk_checkpoint_read_tower(c) && tk_checkpoint_check_taken(c) && label_types(c)
                   : read_language_model(c));
    return ok ? formats[c->scheme] : NULL;
}

tk_model *tk_checkpoint_open(const char *path, const tk_open_options *options, tk_report *report)
{
    return tk_checkpoint_read(path, options->header_only, fill_checkpoint, options, report);
}
