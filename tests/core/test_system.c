/* The contract of core/system/system.h, which every system's folder must keep. */
#include "tests/support/support.h"

#include "core/report/shell.h"
#include "core/system/system.h"

#include <errno.h>

#define FOREIGN "модель 三値 🌳"

static void create(const char *path, const char *content)
{
    tk_handle file;
    ck_assert_int_eq(tk_handle_create(path, &file), 0);
    ck_assert_int_eq(tk_handle_write_at(file, 0, content, strlen(content)), 0);
    tk_handle_close(file);
}

static const char *content_of(tk_handle file)
{
    char *content = allocate(64, 1);
    size_t got;
    ck_assert_int_eq(tk_handle_read_at(file, 0, content, 63, &got), 0);
    ck_assert_uint_eq(got, strlen(content));
    tk_handle_close(file);
    return content;
}

static tk_handle opened(const char *path)
{
    tk_handle file;
    ck_assert_int_eq(tk_handle_open(path, &file), 0);
    return file;
}

/* Each with a bar after it. */
static const char *names_in(const char *folder)
{
    tk_arena arena = {0};
    const char *names = "", **paths = tk_folder_list_all(&arena, folder, report);
    expect_ok(paths);
    for (; *paths; paths++)
        names = text("%s%s|", names, tk_path_name(*paths));
    tk_arena_free(&arena);
    return names;
}

START_TEST(positions_reach_past_four_gigabytes)
{
    const uint64_t far = (UINT64_C(1) << 32) + 5;
    char bytes[8] = {0};
    tk_status status;
    tk_handle file;
    size_t got;
    ck_assert_int_eq(tk_handle_create_scratch(&file), 0);
    ck_assert_int_eq(tk_handle_write_at(file, far, "far", 3), 0);
    ck_assert_int_eq(tk_handle_write_at(file, 5, "low", 3), 0);
    ck_assert(tk_handle_status(file, &status) == 0 && status.size == far + 3);
    ck_assert(tk_handle_read_at(file, far, bytes, 7, &got) == 0 && got == 3);
    ck_assert_str_eq(bytes, "far");
    ck_assert(tk_handle_read_at(file, far + 9, bytes, 7, &got) == 0 && got == 0);
    tk_handle_close(file);
}
END_TEST

START_TEST(names_are_unicode_and_may_be_long)
{
    const char *folder = FOREIGN;
    for (int depth = 0; depth < 8; depth++, folder = text("%s/%040d", folder, depth))
        ck_assert_int_eq(tk_folder_create(folder), 0);
    create(folder, "deep");
    create(FOREIGN "/" FOREIGN, "near");
    ck_assert_str_eq(content_of(opened(folder)), "deep");
    ck_assert_str_eq(names_in(FOREIGN), text("%040d|" FOREIGN "|", 1));
}
END_TEST

START_TEST(a_file_is_known_under_another_name)
{
    tk_status first, second, other;
    create("first", "same");
    create("other", "same");
    ck_assert_int_eq(tk_path_link("first", "second"), 0);
    ck_assert(!tk_path_status("first", &first) && !tk_path_status("packs/./", &other));
    ck_assert(first.kind == TK_NODE_FILE && first.links == 2 && other.kind == TK_NODE_FOLDER);
    ck_assert(!tk_path_status("./second", &second) && !tk_path_status("other", &other));
    ck_assert(tk_is_same_file(&first, &second) && !tk_is_same_file(&first, &other));
}
END_TEST

START_TEST(only_renaming_replaces_a_file)
{
    tk_handle file;
    create("old", "old");
    create("new", "new");
    ck_assert_int_eq(tk_handle_create("old", &file), EEXIST);
    ck_assert_int_eq(tk_path_link("new", "old"), EEXIST);
    ck_assert_str_eq(content_of(opened("old")), "old");
    ck_assert_int_eq(tk_path_rename("new", "old"), 0);
    ck_assert_str_eq(content_of(opened("old")), "new");
    ck_assert_int_eq(tk_handle_open("new", &file), ENOENT);
    ck_assert_int_eq(tk_handle_open("new/file", &file), ENOENT);
}
END_TEST

START_TEST(an_open_file_may_be_moved)
{
    create("before", "content");
    tk_handle file = opened("before");
    ck_assert_int_eq(tk_path_rename("before", "after"), 0);
    ck_assert_str_eq(content_of(file), "content");
}
END_TEST

START_TEST(a_nameless_file_lasts_only_if_it_is_named)
{
    tk_handle lost, kept;
    ck_assert_int_eq(tk_folder_create("folder"), 0);
    if (tk_handle_create_nameless("folder", &lost) != 0) {
        ck_assert(!TK_ON_WINDOWS); /* elsewhere it is up to the file system */
        return;
    }
    create("folder/taken", "older");
    ck_assert_int_eq(tk_handle_link(lost, "folder/taken"), EEXIST);
    tk_handle_close(lost);
    ck_assert_int_eq(tk_handle_create_nameless("folder", &kept), 0);
    ck_assert_int_eq(tk_handle_write_at(kept, 0, "kept", 4), 0);
    ck_assert_int_eq(tk_handle_link(kept, "folder/kept"), 0);
    tk_handle_close(kept);
    ck_assert_str_eq(names_in("folder"), "kept|taken|");
    ck_assert_str_eq(content_of(opened("folder/kept")), "kept");
    ck_assert_str_eq(content_of(opened("folder/taken")), "older");
}
END_TEST

START_TEST(a_lock_file_goes_with_its_lock)
{
    tk_handle file;
    ck_assert_int_eq(tk_lock_file_take("lock", true, &file), 0);
    ck_assert_int_eq(tk_lock_file_take("lock", false, &(tk_handle){0}), EBUSY);
    ck_assert(file_exists("lock"));
    tk_unlock_file("lock", file);
    ck_assert(!file_exists("lock"));
}
END_TEST

/* tests/peers/test_powershell.py has PowerShell itself read such words. */
START_TEST(words_are_quoted_for_powershell)
{
    static const char *const cases[][2] = {
        {"C:\\models\\a.gguf", "C:\\models\\a.gguf"},
        {"my $model; a,b", "'my $model; a,b'"},
        {"-x.gguf", "'-x.gguf'"},
        {"it's ‘so’", "'it''s ‘‘so’’'"},
        {"a\033$b", "\"a`u{1B}`u{24}b\""},
        {"", "''"},
    };
    tk_arena arena = {0};
    for (size_t i = 0; i < TK_COUNT(cases); i++)
        ck_assert_str_eq(tk_powershell.quote(&arena, cases[i][0], report), cases[i][1]);
    tk_arena_free(&arena);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, positions_reach_past_four_gigabytes);
    tcase_add_test(tests, names_are_unicode_and_may_be_long);
    tcase_add_test(tests, a_file_is_known_under_another_name);
    tcase_add_test(tests, only_renaming_replaces_a_file);
    tcase_add_test(tests, an_open_file_may_be_moved);
    tcase_add_test(tests, a_nameless_file_lasts_only_if_it_is_named);
    tcase_add_test(tests, a_lock_file_goes_with_its_lock);
    tcase_add_test(tests, words_are_quoted_for_powershell);
}
