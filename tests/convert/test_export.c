/* gguf-export, read back by the formats' definitions. tests/peers reads it with NumPy. */
#include "tests/support/draft.h"

#include <math.h>
#include <zlib.h>

#define PACK "packs/qwen35-PQ2_0.gguf"

typedef struct safetensors {
    json_t *header;
    const char *data;
} safetensors;

static safetensors export_safetensors(const char *arguments)
{
    run(0, "gguf-export %s out.safetensors --force --no-sync", arguments);
    const char *bytes = read_file("out.safetensors", NULL);
    uint64_t length = tk_load64(bytes);
    ck_assert_uint_eq(length % 8, 0);
    safetensors file = {json_loadb(bytes + 8, length, 0, NULL), bytes + 8 + length};
    ck_assert(file.header);
    return file;
}

/* `form` is its type and shape. */
static const void *array_of(safetensors file, const char *name, const char *form)
{
    const json_t *entry = json_object_get(file.header, name);
    ck_assert_msg(entry, "no array %s", name);
    char shape[64] = "";
    json_dumpb(json_object_get(entry, "shape"), shape, sizeof shape - 1, JSON_COMPACT);
    ck_assert_str_eq(text("%s%s", text_of(entry, "dtype"), shape), form);
    return file.data +
           json_integer_value(json_array_get(json_object_get(entry, "data_offsets"), 0));
}

static const char *metadata_of(safetensors file, const char *key)
{
    return text_of(json_object_get(file.header, "__metadata__"), key);
}

START_TEST(unfolding_gives_the_plain_pack)
{
    safetensors file = export_safetensors(PACK " --unfold --only ssm_out --only blk.0.ssm_a");
    ck_assert_uint_eq(json_object_size(file.header), 3);
    ck_assert_str_eq(metadata_of(file, "basis"), "plain");
    array_of(file, "blk.0.ssm_a", "F32[6]");
    const float *got = array_of(file, "blk.0.ssm_out.weight", "F32[256,384]");
    const float *wanted = tensor_floats(tk_header_tensor(
        open_model("packs/qwen35-unfolded-F32.gguf")->header, "blk.0.ssm_out.weight"));
    float worst = 0;
    for (size_t i = 0; i < 256 * 384; i++)
        worst = fmaxf(worst, fabsf(got[i] - wanted[i]));
    ck_assert_float_le(worst, 1e-6F);
    json_decref(file.header);
}
END_TEST

START_TEST(levels_come_with_scales_and_signs)
{
    safetensors file = export_safetensors("packs/qwen35-PTQ1_0.gguf --levels --exclude blk.1");
    const tk_header *header = open_model(PACK)->header;
    const uint8_t *blocks = tensor_bytes(tk_header_tensor(header, "blk.0.ffn_down.weight"));
    const int8_t *levels = array_of(file, "blk.0.ffn_down.weight.levels", "I8[256,512]");
    const uint16_t *scales = array_of(file, "blk.0.ffn_down.weight.scales", "F16[256,4]");
    size_t wrong = 0;
    for (size_t i = 0; i < 256 * 512; i++) {
        const uint8_t *block = blocks + i / 128 * 34;
        wrong += levels[i] != (block[2 + i % 128 / 4] >> 2 * (i % 4) & 3) - 1 ||
                 scales[i / 128] != tk_load16(block);
    }
    const int8_t *signs = array_of(file, "prism.hadamard.signs.384", "I8[384]");
    const char *declared = tk_header_get(header, "prism.hadamard.sign_values")->data;
    for (size_t i = 0; i < 384; i++)
        wrong += signs[i] != (int32_t)tk_load32(declared + 4 * (256 + i));
    ck_assert_uint_eq(wrong, 0);
    ck_assert_str_eq(metadata_of(file, "basis"), "folded");
    ck_assert_str_eq(metadata_of(file, "block_size"), "128");
    expect_text(metadata_of(file, "folded"), "\"token_embd.weight\"");
    json_decref(file.header);
}
END_TEST

START_TEST(integers_stay_and_every_array_is_aligned)
{
    draft *d = draft_new("sample");
    draft_add(d, "bytes", TK_I8, 3, 1, "abc");
    draft_add(d, "half", TK_F32, 1, 1, &(float){1.5F});
    draft_add(d, "long", TK_I64, 1, 1, &(int64_t){-7});
    draft_add(d, "none", TK_F32, 4, 0, NULL);
    draft_save(d, "in.gguf");
    safetensors file = export_safetensors("in.gguf --type bf16");
    ck_assert_ptr_eq(array_of(file, "long", "I64[1,1]"), file.data);
    ck_assert_mem_eq(file.data,
                     "\xF9\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xC0\x3F"
                     "abc",
                     13);
    array_of(file, "none", "BF16[0,4]");
    json_decref(file.header);
}
END_TEST

/* The matrix is many chunks long, so its CRC is put together from slices. */
START_TEST(npz_members_have_their_checksums)
{
    draft *d = draft_new("sample");
    draft_add_ternary(d, "w", TK_PQ2_0, 1024, 1500);
    draft_save(d, "in.gguf");
    run(0, "gguf-export in.gguf out.npz --no-sync --levels --threads 3");
    size_t size, members = 0;
    const char *at = read_file("out.npz", &size), *end = at + size;
    for (; memcmp(at, "PK\3\4", 4) == 0; members++) {
        const char *extra = at + 30 + tk_load16(at + 26), *content = extra + tk_load16(at + 28);
        uint64_t length = tk_load64(extra + 4);
        ck_assert_uint_eq(crc32_z(0, (const Bytef *)content, length), tk_load32(at + 14));
        expect_text(content + 10, members ? "'<f2', 'fortran_order': False, 'shape': (1500, 8)"
                                          : "'|i1', 'fortran_order': False, 'shape': (1500, 1024)");
        at = content + length;
    }
    ck_assert_uint_eq(members, 2);
    ck_assert_mem_eq(end - 22, "PK\5\6", 4);
    ck_assert_mem_eq(end - size + tk_load32(end - 6), at, 46);
}
END_TEST

START_TEST(what_cannot_be_exported_is_refused)
{
    draft *d = draft_new("sample");
    draft_add(d, "foreign", TK_F32, 8, 1, NULL)->id = 177;
    draft_add(d, "huge", TK_F32, 1, 1, &(float){1e9F});
    draft_add(d, "../up", TK_F32, 1, 1, NULL);
    draft_add(d, "w.scales", TK_F32, 1, 1, NULL);
    draft_add_ternary(d, "w", TK_PQ2_0, 256, 1);
    draft_save(d, "in.gguf");
    run(0, "mkdir out && cp in.gguf in.npz");
    static const struct {
        int status;
        const char *arguments, *code;
    } cases[] = {
        {1, "in.gguf out/o.npz", "export.undecodable"},
        {1, "in.gguf out/o.npz --only huge --type F16", "quantize.overflow"},
        {1, "in.gguf out/o.npz --only '*up'", "export.name"},
        {1, "in.gguf out/o.npz --only w --levels", "export.name"},
        {1, "in.gguf out/o.npz --only huge --levels", "export.no_levels"},
        {1, "in.gguf out/o.npz --exclude '*'", "export.nothing"},
        {2, "in.gguf out/o.npz --only hgue", "usage.no_such_tensor"},
        {2, "in.gguf out/o.npz --type BF16", "usage.type"},
        {2, "in.gguf out/o.npz --levels --unfold", "usage.arguments"},
        {2, "in.gguf out/o.npy", "usage.format"},
        {2, "in.npz in.npz --only huge --force", "usage.output_is_input"},
    };
    for (size_t i = 0; i < TK_COUNT(cases); i++)
        expect_finding(run(cases[i].status, "gguf-export --json %s", cases[i].arguments),
                       cases[i].code);
    expect_finding(run(1, "gguf-export " PACK " out/o.npz --json"), "export.folded");
    run(0, "gguf-export " PACK " out/o.npz --folded --dry-run");
    ck_assert_str_eq(run(0, "ls -A out").out, "");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, unfolding_gives_the_plain_pack);
    tcase_add_test(tests, levels_come_with_scales_and_signs);
    tcase_add_test(tests, integers_stay_and_every_array_is_aligned);
    tcase_add_test(tests, npz_members_have_their_checksums);
    tcase_add_test(tests, what_cannot_be_exported_is_refused);
}
