/* gguf-run score: perplexity and KL divergence on a text, with optional limits on them. */
#include "cli/gguf-run/commands.h"

#include "cli/output/json.h"
#include "cli/summary/scores.h"

typedef struct gate {
    cli_flag flag;
    const char *code, *figure;
    double limit;
} gate;

static void judge(cli_app *app, const gate *g, tk_estimate e)
{
    if (e.value > g->limit)
        tk_error(app->report, g->code, tk_nowhere(),
                 "%s is %.4g ± %.2g, over the %g of --%s. Choose a wider type, or raise the limit.",
                 g->figure, e.value, e.error, g->limit, cli_flag_name(app, g->flag));
}

static void put_chunks(cli_app *app, const tk_scores *m, bool has_reference)
{
    json_t *list = cli_put_array(app->json, "by_chunk");
    for (const tk_chunk_score *c = m->chunks; list && c < m->chunks + m->chunk_count; c++) {
        json_t *item = cli_append_object(list);
        cli_put_real(item, "perplexity", exp(c->nll[0]));
        if (has_reference) {
            cli_put_real(item, "reference_perplexity", exp(c->nll[1]));
            cli_put_real(item, "kl_divergence", c->divergence);
        }
    }
}

static bool score(cli_app *app, const cli_models *models)
{
    gate kl = {FLAG_MAX_KL, "score.divergence", "The mean KL divergence", INFINITY};
    gate ratio = {FLAG_MAX_RATIO, "score.ratio", "The ratio of perplexities", INFINITY};
    tk_scoring options = {.on_progress = cli_show_running_score};
    tk_scores m;
    bool has_reference = models->count > 1;
    if (!cli_real(app, kl.flag, 0, 1e6, &kl.limit) ||
        !cli_real(app, ratio.flag, 0, 1e6, &ratio.limit) || !cli_check_html(app) ||
        !cli_read_batch_job(app, models, &options.job) ||
        !tk_score(&options, &m, &app->arena, &app->work, app->report) || !cli_check_unchanged(app))
        return false;
    cli_print_scores(app, &m, has_reference);
    cli_describe_chunks(app, options.job.chunks);
    cli_put_scores(app->json, &m, has_reference);
    put_chunks(app, &m, has_reference);
    judge(app, &kl, m.divergence);
    judge(app, &ratio, m.ratio);
    app->has_unjudged_score = !cli_has(app, kl.flag) && !cli_has(app, ratio.flag);
    const cli_plot plot = {&m, options.job.chunks.length, cli_value(app, FLAG_TEXT),
                           cli_value(app, FLAG_AGAINST)};
    return cli_write_page(app, models->models[0], cli_page_plot, &plot);
}

bool cli_score(cli_app *app)
{
    return cli_requires(app, FLAG_MAX_KL, FLAG_AGAINST) &&
           cli_requires(app, FLAG_MAX_RATIO, FLAG_AGAINST) &&
           cli_with_models(app, cli_value(app, FLAG_AGAINST), score);
}
