/* Seeded properties over many files, and the limits. */
#include "tests/support/draft.h"

#include "convert/quantize/quantize.h"
#include "gguf/writer.h"
#include "verify/check.h"

#include <unistd.h>

static tk_value random_value(tk_value_type type, int depth)
{
    if (type == TK_VALUE_ARRAY) {
        tk_value items[5];
        size_t count = random_below(TK_COUNT(items));
        tk_value_type item_type = random_below(depth < 3 ? TK_VALUE_TYPE_COUNT : TK_VALUE_ARRAY);
        for (size_t i = 0; i < count; i++)
            items[i] = random_value(item_type, depth + 1);
        return array_value(item_type, items, count);
    }
    size_t size = type != TK_VALUE_STRING ? tk_value_type_width(type)
                                          : random_below(random_below(50) ? 40 : 90000);
    char *bytes = allocate(size, 1);
    random_bytes(bytes, size);
    return (tk_value){type, .data = bytes, .size = size};
}

static draft *random_draft(void)
{
    draft *d = draft_new("test");
    d->version = 2 + random_below(2);
    d->alignment = (size_t)1 << random_below(10);
    draft_set(d, "general.alignment", number_value(TK_VALUE_U32, (double)d->alignment));
    for (size_t i = random_below(12); i > 0; i--)
        draft_set(d, text("key.%zu", i), random_value(random_below(TK_VALUE_TYPE_COUNT), 1));
    for (size_t i = random_below(6); i > 0; i--) {
        tk_type type = TK_F32 + random_below(TK_TYPE_COUNT - TK_F32);
        type = tk_type_about(type)->id == 42 ? TK_PQ2_0
                                             : type; /* random bytes cannot settle that id */
        draft_tensor *t =
            draft_add(d, text("t%zu", i), type, tk_type_about(type)->group * random_below(4),
                      1 + random_below(3), NULL);
        random_bytes(t->bytes, t->size);
    }
    return d;
}

static bool convert(const char *in, const char *out, tk_type type)
{
    tk_model *model = tk_model_open(in, NULL, report);
    tk_plan *plan = model ? tk_plan_new(model, report) : NULL;
    if (plan && type == TK_UNKNOWN) /* random bytes hold NaN */
        tk_plan_allow_errors(plan);
    bool ok = plan && tk_plan_quantize(plan, &(tk_quantize_options){.type = type}, report) &&
              tk_plan_run(plan, out, &(tk_write_options){.replace = true, .no_sync = true},
                          &(tk_work){.threads = 1}, report);
    tk_plan_free(plan);
    tk_model_close(model);
    return ok;
}

START_TEST(random_files_survive_write_and_read)
{
    for (int round = 0; round < 300; round++) {
        draft_save(random_draft(), "in.gguf");
        expect_ok(convert("in.gguf", "out.gguf", TK_UNKNOWN));
        expect_same_file("in.gguf", "out.gguf");
    }
}
END_TEST

START_TEST(a_file_cut_at_any_byte_gives_a_finding)
{
    draft *d = draft_new("test");
    draft_set(d, "nested", random_value(TK_VALUE_ARRAY, 1));
    draft_list(d, "list", "an item");
    draft_add_ternary(d, "a.weight", TK_PTQ1_0, 128, 8);
    draft_add_ternary(d, "b.weight", _i ? TK_Q2_0 : TK_PQ2_0, 128, 16)->id = 42;
    draft_add(d, "norm", TK_F32, 8, 1, NULL);
    draft_save(d, "in.gguf");
    for (off_t size = (off_t)tk_model_size(open_model("in.gguf")); size-- > 0;) {
        ck_assert(truncate("in.gguf", size) == 0);
        tk_report_clear(report);
        tk_model *model = tk_model_open("in.gguf", NULL, report);
        bool refused = !model || !tk_model_check_data(model, report);
        tk_model_close(model);
        const char *code = size > 0 ? "file.truncated" : "file.empty";
        ck_assert_msg(refused && tk_report_size(report) == 1 && tk_report_find(report, code),
                      "cut at %ld: %s", (long)size,
                      refused ? tk_report_at(report, 0)->message : "accepted");
    }
}
END_TEST

START_TEST(exact_conversions_commute)
{
    static const tk_type types[] = {TK_PQ2_0, TK_PTQ1_0, TK_Q2_0, TK_TQ1_0, TK_TQ2_0,
                                    TK_F16,   TK_F32,    TK_Q8_0, TK_Q4_0};
    enum { LOW_BIT = 5 };
    for (int round = 0; round < 60; round++) {
        draft *d = draft_new("test");
        draft_add_ternary(d, "a.weight", types[random_below(LOW_BIT)], 256 * (1 + random_below(20)),
                          1 + random_below(9));
        draft_save(d, "start.gguf");
        tk_type end = types[random_below(LOW_BIT)];
        expect_ok(convert("start.gguf", "direct.gguf", end));
        for (size_t hops = 1 + random_below(4); hops > 0; hops--) {
            expect_ok(convert("start.gguf", "next.gguf", types[random_below(TK_COUNT(types))]));
            ck_assert(rename("next.gguf", "start.gguf") == 0);
        }
        expect_ok(convert("start.gguf", "round.gguf", end));
        expect_same_tensors("direct.gguf", "round.gguf");
    }
}
END_TEST

/* Each file is sparse, and large enough to hold what it declares. */
START_TEST(past_a_limit_nothing_is_allocated)
{
    static const uint64_t counts[][3] = {
        {TK_MAX_TENSORS + 1, 0, 0}, {0, TK_MAX_KEYS + 1, 0}, {0, 1, TK_MAX_HEADER_BYTES}};
    uint8_t start[45] = "GGUF\3";
    tk_store64(start + 8, counts[_i][0]);
    tk_store64(start + 16, counts[_i][1]);
    tk_store64(start + 24, 1);
    start[32] = 'k';
    tk_store32(start + 33, TK_VALUE_STRING);
    tk_store64(start + 37, counts[_i][2]);
    write_file("in.gguf", start, sizeof start);
    ck_assert(truncate("in.gguf", (off_t)1 << 32) == 0);
    ck_assert_str_eq(fault_codes(run(1, "%sgguf-verify in.gguf --json", memory_cap(256))),
                     "limit.header");
}
END_TEST

START_TEST(a_gzip_bomb_is_refused)
{
    run(0, "head -c 20M /dev/zero | gzip > zeros.gz; gzip < packs/llama-TQ1_0.gguf > bomb.gz; "
           "for i in {1..50}; do cat zeros.gz; done >> bomb.gz");
    ck_assert_str_eq(fault_codes(run(1, "%sgguf-verify bomb.gz --json", memory_cap(256))),
                     "limit.gzip");
}
END_TEST

/* A sparse file with 2^35 weights in one tensor, and a real one after it. */
START_TEST(offsets_past_4_gib_work)
{
    const uint64_t rows = (uint64_t)1 << 23, hole = tk_type_size(TK_Q1_0, 4096 * rows);
    draft *d = draft_new("test");
    draft_add(d, "huge.weight", TK_Q1_0, 4096, 0, NULL)->dims[1] = rows;
    draft_tensor *last = draft_add_ternary(d, "last.weight", TK_PQ2_0, 128, 16);
    last->skew = (int64_t)hole;
    draft_save(d, "in.gguf");
    run(0,
        "start=$(($(wc -c < in.gguf) - %zu)); cp in.gguf small; "
        "tail -c %zu small | dd of=in.gguf bs=32 seek=$(((start + %llu) / 32)) 2>/dev/null",
        last->size, last->size, (unsigned long long)hole);

    const tk_model *model = open_model("in.gguf");
    expect_ok(tk_check_model(model, report));
    ck_assert_mem_eq(tensor_bytes(&model->header->tensors[1]), last->bytes, last->size);
    outcome result = run(0, "gguf-inspect in.gguf --values huge.weight --row 8388607 --json");
    ck_assert(number_of(result.json, "first") == 4096.0 * 8388607);
}
END_TEST

START_TEST(nothing_is_written_past_a_limit)
{
    tk_header *header = tk_header_new(report);
    for (int i = 0; _i == 0 && i < TK_MAX_KEYS; i++)
        expect_ok(tk_header_set_number(header, text("k%d", i), TK_VALUE_U8, 1, report));
    for (int i = 0; _i == 1 && i < TK_MAX_TENSORS; i++)
        expect_ok(tk_header_add_tensor(header,
                                       &(tk_tensor){.name = text("t%d", i),
                                                    .type = TK_F32,
                                                    .rank = 1,
                                                    .dims = {0, 1, 1, 1, 1, 1, 1, 1}},
                                       report));
    uint64_t size = tk_header_lay_out(header);
    tk_output *output =
        tk_output_create("in.gguf", size, &(tk_output_options){.no_sync = true}, report);
    expect_ok(output && tk_header_write(header, output, report) &&
              tk_output_finish(output, size, report) && tk_output_commit(&output, 1, report));
    tk_output_close(output);
    tk_header_free(header);

    draft *d = draft_new("test");
    draft_add_gaussian(d, "more", 8, 1);
    draft_save(d, "more.gguf");
    static const char *const additions[] = {
        "--set more=u8:1", "--graft more.gguf",
        "--set-file a=str:<(yes | head -c 50M) --set-file b=str:<(yes | head -c 50M)"};
    expect_finding(run(1, "gguf-edit in.gguf out.gguf --allow-errors --json %s", additions[_i]),
                   "limit.header");
    ck_assert(!file_exists("out.gguf"));
    run(0, "gguf-edit in.gguf out.gguf -q --no-sync");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, random_files_survive_write_and_read);
    tcase_add_loop_test(tests, a_file_cut_at_any_byte_gives_a_finding, 0, 2);
    tcase_add_test(tests, exact_conversions_commute);
    tcase_add_loop_test(tests, past_a_limit_nothing_is_allocated, 0, 3);
    tcase_add_test(tests, a_gzip_bomb_is_refused);
    tcase_add_test(tests, offsets_past_4_gib_work);
    tcase_add_loop_test(tests, nothing_is_written_past_a_limit, 0, 3);
}
