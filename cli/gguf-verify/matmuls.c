/* The checks that multiply matrices: the kernel check, --against and --vectors. */
#include "cli/gguf-verify/checks.h"

#include "cli/output/json.h"
#include "cli/output/print.h"
#include "core/compute/cpu.h"
#include "gguf/names.h"
#include "verify/kernels/kernels.h"

#include <inttypes.h>

enum { MOST_FAILURES_LISTED = 12 };

const cli_option cli_matmul_options[] = {
    {FLAG_AGAINST, "against", "REFERENCE",
     "give every row of both files the same activations, and name the cause of any mismatch"},
    {FLAG_TOLERANCE, "tolerance", "X",
     "the relative error that a tensor may have; a row may have twice that (default: what its "
     "type loses, and at least 0.003, which is 0.3%)"},
    {FLAG_QUICK, "quick", NULL, "take only a sample of the rows, for --against and --vectors"},
    {FLAG_VECTORS, "vectors", "DIR",
     "write each matrix's inputs and reference outputs as .npy files"},
    {FLAG_HTML, "html", "OUT",
     "write one self-contained page, with a heat map of the errors from --against"},
    {FLAG_FORCE, "force", NULL, "replace that page, or those vectors; an input is never replaced",
     'f'},
    {0},
};

static bool check_kernels(cli_app *app, const tk_model *model)
{
    tk_kernel_table table;
    if (!tk_check_kernels(model, &table, &app->work, app->report))
        return false;
    const char *cpu = tk_cpu_name(tk_cpu_level());
    json_t *json = cli_put_object(app->json, "kernels");
    cli_put_text(json, "cpu", cpu);
    json_t *list = cli_put_array(json, "cases");
    if (table.count > 0)
        cli_field(app, "kernels", "%-11s checked  failed  not supported", cpu);
    for (const tk_kernel_tally *t = table.tallies; t < table.tallies + table.count; t++) {
        uint64_t failed = t->cases[TK_CASE_FAILED], checked = failed + t->cases[TK_CASE_PASSED];
        cli_field(app, "", "%-11s %7" PRIu64 " %7" PRIu64 " %14" PRIu64, t->name, checked, failed,
                  t->cases[TK_CASE_UNSUPPORTED]);
        json_t *entry = cli_append_object(list);
        cli_put_text(entry, "name", t->name);
        cli_put_uint(entry, "checked", checked);
        cli_put_uint(entry, "failed", failed);
        cli_put_uint(entry, "not_supported", t->cases[TK_CASE_UNSUPPORTED]);
    }
    return true;
}

static void put_tensors(json_t *list, const tk_header *header, const tk_mismatch *results)
{
    for (size_t i = 0; list && i < header->tensor_count; i++) {
        const tk_mismatch *m = &results[i];
        json_t *entry = cli_append_tensor(list, &header->tensors[i]);
        cli_put_bool(entry, "passed", m->cause == TK_CAUSE_NONE);
        cli_put_text(entry, "cause", tk_cause_name(m->cause));
        cli_put_real(entry, "relative_error", m->relative_error);
        cli_put_real(entry, "tolerance", m->tolerance);
        cli_put_real(entry, "cosine", m->cosine);
        cli_put_uint(entry, "rows", m->rows);
        cli_put_uint(entry, "worst_row", m->worst_row);
        cli_put_real(entry, "worst_row_error", m->worst_error);
    }
}

static void show_failures(cli_app *app, const tk_header *header, const tk_mismatch *results)
{
    cli_table table = {
        {"tensor", "type", ">error", ">cosine", ">worst row", ">its error", "cause"}};
    size_t failures = 0;
    for (size_t i = 0; i < header->tensor_count; i++) {
        const tk_mismatch *m = &results[i];
        if (m->cause == TK_CAUSE_NONE || m->rows == 0 || failures++ >= MOST_FAILURES_LISTED)
            continue;
        cli_cell(app, &table, "%s", header->tensors[i].name);
        cli_cell(app, &table, "%s", tk_tensor_type_label(&header->tensors[i]).text);
        cli_cell(app, &table, "%.3g%%", 100 * m->relative_error);
        cli_cell(app, &table, "%.6f", m->cosine);
        cli_cell(app, &table, "%" PRIu64, m->worst_row);
        cli_cell(app, &table, "%.3g%%", 100 * m->worst_error);
        cli_cell(app, &table, "%s", tk_cause_name(m->cause));
    }
    if (failures == 0)
        return;
    cli_print(app, "%s", "");
    cli_print_table(app, &table);
    if (failures > MOST_FAILURES_LISTED)
        cli_print(app, "and %zu more; --json lists them all", failures - MOST_FAILURES_LISTED);
    cli_print(app, "%s", "");
}

static void sum_up(cli_app *app, const cli_tested *tested, const tk_mismatch *results)
{
    const tk_compare_options *options = &tested->compare;
    const tk_header *header = tested->model->header;
    const char *path = tk_file_path(tested->reference->shards[0].file);
    uint64_t rows = 0, all_rows = 0;
    size_t passed = 0, worst = 0, worst_row = 0;
    bool is_by_type = false;
    for (size_t i = 0; i < header->tensor_count; i++) {
        is_by_type |= results[i].tolerance > options->tolerance;
        rows += results[i].rows;
        all_rows += tk_tensor_rows(&header->tensors[i]);
        passed += results[i].cause == TK_CAUSE_NONE;
        if (!results[worst].rows || results[i].relative_error > results[worst].relative_error)
            worst = i;
        if (!results[worst_row].rows || results[i].worst_error > results[worst_row].worst_error)
            worst_row = i;
    }
    cli_field(app, "against",
              "%s: %zu of %zu tensors within %s, on %s%" PRIu64 " of %" PRIu64 " rows", path,
              passed, header->tensor_count,
              is_by_type ? "what their types lose"
                         : tk_label_format("%g%%", 100 * options->tolerance).text,
              options->quick ? "a sample of " : "", rows, all_rows);
    if (rows > 0 && results[worst].relative_error == 0) {
        cli_field(app, "", "no difference at all");
    } else if (rows > 0) {
        cli_field(app, "", "worst tensor: %s, error %.3g%%, cosine %.6f",
                  header->tensors[worst].name, 100 * results[worst].relative_error,
                  results[worst].cosine);
        cli_field(app, "", "worst row: %" PRIu64 " of %s, error %.3g%%",
                  results[worst_row].worst_row, header->tensors[worst_row].name,
                  100 * results[worst_row].worst_error);
    }
    if (options->quick)
        tk_note(app->report, "against.sampled", tk_nowhere(),
                "--quick compared a sample of the rows, so damage to others would not show. Leave "
                "it out to compare them all.");

    json_t *json = cli_put_object(app->json, "against");
    cli_put_text(json, "reference", path);
    cli_put_real(json, "tolerance", options->tolerance);
    cli_put_bool(json, "sampled", options->quick);
    cli_put_uint(json, "rows", rows);
    put_tensors(cli_put_array(json, "tensors"), header, results);
}

/* Gives each tensor's relative error, or NULL on failure. */
static const double *compare(cli_app *app, const cli_tested *tested)
{
    const tk_header *header = tested->model->header;
    size_t count = header->tensor_count;
    tk_mismatch *results = tk_arena_alloc(&app->arena, count, sizeof *results, app->report);
    double *errors = tk_arena_alloc(&app->arena, count, sizeof *errors, app->report);

    if (!results || !errors ||
        !tk_compare_models(tested->model, tested->reference, &tested->compare, results, &app->work,
                           app->report))
        return NULL;
    sum_up(app, tested, results);
    if (!app->quiet)
        show_failures(app, header, results);
    for (size_t i = 0; i < count; i++)
        errors[i] = results[i].relative_error;
    return errors;
}

static bool write_vectors(cli_app *app, const cli_tested *tested, const char *folder)
{
    tk_vector_options options = {cli_has(app, FLAG_QUICK)};
    if (!cli_protect_inputs(app, FLAG_VECTORS, &options.output))
        return false;
    options.output.no_sync = true;
    size_t count = 0;
    if (!tk_write_vectors(tested->model, folder, &options, &count, &app->work, app->report))
        return false;
    cli_field(app, "vectors", "for %s%zu matri%s, in %s", options.quick ? "the first rows of " : "",
              count, count == 1 ? "x" : "ces", folder);
    json_t *json = cli_put_object(app->json, "vectors");
    cli_put_text(json, "folder", folder);
    cli_put_uint(json, "tensors", count);
    cli_put_bool(json, "sampled", options.quick);
    return true;
}

bool cli_read_matmul_options(cli_app *app, tk_compare_options *options)
{
    *options = (tk_compare_options){cli_has(app, FLAG_TOLERANCE), TK_DEFAULT_TOLERANCE,
                                    cli_has(app, FLAG_QUICK)};
    return cli_requires(app, FLAG_TOLERANCE, FLAG_AGAINST) &&
           cli_real(app, FLAG_TOLERANCE, 0, 1, &options->tolerance) &&
           (cli_has(app, FLAG_VECTORS) || cli_requires(app, FLAG_QUICK, FLAG_AGAINST));
}

bool cli_verify_matmuls(cli_app *app, cli_tested *tested)
{
    const char *folder = cli_value(app, FLAG_VECTORS);
    return check_kernels(app, tested->model) &&
           (!tested->reference || (tested->figures.errors = compare(app, tested))) &&
           (!folder || write_vectors(app, tested, folder));
}
