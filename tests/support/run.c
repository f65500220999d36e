/* Running the tools as a user would. */
#include "tests/support/platform.h"
#include "tests/support/schema.h"

#include <stdarg.h>

outcome run(int status, const char *format, ...)
{
    char command[1 << 14];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(command, sizeof command, format, arguments);
    va_end(arguments);

    int actual = run_command(command);
    outcome result = {text("%s", command), read_file(".out", NULL), read_file(".err", NULL), NULL,
                      actual};
    remove(".out");
    remove(".err");
    ck_assert_msg((actual == status || status == ANY_STATUS) && !strstr(result.err, "Sanitizer") &&
                      !strstr(result.err, "runtime error"),
                  "%.500s\nexited with %d, not %d:\n%.1200s%.1200s", command, actual, status,
                  result.out, result.err);
    if (strstr(command, "--json")) {
        result.json = json_loads(result.out, JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, NULL);
        ck_assert_msg(status == ANY_STATUS ||
                          json_is_array(json_object_get(result.json, "findings")),
                      "%.500s\nprinted no object with findings:\n%.1200s", command, result.out);
        const char *breach =
            json_object_get(result.json, "findings") ? schema_breach(result.json) : NULL;
        ck_assert_msg(!breach, "%.500s\nbreaks its schema: %s", command, breach);
    }
    return result;
}

const char *memory_cap(int mebibytes)
{
#ifdef NO_MEMORY_CAP
    (void)mebibytes;
    return "";
#else
    return text("ulimit -v %d; ", 1024 * mebibytes);
#endif
}

const char *text_of(const json_t *object, const char *key)
{
    const char *value = json_string_value(json_object_get(object, key));
    ck_assert_msg(value, "no string \"%s\" in %.1500s", key, json_dumps(object, 0));
    return value;
}

double number_of(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    ck_assert_msg(json_is_number(value), "no number \"%s\" in %.1500s", key, json_dumps(object, 0));
    return json_number_value(value);
}

json_t *expect_finding(outcome result, const char *code)
{
    const json_t *findings = json_object_get(result.json, "findings");
    for (size_t i = 0; i < json_array_size(findings); i++)
        if (strcmp(text_of(json_array_get(findings, i), "code"), code) == 0)
            return json_array_get(findings, i);
    ck_abort_msg("%.500s\ndid not find %s:\n%.2000s", result.command, code,
                 json_dumps(findings, 0));
    return NULL;
}

const char *fault_codes(outcome result)
{
    const json_t *findings = json_object_get(result.json, "findings");
    const char *codes = "";
    ck_assert_ptr_nonnull(findings);
    for (size_t i = 0; i < json_array_size(findings); i++) {
        const json_t *finding = json_array_get(findings, i);
        if (strcmp(text_of(finding, "severity"), "note") != 0)
            codes = text("%s%s%s", codes, *codes ? " " : "", text_of(finding, "code"));
    }
    return codes;
}
