/* Any bytes as an .npz file. */
#include "tests/fuzz/input.h"

#include "formats/npz_reader.h"

enum { MOST_ITEMS = 1 << 12 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    tk_report *report = fresh_report();
    tk_npz *npz = tk_npz_open(input_file(data, size), report);
    if (!explained(npz != NULL, report))
        return 0;
    for (size_t i = 0; tk_npz_name(npz, i); i++) {
        tk_npy_array array;
        const float *items;
        insist(tk_npz_find(npz, tk_npz_name(npz, i)) != TK_ABSENT);
        if (explained(tk_npz_read(npz, i, MOST_ITEMS, &array, &items, report), report))
            insist(array.count == 0 || (items != NULL) == (array.count <= MOST_ITEMS));
    }
    tk_npz_close(npz);
    return 0;
}
