/* The modules that sentence-transformers runs after the model, to make an embedding. */
#include "formats/checkpoint/config/settings.h"

#include "core/bytes.h"

#define MODULES_FILE "modules.json"

static bool refuse(const tk_checkpoint *c, const char *what)
{
    return TK_FAIL(c->report, "checkpoint.unsupported", tk_at_key(MODULES_FILE),
                   "%s/" MODULES_FILE
                   " calls for %.100s, which a GGUF file of this architecture cannot hold, so its "
                   "embeddings would be others. Run it with sentence-transformers.",
                   c->path, what);
}

/* Older files have a flag for each mode, and newer ones its name. */
static bool set_pooling(tk_checkpoint *c, const char *folder)
{
    static const struct {
        const char *name, *flag;
        unsigned number; /* llama.cpp's llama_pooling_type */
    } modes[] = {
        {"mean", "pooling_mode_mean_tokens", 1},
        {"cls", "pooling_mode_cls_token", 2},
        {"lasttoken", "pooling_mode_lasttoken", 3},
    };
    if (!folder || strpbrk(folder, "./\\:"))
        return refuse(c, "a module outside the folder");
    tk_label file = tk_label_format("%s/" TK_CONFIG_FILE, folder);
    json_t *settings = tk_checkpoint_json(c, file.text, true), *value;
    const char *name;
    size_t chosen = 0, count = 0;
    json_object_foreach(settings, name, value)
    {
        count +=
            tk_starts_with(name, "pooling_mode") && (json_is_true(value) || json_is_string(value));
    }
    for (size_t i = 0; i < TK_COUNT(modes); i++)
        if (tk_json_is_text(tk_json_get(settings, "pooling_mode"), modes[i].name) ||
            json_is_true(tk_json_get(settings, modes[i].flag)))
            chosen = modes[i].number;
    return settings &&
           (chosen && count == 1
                ? tk_set_size(c, TK_PARAMETER_POOLING, chosen)
                : refuse(c, "other pooling than the mean, the first token or the last"));
}

static bool read_module(tk_checkpoint *c, const json_t *module)
{
    const json_t *given = tk_json_get(module, "type");
    const char *type = json_is_string(given) ? json_string_value(given) : "a module with no type";
    if (tk_ends_with(type, ".Pooling"))
        return set_pooling(c, json_string_value(tk_json_get(module, "path")));
    return tk_ends_with(type, ".Transformer") || tk_ends_with(type, ".Normalize") ||
           refuse(c, type);
}

bool tk_checkpoint_read_pooling(tk_checkpoint *c)
{
    tk_json_walk walk;
    if (!tk_checkpoint_has(c, MODULES_FILE))
        return true;
    bool ok = tk_checkpoint_walk(c, MODULES_FILE, &walk) && tk_json_enter(&walk, '[');
    while (ok && tk_json_next_item(&walk)) {
        const json_t *module = tk_checkpoint_keep(c, tk_json_take(&walk));
        ok = module && read_module(c, module);
    }
    return ok && tk_json_finish(&walk);
}
