#include "formats/npy.h"

#include "core/bytes.h"

#include <inttypes.h>
#include <stdio.h>

enum { ALIGNMENT = 64, LENGTH_AT = 8, PREAMBLE = 10 };

tk_npy_header tk_npy_header_for(const char *dtype, const uint64_t *shape, size_t rank)
{
    tk_npy_header header = {"\x93NUMPY\1"};
    char *text = header.bytes;
    size_t size = PREAMBLE;
    size += (size_t)snprintf(text + size, 128,
                             "{'descr': '%.32s', 'fortran_order': False, 'shape': (", dtype);
    for (size_t i = 0; i < rank; i++)
        size += (size_t)snprintf(text + size, 32, "%s%" PRIu64, i ? ", " : "", shape[i]);
    size += (size_t)snprintf(text + size, 32, "%s), }", rank == 1 ? "," : "");
    header.size = tk_round_up(size + 1, ALIGNMENT);
    memset(text + size, ' ', header.size - size);
    text[header.size - 1] = '\n';
    tk_store16(text + LENGTH_AT, (uint16_t)(header.size - PREAMBLE));
    return header;
}
