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

#define TRAINING                                                                                   \
    "gguf-quantize in.gguf o/out COPY --teacher small.gguf --distill 100K --context 16 --chunks "  \
    "99 "                                                                                          \
    "--force --no-sync --json -t 1"

static void prepare_training(void)
{
    draft_save(draft_small_model(), "small.gguf");
    run(0, "mkdir o; gguf-quantize small.gguf in.gguf Q1_0 --lossy --pure -q; " TRAINING
           "; mv o/out whole");
}

static size_t resume_training(void)
{
    const json_t *again = json_object_get(run(0, TRAINING).json, "calibration");
    expect_same_file("o/out", "whole");
    ck_assert_str_eq(run(0, "ls -A o").out, "out\n");
    return (size_t)number_of(json_object_get(again, "distillation"), "resumed_steps");
}

/* Each step writes its hidden states twice, so these stops fall among all of its 196. */
START_TEST(a_distillation_resumes_from_its_last_check)
{
    prepare_training();
    size_t steps[3], stops[] = {30, 400, 560};
    for (size_t i = 0; i < TK_COUNT(stops); i++) {
        run(2, "FAULT=write FAULT_AT=%zu exec " FAULTY_TOOLS "/" TRAINING, stops[i]);
        steps[i] = resume_training();
    }
    ck_assert(steps[0] == 0 && steps[1] > 0 && steps[2] > steps[1]);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_calibration_resumes_after_any_write);
    tcase_add_test(tests, a_damaged_calibration_is_redone);
    tcase_add_test(tests, a_distillation_resumes_from_its_last_check);
}
