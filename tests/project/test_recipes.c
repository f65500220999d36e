/* Runs the commands of docs/recipes.md, and of that page as each release had it. The commands of
 * one page run in order, in one folder. */
#include "tests/support/support.h"

static const char *const pages[] = {
    "docs/recipes.md",
    "tests/release/0.1.0/recipes.md",
    "tests/release/0.2.0/recipes.md",
};

/* Released commands whose meaning changed on purpose, and the steps that take their place. */
static const struct {
    const char *command, *upgrade;
} breaks[] = {
    /* CHANGELOG.md, 0.3.0: ollama means the current one, which applies the rotation. */
    {"gguf-verify mainline.gguf --for ollama            # exits with 1",
     "gguf-verify mainline.gguf --for ollama@0.24"},
};

static const char *upgraded(const char *command)
{
    for (size_t i = 0; i < TK_COUNT(breaks); i++)
        if (strcmp(command, breaks[i].command) == 0)
            return breaks[i].upgrade;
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
