/* Runs the commands of docs/recipes.md, in order, in one folder. */
#include "tests/support/support.h"

START_TEST(every_recipe_works)
{
    run(0, "cp '" SOURCE_DIR "/samples/tiny-PQ2_0.gguf' pack.gguf");
    run(0, "head -c 50M /dev/zero | cat pack.gguf - > long.gguf");
    char *rest = read_file(SOURCE_DIR "/docs/recipes.md", NULL), *line;
    bool in_block = false;
    int commands = 0;
    while ((line = strsep(&rest, "\n"))) {
        if (tk_starts_with(line, "```")) {
            in_block = !in_block;
        } else if (in_block) {
            run(strstr(line, "# exits with 1") ? 1 : 0,
                "set -o pipefail; URL=file://$PWD/long.gguf; %s", line);
            commands++;
        }
    }
    ck_assert_int_gt(commands, 20);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, every_recipe_works);
}
