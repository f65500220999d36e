/* A calibration or a distillation that a full disk has stopped goes on from OUT.calibration, to the
 * same bytes. */
#include "tests/support/draft.h"

#define JOB                                                                                        \
    "gguf-quantize packs/qwen3moe-PQ2_0.gguf o/out Q4_0 --unfold --force --calibrate self "        \
    "--context 16 --chunks 17 --no-sync --json -t 1"

enum { WRITES_APART = 13 };

/* Starts the job afresh, and tells whether failing that write stopped it. */
static bool is_stopped_by_write(int at)
{
    remove("o/out.calibration");
    write_file("o/out", "older", 5);
    return run(ANY_STATUS, "FAULT=write FAULT_AT=%d exec " FAULTY_TOOLS "/" JOB, at).status != 0;
}

START_TEST(a_calibration_resumes_after_any_write)
{
    run(0, "mkdir o; " JOB "; mv o/out whole");
    unsigned layers_seen = 0;
    for (int at = 1; is_stopped_by_write(at); at += WRITES_APART) {
        const json_t *again = json_object_get(run(0, JOB).json, "calibration");
        layers_seen |= 1U << (int)number_of(again, "resumed_layers");
        expect_same_file("o/out", "whole");
        ck_assert_str_eq(run(0, "ls -A o").out, "out\n");
    }
    ck_assert_uint_eq(layers_seen, 7);
}
END_TEST

START_TEST(a_damaged_calibration_is_redone)
{
    run(0, "mkdir o; " JOB "; mv o/out whole");
    for (int at = 1; is_stopped_by_write(at); at += WRITES_APART)
        rename("o/out.calibration", "fullest");
    size_t size, redone = 0;
    char *bytes = read_file("fullest", &size);
    for (size_t at = 100; at < size; at += size / 9) {
        bytes[at] ^= 4;
        write_file("o/out.calibration", bytes, size);
        bytes[at] ^= 4;
        redone += strstr(run(0, JOB).out, "calibrate.damaged") != NULL;
        expect_same_file("o/out", "whole");
    }
    ck_assert_uint_gt(redone, 0);
}
END_TEST

/* 100 steps, with a check after 50. */
#define TRAINING                                                                                   \
    FAULTY_TOOLS                                                                                   \
    "/gguf-quantize in.gguf o/out COPY --teacher small.gguf --distill 5600 --context 4 "           \
    "--calibrate text --chunks 16 --force --no-sync -t 1"

/* Where the job is stopped, in hundredths of its writes, and the steps that are then kept. */
static const struct {
    const char *how;
    int at, fewest, most;
} stops[] = {
    {"", 3, 0, 0},
    {"", 75, 50, 50},
    {"FAULT_RUN=\"kill -INT $$\"", 25, 1, 49},
    {"FAULT_RUN=\"kill -KILL $$\"", 75, 50, 50},
};

START_TEST(a_distillation_resumes_to_the_same_bytes)
{
    draft_save(draft_small_model(), "small.gguf");
    run(0, "mkdir o; printf 'a%%.0s' {1..69} > text; gguf-quantize small.gguf in.gguf Q1_0 --lossy "
           "--pure");
    const json_t *whole = json_object_get(
        run(0, "FAULT=write FAULT_AT=0 exec " TRAINING " --json").json, "calibration");
    ck_assert_double_gt(number_of(json_object_get(whole, "distillation"), "kept_step"), 0);
    rename("o/out", "whole");
    long at = strtol(read_file("fault-calls", NULL), NULL, 10) * stops[_i].at / 100;
    ck_assert_int_ne(
        run(ANY_STATUS, "FAULT=write FAULT_AT=%ld %s exec " TRAINING, at, stops[_i].how).status, 0);
    const json_t *again = json_object_get(run(0, TRAINING " --json").json, "calibration");
    double kept = number_of(json_object_get(again, "distillation"), "resumed_steps");
    ck_assert_msg(kept >= stops[_i].fewest && kept <= stops[_i].most, "%g steps were kept", kept);
    expect_same_file("o/out", "whole");
    ck_assert_str_eq(run(0, "ls -A o").out, "out\n");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_calibration_resumes_after_any_write);
    tcase_add_test(tests, a_damaged_calibration_is_redone);
    tcase_add_loop_test(tests, a_distillation_resumes_to_the_same_bytes, 0, TK_COUNT(stops));
}
