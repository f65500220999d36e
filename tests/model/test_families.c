/* What every file in model/families/ must hold to, and that the tables agree with each other. */
#include "tests/support/draft.h"

#include "gguf/names.h"
#include "model/family.h"
#include "model/tensors.h"

/* Takes the next name off a list of the form "a, b, c". */
static const char *next_name(char **rest)
{
    const char *name;
    while ((name = strsep(rest, ", ")) && !*name)
        continue;
    return name;
}

START_TEST(the_lists_in_messages_are_whole)
{
    tk_name_list lists[] = {tk_model_type_list(), tk_architecture_list(TK_RUNS)};
    for (size_t i = 0; i < TK_COUNT(lists); i++)
        ck_assert_uint_eq(lists[i].listed, lists[i].count);

    tk_name_list many = {0};
    for (int i = 0; i < 1000; i++)
        tk_name_list_add(&many, "a.weight");
    ck_assert(tk_ends_with(many.text, text(", a.weight and %zu more", 1000 - many.listed)));
}
END_TEST

START_TEST(every_class_converts_to_an_architecture_that_runs)
{
    char *rest = text("%s", tk_model_type_list().text);
    expect_text(rest, "llama, mistral, ");
    for (const char *type; (type = next_name(&rest));) {
        const tk_model_class *class = tk_class_named(NULL, type, TK_SILU);
        ck_assert_ptr_nonnull(class);
        ck_assert_msg(tk_architecture_can(tk_architecture_named(class->architecture), TK_RUNS),
                      "%s converts to %s, which no family describes", type, class->architecture);
        for (const tk_setting *s = class->settings; s->name; s++) {
            json_t *fallback = s->fallback ? json_loads(s->fallback, JSON_DECODE_ANY, NULL) : NULL;
            ck_assert_msg(fallback, "the default of %s in %s is no JSON", s->name, type);
            json_decref(fallback);
        }
    }
}
END_TEST

START_TEST(no_architecture_is_in_two_families)
{
    const char *twice =
        run(0, "cat '" SOURCE_DIR
               "'/model/families/*.c | sed -n '/^static const tk_architecture/,/^};/p' | "
               "grep -oE '(^ *\\{|\\.name = )\"[^\"]+' | cut -d'\"' -f2 > names; grep -qx llama "
               "names && grep -qx gemma2 names && sort names | uniq -d")
            .out;
    ck_assert_msg(!*twice, "defined twice, perhaps still in others.c: %s", twice);
}
END_TEST

START_TEST(no_layer_has_two_tensors_of_one_name_or_role)
{
    char *rest = text("%s", tk_architecture_list(TK_RUNS).text);
    tk_header *header = tk_header_new(report);
    for (const char *name; (name = next_name(&rest));) {
        expect_ok(tk_header_set_text(header, TK_KEY_ARCHITECTURE, name, report) &&
                  tk_header_set_number(header, tk_arch_key(header, "block_count").text,
                                       TK_VALUE_U32, 8, report));
        tk_hyperparameters model = tk_hyperparameters_read(header);
        tk_value pretokenizer = string_value(
            model.architecture->pretokenizer ? model.architecture->pretokenizer : "default");
        ck_assert_msg(tk_builds_knowing(TK_PRETOKENIZERS, &pretokenizer),
                      "%s names a pre-tokenizer that llama.cpp lacks", name);
        for (uint64_t layer = 0; layer < model.layers; layer++) {
            bool is_filled[TK_ROLE_COUNT][2] = {{false}};
            tk_slot slot;
            for (size_t cursor = 0; tk_next_tensor(&model, layer, &cursor, &slot);) {
                tk_placement place;
                ck_assert(tk_place_tensor(&model, &(tk_tensor){.name = slot.name.text}, &place));
                ck_assert_int_eq(place.role, slot.place.role);
                bool *filled = &is_filled[place.role][place.use == TK_USE_BIAS];
                ck_assert_msg(!*filled || place.role == TK_ROLE_NONE, "%s of %s", slot.name.text,
                              name);
                *filled = true;
            }
            ck_assert(is_filled[TK_ROLE_MIXER_NORM][0] && is_filled[TK_ROLE_DOWN][0]);
        }
    }
    tk_header_free(header);
}
END_TEST

START_TEST(every_parameter_has_a_row_of_its_own)
{
    tk_header *header = tk_header_new(report);
    tk_hyperparameters model = tk_hyperparameters_read(header);
    for (tk_parameter p = 0; p < TK_PARAMETER_COUNT; p++) {
        const tk_parameter_info *info = tk_parameter_about(p);
        ck_assert_ptr_nonnull(info->suffix);
        ck_assert_int_eq(tk_parameter_named(info->suffix), p);
        ck_assert_msg(info->field || !info->setting, "%s is imported, and has no field",
                      info->suffix);
        if (info->field)
            tk_parameter_set(&model, p, info->form == TK_FORM_FLAG ? 1 : 100 + p);
    }
    for (tk_parameter p = 0; p < TK_PARAMETER_COUNT; p++)
        if (tk_parameter_about(p)->field && tk_parameter_about(p)->form != TK_FORM_FLAG)
            ck_assert_double_eq(tk_parameter_get(&model, p), 100 + p);
    tk_header_free(header);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, the_lists_in_messages_are_whole);
    tcase_add_test(tests, every_class_converts_to_an_architecture_that_runs);
    tcase_add_test(tests, no_architecture_is_in_two_families);
    tcase_add_test(tests, no_layer_has_two_tensors_of_one_name_or_role);
    tcase_add_test(tests, every_parameter_has_a_row_of_its_own);
}
