#include "cli/summary/scores.h"

#include "cli/output/json.h"
#include "cli/output/print.h"
#include "cli/output/progress.h"

static tk_label estimate_label(tk_estimate e)
{
    return tk_label_format("%#.5g ± %#.3g", e.value, e.error);
}

size_t cli_list_figures(const tk_scores *m, bool has_reference, cli_figure figures[CLI_MAX_FIGURES])
{
    figures[0] = (cli_figure){"perplexity", estimate_label(m->perplexities[0])};
    if (!has_reference)
        return 1;
    figures[1] = (cli_figure){"reference", estimate_label(m->perplexities[1])};
    figures[2] = (cli_figure){"ratio", estimate_label(m->ratio)};
    figures[3] = (cli_figure){
        "divergence",
        tk_label_format("mean KL %.4g ± %.2g nats, 99th percentile %.3g ± %.2g, most %.3g",
                        m->divergence.value, m->divergence.error, m->divergence_p99.value,
                        m->divergence_p99.error, m->divergence_max)};
    figures[4] =
        (cli_figure){"top-1", tk_label_format("the same best guess after %.1f%% ± %.1f of tokens",
                                              100 * m->agreement.value, 100 * m->agreement.error)};
    return CLI_MAX_FIGURES;
}

void cli_print_scores(cli_app *app, const tk_scores *m, bool has_reference)
{
    cli_figure figures[CLI_MAX_FIGURES];
    for (size_t i = 0, count = cli_list_figures(m, has_reference, figures); i < count; i++)
        cli_print(app, "%-11s %s", figures[i].label, figures[i].text.text);
}

static void put_estimate(json_t *object, const char *key, tk_estimate e)
{
    cli_put_real(object, key, e.value);
    cli_put_real(object, tk_label_format("%s_error", key).text, e.error);
}

void cli_put_scores(json_t *object, const tk_scores *m, bool has_reference)
{
    cli_put_uint(object, "chunks", m->chunk_count);
    cli_put_uint(object, "scored_tokens", m->tokens);
    put_estimate(object, "perplexity", m->perplexities[0]);
    if (!has_reference)
        return;
    put_estimate(object, "reference_perplexity", m->perplexities[1]);
    put_estimate(object, "perplexity_ratio", m->ratio);
    put_estimate(object, "kl_divergence", m->divergence);
    put_estimate(object, "kl_divergence_p99", m->divergence_p99);
    cli_put_real(object, "kl_divergence_max", m->divergence_max);
    put_estimate(object, "top1_agreement", m->agreement);
}

void cli_show_running_score(const tk_scores *so_far)
{
    double divergence = so_far->divergence.value;
    cli_set_progress_text(
        tk_label_format("PPL %.4g%s", so_far->perplexities[0].value,
                        divergence > 0 ? tk_label_format(", KL %.3g", divergence).text : ""));
}
