/* Layouts, gguf-repack, and the bench that chooses for --layout auto. */
#include "tests/support/draft.h"

#include "convert/repack/layout_bench.h"
#include "gguf/names.h"
#include "model/names.h"
#include "quant/codec/codec.h"

#define PACK "packs/qwen35-PQ2_0.gguf"
#define UP "blk.0.ffn_up.weight"
#define DOWN "blk.0.ffn_down.weight"

/* PQ2_0_R8, weight by weight. Returns the end of what it wrote. */
static uint8_t *as_ik_llama_cpp_has_it(const uint8_t *codes, size_t row_size, uint8_t *out)
{
    for (size_t row = 0; row < 8; row++)
        for (size_t p = 0, quad; quad = p % 32 / 4, p < 128; p++)
            out[64 * (p / 32) + 32 * (quad / 4) + 4 * row + p % 4] |=
                (codes[row * row_size + p / 4] >> 2 * (p % 4) & 3) << 2 * (quad % 4);
    return out + 256;
}

/* The definition: the scales of a column, then its code bytes a chunk at a time, row after row. */
static const uint8_t *by_definition(const tk_layout *layout, const uint8_t *plain, size_t width,
                                    size_t rows)
{
    const tk_type_info *info = tk_type_about(layout->type);
    size_t row_size = tk_type_size(layout->type, width), scale = layout->type == TK_MXFP4 ? 1 : 2;
    uint8_t *start = allocate(rows, row_size), *out = start;
    for (size_t band = 0; band < rows; band += layout->rows) {
        for (size_t column = 0; column < row_size; column += info->bytes) {
            const uint8_t *block = plain + band * row_size + column;
            const uint8_t *codes = block + (info->scale_at ? 0 : scale);
            for (size_t i = 0; i < layout->rows * scale; i++)
                *out++ = block[i / scale * row_size + info->scale_at + i % scale];
            if (layout->is_transposed) {
                out = as_ik_llama_cpp_has_it(codes, row_size, out);
                continue;
            }
            for (size_t at = 0; at < info->bytes - scale; at += layout->chunk)
                for (size_t r = 0; r < layout->rows; r++)
                    for (size_t i = 0; i < layout->chunk; i++)
                        *out++ = codes[r * row_size + at + i] ^ layout->flip;
        }
    }
    return start;
}

static draft_tensor *add_random(draft *d, const char *name, tk_type type, size_t rows)
{
    draft_tensor *tensor = draft_add(d, name, type, 384, rows, NULL);
    random_bytes(tensor->bytes, tensor->size);
    const tk_type_info *info = tk_type_about(type);
    for (size_t at = info->scale_at + (type != TK_MXFP4); at < tensor->size; at += info->bytes)
        tensor->bytes[at] &= 0x3F; /* so that the scale is finite */
    return tensor;
}

static const char *type_in(const char *path, const char *name)
{
    return text("%s", tk_tensor_type_label(tk_header_tensor(open_model(path)->header, name)).text);
}

static uint32_t number_in(const char *path, const char *key)
{
    return tk_load32(tk_header_get(open_model(path)->header, key)->data);
}

static void expect_undone(const char *repacked, const char *original)
{
    run(0, "gguf-repack %s undone.gguf --layout plain --force --no-sync", repacked);
    expect_same_file("undone.gguf", original);
}

START_TEST(bytes_move_as_defined)
{
    const tk_layout *layout;
    for (size_t i = 0; (layout = tk_layout_at(i)); i++) {
        size_t rows = 3 * layout->rows, size = tk_type_size(layout->type, 384 * rows);
        uint8_t *plain = guarded(size), *mixed = guarded(size), *back = guarded(size);
        random_bytes(plain, size);
        tk_interleave(layout, plain, 384, rows, mixed);
        ck_assert_msg(!memcmp(mixed, by_definition(layout, plain, 384, rows), size), "%s",
                      layout->name);
        tk_deinterleave(layout, mixed, 384, rows, back);
        ck_assert_mem_eq(back, plain, size);
    }
}
END_TEST

START_TEST(every_layout_is_written_and_undone)
{
    const tk_layout *layout;
    for (size_t i = 0; (layout = tk_layout_at(i)); i++) {
        draft *d = draft_new("llama");
        draft_set(d, TK_KEY_FILE_TYPE,
                  number_value(TK_VALUE_U32, abs(tk_type_about(layout->type)->file_type)));
        draft_tensor *experts = add_random(d, UP, layout->type, 48);
        experts->rank = 3, experts->dims[1] = 16, experts->dims[2] = 3;
        draft_tensor *odd = add_random(d, DOWN, layout->type, 24);
        odd->rank = 3, odd->dims[1] = 6, odd->dims[2] = 4;
        add_random(d, TK_EMBEDDING, layout->type, 16);
        draft_save(d, "in.gguf");

        outcome result =
            run(0, "gguf-repack in.gguf out.gguf --layout %s -f --no-sync --json", layout->name);
        ck_assert_str_eq(text_of(expect_finding(result, "repack.shape"), "tensor"), DOWN);
        expect_finding(result, "repack.lookup");
        const tk_header *out = open_model("out.gguf")->header;
        ck_assert(out->tensors[0].id == layout->id && !out->tensors[1].layout &&
                  !out->tensors[2].layout);
        ck_assert_mem_eq(tensor_bytes(&out->tensors[0]),
                         by_definition(layout, experts->bytes, 384, 48), experts->size);
        ck_assert(!tk_header_get(out, TK_LAYOUT_VERSION_KEY) ==
                  (layout->id < TK_LAYOUT_FIRST_OWN_ID));
        expect_undone("out.gguf", "in.gguf");
    }
}
END_TEST

START_TEST(packs_pass_through_other_layouts_and_tools)
{
    run(0, "gguf-repack " PACK " a.gguf --layout 4X8 --no-sync");
    run(0, "gguf-repack a.gguf b.gguf --layout 8x4 --no-sync");
    ck_assert_str_eq(type_in("b.gguf", UP), "PQ2_0_8x4");
    expect_undone("b.gguf", PACK);
    run(0, "gguf-quantize b.gguf c.gguf Q2_0 --no-sync");
    expect_same_tensors("c.gguf", "packs/qwen35-Q2_0.gguf");
    run(0, "gguf-repack c.gguf d.gguf --layout 8x4 --no-sync && gguf-verify d.gguf --strict");
    expect_undone("d.gguf", "c.gguf");
}
END_TEST

static void save_mixed(uint32_t file_type)
{
    draft *d = draft_new("llama");
    draft_set(d, TK_KEY_FILE_TYPE, number_value(TK_VALUE_U32, file_type));
    add_random(d, UP, TK_Q4_0, 8);
    add_random(d, DOWN, TK_Q8_0, 8);
    draft_save(d, "in.gguf");
}

START_TEST(names_pick_types_in_a_mixed_file)
{
    static const struct {
        const char *name, *up, *down;
    } cases[] = {
        {"4x8", "Q4_0_4x8", "Q8_0_4x8"},  {"8x8", "Q4_0_8x8", "Q8_0"},
        {"q8_0_4x4", "Q4_0", "Q8_0_4x4"}, {"4x4,Q4_0_8x8", "Q4_0_8x8", "Q8_0_4x4"},
        {"R8", "Q4_0_8x4", "Q8_0_8x4"},
    };
    save_mixed(2);
    outcome result = run(0, "gguf-repack in.gguf out.gguf --layout %s --json", cases[_i].name);
    ck_assert_str_eq(type_in("out.gguf", UP), cases[_i].up);
    ck_assert_str_eq(type_in("out.gguf", DOWN), cases[_i].down);
    if (_i == 1)
        expect_text(text_of(expect_finding(result, "repack.other_type"), "message"), "Q8_0_4x4");
}
END_TEST

START_TEST(ik_labels_come_and_go)
{
    static const uint32_t labels[][2] = {{2, 202}, {7, 207}, {15, 15}};
    save_mixed(labels[_i][0]);
    run(0, "gguf-repack in.gguf ik.gguf --layout 8x4 && gguf-repack ik.gguf b.gguf --layout 4x4");
    ck_assert_uint_eq(number_in("ik.gguf", TK_KEY_FILE_TYPE), labels[_i][1]);
    ck_assert_uint_eq(number_in("b.gguf", TK_KEY_FILE_TYPE), labels[_i][0]);
    expect_undone("ik.gguf", "in.gguf");
    expect_undone("b.gguf", "in.gguf");
}
END_TEST

START_TEST(mistakes_name_their_cure)
{
    static const struct {
        int status;
        const char *arguments, *words;
    } cases[] = {
        {2, PACK " out.gguf", "--layout is missing"},
        {2, PACK " --layout 4x8", "argument is missing"},
        {2, PACK " out.gguf --layout PQ2_0_4x9", "Did you mean PQ2_0_4x8?"},
        {2, PACK " out.gguf --layout 4x8,", "is no layout"},
        {2, PACK " --list", "alone"},
        {1, PACK " out.gguf --layout Q4_0_4x4", "PQ2_0_4x8, PQ2_0_8x4"},
        {1, "packs/llama-TQ2_0.gguf out.gguf --layout auto", "out.gguf PQ2_0"},
    };
    for (size_t i = 0; i < TK_COUNT(cases); i++)
        expect_text(run(cases[i].status, "gguf-repack %s", cases[i].arguments).err, cases[i].words);
    ck_assert(!file_exists("out.gguf"));
    expect_text(run(0, "gguf-repack --list").out, "ik_llama.cpp");
}
END_TEST

START_TEST(auto_writes_what_it_measured_as_fastest)
{
    outcome result = run(0, "gguf-repack " PACK " out.gguf --layout auto -t 1 --json");
    json_t *speeds = json_object_get(result.json, "speeds"), *best = json_array_get(speeds, 0);
    ck_assert_uint_ge(json_array_size(speeds), 3);
    for (size_t i = 1; i < json_array_size(speeds); i++)
        if (number_of(json_array_get(speeds, i), "weights_per_second") >
            number_of(best, "weights_per_second"))
            best = json_array_get(speeds, i);
    const char *name = text_of(best, "layout");
    ck_assert_str_eq(type_in("out.gguf", UP), strcmp(name, "plain") ? name : "PQ2_0");
    expect_undone("out.gguf", PACK);
    ck_assert(
        !json_object_get(run(0, "gguf-repack " PACK " b.gguf --layout 4x8 --json").json, "speeds"));
}
END_TEST

/* A machine that gets steadily slower or faster, starts cold, and sometimes stalls. */
typedef struct machine {
    double now, pace, drift;
    size_t fastest, runs[4], firsts[4], all_runs;
} machine;

static bool pretend(void *context, size_t candidate, tk_report *unused)
{
    (void)unused;
    machine *m = context;
    bool is_fastest = candidate == m->fastest;
    m->now += m->pace * (is_fastest ? 0.95 : 1);
    m->now += is_fastest && m->runs[candidate] % 50 == 0 ? 1000 : 0;
    m->pace *= m->drift;
    m->runs[candidate]++;
    m->firsts[candidate] += m->all_runs >= 4 && m->all_runs % 4 == 0;
    m->all_runs++;
    return true;
}

static double fake_clock(void *context)
{
    return ((machine *)context)->now;
}

START_TEST(the_bench_sees_through_a_drifting_clock)
{
    /* Over the bench the pace changes tenfold, and the fastest leads by a twentieth. */
    machine m = {.pace = 1, .drift = _i / 4 ? 1.005 : 0.995, .fastest = _i % 4};
    tk_bench bench = {4, pretend, fake_clock, &m, 1e9};
    expect_ok(tk_bench_run(&bench, report));
    ck_assert_uint_eq(bench.winner, m.fastest);
    for (size_t candidate = 1; candidate < 4; candidate++)
        ck_assert_uint_eq(m.firsts[candidate], m.firsts[0]);
}
END_TEST

START_TEST(the_bench_leaves_out_the_warm_up_and_ends_on_time)
{
    machine m = {.pace = 1, .drift = 1, .fastest = 2};
    tk_bench bench = {4, pretend, fake_clock, &m, 40};
    expect_ok(tk_bench_run(&bench, report));
    ck_assert_uint_eq(m.runs[0], 1 + 12);
    ck_assert_double_eq_tol(bench.medians[2], 0.95, 1e-9);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, bytes_move_as_defined);
    tcase_add_test(tests, every_layout_is_written_and_undone);
    tcase_add_test(tests, packs_pass_through_other_layouts_and_tools);
    tcase_add_loop_test(tests, names_pick_types_in_a_mixed_file, 0, 5);
    tcase_add_loop_test(tests, ik_labels_come_and_go, 0, 3);
    tcase_add_test(tests, mistakes_name_their_cure);
    tcase_add_test(tests, auto_writes_what_it_measured_as_fastest);
    tcase_add_loop_test(tests, the_bench_sees_through_a_drifting_clock, 0, 8);
    tcase_add_test(tests, the_bench_leaves_out_the_warm_up_and_ends_on_time);
}
