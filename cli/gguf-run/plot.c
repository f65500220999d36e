/* The page of score --html: the figures, and how they settle as the chunks add up. */
#include "cli/gguf-run/commands.h"

#include "cli/summary/scores.h"
#include "core/system/system.h"

enum { WIDTH = 900, HEIGHT = 230, LEFT = 60, RIGHT = 12, TOP = 10, BOTTOM = 26, TICKS = 4 };
enum { DIVERGENCE = TK_PAIR }; /* the series that follows the models' perplexities */

typedef struct chart {
    const tk_scores *m;
    size_t first, end; /* its series */
    double high;
} chart;

static double term_of(const chart *c, size_t series, size_t chunk)
{
    const tk_chunk_score *score = &c->m->chunks[chunk];
    return series == DIVERGENCE ? score->divergence : score->nll[series];
}

static double figure_of(size_t series, double mean)
{
    return series == DIVERGENCE ? mean : exp(mean);
}

static double x_of(const chart *c, size_t chunk)
{
    return LEFT + ((double)chunk + 0.5) / (double)c->m->chunk_count * (WIDTH - LEFT - RIGHT);
}

static double y_of(const chart *c, double figure)
{
    return TOP + (1 - figure / c->high) * (HEIGHT - TOP - BOTTOM);
}

/* The smallest of 1, 2 or 5 times a power of ten that is at least `least`. */
static double round_step(double least)
{
    double unit = pow(10, floor(log10(least)));
    return unit * (least <= unit ? 1 : least <= 2 * unit ? 2 : least <= 5 * unit ? 5 : 10);
}

static void draw_axes(cli_page *page, chart *c)
{
    for (size_t series = c->first; series < c->end; series++)
        for (size_t chunk = 0; chunk < c->m->chunk_count; chunk++)
            c->high = fmin(fmax(c->high, figure_of(series, term_of(c, series, chunk))), 1e300);
    double step = round_step(fmax(c->high, 1e-9) / TICKS);
    int ticks = (int)fmax(ceil(c->high / step), 1);
    c->high = ticks * step;
    for (int i = 0; i <= ticks; i++)
        cli_markup(page,
                   "<path d=\"M%d %.1fH%d\" stroke=var(--rule) /><text x=%d y=%.1f "
                   "text-anchor=end>%g</text>\n",
                   LEFT, y_of(c, i * step), WIDTH - RIGHT, LEFT - 6, y_of(c, i * step) + 4,
                   i * step);
    size_t stride = (size_t)round_step(fmax((double)c->m->chunk_count / 10, 1));
    for (size_t chunk = stride; chunk <= c->m->chunk_count; chunk += stride)
        cli_markup(page, "<text x=%.1f y=%d text-anchor=middle>%zu</text>\n", x_of(c, chunk - 1),
                   HEIGHT - 8, chunk);
}

static void draw_series(cli_page *page, const chart *c, size_t series)
{
    const char *colour = series == 1 ? "var(--warning)" : "var(--bar)";
    for (size_t chunk = 0; chunk < c->m->chunk_count; chunk++) {
        double figure = figure_of(series, term_of(c, series, chunk));
        cli_markup(page,
                   "<circle cx=%.1f cy=%.1f r=3 opacity=.4 fill=%s><title>chunk %zu: "
                   "%.4g</title></circle>\n",
                   x_of(c, chunk), y_of(c, figure), colour, chunk + 1, figure);
    }
    cli_markup(page, "<polyline fill=none stroke-width=2 stroke=%s points=\"", colour);
    double sum = 0;
    for (size_t chunk = 0; chunk < c->m->chunk_count; chunk++) {
        sum += term_of(c, series, chunk);
        cli_markup(page, "%.1f,%.1f ", x_of(c, chunk),
                   y_of(c, figure_of(series, sum / (double)(chunk + 1))));
    }
    cli_markup(page, "\"/>\n");
}

static void draw_chart(cli_page *page, const char *title, chart c)
{
    cli_markup(
        page,
        "<section><h2>%s<small class=legend>%sa dot for each chunk, and a line for all so "
        "far</small></h2>\n"
        "<svg viewBox=\"0 0 %d %d\" role=img aria-label=\"%s\" font-size=12 fill=var(--soft)>\n",
        title,
        c.end - c.first > 1 ? "<b class=note>model</b> and <b class=warning>reference</b>: " : "",
        WIDTH, HEIGHT, title);
    draw_axes(page, &c);
    for (size_t series = c.end; series-- > c.first;)
        draw_series(page, &c, series);
    cli_markup(page, "</svg></section>\n");
}

void cli_page_plot(cli_page *page, const void *context)
{
    const cli_plot *plot = context;
    const tk_scores *m = plot->measurement;
    cli_figure figures[CLI_MAX_FIGURES];
    cli_markup(page, "<section><dl>\n<dt>text<dd>");
    cli_page_text(page, tk_path_name(plot->text));
    cli_markup(page, ", %zu chunk%s of %zu tokens\n", m->chunk_count, tk_plural(m->chunk_count),
               plot->length);
    if (plot->reference) {
        cli_markup(page, "<dt>against<dd>");
        cli_page_text(page, plot->reference);
    }
    for (size_t i = 0, count = cli_list_figures(m, plot->reference, figures); i < count; i++)
        cli_markup(page, "\n<dt>%s<dd>%s", figures[i].label, figures[i].text.text);
    cli_markup(page, "\n</dl></section>\n");
    cli_page_findings(page);
    draw_chart(page, "Perplexity", (chart){m, 0, plot->reference ? 2 : 1});
    if (plot->reference)
        draw_chart(page, "KL divergence, in nats", (chart){m, DIVERGENCE, DIVERGENCE + 1});
}
