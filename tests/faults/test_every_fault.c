/* Fails the Nth allocation, open, read and write of each job, for every N. The job must then say
 * why and leave the older output as it was, or else finish as if nothing had happened.
 * FAULT_STEP=K fails only every Kth allocation and read, for builds where each run is slow. */
#include "tests/support/arrays.h"
#include "tests/support/draft.h"

#include <dirent.h>
#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const jobs[] = {
    "gguf-inspect in.gguf --metadata --tensors --stats",
    "gguf-inspect in.gguf.gz --key general.architecture --json",
    "gguf-inspect in.gguf --html o/out --force",
    "gguf-verify in.gguf --against plain.gguf --for llama.cpp",
    "gguf-verify in.gguf --vectors v --quick --force",
    "gguf-verify in.gguf --run --tokens 1,2",
    "gguf-quantize in.gguf o/out PTQ1_0 --force --lossy --tensor-type attn_q=Q8_0",
    "gguf-quantize plain.gguf o/out Q2_0 --force --fold --like in.gguf",
    "gguf-quantize in.gguf o/out --force --for ollama --max-size 1M",
    "gguf-quantize small.gguf o/out --force --for ollama",
    "gguf-quantize plain.gguf o/out Q2_0 -f --lossy --method absmean --tensor-type 'put|down=F16'",
    "gguf-quantize plain.gguf o/out Q4_0 -f --calibrate self --context 16 --chunks 9",
    "gguf-hadamard unfold in.gguf o/out --force",
    "gguf-repack in.gguf o/out --layout 4x8 --force",
    "gguf-edit in.gguf o/out --force --set 'a=i32[]:[1]' --graft plain.gguf --only attn_q",
    "gguf-quantize s-00001-of-00002.gguf o/out-00002-of-00002.gguf F16 -f --keep-split --shard 2",
    "gguf-edit in.gguf o/out -f --widen --clear-scales --copy general.architecture=plain.gguf",
    "gguf-edit in.gguf o/out -f --rename-tensor 'blk.*=b.*' --rename 'llama.*=a.*' --allow-errors",
    "gguf-verify r in.gguf --with plain.gguf",
    "gguf-inspect r in.gguf --markdown",
    "gguf-edit in.gguf o/out --force --hadamard-from in.gguf --set-file 'a=str[]:sums'",
    "gguf-export in.gguf o/out.npz --force --unfold",
    "gguf-export in.gguf o/out.safetensors --force --levels",
    "gguf-export small.gguf o/out/ --force --format hf --split 1K",
    "gguf-export small.gguf o/out/ --force --format mlx",
    "gguf-quantize m o/out F16 --force --lora a",
    "gguf-quantize a o/out F16 --force --base small.gguf",
    "gguf-quantize floats.gguf o/out F16 --force --lora b",
    "gguf-hash r/s-00001-of-00002.gguf --check r/SHA256SUMS",
    "gguf-run score in.gguf --text text -c 4 --chunks 2 --against plain.gguf --html o/out -f",
    "gguf-run generate in.gguf --prompt a -n 2 --temp 1",
    "gguf-run trace in.gguf --tokens 1,2 --against trace.npz --out o/out.npz -f",
    "gguf-run imatrix in.gguf o/out --text text -c 4 --chunks 2 --force",
    "gguf-hash s-00002-of-00002.gguf --sha256 --weights",
    "gguf-diff in.gguf s-00001-of-00002.gguf",
};

static const struct {
    const char *kind, *cause;
    bool is_frequent;
} faults[] = {
    {"alloc", "Out of memory", true},
    {"open", "Input/output error"},
    {"read", "Input/output error", true},
    {"write", "No space left on device"},
};

static const char *output; /* the file that the job would write, or the folder, with a slash */

static void make_inputs(void)
{
    draft_save(draft_small_model(), "small.gguf");
    save_small_adapter("a");
    save_small_adapter("b");
    edit_json("b/adapter_config.json", ".init_lora_weights = \"pissa\"");
    run(0, "gguf-quantize small.gguf floats.gguf F32; echo '{{ a }}' > b/chat_template.jinja");
    run(0, "gguf-export small.gguf m --format mlx --split 1K");
    run(0,
        "set -e; mkdir o; gguf-quantize small.gguf in.gguf Q2_0 --fold --lossy --pure; gzip -k "
        "in.gguf\n"
        "gguf-hadamard unfold in.gguf plain.gguf --type F32; gguf-edit in.gguf s.gguf --split 8\n"
        "gguf-run trace in.gguf --tokens 1,2 --out trace.npz; printf aaaaaaaaaaaa > text\n"
        "cksum *.gguf* > sums; mkdir r; cp s-* sums r; cd r; sha256sum * > SHA256SUMS");
}

static size_t count_outputs(void)
{
    DIR *folder = opendir("o");
    size_t count = 0;
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        count += strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
    if (folder)
        closedir(folder);
    return count;
}

static glob_t list_output(void)
{
    glob_t files;
    glob(text("%s%s", output, tk_ends_with(output, "/") ? "*" : ""), 0, NULL, &files);
    return files;
}

static void write_older(void)
{
    glob_t files = list_output();
    for (size_t f = 0; f < files.gl_pathc; f++)
        unlink(files.gl_pathv[f]);
    globfree(&files);
    bool is_folder = tk_ends_with(output, "/");
    if (is_folder)
        mkdir(output, 0777);
    write_file(is_folder ? text("%sconfig.json", output) : output, "older", 5);
}

/* What a run prints and writes, but for its timing. */
static const char *essence(outcome result)
{
    glob_t files = list_output();
    uint64_t sum = 0;
    for (size_t f = 0, size; f < files.gl_pathc; f++) {
        const uint8_t *bytes = (uint8_t *)read_file(files.gl_pathv[f], &size);
        sum += size;
        for (size_t i = 0; i < size; i++)
            sum = sum * 31 + bytes[i];
    }
    globfree(&files);
    const char *time = strstr(result.out, "\ntime ");
    return text("%.*s%llu", (int)(time ? time - result.out : (long)strlen(result.out)), result.out,
                (unsigned long long)sum);
}

static outcome attempt(const char *job, const char *kind, int at)
{
    unlink("fault-was-reached");
    unlink("o/out.calibration");
    write_older();
    return run(ANY_STATUS, "FAULT=%s FAULT_AT=%d exec " FAULTY_TOOLS "/%s -t 1", kind, at, job);
}

START_TEST(every_fault_is_survived)
{
    const char *job = jobs[_i];
    const char *named = strstr(job, "o/out");
    output = named ? text("%.*s", (int)strcspn(named, " "), named) : "o/out";
    make_inputs();
    outcome clean = attempt(job, "none", 0);
    ck_assert_msg(clean.status == 0, "%s: %s%s", job, clean.out, clean.err);
    const char *expected = essence(clean), *written = essence((outcome){.out = ""});
    write_older();
    const char *older = essence((outcome){.out = ""});

    const char *given = getenv("FAULT_STEP");
    int calls = 0, long_step = given ? (int)strtol(given, NULL, 10) : 1;
    for (size_t f = 0; f < TK_COUNT(faults); f++) {
        int step = faults[f].is_frequent ? long_step : 1;
        for (int at = 1;; at += step, calls += step) {
            outcome result = attempt(job, faults[f].kind, at);
            if (!file_exists("fault-was-reached"))
                break;
            const char *left = essence((outcome){.out = ""});
            bool unaffected = result.status == 0 && strcmp(essence(result), expected) == 0;
            bool explained =
                result.status == 2 && strstr(text("%s%s", result.out, result.err), faults[f].cause);
            /* Memory may run out in the summary of a file that is complete. */
            bool whole = strcmp(left, older) == 0 || (f == 0 && strcmp(left, written) == 0);
            size_t kept = strstr(result.err, "[calibrate.resumable]") != NULL;
            ck_assert_msg((unaffected || (explained && whole)) && count_outputs() == 1 + kept,
                          "%s\nexited with %d:\n%.1000s%.1000s", result.command, result.status,
                          result.out, result.err);
        }
    }
    ck_assert_int_gt(calls, 50);
    run(0, "cksum *.gguf* | cmp - sums");
}
END_TEST

START_TEST(a_calibration_resumes_after_any_write)
{
    const char *job = "gguf-quantize packs/qwen3moe-PQ2_0.gguf o/out Q4_0 --unfold --force "
                      "--calibrate self --context 16 --chunks 17 --no-sync --json";
    output = "o/out";
    run(0, "mkdir o; %s -t 1; mv o/out whole", job);
    unsigned layers_seen = 0;
    for (int at = 1; attempt(job, "write", at).status != 0; at += 13) {
        const json_t *again = json_object_get(run(0, "%s -t 1", job).json, "calibration");
        layers_seen |= 1U << (int)number_of(again, "resumed_layers");
        expect_same_file("o/out", "whole");
        ck_assert_uint_eq(count_outputs(), 1);
    }
    ck_assert_uint_eq(layers_seen, 7);
}
END_TEST

START_TEST(a_damaged_calibration_is_redone)
{
    const char *job = "gguf-quantize packs/qwen3moe-PQ2_0.gguf o/out Q4_0 --unfold --force "
                      "--calibrate self --context 16 --chunks 17 --no-sync --json";
    output = "o/out";
    run(0, "mkdir o; %s -t 1; mv o/out whole", job);
    for (int at = 1; attempt(job, "write", at).status != 0; at += 13)
        run(0, "mv o/out.calibration fullest || true");
    size_t size, redone = 0;
    char *bytes = read_file("fullest", &size);
    for (size_t at = 100; at < size; at += size / 9) {
        bytes[at] ^= 4;
        write_file("o/out.calibration", bytes, size);
        bytes[at] ^= 4;
        redone += strstr(run(0, "%s -t 1", job).out, "calibrate.damaged") != NULL;
        expect_same_file("o/out", "whole");
    }
    ck_assert_uint_gt(redone, 0);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_calibration_resumes_after_any_write);
    tcase_add_loop_test(tests, every_fault_is_survived, 0, TK_COUNT(jobs));
    tcase_add_test(tests, a_damaged_calibration_is_redone);
}
