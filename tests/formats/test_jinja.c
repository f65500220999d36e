/* The Jinja engine. The peer tests hold the stored answers, and many more, against transformers. */
#include "tests/support/support.h"

#include "formats/jinja/jinja.h"

static const struct tm noon = {5, 4, 12, 3, 1, 2025 - 1900, .tm_wday = 1, .tm_yday = 33};

static const json_t *stored(const char *name)
{
    const json_t *all = json_load_file("packs/jinja.json", 0, NULL);
    ck_assert_ptr_nonnull(json_object_get(all, name));
    return json_object_get(all, name);
}

/* NULL on failure, which is then the one finding of `report`. */
static const char *render(const char *source)
{
    tk_arena arena = {0};
    size_t size;
    tk_report_clear(report);
    tk_jinja *template = tk_jinja_parse(source, strlen(source), report);
    const char *result =
        template ? tk_jinja_render(template, stored("variables"), &noon, &size, &arena, report)
                 : NULL;
    result = result ? text("%s", result) : NULL;
    ck_assert_uint_eq(tk_report_size(report), result ? 0 : 1);
    tk_jinja_free(template);
    tk_arena_free(&arena);
    return result;
}

static void expect_error(const char *source, const char *code, const char *words)
{
    ck_assert_msg(!render(source), "%.200s renders", source);
    const tk_finding *found = tk_report_at(report, 0);
    ck_assert_msg(strcmp(found->code, code) == 0 && strstr(found->message, words),
                  "%.200s gives %s: %s", source, found->code, found->message);
}

static const char *part(const char *list, size_t index, size_t column)
{
    return json_string_value(json_array_get(json_array_get(stored(list), index), column));
}

static const char *repeated(const char *piece, size_t times)
{
    char *all = allocate(times * strlen(piece) + 1, 1), *end = all;
    while (times-- > 0)
        end = tk_put_text(end, piece);
    return all;
}

START_TEST(templates_render_as_in_transformers)
{
    ck_assert_uint_gt(json_array_size(stored("renders")), 30);
    for (size_t i = 0; part("renders", i, 0); i++) {
        const char *result = render(part("renders", i, 0));
        expect_ok(result);
        ck_assert_str_eq(result, part("renders", i, 1));
    }
}
END_TEST

START_TEST(each_failure_names_its_cause)
{
    static const char *const kinds[] = {"fails", "syntax", "unsupported"};
    for (size_t i = 0; i < TK_COUNT(kinds); i++)
        for (size_t j = 0; part(kinds[i], j, 0); j++)
            expect_error(part(kinds[i], j, 0), text("template.%s", kinds[i]), part(kinds[i], j, 1));
    expect_error("{{ raise_exception('No ' ~ n) }}", "template.raised", "\"No 3\"");
    expect_error("\n\xff", "template.syntax", "line 2, the text is not UTF-8");
}
END_TEST

START_TEST(the_date_is_the_one_given)
{
    ck_assert_pstr_eq(render("{{ strftime_now('%d %b %Y, %-d %B %y, %A %H:%M:%S %p %j %%') }}"),
                      "03 Feb 2025, 3 February 25, Monday 12:04:05 PM 034 %");
}
END_TEST

#define GROWING(start, step, end)                                                                  \
    "{% set ns = namespace(a=" start ") %}{% for i in range(1000) %}{% set ns.a = " step           \
    " %}{% endfor %}" end

START_TEST(a_hostile_template_meets_a_limit)
{
    const char *const cases[][2] = {
        {text("{{ %s", repeated("(", 5000)), "nesting"},
        {text("{{ %s1 }}", repeated("-", 5000)), "nesting"},
        {text("{{ 1%s }}", repeated(" + 1", 5000)), "nesting"},
        {repeated("{% if 1 %}", 5000), "nesting"},
        {"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "nesting"},
        {GROWING("1", "[ns.a]", "{{ ns.a|tojson }}"), "nesting"},
        {GROWING("1", "[ns.a, ns.a] if i < 60 else ns.a", "{{ ns.a == ns.a }}"), "steps"},
        {GROWING("'a'", "ns.a + ns.a", ""), "bytes of text"},
        {GROWING("'a' * 1000", "ns.a * 1000 if i == 0 else ns.a ~ 1", ""), "memory"},
        {text("{{ %s }}", repeated("a", 200)), "letters in a name"},
        {text("{{ f(%s) }}", repeated("1,", 200)), "arguments"},
        {repeated("a", TK_MAX_TEMPLATE_BYTES + 1), "bytes"},
    };
    for (size_t i = 0; i < TK_COUNT(cases); i++)
        expect_error(cases[i][0], "limit.template", cases[i][1]);
    ck_assert_pstr_eq(
        render(text("{%% if 0 %%}%s{%% else %%}a{%% endif %%}", repeated("{% elif 0 %}", 2000))),
        "a");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, templates_render_as_in_transformers);
    tcase_add_test(tests, each_failure_names_its_cause);
    tcase_add_test(tests, the_date_is_the_one_given);
    tcase_add_test(tests, a_hostile_template_meets_a_limit);
}
