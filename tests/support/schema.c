/* A validator for as much of JSON Schema as the schemas use; it fails on any other keyword. The
 * peer tests run a whole one beside it. */
#include "tests/support/schema.h"

#include "core/text/pattern.h"
#include "tests/support/platform.h"

/* A value, and the file whose schema it is being held to. */
typedef struct subject {
    const json_t *value, *file;
    const char *path;
    json_t *evaluated; /* the names of its members that some schema has described */
} subject;

static const char *check(subject s, const json_t *schema);

static json_t *loaded;

void forget_schemas(void)
{
    loaded = NULL;
}

const json_t *schema_named(const char *name)
{
    loaded = loaded ? loaded : json_object();
    if (!json_object_get(loaded, name))
        json_object_set_new(
            loaded, name,
            json_load_file(text("%s/%s", schema_folder, name), JSON_REJECT_DUPLICATES, NULL));
    if (!json_object_get(loaded, name)) /* an assertion that holds still costs a write */
        ck_abort_msg("no schema %s", name);
    return json_object_get(loaded, name);
}

static const char *check_part(subject s, const char *name, const json_t *value,
                              const json_t *schema)
{
    tk_label path = tk_label_format("%s.%s", s.path, name);
    subject part = {value, s.file, path.text, json_is_object(value) ? json_object() : NULL};
    const char *breach = check(part, schema);
    json_decref(part.evaluated);
    return breach;
}

static const char *check_ref(subject s, const json_t *rule)
{
    const char *target = json_string_value(rule), *mark = strstr(target, "#/$defs/");
    s.file = mark > target
                 ? schema_named(tk_label_format("%.*s", (int)(mark - target), target).text)
                 : s.file;
    const json_t *schema =
        json_object_get(json_object_get(s.file, "$defs"), mark + strlen("#/$defs/"));
    return schema ? check(s, schema) : text("%s is not defined", target);
}

static const char *check_type(subject s, const json_t *rule)
{
    static const char *const names[] = {
        [JSON_OBJECT] = "object",   [JSON_ARRAY] = "array", [JSON_STRING] = "string",
        [JSON_INTEGER] = "integer", [JSON_REAL] = "number", [JSON_TRUE] = "boolean",
        [JSON_FALSE] = "boolean",   [JSON_NULL] = "null"};
    const char *wanted = json_string_value(rule);
    bool fits = strcmp(names[json_typeof(s.value)], wanted) == 0 ||
                (json_is_integer(s.value) && strcmp(wanted, "number") == 0);
    return fits ? NULL : text("%s is no %s", s.path, wanted);
}

static const char *check_enum(subject s, const json_t *rule)
{
    for (size_t i = 0; i < json_array_size(rule); i++)
        if (json_equal(s.value, json_array_get(rule, i)))
            return NULL;
    return text("%s is none of its choices", s.path);
}

static const char *check_pattern(subject s, const json_t *rule)
{
    if (!json_is_string(s.value))
        return NULL;
    tk_pattern *pattern = tk_pattern_regex(json_string_value(rule), report);
    bool matches = pattern && tk_pattern_matches(pattern, json_string_value(s.value));
    tk_pattern_free(pattern);
    return matches ? NULL : text("%s does not match its pattern", s.path);
}

static const char *check_all(subject s, const json_t *rule)
{
    const char *breach = NULL;
    for (size_t i = 0; !breach && i < json_array_size(rule); i++)
        breach = check(s, json_array_get(rule, i));
    return breach;
}

static const char *check_any(subject s, const json_t *rule)
{
    for (size_t i = 0; i < json_array_size(rule); i++)
        if (!check(s, json_array_get(rule, i)))
            return NULL;
    return text("%s has none of its forms", s.path);
}

static const char *check_items(subject s, const json_t *rule)
{
    const char *breach = NULL;
    for (size_t i = 0; !breach && i < json_array_size(s.value); i++)
        breach = check_part(s, "[]", json_array_get(s.value, i), rule);
    return breach;
}

static const char *check_required(subject s, const json_t *rule)
{
    for (size_t i = 0; json_is_object(s.value) && i < json_array_size(rule); i++)
        if (!json_object_get(s.value, json_string_value(json_array_get(rule, i))))
            return text("%s lacks %s", s.path, json_string_value(json_array_get(rule, i)));
    return NULL;
}

/* Each member by its own schema in `named`, or if none has described it yet, by `others`. */
static const char *check_members(subject s, const json_t *named, const json_t *others)
{
    const char *name, *breach;
    json_t *value;
    json_object_foreach((json_t *)s.value, name, value)
    {
        const json_t *schema = named                                ? json_object_get(named, name)
                               : json_object_get(s.evaluated, name) ? NULL
                                                                    : others;
        if (schema && (breach = check_part(s, name, value, schema)))
            return breach;
        if (schema)
            json_object_set_new(s.evaluated, name, json_true());
    }
    return NULL;
}

static const char *check_properties(subject s, const json_t *rule)
{
    return check_members(s, rule, NULL);
}

static const char *check_others(subject s, const json_t *rule)
{
    return check_members(s, NULL, rule);
}

/* In the order in which they apply. */
static const struct {
    const char *name;
    const char *(*check)(subject s, const json_t *rule);
} keywords[] = {
    {"$schema"},
    {"$defs"},
    {"title"},
    {"description"},
    {"$ref", check_ref},
    {"type", check_type},
    {"enum", check_enum},
    {"pattern", check_pattern},
    {"allOf", check_all},
    {"anyOf", check_any},
    {"items", check_items},
    {"required", check_required},
    {"properties", check_properties},
    {"additionalProperties", check_others},
    {"unevaluatedProperties", check_others},
};

static const char *check(subject s, const json_t *schema)
{
    if (json_is_false(schema))
        return text("%s is not in the schema", s.path);
    size_t known = 0;
    for (size_t i = 0; i < TK_COUNT(keywords); i++) {
        const json_t *rule = json_object_get(schema, keywords[i].name);
        const char *breach = rule && keywords[i].check ? keywords[i].check(s, rule) : NULL;
        if (breach)
            return breach;
        known += rule != NULL;
    }
    return known == json_object_size(schema)
               ? NULL
               : text("the schema of %s has an unknown keyword", s.path);
}

/* An object with no tool has run out of memory, and must fit any schema. */
const char *schema_breach(const json_t *printed)
{
    const char *tool = json_string_value(json_object_get(printed, "tool"));
    const json_t *file = schema_named(text("%s.schema.json", tool ? tool : "gguf-hash"));
    return check_part((subject){.file = file, ""}, tool ? tool : "", printed, file);
}
