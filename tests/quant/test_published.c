/* Real rows of the published Ternary-Bonsai-2-27B decode and convert exactly.
 *
 * The rows are not part of the project. They are read from ../shared/published/ beside the
 * checkout, or from the folder that TERNKIT_PUBLISHED names; without them the suite is skipped.
 * Each item has a row's blocks in hex as the PQ2_0 and the PTQ1_0 file hold them, and the SHA-256
 * of that row of the F16 file, as little-endian F32 with -0 made +0. */
#include "tests/support/draft.h"

static const struct {
    const char *name;
    tk_type type;
} packings[] = {{"PQ2_0", TK_PQ2_0}, {"PTQ1_0", TK_PTQ1_0}};

static const char *rows_path(void)
{
    const char *folder = getenv("TERNKIT_PUBLISHED");
    return text("%s/bonsai2_27b_rows.json", folder ? folder : SOURCE_DIR "/../shared/published");
}

static const json_t *load_rows(void)
{
    const json_t *rows = json_loads(read_file(rows_path(), NULL), 0, NULL);
    ck_assert_uint_gt(json_array_size(rows), 0);
    return rows;
}

/* Writes a GGUF file whose one tensor is the row in that packing. */
static void save_row(const json_t *row, int packing, const char *path)
{
    const char *hex = text_of(row, packings[packing].name);
    draft *d = draft_new("test");
    draft_tensor *tensor = draft_add(d, text_of(row, "tensor"), packings[packing].type,
                                     (uint64_t)number_of(row, "width"), 1, NULL);
    ck_assert_uint_eq(strlen(hex), 2 * tensor->size);
    for (size_t i = 0; i < tensor->size; i++)
        tensor->bytes[i] = (uint8_t)strtoul(text("%.2s", hex + 2 * i), NULL, 16);
    draft_save(d, path);
}

START_TEST(rows_decode_to_the_published_floats)
{
    const json_t *rows = load_rows();
    for (size_t r = 0; r < json_array_size(rows); r++) {
        const json_t *row = json_array_get(rows, r);
        save_row(row, _i, "packed.gguf");
        run(0, "gguf-quantize packed.gguf floats.gguf F32 --force");
        const tk_tensor *tensor = &open_model("floats.gguf")->header->tensors[0];
        ck_assert_int_eq(tensor->type, TK_F32);
        float *weights = allocate(tensor->count, sizeof *weights);
        memcpy(weights, tensor_bytes(tensor), tensor->size);
        for (size_t i = 0; i < tensor->count; i++)
            weights[i] = weights[i] == 0 ? 0 : weights[i];
        write_file("row", weights, tensor->size);
        expect_text(run(0, "sha256sum row || shasum -a 256 row").out, text_of(row, "sha256"));
    }
}
END_TEST

START_TEST(rows_convert_to_the_other_packing_and_back)
{
    const json_t *rows = load_rows();
    for (size_t r = 0; r < json_array_size(rows); r++) {
        save_row(json_array_get(rows, r), 0, "PQ2_0.gguf");
        save_row(json_array_get(rows, r), 1, "PTQ1_0.gguf");
        outcome there = run(0, "gguf-quantize PQ2_0.gguf there.gguf PTQ1_0 --force --json");
        outcome back = run(0, "gguf-quantize there.gguf back.gguf PQ2_0 --force --json");
        ck_assert(json_is_true(json_object_get(there.json, "exact")));
        ck_assert(json_is_true(json_object_get(back.json, "exact")));
        expect_same_tensors("there.gguf", "PTQ1_0.gguf");
        expect_same_tensors("back.gguf", "PQ2_0.gguf");
    }
}
END_TEST

void add_tests(TCase *tests)
{
    if (!file_exists(rows_path())) {
        printf("Skipped, because there is no %s\n", rows_path()); /* ctest looks for these words */
        return;
    }
    tcase_add_loop_test(tests, rows_decode_to_the_published_floats, 0, TK_COUNT(packings));
    tcase_add_test(tests, rows_convert_to_the_other_packing_and_back);
}
