/* Reading, writing and comparing files. */
#include "tests/support/support.h"

#include "core/system/system.h"
#include "quant/codec/codec.h"

#include <sys/stat.h>

char *read_file(const char *path, size_t *size)
{
    struct stat status = {0};
    FILE *file = fopen(path, "rb");
    ck_assert_msg(file && fstat(fileno(file), &status) == 0, "cannot read %s", path);
    char *bytes = allocate((size_t)status.st_size + 1, 1);
    ck_assert_uint_eq(fread(bytes, 1, (size_t)status.st_size, file), status.st_size);
    fclose(file);
    if (size)
        *size = (size_t)status.st_size;
    return bytes;
}

void write_file(const char *path, const void *bytes, size_t size)
{
    FILE *file = fopen(path, "wb");
    ck_assert_msg(file && fwrite(bytes, 1, size, file) == size, "cannot write %s", path);
    ck_assert(fclose(file) == 0);
}

bool file_exists(const char *path)
{
    return tk_link_status(path, &(tk_status){0}) == 0;
}

const uint8_t *tensor_bytes(const tk_tensor *tensor)
{
    uint8_t *bytes = allocate(tensor->size, 1);
    expect_ok(tk_tensor_read(tensor, 0, bytes, tensor->size, report));
    return bytes;
}

const float *tensor_floats(const tk_tensor *tensor)
{
    float *weights = allocate(tensor->count, sizeof *weights);
    ck_assert(!tensor->layout);
    tk_decode(tensor->type, tensor_bytes(tensor), tensor->count, weights);
    return weights;
}

void expect_same_file(const char *a, const char *b)
{
    size_t a_size, b_size, at = 0;
    const char *x = read_file(a, &a_size), *y = read_file(b, &b_size);
    while (at < a_size && at < b_size && x[at] == y[at])
        at++;
    ck_assert_msg(at == a_size && at == b_size, "%s and %s differ from byte %zu", a, b, at);
}

void expect_same_tensors(const char *a, const char *b)
{
    const tk_header *left = open_model(a)->header, *right = open_model(b)->header;
    ck_assert_uint_eq(left->tensor_count, right->tensor_count);
    for (size_t i = 0; i < left->tensor_count; i++) {
        const tk_tensor *x = &left->tensors[i], *y = &right->tensors[i];
        ck_assert_str_eq(x->name, y->name);
        ck_assert_msg(tk_tensor_same_shape(x, y) && x->id == y->id && x->size == y->size &&
                          memcmp(tensor_bytes(x), tensor_bytes(y), x->size) == 0,
                      "%s differs between %s and %s", x->name, a, b);
    }
}

void expect_text(const char *haystack, const char *needle)
{
    ck_assert_msg(strstr(haystack, needle), "no \"%s\" in:\n%.1500s", needle, haystack);
}

void expect_ok(bool ok)
{
    if (!ok)
        ck_abort_msg("%s", tk_report_size(report) ? tk_report_at(report, 0)->message : "failed");
}
