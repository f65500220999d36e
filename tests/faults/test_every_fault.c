/* Makes the allocations, opens, reads and writes of a job fail, one in each run. The job must then
 * say why and leave the older output as it was, or else finish as if nothing had happened.
 *
 * A clean run counts the calls of one kind. Those are cut into equal ranges, and one call of each
 * range, drawn at random, is failed. So the time stays the same as the tools grow.
 *
 *     FAULT_JOB=NAME      the line of jobs.txt to run; ctest has an entry for each
 *     FAULT_SAMPLE=N      the number of ranges, or 0 to fail every call
 *     FAULT_SEED=N        draws other calls */
#include "tests/support/arrays.h"
#include "tests/support/draft.h"

#include <dirent.h>
#include <glob.h>
#include <sys/stat.h>
#include <unistd.h>

enum { DEFAULT_SAMPLE = 30 };

typedef struct fault {
    const char *kind, *cause;
    bool may_follow_output; /* memory may run out in the summary of a file that is complete */
} fault;

static const fault faults[] = {
    {"alloc", "Out of memory", true},
    {"open", "Input/output error"},
    {"read", "Input/output error"},
    {"write", "No space left on device"},
};

typedef struct job {
    const char *command;
    const char *output;      /* the file that it would write, or the folder, with a slash */
    const char *printed;     /* by a clean run */
    uint64_t written, older; /* checksums of the output, after a clean run and before it */
} job;

static void make_inputs(void)
{
    draft_save(draft_small_model(), "small.gguf");
    save_small_adapter("a");
    save_small_adapter("b");
    edit_json("b/adapter_config.json", ".init_lora_weights = \"pissa\"");
    run(0, "gguf-quantize small.gguf floats.gguf F32; echo '{{ a }}' > b/chat_template.jinja");
    run(0, "gguf-export small.gguf m --format mlx --split 1K");
    run(0, "echo '[{\"role\": \"a\", \"thinking\": \"é\"}]' > chat.json; gguf-edit small.gguf "
           "chat.gguf --set "
           "'tokenizer.chat_template={%% macro f(m) %%}{{ m.role }}{%% endmacro %%}{%% for m in "
           "messages|select "
           "if m|string|lower %%}{{ f(m) ~ \"b\" }}{%% endfor %%}'");
    run(0,
        "gguf-edit small.gguf tools.gguf --set 'tokenizer.chat_template={{ strftime_now(\"%%Y\") }}"
        "{%% for t in tools or [] %%}{{ t|tojson }}{%% endfor %%}{%% for m in messages %%}{{ "
        "m.content|trim }}b{%% endfor %%}"
        "{# <tool_call> </think> #}'");
    run(0, "printf -- '---\\nlicense: &a mit\\ntags: [a, *a]\\nbase_model: a/b\\n---\\n' > "
           "m/README.md; "
           "echo '{\"general.datasets\": [{\"name\": \"a\"}]}' > metadata.json; "
           "printf '{\"text\": \"aaaaaa\"}\\n{\"messages\": [{\"role\": \"a\"}]}' > text.jsonl");
    run(0, "echo '{\"question\": \"a\", \"choices\": [\"a\", \"aa\"], \"answer\": 1}' > "
           "questions.jsonl");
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

static glob_t list_output(const char *output)
{
    glob_t files;
    glob(text("%s%s", output, tk_ends_with(output, "/") ? "*" : ""), 0, NULL, &files);
    return files;
}

static void write_older(const char *output)
{
    glob_t files = list_output(output);
    for (size_t f = 0; f < files.gl_pathc; f++)
        unlink(files.gl_pathv[f]);
    globfree(&files);
    bool is_folder = tk_ends_with(output, "/");
    if (is_folder)
        mkdir(output, 0777);
    write_file(is_folder ? text("%sconfig.json", output) : output, "older", 5);
}

static uint64_t checksum(const char *output)
{
    glob_t files = list_output(output);
    uint64_t sum = 0;
    for (size_t f = 0, size; f < files.gl_pathc; f++) {
        const uint8_t *bytes = (uint8_t *)read_file(files.gl_pathv[f], &size);
        sum += size;
        for (size_t i = 0; i < size; i++)
            sum = sum * 31 + bytes[i];
    }
    globfree(&files);
    return sum;
}

static const char *without_timing(const char *printed)
{
    const char *time = strstr(printed, "\ntime ");
    return time ? text("%.*s", (int)(time - printed), printed) : printed;
}

/* Runs the job over an older output, and fails the call number `at` of that kind; 0 fails none. */
static outcome attempt(const job *j, const char *kind, long at)
{
    unlink("fault-was-reached");
    unlink("o/out.calibration");
    unlink("o/out.sensitivity");
    unlink("o/out.Modelfile");
    write_older(j->output);
    return run(ANY_STATUS, "FAULT=%s FAULT_AT=%ld exec " FAULTY_TOOLS "/%s -t 1", kind, at,
               j->command);
}

static job prepare_job(const char *name)
{
    job j = {
        run(0, "sed -n 's/^%s  *//p' '" SOURCE_DIR "/tests/faults/jobs.txt' | tr -d '\\n'", name)
            .out};
    ck_assert_msg(*j.command, "FAULT_JOB must name a line of jobs.txt");
    const char *named = strstr(j.command, "o/out");
    j.output = named ? text("%.*s", (int)strcspn(named, " "), named) : "o/out";
    make_inputs();
    outcome clean = attempt(&j, "none", 0);
    ck_assert_msg(clean.status == 0, "%s: %s%s", j.command, clean.out, clean.err);
    j.printed = without_timing(clean.out);
    j.written = checksum(j.output);
    write_older(j.output);
    j.older = checksum(j.output);
    return j;
}

static long count_calls(const job *j, const fault *f)
{
    ck_assert_int_eq(attempt(j, f->kind, 0).status, 0);
    return strtol(read_file("fault-calls", NULL), NULL, 10);
}

static void expect_survival(const job *j, const fault *f, long at)
{
    outcome result = attempt(j, f->kind, at);
    ck_assert_msg(file_exists("fault-was-reached"), "%s\nmade fewer calls", result.command);
    uint64_t left = checksum(j->output);
    bool unaffected = result.status == 0 && left == j->written &&
                      strcmp(without_timing(result.out), j->printed) == 0;
    bool explained =
        result.status == 2 && (strstr(result.out, f->cause) || strstr(result.err, f->cause));
    bool whole = left == j->older || (f->may_follow_output && left == j->written);
    if (strstr(j->command, "--ladder")) { /* it keeps what is finished, and goes on from there */
        run(0, "%s -t 1", j->command);
        whole = checksum(j->output) == j->written;
    }
    size_t kept = (size_t)(strstr(result.err, "kept in o/out.calibration") != NULL) +
                  (strstr(result.err, "kept in o/out.sensitivity") != NULL);
    kept += strstr(j->command, "--for ollama") && left == j->written && strstr(j->command, "o/out");
    ck_assert_msg((unaffected || (explained && whole)) && count_outputs() == 1 + kept,
                  "%s\nexited with %d:\n%.1000s%.1000s", result.command, result.status, result.out,
                  result.err);
}

static long setting(const char *name, long otherwise)
{
    const char *given = getenv(name);
    return given ? strtol(given, NULL, 10) : otherwise;
}

START_TEST(every_fault_is_survived)
{
    const char *name = getenv("FAULT_JOB");
    job j = prepare_job(name ? name : "");
    long sample = setting("FAULT_SAMPLE", DEFAULT_SAMPLE), total = 0;
    unsigned seed = (unsigned)setting("FAULT_SEED", 1);
    for (const fault *f = faults; f < faults + TK_COUNT(faults); f++) {
        long calls = count_calls(&j, f), ranges = sample > 0 && sample < calls ? sample : calls;
        for (long range = 0; range < ranges; range++) {
            long first = calls * range / ranges, end = calls * (range + 1) / ranges;
            expect_survival(&j, f, 1 + first + rand_r(&seed) % (end - first));
        }
        printf("%s: failed %ld of %ld calls\n", f->kind, ranges, calls);
        total += calls;
    }
    ck_assert_int_gt(total, 50);
    run(0, "cksum *.gguf* | cmp - sums");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, every_fault_is_survived);
}
