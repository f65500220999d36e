/* What all tools have in common. */
#include "tests/support/support.h"

#define PACK "packs/qwen3-PQ2_0.gguf"

static const struct {
    const char *name, *arguments; /* the arguments lead to a file that is not there */
} tools[] = {
    {"gguf-inspect", "gone"},
    {"gguf-verify", "gone"},
    {"gguf-quantize", "gone out F16"},
    {"gguf-hadamard", "check gone"},
    {"gguf-diff", "gone gone"},
    {"gguf-repack", "gone out --layout plain"},
    {"gguf-hash", "gone"},
    {"gguf-edit", "gone out"},
    {"gguf-export", "gone out.npz"},
    {"gguf-run", "score gone --text gone"},
};

START_TEST(every_tool_behaves_alike)
{
    const char *tool = tools[_i].name;
    expect_text(run(0, "%s --help", tool).out, text("Examples:\n  %s ", tool));
    ck_assert_str_eq(run(0, "%s --version", tool).out, text("%s (ternkit) " TK_VERSION "\n", tool));
    expect_text(run(2, "%s", tool).err, "--help");
    expect_text(run(2, "%s %s --queit", tool, tools[_i].arguments).err, "Did you mean --quiet?");
    ck_assert_str_eq(fault_codes(run(2, "%s --nonsense --json", tool)), "usage.arguments");
    ck_assert_str_eq(fault_codes(run(2, "%s -t 2 %s --json", tool, tools[_i].arguments)),
                     "system.not_found");
    outcome failed = run(2, "%s %s --quiet", tool, tools[_i].arguments);
    ck_assert_str_eq(failed.out, "");
    expect_text(failed.err, "gone");
}
END_TEST

START_TEST(manuals_and_completions_cover_every_option)
{
    const char *tool = tools[_i].name;
    run(0,
        "set -e; t=%s; for kind in bash zsh fish; do $t --generate $kind > $kind; done\n"
        "$t --generate man | sed 's/\\\\&//g; s/\\\\-/-/g' > man\n"
        "$t --help | sed -En 's/^  (-., )?--([a-z0-9-]+).*/\\2/p' > options",
        tool);
    const char *options = read_file("options", NULL);
    expect_text(options, "json\nquiet\n");
    /* Each list is taken from where an option is defined, and not from any mention of it. */
    static const char *const lists[] = {
        "sed -En 's/^\\\\fB(-., )?--([a-z0-9-]+)\\\\fI.*/\\2/p' man",
        "sed -En \"s/^    '\\*--([a-z0-9-]+).*/\\1/p\" zsh",
        "sed -En 's/^complete -c [a-z-]+ -l ([a-z0-9-]+).*/\\1/p' fish",
        "source ./bash; $(complete -p | cut -d' ' -f5) x --; printf '%s\\n' \"${COMPREPLY[@]#--}\"",
    };
    for (size_t i = 0; i < TK_COUNT(lists); i++)
        ck_assert_str_eq(run(0, "%s", lists[i]).out, options);
    ck_assert_str_eq(run(0, "source ./bash; _%s %s --vers; echo $COMPREPLY", tool, tool).out,
                     "--version\n");
    ck_assert_str_eq(run(0, "source ./bash; _%s %s l --id42; echo $COMPREPLY", tool, tool).out,
                     "legacy\n");
}
END_TEST

START_TEST(mistakes_get_the_nearest_match)
{
    static const char *const cases[][2] = {
        {"gguf-quantize " PACK " out PTQ10", "Did you mean PTQ1_0?"},
        {"gguf-quantize " PACK " out Q2_0 --lossy --method bets", "Did you mean best?"},
        {"gguf-quantize " PACK " out Q2_0 -lossy", "Did you mean --lossy?"},
        {"gguf-quantize " PACK " out Q2_0 --method best", "--lossy"},
        {"gguf-quantize " PACK " out Q2_0 --tensor-type '(=F16'", "pattern"},
        {"gguf-quantize " PACK " out pq2", "Did you mean PQ2_0?"},
        {"gguf-quantize " PACK " out 42", "Did you mean Q2_0?"},
        {"gguf-hadamard fold " PACK " out --exclude ffn_dwon", "ffn_dwon"},
        {"gguf-hadamard check " PACK " --type F16", "does nothing"},
        {"gguf-hadamard --help > /dev/full", "No space"},
        {"gguf-hadamard unflod " PACK " out", "Did you mean unfold?"},
        {"gguf-inspect " PACK " --key general.nmae", "Did you mean general.name?"},
        {"gguf-inspect " PACK " --values token_embd", "Did you mean token_embd.weight?"},
        {"gguf-inspect " PACK " --key", "needs a value"},
        {"gguf-inspect " PACK " --stats=yes", "takes no value"},
        {"gguf-inspect " PACK " -t many", "whole number"},
        {"gguf-inspect " PACK " " PACK, "too many"},
        {"TERNKIT_CPU=mmx gguf-inspect " PACK, "TERNKIT_CPU"},
    };
    for (size_t i = 0; i < TK_COUNT(cases); i++)
        expect_text(run(2, "%s", cases[i][0]).err, cases[i][1]);
}
END_TEST

START_TEST(options_stand_anywhere)
{
    outcome result = run(0, "gguf-quantize -t2 " PACK " -fq --threads=1 -- -out.gguf ptq1_0");
    ck_assert_str_eq(text("%s%s", result.out, result.err), "");
    ck_assert(open_model("./-out.gguf")->header->tensors[0].type == TK_PTQ1_0);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, every_tool_behaves_alike, 0, TK_COUNT(tools));
    tcase_add_loop_test(tests, manuals_and_completions_cover_every_option, 0, TK_COUNT(tools));
    tcase_add_test(tests, mistakes_get_the_nearest_match);
    tcase_add_test(tests, options_stand_anywhere);
}
