#include "core/text/yaml.h"

#include <string.h>
#include <yaml.h>

typedef struct loader {
    yaml_parser_t parser;
    json_t *anchors;
    const char *problem; /* of the text; if there is none, a failure is for lack of memory */
} loader;

static json_t *scalar(const yaml_event_t *event)
{
    const char *text = (const char *)event->data.scalar.value;
    bool is_null = event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
                   (!*text || strcmp(text, "~") == 0 || strcmp(text, "null") == 0);
    return is_null ? json_null() : json_string_nocheck(text);
}

static json_t *next_value(loader *l, unsigned depth, bool *has_ended);

/* A key that is no string, such as a list, is passed over with its value. */
static json_t *fill(loader *l, json_t *collection, unsigned depth)
{
    for (bool has_ended = false; collection;) {
        json_t *item = next_value(l, depth, &has_ended);
        if (has_ended)
            break;
        if (json_is_array(collection)) {
            tk_json_push(&collection, item);
            continue;
        }
        tk_json_put(&collection, json_is_string(item) ? json_string_value(item) : "",
                    item ? next_value(l, depth, &has_ended) : NULL);
        json_decref(item);
    }
    return collection;
}

static json_t *value_of(loader *l, const yaml_event_t *event, unsigned depth)
{
    const yaml_char_t *anchor;
    json_t *value;
    if (event->type == YAML_ALIAS_EVENT) {
        value = json_object_get(l->anchors, (const char *)event->data.alias.anchor);
        l->problem = value ? NULL : "an alias has no anchor";
        return json_incref(value);
    }
    if (event->type == YAML_SCALAR_EVENT) {
        anchor = event->data.scalar.anchor;
        value = scalar(event);
    } else if (depth == TK_MAX_YAML_DEPTH) {
        l->problem = "it nests too deeply";
        return NULL;
    } else if (event->type == YAML_SEQUENCE_START_EVENT) {
        anchor = event->data.sequence_start.anchor;
        value = fill(l, json_array(), depth + 1);
    } else {
        anchor = event->data.mapping_start.anchor;
        value = fill(l, json_object(), depth + 1);
    }
    if (!value || !anchor || json_object_set(l->anchors, (const char *)anchor, value) == 0)
        return value;
    json_decref(value);
    return NULL;
}

/* Gives NULL on failure, and at the end of a collection or of the text. */
static json_t *next_value(loader *l, unsigned depth, bool *has_ended)
{
    yaml_event_t event;
    if (!yaml_parser_parse(&l->parser, &event)) {
        l->problem = l->parser.problem;
        return NULL;
    }
    json_t *value = NULL;
    if (event.type == YAML_STREAM_START_EVENT || event.type == YAML_DOCUMENT_START_EVENT)
        value = next_value(l, depth, has_ended);
    else if (event.type == YAML_SEQUENCE_END_EVENT || event.type == YAML_MAPPING_END_EVENT ||
             event.type == YAML_STREAM_END_EVENT)
        *has_ended = true;
    else
        value = value_of(l, &event, depth);
    yaml_event_delete(&event);
    return value;
}

json_t *tk_yaml_load(const char *text, size_t size, const char *path, tk_report *report)
{
    loader l = {.anchors = json_object(),
                .problem = size > TK_MAX_YAML_BYTES ? "it is too long" : NULL};
    json_t *document = NULL;
    bool is_empty = false;
    size_t line = 0;
    if (!l.problem && l.anchors && yaml_parser_initialize(&l.parser)) {
        yaml_parser_set_input_string(&l.parser, (const unsigned char *)text, size);
        document = next_value(&l, 0, &is_empty);
        line = l.parser.problem ? l.parser.problem_mark.line : l.parser.mark.line;
        yaml_parser_delete(&l.parser);
    }
    json_decref(l.anchors);
    if (document || is_empty)
        return is_empty ? json_null() : document;
    if (l.problem)
        tk_error(report, "yaml.syntax", (tk_place){.unit = "line", .index = line + 1},
                 "The YAML of %s cannot be read, in line %zu: %s.", path, line + 1, l.problem);
    else
        tk_out_of_memory(report);
    return NULL;
}
