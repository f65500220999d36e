#include "quant/interleave.h"

static void move(const tk_layout *layout, const uint8_t *from, size_t width, size_t rows,
                 uint8_t *to, bool from_plain)
{
    const tk_type_info *info = tk_type_about(layout->type);
    size_t scale = layout->type == TK_MXFP4 ? 1 : 2;
    size_t codes_at = info->scale_at == 0 ? scale : 0, row_size = tk_type_size(layout->type, width);
    size_t mixed = 0;
    for (size_t band = 0; band < rows; band += layout->rows) {
        for (size_t column = 0; column < row_size; column += info->bytes) {
            for (size_t i = 0; i < layout->rows * (size_t)info->bytes; i++, mixed++) {
                bool is_scale = i < layout->rows * scale;
                size_t run = is_scale ? scale : layout->chunk;
                size_t j = is_scale ? i : i - layout->rows * scale;
                size_t plain =
                    (band + j / run % layout->rows) * row_size + column + j % run +
                    (is_scale ? info->scale_at : codes_at + j / run / layout->rows * run);
                to[from_plain ? mixed : plain] =
                    from[from_plain ? plain : mixed] ^ (is_scale ? 0 : layout->flip);
            }
        }
    }
}

void tk_interleave(const tk_layout *layout, const void *plain, size_t width, size_t rows,
                   void *interleaved)
{
    move(layout, plain, width, rows, interleaved, true);
}

void tk_deinterleave(const tk_layout *layout, const void *interleaved, size_t width, size_t rows,
                     void *plain)
{
    move(layout, interleaved, width, rows, plain, false);
}
