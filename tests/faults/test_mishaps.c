/* What goes wrong around a run: signals, disks, other processes. The input and an older output
 * stay whole, and nothing partial is left. */
#include "tests/support/support.h"

#include <linux/capability.h>
#include <signal.h>
#include <sys/prctl.h>

#define CONVERT FAULTY_TOOLS "/gguf-quantize in.gguf o/out.gguf PTQ1_0"
#define MID_WRITE "FAULT=write FAULT_AT=6 "

/* Tests that loop run once as usual, and once on a file system with few features. */
static void set_up(int old_disk)
{
    if (old_disk)
        setenv("FAULT_OLD_DISK", "1", 1);
    run(0, "mkdir o && cp packs/qwen35-PQ2_0.gguf in.gguf && chmod u+w in.gguf && echo older > "
           "o/out.gguf");
}

static void expect_untouched(void)
{
    expect_same_file("in.gguf", "packs/qwen35-PQ2_0.gguf");
    ck_assert_str_eq(run(0, "cat o/out.gguf; ls -A o").out, "older\nout.gguf\n");
}

START_TEST(a_signal_leaves_nothing)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    set_up(_i);
    for (size_t i = 0; i < TK_COUNT(signals); i++) {
        signal(signals[i], SIG_DFL);
        outcome result = run(128 + signals[i],
                             MID_WRITE "FAULT_RUN=\"kill -%d $$\" exec " CONVERT " -f", signals[i]);
        expect_text(result.err, "Interrupted");
        expect_untouched();
    }
}
END_TEST

START_TEST(sigkill_leaves_nothing_that_looks_finished)
{
    set_up(_i);
    run(128 + SIGKILL, MID_WRITE "FAULT_RUN=\"kill -KILL $$\" exec " CONVERT " -f");
    if (_i) {
        run(1, "gguf-inspect o/.ternkit-*.part");
        run(0, "rm o/.ternkit-*.part");
    }
    expect_untouched();
}
END_TEST

START_TEST(a_full_disk_gives_one_message)
{
    set_up(_i);
    ck_assert_str_eq(fault_codes(run(2, MID_WRITE CONVERT " -f --json")), "system.disk_full");
    expect_untouched();
    ck_assert_str_eq(fault_codes(run(2, "ulimit -f 100; " CONVERT " -f --json")),
                     "system.disk_full");
    expect_untouched();
}
END_TEST

START_TEST(a_disk_without_room_is_not_tried)
{
    set_up(0);
    /* A sparse file whose one tensor has 2^43 weights: 1.1 TB, and 35 TB as F32. */
    run(0,
        "printf "
        "'GGUF\\3\\0\\0\\0\\1\\0\\0\\0\\0\\0\\0\\0\\0\\0\\0\\0\\0\\0\\0\\0\\1\\0\\0\\0\\0\\0\\0\\0w"
        "\\1\\0\\0\\0\\0\\0\\0\\0\\0\\10\\0\\0\\51\\0\\0\\0' > big.gguf && truncate -s $((64 + 18 "
        "* 2**36)) big.gguf");
    const json_t *finding = expect_finding(
        run(2, "gguf-quantize big.gguf o/out.gguf F32 -f --json"), "system.disk_full");
    expect_text(text_of(finding, "message"), "32.0 TiB");
    expect_untouched();
}
END_TEST

START_TEST(a_read_only_folder_is_named)
{
    set_up(0);
    prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE); /* or root could write all the same */
    outcome result =
        run(2, "chmod a-w o; " CONVERT " -f --json; status=$?; chmod u+w o; exit $status");
    ck_assert_str_eq(fault_codes(result), "system.permission");
    expect_untouched();
    ck_assert_str_eq(fault_codes(run(2, "gguf-quantize in.gguf no/out.gguf F16 --json")),
                     "system.not_found");
}
END_TEST

START_TEST(an_input_that_shrinks_is_noticed)
{
    set_up(_i);
    outcome result = run(2, "cp in.gguf copy; " MID_WRITE
                            "FAULT_RUN='truncate -s 100000 in.gguf' " CONVERT " -f --json");
    ck_assert_str_eq(fault_codes(result), "system.input_changed");
    run(0, "mv copy in.gguf");
    expect_untouched();
}
END_TEST

START_TEST(an_input_is_never_replaced)
{
    static const char *const jobs[] = {
        "gguf-quantize in.gguf %s PTQ1_0",
        "gguf-quantize - %s COPY < in.gguf",
        "gguf-hadamard unfold soft %s",
        "gguf-repack in.gguf %s --layout 4x8",
        "gguf-edit in.gguf %s",
        "ln -sf %s a.npz; gguf-export in.gguf a.npz --folded",
        "gguf-inspect in.gguf --html %s",
        "gguf-hadamard fold packs/qwen35-unfolded-F32.gguf %s --like in.gguf",
    };
    static const char *const names[] = {"in.gguf", "o/../in.gguf", "soft", "hard", "here/in.gguf"};
    set_up(0);
    run(0, "ln -s in.gguf soft && ln in.gguf hard && ln -s . here");
    for (size_t i = 0; i < TK_COUNT(names); i++) {
        const char *job = jobs[_i], *at = strstr(job, "%s");
        expect_finding(run(2, "%.*s%s%s --force --json", (int)(at - job), job, names[i], at + 2),
                       "usage.output_is_input");
    }
    expect_untouched();
}
END_TEST

START_TEST(a_file_may_be_named_like_standard_input)
{
    run(0, "cp packs/qwen3-PQ2_0.gguf 'standard input'");
    expect_finding(run(2, "gguf-quantize 'standard input' 'standard input' F16 -f --json"),
                   "usage.output_is_input");
}
END_TEST

START_TEST(only_force_replaces_and_only_a_file)
{
    set_up(0);
    expect_finding(run(2, CONVERT " --json"), "usage.output_exists");
    run(0, "mkfifo pipe");
    expect_finding(run(2, "gguf-quantize in.gguf pipe F16 --force --json"), "usage.not_a_file");
    expect_finding(run(2, "gguf-quantize in.gguf o F16 --force --json"), "usage.not_a_file");
    run(0, CONVERT " --force --dry-run");
    expect_untouched();
}
END_TEST

START_TEST(of_two_runs_with_one_output_one_wins_whole)
{
    set_up(_i);
    setenv("FAULT_RUN", "gguf-quantize in.gguf o/out.gguf Q2_0 -f >/dev/null 2>&1", 1);
    expect_finding(run(2, "rm o/out.gguf; " MID_WRITE CONVERT " --json"), "usage.output_exists");
    expect_same_file("o/out.gguf", "packs/qwen35-Q2_0.gguf");
    run(0, MID_WRITE CONVERT " --force");
    expect_same_file("o/out.gguf", "packs/qwen35-PTQ1_0.gguf");
    ck_assert_str_eq(run(0, "ls -A o").out, "out.gguf\n");
}
END_TEST

START_TEST(a_closed_pipe_ends_the_tool)
{
    const char *flood = "gguf-inspect in.gguf --values output.weight --count 80000";
    set_up(0);
    signal(SIGPIPE, SIG_DFL);
    ck_assert_str_eq(run(128 + SIGPIPE, "set -o pipefail; %s | true", flood).err, "");
    expect_text(run(2, "trap '' PIPE; set -o pipefail; %s | true", flood).err, "Broken pipe");
    expect_text(run(2, "gguf-inspect in.gguf > /dev/full").err, "No space left");
    run(2, CONVERT " -f >&-");
    expect_same_file("o/out.gguf", "packs/qwen35-PTQ1_0.gguf");
}
END_TEST

START_TEST(a_set_is_replaced_whole_or_not_at_all)
{
    set_up(_i);
    run(0, "gguf-edit in.gguf o/s.gguf --split 10 --set general.name=older; cksum o/* > sums");
    const char *job = FAULTY_TOOLS "/gguf-edit in.gguf o/s.gguf --split 10 --force --no-sync";
    int at = 1;
    while (run(ANY_STATUS, "FAULT=write FAULT_AT=%d %s", at++, job).status != 0)
        run(0, "cksum o/* | cmp - sums && [ $(ls -A o | wc -l) = 4 ]");
    ck_assert_int_gt(at, 30);
    run(0, "[ $(ls -A o | wc -l) = 4 ] && gguf-diff in.gguf o/s-00001-of-00003.gguf");
}
END_TEST

/* The second run is let loose at each of the first one's writes in turn, and given time to finish
 * unless it has to wait. */
START_TEST(of_two_runs_with_one_set_one_wins_whole)
{
    set_up(_i);
    setenv("FAULT_RUN",
           "(gguf-edit packs/qwen35-PTQ1_0.gguf o/s.gguf --split 10 -fq --no-sync; echo $? > "
           "status) & "
           "for i in $(seq 50); do [ -s status ] && break; sleep 0.002; done",
           1);
    int at = 1;
    for (;; at++) {
        run(0,
            "rm -f status fault-was-reached; FAULT=write FAULT_AT=%d " FAULTY_TOOLS
            "/gguf-edit in.gguf o/s.gguf --split 10 -fq --no-sync",
            at);
        if (!file_exists("fault-was-reached"))
            break;
        run(0, "until [ -s status ]; do sleep 0.01; done; grep -x 0 status && [ $(ls -A o | wc -l) "
               "= 4 ] && "
               "gguf-edit o/s-00001-of-00003.gguf whole.gguf -f --no-sync && "
               "{ cmp whole.gguf in.gguf || cmp whole.gguf packs/qwen35-PTQ1_0.gguf; }");
    }
    ck_assert_int_gt(at, 30);
}
END_TEST

static const char *const readers[] = {
    "gguf-quantize in.gguf o/out.gguf PTQ1_0 -f",
    "gguf-hadamard unfold in.gguf o/out.gguf -f",
    "gguf-repack in.gguf o/out.gguf --layout 4x8 -f",
    "gguf-edit packs/qwen35-PTQ1_0.gguf o/out.gguf --graft in.gguf --only '*' -f",
    "gguf-export in.gguf o/out.npz --folded",
    "gguf-hash in.gguf --sha256",
    "gguf-hash in.gguf --weights",
    "gguf-diff packs/qwen35-PTQ1_0.gguf in.gguf",
    "gguf-inspect in.gguf --stats",
    "gguf-verify in.gguf",
};

/* The size and the time of writing stay as they were, as after cp -p or rsync --inplace. */
START_TEST(an_input_that_is_overwritten_is_noticed)
{
    set_up(0);
    setenv("FAULT_RUN",
           "sleep 0.02; printf x | dd of=in.gguf bs=1 seek=400000 conv=notrunc status=none; touch "
           "-r stamp in.gguf",
           1);
    expect_finding(
        run(2, "touch -r in.gguf stamp; FAULT=read FAULT_AT=12 " FAULTY_TOOLS "/%s --json -t 1",
            readers[_i]),
        "system.input_changed");
    ck_assert_str_eq(run(0, "cat o/out.gguf; ls -A o").out, "older\nout.gguf\n");
}
END_TEST

START_TEST(an_input_may_be_moved_or_replaced)
{
    static const char *const commands[] = {"mv in.gguf moved", "chmod 400 in.gguf",
                                           "ln in.gguf twin", "echo new > new; mv new in.gguf"};
    set_up(0);
    run(0, MID_WRITE "FAULT_RUN='sleep 0.02; %s' " CONVERT " -f", commands[_i]);
    expect_same_file("o/out.gguf", "packs/qwen35-PTQ1_0.gguf");
}
END_TEST

START_TEST(a_replaced_file_passes_on_its_mode)
{
    set_up(_i);
    ck_assert_str_eq(run(0, "chmod 600 o/out.gguf; " CONVERT " -fq; stat -c %%a o/out.gguf").out,
                     "600\n");
    ck_assert_str_eq(run(0, "umask 027; rm o/out.gguf; " CONVERT " -q; stat -c %%a o/out.gguf").out,
                     "640\n");
}
END_TEST

START_TEST(a_link_is_replaced_and_not_followed)
{
    set_up(_i);
    expect_finding(run(0, "mv o/out.gguf blob; ln -s ../blob o/out.gguf; " CONVERT " -f --json"),
                   "output.link_replaced");
    ck_assert_str_eq(read_file("blob", NULL), "older\n");
    expect_same_file("o/out.gguf", "packs/qwen35-PTQ1_0.gguf");
}
END_TEST

START_TEST(an_older_set_of_another_count_is_named)
{
    run(0, "gguf-edit packs/qwen35-PQ2_0.gguf s.gguf --split 10");
    outcome result = run(0, "gguf-edit packs/qwen35-PQ2_0.gguf s.gguf --split 20 -f --json");
    expect_text(text_of(expect_finding(result, "output.older_set"), "message"), "of-00003.gguf");
    run(0, "gguf-verify s-00001-of-00003.gguf && gguf-verify s-00001-of-00002.gguf");
}
END_TEST

START_TEST(vectors_are_replaced_whole_or_not_at_all)
{
    set_up(_i);
    const char *job =
        FAULTY_TOOLS "/gguf-verify packs/llama-TQ2_0.gguf --quick --vectors v --force";
    run(0, "%s && for f in v/*; do echo older > $f; done; ls -A v > names; cksum v/* > sums", job);
    int at = 1;
    while (run(ANY_STATUS, "FAULT=write FAULT_AT=%d %s", at, job).status != 0) {
        run(0, "cksum v/* | cmp - sums && ls -A v | cmp - names");
        at += 7;
    }
    ck_assert_int_gt(at, 30);
    run(0, "! grep -r older v && ls -A v | cmp - names");
}
END_TEST

START_TEST(a_second_signal_leaves_no_folder)
{
    run(ANY_STATUS,
        "mkdir o; FAULT=write FAULT_AT=9 FAULT_RUN='kill $PPID; sleep 0.2; kill $PPID' "
        "exec " FAULTY_TOOLS "/gguf-export packs/qwen3-PQ2_0.gguf o/m --format hf -t 1");
    ck_assert(file_exists("fault-was-reached"));
    ck_assert_str_eq(run(0, "ls -A o").out, "");
}
END_TEST

/* Its embedding takes several chunks. A longer header moves the data off its place in the blocks.
 */
START_TEST(an_edit_shares_the_blocks_that_have_not_moved)
{
    run(0, "gguf-quantize packs/qwen35-PQ2_0.gguf in.gguf F32");
    for (int moves = 1; moves >= 0; moves--) {
        const char *edit = moves ? "general.url=string:a-text-of-more-than-thirty-two-bytes"
                                 : "qwen35.context_length=512";
        run(0,
            "gguf-edit in.gguf plain.gguf -f --set %s && FAULT_SHARING=1 " FAULTY_TOOLS
            "/gguf-edit in.gguf out.gguf -f --set %s -t 1",
            edit, edit);
        expect_same_file("plain.gguf", "out.gguf");
        ck_assert(file_exists("shared") == !moves);
    }
    run(0, "test $(sort -u shared | wc -l) -gt $(($(stat -c %%s in.gguf) / 4096 * 9 / 10))");
}
END_TEST

/* Generation maps the weights, so a page beyond the file's new end would kill it. */
START_TEST(a_model_that_shrinks_ends_generation_with_an_error)
{
    set_up(false);
    const char *generate = FAULTY_TOOLS "/gguf-run generate in.gguf --tokens 1,2 -n 4 --json";
    run(0, "FAULT=read FAULT_AT=0 %s", generate);
    outcome result = run(2,
                         "FAULT=read FAULT_AT=$(cat fault-calls) FAULT_RUN='cp in.gguf copy; "
                         "truncate -s 100000 in.gguf' %s",
                         generate);
    ck_assert_str_eq(fault_codes(result), "system.input_changed");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_signal_leaves_nothing, 0, 2);
    tcase_add_loop_test(tests, sigkill_leaves_nothing_that_looks_finished, 0, 2);
    tcase_add_loop_test(tests, a_full_disk_gives_one_message, 0, 2);
    tcase_add_test(tests, a_disk_without_room_is_not_tried);
    tcase_add_test(tests, a_read_only_folder_is_named);
    tcase_add_loop_test(tests, an_input_that_shrinks_is_noticed, 0, 2);
    tcase_add_loop_test(tests, an_input_is_never_replaced, 0, 8);
    tcase_add_test(tests, a_file_may_be_named_like_standard_input);
    tcase_add_test(tests, only_force_replaces_and_only_a_file);
    tcase_add_loop_test(tests, of_two_runs_with_one_output_one_wins_whole, 0, 2);
    tcase_add_test(tests, a_closed_pipe_ends_the_tool);
    tcase_add_loop_test(tests, a_set_is_replaced_whole_or_not_at_all, 0, 2);
    tcase_add_loop_test(tests, of_two_runs_with_one_set_one_wins_whole, 0, 2);
    tcase_add_loop_test(tests, an_input_that_is_overwritten_is_noticed, 0, TK_COUNT(readers));
    tcase_add_loop_test(tests, an_input_may_be_moved_or_replaced, 0, 4);
    tcase_add_loop_test(tests, a_replaced_file_passes_on_its_mode, 0, 2);
    tcase_add_loop_test(tests, a_link_is_replaced_and_not_followed, 0, 2);
    tcase_add_test(tests, an_older_set_of_another_count_is_named);
    tcase_add_loop_test(tests, vectors_are_replaced_whole_or_not_at_all, 0, 2);
    tcase_add_test(tests, a_second_signal_leaves_no_folder);
    tcase_add_test(tests, an_edit_shares_the_blocks_that_have_not_moved);
    tcase_add_test(tests, a_model_that_shrinks_ends_generation_with_an_error);
}
