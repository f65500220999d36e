/* gguf-diff: compares two models, and ends with a line that says whether they are the same. */
#include "cli/gguf-diff/views.h"
#include "cli/output/json.h"
#include "cli/output/print.h"

#include <string.h>

static void describe_side(cli_app *app, const char *label, const char *member,
                          const tk_model *model)
{
    const char *path = tk_file_path(model->shards[0].file);
    size_t count = model->header->tensor_count;
    cli_field(app, label, "%s   %s, %zu tensor%s", path, tk_size_label(tk_model_size(model)).text,
              count, tk_plural(count));
    cli_put_text(app->json, member, path);
}

static void conclude(cli_app *app, const tk_diff *diff)
{
    size_t keys = 0, tensors = 0, labels = 0;
    for (size_t i = 0; i < diff->key_count; i++) {
        const tk_key_diff *key = &diff->keys[i];
        if (key->is_label)
            cli_field(app, labels++ ? "" : "ignored", "%s %s", key->name,
                      cli_change_name(key->change));
        else
            keys++;
    }
    for (size_t i = 0; i < diff->tensor_count; i++)
        tensors += diff->tensors[i].change != TK_CHANGE_NONE;

    cli_put_bool(app->json, "same_weights", diff->same_weights);
    cli_put_bool(app->json, "same_metadata", diff->same_metadata);
    tk_label weights = tk_label_format("%zu of %zu tensors differ%s", tensors, diff->tensor_count,
                                       tensors == 1 ? "s" : "");
    tk_label metadata = tk_label_format("%zu %s", keys, keys == 1 ? "key differs" : "keys differ");
    app->verdict =
        tk_arena_format(&app->arena, app->report, "%s, %s", tensors ? weights.text : "same weights",
                        keys ? metadata.text : "same metadata");
}

static bool run(cli_app *app)
{
    if (strcmp(app->operands[0], "-") == 0 && strcmp(app->operands[1], "-") == 0)
        return cli_misuse(app, "Only one of the models can come from standard input. Save the "
                               "other in a file.");
    const tk_model *a = cli_open(app, app->operands[0]);
    const tk_model *b = a ? cli_open(app, app->operands[1]) : NULL;
    tk_diff *diff = b ? tk_diff_models(a, b, &app->work, app->report) : NULL;
    if (!diff)
        return false;
    describe_side(app, "A", "a", a);
    describe_side(app, "B", "b", b);
    cli_show_key_changes(app, diff);
    cli_show_tensor_changes(app, diff);
    conclude(app, diff);
    bool same = diff->same_weights && diff->same_metadata;
    tk_diff_free(diff);
    return same;
}

const cli_tool cli_this_tool = {
    .name = "gguf-diff",
    .summary = "compare two GGUF models by their values, whatever their packing",
    .usage = "A B",
    .description =
        "Lists the keys and tensors that were added, removed or changed from A to B. For a changed "
        "tensor it counts the levels and scales, or the weights, that differ, and gives the error. "
        "Tensors whose rotations differ are unfolded first.\n"
        "It exits with 0 if values and metadata agree. Types, layout, byte order, tensor order and "
        "sharding do not count, nor do the keys that describe them: general.file_type, "
        "general.quantization_version, general.alignment, oxibonsai.quant_format, split.* and "
        "ternkit.*.",
    .sections = (const cli_section[]){{0}},
    .examples =
        (const cli_example[]){
            {"gguf-diff pack-PQ2_0.gguf pack-PTQ1_0.gguf", "do both hold the same model?"},
            {"gguf-diff pack.gguf community-edit.gguf", "what did they change?"},
            {"gguf-diff model-F16.gguf model-PQ2_0.gguf", "what did each tensor lose?"},
            {0}},
    .least_operands = 2,
    .most_operands = 2,
    .run = run,
};
