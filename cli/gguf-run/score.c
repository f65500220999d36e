/* gguf-run score: perplexity and KL divergence on a text, with optional limits on them. */
#include "cli/gguf-run/commands.h"

#include "cli/output/json.h"
#include "cli/output/print.h"
#include "cli/summary/scores.h"

typedef struct gate {
    cli_flag flag;
    const char *code, *figure;
    double limit;
} gate;

/* `path` is NULL if there is only one model. */
static void judge(cli_app *app, const gate *g, const char *path, tk_estimate e)
{
    if (e.value > g->limit)
        tk_error(
            app->report, g->code, tk_nowhere(),
            "%s%s%s is %.4g ± %.2g, over the %g of --%s. Choose a wider type, or raise the limit.",
            g->figure, path ? " of " : "", path ? path : "", e.value, e.error, g->limit,
            cli_flag_name(app, g->flag));
}

static void put_figures(json_t *json, const tk_scores *m, bool has_reference)
{
    cli_put_scores(json, m, has_reference);
    json_t *list = cli_put_array(json, "by_chunk");
    for (const tk_chunk_score *c = m->chunks; list && c < m->chunks + m->chunk_count; c++) {
        json_t *item = cli_append_object(list);
        cli_put_real(item, "perplexity", exp(c->nll[0]));
        if (has_reference) {
            cli_put_real(item, "reference_perplexity", exp(c->nll[1]));
            cli_put_real(item, "kl_divergence", c->divergence);
        }
    }
}

static void describe_models(cli_app *app, const cli_models *models, const tk_scores *scores)
{
    cli_table table = {{"model", ">size", ">perplexity", ">ratio", ">KL divergence", ">top-1"}};
    json_t *list = cli_put_array(app->json, "models");
    for (size_t i = 0; i + 1 < models->count; i++) {
        const tk_scores *m = &scores[i];
        json_t *entry = cli_append_object(list);
        cli_put_text(entry, "file", app->operands[1 + i]);
        cli_put_uint(entry, "bytes", tk_model_size(models->models[i]));
        put_figures(entry, m, true);
        cli_cell(app, &table, "%s", app->operands[1 + i]);
        cli_cell(app, &table, "%s", tk_size_label(tk_model_size(models->models[i])).text);
        cli_cell(app, &table, "%#.5g ± %#.3g", m->perplexities[0].value, m->perplexities[0].error);
        cli_cell(app, &table, "%.4f ± %.4f", m->ratio.value, m->ratio.error);
        cli_cell(app, &table, "%.4g ± %.2g", m->divergence.value, m->divergence.error);
        cli_cell(app, &table, "%.1f%% ± %.1f", 100 * m->agreement.value, 100 * m->agreement.error);
    }
    cli_print_table(app, &table);
    cli_print(app, "%s", "");
}

static void print_contrast(cli_app *app, const char *better, const char *worse, tk_contrast c)
{
    if (isnan(c.excess.error))
        cli_print(app, "%s and %s cannot be compared on so short a text", better, worse);
    else
        cli_print(app,
                  c.is_real ? "%s is really better than %s: its KL is lower by %.2g ± %.2g"
                            : "%s and %s cannot be told apart on this text: their KL differs by "
                              "%.2g ± %.2g",
                  better, worse, c.excess.value, c.excess.error);
}

/* JSON has every pair, and the text each model with the next worse one. */
static void compare_models(cli_app *app, const tk_scores *scores, size_t count)
{
    size_t order[TK_MAX_MODELS];
    for (size_t i = 0; i < count; i++) {
        size_t at = i;
        for (; at > 0 && scores[order[at - 1]].divergence.value > scores[i].divergence.value; at--)
            order[at] = order[at - 1];
        order[at] = i;
    }
    json_t *list = cli_put_array(app->json, "comparisons");
    for (size_t i = 0; i < count; i++) {
        for (size_t j = i + 1; j < count; j++) {
            const char *better = app->operands[1 + order[i]], *worse = app->operands[1 + order[j]];
            tk_contrast c = tk_contrast_of(&scores[order[j]], &scores[order[i]]);
            json_t *entry = cli_append_object(list);
            cli_put_text(entry, "better", better);
            cli_put_text(entry, "worse", worse);
            cli_put_real(entry, "kl_difference", c.excess.value);
            cli_put_real(entry, "kl_difference_error", c.excess.error);
            cli_put_bool(entry, "differ", c.is_real);
            if (j == i + 1)
                print_contrast(app, better, worse, c);
        }
    }
}

static bool score(cli_app *app, const cli_models *models)
{
    gate kl = {FLAG_MAX_KL, "score.divergence", "The mean KL divergence", INFINITY};
    gate ratio = {FLAG_MAX_RATIO, "score.ratio", "The ratio of perplexities", INFINITY};
    tk_scoring options = {.on_progress = cli_show_running_score};
    tk_scores scores[TK_MAX_MODELS];
    size_t count = app->operand_count - 1;
    bool has_reference = models->count > 1;
    if (!cli_real(app, kl.flag, 0, 1e6, &kl.limit) ||
        !cli_real(app, ratio.flag, 0, 1e6, &ratio.limit) || !cli_check_html(app) ||
        !cli_read_batch_job(app, models, &options.job) ||
        !tk_score(&options, scores, &app->arena, &app->work, app->report) ||
        !cli_check_unchanged(app))
        return false;
    if (count == 1) {
        cli_print_scores(app, scores, has_reference);
        put_figures(app->json, scores, has_reference);
    } else {
        describe_models(app, models, scores);
        compare_models(app, scores, count);
    }
    cli_describe_chunks(app, options.job.chunks);
    for (size_t i = 0; i < count; i++) {
        judge(app, &kl, count > 1 ? app->operands[1 + i] : NULL, scores[i].divergence);
        judge(app, &ratio, count > 1 ? app->operands[1 + i] : NULL, scores[i].ratio);
    }
    app->has_unjudged_score = !cli_has(app, kl.flag) && !cli_has(app, ratio.flag);
    const cli_plot plot = {scores, options.job.chunks.length, cli_value(app, FLAG_TEXT),
                           cli_value(app, FLAG_AGAINST)};
    return cli_write_page(app, models->models[0], cli_page_plot, &plot);
}

bool cli_score(cli_app *app)
{
    size_t count = app->operand_count - 1;
    if (count >= TK_MAX_MODELS)
        return cli_misuse(app, "score takes at most %d models. Score them in several runs.",
                          TK_MAX_MODELS - 1);
    if (cli_has(app, FLAG_CHOICES))
        return cli_score_choices(app);
    if (count > 1 && !cli_has(app, FLAG_AGAINST))
        return cli_misuse(
            app,
            "Several models are compared by how far each is from a reference. Give --against REF.");
    return (count == 1 ||
            cli_forbid(app, CLI_FLAGS(FLAG_LORA, FLAG_HTML), "a score of several models")) &&
           cli_requires(app, FLAG_MAX_KL, FLAG_AGAINST) &&
           cli_requires(app, FLAG_MAX_RATIO, FLAG_AGAINST) &&
           cli_with_models(app, cli_value(app, FLAG_AGAINST), score);
}
