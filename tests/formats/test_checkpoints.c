/* Checkpoint folders, in and out. The peer tests hold them against transformers and MLX; these
 * hold them against the packings' definitions, and against all that goes wrong with a download. */
#include "tests/support/advice.h"
#include "tests/support/arrays.h"
#include "tests/support/draft.h"

#include "gguf/provider.h"
#include "quant/codec/half.h"

#define WEIGHTS "m/model.safetensors"
#define UP "model.layers.0.mlp.up_proj"
#define IMPORT "gguf-quantize m o.gguf F32 --json"

enum { WIDTH = 128, ROWS = 32, COUNT = WIDTH * ROWS };

static void save_small(void)
{
    draft_save(draft_small_model(), "bare.gguf");
    run(0, "gguf-edit bare.gguf small.gguf --set 'tokenizer.ggml.scores=f32[]:[0,-1,-2,-3]' "
           "--set 'tokenizer.ggml.token_type=i32[]:[1,3,3,1]'");
    run(0, "gguf-export small.gguf m --format hf --type F32");
}

static const tk_tensor *up(void)
{
    return tk_header_tensor(open_model("m")->header, "blk.0.ffn_up.weight");
}

static const char *const packs[] = {"llama-PTQ1_0", "qwen3-PQ2_0", "qwen3moe-PQ2_0", "qwen35-PQ2_0",
                                    "qwen35-tied-PTQ1_0"};

START_TEST(every_tool_takes_a_folder)
{
    run(0,
        "cp packs/%s.gguf p.gguf; gguf-export p.gguf m --format hf --type F32 --split 1M --strict",
        packs[_i]);
    expect_text(run(0, "gguf-inspect m --tensors --stats --metadata && gguf-inspect m").out,
                "Hugging Face checkpoint, complete");
    run(0, "set -e; gguf-verify p.gguf --against m/ --tolerance 1e-5 --strict; gguf-verify m "
           "--strict\n"
           "gguf-edit m/config.json e.gguf; gguf-diff m e.gguf; gguf-export m a.npz\n"
           "gguf-hadamard fold m f.gguf; gguf-hash m > sums; gguf-hash e.gguf --check sums");
    ck_assert_ptr_null(strstr(run(0, "gguf-inspect m").out, "refused by"));
    expect_finding(run(2, "gguf-hash m --sha256 --json"), "usage.not_a_file");
    follow_advice(expect_finding(run(1, "gguf-verify m --for ollama --json"), "runtime.refuses"),
                  "out.gguf");
}
END_TEST

START_TEST(a_folded_pack_survives_mlx_bit_for_bit)
{
    outcome out = run(0, "gguf-export packs/qwen35-PTQ1_0.gguf m --format mlx --json");
    expect_diagnosis(out, "export.rotation", "512 to 8192");
    run(0, "gguf-quantize m o.gguf PTQ1_0 --strict");
    const tk_header *before = open_model("packs/qwen35-PTQ1_0.gguf")->header,
                    *after = open_model("o.gguf")->header;
    for (const tk_tensor *t = before->tensors; t < before->tensors + before->tensor_count; t++)
        if (!tk_ends_with(t->name, "ssm_a"))
            ck_assert_mem_eq(tensor_bytes(t), tensor_bytes(tk_header_tensor(after, t->name)),
                             t->size);
    run(0, "gguf-verify o.gguf --against packs/qwen35-PTQ1_0.gguf --tolerance 1e-6 --strict");

    arrays a = arrays_from(WEIGHTS);
    *(float *)arrays_get(a, "language_model." UP ".signs") *= -1;
    arrays_save(a, WEIGHTS);
    expect_diagnosis(run(1, "gguf-inspect m --json"), "checkpoint.rotation", "differs");
    expect_diagnosis(run(1, "gguf-export packs/qwen3moe-PQ2_0.gguf n --format mlx --json"),
                     "export.rotation", "--format hf");
}
END_TEST

static const struct {
    unsigned bits, group;
    float spread; /* the scale over minus the bias */
    bool has_odd_group;
    tk_type type;
} affine[] = {
    {2, 128, 1, false, TK_PQ2_0}, {2, 64, 1, false, TK_Q2_0}, {1, 128, 2, false, TK_Q1_0},
    {2, 128, 1, true, TK_F32},    {1, 128, 1, false, TK_F32}, {2, 32, 1, false, TK_F32},
    {3, 64, 4, false, TK_F32},    {5, 32, 4, false, TK_F32},  {8, 64, 4, false, TK_F32},
};

START_TEST(mlx_weights_are_scale_times_code_plus_bias)
{
    unsigned bits = affine[_i].bits, group = affine[_i].group;
    uint8_t stream[COUNT] = {0};
    uint16_t scales[COUNT], biases[COUNT];
    float expected[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        size_t g = i / group, code = random_below(1U << bits);
        float step = (float)((int)g - 9) / 64,
              skew = affine[_i].has_odd_group && g == ROWS - 1 ? 1.5F : 1;
        scales[g] = tk_half_from_float(step * affine[_i].spread);
        biases[g] = tk_half_from_float(-step * skew);
        for (size_t b = 0, at = i * bits; b < bits; b++, at++)
            stream[at / 8] |= (code >> b & 1) << at % 8;
        expected[i] = step * affine[_i].spread * (float)code - step * skew;
    }
    save_small();
    arrays a = arrays_from(WEIGHTS);
    arrays_set(a, UP ".weight", "U32", ROWS, WIDTH * bits / 32, stream);
    arrays_set(a, UP ".scales", "F16", ROWS, WIDTH / group, scales);
    arrays_set(a, UP ".biases", "F16", ROWS, WIDTH / group, biases);
    arrays_save(a, WEIGHTS);
    edit_json("m/config.json", ".quantization = {bits: 4, group_size: 64}");
    const float *weights = tensor_floats(up());
    ck_assert_int_eq(up()->type, affine[_i].type);
    for (size_t i = 0; i < COUNT; i++)
        ck_assert(weights[i] == expected[i]);
}
END_TEST

START_TEST(bitnet_rows_come_in_quarters)
{
    uint8_t packed[COUNT / 4] = {0};
    int levels[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        levels[i] = (int)random_below(3) - 1;
        packed[i % (COUNT / 4)] |= (levels[i] + 1) << 2 * (i / (COUNT / 4));
    }
    save_small();
    arrays a = arrays_from(WEIGHTS);
    arrays_set(a, UP ".weight", "U8", ROWS / 4, WIDTH, packed);
    arrays_set(a, UP ".weight_scale", "F32", 0, 1, &(float){4});
    arrays_save(a, WEIGHTS);
    expect_diagnosis(run(1, IMPORT), "checkpoint.dtype", "U8");
    edit_json(
        "m/config.json",
        text(".quantization_config = {quant_method: \"bitnet\", linear_class: \"%sbitlinear\"}",
             _i ? "auto" : ""));
    run(0, "gguf-quantize m I2_S.gguf COPY");
    const tk_tensor *both[] = {up(), tk_header_tensor(open_model("I2_S.gguf")->header, up()->name)};
    for (size_t t = 0; t < 2; t++) {
        const float *weights = tensor_floats(tk_tensor_values(both[t]));
        for (size_t i = 0; i < COUNT; i++)
            ck_assert(weights[i] == (float)levels[i] * (_i ? 4 : 0.25F));
    }
    *(uint8_t *)arrays_get(a, UP ".weight") = 3;
    arrays_save(a, WEIGHTS);
    expect_finding(run(1, IMPORT), "checkpoint.not_ternary");
}
END_TEST

#define CONFIG(filter) "jq '" filter "' m/config.json > c; mv c m/config.json"
#define TOKENIZER(filter) "jq '" filter "' m/tokenizer.json > c; mv c m/tokenizer.json"
#define INDEX(map)                                                                                 \
    "mv " WEIGHTS " m/a.safetensors; echo '{\"weight_map\": {" map "}}' > " WEIGHTS ".index.json"
#define PACKED "sed -i 's/\"F32\"/\"I32\"/' " WEIGHTS "; "
#define LFS "printf 'version https://git-lfs.github.com/spec/v1\\noid sha256:ab\\nsize 9\\n' > "

static const struct {
    const char *mishap, *code, *words;
} mishaps[] = {
    {"mv " WEIGHTS " m/pytorch_model.bin", "checkpoint.pickle", "safetensors edition"},
    {"rm " WEIGHTS, "checkpoint.file_missing", "model.safetensors is missing"},
    {"rm m/config.json", "checkpoint.file_missing", "config.json is missing"},
    {"mv " WEIGHTS " m/model-00001-of-00002.safetensors", "checkpoint.file_missing",
     "00002-of-00002"},
    {"ln -sf ../blobs/a " WEIGHTS, "checkpoint.file_missing", "leads nowhere"},
    {LFS WEIGHTS, "file.lfs_pointer", "git lfs pull"},
    {LFS "m/tokenizer.json", "file.lfs_pointer", "tokenizer.json"},
    {"truncate -s -5 " WEIGHTS, "file.truncated", "5 bytes"},
    {"truncate -s 100 " WEIGHTS, "file.truncated", "download"},
    {"echo >> " WEIGHTS, "checkpoint.header", "follow"},
    {"sed -i 's/\"F32\"/\"F16\"/' " WEIGHTS, "checkpoint.header", "do not agree"},
    {"printf '\\377\\377\\377\\377\\0\\0\\0\\0{' > " WEIGHTS, "limit.checkpoint", "64"},
    {INDEX("\"a\": \"../small.safetensors\""), "checkpoint.index", "its own folder"},
    {INDEX("\"a\": \"/etc/a.safetensors\""), "checkpoint.index", "its own folder"},
    {INDEX("\"a\": \"a.safetensors\""), "checkpoint.index", "lacks it"},
    {INDEX("\"a\": \"b.safetensors\""), "checkpoint.file_missing", "b.safetensors"},
    {INDEX(""), "checkpoint.index", "no tensor"},
    {"truncate -s -9 m/tokenizer.json", "json.syntax", "too soon"},
    {"printf '{\\n\"a\": 1,\\n}' > m/config.json", "json.syntax", "Line 3"},
    {"printf '{\"a\": \"%5000000s\"}' > m/config.json", "limit.json", "4"},
    {CONFIG(".architectures = [\"GemmaForCausalLM\"]"), "checkpoint.architecture", "Gemma"},
    {PACKED CONFIG(".quantization_config = {quant_method: \"hqq\"}"), "checkpoint.quantization",
     "hqq"},
    {PACKED CONFIG(".quantization = {bits: 4, a: {mode: \"mxfp4\"}}"), "checkpoint.quantization",
     "mxfp4"},
    {CONFIG(".quantization_config = {quant_method: \"q\", transform_config: {a: 1}}"),
     "checkpoint.quantization", "\\\"q"},
    {"cp " WEIGHTS " m/model-finetuned.safetensors", "checkpoint.stray", "model-finetuned"},
    {"cp " WEIGHTS " m/model-00001-of-00001.safetensors", "checkpoint.stray", "00001"},
    {"touch m/adapter_config.json m/adapter_model.safetensors", "checkpoint.adapter",
     "beside whole"},
    {"touch m/adapter_config.json m/adapter_model.bin", "checkpoint.adapter", "beside whole"},
    {TOKENIZER(".added_tokens += [{id: 3, content: \"foo\", single_word: true}]"),
     "checkpoint.tokenizer", "single_word"},
    {"echo '{\"split_special_tokens\": true}' > m/tokenizer_config.json", "checkpoint.tokenizer",
     "split_special_tokens"},
    {"touch m/own.py; " CONFIG(".auto_map = {AutoModelForCausalLM: \"own.Llama\"}"),
     "checkpoint.unsupported", "own.py"},
    {CONFIG(".is_causal = false"), "checkpoint.unsupported", "is_causal"},
    {CONFIG(".rope_traditional = true"), "checkpoint.unsupported", "rope_traditional"},
    {"sed -i 's/\"rms_norm_eps\": [^,]*/\"rms_norm_eps\": NaN/' m/config.json", "checkpoint.config",
     "NaN"},
    {"echo '[{\"type\": \"a.Dense\"}]' > m/modules.json", "checkpoint.unsupported", "a.Dense"},
    {"echo '{\"repetition_penalty\": []}' > m/generation_config.json", "checkpoint.config",
     "repetition_penalty"},
    {TOKENIZER(".model.end_of_word_suffix = \"</w>\""), "checkpoint.tokenizer", "parts of a word"},
    {TOKENIZER(".normalizer = {type: \"Lowercase\"}"), "checkpoint.tokenizer", "Lowercase"},
    {"echo '{{ 1 }}<|u|>' > m/chat_template.jinja; " TOKENIZER(
         ".added_tokens += [{id: 9, content: \"<|u|>\"}]"),
     "checkpoint.tokenizer", "no row"},
    {"echo '{{ 1 }}<|u|>' > m/chat_template.jinja; " TOKENIZER(
         ".added_tokens += [{id: 3, content: \"<|u|>\", rstrip: true}]"),
     "checkpoint.tokenizer", "swallows"},
    {CONFIG(".hidden_act = \"gelu\""), "checkpoint.unsupported", "gelu"},
    {CONFIG(".rope_scaling = {type: \"dynamic\"}"), "checkpoint.unsupported", "dynamic"},
    {CONFIG(".use_sliding_window = true"), "checkpoint.unsupported", "sliding"},
    {CONFIG(".hidden_size = \"128\""), "checkpoint.config", "hidden_size"},
    {CONFIG(".intermediate_size = 64"), "checkpoint.shape", "[64, 128]"},
    {CONFIG(".num_hidden_layers = 2"), "checkpoint.tensor_missing", "model.layers.1."},
    {CONFIG(".tie_word_embeddings = false"), "checkpoint.tensor_missing", "lm_head"},
    {"echo '{\"schema_version\": 9}' > m/hadamard_packing.json", "checkpoint.rotation", "is 9"},
    {"jq -n '{schema_version: 2, kind: \"hadamard-weight-fold\", status: "
     "\"requires-matching-runtime\", transform: {block_size: 2, sign_mode: \"explicit\", name: "
     "\"normalized-signed-sylvester-walsh-hadamard\"}, signs: {\"02\": [1, 1]}}' "
     "> m/hadamard_packing.json",
     "checkpoint.rotation", "signs for 02"},
    {TOKENIZER(".model.vocab.z = 4"), "checkpoint.tokenizer", "4 rows"},
    {TOKENIZER(".model.vocab = []"), "checkpoint.tokenizer", "Unigram"},
    {"printf '\\n\\5ab' > m/tokenizer.model", "checkpoint.tokenizer", "cut short"},
    {TOKENIZER(".pre_tokenizer = {type: \"ByteLevel\", add_prefix_space: true}"),
     "checkpoint.pretokenizer", "--override-kv"},
    {"mv m/config.json m/adapter_config.json", "checkpoint.adapter", "--base"},
};

START_TEST(a_mishap_is_named_and_nothing_is_written)
{
    save_small();
    run(0, "%s", mishaps[_i].mishap);
    outcome result = run(1, IMPORT);
    expect_finding(result, mishaps[_i].code);
    expect_text(result.out, mishaps[_i].words);
    ck_assert(!file_exists("o.gguf"));
}
END_TEST

START_TEST(only_known_tensors_are_left_out)
{
    save_small();
    arrays a = arrays_from(WEIGHTS);
    arrays_set(a, "model.layers.0.self_attn.rotary_emb.inv_freq", "F32", 0, 16, NULL);
    arrays_set(a, "model.visual.patch", "I64", 0, 3, NULL);
    arrays_save(a, WEIGHTS);
    expect_finding(run(0, "gguf-verify m --against small.gguf --json"), "checkpoint.text_only");
    arrays_set(a, "score.weight", "F32", 2, WIDTH, NULL);
    arrays_save(a, WEIGHTS);
    expect_diagnosis(run(1, IMPORT), "checkpoint.tensor_unknown", "score.weight");
}
END_TEST

START_TEST(files_as_people_keep_them_give_the_same_model)
{
    run(0,
        "set -e; gguf-export packs/qwen3-PQ2_0.gguf m --format hf; gguf-quantize m clean.gguf F16\n"
        "s=models--owner--m/snapshots/1; mkdir -p $s models--owner--m/blobs; cp m/* "
        "$s/../../blobs\n"
        "for f in m/*; do ln -s ../../blobs/${f#m/} $s; done; gguf-quantize $s/ cache.gguf F16\n"
        "sed -i '1s/^/\\xEF\\xBB\\xBF/; s/$/\\r/' m/*.json\n"
        "jq -a . $s/tokenizer.json | iconv -t UTF-16 > m/tokenizer.json; gguf-quantize m "
        "m/saved.gguf F16");
    expect_same_file("clean.gguf", "cache.gguf");
    expect_same_file("clean.gguf", "m/saved.gguf");
    expect_text(run(0, "gguf-inspect m").out, "Hugging Face checkpoint");
    expect_finding(run(2, "gguf-verify m/config.json --against m --json"), "usage.own_reference");
    expect_text(run(0, "gguf-verify m/saved.gguf --against m").out, "against     m:");
    expect_finding(run(2, "gguf-quantize m/config.json m/tokenizer.json F16 -f --json"),
                   "usage.output_is_input");
    run(0, "rm m/saved.gguf m/tokenizer.json; mkfifo m/tokenizer.json");
    expect_finding(run(2, IMPORT), "usage.not_a_file");
    run(0, "rm m/tokenizer.*");
    expect_finding(run(0, IMPORT), "checkpoint.no_tokenizer");
}
END_TEST

START_TEST(a_folder_is_replaced_only_if_it_is_an_export)
{
    save_small();
    const char *again = "gguf-export small.gguf m/ --format hf --json";
    expect_diagnosis(run(2, "%s", again), "usage.output_exists", "--force");
    run(0, "%s --force --split 1K", again);
    run(0, "test ! -e " WEIGHTS " && gguf-verify m --against small.gguf");
    expect_finding(run(2, "gguf-export m m --format hf -f --json"), "usage.output_is_input");
    run(0, "touch m/.gitattributes; cksum m/* > sums");
    expect_diagnosis(run(2, "%s --force", again), "usage.output_exists", ".gitattributes");
    expect_finding(run(2, "gguf-export small.gguf sums --format hf -f --json"),
                   "usage.not_a_folder");
    run(0, "set -e; cksum m/* | cmp - sums; gguf-export small.gguf n --format hf --dry-run; test ! "
           "-e n\n"
           "mkdir n; gguf-export small.gguf n --format hf; test -z \"$(ls -A | grep ternkit)\"");
}
END_TEST

START_TEST(what_a_checkpoint_cannot_say_is_refused)
{
    static const char *const edits[] = {"llama.attention.causal=bool:false",
                                        "llama.rope.scaling.attn_factor=f32:2"};
    draft *d = draft_small_model();
    draft_add_gaussian(d, "blk.0.attn_k.bias", 32, 1);
    draft_save(d, "small.gguf");
    for (size_t i = 0; i < TK_COUNT(edits); i++)
        expect_finding(
            run(1,
                "gguf-edit small.gguf e.gguf -fq --set %s; gguf-export e.gguf m --format hf --json",
                edits[i]),
            "export.inexpressible");
    expect_finding(run(1, "gguf-export packs/qwen35-unfolded-F32.gguf m --format mlx --json"),
                   "export.no_levels");
    run(0, "test -z \"$(ls -A | grep -E '^m$|ternkit')\" && gguf-export small.gguf m --format hf");
    ck_assert_mem_eq(arrays_get(arrays_from(WEIGHTS), "model.layers.0.self_attn.o_proj.bias"),
                     allocate(WIDTH, 4), WIDTH * sizeof(float));
}
END_TEST

START_TEST(the_file_that_is_named_is_the_one_that_is_read)
{
    save_small();
    arrays a = arrays_from(WEIGHTS);
    *(float *)arrays_get(a, "model.norm.weight") += 1;
    arrays_save(a, "m/model-finetuned.safetensors");
    run(0, "gguf-verify small.gguf --against " WEIGHTS);
    run(1, "gguf-verify small.gguf --against m/model-finetuned.safetensors");
    run(0, "cp " WEIGHTS
           " m/best-of-3-runs.safetensors; gguf-verify small.gguf --against m/best-*; rm m/best-*");
    run(0, "mv m/model-finetuned.safetensors m/consolidated.safetensors; gguf-verify small.gguf "
           "--against m");
}
END_TEST

START_TEST(harmless_oddities_give_the_same_model)
{
    save_small();
    run(0, "gguf-quantize m clean.gguf F32");
    arrays a = arrays_from(WEIGHTS), bare = arrays_new();
    const char *name;
    json_t *value;
    json_object_foreach(a.header, name, value)
    {
        const char *short_name = name + (tk_starts_with(name, "model.") ? strlen("model.") : 0);
        json_object_set(bare.header, short_name, value);
        json_object_set(bare.contents, short_name, json_object_get(a.contents, name));
    }
    arrays_save(bare, WEIGHTS);
    edit_json("m/config.json",
              ".architectures = [\"LlamaModel\"] | .quantization_config = {quant_method: \"fp8\"}");
    run(0, "sed -i '1s/{/{\"a\": [NaN, Infinity, -Infinity, \"\\\\\"NaN\"],/' m/config.json");
    expect_finding(run(0, IMPORT " --strict"), "checkpoint.quantization");
    expect_same_file("o.gguf", "clean.gguf");
}
END_TEST

START_TEST(pooling_is_carried_over_and_counts)
{
    save_small();
    run(0, "mkdir m/1_Pooling; cd m; echo '[{\"type\": \"a.Transformer\"}, {\"type\": "
           "\"a.Pooling\", \"path\": \"1_Pooling\"}]' > modules.json\n"
           "echo '{\"pooling_mode_lasttoken\": true, \"pooling_mode_max_tokens\": false}' > "
           "1_Pooling/config.json");
    ck_assert_str_eq(run(0, "gguf-inspect m --key llama.pooling_type").out, "3\n");
    expect_finding(run(1, "gguf-verify small.gguf --against m --json"), "against.hyperparameter");
    expect_finding(run(1, "gguf-export m out --format hf --json"), "export.inexpressible");
    edit_json("m/1_Pooling/config.json", ".pooling_mode_max_tokens = true");
    expect_diagnosis(run(1, IMPORT), "checkpoint.unsupported", "other pooling");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, every_tool_takes_a_folder, 0, TK_COUNT(packs));
    tcase_add_test(tests, a_folded_pack_survives_mlx_bit_for_bit);
    tcase_add_loop_test(tests, mlx_weights_are_scale_times_code_plus_bias, 0, TK_COUNT(affine));
    tcase_add_loop_test(tests, bitnet_rows_come_in_quarters, 0, 2);
    tcase_add_loop_test(tests, a_mishap_is_named_and_nothing_is_written, 0, TK_COUNT(mishaps));
    tcase_add_test(tests, only_known_tensors_are_left_out);
    tcase_add_test(tests, files_as_people_keep_them_give_the_same_model);
    tcase_add_test(tests, a_folder_is_replaced_only_if_it_is_an_export);
    tcase_add_test(tests, what_a_checkpoint_cannot_say_is_refused);
    tcase_add_test(tests, the_file_that_is_named_is_the_one_that_is_read);
    tcase_add_test(tests, harmless_oddities_give_the_same_model);
    tcase_add_test(tests, pooling_is_carried_over_and_counts);
}
