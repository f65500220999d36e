/* Multiplies a weight by (1, 0, 0, ...), straight from the mapped file, as a runtime would. The
 * weight may be repacked and folded; the result is the first column of the plain matrix.
 *
 *     gguf-repack tiny-PQ2_0.gguf repacked.gguf --layout auto
 *     multiply repacked.gguf blk.0.ffn_up.weight */
#include <ternkit/ternkit.h>

#include <stdio.h>
#include <stdlib.h>

/* `x` has room for two rows, the second as scratch. */
static bool multiply(const tk_model *model, const tk_tensor *tensor, float *x, float *y,
                     tk_report *report)
{
    const char *file = tk_file_map(model->shards[tensor->shard].file, report);
    tk_rotation *rotation = tk_rotation_read(model->header, report);
    tk_activations *activations = tk_activations_new(TK_PRECISION_FAST, report);
    bool ok = file && rotation && activations;
    if (ok) {
        /* A folded weight takes a folded input. */
        tk_basis basis = tk_rotation_basis(rotation, tensor);
        tk_fold_rows(&basis, x, 1, x + basis.width);
        tk_matrix weights = tk_matrix_of(tensor, file + tensor->position);
        tk_batch batch = {x, basis.width, 1, {1, 1}};
        ok = tk_activations_set(activations, tensor->type, &batch, NULL, report) &&
             tk_matmul(&weights, activations, y, NULL, report);
    }
    tk_activations_free(activations);
    tk_rotation_free(rotation);
    return ok;
}

static bool print_column(const tk_model *model, const char *name, tk_report *report)
{
    const tk_tensor *tensor = tk_header_tensor(model->header, name);
    if (!tensor || tensor->rank != 2 || tensor->count == 0 || tensor->big_endian)
        return TK_FAIL(report, "usage.tensor", tk_at_tensor(name),
                       "%s is no little-endian matrix here.", name);
    float *x = calloc(2 * tensor->dims[0], sizeof *x), *y = calloc(tensor->dims[1], sizeof *y);
    if (x)
        x[0] = 1;
    bool ok = x && y && multiply(model, tensor, x, y, report);
    for (size_t i = 0; ok && i < 8 && i < tensor->dims[1]; i++)
        printf("%.5f\n", y[i]);
    free(x);
    free(y);
    return ok;
}

int main(int argc, char **argv)
{
    tk_report *report = argc == 3 ? tk_report_new() : NULL;
    if (!report) {
        fputs("usage: multiply FILE TENSOR\n", stderr);
        return 2;
    }
    tk_model *model = tk_model_open(argv[1], NULL, report);
    bool ok = model && tk_model_check_data(model, report) && print_column(model, argv[2], report);
    for (size_t i = 0; i < tk_report_size(report); i++)
        fprintf(stderr, "%s\n", tk_report_at(report, i)->message);
    tk_model_close(model);
    tk_report_free(report);
    return ok ? 0 : 1;
}
