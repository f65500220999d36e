/* Writes the fuzzers' seeds into the folders of $FUZZ_SEEDS. It is a suite, so as to use drafts. */
#include "tests/support/arrays.h"
#include "tests/support/draft.h"

enum { WIDTH = 128 };

static const char *seed(const char *name)
{
    return text("%s/%s", getenv("FUZZ_SEEDS"), name);
}

static void write_models(void)
{
    draft *d = draft_small_model();
    draft_save(d, "small.gguf");
    d->big_endian = true;
    draft_save(d, seed("convert/big-endian"));
    d = draft_new("qwen3");
    draft_add_gaussian(d, "blk.0.ffn_up.weight", 256, 2);
    draft_tensor *experts = draft_add(d, "blk.0.ffn_up_exps.weight", TK_F16, WIDTH, 4, NULL);
    *experts =
        (draft_tensor){experts->name, 3, {WIDTH, 2, 2}, experts->id, experts->bytes, experts->size};
    draft_save(d, seed("floats.gguf"));
    draft_add_ternary(d, "blk.0.ffn_gate.weight", TK_TQ1_0, 256, 2);
    draft_add(d, "blk.0.attn_q.weight", TK_Q6_K, 256, 1, NULL);
    draft_add(d, "other", TK_I8, 7, 1, NULL)->id = 177;
    draft_set(d, "nested",
              array_value(TK_VALUE_ARRAY, (tk_value[]){array_value(TK_VALUE_U8, NULL, 0)}, 1));
    draft_save(d, seed("convert/mixed"));

    run(0, "set -e; s=$FUZZ_SEEDS; cp small.gguf $s/floats.gguf $s/convert/\n"
           "gguf-quantize small.gguf $s/convert/folded PQ2_0 --fold --lossy --pure -f\n"
           "gguf-repack small.gguf $s/convert/repacked --layout 4x8 -f\n"
           "gzip -c $s/convert/mixed > $s/header/gzip; cp $s/convert/mixed $s/header/\n"
           "for file in packs/{llama,qwen}*.gguf $s/convert/*; do\n"
           "    head -c 14000 $file | tee $s/header/${file##*/}.start > $s/rotation/${file##*/}\n"
           "done\n"
           "gguf-hash $s/floats.gguf --all > $s/manifest/all; gguf-hash $s/floats.gguf --weights > "
           "$s/manifest/weights");
}

static void write_imatrices(void)
{
    static const char name[] = "blk.0.ffn_up.weight";
    draft *d = draft_new("");
    float *sums = (float *)draft_add(d, text("%s.in_sum2", name), TK_F32, 256, 1, NULL)->bytes;
    for (size_t i = 0; i < 256; i++)
        sums[i] = (float)random_below(100);
    draft_add(d, "blk.0.ffn_up_exps.weight.in_sum2", TK_F32, WIDTH, 2, sums);
    draft_save(d, seed("imatrix/gguf"));
    run(0,
        "cp small.gguf $FUZZ_SEEDS; printf aaaaaaaa | gguf-run sensitivity small.gguf %s -f --text "
        "- -c 4",
        seed("imatrix/sensitivity"));

    enum { HEAD = 16 + sizeof name - 1 };
    char entry[HEAD + 1024];
    memcpy(entry, (uint32_t[]){1, sizeof name - 1}, 8);
    memcpy(entry + 8, name, sizeof name);
    memcpy(entry + HEAD - 8, (uint32_t[]){3, 256}, 8);
    memcpy(entry + HEAD, sums, 1024);
    write_file(seed("imatrix/binary"), entry, sizeof entry);
}

/* The first byte of a seed is the file's place in the fuzzer's list, and 16 for each later folder.
 */
static void write_checkpoints(void)
{
    save_small_adapter("a");
    run(0, "set -e; s=$FUZZ_SEEDS; rm -rf $s/folder-*; mkdir -p $s/folder-{0,1} $s/checkpoint\n"
           "gguf-export small.gguf 0 --format hf --split 1K; gguf-export small.gguf one "
           "--format mlx\n"
           "gguf-export packs/qwen35-tied-PTQ1_0.gguf 1 --format mlx\n"
           "for i in 0 1; do f=$s/folder-$i; cp -R $i $f/original; ln -s $f/original/* $f; "
           "cp -R a $f/original; cp -R a $f; done\n"
           "seed() { { printf \"\\\\$1\"; cat; } > $s/checkpoint/$1$2; }\n"
           "seed 0 < 0/config.json; seed 1 < one/model.safetensors; seed 2 < 0/*index.json\n"
           "seed 3 < 0/tokenizer.json; seed 4 < 0/tokenizer_config.json; seed 7 < a/*.json\n"
           "seed 10 < a/*.safetensors; seed 20 < 1/config.json; seed 21 < 1/model.safetensors\n"
           "jq -c '. + {init_lora_weights: \"olora\", r: 3, target_modules: [\"up_proj\"]}' "
           "a/*.json | seed 7 b\n"
           "echo '{\"trainable_token_indices\": {\"lm_head\": [1]}, \"lora_parameters\": "
           "{\"scale\": 2}}' | seed 7 c\n"
           "seed 11 < 0/tokenizer_config.json; seed 12 < 0/tokenizer.json; seed 272 < "
           "0/tokenizer.json\n"
           "echo '{\"eos_token_id\": [1, 2], \"do_sample\": true, \"top_k\": 2, \"a\": NaN}' | "
           "seed 13\n"
           "echo '[{\"type\": \"a.Pooling\", \"path\": \"original\"}]' | seed 14\n"
           "jq -c '.pre_tokenizer = {type: \"ByteLevel\"} | .model.merges = [\"a b\", [\"c\", \" "
           "\"]]' 0/tokenizer.json | seed 3 b\n"
           "printf '\\n\\12\\n\\1a\\25\\0\\0\\0\\0\\30\\1\\22\\2\\30\\2' | seed 5\n"
           "jq -nc '{schema_version: 1, kind: \"hadamard-weight-fold\", status: "
           "\"requires-matching-runtime\", "
           "transform: {name: \"normalized-signed-sylvester-walsh-hadamard\", block_size: 2, "
           "sign_mode: \"explicit\"}, "
           "signs: {\"2\": [1, -1]}, tensors: [{name: \"model.layers.0.mlp.up_proj.weight\", axis: "
           "-1}]}' | seed 6");
    run(0, "set -e; s=$FUZZ_SEEDS; i=2; for c in packs/checkpoints/*/; do f=$s/folder-$i; mkdir "
           "$f; cp -RL $c $f/original; ln -s $f/original/* $f; cp -R a $f/original; cp -R a $f\n"
           "seed() { { printf \"\\\\$(printf %%o $((16 * i + $1)))\"; cat; } > "
           "$s/checkpoint/$i-$1; }\n"
           "seed 0 < $c/config.json; seed 1 < $c/model.safetensors; [ ! -f $c/prep* ] || seed 13 < "
           "$c/prep*; i=$((i + 1)); done\n"
           "for f in $s/folder-*; do mkdir $f/mtp; done\n"
           "mkdir -p $s/store $s/stores/{manifests/a/b/c,models--a--b/{refs,snapshots/c},blobs}; "
           "touch $s/stores/blobs/sha256-a\n"
           "printf hf:a/b/c > $s/store/a; printf ollama:a/b/c:latest > $s/store/b; printf c > "
           "$s/store/c\n"
           "jq -nc '{layers: [{mediaType: \"application/vnd.ollama.image.model\", digest: "
           "\"sha256:a\"}]}' > $s/store/d");
}

START_TEST(write_seeds)
{
    static const char edits[] = "0a=u32:7\n0a=8\n0b=string[]:[\"x\",\"\\u00e9\"]\n1b=y\n2b=x\n0c="
                                "f32[]:[1.5,-2e3]\n3a=i64\n4a=d\n"
                                "0e=bool:true\n0f=int:-3\n0g=float:0.25\n0h=str:text\n0i=u64[]:["
                                "18446744073709551615]\n1c=4\n0c[1]=2\n4*=k.*\n";
    run(0, "mkdir -p "
           "$FUZZ_SEEDS/"
           "{header,rotation,imatrix,manifest,assign,list,text,template,convert,npz,card,chat,"
           "questions}");
    write_file(seed("assign/edits"), edits, sizeof edits - 1);
    static const char *const lists[] = {"i/* a */ # b\n[\"a\\u00e9\", \"\"]\n", "ia\n\n# b\nc\n\n",
                                        "g[1e3, \"inf\", -0.5]", "k# n\n18446744073709551615\n",
                                        "hx = [true, false]"};
    for (size_t i = 0; i < TK_COUNT(lists); i++)
        write_file(seed(text("list/%zu", i)), lists[i], strlen(lists[i]));
    run(0, "cd $FUZZ_SEEDS/text; echo a > 'a\\b'; "
           "sha256sum a* > sums; sha256sum --tag a* >> sums");
    run(0, "i=0; jq -c '.[] | arrays | .[][0]' packs/jinja.json | while read -r line; do jq -j . "
           "<<< \"$line\" > $FUZZ_SEEDS/template/$((i++)); done");
    static const char *const texts[][2] = {
        {"card/a",
         "---\nlicense: [&a mit, *a]\nbase_model: a/b-v1\ndatasets:\n- {name: c}\ntags: ~\n---\n"},
        {"card/b", "{\"general.tags\": [\"a\"], \"general.datasets\": [{\"url\": \"b\"}]}"},
        {"chat/a",
         "{{ tools | tojson }}{{ strftime_now('%d %b') }}{# </think> #}{% for m in messages %}"
         "{{ m.reasoning_content }}{{ m.content | trim }}{% for c in m.tool_calls %}<a>"
         "{{ c.function | tojson }}{% endfor %}{% endfor %}"},
        {"questions/a", "{\"ctx\": \"a\", \"endings\": [\"b\", \"1\"], \"label\": \"1\"}\n"
                        "{\"question\": \"\", \"choices\": {\"text\": [\"b\", \"c\"], \"label\": "
                        "[\"A\", \"B\"]}, \"answerKey\": \"B\"}"},
        {"chat/b", "{\"text\": \"a\"}\n{\"messages\": [{\"role\": \"user\"}]}"},
    };
    for (size_t i = 0; i < TK_COUNT(texts); i++)
        write_file(seed(texts[i][0]), texts[i][1], strlen(texts[i][1]));
    write_models();
    write_imatrices();
    write_checkpoints();
    run(0, "set -e; cd $FUZZ_SEEDS; gguf-export floats.gguf npz/ours.npz -f --allow-errors; cp "
           "$OLDPWD/packs/*.npz npz");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, write_seeds);
}
