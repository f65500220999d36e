/* A model's card, --metadata, and the keys that name an importance matrix. */
#include "tests/support/advice.h"
#include "tests/support/draft.h"

#define IMPORT "gguf-quantize m o.gguf F32 -f --no-sync --json"

static void save_with_card(const char *card)
{
    run(0, "gguf-export packs/llama-TQ2_0.gguf m --format hf --no-sync");
    write_file("m/README.md", card, strlen(card));
}

static const char *key(const char *name)
{
    outcome shown = run(ANY_STATUS, "gguf-inspect o.gguf --key %s --json", name);
    return shown.status
               ? "absent"
               : json_dumps(json_object_get(shown.json, "value"), JSON_COMPACT | JSON_ENCODE_ANY);
}

#define FACTS(end)                                                                                 \
    "license: &l other" end "license_name: \"qwen: 2\"" end "base_model:" end                      \
    "- Qwen/Qwen3-0.6B" end "language: [en, no]" end "pipeline_tag: text-generation # why" end     \
    "tags:" end "\t- chat" end "\t- *l" end

static const char *const cards[] = {
    "---\n" FACTS("\n") "---\n# Title\n---\nlicense: mit\n",
    "\xEF\xBB\xBF---\r\n" FACTS("\r\n") "---\r\n",
    "\n--- \n" FACTS("\n") "---",
};

static void expect_facts(void)
{
    ck_assert_str_eq(key("general.license"), "\"other\"");
    ck_assert_str_eq(key("general.license.name"), "\"qwen: 2\"");
    ck_assert_str_eq(key("general.languages"), "[\"en\",\"no\"]");
    ck_assert_str_eq(key("general.tags"), "[\"chat\",\"other\",\"text-generation\"]");
    ck_assert_str_eq(key("general.base_model.count"), "1");
    ck_assert_str_eq(key("general.base_model.0.name"), "\"Qwen3 0.6B\"");
    ck_assert_str_eq(key("general.base_model.0.repo_url"),
                     "\"https://huggingface.co/Qwen/Qwen3-0.6B\"");
}

START_TEST(a_card_becomes_keys_however_it_was_saved)
{
    save_with_card(cards[_i]);
    run(0, IMPORT " --strict");
    expect_facts();
}
END_TEST

START_TEST(an_export_keeps_the_facts_and_never_replaces_prose)
{
    save_with_card(cards[0]);
    run(0, IMPORT);
    run(0, "rm -r m; gguf-export o.gguf m --format hf && gguf-export o.gguf m --format hf -f");
    run(0, IMPORT);
    expect_facts();
    run(2, "echo 'My model' >> m/README.md; gguf-export o.gguf m --format hf -f");
    expect_text(read_file("m/README.md", NULL), "My model");
}
END_TEST

static const char *const faulty[][2] = {
    {"---\nlicense: [mit\n---\n", "line 3"},
    {"---\ntags: *nothing\n---\n", "no anchor"},
    {"---\ntags: [[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]\n---\n",
     "too deeply"},
    {"---\ntags: [{a: b}]\n---\n", "a list of strings"},
    {"---\nlicense: caf\xE9\n---\n", "UTF-8"},
};

START_TEST(a_faulty_card_is_only_a_warning)
{
    save_with_card(faulty[_i][0]);
    expect_diagnosis(run(0, IMPORT), "checkpoint.card", faulty[_i][1]);
}
END_TEST

static outcome with_metadata(int status, const char *json)
{
    write_file("facts.json", json, strlen(json));
    return run(status, IMPORT " --metadata facts.json");
}

START_TEST(metadata_overrides_the_card)
{
    save_with_card(cards[0]);
    with_metadata(
        0, "{\"general.name\": \"Mine\", \"general.tags\": null, \"general.sampling.top_k\": 5,"
           "\"general.base_models\": [{\"url\": \"a\"}, {\"name\": \"b\"}]}");
    ck_assert_str_eq(key("general.name"), "\"Mine\"");
    ck_assert_str_eq(key("general.license"), "\"other\"");
    ck_assert_str_eq(key("general.tags"), "absent");
    ck_assert_str_eq(key("general.sampling.top_k"), "5");
    ck_assert_str_eq(key("general.base_model.0.name"), "absent");
    ck_assert_str_eq(key("general.base_model.1.name"), "\"b\"");

    expect_diagnosis(with_metadata(1, "{\"general.licence\": \"a\"}"), "metadata.unknown",
                     "general.license?");
    expect_diagnosis(with_metadata(1, "{\"name\": \"a\"}"), "metadata.unknown", "general.name?");
    expect_diagnosis(with_metadata(1, "{\"general.tags\": \"a\"}"), "metadata.value",
                     "a list of strings");
    expect_finding(with_metadata(1, "{\"general.name\": \"a\",}"), "json.syntax");
}
END_TEST

START_TEST(an_importance_matrix_is_credited_if_it_is_used)
{
    run(0, "mkdir d; gguf-quantize packs/llama-TQ2_0.gguf f.gguf F32; yes abc | head -20 > "
           "d/words.txt\n"
           "gguf-run imatrix f.gguf d/i.gguf --text d/words.txt -c 8 --chunks 3\n"
           "gguf-quantize f.gguf o.gguf Q5_K_M --imatrix d/i.gguf");
    ck_assert_str_eq(key("quantize.imatrix.file"), "\"i.gguf\"");
    ck_assert_str_eq(key("quantize.imatrix.dataset"), "\"words.txt\"");
    ck_assert_str_eq(key("quantize.imatrix.chunks_count"), "3");
    ck_assert_str_eq(key("quantize.imatrix.entries_count"), "14");
    run(0, "gguf-quantize f.gguf o.gguf Q8_0 --imatrix d/i.gguf -f");
    ck_assert_str_eq(key("quantize.imatrix.file"), "absent");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_card_becomes_keys_however_it_was_saved, 0, TK_COUNT(cards));
    tcase_add_test(tests, an_export_keeps_the_facts_and_never_replaces_prose);
    tcase_add_loop_test(tests, a_faulty_card_is_only_a_warning, 0, TK_COUNT(faulty));
    tcase_add_test(tests, metadata_overrides_the_card);
    tcase_add_test(tests, an_importance_matrix_is_credited_if_it_is_used);
}
