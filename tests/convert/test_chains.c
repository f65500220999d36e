/* Random chains of the writers, with random options, many of which make no sense. After each step
 * that passes --strict, the weights in the plain basis must be within the error that it reported.
 */
#include "tests/support/support.h"

#include "hadamard/reference.h"
#include "hadamard/rotation.h"
#include "quant/source.h"

#include <math.h>

enum { CHAINS = 8, TRIES = 125, LONGEST_CHAIN = 6, MOST_TENSORS = 32, MOST_WIDTH = 1024 };

/* What single precision adds in the course of two rotations, ours and the tool's. */
#define ROTATION_NOISE 4e-7

static const char *const families[][3] = {
    {"qwen35-PQ2_0", "qwen35-unfolded-F32", "qwen35-tied-PTQ1_0"},
    {"llama-PTQ1_0", "llama-TQ2_0", "llama-TQ1_0"},
    {"qwen3moe-PQ2_0", "qwen3-PQ2_0", "qwen3-legacy42"},
};

/* In braces is a choice, and $OTHER is any earlier file. */
#define TYPES "{PQ2_0|PTQ1_0|Q2_0|TQ2_0|TQ1_0|Q1_0|Q8_0|Q4_0|F16|BF16|F32|F32|COPY}"
#define FOLDING                                                                                    \
    "{|--seed {1|2}|--identity|--like $OTHER|--like $OTHER} {|||--block {32|64|128}} "             \
    "{|||--exclude "                                                                               \
    "{ffn_up|blk.0|token_embd|ssm_out}}"
#define ROTATION_KEY                                                                               \
    "prism.hadamard.{block_size=int:{32|64|128}|gdn_v_grouped=bool:{true|false}|sign_mode=str:"    \
    "identity|version=int:{1|2}|tied_output=bool:true}"
#define ANY_KEY                                                                                    \
    "{" ROTATION_KEY "|" ROTATION_KEY "|general.name=str:x|qwen35.ssm.group_count=int:{1|3|6}}"
#define GRAFT                                                                                      \
    "--graft $OTHER --only {ffn_up|blk.0|blk.1|token_embd|'*'|ssm_out} {||--type {F32|Q8_0}}"

static const char *const jobs[] = {
    "gguf-quantize $IN $OUT " TYPES
    " {|--lossy} {|--pure} --allow-requantize {||--tensor-type ffn_up={Q8_0|F16}}",
    "gguf-quantize $IN $OUT " TYPES " {|--unfold} --fold " FOLDING
    " --allow-requantize {||--override-kv " ANY_KEY "}",
    "gguf-quantize $IN $OUT " TYPES
    " {|--unfold} {|--keep-split} --allow-requantize --override-kv " ANY_KEY,
    "gguf-quantize $IN $OUT {F32|Q8_0} {|--unfold} --fold --allow-requantize "
    "--override-kv " ROTATION_KEY,
    "gguf-hadamard fold $IN $OUT " FOLDING " {|--type {F32|F16|BF16|Q8_0}}",
    "gguf-hadamard unfold $IN $OUT {|--type {F32|F32|BF16|Q8_0|Q4_0}} {|--keep-split}",
    "gguf-repack $IN $OUT --layout {4x8|8x4|4x4|plain}",
    "gguf-edit $IN $OUT " GRAFT " {||--set " ANY_KEY "|--hadamard-from $OTHER|--split 9}",
    "gguf-edit $IN $OUT {--set " ANY_KEY
    "|--remove 'prism.*'|--hadamard-from $OTHER|--split {7|200K}|"
    "--remove prism.hadamard.{gdn_v_grouped|inverse_weight_names}|"
    "--{take|append} prism.hadamard.weight_names=blk.0.ffn_up.weight}",
    "gguf-export $IN $OUT.safetensors --unfold --type {F32|F16|BF16}",
};

/* Writes one alternative of those that start at `at`, or with `out` NULL skips it. */
static const char *expand(const char *at, FILE *out)
{
    for (; *at && *at != '|' && *at != '}'; at++) {
        if (*at != '{') {
            if (out)
                fputc(*at, out);
            continue;
        }
        size_t count = 0;
        for (const char *end = at; *end != '}'; count++)
            end = expand(end + 1, NULL);
        size_t chosen = out ? random_below(count) : 0;
        for (size_t i = 0; i < count; i++)
            at = expand(at + 1, i == chosen ? out : NULL);
    }
    return at;
}

typedef struct edition {
    const char *path;
    size_t count;
    const char *names[MOST_TENSORS];
    uint64_t sizes[MOST_TENSORS];
    double *weights[MOST_TENSORS]; /* in the plain basis */
} edition;

/* The reference code is too slow for the Hadamard transform, so it does only the signs and the
 * order of the heads. */
static void unfold_row(tk_basis basis, const float *row, double *plain)
{
    float mixed[MOST_WIDTH];
    for (size_t i = 0; i < basis.width; i++)
        plain[i] = row[i];
    for (size_t span = 1; span < basis.block; span *= 2)
        for (size_t start = 0; start < basis.width; start += 2 * span)
            for (size_t i = start; i < start + span; i++) {
                double a = plain[i], b = plain[i + span];
                plain[i] = a + b;
                plain[i + span] = a - b;
            }
    double scale = 1 / sqrt(basis.block);
    for (size_t i = 0; i < basis.width; i++)
        mixed[i] = (float)(plain[i] * scale);
    basis.block = 1;
    tk_reference_unfold(&basis, mixed, plain);
}

static edition read_edition(const char *path)
{
    const tk_header *header = open_model(path)->header;
    tk_rotation *rotation = tk_rotation_read(header, report);
    tk_reader *reader = tk_reader_new(report);
    expect_ok(reader && rotation && header->tensor_count <= MOST_TENSORS);
    edition e = {path, header->tensor_count};
    for (size_t i = 0; i < e.count; i++) {
        const tk_tensor *t = &header->tensors[i];
        tk_basis basis = tk_rotation_basis(rotation, t);
        float *stored = allocate(t->count, sizeof *stored);
        expect_ok(tk_read_floats(reader, t, 0, t->count, stored, report));
        double *plain = allocate(t->count, sizeof *plain);
        for (size_t at = 0; at < t->count; at += basis.block ? t->dims[0] : 1)
            if (basis.block)
                unfold_row(basis, stored + at, plain + at);
            else
                plain[at] = stored[at];
        e.names[i] = t->name;
        e.sizes[i] = t->count;
        e.weights[i] = plain;
    }
    tk_reader_free(reader);
    tk_rotation_free(rotation);
    return e;
}

static edition read_export(const char *path, const edition *like)
{
    const char *bytes = read_file(path, NULL);
    uint64_t length = tk_load64(bytes);
    json_t *header = json_loadb(bytes + 8, length, 0, NULL);
    edition e = *like;
    for (size_t i = 0; i < e.count; i++) {
        const json_t *entry = json_object_get(header, e.names[i]);
        json_int_t at =
            json_integer_value(json_array_get(json_object_get(entry, "data_offsets"), 0));
        float *floats = allocate(e.sizes[i], sizeof *floats);
        tk_decode(tk_type_from_name(text_of(entry, "dtype")), bytes + 8 + length + at, e.sizes[i],
                  floats);
        e.weights[i] = allocate(e.sizes[i], sizeof(double));
        for (size_t j = 0; j < e.sizes[i]; j++)
            e.weights[i][j] = floats[j];
    }
    json_decref(header);
    return e;
}

static const json_t *entry_of(outcome result, const char *list, const char *member,
                              const char *name)
{
    const json_t *entries = json_object_get(result.json, list);
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const char *its = json_string_value(json_object_get(json_array_get(entries, i), member));
        if (its && strcmp(its, name) == 0)
            return json_array_get(entries, i);
    }
    return NULL;
}

static double distance(const edition *a, size_t index, const edition *b)
{
    size_t twin = 0;
    while (twin < b->count && strcmp(b->names[twin], a->names[index]) != 0)
        twin++;
    ck_assert(twin < b->count && b->sizes[twin] == a->sizes[index]);
    double error = 0, norm = 0;
    for (size_t i = 0; i < a->sizes[index]; i++) {
        double right = b->weights[twin][i], difference = a->weights[index][i] - right;
        error += difference * difference;
        norm += right * right;
    }
    return error > 0 ? sqrt(error / norm) : 0;
}

static void expect_as_reported(outcome result, const edition *out, const edition *in,
                               const edition *other)
{
    ck_assert_uint_ge(out->count, in->count);
    for (size_t i = 0; i < out->count; i++) {
        const json_t *step = entry_of(result, "tensors", "name", out->names[i]);
        bool is_graft = entry_of(result, "changes", "tensor", out->names[i]) != NULL;
        double reported = number_of(step, "relative_error"),
               found = distance(out, i, is_graft ? other : in);
        double noise = json_is_true(json_object_get(result.json, "exact")) ? 0 : ROTATION_NOISE;
        ck_assert_msg(found <= reported * (1 + 1e-4) + noise, "%s\n%s is off by %g, and not by %g",
                      result.command, out->names[i], found, reported);
    }
}

static outcome run_job(const char *command, const char *options)
{
    outcome result = run(ANY_STATUS, "%s %s --json --no-sync -t 1", command, options);
    ck_assert_msg(result.status <= 2 && result.json, "%s: %s", result.command, result.err);
    return result;
}

static outcome try_job(const char *job, const edition *in, const edition *other, int number)
{
    char words[1024] = "";
    FILE *out = fmemopen(words, sizeof words, "w");
    expand(job, out);
    fclose(out);
    const char *command = text("IN=%s OTHER=%s OUT=%d; %s", in->path, other->path, number, words);
    outcome result = run_job(command, "--strict");
    /* That warning is about old runtimes, and would keep folded floats out of every chain. */
    bool is_excused = strcmp(fault_codes(result), "quantize.folded_mainline convert.strict") == 0;
    return is_excused ? run_job(command, "") : result;
}

START_TEST(a_strict_step_keeps_the_weights)
{
    for (int i = 0; i < _i * 100000; i++) /* another stretch of the sequence for each */
        random_below(2);
    edition *known = allocate(TRIES + 3, sizeof *known);
    size_t count = 0, length = 0, passed = 0, refused = 0;
    for (; count < 3; count++)
        known[count] = read_edition(text("packs/%s.gguf", families[_i < 5   ? 0
                                                                   : _i < 7 ? 1
                                                                            : 2][count]));
    const edition *in = known;
    for (int number = 0; number < TRIES; number++) {
        const char *job = jobs[random_below(TK_COUNT(jobs))];
        const edition *other = &known[random_below(count)];
        outcome result = try_job(job, in, other, number);
        refused += result.status == 1;
        if (result.status != 0)
            continue;
        const char *path =
            json_string_value(json_array_get(json_object_get(result.json, "files"), 0));
        bool is_export = tk_starts_with(job, "gguf-export");
        known[count] = is_export ? read_export(path, in) : read_edition(path);
        expect_as_reported(result, &known[count], in, other);
        passed++;
        if (!is_export)
            in = &known[count++];
        if (++length % LONGEST_CHAIN == 0)
            in = &known[random_below(3)];
    }
    ck_assert_uint_gt(passed, TRIES / 5);
    ck_assert_uint_gt(refused, TRIES / 5);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_strict_step_keeps_the_weights, 0, CHAINS);
}
