#include "core/io/stores.h"

#include "core/bytes.h"
#include "core/report/shell.h"
#include "core/system/system.h"
#include "core/text/json.h"
#include "core/text/textfile.h"

#include <stdlib.h>

#define HUB "hf:"
#define OLLAMA "ollama:"
#define LAYER "application/vnd.ollama.image."
#define WORD_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

enum { MOST_DEPTH = 64 };

/* A variable, and what follows its value. */
typedef struct place {
    const char *variable, *rest;
} place;

static const place hub_places[] = {{"HF_HUB_CACHE", ""},
                                   {"HUGGINGFACE_HUB_CACHE", ""},
                                   {"HF_HOME", "/hub"},
                                   {"XDG_CACHE_HOME", "/huggingface/hub"},
                                   {"USERPROFILE", "/.cache/huggingface/hub"},
                                   {"HOME", "/.cache/huggingface/hub"},
                                   {0}};
static const place ollama_places[] = {
    {"OLLAMA_MODELS", ""}, {"USERPROFILE", "/.ollama/models"}, {"HOME", "/.ollama/models"}, {0}};

#define SERVICE_STORE "/usr/share/ollama/.ollama/models" /* of Linux's system service */

static const char *root_of(tk_arena *arena, const place *p, tk_report *report)
{
    for (; p->variable; p++) {
        const char *value = getenv(p->variable);
        if (value && *value)
            return tk_arena_format(arena, report, "%s%s", value, p->rest);
    }
    return ".";
}

/* The length of a part of a name, which is safe in a path and in a command; or 0. */
static size_t word_length(const char *text)
{
    return *text == '.' || *text == '-' ? 0 : strspn(text, WORD_LETTERS);
}

static const char *refuse_name(const char *word, const char *form, tk_report *report)
{
    tk_error(report, "usage.name", tk_nowhere(), "'%s' is no name of a model. Write it as %s.",
             word, form);
    return NULL;
}

static const char *report_absent(const char *word, const char *root, const char *command,
                                 tk_report *report)
{
    tk_error(report, "system.not_downloaded", tk_nowhere(),
             "%s is not in %s, and ternkit downloads nothing." TK_CURE "Download it first.", word,
             root);
    tk_suggest(report, "%s", command);
    return NULL;
}

/* The folder of the branch main; "" if there is none. */
static const char *find_snapshot(tk_arena *arena, const char *repository, tk_report *report)
{
    const char *branch = tk_arena_format(arena, report, "%s/refs/main", repository);
    if (!branch || !tk_path_exists(branch))
        return branch ? "" : NULL;
    const char *commit = tk_read_text(arena, branch, NULL, report);
    if (!commit || word_length(commit) == 0)
        return commit ? "" : NULL;
    return tk_arena_format(arena, report, "%s/snapshots/%.*s", repository, (int)word_length(commit),
                           commit);
}

static const char *find_in_hub(tk_arena *arena, const char *word, tk_report *report)
{
    const char *owner = word + strlen(HUB), *name = owner + word_length(owner);
    size_t length = name > owner && *name == '/' ? word_length(++name) : 0;
    const char *file = name + length;
    if (length == 0 || (*file && *file != '/') || strstr(file, "/..") || strchr(file, '\\'))
        return refuse_name(word, HUB "OWNER/NAME or " HUB "OWNER/NAME/FILE", report);
    const char *root = root_of(arena, hub_places, report);
    const char *repository =
        root ? tk_arena_format(arena, report, "%s/models--%.*s--%.*s", root,
                               (int)(name - 1 - owner), owner, (int)length, name)
             : NULL;
    const char *snapshot = repository ? find_snapshot(arena, repository, report) : NULL;
    const char *path = snapshot ? tk_arena_format(arena, report, "%s%s", snapshot, file) : NULL;
    if (!path || (*snapshot && tk_path_exists(path)))
        return path;
    const char *quoted = file[0] && file[1] ? tk_shell_quote(arena, file + 1, report) : "";
    const char *command =
        quoted ? tk_arena_format(arena, report, "hf download %.*s%s%s", (int)(file - owner), owner,
                                 *quoted ? " " : "", quoted)
               : NULL;
    return command ? report_absent(word, root, command, report) : NULL;
}

/* Gives the blob of the model's layer. */
static const char *read_manifest(tk_arena *arena, const char *root, const char *path,
                                 tk_report *report)
{
    size_t size;
    const char *text = tk_read_text(arena, path, &size, report), *blob = "";
    json_t *manifest = NULL;
    if (!text || !tk_json_load(text, size, 0, &manifest, &(json_error_t){0}, report))
        return NULL;
    const json_t *layers = tk_json_get(manifest, "layers");
    for (size_t i = 0; blob && i < json_array_size(layers); i++) {
        const json_t *layer = json_array_get(layers, i), *type = tk_json_get(layer, "mediaType");
        const char *digest = json_string_value(tk_json_get(layer, "digest")),
                   *hex =
                       digest && tk_starts_with(digest, "sha256:") ? strchr(digest, ':') + 1 : "";
        if (!*hex || hex[word_length(hex)])
            continue;
        if (tk_json_is_text(type, LAYER "model") && !*blob)
            blob = tk_arena_format(arena, report, "%s/blobs/sha256-%s", root, hex);
        else if (tk_json_is_text(type, LAYER "adapter"))
            tk_warning(report, "store.adapter", tk_nowhere(),
                       "Ollama runs this model with an adapter, which the name leaves out." TK_CURE
                       "To have it too, give --lora %s/blobs/sha256-%s.",
                       root, hex);
    }
    json_decref(manifest);
    return blob;
}

/* A name is [[HOST/]OWNER/]NAME[:TAG]. */
static const char *find_in_ollama(tk_arena *arena, const char *word, tk_report *report)
{
    static const char *const usual[] = {"registry.ollama.ai/library/", "registry.ollama.ai/", ""};
    const char *name = word + strlen(OLLAMA), *end = name;
    size_t slashes = 0;
    for (; word_length(end) > 0 && end[word_length(end)] == '/'; slashes++)
        end += word_length(end) + 1;
    bool is_named = word_length(end) > 0;
    end += word_length(end);
    const char *tag = *end == ':' ? end + 1 : *end ? "" : "latest";
    if (!is_named || slashes >= TK_COUNT(usual) || !*tag || tag[word_length(tag)])
        return refuse_name(word, OLLAMA "NAME or " OLLAMA "NAME:TAG", report);
    const char *roots[] = {root_of(arena, ollama_places, report),
                           getenv(ollama_places->variable) ? NULL : SERVICE_STORE};
    for (size_t i = 0; i < TK_COUNT(roots) && roots[i]; i++) {
        const char *path = tk_arena_format(arena, report, "%s/manifests/%s%.*s/%s", roots[i],
                                           usual[slashes], (int)(end - name), name, tag);
        const char *blob = !path                  ? NULL
                           : tk_path_exists(path) ? read_manifest(arena, roots[i], path, report)
                                                  : "";
        if (!blob || (*blob && tk_path_exists(blob)))
            return blob;
        if (!*blob && tk_path_exists(path)) {
            tk_error(report, "store.manifest", tk_nowhere(),
                     "%s names no GGUF file, so it is damaged, or the model runs in the cloud or "
                     "in MLX. Pull it again, or pull another tag.",
                     path);
            return NULL;
        }
    }
    return roots[0]
               ? report_absent(word, roots[0], tk_label_format("ollama pull %s", name).text, report)
               : NULL;
}

const char *tk_store_path(tk_arena *arena, const char *word, tk_report *report)
{
    bool is_hub = tk_starts_with(word, HUB);
    if ((!is_hub && !tk_starts_with(word, OLLAMA)) || tk_path_exists(word))
        return word;
    return (is_hub ? find_in_hub : find_in_ollama)(arena, word, report);
}

static bool is_at(const tk_status *status, const char *path)
{
    tk_status other;
    return path && tk_path_status(path, &other) == 0 && tk_is_same_file(status, &other);
}

/* A variable may name a folder that holds other things too, so only the stores' own parts count: a
 * repository, which has snapshots, and Ollama's blobs and manifests. */
bool tk_is_in_store(const char *folder, tk_report *report)
{
    tk_arena arena = {0};
    const char *hub = root_of(&arena, hub_places, report),
               *ollama = root_of(&arena, ollama_places, report);
    const char *parts[] = {ollama ? tk_arena_format(&arena, report, "%s/blobs", ollama) : NULL,
                           ollama ? tk_arena_format(&arena, report, "%s/manifests", ollama) : NULL,
                           SERVICE_STORE "/blobs", SERVICE_STORE "/manifests"};
    bool is_inside = false;
    tk_status status, parent;
    for (size_t depth = 0; !is_inside && depth < MOST_DEPTH && tk_path_status(folder, &status) == 0;
         depth++) {
        const char *above = tk_arena_format(&arena, report, "%s/..", folder),
                   *snapshots = tk_arena_format(&arena, report, "%s/snapshots", folder);
        if (!above || !snapshots || tk_path_status(above, &parent) != 0 ||
            tk_is_same_file(&status, &parent))
            break;
        is_inside = is_at(&parent, hub) && tk_path_is_folder(snapshots);
        for (size_t i = 0; i < TK_COUNT(parts); i++)
            is_inside |= is_at(&status, parts[i]);
        folder = above;
    }
    tk_arena_free(&arena);
    return is_inside;
}
