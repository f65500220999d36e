/* The life of a suite and of each test. */
#include "tests/support/platform.h"

#include "core/system/system.h"
#include "tests/support/schema.h"

#include <math.h>
#include <unistd.h>

tk_report *report;

static tk_arena arena;
static tk_buffer models;
static uint64_t seed;
static const char *root;

void *allocate(size_t count, size_t size)
{
    void *block = tk_arena_alloc(&arena, count, size, NULL);
    if (!block)
        abort();
    return block;
}

char *text(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *result = tk_arena_vformat(&arena, NULL, format, arguments);
    va_end(arguments);
    if (!result)
        abort();
    return result;
}

uint64_t random_below(uint64_t limit)
{
    return tk_random(&seed) % limit;
}

float random_gaussian(void)
{
    double u = (double)(random_below(1U << 30) + 1) / (1U << 30);
    double v = (double)random_below(1U << 30) / (1U << 30);
    return (float)(sqrt(-2 * log(u)) * cos(2 * M_PI * v));
}

void random_bytes(void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)bytes)[i] = (uint8_t)random_below(256);
}

tk_model *open_model(const char *path)
{
    tk_model *model = tk_model_open(path, NULL, report);
    expect_ok(model && tk_buffer_append(&models, &model, sizeof(tk_model *), report));
    return model;
}

static void *allocate_for_json(size_t size)
{
    return allocate(size, 1);
}

static void keep_for_json(void *block)
{
    (void)block;
}

static void start_test(void)
{
    const char *folder = tk_temporary_name(&arena, root, NULL);
    ck_assert(folder && tk_folder_create(folder) == 0 && chdir(folder) == 0);
    prepare_test();
    forget_schemas();
    json_set_alloc_funcs(allocate_for_json, keep_for_json);
    report = tk_report_new();
    seed = 1;
}

static void end_test(void)
{
    for (size_t i = 0; i < models.size / sizeof(tk_model *); i++)
        tk_model_close(((tk_model **)models.data)[i]);
    tk_buffer_free(&models);
    tk_report_free(report);
    tk_arena_free(&arena);
}

static void remove_tree(const char *path)
{
    tk_status status;
    if (tk_link_status(path, &status) == 0 && status.kind == TK_NODE_FOLDER)
        for (const char **entry = tk_folder_list_all(&arena, path, NULL); entry && *entry; entry++)
            remove_tree(*entry);
    tk_path_remove(path);
}

int main(int argc, char **argv)
{
    tk_arena lasting = {0};
    root = tk_temporary_name(&lasting, tk_temporary_folder(), NULL);
    if (argc < 1 || !root || tk_folder_create(root) != 0 || !prepare_suite(root))
        return EXIT_FAILURE;

    Suite *suite = suite_create(argv[0]);
    TCase *tests = tcase_create("all");
    tcase_add_checked_fixture(tests, start_test, end_test);
    tcase_set_timeout(tests, 600); /* only to end a hang */
    add_tests(tests);
    suite_add_tcase(suite, tests);

    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    if (chdir(tk_temporary_folder()) == 0) /* Windows keeps a folder that is in use */
        remove_tree(root);
    tk_arena_free(&arena);
    tk_arena_free(&lasting);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
