/* The tools as Windows starts them: with one line of UTF-16, and no shell to expand it. */
#include "tests/support/windows.h"

#include "core/system/system.h"
#include "tests/support/draft.h"

#define PACK "packs/qwen35-PQ2_0.gguf"
#define CONVERTED "packs/qwen35-PTQ1_0.gguf"

static void copy(const char *from, const char *to)
{
    ck_assert(CopyFileW(wide(from), wide(to), FALSE));
}

static size_t entries_of(const char *folder)
{
    tk_arena arena = {0};
    const char **paths = tk_folder_list_all(&arena, folder, report);
    size_t count = 0;
    expect_ok(paths);
    while (paths[count])
        count++;
    tk_arena_free(&arena);
    return count;
}

START_TEST(arguments_and_paths_are_unicode)
{
    copy(PACK, "модель 三値 🌳.gguf");
    outcome result = run(0, "gguf-quantize \"модель 三値 🌳.gguf\" .\\größe🌳.gguf PTQ1_0");
    expect_text(result.out, "größe🌳.gguf");
    copy("größe🌳.gguf", "out.gguf");
    expect_same_file("out.gguf", CONVERTED);
    run(0, "gguf-edit out.gguf named.gguf --set general.name=三値");
    expect_text(run(0, "gguf-inspect named.gguf").out, "三値");
}
END_TEST

START_TEST(wildcards_are_expanded_in_operands_alone)
{
    ck_assert_int_eq(tk_folder_create("models"), 0);
    copy(PACK, "models/a.gguf");
    copy(PACK, "models/B.GGUF");
    copy(PACK, "models/c.bin");
    const char *out = run(0, "gguf-verify mod*\\?.gguf").out;
    ck_assert_msg(strstr(out, "a.gguf") && strstr(out, "B.GGUF") && !strstr(out, "c.bin"), "%s",
                  out);
    expect_text(run(2, "gguf-verify models\\*.none").err, "*.none");

    write_file("general.name.txt", "", 0);
    run(0, "gguf-edit " PACK " out.gguf --remove general.nam*");
    ck_assert(!strstr(run(0, "gguf-inspect out.gguf").out, "tiny qwen35"));
}
END_TEST

/* In text mode, the first byte 26 would end the input. */
START_TEST(the_standard_streams_are_binary)
{
    const char *digest = run(0, "gguf-hash " PACK " --weights").out;
    ck_assert(!strchr(digest, '\r'));
    run(0, "cmd /c gguf-quantize - out.gguf PTQ1_0 < packs\\qwen35-PQ2_0.gguf");
    expect_same_file("out.gguf", CONVERTED);
}
END_TEST

START_TEST(an_input_is_known_under_any_name)
{
    static const char *const names[] = {"IN.GGUF", ".\\in.gguf", "in.gguf.", "link.gguf"};
    copy(PACK, "in.gguf");
    ck_assert_int_eq(tk_path_link("in.gguf", "link.gguf"), 0);
    for (size_t i = 0; i < TK_COUNT(names); i++)
        expect_finding(run(2, "gguf-quantize in.gguf %s PTQ1_0 --force --json", names[i]),
                       "usage.output_is_input");
    expect_same_file("in.gguf", PACK);
}
END_TEST

START_TEST(outputs_of_every_kind_replace_older_ones)
{
    static const char *const jobs[] = {
        "gguf-quantize " PACK " out\\file.gguf Q2_0",
        "gguf-edit " PACK " out\\set.gguf --split 14",
        "gguf-export " PACK " out\\folder --format hf",
    };
    ck_assert_int_eq(tk_folder_create("out"), 0);
    for (size_t i = 0; i < TK_COUNT(jobs); i++) {
        run(0, "%s", jobs[i]);
        run(2, "%s", jobs[i]);
        run(0, "%s --force", jobs[i]);
    }
    ck_assert_uint_eq(entries_of("out"), 4);
    run(0, "gguf-verify out\\file.gguf out\\set-00001-of-00002.gguf");
    run(0, "gguf-inspect out\\folder");
}
END_TEST

/* As while a runtime has the model loaded. */
START_TEST(an_output_in_use_is_left_whole)
{
    ck_assert_int_eq(tk_folder_create("out"), 0);
    copy(PACK, "out/model.gguf");
    HANDLE held =
        CreateFileA("out/model.gguf", GENERIC_READ, FILE_SHARE_READ, NULL, OPEN_EXISTING, 0, NULL);
    outcome result = run(2, "gguf-quantize " PACK " out/model.gguf PTQ1_0 --force");
    CloseHandle(held);
    expect_text(result.err, "Another program has it open");
    expect_same_file("out/model.gguf", PACK);
    expect_text(result.err, "kept as out/model.gguf.new");
    expect_same_file("out/model.gguf.new", CONVERTED);
    ck_assert_uint_eq(entries_of("out"), 2);
}
END_TEST

START_TEST(a_suggested_command_is_for_powershell)
{
    copy(PACK, "it's $mine.gguf");
    expect_text(run(0, "gguf-inspect \"it's $mine.gguf\"").out,
                "gguf-quantize 'it''s $mine.gguf' ");
}
END_TEST

/* One F16 matrix of zeros but for its last weight, which lies past 4 GiB. */
static void write_huge(const char *path, uint16_t last)
{
    enum { WIDTH = 4096, ROWS = (1 << 19) + 64 };
    draft *d = draft_new("test");
    draft_add(d, "blk.0.ffn_up.weight", TK_F16, WIDTH, 1, NULL)->dims[1] = ROWS;
    draft_save(d, path);
    FILE *file = fopen(path, "r+b");
    ck_assert(file && _fseeki64(file, INT64_C(2) * WIDTH * (ROWS - 1) - 2, SEEK_END) == 0);
    ck_assert(fwrite(&last, 2, 1, file) == 1 && fclose(file) == 0);
}

START_TEST(a_file_past_four_gigabytes_converts)
{
    uint16_t last;
    write_huge("huge.gguf", 0x3E00); /* 1.5 */
    run(0, "gguf-quantize huge.gguf out.gguf BF16 --no-sync --allow-errors");
    const tk_tensor *tensor = open_model("out.gguf")->header->tensors;
    ck_assert(tensor->type == TK_BF16 && tensor->size > UINT32_MAX);
    expect_ok(tk_tensor_read(tensor, tensor->size - 2, &last, 2, report));
    ck_assert_uint_eq(last, 0x3FC0);
}
END_TEST

/* Level +2 in the last block is found only when the rest has been written. */
START_TEST(a_failed_run_leaves_nothing)
{
    draft *d = draft_new("test");
    draft_tensor *tensor = draft_add_ternary(d, "blk.0.ffn_up.weight", TK_PQ2_0, 1024, 4096);
    tensor->bytes[tensor->size - 1] = 0xFF;
    draft_save(d, "in.gguf");
    ck_assert_int_eq(tk_folder_create("out"), 0);
    run(1, "gguf-quantize in.gguf out\\model.gguf PTQ1_0");
    ck_assert_uint_eq(entries_of("out"), 0);
}
END_TEST

static BOOL WINAPI ignore(DWORD event)
{
    return event == CTRL_C_EVENT;
}

/* It goes to all that share a console, so this process joins the child's own. */
static bool press_ctrl_c(PROCESS_INFORMATION child)
{
    FreeConsole();
    return AttachConsole(child.dwProcessId) && SetConsoleCtrlHandler(ignore, TRUE) &&
           GenerateConsoleCtrlEvent(CTRL_C_EVENT, 0);
}

START_TEST(a_stopped_run_leaves_nothing)
{
    bool is_killed = _i;
    write_huge("huge.gguf", 0);
    ck_assert_int_eq(tk_folder_create("out"), 0);
    SetConsoleCtrlHandler(NULL, FALSE); /* a child would inherit being deaf to it */
    PROCESS_INFORMATION child =
        start_command("gguf-quantize huge.gguf out\\model.gguf Q4_K_M -t 1", CREATE_NO_WINDOW);
    while (entries_of("out") == 0)
        ck_assert(WaitForSingleObject(child.hProcess, 1) == WAIT_TIMEOUT);
    ck_assert(is_killed ? TerminateProcess(child.hProcess, 9) : press_ctrl_c(child));
    ck_assert_uint_eq(finish_command(child), is_killed ? 9 : CONTROL_C_EXIT);
    ck_assert_uint_eq(entries_of("out"), 0);
    ck_assert(is_killed || strstr(read_file(".err", NULL), "[system.interrupted]"));
}
END_TEST

/* The holder lets go once the new file has its temporary name, and so is about to be renamed. */
START_TEST(an_output_that_is_held_for_a_moment_is_replaced)
{
    ck_assert_int_eq(tk_folder_create("out"), 0);
    copy(PACK, "out/model.gguf");
    HANDLE held =
        CreateFileA("out/model.gguf", GENERIC_READ, FILE_SHARE_READ, NULL, OPEN_EXISTING, 0, NULL);
    PROCESS_INFORMATION child =
        start_command("gguf-quantize " PACK " out/model.gguf PTQ1_0 --force", 0);
    while (entries_of("out") < 2 && WaitForSingleObject(child.hProcess, 1) == WAIT_TIMEOUT)
        continue;
    WaitForSingleObject(child.hProcess, 500);
    CloseHandle(held);
    ck_assert_uint_eq(finish_command(child), 0);
    expect_same_file("out/model.gguf", CONVERTED);
    ck_assert_uint_eq(entries_of("out"), 1);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, arguments_and_paths_are_unicode);
    tcase_add_test(tests, wildcards_are_expanded_in_operands_alone);
    tcase_add_test(tests, the_standard_streams_are_binary);
    tcase_add_test(tests, an_input_is_known_under_any_name);
    tcase_add_test(tests, outputs_of_every_kind_replace_older_ones);
    tcase_add_test(tests, an_output_in_use_is_left_whole);
    tcase_add_test(tests, a_suggested_command_is_for_powershell);
    tcase_add_test(tests, a_file_past_four_gigabytes_converts);
    tcase_add_test(tests, a_failed_run_leaves_nothing);
    tcase_add_loop_test(tests, a_stopped_run_leaves_nothing, 0, 2);
    tcase_add_test(tests, an_output_that_is_held_for_a_moment_is_replaced);
}
