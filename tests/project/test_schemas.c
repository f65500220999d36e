/* The schemas themselves. Every run with --json, in every suite, is held to them. */
#include "tests/support/schema.h"

#include "core/system/system.h"

static void expect_descriptions(const json_t *schema, const char *path)
{
    const char *name;
    json_t *part;
    json_object_foreach(json_object_get(schema, "properties"), name, part)
        ck_assert_msg(tk_ends_with(text_of(part, "description"), "."), "%s.%s", path, name);
    json_object_foreach((json_t *)schema, name, part)
        expect_descriptions(part, text("%s.%s", path, name));
}

START_TEST(every_tool_has_one_that_describes_each_member)
{
    tk_arena arena = {0};
    size_t count = 0;
    for (const char **tool = tk_folder_list(&arena, TOOLS_DIR, report); *tool; tool++, count++) {
        const char *name = tk_path_name(*tool);
        expect_descriptions(schema_named(text("%s.schema.json", name)), name);
        run(2, "%s --json --no-such-option", name);
    }
    expect_descriptions(schema_named("common.schema.json"), "common");
    ck_assert_uint_eq(count, 10);
    tk_arena_free(&arena);
}
END_TEST

static const char *const breaches[][2] = {
    {".novel = 1", "novel is not in the schema"},
    {".rotation.novel = 1", "rotation.novel is not in the schema"},
    {".types[0].bytes = \"many\"", "none of its forms"},
    {".runtimes[1].outcome = \"maybe\"", "none of its choices"},
    {".complete = 1", "no boolean"},
    {"del(.ok)", "lacks ok"},
};

START_TEST(a_breach_is_noticed)
{
    const char *sound = run(0, "gguf-inspect packs/qwen3-PQ2_0.gguf --json").out;
    write_file("sound", sound, strlen(sound));
    run(0, "jq '%s' sound > printed", breaches[_i][0]);
    json_t *printed = json_load_file("printed", 0, NULL);
    expect_text(schema_breach(printed), breaches[_i][1]);
    json_decref(printed);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, every_tool_has_one_that_describes_each_member);
    tcase_add_loop_test(tests, a_breach_is_noticed, 0, TK_COUNT(breaches));
}
