#include "cli/output/json.h"

#include "cli/output/print.h"
#include "core/bytes.h"
#include "gguf/names.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static bool out_of_memory;

static void *allocate(size_t size)
{
    void *block = malloc(size);
    out_of_memory |= !block;
    return block;
}

bool cli_json_ran_out_of_memory(void)
{
    return out_of_memory;
}

json_t *cli_json_bytes(const char *text, size_t size)
{
    json_t *string = json_stringn(text, size);
    char *valid = string ? NULL : allocate(3 * size + 1), *end = valid;
    if (!valid)
        return string;
    for (size_t at = 0; at < size;) {
        uint32_t c;
        size_t length = tk_utf8_decode(text + at, size - at, &c);
        end = length ? (char *)memcpy(end, text + at, length) + length
                     : tk_put_text(end, "\xEF\xBF\xBD");
        at += tk_max(length, 1);
    }
    string = json_stringn(valid, (size_t)(end - valid));
    free(valid);
    return string;
}

static json_t *json_uint(uint64_t number)
{
    return number <= INT64_MAX ? json_integer((json_int_t)number)
                               : json_sprintf("%" PRIu64, number);
}

json_t *cli_json_real(double number)
{
    if (isfinite(number))
        return json_real(number);
    return json_string(isnan(number) ? "nan" : number < 0 ? "-inf" : "inf");
}

json_t *cli_json_value(const tk_value *value, size_t most_items)
{
    uint64_t natural;
    int64_t negative;
    double real;
    if (tk_value_uint(value, &natural))
        return json_uint(natural);
    if (tk_value_int(value, &negative))
        return json_integer(negative);
    if (tk_value_real(value, &real))
        return cli_json_real(real);
    if (value->type == TK_VALUE_BOOL)
        return json_boolean(tk_value_is_true(value));
    if (value->type == TK_VALUE_STRING)
        return cli_json_bytes(value->data, value->size);

    json_t *array = json_array();
    tk_value rest = *value, item;
    for (size_t i = 0; i < most_items && tk_value_next(&rest, &item); i++)
        json_array_append_new(array, cli_json_value(&item, most_items));
    return array;
}

void cli_put(json_t *object, const char *key, json_t *value)
{
    json_object_set_new(object, key, value);
}

void cli_put_text(json_t *object, const char *key, const char *text)
{
    if (object && text)
        cli_put(object, key, cli_json_bytes(text, strlen(text)));
}

void cli_put_uint(json_t *object, const char *key, uint64_t number)
{
    if (object)
        cli_put(object, key, json_uint(number));
}

void cli_put_real(json_t *object, const char *key, double number)
{
    /* Beyond these digits, a sum depends on how the threads shared it out. */
    if (object)
        cli_put(object, key, cli_json_real(strtod(tk_label_format("%.10g", number).text, NULL)));
}

void cli_put_bool(json_t *object, const char *key, bool flag)
{
    cli_put(object, key, json_boolean(flag));
}

json_t *cli_put_object(json_t *object, const char *key)
{
    json_t *member = object ? json_object() : NULL;
    return json_object_set_new(object, key, member) == 0 ? member : NULL;
}

json_t *cli_put_array(json_t *object, const char *key)
{
    json_t *member = object ? json_array() : NULL;
    return json_object_set_new(object, key, member) == 0 ? member : NULL;
}

json_t *cli_append_object(json_t *array)
{
    json_t *item = array ? json_object() : NULL;
    return json_array_append_new(array, item) == 0 ? item : NULL;
}

void cli_put_ids(json_t *object, const char *key, const uint32_t *ids, size_t count)
{
    json_t *array = cli_put_array(object, key);
    for (size_t i = 0; array && i < count; i++)
        json_array_append_new(array, json_uint(ids[i]));
}

void cli_put_dims(json_t *object, const char *key, const uint64_t *dims, size_t rank)
{
    json_t *array = cli_put_array(object, key);
    for (size_t i = 0; array && i < rank; i++)
        json_array_append_new(array, json_uint(dims[i]));
}

json_t *cli_append_tensor(json_t *array, const tk_tensor *tensor)
{
    json_t *entry = cli_append_object(array);
    cli_put_text(entry, "name", tensor->name);
    cli_put_text(entry, "type", tk_tensor_type_label(tensor).text);
    cli_put_dims(entry, "dims", tensor->dims, tensor->rank);
    return entry;
}

void cli_start_json(cli_app *app)
{
    json_set_alloc_funcs(allocate, free);
    app->json = json_object();
    cli_put_text(app->json, "tool", app->tool->name);
}

static void append_finding(cli_app *app, json_t *findings, const tk_finding *finding)
{
    json_t *entry = cli_append_object(findings);
    cli_put_text(entry, "severity", tk_severity_name(finding->severity));
    cli_put_text(entry, "code", finding->code);
    cli_put_text(entry, "message", cli_message(app, finding));
    cli_put_text(entry, "tensor", finding->place.tensor);
    cli_put_text(entry, "key", finding->place.key);
    if (finding->place.unit)
        cli_put_uint(entry, finding->place.unit, finding->place.index);
    cli_put_text(entry, "fix", finding->fix);
    cli_put_uint(entry, "count", finding->count);
}

void cli_put_findings(cli_app *app)
{
    json_t *findings = cli_put_array(app->json, "findings");
    for (size_t i = 0; findings && i < tk_report_size(app->report); i++)
        append_finding(app, findings, tk_report_at(app->report, i));
}

void cli_finish_json(cli_app *app, int exit_code)
{
    cli_put_bool(app->json, "ok", exit_code == 0);
    cli_put_findings(app);

    char *text = json_dumps(app->json, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    puts(text && !out_of_memory
             ? text
             : "{\"ok\": false, \"findings\": [{\"severity\": \"error\", \"code\": "
               "\"system.memory\", \"message\": \"Out of memory. Close other programs, or raise "
               "the limit.\"}]}");
    free(text);
    json_decref(app->json);
    app->json = NULL;
}
