/* Templates, lists and rules, as editors and other programs save them. */
#include "tests/support/advice.h"
#include "tests/support/draft.h"

#define PACK "packs/qwen35-PQ2_0.gguf"

static outcome with_file(int status, const char *content, const char *command)
{
    write_file("t.txt", content, strlen(content));
    return run(status, "%s --force --no-sync --json", command);
}

static const char *const templates[][2] = {
    {"{{ messages }}", ""},
    {"{% for m in messages %}[{{ m }}]{% endfor %}\n", ""},
    {"[INST] {{ messages[0].content }}", ""},
    {"chatml", ""},
    {"null", "edit.template_is_none edit.adds_errors"},
    {"null\n", "edit.template_is_none edit.adds_errors"},
    {"None\n", "edit.template_is_none edit.adds_errors"},
    {"404: Not Found", "edit.template_is_none edit.adds_errors"},
    {"<!DOCTYPE html><p>{{ x }}", "edit.template_is_none edit.adds_errors"},
    {"```jinja\n{{ x }}\n```\n", "edit.template_is_none edit.adds_errors"},
    {"\"{{ messages }}\\n\"\n", "edit.template_is_json edit.adds_errors"},
    {"[{\"name\": \"default\", \"template\": \"{{ x }}\"}]",
     "edit.template_is_json edit.adds_errors"},
};

START_TEST(a_template_that_is_none_is_refused)
{
    const char *codes = templates[_i][1];
    ck_assert_str_eq(fault_codes(with_file(*codes != 0, templates[_i][0],
                                           "gguf-edit " PACK
                                           " o.gguf --set-file tokenizer.chat_template=t.txt")),
                     codes);
}
END_TEST

static const char *const lists[][3] = {
    {"str", "a\nb", "[\"a\",\"b\"]"},
    {"str", "a\nb\n\n", "[\"a\",\"b\"]"},
    {"str", "\na\r\nb\r\n \r\n\r\n", "[\"a\",\"b\"]"},
    {"str", "# names\n[\"a\", \"b\"]\n", "[\"a\",\"b\"]"},
    {"str", "// names\n/* of\nthings */ [\"a\",\n\"b\"]\n\n", "[\"a\",\"b\"]"},
    {"i32", "1\n2\n\n", "[1,2]"},
    {"i32", "# signs\n 1 \n\n2\n", "[1,2]"},
    {"i32", "# signs\n[1, 2]", "[1,2]"},
};

START_TEST(a_list_is_what_its_author_saw)
{
    run(0, "gguf-edit " PACK " expected.gguf --set 'a=%s[]:%s'", lists[_i][0], lists[_i][2]);
    with_file(0, lists[_i][1],
              text("gguf-edit " PACK " o.gguf --strict --set-file 'a=%s[]:t.txt'", lists[_i][0]));
    expect_same_file("o.gguf", "expected.gguf");
}
END_TEST

static const char *const doubtful_lists[][2] = {
    {"a\n\nb\n", "text.doubtful_item"},
    {"# names\na\nb\n", "text.doubtful_item"},
    {"a \nb\n", "text.doubtful_item"},
    {"names = [\"a\", \"b\"]\n", "usage.json"},
    {"The list:\n[\"a\"]\n", "usage.json"},
    {"[\"a\", // first\n\"b\"]", "usage.json"},
    {"['a', 'b']", "usage.json"},
    {"\n \n", "text.empty"},
    {"", "text.empty"},
};

START_TEST(a_doubtful_list_is_named)
{
    outcome result = with_file(ANY_STATUS, doubtful_lists[_i][0],
                               "gguf-edit " PACK " o.gguf --set-file 'a=str[]:t.txt'");
    ck_assert_str_eq(fault_codes(result), doubtful_lists[_i][1]);
    ck_assert(!file_exists("o.gguf"));
}
END_TEST

START_TEST(a_list_has_a_limit)
{
    const char *job = "gguf-edit " PACK " o.gguf --set-file 'a=u8[]:-' --json -f --no-sync";
    run(0, "yes 1 | head -n 2000000 | %s", job);
    expect_finding(run(1, "yes 1 | head -n 2000001 | %s", job), "limit.list");
    expect_finding(run(1, "{ echo [; yes 1, | head -n 2000000; echo 1]; } | %s", job),
                   "limit.list");
}
END_TEST

static const char *const values[][2] = {
    {"f32", "inf"},
    {"f64", "-inf"},
    {"f32", "nan"},
    {"f32", "1e-45"},
    {"f64", "5e-324"},
    {"f32", "3.4028235e38"},
    {"f32", "-0"},
    {"f32", "1e15"},
    {"u64", "18446744073709551615"},
    {"i64", "-9223372036854775808"},
    {"bool", "true"},
};

START_TEST(what_is_printed_reads_back)
{
    const char *type = values[_i][0];
    run(0, "gguf-edit " PACK " in.gguf --set one=%s:%s --set 'many=%s[]:[]' --append many=%s", type,
        values[_i][1], type, values[_i][1]);
    run(0,
        "set -e; gguf-inspect in.gguf --key one > one; gguf-inspect in.gguf --key many > many\n"
        "gguf-edit " PACK " a.gguf --strict --set-file one=%s:one --set-file 'many=%s[]:many'\n"
        "gguf-edit in.gguf b.gguf --strict --set one=$(cat one) --set \"many=[$(cat many)]\" || "
        "grep -q 'inf\\|nan' one",
        type, type);
    expect_same_file("a.gguf", "in.gguf");

    json_t *value = json_object_get(run(0, "gguf-inspect in.gguf --key many --json").json, "value");
    json_dump_file(value, "many.json", 0);
    run(0, "gguf-edit in.gguf c.gguf --set-file many=many.json --strict");
    expect_same_file("c.gguf", "in.gguf");
}
END_TEST

START_TEST(every_key_of_a_pack_reads_back)
{
    const tk_header *header = open_model(PACK)->header;
    for (const tk_key *key = header->keys; key < header->keys + header->key_count; key++)
        run(0,
            "gguf-inspect " PACK " --key %s | gguf-edit " PACK " o.gguf -f --no-sync --strict "
            "--set-file %s=- && cmp o.gguf " PACK,
            key->name, key->name);
}
END_TEST

static const char *const rules[] = {
    "ffn_up = Q8_0\nattn_q =F16\n",
    "\xEF\xBB\xBF# mine\r\n\r\n\tffn_up\t=\tq8_0 \r\nattn_q= F16",
    "ffn_up=Q8_0 attn_q=F16 # both\n",
};

START_TEST(rules_may_have_spaces)
{
    run(0, "gguf-quantize " PACK
           " expected.gguf PTQ1_0 --tensor-type ffn_up=Q8_0 --tensor-type 'attn_q = F16'");
    with_file(0, rules[_i], "gguf-quantize " PACK " o.gguf PTQ1_0 --tensor-type-file t.txt");
    expect_same_file("o.gguf", "expected.gguf");
    ck_assert_int_eq(tk_header_tensor(open_model("o.gguf")->header, "blk.1.attn_q.weight")->type,
                     TK_F16);
}
END_TEST

START_TEST(a_file_without_rules_is_a_warning)
{
    static const char *const files[] = {"", "\n", "# none yet\n"};
    ck_assert_str_eq(
        fault_codes(with_file(0, files[_i],
                              "gguf-quantize " PACK " o.gguf PTQ1_0 --tensor-type-file t.txt")),
        "text.empty");
}
END_TEST

static const char *const wrappings[] = {
    "{\"chat_template\": \"{{ a }}\\n\"}",
    ("{\"chat_template\": [{\"name\": \"tools\", \"template\": \"{{ b }}\"}, {\"name\": "
     "\"default\", \"template\": \"{{ a }}\\n\"}]}"),
    "[{\"name\": \"default\", \"template\": \"{{ a }}\\n\"}]",
    "\"{{ a }}\\n\"",
};

START_TEST(the_advice_takes_the_template_out)
{
    outcome result =
        with_file(ANY_STATUS, wrappings[_i],
                  "gguf-edit " PACK " o.gguf --set-file tokenizer.chat_template=t.txt");
    const char *command =
        strstr(text_of(expect_finding(result, "edit.template_is_json"), "message"), "jq ");
    run(0, "mv t.txt FILE; %s", command);
    ck_assert_str_eq(read_file("chat.jinja", NULL), "{{ a }}\n");
    if (_i < 3)
        ck_assert_int_ne(run(ANY_STATUS, "echo {} > FILE; %s", command).status, 0);
}
END_TEST

#define SET_TEXT "gguf-edit " PACK " o.gguf --set-file general.description=t.txt --json"

static const char *const utf16_orders[] = {"UTF-16LE", "UTF-16BE"};

START_TEST(utf16_needs_its_mark)
{
    run(0, "printf 'é 三 🌳' | iconv -f UTF-8 -t %s > t.txt", utf16_orders[_i]);
    expect_diagnosis(run(1, SET_TEXT), "text.encoding", "no byte-order mark");

    run(0, "printf '\xEF\xBB\xBFé 三 🌳' | iconv -f UTF-8 -t %s > t.txt", utf16_orders[_i]);
    expect_finding(run(0, SET_TEXT), "text.converted");
    ck_assert(tk_value_is_text(tk_header_get(open_model("o.gguf")->header, "general.description"),
                               "é 三 🌳"));

    for (int cut = 0; cut < 2; cut++) { /* within the last unit, and then between the surrogates */
        run(0, "truncate -s -1 t.txt");
        expect_diagnosis(run(1, SET_TEXT " --force"), "text.encoding", "half a character");
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_template_that_is_none_is_refused, 0, TK_COUNT(templates));
    tcase_add_loop_test(tests, a_list_is_what_its_author_saw, 0, TK_COUNT(lists));
    tcase_add_loop_test(tests, a_doubtful_list_is_named, 0, TK_COUNT(doubtful_lists));
    tcase_add_test(tests, a_list_has_a_limit);
    tcase_add_loop_test(tests, utf16_needs_its_mark, 0, TK_COUNT(utf16_orders));
    tcase_add_loop_test(tests, what_is_printed_reads_back, 0, TK_COUNT(values));
    tcase_add_test(tests, every_key_of_a_pack_reads_back);
    tcase_add_loop_test(tests, rules_may_have_spaces, 0, TK_COUNT(rules));
    tcase_add_loop_test(tests, a_file_without_rules_is_a_warning, 0, 3);
    tcase_add_loop_test(tests, the_advice_takes_the_template_out, 0, TK_COUNT(wrappings));
}
