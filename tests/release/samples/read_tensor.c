/* Prints the start of a tensor's first row, in the plain basis, whatever its type and layout.
 *
 *     read_tensor tiny-PQ2_0.gguf blk.0.ffn_up.weight */
#include <ternkit/ternkit.h>

#include <stdio.h>
#include <stdlib.h>

static bool print_row(const tk_model *model, const char *name, tk_report *report)
{
    const tk_tensor *tensor = tk_header_tensor(model->header, name);
    if (!tensor)
        return TK_FAIL(report, "usage.tensor", tk_at_tensor(name), "There is no tensor %s.", name);

    tk_rotation *rotation = tk_rotation_read(model->header, report);
    tk_reader *reader = tk_reader_new(report);
    float *row = calloc(tensor->dims[0], sizeof *row);
    bool ok = rotation && reader && row &&
              tk_read_plain_rows(reader, rotation, tensor, 0, 1, row, report);
    for (size_t i = 0; ok && i < 8 && i < tensor->dims[0]; i++)
        printf("%.5f\n", row[i]);
    free(row);
    tk_reader_free(reader);
    tk_rotation_free(rotation);
    return ok;
}

int main(int argc, char **argv)
{
    tk_report *report = argc == 3 ? tk_report_new() : NULL;
    if (!report) {
        fputs("usage: read_tensor FILE TENSOR\n", stderr);
        return 2;
    }
    tk_model *model = tk_model_open(argv[1], NULL, report);
    bool ok = model && tk_model_check_data(model, report) && print_row(model, argv[2], report);
    for (size_t i = 0; i < tk_report_size(report); i++)
        fprintf(stderr, "%s\n", tk_report_at(report, i)->message);
    tk_model_close(model);
    tk_report_free(report);
    return ok ? 0 : 1;
}
