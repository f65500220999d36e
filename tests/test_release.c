/* Nothing that was released is lost. tests/release/README.md says what is on record. */
#include "tests/support/support.h"

#include <dlfcn.h>

#define RELEASE SOURCE_DIR "/tests/release/"

typedef struct record {
    const char *cells[5];
} record;

/* Takes the next line, whose cells are parted by tabs. */
static bool next_record(char **rest, record *r)
{
    char *line = strsep(rest, "\n");
    for (size_t i = 0; i < TK_COUNT(r->cells); i++)
        r->cells[i] = strsep(&line, "\t");
    return r->cells[0] && *r->cells[0];
}

static bool is(const record *r, const char *kind)
{
    return strcmp(r->cells[0], kind) == 0;
}

/* C that compiles only while the fact holds. */
static const char *assertion(const record *r, bool has_same_soname)
{
    const char *const *c = r->cells;
    if (is(r, "symbol") || is(r, "inline"))
        return text("HAS_TYPE(%s, %s);", c[1], c[2]);
    if (is(r, "field"))
        return text("HAS_TYPE(((%s *)0)->%s, %s); HOLDS(offsetof(%s, %s) == %s);", c[1], c[2], c[3],
                    c[1], c[2], c[4]);
    if (is(r, "constant"))
        return text("HOLDS(%s == %s);", c[1], c[2] ? c[2] : c[1]);
    if (is(r, "size"))
        return text("HOLDS(sizeof(%s) %s %s);", c[1], has_same_soname ? "==" : ">=", c[2]);
    if (is(r, "macro"))
        return text("#ifndef %s\n#error %s is lost\n#endif", c[1], c[1]);
    ck_assert_str_eq(c[0], "type");
    return text("HOLDS(sizeof(%s *));", c[1]);
}

static FILE *start_source(const char *header, size_t number)
{
    FILE *source = fopen(text("%zu.c", number), "w");
    fprintf(source,
            "#include <%s>\n#define HOLDS(x) _Static_assert(x, #x)\n#define HAS_TYPE(x, ...) "
            "HOLDS(__builtin_types_compatible_p(__typeof__(x), __VA_ARGS__))\n",
            header);
    return source;
}

START_TEST(each_header_declares_what_it_did)
{
    char *rest = read_file(RELEASE "api.txt", NULL);
    record r;
    ck_assert(next_record(&rest, &r) && is(&r, "soname"));
    bool has_same_soname = strcmp(r.cells[1], SONAME) == 0;
    size_t headers = 0;
    ck_assert(next_record(&rest, &r));
    while (is(&r, "header")) {
        FILE *source = start_source(r.cells[1], headers++);
        while (next_record(&rest, &r) && !is(&r, "header"))
            fprintf(source, "%s\n", assertion(&r, has_same_soname));
        fclose(source);
    }
    ck_assert_uint_ge(headers, 42);
    run(0, "'" C_COMPILER "' -std=c11 -fsyntax-only -I '" SOURCE_DIR "/include' *.c");
}
END_TEST

START_TEST(the_shared_library_exports_what_it_did)
{
    void *library = dlopen(SHARED_LIBRARY, RTLD_NOW);
    ck_assert_msg(library, "%s", dlerror());
    char *rest = read_file(RELEASE "api.txt", NULL);
    for (record r; next_record(&rest, &r);)
        ck_assert_msg(!is(&r, "symbol") || dlsym(library, r.cells[1]), "%s is lost", r.cells[1]);
    ck_assert_ptr_null(dlsym(library, "tk_alloc"));
    ck_assert_str_eq(tk_version(), TK_VERSION);
}
END_TEST

START_TEST(each_tool_has_the_flags_that_it_had)
{
    char *rest = read_file(RELEASE "flags.txt", NULL);
    const char *tool = "", *help = "";
    for (record r; next_record(&rest, &r); tool = r.cells[0]) {
        help = is(&r, tool) ? help : run(0, "%s --help | tr '\\n' ' '", r.cells[0]).out;
        ck_assert_msg(strstr(help, text("   %s ", r.cells[1])), "%s lost %s", tool, r.cells[1]);
    }
}
END_TEST

/* test_docs_findings.c holds the page to the source. */
START_TEST(no_finding_code_is_lost)
{
    char *rest = read_file(RELEASE "codes.txt", NULL);
    const char *page = read_file(SOURCE_DIR "/docs/findings.md", NULL);
    for (record r; next_record(&rest, &r);)
        ck_assert_msg(strstr(page, text("`%s`", r.cells[0])), "%s is lost", r.cells[0]);
}
END_TEST

/* A path is "/a/b". In an array, any item will do. */
static bool has_member(const json_t *value, const char *path)
{
    if (!value || !*path)
        return value != NULL;
    for (size_t i = 0; i < json_array_size(value); i++)
        if (has_member(json_array_get(value, i), path))
            return true;
    int length = (int)strcspn(path + 1, "/");
    return has_member(json_object_get(value, text("%.*s", length, path + 1)), path + 1 + length);
}

START_TEST(each_command_has_its_exit_code_and_json_members)
{
    char *rest = read_file(RELEASE "json.txt", NULL);
    outcome result = {""};
    for (record r; next_record(&rest, &r);) {
        if (is(&r, "$"))
            result = run(*r.cells[1] - '0', "%s", r.cells[2]);
        else
            ck_assert_msg(has_member(result.json, r.cells[0]), "%s\nlost %s", result.command,
                          r.cells[0]);
    }
}
END_TEST

START_TEST(stored_files_and_digests_hold)
{
    run(0, "cp '" RELEASE "'*.gguf '" RELEASE "'*.manifest .");
    run(0, "gguf-repack repacked.gguf plain.gguf --layout plain");
    expect_same_file("plain.gguf", "plain-rows.gguf");
    run(0, "gguf-hash repacked.gguf --check repacked.manifest --strict");

    run(0, "gguf-verify set-00002-of-00003.gguf --strict");
    run(0, "gguf-hash set-00001-of-00003.gguf --check set.manifest --strict");
    run(0, "gguf-edit set-00003-of-00003.gguf merged.gguf --merge");
    expect_same_file("merged.gguf", "packs/llama-PTQ1_0.gguf");

    run(0, "for f in $(cut -d' ' -f5 packs.manifest); do gguf-hash $f --weights --no-layer; done | "
           "cmp - packs.manifest");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, each_header_declares_what_it_did);
    tcase_add_test(tests, the_shared_library_exports_what_it_did);
    tcase_add_test(tests, each_tool_has_the_flags_that_it_had);
    tcase_add_test(tests, no_finding_code_is_lost);
    tcase_add_test(tests, each_command_has_its_exit_code_and_json_members);
    tcase_add_test(tests, stored_files_and_digests_hold);
}
