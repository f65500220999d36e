/* gguf-edit on keys. The expected files come from the tests' own serializer. */
#include "tests/support/draft.h"

#define PACK "packs/qwen35-PQ2_0.gguf"
#define TEMPLATE "tokenizer.chat_template"
#define NAMES "prism.hadamard.weight_names"

static outcome edit(int status, const char *input, const char *options)
{
    outcome result =
        run(status, "gguf-edit %s out.gguf --force --no-sync --json %s", input, options);
    ck_assert(file_exists("out.gguf") == (status == 0));
    return result;
}

static void expect_draft(const draft *d)
{
    draft_save(d, "expected.gguf");
    expect_same_file("out.gguf", "expected.gguf");
}

static draft *save_sample(void)
{
    draft *d = draft_new("sample");
    tk_value pair[] = {number_value(TK_VALUE_I8, 1), number_value(TK_VALUE_I8, -1)};
    draft_set(d, "a.count", number_value(TK_VALUE_U16, 7));
    draft_set(d, "a.real", number_value(TK_VALUE_F64, 0.5));
    draft_set(d, "a.text", string_value("old"));
    draft_set(d, "a.list", array_value(TK_VALUE_I8, pair, 2));
    draft_add_ternary(d, "w", TK_PQ2_0, 256, 4);
    draft_save(d, "in.gguf");
    return d;
}

START_TEST(no_change_gives_the_same_bytes)
{
    run(0, "for f in packs/*.gguf; do gguf-edit $f out.gguf -f -q --no-sync && cmp $f out.gguf "
           "|| exit 1; done");
    draft *d = save_sample();
    d->version = 2;
    d->alignment = 256;
    draft_set(d, "general.alignment", number_value(TK_VALUE_U32, 256));
    draft_add(d, "foreign", TK_F32, 11, 3, d->tensors[0].bytes)->id = 177;
    draft_save(d, "in.gguf");
    edit(0, "in.gguf", "--set a.count=7");
    expect_draft(d);
}
END_TEST

START_TEST(values_get_their_types)
{
    tk_value numbers[] = {number_value(TK_VALUE_I8, -128), number_value(TK_VALUE_I8, 2)};
    tk_value wide[] = {number_value(TK_VALUE_I32, 1), number_value(TK_VALUE_I32, -1)};
    tk_value words[] = {string_value("é,"), string_value("")};
    const struct {
        const char *options, *key;
        tk_value value;
    } cases[] = {
        {"--set a.count=65535", "a.count", number_value(TK_VALUE_U16, 65535)},
        {"--set a.count=i64:-5", "a.count", number_value(TK_VALUE_I64, -5)},
        {"--set a.count=int:9", "a.count", number_value(TK_VALUE_U16, 9)},
        {"--set new=int:9", "new", number_value(TK_VALUE_U32, 9)},
        {"--set new=int:-9", "new", number_value(TK_VALUE_I32, -9)},
        {"--set new=float:1e-6", "new", number_value(TK_VALUE_F32, 1e-6)},
        {"--set a.real=0.1", "a.real", number_value(TK_VALUE_F64, 0.1)},
        {"--set new=BOOL:True", "new", number_value(TK_VALUE_BOOL, 1)},
        {"--set a.text=12", "a.text", string_value("12")},
        {"--set a.text=string:u32:1=2", "a.text", string_value("u32:1=2")},
        {"--set new=https://x.org", "new", string_value("https://x.org")},
        {"--set 'a.list=[-128, 2.0]'", "a.list", array_value(TK_VALUE_I8, numbers, 2)},
        {"--set 'new=str[]:[\"\\u00e9,\",\"\"]'", "new", array_value(TK_VALUE_STRING, words, 2)},
        {"--append new=é, --append new=", "new", array_value(TK_VALUE_STRING, words, 2)},
        {"--take a.list=-1 --append a.list=2 --take a.list=1", "a.list",
         array_value(TK_VALUE_I8, numbers + 1, 1)},
        {"--set-file 'new=str[]:-' <<< $'é,\\n'", "new", array_value(TK_VALUE_STRING, words, 1)},
        {"--set general.version=2", "general.version", string_value("2")},
        {"--set tokenizer.ggml.eot_token_id=2", "tokenizer.ggml.eot_token_id",
         number_value(TK_VALUE_U32, 2)},
        {"--retype a.list=i32", "a.list", array_value(TK_VALUE_I32, wide, 2)},
        {"--retype a.real=f32", "a.real", number_value(TK_VALUE_F32, 0.5)},
    };
    for (size_t i = 0; i < TK_COUNT(cases); i++) {
        draft *d = save_sample();
        draft_set(d, cases[i].key, cases[i].value);
        outcome result = edit(0, "in.gguf", cases[i].options);
        expect_draft(d);
        json_t *changes = json_object_get(result.json, "changes");
        ck_assert_uint_eq(json_array_size(changes), 1);
        ck_assert_str_eq(text_of(json_array_get(changes, 0), "key"), cases[i].key);
    }
}
END_TEST

START_TEST(mistakes_are_refused)
{
    static const char *const cases[][3] = {
        {"--set a.count=65536", "usage.value", "from 0 to 65535"},
        {"--set a.count=-1", "usage.value", "u16"},
        {"--set a.count=1.5", "usage.value", "whole number"},
        {"--set 'a.count=1 000'", "usage.value", "whole number"},
        {"--set a.count=", "usage.value", "whole number"},
        {"--set a.count=u64:18446744073709551616", "usage.value", "whole number"},
        {"--set a.real=0,5", "usage.value", "a number"},
        {"--set a.real=f32:1e39", "usage.value", "range"},
        {"--set a.real=f32:1e-60", "usage.value", "range"},
        {"--set a.text=bool:maybe", "usage.value", "true or false"},
        {"--set a.text=$'caf\\xe9'", "usage.value", "UTF-8"},
        {"--set a.list=[1,128]", "usage.value", "item 1 of a.list"},
        {"--set 'a.list=[\"1\"]'", "usage.value", "item 0"},
        {"--set a.list=[1,", "usage.json", "column 4"},
        {"--set a.list=1", "usage.json", "JSON list"},
        {"--set a.txet=new", "usage.no_such_key", "Did you mean a.text?"},
        {"--set tokenizer.chat_templat=x", "usage.no_such_key", "mean tokenizer.chat_template?"},
        {"--set-file tokenizer.chat-template=- <<< x", "usage.no_such_key",
         "mean tokenizer.chat_template?"},
        {"--set-file a.list=- <<< $'1\\nx'", "usage.value", "item 1 of a.list"},
        {"--set-file 'new=str[]:-' <<< '{\"value\": []}'", "usage.json", "JSON list"},
        {"--append new=$'a\\nb' --set-file new=- <<< a", "usage.json", "line breaks"},
        {"--set fresh=5", "usage.no_such_key", "give its type"},
        {"--set fresh=u33:5", "usage.no_such_key", "give its type"},
        {"--set 'a.count = 5'", "usage.key_name", "blank"},
        {"--set a.count", "usage.assignment", "KEY=VALUE"},
        {"--remove a.cuont", "usage.no_such_key", "Did you mean a.count?"},
        {"--rename a.count=a.text", "usage.key_exists", "already"},
        {"--append a.count=1", "usage.not_a_list", "--set"},
        {"--take a.list=5", "usage.no_such_item", "does not list"},
        {"--retype a.list=u8", "usage.value", "item 1"},
        {"--set-file a.text=absent", "system.not_found", "absent"},
    };
    save_sample();
    for (size_t i = 0; i < TK_COUNT(cases); i++)
        expect_text(
            text_of(expect_finding(edit(2, "in.gguf", cases[i][0]), cases[i][1]), "message"),
            cases[i][2]);
}
END_TEST

START_TEST(text_files_from_windows)
{
    static const struct {
        const char *bytes;
        size_t size;
    } files[] = {
        {"é\nb\n", 5},
        {"\xEF\xBB\xBFé\r\nb\r\n", 10},
        {"\xFF\xFE\xE9\0\r\0\n\0b\0\r\0\n\0", 14},
        {"\xFE\xFF\0\xE9\0\n\0b\0\n", 10},
    };
    draft *d = save_sample();
    draft_set(d, "a.text", string_value("é\nb\n"));
    for (size_t i = 0; i < TK_COUNT(files); i++) {
        write_file("t.txt", files[i].bytes, files[i].size);
        edit(0, "in.gguf", "--set-file a.text=t.txt");
        expect_draft(d);
    }
    write_file("t.txt", "ok\ncaf\xE9", 7);
    remove("out.gguf");
    expect_finding(edit(1, "in.gguf", "--set-file a.text=t.txt"), "text.encoding");
    write_file("t.txt", "ok\0", 3);
    expect_text(edit(1, "in.gguf", "--set-file a.text=t.txt").out, "zero byte");
    expect_finding(edit(1, "in.gguf", "--set-file a.text=- < /dev/null"), "text.empty");
}
END_TEST

START_TEST(keys_are_renamed_and_removed)
{
    draft *d = save_sample();
    edit(0, "in.gguf", "--rename a.count=b.count --remove 'a.*'");
    draft_unset(d, "a.");
    draft_set(d, "b.count", number_value(TK_VALUE_U16, 7));
    expect_draft(d);
}
END_TEST

START_TEST(faulty_inputs_are_mended)
{
    draft *d = draft_from(PACK);
    d->alignment = 48;
    draft_set(d, "general.alignment", number_value(TK_VALUE_U32, 48));
    draft_repeat(d, "twice", string_value("a"));
    draft_repeat(d, "twice", string_value("b"));
    draft_list(d, NAMES, "blk.9.ffn_up.weight");
    draft_save(d, "in.gguf");
    ck_assert_str_eq(fault_codes(edit(0, "in.gguf", "--remove twice")), "edit.errors_remain");
    outcome result =
        edit(0, "in.gguf",
             "--remove general.alignment --remove twice --take " NAMES "=blk.9.ffn_up.weight");
    ck_assert_str_eq(fault_codes(result), "");
    expect_same_file("out.gguf", PACK);

    d = draft_from(PACK);
    draft_unset(d, "prism.hadamard.");
    draft_save(d, "in.gguf");
    edit(0, "in.gguf", "--hadamard-from " PACK);
    expect_same_file("out.gguf", PACK);
}
END_TEST

START_TEST(new_errors_are_refused)
{
    ck_assert_str_eq(fault_codes(edit(1, PACK, "--set prism.hadamard.block_size=100")),
                     "hadamard.block_size edit.adds_errors");
    expect_finding(edit(1, PACK, "--set split.count=u16:3"), "edit.split_keys");
    expect_finding(edit(1, PACK, "--hadamard-from packs/qwen3-PQ2_0.gguf"), "edit.no_rotation");

    /* Swapping one fault for another of the same kind counts as a new fault. */
    draft *d = draft_from(PACK);
    draft_list(d, NAMES, "blk.9.ffn_up.weight");
    draft_save(d, "in.gguf");
    edit(1, "in.gguf",
         "--take " NAMES "=blk.9.ffn_up.weight --append " NAMES "=blk.8.ffn_up.weight");

    ck_assert_str_eq(fault_codes(edit(0, PACK, "--remove prism.hadamard.axis --allow-errors")),
                     "hadamard.key_missing");
    run(0, "rm out.gguf");
    expect_finding(edit(1, PACK, "--remove 'prism.*'"), "edit.rotation_removed");
}
END_TEST

START_TEST(templates_are_templates)
{
    ck_assert_str_eq(fault_codes(edit(1, PACK, "--set " TEMPLATE "=u32:1")),
                     "edit.key_type edit.adds_errors");
    ck_assert_str_eq(fault_codes(edit(0, PACK, "--set '" TEMPLATE "={{ x }}'")), "");
    run(0, "rm out.gguf && echo '{\"chat_template\": \"{{ x }}\"}' > config.json");
    outcome result = edit(1, PACK, "--set-file " TEMPLATE "=config.json");
    expect_text(text_of(expect_finding(result, "edit.template_is_json"), "message"), "jq -j");
}
END_TEST

START_TEST(a_changed_basis_is_told)
{
    static const char *const changes[] = {
        "--set prism.hadamard.block_size=64",
        "--set prism.hadamard.sign_mode=identity --remove prism.hadamard.sign_widths "
        "--remove prism.hadamard.sign_values",
    };
    for (size_t i = 0; i < TK_COUNT(changes); i++)
        ck_assert_str_eq(fault_codes(edit(1, PACK, changes[i])),
                         "edit.basis_changed edit.adds_errors");

    /* An edit that does what a warning suggests is a repair. */
    draft *d = draft_from(PACK);
    draft_unlist(d, NAMES, "blk.0.ffn_up.weight");
    draft_save(d, "in.gguf");
    ck_assert_str_eq(fault_codes(edit(0, "in.gguf", "--append " NAMES "=blk.0.ffn_up.weight")), "");
}
END_TEST

START_TEST(the_account_is_exact)
{
    draft *d = draft_new("sample");
    d->big_endian = true;
    draft_set(d, "real", number_value(TK_VALUE_F32, 10000001));
    draft_add(d, "w", TK_F32, 8, 1, NULL);
    draft_save(d, "in.gguf");
    outcome result = run(0, "printf extra >> in.gguf && gguf-edit in.gguf out.gguf --no-sync "
                            "--set real=10000002 --set large=u64:18446744073709551615 "
                            "--set 'list=f64[]:[0.1, 1.000000001]' 2>&1");
    expect_text(result.out, "real: f32 10000001 -> f32 10000002\n");
    expect_text(result.out, "large: u64 18446744073709551615\n");
    expect_text(result.out, "list: f64[] [0.1, 1.000000001]\n");
    expect_text(result.out, "big-endian -> little-endian");
    expect_text(result.out, "5 bytes after the last tensor");
}
END_TEST

START_TEST(printed_lists_are_read_back)
{
    run(0, "for key in tokenizer.ggml.{tokens,scores} prism.hadamard.sign_values " NAMES "; do "
           "gguf-inspect " PACK " --key $key | gguf-edit " PACK " out.gguf -f --no-sync "
           "--set-file $key=- && cmp " PACK " out.gguf || exit 1; done");
}
END_TEST

START_TEST(a_refusal_explains_moved_blocks)
{
    outcome result = edit(1, PACK, "--drop blk.0");
    const char *moved = text_of(expect_finding(result, "edit.blocks_moved"), "message");
    expect_text(moved, "blk.1 became blk.0");
    expect_text(moved, "qwen35.full_attention_interval");
    expect_text(text_of(expect_finding(result, "edit.adds_errors"), "message"), "and more");
    ck_assert_uint_eq(json_array_size(json_object_get(result.json, "findings")), 3 + 2);
    ck_assert(!strstr(result.out, "ownload"));
    ck_assert(!strstr(edit(1, PACK, "--drop blk.0.ffn_up").out, "ownload"));
}
END_TEST

START_TEST(no_input_is_replaced)
{
    run(0, "cp " PACK " a.gguf && cp " PACK " b.gguf && echo text > t.txt && ln -s t.txt link");
    static const char *const commands[] = {
        "./a.gguf",
        "b.gguf --hadamard-from b.gguf",
        "t.txt --set-file general.name=link",
        "t.txt --set-file general.name=- < t.txt",
    };
    for (size_t i = 0; i < TK_COUNT(commands); i++)
        expect_finding(run(2, "gguf-edit --json --force a.gguf %s", commands[i]),
                       "usage.output_is_input");
}
END_TEST

START_TEST(a_fault_that_a_wrong_type_hid_is_not_the_edit_s)
{
    edit(0, PACK, "--set tokenizer.ggml.add_eos_token=u32:1 --allow-errors");
    run(0, "mv out.gguf in.gguf");
    ck_assert_str_eq(fault_codes(edit(0, "in.gguf", "--retype tokenizer.ggml.add_eos_token=bool")),
                     "edit.errors_remain");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, no_change_gives_the_same_bytes);
    tcase_add_test(tests, values_get_their_types);
    tcase_add_test(tests, mistakes_are_refused);
    tcase_add_test(tests, text_files_from_windows);
    tcase_add_test(tests, keys_are_renamed_and_removed);
    tcase_add_test(tests, faulty_inputs_are_mended);
    tcase_add_test(tests, new_errors_are_refused);
    tcase_add_test(tests, templates_are_templates);
    tcase_add_test(tests, a_changed_basis_is_told);
    tcase_add_test(tests, the_account_is_exact);
    tcase_add_test(tests, printed_lists_are_read_back);
    tcase_add_test(tests, a_refusal_explains_moved_blocks);
    tcase_add_test(tests, no_input_is_replaced);
    tcase_add_test(tests, a_fault_that_a_wrong_type_hid_is_not_the_edit_s);
}
