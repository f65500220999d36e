/* Reading NumPy's .npz, from savez or savez_compressed. */
#ifndef TK_FORMATS_NPZ_READER_H
#define TK_FORMATS_NPZ_READER_H

#include "core/index.h"
#include "formats/npy.h"

enum { TK_MAX_NPZ_DIRECTORY = 16 << 20 }; /* in bytes: some 200,000 arrays */

typedef struct tk_npz tk_npz;

/* Whether the file is a ZIP archive, by its name or else its first bytes. */
bool tk_is_npz(const char *path);

tk_npz *tk_npz_open(const char *path, tk_report *report);
void tk_npz_close(tk_npz *npz);

/* Names have no ".npy". tk_npz_name gives NULL past the last array, and tk_npz_find gives
 * TK_ABSENT for a name that no array has. */
const char *tk_npz_name(const tk_npz *npz, size_t index);
size_t tk_npz_find(const tk_npz *npz, const char *name);

/* Describes an array and reads its items, as floats in C's order, which last until the next
 * call. If the array has more than `most` items, they are not read, and `*items` is NULL. */
bool tk_npz_read(tk_npz *npz, size_t index, size_t most, tk_npy_array *array, const float **items,
                 tk_report *report);

#endif
