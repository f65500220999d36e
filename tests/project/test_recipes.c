/* Runs the commands of docs/recipes.md, and of that page as each release had it. The commands of
 * one page run in order, in one folder. */
#include "tests/support/support.h"

static const char *const pages[] = {
    "docs/recipes.md",
    "tests/release/0.1.0/recipes.md",
    "tests/release/0.2.0/recipes.md",
};

/* Released commands that now fail on purpose. Each must fail with just this finding, and the step
 * that takes its place must succeed. */
static const struct {
    const char *command, *code, *upgrade;
} breaks[] = {
    /* 0.1.0 passed a file from which Ollama computes NaN. The step is the suggested command. */
    {"gguf-verify plain.gguf --for ollama --against pack.gguf", "runtime.refuses",
     "gguf-quantize plain.gguf out.gguf --for ollama && gguf-verify out.gguf --against pack.gguf"},
    /* CHANGELOG.md, 0.3.0: --for exited 0 for "unknown". Such a file is to be tested in the
     * runtime, as tests/peers/test_ollama.py does, and the rest of the command still holds. */
    {"gguf-verify tuned.gguf --against checkpoint --for ollama", "runtime.unchecked",
     "gguf-verify tuned.gguf --against checkpoint"},
};

static const char *upgraded(const char *command)
{
    for (size_t i = 0; i < TK_COUNT(breaks); i++) {
        if (strcmp(command, breaks[i].command) == 0) {
            ck_assert_str_eq(fault_codes(run(1, "%s --json", command)), breaks[i].code);
            return breaks[i].upgrade;
        }
    }
    return command;
}

START_TEST(every_recipe_works)
{
    run(0, "cp '" SOURCE_DIR "/samples/tiny-PQ2_0.gguf' pack.gguf");
    run(0, "head -c 50M /dev/zero | cat pack.gguf - > long.gguf");
    char *rest = read_file(text(SOURCE_DIR "/%s", pages[_i]), NULL), *line;
    bool is_released = tk_starts_with(pages[_i], "tests/release/"), in_block = false;
    int commands = 0;
    while ((line = strsep(&rest, "\n"))) {
        if (tk_starts_with(line, "```")) {
            in_block = !in_block;
        } else if (in_block) {
            run(strstr(line, "# exits with 1") ? 1 : 0,
                "set -o pipefail; URL=file://$PWD/long.gguf; %s",
                is_released ? upgraded(line) : line);
            commands++;
        }
    }
    ck_assert_int_gt(commands, 20);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, every_recipe_works, 0, TK_COUNT(pages));
}
