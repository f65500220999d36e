/* Checkpoints with a Hadamard rotation folded into their weights.
 *
 * One for transformers declares it in a manifest. An MLX pack lists its modules in config.json,
 * and has an array of signs for each. Reading either marks the folded arrays. tensors.c then lists
 * the tensors made from those, and the rotation's keys are written once all are known. */
#include "formats/checkpoint/weights/matrix.h"

#include "core/bytes.h"
#include "hadamard/rotation.h"
#include "model/names.h"
#include "quant/source.h"

#include <stdlib.h>
#include <string.h>

#define MANIFEST "hadamard_packing.json"

static bool refuse(const tk_checkpoint *c, const char *name, const json_t *value)
{
    return TK_FAIL(c->report, "checkpoint.rotation", tk_at_key(name),
                   "%s declares a rotation that ternkit cannot follow: its %.100s is %s. Download "
                   "the checkpoint again, or look for a newer ternkit.",
                   c->path, name, tk_json_label(value).text);
}

static bool require(const tk_checkpoint *c, bool holds, const json_t *object, const char *name)
{
    return holds || refuse(c, name, tk_json_get(object, name));
}

/* Requires a member to have this value, which is given as JSON text. */
static bool expect(const tk_checkpoint *c, const json_t *object, const char *name,
                   const char *value)
{
    return require(c, strcmp(tk_json_label(tk_json_get(object, name)).text, value) == 0, object,
                   name);
}

static bool read_block(tk_checkpoint *c, const json_t *object, const char *name)
{
    uint64_t block = 0;
    tk_json_count(tk_json_get(object, name), &block);
    bool agrees = !c->rotation->block || c->rotation->block == block;
    c->rotation->block = (uint32_t)block;
    return require(c, agrees && tk_is_power_of_two(block) && block <= TK_MAX_ROW, object, name);
}

static bool read_listed_signs(tk_checkpoint *c, json_t *lists)
{
    const char *name;
    json_t *list;
    json_object_foreach(lists, name, list)
    {
        size_t width = json_array_size(list);
        if (width == 0 || strcmp(name, tk_label_format("%zu", width).text) != 0)
            return refuse(c, tk_label_format("list of signs for %.20s", name).text, list);
        float *signs = tk_rotation_add_signs(c->rotation, (uint32_t)width, c->report);
        if (!signs)
            return false;
        for (size_t i = 0; i < width; i++) {
            double sign = json_number_value(json_array_get(list, i));
            if (sign != 1 && sign != -1)
                return refuse(c, "sign", json_array_get(list, i));
            signs[i] = (float)sign;
        }
    }
    return c->rotation->sign_count > 0 || refuse(c, "signs", lists);
}

static bool mark_listed(tk_checkpoint *c, const json_t *entry)
{
    const char *name = json_string_value(tk_json_get(entry, "name"));
    tk_stored *array = name ? tk_checkpoint_find(c, name, "") : NULL;
    if (!array)
        return refuse(c, "folded tensor, which it lacks,", tk_json_get(entry, "name"));
    array->is_folded = true;
    bool is_lookup = array == tk_checkpoint_find(c, "model.embed_tokens", ".weight");
    return expect(c, entry, "axis", "-1") &&
           ((!is_lookup && !tk_json_get(entry, "role")) ||
            expect(c, entry, "role",
                   is_lookup ? "\"inverse-after-lookup\"" : "\"fold-before-matmul\""));
}

static bool read_manifest(tk_checkpoint *c)
{
    const json_t *manifest = tk_checkpoint_json(c, MANIFEST, true);
    const json_t *transform = tk_json_get(manifest, "transform"),
                 *tensors = tk_json_get(manifest, "tensors");
    uint64_t version = 0;
    tk_json_count(tk_json_get(manifest, "schema_version"), &version);
    bool ok = manifest && require(c, version >= 1 && version <= 3, manifest, "schema_version") &&
              expect(c, manifest, "kind", "\"hadamard-weight-fold\"") &&
              expect(c, manifest, "status", "\"requires-matching-runtime\"") &&
              expect(c, transform, "name", "\"normalized-signed-sylvester-walsh-hadamard\"") &&
              read_block(c, transform, "block_size") &&
              (tk_json_is_text(tk_json_get(transform, "sign_mode"), "identity") ||
               (expect(c, transform, "sign_mode", "\"explicit\"") &&
                read_listed_signs(c, tk_json_get(manifest, "signs")))) &&
              require(c, json_array_size(tensors) > 0, manifest, "tensors");
    for (size_t i = 0; ok && i < json_array_size(tensors); i++)
        ok = mark_listed(c, json_array_get(tensors, i));
    return ok;
}

/* GGUF has one vector of signs for each width, where MLX has one for each module. */
static bool read_own_signs(tk_checkpoint *c, const char *module)
{
    const tk_stored *array = tk_checkpoint_find(c, module, ".signs");
    uint64_t width = array && array->rank == 1 ? tk_min(tk_max(array->shape[0], 1), TK_MAX_ROW) : 1;
    if (!(array = tk_require_floats(c, module, ".signs", (tk_extent){1, 1, width})))
        return false;
    const float *known = tk_rotation_signs(c->rotation, width);
    float *signs = known ? tk_alloc(width, sizeof *signs, c->report)
                         : tk_rotation_add_signs(c->rotation, (uint32_t)width, c->report);
    bool ok = signs && tk_region_read(&array->region, 0, width, signs, c->report);
    bool are_sound = true;
    for (size_t i = 0; ok && i < width; i++)
        are_sound &= known ? signs[i] == known[i] : signs[i] == 1 || signs[i] == -1;
    free(known ? signs : NULL);
    return ok &&
           (are_sound || TK_FAIL(c->report, "checkpoint.rotation", tk_at_tensor(array->name),
                                 known ? "%s differs from other signs of its width, which GGUF "
                                         "cannot say. Run the pack with MLX."
                                       : "%s holds more than 1 and -1. Download the pack again.",
                                 array->name));
}

static bool read_modules(tk_checkpoint *c)
{
    const json_t *modules = tk_json_get(c->config, "modules");
    bool ok = require(c, json_array_size(modules) > 0, c->config, "modules") &&
              (!tk_json_get(c->config, "gdn_activation_layout") ||
               expect(c, c->config, "gdn_activation_layout", "\"grouped\""));
    for (size_t i = 0; ok && i < json_array_size(modules); i++) {
        const json_t *entry = json_array_get(modules, i), *block = tk_json_get(entry, "block");
        const char *module = json_string_value(tk_json_get(entry, "path"));
        tk_stored *array = module ? tk_checkpoint_find(c, module, ".weight") : NULL;
        if (!array)
            return refuse(c, "packed module, which it lacks,", tk_json_get(entry, "path"));
        array->is_folded = !json_is_number(block) || json_number_value(block) != 0;
        ok = !array->is_folded || (read_block(c, entry, "block") && read_own_signs(c, module));
    }
    return ok;
}

bool tk_checkpoint_read_rotation(tk_checkpoint *c)
{
    bool has_modules = c->scheme == TK_AFFINE && tk_json_get(c->config, "modules");
    if (!has_modules && !tk_checkpoint_has(c, MANIFEST))
        return require(c, !tk_json_get(c->config, "hadamard_config"), c->config, "hadamard_config");
    return (c->rotation = tk_rotation_new(c->header, c->report)) &&
           (has_modules ? read_modules(c) : read_manifest(c));
}

bool tk_checkpoint_declare_rotation(tk_checkpoint *c)
{
    tk_rotation *r = c->rotation;
    if (!r || (r->weight_count == 0 && !r->embedding))
        return true;
    r->version = r->embedding && !tk_header_tensor(c->header, TK_OUTPUT_HEAD) ? 2 : 1;
    return tk_rotation_write(r, c->header, c->report);
}
