/* The folder of an exported checkpoint, and the small files in it. Those are written before the
 * weights, so that a model that they cannot describe is refused early. */
#include "convert/export/checkpoint/exporter.h"

#include "core/bytes.h"
#include "core/system/system.h"
#include "core/text/textfile.h"
#include "formats/card.h"

#include <assert.h>
#include <string.h>

#define INDEX_FILE "model.safetensors.index.json"

/* Whether an export wrote this safetensors file. Its metadata, which comes first, then names
 * ternkit as the producer; a library that saves the weights again drops that. */
static bool is_marked(const char *path, tk_report *report)
{
    char start[256] = {0};
    tk_file *file = tk_file_open(path, report);
    bool ok =
        file && tk_file_read(file, 0, start, tk_min(tk_file_size(file), sizeof start - 1), report);
    tk_file_close(file);
    return ok && strstr(start + sizeof(uint64_t), "\"" TK_PRODUCER_KEY "\":\"" TK_PRODUCER "\"");
}

static bool is_bare_card(const char *path, tk_report *report)
{
    tk_arena arena = {0};
    const char *text = tk_read_text(&arena, path, NULL, tk_report_quiet(report));
    bool is_bare = text && tk_is_bare_card(text);
    tk_arena_free(&arena);
    return is_bare;
}

/* Weights and a card may go only if an export wrote them, and another file only if it is written
 * anew. */
static bool may_replace(void *context, const char *path, tk_report *report)
{
    const tk_folder_export *e = context;
    const char *name = tk_path_name(path);
    if (tk_path_is_folder(path))
        return false;
    if (tk_ends_with(name, ".safetensors"))
        return tk_is_weights_of(name, TK_MODEL_STEM) && is_marked(path, report);
    if (strcmp(name, TK_CARD_FILE) == 0)
        return is_bare_card(path, report);
    for (size_t i = 0; i < e->saved_count; i++)
        if (strcmp(name, e->saved[i]) == 0)
            return true;
    return strcmp(name, INDEX_FILE) == 0;
}

static bool save(tk_folder_export *e, const char *name, const void *bytes, size_t size)
{
    const char *path = tk_staging_file(&e->staging, name, e->report);
    assert(e->saved_count < TK_COUNT(e->saved));
    e->saved[e->saved_count++] = name;
    return path && (!e->staging.exists ||
                    tk_output_save(path, bytes, size, &e->staging.options, e->report));
}

/* Takes over the tree, and reports a NULL one as a lack of memory. */
static bool save_json(tk_folder_export *e, const char *name, json_t *tree)
{
    tk_buffer text = {0};
    bool ok = tk_json_append(&text, tree, e->report) &&
              tk_buffer_append(&text, "\n", 1, e->report) && save(e, name, text.data, text.size);
    tk_buffer_free(&text);
    return ok;
}

static bool save_tokenizer(tk_folder_export *e)
{
    const tk_value *template = tk_header_get(e->planned, TK_KEY_CHAT_TEMPLATE);
    if (e->options.omits_tokenizer || tk_tokenizer_of(e->planned) == TK_TOKENIZER_NONE)
        return true;
    tk_buffer text = {0};
    bool ok = tk_describe_tokenizer(e->planned, &text, e->report) &&
              save(e, TK_TOKENIZER_FILE, text.data, text.size);
    text.size = 0;
    if (ok && tk_tokenizer_of(e->planned) == TK_TOKENIZER_SENTENCEPIECE)
        ok = tk_describe_pieces(e->planned, &text, e->report) &&
             save(e, TK_PIECES_FILE, text.data, text.size);
    tk_buffer_free(&text);
    return ok &&
           save_json(e, TK_TOKENIZER_CONFIG_FILE,
                     tk_describe_special_tokens(e->planned, e->report)) &&
           save_json(e, TK_GENERATION_FILE, tk_describe_generation(e->planned)) &&
           (!template || template->type != TK_VALUE_STRING || tk_has_named_templates(e->planned) ||
            save(e, TK_TEMPLATE_FILE, template->data, template->size));
}

static bool save_card(tk_folder_export *e)
{
    tk_buffer text = {0};
    bool ok = tk_describe_card(e->planned, &text, e->report) &&
              (text.size == 0 || save(e, TK_CARD_FILE, text.data, text.size));
    tk_buffer_free(&text);
    return ok;
}

static const char *usual_dtype(const tk_header *header)
{
    uint64_t weights[TK_TYPE_COUNT] = {0};
    for (const tk_tensor *t = header->tensors; t < header->tensors + header->tensor_count; t++)
        weights[tk_type_is_float(t->type) ? t->type : TK_F16] += t->count;
    return weights[TK_F32] > tk_max(weights[TK_F16], weights[TK_BF16]) ? "float32"
           : weights[TK_BF16] > weights[TK_F16]                        ? "bfloat16"
                                                                       : "float16";
}

static bool save_config(tk_folder_export *e)
{
    json_t *config;
    bool ok = tk_describe_model(&e->model, &e->rope, &config, e->report);
    tk_json_put(&config, "dtype", json_string(usual_dtype(e->planned)));
    if (ok && (!e->options.for_mlx || tk_describe_for_mlx(e, &config)))
        return save_json(e, TK_CONFIG_FILE, config);
    json_decref(config);
    return false;
}

static bool save_index(tk_folder_export *e)
{
    json_t *places = json_object();
    json_int_t size = 0;
    for (const tk_archive *f = e->archives; f < e->archives + e->plan->shard_count; f++) {
        json_t *file = json_string(tk_path_name(f->path));
        for (const tk_array *a = f->arrays; a < f->arrays + f->array_count; a++) {
            tk_json_put(&places, a->name, json_incref(file));
            size += (json_int_t)a->size;
        }
        json_decref(file);
    }
    return save_json(e, INDEX_FILE,
                     json_pack("{s{sI}so}", "metadata", "total_size", size, "weight_map", places));
}

/* Changes the plan's paths from those in the hidden folder to the final ones. */
static bool name_results(tk_folder_export *e)
{
    for (const char **path = e->plan->paths; path < e->plan->paths + e->plan->shard_count; path++)
        if (!(*path = tk_arena_format(e->arena, e->report, "%s/%s", e->staging.path,
                                      *path + strlen(e->staging.hidden) + 1)))
            return false;
    return true;
}

bool tk_export_checkpoint(tk_plan *plan, const char *folder, const tk_checkpoint_options *options,
                          const tk_write_options *writing, tk_work *work, tk_report *report)
{
    static const tk_write_options defaults = {0};
    writing = writing ? writing : &defaults;
    tk_output_options output = {writing->replace, writing->no_sync, plan->inputs.data,
                                plan->inputs.size / sizeof(char *)};
    tk_folder_export e = {plan, options ? *options : (tk_checkpoint_options){0}, report,
                          &plan->arena, .staging = {output, may_replace, &e}};
    bool ok = tk_staging_prepare(&e.staging, folder, report) && tk_choose_for_folder(&e) &&
              (writing->dry_run || tk_staging_create(&e.staging, report)) && save_config(&e) &&
              save_tokenizer(&e) && save_card(&e) && tk_staging_check(&e.staging, report) &&
              tk_write_folder_weights(&e, writing, work) &&
              (plan->shard_count == 1 || save_index(&e)) && name_results(&e) &&
              (writing->dry_run || tk_staging_commit(&e.staging, report));
    tk_staging_close(&e.staging);
    tk_header_free(e.planned);
    return ok;
}
