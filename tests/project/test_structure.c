/* The rules of docs/architecture.md that the compiler does not hold us to. */
#include "tests/support/support.h"

#include "model/family.h"

#define IN_SOURCE "cd '" SOURCE_DIR "' && "

/* In the order of the page's table, which a folder's includes must follow. */
static const char *folders(void)
{
    return run(0, IN_SOURCE
               "sed -En 's/^\\| `([a-z]+)\\/` .*/\\1/p' docs/architecture.md | xargs printf '%%s '")
        .out;
}

/* `command` finds what breaks a rule. */
static void expect_none(const char *command)
{
    outcome found = run(ANY_STATUS, IN_SOURCE "%s", command);
    ck_assert_msg(!*found.out && !*found.err, "%s\n%.3000s%s", command, found.out, found.err);
}

START_TEST(the_page_lists_every_folder)
{
    ck_assert_str_eq(folders(), LIBRARY_FOLDERS " cli ");
    expect_none(text("ls -d */ | tr -d / | grep -vxE 'build.*|include|samples|tests|%s' | while "
                     "read -r f; do find \"$f\" -name '*.[ch]'; done",
                     run(0, "printf '%%s|' %s", folders()).out));
}
END_TEST

START_TEST(a_folder_includes_only_those_above_it)
{
    char *rest = text("%s", folders());
    const char *allowed = "ternkit";
    for (const char *folder; *(folder = strsep(&rest, " "));) {
        allowed = text("%s|%s", allowed, folder);
        expect_none(text("grep -rn '^#include \"' %s | grep -vE '\"(%s)/'", folder, allowed));
    }
    expect_none("grep -rn '^#include \"' include samples --include='*.[ch]'");
}
END_TEST

/* Any folder may include a public header, so this looks at what the objects call. */
START_TEST(a_folder_calls_only_those_above_it)
{
    char *rest = text("%s", LIBRARY_FOLDERS);
    for (const char *folder; (folder = strsep(&rest, " "));) {
        run(0,
            "set -o pipefail; for f in $(" IN_SOURCE "find %s -name '*.c'); do o='" OBJECTS_DIR
            "'/$f.o; test ! -e \"$o\" || nm -gP \"$o\"; done | grep '^_*tk_' > symbols",
            folder);
        const char *beyond = run(0, "awk '$2 != \"U\" { print $1 }' symbols >> defined; awk '$2 == "
                                    "\"U\" { print $1 }' symbols | { grep -vxFf defined || true; }")
                                 .out;
        ck_assert_msg(!*beyond, "%s/ calls what lies below it:\n%s", folder, beyond);
    }
}
END_TEST

START_TEST(only_the_model_folder_names_an_architecture)
{
    const char *names =
        run(0, "echo '%s' | sed 's/, /|/g' | tr -d '\\n'", tk_architecture_list(TK_RUNS).text).out;
    expect_text(names, "|llama|");
    expect_none(text(
        "grep -rniwE '%s' include %s | grep -v '^model/' | sed -E "
        "'s/llama[.-][a-z]|qwen2\\.5//gi; s/BitNet|bitnet\\.c|method, .bitnet//g' | grep -iwE '%s'",
        names, folders(), names));
}
END_TEST

START_TEST(every_flag_that_the_library_names_exists)
{
    run(0, "for tool in '" TOOLS_DIR "'/gguf-*; do \"$tool\" --help | grep -oE '^  (-., "
           ")?--[a-z0-9-]+' | grep -oE -e '--.*'; done > flags; grep -x -e --force flags");
    expect_none(
        text("grep -rh '\"' " LIBRARY_FOLDERS
             " | grep -vE 'llama-|given beside|convert_hf' | grep -oE '[\" ]--[a-z][a-z0-9-]+' | "
             "cut -c2- | grep -vxFf '%s/flags'",
             run(0, "printf %%s \"$PWD\"").out));
}
END_TEST

START_TEST(only_a_systems_files_include_its_headers)
{
    expect_none(text(
        "grep -rnE '#include <(sys/|unistd|fcntl|dirent|pthread|spawn|poll|dlfcn|windows)' "
        "include %s | grep -vE "
        "'^[^:]*((posix|windows|core/system/lock)[.]c|core/system/(posix|windows)/[a-z]+[.][ch]):'",
        folders()));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, the_page_lists_every_folder);
    tcase_add_test(tests, a_folder_includes_only_those_above_it);
    tcase_add_test(tests, a_folder_calls_only_those_above_it);
    tcase_add_test(tests, only_the_model_folder_names_an_architecture);
    tcase_add_test(tests, every_flag_that_the_library_names_exists);
    tcase_add_test(tests, only_a_systems_files_include_its_headers);
}
