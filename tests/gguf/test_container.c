/* The reader and the writer, on files from the tests' own serializer. */
#include "tests/support/draft.h"

#include "gguf/names.h"

static void add_every_value_type(draft *d)
{
    for (tk_value_type type = TK_VALUE_U8; type < TK_VALUE_TYPE_COUNT; type++) {
        if (tk_value_type_width(type) == 0)
            continue;
        bool is_signed = tk_value_type_name(type)[0] == 'i';
        tk_value items[] = {number_value(type, is_signed ? -100 : 1), number_value(type, 0)};
        draft_set(d, text("one.%s", tk_value_type_name(type)), items[0]);
        draft_set(d, text("two.%s", tk_value_type_name(type)), array_value(type, items, 2));
    }
    tk_value strings[] = {string_value(""), {TK_VALUE_STRING, .data = "a\0\xFF", .size = 3}};
    tk_value arrays[] = {array_value(TK_VALUE_STRING, strings, 2), *draft_get(d, "two.i16"),
                         array_value(TK_VALUE_F64, NULL, 0)};
    draft_set(d, "one.string", strings[1]);
    draft_set(d, "two.string", arrays[0]);
    draft_set(d, "none", arrays[2]);
    draft_set(d, "nested", array_value(TK_VALUE_ARRAY, arrays, 3));
}

START_TEST(every_value_is_read_and_kept)
{
    static const size_t alignments[] = {32, 1, 8, 64, 4096};
    draft *d = draft_new("test");
    d->version = 2 + _i % 2;
    d->alignment = alignments[_i];
    if (d->alignment != 32)
        draft_set(d, TK_KEY_ALIGNMENT, number_value(TK_VALUE_U32, (double)d->alignment));
    add_every_value_type(d);
    draft_add_ternary(d, "a.weight", TK_PQ2_0, 128, 3);
    draft_add(d, "empty", TK_F32, 0, 1, NULL);
    draft_add_ternary(d, "b.weight", TK_PTQ1_0, 128, 1);
    draft_save(d, "in.gguf");

    const tk_header *header = open_model("in.gguf")->header;
    ck_assert_uint_eq(header->key_count, d->key_count);
    for (size_t i = 0; i < d->key_count; i++) {
        ck_assert_str_eq(header->keys[i].name, d->keys[i].name);
        ck_assert(tk_value_equal(&header->keys[i].value, &d->keys[i].value));
    }
    int64_t number = 0;
    ck_assert(tk_value_int(tk_header_get(header, "one.i8"), &number) && number == -100);
    ck_assert(!tk_value_uint(tk_header_get(header, "one.i64"), &(uint64_t){0}));
    ck_assert_mem_eq(tensor_bytes(&header->tensors[2]), d->tensors[2].bytes, 28);

    run(0, "gguf-quantize in.gguf out.gguf COPY --allow-errors"); /* llama.cpp nests no arrays */
    expect_same_file("in.gguf", "out.gguf");
}
END_TEST

START_TEST(an_aligned_header_gets_no_padding)
{
    for (size_t length = 1; length <= 32; length++) {
        draft *d = draft_new(memset(allocate(length + 1, 1), 'a', length));
        draft_add_ternary(d, "w", TK_TQ2_0, 256, 1);
        draft_save(d, "in.gguf");
        const tk_shard *shard = open_model("in.gguf")->shards;
        ck_assert_uint_lt(shard->data_position - shard->header_size, 32);
        ck_assert_mem_eq(tensor_bytes(shard->header->tensors), d->tensors[0].bytes, 66);
    }
}
END_TEST

START_TEST(a_file_may_hold_nothing)
{
    write_file("in.gguf", (char[24]){"GGUF\3"}, 24);
    const tk_header *header = open_model("in.gguf")->header;
    ck_assert(header->keys && header->tensors && header->key_count + header->tensor_count == 0);
    run(0, "gguf-quantize in.gguf out.gguf COPY --allow-errors"); /* llama.cpp nests no arrays */
    expect_same_file("in.gguf", "out.gguf");
}
END_TEST

START_TEST(every_type_has_its_size)
{
    static const struct {
        uint32_t id, bytes; /* of 256 weights */
    } sizes[] = {
        {0, 1024},  {1, 512},   {2, 144},   {3, 160},  {6, 176},  {7, 192},  {8, 272},  {9, 288},
        {10, 84},   {11, 110},  {12, 144},  {13, 176}, {14, 210}, {15, 292}, {16, 66},  {17, 74},
        {18, 98},   {19, 50},   {20, 144},  {21, 110}, {22, 82},  {23, 136}, {24, 256}, {25, 512},
        {26, 1024}, {27, 2048}, {28, 2048}, {29, 56},  {30, 512}, {34, 54},  {35, 66},  {36, 96},
        {39, 136},  {40, 144},  {41, 36},   {42, 72},  {43, 256}, {142, 68}, {143, 56},
    };
    for (size_t i = 0; i < TK_COUNT(sizes); i++)
        ck_assert_uint_eq(tk_type_size(tk_type_from_id(sizes[i].id), 256), sizes[i].bytes);
}
END_TEST

START_TEST(an_unknown_type_hides_nothing)
{
    draft *d = draft_from("packs/llama-TQ2_0.gguf");
    draft_find(d, "blk.0.attn_q.weight")->id = 177;
    draft_save(d, "in.gguf");
    outcome result = run(0, "gguf-inspect in.gguf --tensors");
    expect_text(result.out, "type 177");
    expect_text(result.out, "blk.1.ffn_down.weight");

    expect_finding(run(0, "gguf-quantize in.gguf out.gguf PQ2_0 --json"), "quantize.copied");
    const tk_tensor *kept = tk_header_tensor(open_model("out.gguf")->header, "blk.0.attn_q.weight");
    ck_assert_uint_eq(kept->id, 177);
    ck_assert_mem_eq(tensor_bytes(kept), draft_find(d, "blk.0.attn_q.weight")->bytes, kept->size);
}
END_TEST

/* Each patch makes one number of this file impossible:
 *
 *     0 magic   4 version   8 tensors   16 keys   24 length, "k"   33 array   37 of u8   41 count
 *     49 its item   50 length, "t"   59 rank   63 dim   71 dim   79 type   83 offset */
static const struct {
    size_t at, width;
    uint64_t value;
    const char *code;
} patches[] = {
    {4, 4, 4, "file.version"},
    {8, 8, UINT64_MAX, "limit.header"},
    {8, 8, 1000, "file.truncated"},
    {16, 8, 1ULL << 40, "limit.header"},
    {16, 8, 1000, "file.truncated"},
    {24, 8, 0, "header.corrupt"},
    {24, 8, UINT64_MAX, "header.corrupt"},
    {24, 8, 60000, "file.truncated"},
    {32, 1, 0, "header.corrupt"},
    {33, 4, 13, "header.corrupt"},
    {37, 4, 99, "header.corrupt"},
    {41, 8, 1ULL << 63, "limit.header"},
    {41, 8, 1 << 20, "file.truncated"},
    {59, 4, 9, "header.corrupt"},
    {63, 8, 1ULL << 63, "header.corrupt"},
    {71, 8, 1ULL << 55, "header.corrupt"},
    {71, 8, 1ULL << 40, "file.truncated"},
    {83, 8, UINT64_MAX - 31, "header.corrupt"},
    {83, 8, 1ULL << 40, "file.truncated"},
};

START_TEST(impossible_numbers_are_refused)
{
    draft *d = draft_new("");
    d->key_count = 0;
    draft_set(d, "k", array_value(TK_VALUE_U8, (tk_value[]){number_value(TK_VALUE_U8, 1)}, 1));
    draft_add(d, "t", TK_F32, 8, 2, NULL);
    draft_save(d, "in.gguf");
    size_t size;
    char *bytes = read_file("in.gguf", &size);
    memcpy(bytes + patches[_i].at, &patches[_i].value, patches[_i].width);
    write_file("in.gguf", bytes, size);

    ck_assert_str_eq(fault_codes(run(1, "gguf-quantize in.gguf out.gguf COPY --json")),
                     patches[_i].code);
    ck_assert(!file_exists("out.gguf"));
}
END_TEST

START_TEST(arrays_nest_only_so_deep)
{
    draft *d = draft_new("test");
    tk_value value = array_value(TK_VALUE_U8, NULL, 0);
    for (int depth = 1; depth <= TK_MAX_ARRAY_DEPTH + 1; depth++) {
        draft_set(d, "deep", value);
        draft_save(d, "in.gguf");
        tk_model *model = tk_model_open("in.gguf", NULL, report);
        ck_assert((model != NULL) == (depth <= TK_MAX_ARRAY_DEPTH));
        tk_model_close(model);
        value = array_value(TK_VALUE_ARRAY, &value, 1);
    }
    ck_assert_ptr_nonnull(tk_report_find(report, "limit.header"));
}
END_TEST

static void repeat_key(draft *d)
{
    draft_repeat(d, "general.name", string_value("again"));
}

static void nest_array(draft *d)
{
    draft_set(d, "nested", array_value(TK_VALUE_ARRAY, NULL, 0));
}

static void widen_alignment_key(draft *d)
{
    draft_set(d, TK_KEY_ALIGNMENT, number_value(TK_VALUE_U64, 32));
}

static void align_to_24(draft *d)
{
    d->alignment = 24;
    draft_set(d, TK_KEY_ALIGNMENT, number_value(TK_VALUE_U32, 24));
}

static void repeat_tensor(draft *d)
{
    d->tensors[1].name = d->tensors[0].name;
}

static void lengthen_name(draft *d)
{
    d->tensors[0].name = memset(allocate(65, 1), 'n', 64);
}

static void raise_rank(draft *d)
{
    d->tensors[0].rank = 5;
    d->tensors[0].dims[2] = d->tensors[0].dims[3] = d->tensors[0].dims[4] = 1;
}

static void halve_rows(draft *d)
{
    d->tensors[0].dims[0] = 64;
    d->tensors[0].dims[1] = 8;
}

static void leave_gap(draft *d)
{
    d->tensors[1].gap = 32;
}

static void overlap(draft *d)
{
    d->tensors[1].skew = -32;
}

static const struct {
    void (*spoil)(draft *d);
    const char *code;
} container_rules[] = {
    {repeat_key, "key.repeated"},
    {nest_array, "key.nested_array"},
    {widen_alignment_key, "key.alignment"},
    {align_to_24, "key.alignment"},
    {repeat_tensor, "tensor.repeated"},
    {lengthen_name, "tensor.name_length"},
    {raise_rank, "tensor.rank"},
    {halve_rows, "tensor.row_length"},
    {leave_gap, "tensor.misplaced"},
    {overlap, "tensor.overlap"},
};

START_TEST(each_container_rule_fails_alone)
{
    draft *d = draft_new("test");
    draft_set(d, "general.name", string_value("small"));
    draft_add_ternary(d, "a.weight", TK_PQ2_0, 128, 4);
    draft_add_ternary(d, "b.weight", TK_PQ2_0, 128, 4);
    draft_save(d, "sound.gguf");
    ck_assert_str_eq(fault_codes(run(0, "gguf-verify sound.gguf --json")), "model.unchecked");

    container_rules[_i].spoil(d);
    draft_save(d, "in.gguf");
    ck_assert_str_eq(fault_codes(run(1, "gguf-verify in.gguf --json")), container_rules[_i].code);
}
END_TEST

START_TEST(non_finite_numbers_are_found)
{
    draft *d = draft_from("packs/qwen35-PTQ1_0.gguf");
    tk_store16(draft_find(d, "blk.1.ffn_up.weight")->bytes + 28 * 7 + 26, 0x7C00);
    tk_store32(draft_find(d, "output_norm.weight")->bytes + 4 * 200, 0x7FC00000);
    draft_save(d, "in.gguf");
    outcome result = run(1, "gguf-verify in.gguf --json");
    const json_t *scale = expect_finding(result, "weights.non_finite_scale");
    ck_assert_str_eq(text_of(scale, "tensor"), "blk.1.ffn_up.weight");
    ck_assert(number_of(scale, "block") == 7);
    ck_assert(number_of(expect_finding(result, "weights.non_finite"), "weight") == 200);
}
END_TEST

START_TEST(data_padded_to_an_undeclared_alignment_is_found)
{
    draft *d = draft_from("packs/qwen3-PQ2_0.gguf");
    d->alignment = _i ? 4096 : 64;
    for (int extra = 0; extra < 64; extra += 32) { /* with 64, one of these hides the difference */
        draft_set(d, "general.name", string_value(text("%*s", 5 + extra, "")));
        draft_save(d, "in.gguf");
        run(0, "gguf-quantize in.gguf out.gguf COPY --force");
        expect_same_tensors("out.gguf", "packs/qwen3-PQ2_0.gguf");
    }
}
END_TEST

START_TEST(gzip_may_be_padded_with_zeros)
{
    run(0, "(gzip < packs/llama-TQ1_0.gguf; head -c 600 /dev/zero) > in.gz; gguf-quantize in.gz "
           "out.gguf COPY");
    expect_same_file("out.gguf", "packs/llama-TQ1_0.gguf");
}
END_TEST

START_TEST(repacking_does_not_vouch_for_a_foreign_layout)
{
    draft *d = draft_from("packs/qwen3-PQ2_0.gguf");
    draft_set(d, TK_LAYOUT_VERSION_KEY, number_value(TK_VALUE_U32, TK_LAYOUT_VERSION + 1));
    draft_find(d, "blk.0.ffn_up.weight")->id = tk_layout_at(0)->id;
    draft_save(d, "in.gguf");
    expect_finding(run(1, "gguf-repack in.gguf out.gguf --layout 8x4 --json"),
                   "repack.foreign_layout");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, every_value_is_read_and_kept, 0, 5);
    tcase_add_test(tests, an_aligned_header_gets_no_padding);
    tcase_add_test(tests, a_file_may_hold_nothing);
    tcase_add_test(tests, every_type_has_its_size);
    tcase_add_test(tests, an_unknown_type_hides_nothing);
    tcase_add_loop_test(tests, impossible_numbers_are_refused, 0, TK_COUNT(patches));
    tcase_add_test(tests, arrays_nest_only_so_deep);
    tcase_add_loop_test(tests, each_container_rule_fails_alone, 0, TK_COUNT(container_rules));
    tcase_add_test(tests, non_finite_numbers_are_found);
    tcase_add_loop_test(tests, data_padded_to_an_undeclared_alignment_is_found, 0, 2);
    tcase_add_test(tests, gzip_may_be_padded_with_zeros);
    tcase_add_test(tests, repacking_does_not_vouch_for_a_foreign_layout);
}
