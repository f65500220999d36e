/* What an adapter's folder may hold beside plain pairs. The peer tests have PEFT and mlx-lm. */
#include "tests/support/advice.h"
#include "tests/support/arrays.h"
#include "tests/support/draft.h"

#include "core/text/pattern.h"
#include "formats/checkpoint/adapter/patterns.h"

#define CONFIG "a/adapter_config.json"
#define WEIGHTS "a/adapter_model.safetensors"
#define MODULE "base_model.model.model.layers.0.mlp.up_proj"
#define UP "blk.0.ffn_up.weight"
#define MERGE "gguf-quantize base.gguf out.gguf F32 -f --lora a --json"

enum { WIDTH = 128, ROWS = 32, RANK = 3, TOKENS = 4 };

static void save_base_and_adapter(void)
{
    draft_save(draft_small_model(), "small.gguf");
    run(0, "gguf-quantize small.gguf base.gguf F32");
    save_small_adapter("a");
}

static const float *weights_of(const char *path, const char *name)
{
    return tensor_floats(tk_header_tensor(open_model(path)->header, name));
}

/* A matrix of the adapter's rank is all start, so only the adapter is left of it. */
START_TEST(a_start_is_taken_out_of_the_base)
{
    save_base_and_adapter();
    draft *d = draft_from("base.gguf");
    float *w = (float *)draft_find(d, UP)->bytes;
    for (size_t i = 0; i < RANK * WIDTH; i++)
        w[i] = random_gaussian();
    for (size_t row = RANK; row < ROWS; row++) {
        float shares[] = {random_gaussian(), random_gaussian(), random_gaussian()};
        for (size_t x = 0; x < WIDTH; x++)
            w[row * WIDTH + x] =
                shares[0] * w[x] + shares[1] * w[WIDTH + x] + shares[2] * w[2 * WIDTH + x];
    }
    draft_save(d, "base.gguf");
    run(0, MERGE " && mv out.gguf plain.gguf");
    const float *plain = weights_of("plain.gguf", UP);
    for (int scale = 1; scale <= 2; scale++) { /* OLoRA's start has the module's scale */
        edit_json(CONFIG,
                  scale == 1 ? ".init_lora_weights = \"pissa\"" : ".init_lora_weights = \"olora\"");
        run(0, MERGE);
        const float *merged = weights_of("out.gguf", UP);
        for (size_t i = 0; i < ROWS * WIDTH; i++)
            ck_assert_float_eq_tol(merged[i], plain[i] - (float)scale * w[i], 1e-3F);
    }
}
END_TEST

START_TEST(a_setting_that_is_not_computed_is_refused_by_name)
{
    static const char *const cases[][3] = {
        {".init_lora_weights = \"loftq\"", "adapter.moved_base", "loftq"},
        {".init_lora_weights = \"corda\"", "adapter.moved_base", "corda"},
        {".init_lora_weights = \"pissa_niter_4\"", "adapter.moved_base", "pissa_niter_4"},
        {".auto_mapping = {base_model_class: \"Qwen3ForCausalLM\"}", "adapter.base", "Qwen3"},
        {".use_qalora = true", "adapter.unsupported", "use_qalora"},
        {".invented_later = {a: 1}", "adapter.unsupported", "invented_later"},
        {".r = 4", "checkpoint.shape", "rank 3"},
        {".target_modules = [\"q_proj\"]", "checkpoint.tensor_unknown", "does not target"},
        {".exclude_modules = \".*mlp.*\"", "checkpoint.tensor_unknown", "does not target"},
        {".layers_to_transform = [1]", "checkpoint.tensor_unknown", "does not target"},
        {".use_dora = true", "checkpoint.tensor_missing", "lora_magnitude_vector"},
        {".alpha_pattern = {\"(\": 1}", "checkpoint.config", "alpha_pattern"},
        {".trainable_token_indices = [4]", "adapter.vocabulary", "4 rows"},
    };
    save_base_and_adapter();
    for (size_t i = 0; i < TK_COUNT(cases); i++) {
        save_small_adapter("a");
        edit_json(CONFIG, text(".switched_off = false | .lora_dropout = 0.1 | %s", cases[i][0]));
        expect_diagnosis(run(1, MERGE), cases[i][1], cases[i][2]);
    }
    ck_assert(!file_exists("out.gguf"));
}
END_TEST

START_TEST(an_untrained_adapter_is_refused)
{
    save_base_and_adapter();
    arrays a = arrays_from(WEIGHTS);
    arrays_set(a, MODULE ".lora_B.weight", "F32", ROWS, RANK, (float[ROWS * RANK]){0});
    arrays_save(a, WEIGHTS);
    expect_diagnosis(run(1, MERGE), "adapter.ignored", "untrained");
    expect_finding(run(1, "gguf-verify base.gguf --lora a --json"), "adapter.ignored");
    expect_finding(run(1, "gguf-quantize a out.gguf F16 --base base.gguf --json"),
                   "adapter.ignored");
}
END_TEST

START_TEST(new_rows_and_their_tokenizer_are_merged)
{
    save_base_and_adapter();
    float rows[(TOKENS + 1) * WIDTH];
    for (size_t i = 0; i < TK_COUNT(rows); i++)
        rows[i] = random_gaussian();
    arrays a = arrays_from(WEIGHTS);
    arrays_set(a, "base_model.model.model.embed_tokens.base_layer.weight", "F32", TOKENS + 1, WIDTH,
               rows);
    arrays_save(a, WEIGHTS);
    expect_diagnosis(run(1, MERGE), "adapter.vocabulary", "from 4 to 5");

    run(0, "echo '{\"<|done|>\": 4}' > a/added_tokens.json");
    expect_diagnosis(run(1, MERGE), "checkpoint.file_missing", "tokenizer_config.json");
    run(0, "cd a; echo '{\"eos_token\": "
           "\"<|done|>\"}' > tokenizer_config.json\n"
           "printf '{{ messages }}' > chat_template.jinja");
    expect_finding(run(0, MERGE), "adapter.tokenizer");
    const tk_header *merged = open_model("out.gguf")->header;
    ck_assert_mem_eq(weights_of("out.gguf", "token_embd.weight"), rows, sizeof rows);
    ck_assert_ptr_null(tk_header_tensor(merged, "output.weight"));
    ck_assert_uint_eq(tk_header_get(merged, "tokenizer.ggml.tokens")->count, TOKENS + 1);
    ck_assert_str_eq(run(0, "gguf-inspect out.gguf --key tokenizer.ggml.eos_token_id").out, "4\n");
    ck_assert(tk_value_is_text(tk_header_get(merged, "tokenizer.chat_template"), "{{ messages }}"));
    expect_finding(run(1, "gguf-quantize a o.gguf F16 --base base.gguf --json"),
                   "adapter.merge_only");

    expect_diagnosis(run(1, MERGE " --lora a"), "adapter.conflict", "two runs");
    run(0, "cp -r a b; printf '{{ other }}' > b/chat_template.jinja");
    expect_diagnosis(run(1, MERGE " --lora b"), "adapter.conflict", "chat_template");
}
END_TEST

START_TEST(mlx_s_adapter_is_the_same_pair_transposed)
{
    save_base_and_adapter();
    arrays peft = arrays_from(WEIGHTS), mlx = arrays_new();
    const float *a = arrays_get(peft, MODULE ".lora_A.weight"),
                *b = arrays_get(peft, MODULE ".lora_B.weight");
    float turned[RANK * WIDTH];
    for (size_t i = 0; i < RANK * WIDTH; i++)
        turned[i] = a[i % RANK * WIDTH + i / RANK];
    arrays_set(mlx, "model.layers.0.mlp.up_proj.lora_a", "F32", WIDTH, RANK, turned);
    for (size_t i = 0; i < RANK * ROWS; i++)
        turned[i] = b[i % ROWS * RANK + i / ROWS];
    arrays_set(mlx, "model.layers.0.mlp.up_proj.lora_b", "F32", RANK, ROWS, turned);
    run(0, "mkdir x; echo '{\"lora_parameters\": {\"scale\": 2}, \"iters\": 9}' > "
           "x/adapter_config.json");
    arrays_save(mlx, "x/adapters.safetensors");
    run(0, MERGE);
    run(0, "gguf-quantize base.gguf x.gguf F32 --lora x && gguf-verify x.gguf --against "
           "out.gguf --tolerance 1e-6");
}
END_TEST

START_TEST(a_float_base_stays_in_floats_for_a_runtime)
{
    save_base_and_adapter();
    run(0, MERGE);
    run(0, "gguf-quantize base.gguf for.gguf --for llama.cpp --lora a");
    ck_assert_mem_eq(weights_of("for.gguf", UP), weights_of("out.gguf", UP),
                     ROWS * WIDTH * sizeof(float));
}
END_TEST

static const char *random_word(const char *const *pieces, size_t count)
{
    const char *word = "";
    for (size_t i = 1 + random_below(5); i > 0; i--)
        word = text("%s%s", word, pieces[random_below(count)]);
    return word;
}

START_TEST(hashed_patterns_match_as_their_expressions_do)
{
    static const char *const pieces[] = {"a", "b", ".", ".", "_", "\\.", "^", "b?"};
    for (int round = 0; round < 200; round++) {
        tk_module_patterns patterns = {0};
        const char *keys[8];
        tk_pattern *compiled[TK_COUNT(keys)];
        for (size_t i = 0; i < TK_COUNT(keys); i++) {
            keys[i] = random_word(pieces, TK_COUNT(pieces));
            compiled[i] = tk_pattern_regex(text("^(.*\\.)?(%s)$", keys[i]), report);
            expect_ok(
                tk_module_patterns_add(&patterns, keys[i], TK_REGULAR_ENDING, &keys[i], report));
        }
        for (int trial = 0; trial < 30; trial++) {
            const char *path = random_word(pieces, 5);
            size_t first = 0;
            while (first < TK_COUNT(keys) && !tk_pattern_matches(compiled[first], path))
                first++;
            ck_assert_ptr_eq(tk_module_patterns_find(&patterns, path),
                             first < TK_COUNT(keys) ? &keys[first] : NULL);
        }
        for (size_t i = 0; i < TK_COUNT(keys); i++)
            tk_pattern_free(compiled[i]);
        tk_module_patterns_free(&patterns);
    }
}
END_TEST

START_TEST(a_hole_in_an_adapter_is_refused)
{
    save_base_and_adapter();
    arrays a = arrays_from(WEIGHTS);
    arrays_set(a, "base_model.model.lm_head.weight", "F32", TOKENS, WIDTH,
               (float[TOKENS * WIDTH]){0});
    arrays_save(a, WEIGHTS);
    expect_finding(run(1, MERGE), "weights.zero_matrix");

    save_small_adapter("a");
    a = arrays_from(WEIGHTS);
    arrays_set(a, "model.layers.0.mlp.gate_proj.lora_A.weight", "F32", RANK, WIDTH,
               (float[RANK * WIDTH]){0});
    arrays_set(a, "model.layers.0.mlp.gate_proj.lora_B.weight", "F32", ROWS, RANK,
               (float[ROWS * RANK]){0});
    arrays_save(a, WEIGHTS);
    expect_diagnosis(run(1, MERGE), "weights.zero_matrix", "ffn_gate");
    expect_finding(run(1, "gguf-quantize a out.gguf F16 --base base.gguf --json"),
                   "weights.zero_matrix");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_start_is_taken_out_of_the_base);
    tcase_add_test(tests, a_setting_that_is_not_computed_is_refused_by_name);
    tcase_add_test(tests, an_untrained_adapter_is_refused);
    tcase_add_test(tests, new_rows_and_their_tokenizer_are_merged);
    tcase_add_test(tests, mlx_s_adapter_is_the_same_pair_transposed);
    tcase_add_test(tests, a_float_base_stays_in_floats_for_a_runtime);
    tcase_add_test(tests, hashed_patterns_match_as_their_expressions_do);
    tcase_add_test(tests, a_hole_in_an_adapter_is_refused);
}
