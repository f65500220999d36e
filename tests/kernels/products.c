/* The matmul kernels: bit for bit where the sums are integers, and otherwise against double
 * precision. Their timings count multiplications. */
#include "tests/kernels/harness.h"

enum { TABLE_ROWS = 2048 };

static const char *name_of(tk_format format, bool interleaved)
{
    tk_format_info info = tk_format_about(format);
    if (format >= TK_STORED_FORMATS)
        return text("%s%s %d", info.span > 1 ? "K " : "", info.has_offsets ? "offset" : "centred",
                    info.group);
    return text("%s%s", tk_type_name(tk_format_about(format).type), interleaved ? " 8x" : "");
}

/* Every fifth round has the largest values of one sign. */
static const void *quantized_column(tk_format format, size_t width)
{
    float *inputs = gaussians(width, 1);
    for (size_t j = 0; test_round % 5 == 1 && j < width; j++)
        inputs[j] = test_round % 2 ? 1 : -1;
    void *column = guarded(width + width / tk_format_about(format).group * sizeof(tk_q8_block));
    plain.products.quantize(format, inputs, width, column);
    return column;
}

static void compare_rounding(tk_format format)
{
    size_t group = tk_format_about(format).group,
           groups = size_up_to(32) * tk_format_about(format).span, width = groups * group;
    size_t size = groups * (sizeof(tk_q8_block) + group);
    float *inputs = finite_floats(width);
    void *out[2] = {guarded(size), guarded(size)};
    if (test_round % 4 == 3)
        inputs[random_below(width)] = test_round % 8 == 3 ? NAN : -INFINITY;
    plain.products.quantize(format, inputs, width, out[0]);
    fast.products.quantize(format, inputs, width, out[1]);
    expect_same(out[0], out[1], size, "quantize");
    CHECKED(products.quantize, name_of(format, false), width, format, inputs, width, out[0]);
}

/* Rounds 0 and 1 have the extreme bytes. Scales are from 1/8 to 2, of either sign. */
static tk_band random_band(tk_format format, bool interleaved, size_t blocks)
{
    tk_format_info info = tk_format_about(format);
    uint8_t *data = random_blocks(TK_BAND * blocks * info.bytes);
    for (size_t i = 0; i < TK_BAND * blocks; i++)
        tk_store16(data + (interleaved ? i / TK_BAND * TK_BAND * info.bytes + i % TK_BAND * 2
                                       : i * info.bytes + info.scale_at),
                   0x3000 | (random_below(1 << 16) & 0x8FFF));
    return (tk_band){data, blocks * info.bytes, blocks, data};
}

static void compare_gemv(tk_format format, bool interleaved, size_t blocks)
{
    size_t width = blocks * tk_format_about(format).group;
    tk_band band = random_band(format, interleaved, blocks);
    const void *column = quantized_column(format, width);
    float *a = gaussians(TK_BAND, 1), *b = copy_of(a, 4 * TK_BAND);
    plain.products.stored[format][interleaved].gemv(&band, column, a);
    fast.products.stored[format][interleaved].gemv(&band, column, b);
    expect_same(a, b, 4 * TK_BAND, name_of(format, interleaved));
    CHECKED(products.stored[format][interleaved].gemv,
            text("%s gemv", name_of(format, interleaved)), TK_BAND * width, &band, column, a);
}

/* Plain C has unpacked the first tile, and the level under test the second. */
static void compare_gemm_of(tk_format format, tk_unpacked_band unpacked[2][TK_GEMM_BANDS],
                            size_t blocks)
{
    size_t width = blocks * tk_format_about(format).group,
           size = TK_GEMM_COLUMNS * sizeof(tk_tile_sums);
    const void *columns[TK_GEMM_COLUMNS];
    for (size_t c = 0; c < TK_GEMM_COLUMNS; c++)
        columns[c] = quantized_column(format, width);
    for (size_t s = 0; s < TK_GEMM_BANDS; s++) {
        expect_same(unpacked[0][s].quads, unpacked[1][s].quads, TK_BAND * width, "unpacking");
        if (fast.products.arrange)
            fast.products.arrange(&unpacked[1][s], width);
    }
    tk_tile_sums *a = (void *)gaussians(size / 4, 1), *b = copy_of(a, size);
    plain.products.gemm[format](unpacked[0], blocks, columns, a);
    fast.products.gemm[format](unpacked[1], blocks, columns, b);
    expect_same(a, b, size, name_of(format, false));
    CHECKED(products.gemm[format], text("%s gemm", name_of(format, false)), size / 4 * width,
            unpacked[1], blocks, columns, b);
    CHECKED(products.arrange, "", TK_BAND * width, unpacked[1], width);
}

static void compare_gemm(tk_format format, bool interleaved, size_t blocks)
{
    static tk_unpacked_band unpacked[2][TK_GEMM_BANDS];
    const tk_band bands[] = {random_band(format, interleaved, blocks),
                             random_band(format, interleaved, blocks)};
    for (size_t s = 0; s < TK_GEMM_BANDS; s++) {
        plain.products.stored[format][interleaved].unpack(&bands[s], &unpacked[0][s]);
        fast.products.stored[format][interleaved].unpack(&bands[s], &unpacked[1][s]);
    }
    compare_gemm_of(format, unpacked, blocks);
    CHECKED(products.stored[format][interleaved].unpack,
            text("%s unpack", name_of(format, interleaved)),
            TK_BAND * blocks * tk_format_about(format).group, bands, unpacked[1]);
}

/* Random bytes of a type, but for scales that are finite. */
static tk_band random_rows(tk_type type, size_t width)
{
    const tk_type_info *info = tk_type_about(type);
    size_t blocks = width / info->group;
    uint8_t *data = random_blocks(TK_BAND * blocks * info->bytes);
    for (uint8_t *block = data; block < data + TK_BAND * blocks * info->bytes;
         block += info->bytes) {
        for (size_t s = 0; s < info->scales; s++)
            tk_store16(block + info->scale_at + 2 * s, random_below(1 << 16) & 0xBFFF);
        if (type == TK_MXFP4)
            block[0] = random_below(140);
    }
    return (tk_band){data, blocks * info->bytes, blocks, data};
}

/* What is unpacked must be the decoder's weights, bit for bit. */
static void expect_weights(tk_type type, const tk_band *band, const tk_unpacked_band *u,
                           size_t width)
{
    tk_format_info info = tk_format_about(tk_format_of(type));
    for (size_t r = 0; r < TK_BAND; r++) {
        float weights[TK_TILE_DEPTH];
        tk_decode(type, band->data + r * band->row_size, width, weights);
        for (size_t j = 0; j < width; j++) {
            int level = u->quads[j / 4][r][j % 4] - info.zero;
            float offset = info.has_offsets ? u->offsets[j / info.group][r] : 0;
            size_t b = j / info.group;
            float scale = tk_span_scales(u, tk_format_of(type), b - b % info.span)[r] *
                          (float)(info.span > 1 ? u->multiples[b][r][1] : 1);
            if (weights[j] != scale * (float)level - offset)
                ck_abort_msg("%s, row %zu, weight %zu", tk_type_name(type), r, j);
        }
    }
}

static void compare_unpacked(tk_type type)
{
    static tk_unpacked_band unpacked[2][TK_GEMM_BANDS];
    tk_format format = tk_format_of(type);
    size_t group = tk_type_about(type)->group, width = group * size_up_to(TK_TILE_DEPTH / group);
    size_t blocks = width / tk_format_about(format).group;
    tk_band band;
    for (size_t s = 0; s < TK_GEMM_BANDS; s++) {
        band = random_rows(type, width);
        plain.products.unpackers[type].unpack(&band, &unpacked[0][s]);
        fast.products.unpackers[type].unpack(&band, &unpacked[1][s]);
        expect_weights(type, &band, &unpacked[1][s], width);
        CHECKED(products.unpackers[type].unpack, text("%s unpack", tk_type_name(type)),
                TK_BAND * width, &band, &unpacked[1][s]);
    }
    const void *column = quantized_column(format, width);
    tk_tile_sums *a = (void *)gaussians(TK_GEMM_COLUMNS * sizeof *a / 4, 1);
    float *b = copy_of(a[0] + TK_BAND, 4 * TK_BAND);
    plain.products.gemm[format](unpacked[0], blocks,
                                (const void *[]){column, column, column, column}, a);
    fast.products.unpackers[type].gemv(&band, column, b);
    expect_same(a[0] + TK_BAND, b, 4 * TK_BAND, tk_type_name(type));
    CHECKED(products.unpackers[type].gemv, text("%s gemv", tk_type_name(type)), TK_BAND * width,
            &band, column, b);
    compare_gemm_of(format, unpacked, blocks);
}

/* Every band of rows is a copy of one ternary band, which plain GEMM multiplies for comparison. */
static void compare_tables(tk_format format, size_t rows)
{
    static tk_unpacked_band unpacked[TK_GEMM_BANDS];
    static _Alignas(64) int16_t partials[TABLE_ROWS][TK_TABLE_COLUMNS];
    size_t group = tk_format_about(format).group;
    const int8_t *levels = random_levels(TK_BAND * group, 1);
    int8_t *codes = (int8_t *)unpacked[0].quads;
    for (size_t i = 0; i < TK_BAND * group; i++)
        codes[i] = (int8_t)(levels[i] + 1);
    float *scales = guarded(4 * rows);
    tk_table_offsets *offsets = guarded(group / 16 * rows * sizeof *offsets);
    memcpy(unpacked[0].scales[0], gaussians(TK_BAND, 1), 4 * TK_BAND);
    for (size_t row = 0; row < rows; row += TK_BAND) {
        ck_assert(fast.products.tables.to_offsets(unpacked, group, offsets + row, rows));
        memcpy(scales + row, unpacked[0].scales[0], 4 * TK_BAND);
    }
    const tk_q8_block *x[TK_TABLE_COLUMNS];
    tk_tile_sums expected[TK_TABLE_COLUMNS] = {0};
    for (size_t c = 0; c < TK_TABLE_COLUMNS; c++)
        x[c] = quantized_column(format, group);
    tk_row_sums *sums = guarded(rows * sizeof *sums);
    const tk_lookup block = {rows, group, offsets, scales, partials, rows};
    for (int times = 0; times < 2; times++) {
        fast.products.tables.look_up(&block, x, sums);
        for (size_t c = 0; c < TK_TABLE_COLUMNS; c += TK_GEMM_COLUMNS)
            plain.products.gemm[format](unpacked, 1, (const void *const *)x + c, expected + c);
    }
    for (size_t row = 0; row < rows; row++)
        for (size_t c = 0; c < TK_TABLE_COLUMNS; c++)
            expect_same(&sums[row][c], &expected[c][row % TK_BAND], 4, "look_up");
    CHECKED(products.tables.look_up, name_of(format, false), rows * group * TK_TABLE_COLUMNS,
            &block, x, sums);
    codes[random_below(TK_BAND * group)] = 3;
    ck_assert(!fast.products.tables.to_offsets(unpacked, group, offsets, rows));
    CHECKED(products.tables.to_offsets, "", TK_BAND * group, unpacked, group, offsets, rows);
}

static double dot_of(const float *a, const float *b, size_t count)
{
    double sum = 0;
    for (size_t j = 0; j < count; j++)
        sum += (double)a[j] * b[j];
    return sum;
}

static void check_dot(tk_type type)
{
    size_t width = size_up_to(1100), count = test_round % 2 ? TK_DOT_COLUMNS : 1;
    tk_float_rows rows = {.count = width};
    float *weights[TK_DOT_ROWS], sums[TK_DOT_COLUMNS][TK_DOT_ROWS] = {0};
    const void *columns[] = {gaussians(width, 1), gaussians(width, 1), gaussians(width, 1)};
    for (size_t r = 0; r < TK_DOT_ROWS; r++) {
        uint8_t *bytes = guarded(tk_type_size(type, width));
        plain.codecs.encode[type](weights[r] = gaussians(width, 0.1F), width, bytes);
        plain.codecs.decode[type](rows.ahead = rows.data[r] = bytes, width, weights[r]);
    }
    fast.products.dot[type](&rows, columns, count, sums);
    for (size_t i = 0; i < count * TK_DOT_ROWS; i++)
        expect_near(sums[i / TK_DOT_ROWS][i % TK_DOT_ROWS],
                    dot_of(weights[i % TK_DOT_ROWS], columns[i / TK_DOT_ROWS], width));
    CHECKED(products.dot[type], tk_type_name(type), width * count * TK_DOT_ROWS, &rows, columns,
            count, sums);
}

static void check_panel(void)
{
    size_t depth = 4 * size_up_to(64), rows = size_up_to(TK_PANEL_ROWS),
           first = (size_t)test_round % 2, half = TK_PANEL_ROWS / 2;
    float *weights = gaussians(TK_PANEL_ROWS * depth, 0.1F),
          *data = gaussians(TK_PANEL_ROWS * depth, 1);
    tk_columns columns = {size_up_to(24)};
    for (size_t c = 0; c < columns.count; c++) {
        columns.inputs[c] = gaussians(first + depth, 1);
        columns.outputs[c] = guarded(4 * rows);
        columns.outputs[c][0] = 5;
    }
    fast.products.fill_panel(weights, depth, depth, data);
    fast.products.fill_panel(weights + half * depth, depth, depth, data + half);
    const tk_panel panel = {data, TK_PANEL_ROWS, first, depth, 0, rows, .adds = size_up_to(2) == 1};
    fast.products.multiply_panel(&panel, &columns);
    for (size_t c = 0; c < columns.count; c++)
        for (size_t r = 0; r < rows; r++)
            expect_near(
                columns.outputs[c][r],
                (panel.adds && r == 0 ? 5 : 0) +
                    dot_of(weights + r * depth, (const float *)columns.inputs[c] + first, depth));
    CHECKED(products.fill_panel, "", half * depth, weights, depth, depth, data);
    CHECKED(products.multiply_panel, "", rows * depth * columns.count, &panel, &columns);
}

static void check_bfloats(void)
{
    size_t depth = 4 * size_up_to(64), rows = size_up_to(TK_PANEL_ROWS), half = TK_PANEL_ROWS / 2;
    tk_columns columns = {size_up_to(24)};
    size_t count = 2 * depth * (TK_PANEL_ROWS + columns.count); /* the rows, then the columns */
    float *values = gaussians(count, 0.3F), *pairs = guarded(2 * count);
    float *data = guarded(4 * TK_PANEL_ROWS * depth);
    plain.codecs.encode[TK_BF16](values, count, (uint8_t *)pairs);
    plain.codecs.decode[TK_BF16]((uint8_t *)pairs, count, values);
    for (size_t c = 0; c < columns.count; c++) {
        columns.inputs[c] = pairs + (TK_PANEL_ROWS + c) * depth;
        columns.outputs[c] = guarded(4 * rows);
    }
    fast.products.fill_panel(pairs, depth, depth, data);
    fast.products.fill_panel(pairs + half * depth, depth, depth, data + half);
    const tk_panel panel = {data, TK_PANEL_ROWS, 0, depth, 0, rows};
    fast.products.multiply_bfloats(&panel, &columns);
    for (size_t c = 0; c < columns.count; c++)
        for (size_t r = 0; r < rows; r++)
            expect_near(columns.outputs[c][r],
                        dot_of(values + 2 * r * depth, values + 2 * (TK_PANEL_ROWS + c) * depth,
                               2 * depth));
    CHECKED(products.multiply_bfloats, "", 2 * rows * depth * columns.count, &panel, &columns);
}

void check_products(void)
{
    for (tk_format format = 0; format < TK_FORMAT_COUNT; format++) {
        size_t blocks = size_up_to(TK_TILE_DEPTH / tk_format_about(format).group);
        compare_rounding(format);
        for (int interleaved = 0; format < TK_STORED_FORMATS && interleaved < 2; interleaved++) {
            compare_gemv(format, interleaved, blocks);
            compare_gemm(format, interleaved, blocks);
        }
        if (fast.products.tables.look_up && tk_format_about(format).is_strided)
            compare_tables(format, TK_BAND * size_up_to(test_round < 8 ? TABLE_ROWS / TK_BAND : 4));
    }
    for (tk_type type = 0; type < TK_TYPE_COUNT; type++) {
        if (tk_type_is_float(type))
            check_dot(type);
        if (plain.products.unpackers[type].unpack)
            compare_unpacked(type);
    }
    check_panel();
    if (fast.products.multiply_bfloats)
        check_bfloats();
}
