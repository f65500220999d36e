/* gguf-hash and gguf-verify --sha256. The known answers are llama-gguf-hash's, sha256sum's, and
 * those of tests/peers/weights_digest.py. */
#include "tests/support/draft.h"

#include "hadamard/keys.h"
#include "quant/codec/codec.h"
#include "verify/digest/manifest.h"

#define FOLDED "packs/qwen35-PQ2_0.gguf"
#define LLAMA "packs/llama-TQ1_0.gguf"

static const char *weights_of(const char *path)
{
    tk_digest_choice choice = {.whole[TK_DIGEST_WEIGHTS] = true};
    tk_digests *digests = tk_digest_model(open_model(path), &choice, NULL, report);
    expect_ok(digests);
    const char *digest = text("%s", digests->whole[TK_DIGEST_WEIGHTS]->text);
    tk_digests_free(digests);
    return digest;
}

static const char *weights_of_draft(const draft *d)
{
    draft_save(d, "draft.gguf");
    return weights_of("draft.gguf");
}

START_TEST(lines_are_llama_gguf_hashs)
{
    outcome all = run(0, "gguf-hash " LLAMA " --all --uuid");
    expect_text(all.out, "xxh64     d2f3634787328d58  " LLAMA ":token_embd.weight\n"
                         "sha1      eb25a8eb710cf5bb030633a1a2d96d57415a5478  " LLAMA
                         ":token_embd.weight\nsha256    ba09fbd0cf64873e08bef09f04d5e3847be51a1a5d"
                         "fc9ac58649a286cd5a2e1c  " LLAMA ":token_embd.weight\n");
    ck_assert_str_eq(run(0, "gguf-hash " LLAMA " --all --uuid --no-layer").out,
                     "xxh64     cf06e2d18cba8493  " LLAMA "\n"
                     "sha1      c7db45343f786726aad092f0eb1e5b1f3ceccad7  " LLAMA "\n"
                     "sha256    df20c14eab61aa939722baef406d99a5145d6884b661ba064da6e882417c383c"
                     "  " LLAMA "\n"
                     "uuid      6b496d0a-2c1e-5e81-8200-97c4883f3e4c  " LLAMA "\n");
}
END_TEST

/* Tensors that are empty, that end with a window of the reader, and that span one. */
START_TEST(tensors_are_cut_rightly_from_windows)
{
    static const size_t sizes[] = {0, 4 << 20, 0, 12, (4 << 20) + 8, 0};
    draft *d = draft_new("test");
    for (size_t i = 0; i < TK_COUNT(sizes); i++) {
        draft_tensor *tensor = draft_add(d, text("t%zu", i), TK_F32, sizes[i] / 4, 1, NULL);
        random_bytes(tensor->bytes, sizes[i]);
        write_file(tensor->name, tensor->bytes, sizes[i]);
    }
    draft_save(d, "m.gguf");
    const char *expected = run(0, "(sha256sum t?; cat t? | sha256sum) | cut -c1-64").out;
    ck_assert_str_eq(run(0, "gguf-hash m.gguf --sha256 -t 3 | cut -c11-74").out, expected);
}
END_TEST

/* People store these. If one changes, the code is wrong. */
static const char *const known[][2] = {
    {"llama-PTQ1_0", "be4ed010db8d4055f2aa8cc6588c7421"},
    {"llama-TQ1_0", "be4ed010db8d4055f2aa8cc6588c7421"},
    {"llama-TQ2_0", "be4ed010db8d4055f2aa8cc6588c7421"},
    {"qwen3-PQ2_0", "89613a09fe85419a4d83ff10fe7832a2"},
    {"qwen3-legacy42", "89613a09fe85419a4d83ff10fe7832a2"},
    {"qwen35-PQ2_0", "924565b6363b0a8431981814cfc7f982"},
    {"qwen35-PTQ1_0", "924565b6363b0a8431981814cfc7f982"},
    {"qwen35-Q2_0", "924565b6363b0a8431981814cfc7f982"},
    {"qwen35-unfolded-F32", "949080bb4be8eff5a9375abad2cc8ac6"},
    {"qwen3moe-PQ2_0", "7c450e9ad218d601b5b5f1947c6f1e49"},
};

START_TEST(weights_have_known_answers)
{
    const char *path = text("packs/%s.gguf", known[_i][0]);
    ck_assert_str_eq(weights_of(path), known[_i][1]);
    ck_assert_str_eq(run(0, "TERNKIT_CPU=scalar gguf-hash %s --weights --no-layer -t 3", path).out,
                     text("weights1  %s  %s\n", known[_i][1], path));
}
END_TEST

enum { WIDTH = 1280, ROWS = 50, COUNT = WIDTH * ROWS };

static const tk_type packed_types[] = {TK_PQ2_0, TK_PTQ1_0, TK_Q2_0, TK_TQ1_0,
                                       TK_TQ2_0, TK_Q1_0,   TK_Q8_0, TK_Q4_0};

/* Each tile has one kind of oddity, since a tile with some kinds takes another path. */
static void make_odd_levels(tk_type type, int8_t *levels, uint16_t *scales)
{
    static const uint16_t odd_scales[] = {0x3555, 0xB555, 0x0000, 0x8000, 0x0001,
                                          0x7BFF, 0xFBFF, 0x7C00, 0x7E01};
    static const int8_t sets[][4] = {
        {-1, 0, 1, 1}, {0, 0, 0, 0}, {-1, 0, 1, 2}, {0, 2, 2, 2}, {-1, 2, 2, 2}};
    size_t group = tk_type_about(type)->group, set = 0, scale = 0;
    for (size_t j = 0; j < COUNT; j++) {
        if (j % 4096 == 0) {
            set = random_below(tk_top_level(type) == 2 ? TK_COUNT(sets) : 2);
            scale = random_below(TK_COUNT(odd_scales));
        }
        levels[j] = sets[j / 32 % 3 ? 0 : set][random_below(4)];
        levels[j] = (int8_t)(type == TK_Q1_0 && levels[j] == 0 ? 1 : levels[j]);
        scales[j / group] = odd_scales[j / group % 2 ? 0 : scale];
    }
}

static const char *weights_of_matrix(tk_type type, const void *blocks)
{
    draft *d = draft_new("test");
    draft_add(d, "w", type, WIDTH, ROWS, blocks);
    return weights_of_draft(d);
}

START_TEST(packed_levels_hash_as_their_floats)
{
    tk_type type = packed_types[_i];
    int8_t *levels = allocate(COUNT, 1);
    uint16_t *scales = allocate(COUNT, 2);
    void *blocks = allocate(COUNT, 2);
    float *floats = allocate(COUNT, 4);
    for (int round = 0; round < 12; round++) {
        make_odd_levels(type, levels, scales);
        tk_pack(type, levels, scales, COUNT, blocks);
        if (round == 0 && type != TK_Q2_0) /* whose meaning would be in doubt */
            random_bytes(blocks, tk_type_size(type, COUNT));
        tk_decode(type, blocks, COUNT, floats);
        for (size_t j = 0; j < COUNT; j += 2)
            floats[j] = floats[j] == 0 || floats[j] != floats[j] ? -floats[j] : floats[j];
        const char *packed = weights_of_matrix(type, blocks);
        ck_assert_str_eq(packed, weights_of_matrix(TK_F32, floats));
    }
}
END_TEST

START_TEST(exact_conversions_keep_the_digest)
{
    static const char *const types[] = {"Q8_0", "Q4_0", "F16", "F32"};
    run(0, "gguf-quantize " FOLDED " out.gguf %s --no-sync", types[_i]);
    ck_assert_str_eq(weights_of("out.gguf"), weights_of(FOLDED));
}
END_TEST

START_TEST(storage_does_not_count)
{
    const char *expected = weights_of(FOLDED);
    draft *d = draft_from(FOLDED);
    draft_tensor first = d->tensors[0];
    d->tensors[0] = d->tensors[5];
    d->tensors[5] = first;
    d->big_endian = true;
    for (draft_tensor *t = d->tensors; t < d->tensors + d->tensor_count; t++) {
        const tk_type_info *info = tk_type_about(tk_type_from_id(t->id));
        for (size_t at = 0; at < t->size; at += info->bytes)
            tk_swap_words(t->bytes + at, 1, info->swap_width);
    }
    draft_set(d, "general.name", string_value("another"));
    ck_assert_str_eq(weights_of_draft(d), expected);

    run(0, "gguf-edit " FOLDED " part.gguf --split 200K --no-sync");
    expect_text(run(0, "gguf-hash part-00002-of-*.gguf --weights --no-layer").out, expected);
}
END_TEST

START_TEST(layout_does_not_count)
{
    enum { BAND = 4, CHUNK = 8, COLUMNS = 5, BYTES = 34, HEIGHT = 800 };
    draft *d = draft_new("test");
    draft_tensor *t = draft_add_ternary(d, "w", TK_PQ2_0, 2 * COLUMNS * 128, HEIGHT);
    const char *expected = weights_of_draft(d);
    uint8_t *plain = t->bytes, *out = t->bytes = allocate(t->size, 1);
    size_t row = 2 * COLUMNS * BYTES;
    for (size_t top = 0; top < HEIGHT; top += BAND)
        for (size_t column = 0; column < row; column += BYTES)
            for (size_t at = 0, size = 2; at < BYTES; at += size, size = CHUNK)
                for (size_t r = top; r < top + BAND; r++, out += size)
                    memcpy(out, plain + r * row + column + at, size);
    t->id = TK_LAYOUT_FIRST_OWN_ID + 1; /* PQ2_0_4x8 */
    draft_set(d, TK_LAYOUT_VERSION_KEY, number_value(TK_VALUE_U32, TK_LAYOUT_VERSION));
    ck_assert_str_eq(weights_of_draft(d), expected);
}
END_TEST

START_TEST(every_small_change_counts)
{
    draft *d = draft_from(FOLDED);
    draft_tensor *matrix = draft_find(d, "blk.0.ffn_up.weight");
    draft_tensor *norm = draft_find(d, "output_norm.weight");
    tk_value *signs = draft_get(d, TK_KEY_SIGN_VALUES);
    char *copy = memcpy(allocate(signs->size, 1), signs->data, signs->size);
    uint8_t tile[4096 / 128 * 34];
    switch (_i) {
    case 0:
        matrix->bytes[matrix->size - 1] ^= 0x40;
        break; /* a level */
    case 1:
        matrix->bytes[0] ^= 1;
        break; /* a scale */
    case 2:
        matrix->bytes[1] ^= 0x80;
        break; /* its sign */
    case 3:
        norm->bytes[4] ^= 1;
        break;
    case 4:
        norm->name = "other_norm.weight";
        break;
    case 5:
        norm->rank = 2, norm->dims[0] /= 2, norm->dims[1] = 2;
        break;
    case 6:
        tk_store32(copy + 8, -tk_load32(copy + 8)), signs->data = copy;
        break;
    case 7:
        draft_set(d, TK_KEY_BLOCK_SIZE, number_value(TK_VALUE_U32, 64));
        break;
    case 8:
        draft_unset(d, TK_KEY_GROUPED);
        break;
    case 9:
        draft_unlist(d, TK_KEY_WEIGHT_NAMES, matrix->name);
        break;
    default: /* two tiles change places */
        memcpy(tile, matrix->bytes, sizeof tile);
        memcpy(matrix->bytes, matrix->bytes + sizeof tile, sizeof tile);
        memcpy(matrix->bytes + sizeof tile, tile, sizeof tile);
    }
    ck_assert_str_ne(weights_of_draft(d), weights_of(FOLDED));
}
END_TEST

START_TEST(what_has_no_digest_is_refused)
{
    expect_finding(run(1, "head -c 400000 " FOLDED " | gguf-hash - --json"), "file.truncated");
    draft *d = draft_from(FOLDED);
    draft_find(d, "output_norm.weight")->id = 177;
    draft_save(d, "m.gguf");
    expect_finding(run(1, "gguf-hash m.gguf --weights --json"), "type.undecodable");
    expect_finding(run(0, "gguf-hash m.gguf --json"), "digest.unknown_size");
    d = draft_from(FOLDED);
    draft_unset(d, TK_KEY_SIGN_VALUES);
    draft_save(d, "m.gguf");
    ck_assert_str_eq(run(1, "gguf-hash m.gguf --weights").out, "");
}
END_TEST

START_TEST(a_manifest_finds_the_damaged_tensor)
{
    draft *d = draft_from(LLAMA);
    draft_save(d, "a b:c");
    run(0, "gguf-hash 'a b:c' --all --uuid --weights > list");
    expect_text(run(0, "gguf-hash './a b:c' --check list --strict").out, "a b:c  -  Ok\npassed\n");
    draft_find(d, "blk.1.attn_k.weight")->bytes[7] ^= 0x80;
    draft_save(d, "a b:c");
    json_t *fault = expect_finding(run(1, "gguf-hash 'a b:c' -c list --json"), "digest.mismatch");
    ck_assert_str_eq(text_of(fault, "tensor"), "blk.1.attn_k.weight");

    run(0, "gguf-hash " LLAMA " | grep : > list");
    draft_drop(d, "blk.1.attn_k.weight");
    draft_save(d, "m.gguf");
    ck_assert_str_eq(fault_codes(run(1, "gguf-hash m.gguf -c list --json")), "digest.no_tensor");
}
END_TEST

START_TEST(a_manifest_is_matched_to_the_file)
{
    run(0, "gguf-hash " LLAMA " --sha1 --weights > one; (cat one; gguf-hash " FOLDED ") > two");
    const char *other = "gguf-hash packs/llama-TQ2_0.gguf --json";
    expect_finding(run(0, "%s -c one --weights", other), "manifest.other_name");
    expect_finding(run(1, "%s -c one", other), "digest.mismatch");
    expect_finding(run(1, "%s -c two", other), "manifest.no_line");
    expect_finding(run(1, "gguf-hash " LLAMA " -c two --xxh64 --json"), "manifest.no_line");
    run(0, "sed 's|packs/|C:\\\\models\\\\|; s|$|\\r|' two | gguf-hash " FOLDED " -c - --strict");
    expect_finding(run(1, "head -3 one | gguf-hash " LLAMA " -c - --json"), "manifest.partial");

    run(0, "gguf-edit " LLAMA " part.gguf --split 150K --no-sync");
    run(0, "gguf-hash part-00002-* --weights --sha1 | gguf-hash part-00001-* -c - --strict");
    run(0, "gguf-hash part-00002-* -c one --weights --strict");
}
END_TEST

static const char *const bad_manifests[][2] = {
    {"# nothing\n\n", "manifest.empty"},
    {"md5 d2f3634787328d58 m.gguf", "manifest.line"},
    {"xxh64 d2f3634787328d5 m.gguf", "manifest.line"},
    {"xxh64 d2f3634787328d5g m.gguf", "manifest.line"},
    {"xxh64 d2f3634787328d58", "manifest.line"},
    {"xxh64", "manifest.line"},
    {"df20c14eab61aa939722baef406d99a5145d6884b661ba064da6e882417c383c  m", "manifest.file_sum"},
};

START_TEST(bad_manifests_are_explained)
{
    const char *content = bad_manifests[_i][0];
    ck_assert_ptr_null(tk_manifest_parse(content, strlen(content), "list", report));
    ck_assert_str_eq(tk_report_at(report, 0)->code, bad_manifests[_i][1]);
}
END_TEST

START_TEST(verify_checks_a_published_sum)
{
    const char *path = "packs/qwen35-unfolded-F32.gguf";
    const char *sum = text("%.64s", run(0, "sha256sum %s", path).out);
    expect_text(run(0, "gguf-verify %s --sha256 %s", path, sum).out, "matches");
    run(0, "gguf-verify %s --sha256 \"sha256:$(sha256sum %s | tr a-f A-F)\"", path, path);
    expect_finding(run(1, "gguf-verify " LLAMA " --sha256 %s --json", sum), "checksum.mismatch");
    expect_text(run(2, "gguf-verify " LLAMA " --sha256 %.63s", sum).err, "64 hex digits");

    run(0, "gguf-edit " LLAMA " part.gguf --split 150K --no-sync");
    outcome one = run(0, "gguf-verify part-00002-* --sha256 \"$(sha256sum part-00002-*)\" --json");
    expect_finding(one, "checksum.one_shard");
    run(0, "mkdir d; mv part-* d; cd d; gguf-verify . $(sha256sum part-* | cut -c1-64 | sed "
           "'s/^/--sha256 /')");
    expect_text(run(2, "gguf-verify d --sha256 %s", sum).err, "once for each file");
}
END_TEST

START_TEST(odd_names_pass_their_own_manifest)
{
    static const char *const names[] = {"a\nb", "c\x1b[2J\t", "d\\n\xff\\", "e\\x41", "f "};
    draft *d = draft_new("test");
    for (size_t i = 0; i < TK_COUNT(names); i++)
        draft_add_gaussian(d, names[i], 8, 2);
    draft_save(d, "in\t.gguf");
    run(0, "gguf-hash in*.gguf --all --weights > list");
    outcome result = run(0, "gguf-hash in*.gguf -c list --json");
    ck_assert_uint_eq(json_array_size(json_object_get(result.json, "findings")), 0);
    draft_find(d, names[0])->bytes[0] ^= 1;
    draft_save(d, "in\t.gguf");
    result = run(1, "gguf-hash in*.gguf -c list --json");
    ck_assert_str_eq(text_of(expect_finding(result, "digest.mismatch"), "tensor"), names[0]);
}
END_TEST

START_TEST(whole_sums_are_taken_as_programs_print_them)
{
    static const char *const forms[] = {
        "sha256sum m.gguf",
        "sha256sum --binary --tag m.gguf",
        "echo $s",
        "printf $S",
        "printf 'SHA256 hash of m.gguf:\\r\\n%s\\r\\nCertUtil: -hashfile command completed "
        "successfully.\\r\\n' $s",
        "printf 'SHA256 hash of file m.gguf:\\r\\n%s\\r\\n' \"$(echo $s | sed 's/../& /g; s/ "
        "$//')\"",
        "printf '\\r\\nAlgorithm  Hash  Path\\r\\n---------  ----  ----\\r\\nSHA256  %s  C:\\\\a "
        "b\\\\m.gguf\\r\\n' $S | iconv -t UTF-16",
        "printf '\\nAlgorithm : SHA256\\nHash      : %s\\nPath      : /a/m.gguf\\n' $S",
    };
    for (size_t i = 0; i < TK_COUNT(forms); i++) {
        run(0,
            "cat " LLAMA " > m.gguf; s=$(sha256sum < m.gguf | cut -c1-64); S=${s^^}; %s > m.sha256",
            forms[i]);
        run(0, "gguf-hash m.gguf --check m.sha256 --strict");
        run(1, "printf '\\1' | dd of=m.gguf bs=1 seek=99000 conv=notrunc status=none; gguf-hash "
               "m.gguf --check m.sha256");
    }
}
END_TEST

START_TEST(a_namesake_s_sum_does_not_pass_a_file)
{
    run(0, "mkdir v1 v2; cat " LLAMA " > v1/m.gguf; cat " FOLDED
           " > v2/m.gguf; sha256sum v?/m.gguf > sums");
    run(0, "gguf-hash ./v2/m.gguf -c sums && cp v1/m.gguf v2 && gguf-hash $PWD/v1/m.gguf -c sums");
    run(1, "gguf-hash ./v2/m.gguf -c sums");
    run(1, "cd v2; gguf-hash m.gguf -c ../sums");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, lines_are_llama_gguf_hashs);
    tcase_add_test(tests, tensors_are_cut_rightly_from_windows);
    tcase_add_loop_test(tests, weights_have_known_answers, 0, TK_COUNT(known));
    tcase_add_loop_test(tests, packed_levels_hash_as_their_floats, 0, TK_COUNT(packed_types));
    tcase_add_loop_test(tests, exact_conversions_keep_the_digest, 0, 4);
    tcase_add_test(tests, storage_does_not_count);
    tcase_add_test(tests, layout_does_not_count);
    tcase_add_loop_test(tests, every_small_change_counts, 0, 11);
    tcase_add_test(tests, what_has_no_digest_is_refused);
    tcase_add_test(tests, a_manifest_finds_the_damaged_tensor);
    tcase_add_test(tests, a_manifest_is_matched_to_the_file);
    tcase_add_loop_test(tests, bad_manifests_are_explained, 0, TK_COUNT(bad_manifests));
    tcase_add_test(tests, verify_checks_a_published_sum);
    tcase_add_test(tests, odd_names_pass_their_own_manifest);
    tcase_add_test(tests, whole_sums_are_taken_as_programs_print_them);
    tcase_add_test(tests, a_namesake_s_sum_does_not_pass_a_file);
}
