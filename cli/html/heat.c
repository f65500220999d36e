/* Heat maps: a row for each kind of matrix, and a column for each layer. A map is a function from a
 * tensor to one figure. One pass finds the range of the figures, and a second draws the cells. */
#include "cli/html/html.h"

#include "core/bytes.h"
#include "model/names.h"

#include <inttypes.h>
#include <math.h>

/* The ends of the scale of errors: below the rounding of F16, and unrelated weights. */
#define LEAST_ERROR 1e-4
#define MOST_ERROR 1.0

enum { MAX_COLUMNS = 256, AXIS_MARKS = 16, LEGEND_STEPS = 8 };

/* What is known of one tensor. */
typedef struct facts {
    const tk_tensor *tensor;
    const tk_stats *stats; /* or NULL */
    double error;          /* or NaN */
} facts;

typedef struct map {
    const char *title, *meaning;
    double (*figure)(facts t); /* or NaN */
    bool is_share;    /* a percentage on a linear scale; other figures get a logarithmic one */
    bool is_fallback; /* drawn only for a model with no low-bit tensor */
    bool is_error;    /* on one scale in every page, and with no colour for 0 */
} map;

typedef struct drawing {
    cli_page *page;
    const map *map;
    const cli_map_data *data;
    double low, high;
    uint64_t columns;
} drawing;

static double zero_share(facts t)
{
    bool known = t.stats && tk_type_is_low_bit(t.tensor->type);
    return known ? (double)t.stats->levels[1] / (double)t.tensor->count : NAN;
}

static double largest_scale(facts t)
{
    return t.stats && t.stats->has_scales ? fmaxf(-t.stats->scale_min, t.stats->scale_max) : NAN;
}

static double low_bit_scale(facts t)
{
    return tk_type_is_low_bit(t.tensor->type) ? largest_scale(t) : NAN;
}

static double magnitude(facts t)
{
    bool known = t.stats && t.stats->has_values && !t.stats->has_scales;
    return known && tk_tensor_is_quantizable(t.tensor)
               ? sqrt(t.stats->squares / (double)t.tensor->count)
               : NAN;
}

static double relative_error(facts t)
{
    return t.error;
}

static const map maps[] = {
    {"Error", "relative to", relative_error, .is_error = true},
    {"Zero share", "of the weights; trained ternary models have about a third", zero_share, true},
    {"Scale", "the largest of any group", low_bit_scale},
    {"Scale", "the largest of any group", largest_scale, .is_fallback = true},
    {"Magnitude", "root mean square of the float matrices", magnitude, .is_fallback = true},
};

/* The tensor's figure, and its column: 0 if it is in no layer. NaN if it has no cell. */
static double cell_of(const drawing *d, size_t index, uint64_t *column)
{
    const tk_tensor *tensor = &d->page->model->header->tensors[index];
    *column = 0;
    tk_name_in_layer(tensor->name, column);
    if (*column >= MAX_COLUMNS || tensor->rank < 2 || tensor->count == 0)
        return NAN;
    return d->map->figure((facts){tensor, d->data->stats ? &d->data->stats[index] : NULL,
                                  d->data->errors ? d->data->errors[index] : NAN});
}

/* From dark blue through green to yellow, evenly lighter, so that it reads without colour too. */
static tk_label colour(double place)
{
    static const double stops[][3] = {
        {38, 32, 98}, {44, 96, 150}, {36, 156, 140}, {132, 204, 92}, {250, 230, 70}};
    const size_t spans = TK_COUNT(stops) - 1;
    double along = fmin(fmax(place, 0), 1) * (double)spans;
    size_t stop = tk_min((size_t)along, spans - 1);
    unsigned rgb = 0;
    for (size_t c = 0; c < 3; c++)
        rgb = rgb << 8 | (unsigned)(stops[stop][c] +
                                    (stops[stop + 1][c] - stops[stop][c]) * (along - (double)stop));
    return tk_label_format("#%06x", rgb);
}

/* Where a figure lies on the colour scale, from 0 to 1. */
static double place_of(const drawing *d, double figure)
{
    if (figure <= d->low || figure >= d->high)
        return figure > d->low;
    return d->map->is_share ? (figure - d->low) / (d->high - d->low)
                            : log(figure / d->low) / log(d->high / d->low);
}

static tk_label figure_label(const drawing *d, double figure)
{
    return d->map->is_share ? tk_label_format("%.2f%%", 100 * figure)
                            : tk_label_format("%.3g", figure);
}

/* Finds the range and the width, and says whether there is any cell. */
static bool measure(drawing *d)
{
    d->low = INFINITY;
    for (size_t i = 0; i < d->page->model->header->tensor_count; i++) {
        uint64_t column;
        double figure = cell_of(d, i, &column);
        if (isnan(figure))
            continue;
        d->columns = tk_max(d->columns, column + 1);
        if (isfinite(figure) && (figure > 0 || d->map->is_share)) {
            d->low = fmin(d->low, figure);
            d->high = fmax(d->high, figure);
        }
    }
    d->low = d->map->is_error ? LEAST_ERROR : fmin(d->low, d->high);
    d->high = d->map->is_error ? MOST_ERROR : d->high;
    return d->columns > 0;
}

static void draw_row(const drawing *d, const cli_kind *kind)
{
    cli_page *page = d->page;
    const tk_header *header = page->model->header;
    size_t cells = 0;
    for (size_t i = 0; i < header->tensor_count; i++) {
        uint64_t column;
        double figure = cell_of(d, i, &column);
        if (isnan(figure) || page->kinds + cli_page_kind_of(page, &header->tensors[i]) != kind)
            continue;
        bool is_exact = d->map->is_error && figure == 0;
        if (cells++ == 0) {
            cli_markup(page, "<b>");
            cli_page_kind(page, kind);
            cli_markup(page, "</b><div class=cells>");
        }
        cli_markup(page, "<i style=\"grid-column:%" PRIu64 "%s;background:%s\" title=\"",
                   column + 1, kind->in_layers ? "" : "/-1",
                   is_exact ? "var(--rule)" : colour(place_of(d, figure)).text);
        cli_page_text(page, header->tensors[i].name);
        cli_markup(page, ": %s\"></i>", is_exact ? "exact" : figure_label(d, figure).text);
    }
    if (cells > 0)
        cli_markup(page, "</div>\n");
}

static void draw(const drawing *d)
{
    cli_page *page = d->page;
    cli_markup(page, "<section><h2>%s <small>%s", d->map->title, d->map->meaning);
    if (d->map->is_error) {
        cli_markup(page, " ");
        cli_page_text(page, cli_value(page->app, FLAG_AGAINST));
    }
    cli_markup(page, "</small><span class=legend>%s%s",
               d->map->is_error ? "exact<i style=\"width:1.5em;background:var(--rule)\"></i>" : "",
               figure_label(d, d->low).text);
    cli_markup(page, "<i style=\"background:linear-gradient(90deg");
    for (int step = 0; step <= LEGEND_STEPS; step++)
        cli_markup(page, ",%s", colour(d->high > d->low ? (double)step / LEGEND_STEPS : 0).text);
    cli_markup(page, ")\"></i>%s</span></h2>\n<div class=map style=\"--columns:%" PRIu64 "\">\n",
               figure_label(d, d->high).text, d->columns);
    for (int in_layers = 0; in_layers < 2; in_layers++)
        for (size_t k = 0; k < page->kind_count; k++)
            if (page->kinds[k].in_layers == in_layers)
                draw_row(d, &page->kinds[k]);
    cli_markup(page, "<small>block</small><div class=cells>");
    for (uint64_t c = 0; c < d->columns; c += tk_divide_up(d->columns, AXIS_MARKS))
        cli_markup(page, "<small style=\"grid-column:%" PRIu64 "\">%" PRIu64 "</small>", c + 1, c);
    cli_markup(page, "</div></div></section>\n");
}

void cli_page_heat_maps(cli_page *page, const cli_map_data *data)
{
    bool has_low_bit = false;
    for (size_t i = 0; i < page->model->header->tensor_count; i++)
        has_low_bit |= tk_type_is_low_bit(page->model->header->tensors[i].type);
    for (const map *m = maps; m < maps + TK_COUNT(maps); m++) {
        drawing d = {page, m, data};
        if (!(m->is_fallback && has_low_bit) && measure(&d))
            draw(&d);
    }
}
