#include "tests/support/arrays.h"

/* Kept, so that a leak checker finds them. */
static json_t *all;

arrays arrays_new(void)
{
    arrays a = {json_object(), json_object()};
    all = all ? all : json_array();
    json_array_append_new(all, a.header);
    json_array_append_new(all, a.contents);
    return a;
}

static size_t offset_of(const json_t *entry, size_t which)
{
    return json_integer_value(json_array_get(json_object_get(entry, "data_offsets"), which));
}

arrays arrays_from(const char *path)
{
    const char *bytes = read_file(path, NULL), *name, *data = bytes + 8 + tk_load64(bytes);
    json_t *header = json_loadb(bytes + 8, tk_load64(bytes), 0, NULL), *entry;
    arrays a = arrays_new();
    json_object_del(header, "__metadata__");
    json_object_foreach(header, name, entry)
    {
        json_object_set(a.header, name, entry);
        json_object_set_new(a.contents, name,
                            json_stringn_nocheck(data + offset_of(entry, 0),
                                                 offset_of(entry, 1) - offset_of(entry, 0)));
    }
    json_decref(header);
    return a;
}

void arrays_save(arrays a, const char *path)
{
    const char *name;
    json_t *entry;
    json_int_t end = 0;
    json_object_foreach(a.header, name, entry)
    {
        json_int_t start = end;
        end += (json_int_t)json_string_length(json_object_get(a.contents, name));
        json_object_set_new(entry, "data_offsets", json_pack("[II]", start, end));
    }
    size_t length = json_dumpb(a.header, NULL, 0, JSON_COMPACT);
    char *bytes = allocate(8 + length + end, 1);
    tk_store64(bytes, length);
    json_dumpb(a.header, bytes + 8, length, JSON_COMPACT);
    json_object_foreach(a.header, name, entry)
        memcpy(bytes + 8 + length + offset_of(entry, 0), arrays_get(a, name),
               offset_of(entry, 1) - offset_of(entry, 0));
    write_file(path, bytes, 8 + length + end);
}

void arrays_set(arrays a, const char *name, const char *dtype, size_t rows, size_t width,
                const void *bytes)
{
    size_t size =
        tk_max(rows, 1) * width * strtoul(dtype + strcspn(dtype, "0123456789"), NULL, 10) / 8;
    json_t *shape = rows ? json_pack("[ii]", (int)rows, (int)width) : json_pack("[i]", (int)width);
    json_object_set_new(a.header, name, json_pack("{ssso}", "dtype", dtype, "shape", shape));
    json_object_set_new(a.contents, name,
                        json_stringn_nocheck(bytes ? bytes : allocate(size, 1), size));
}

void *arrays_get(arrays a, const char *name)
{
    const char *bytes = json_string_value(json_object_get(a.contents, name));
    ck_assert_msg(bytes, "no array %s", name);
    return (void *)bytes;
}

void edit_json(const char *path, const char *filter)
{
    run(0, "jq '%s' %s > edited.json && mv edited.json %s", filter, path, path);
}

void save_small_adapter(const char *folder)
{
    float values[3 * 128];
    for (size_t i = 0; i < TK_COUNT(values); i++)
        values[i] = random_gaussian() / 8;
    arrays a = arrays_new();
    arrays_set(a, "base_model.model.model.layers.0.mlp.up_proj.lora_A.weight", "F32", 3, 128,
               values);
    arrays_set(a, "base_model.model.model.layers.0.mlp.up_proj.lora_B.weight", "F32", 32, 3,
               values + 7);
    run(0,
        "mkdir -p %s; echo '{\"peft_type\": \"LORA\", \"alpha_pattern\": {\"up_proj\": 6}}' > "
        "%s/adapter_config.json",
        folder, folder);
    arrays_save(a, text("%s/adapter_model.safetensors", folder));
}
