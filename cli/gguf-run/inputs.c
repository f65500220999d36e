/* The models, texts and prompts that gguf-run's subcommands take. */
#include "cli/gguf-run/commands.h"

#include "cli/jobs/writing.h"
#include "cli/output/json.h"
#include "cli/output/print.h"
#include "core/bytes.h"
#include "core/system/system.h"
#include "core/text/textfile.h"
#include "verify/run/runnable.h"

#include <assert.h>
#include <string.h>

/* A model with a faulty rotation may be measured as runtimes would run it. A reference must be
 * sound, and so must a model whose importance matrix is gathered. */
static tk_rotation *read_rotation(cli_app *app, const tk_header *header, bool is_reference)
{
    bool must_be_sound = is_reference || strcmp(app->operands[0], "imatrix") == 0 ||
                         strcmp(app->operands[0], "sensitivity") == 0;
    return must_be_sound ? tk_rotation_read(header, app->report)
                         : tk_rotation_as_applied(header, NULL, app->report);
}

tk_header *cli_merged_header(cli_app *app, const tk_model *model)
{
    const tk_plan *plan = cli_plan_merged(app, model, &(cli_adapter *){NULL});
    return plan ? tk_plan_header(plan, app->report) : NULL;
}

bool cli_with_models(cli_app *app, const char *reference, cli_job *job)
{
    size_t tested = strcmp(app->operands[0], "score") == 0 ? app->operand_count - 1 : 1;
    assert(tested < TK_MAX_MODELS);
    cli_models m = {.count = tested + (reference != NULL),
                    .precision =
                        cli_has(app, FLAG_PRECISE) ? TK_PRECISION_FLOAT : TK_PRECISION_FAST};

    tk_header *merged = NULL;
    bool ok = true;
    cli_put_text(app->json, "file", tested == 1 ? app->operands[1] : NULL);
    cli_put_text(app->json, "reference", cli_value(app, FLAG_AGAINST));
    for (size_t i = 0; ok && i < m.count; i++) {
        ok = (m.models[i] = cli_open(app, i < tested ? app->operands[1 + i] : reference)) &&
             (m.networks[i] = tk_network_of(m.models[i], app->report));
        if (ok && i == 0 && cli_has(app, FLAG_LORA)) {
            tk_network_free(m.networks[i]);
            merged = cli_merged_header(app, m.models[i]);
            m.networks[i] = merged ? tk_plan_network(app->plan, merged, NULL, app->report) : NULL;
            ok = m.networks[i] != NULL;
        }
        ok = ok && (m.networks[i]->rotation =
                        read_rotation(app, m.networks[i]->model.header, i == tested));
    }
    for (size_t i = 0, last = m.count - 1; ok && i < last; i++)
        ok = (merged || !reference || cli_require_distinct(app, m.models[i], m.models[last])) &&
             tk_require_same_vocabulary(m.networks[i], m.networks[last], app->report);
    ok = ok && job(app, &m);
    for (size_t i = 0; i < TK_MAX_MODELS; i++)
        tk_network_free(m.networks[i]);
    tk_header_free(merged);
    return ok;
}

bool cli_check_unchanged(cli_app *app)
{
    const tk_model *const *models = app->models.data;
    for (size_t i = 0; i < app->models.size / sizeof(tk_model *); i++)
        if (!tk_model_check_unchanged(models[i], app->report))
            return false;
    return true;
}

tk_batch_job cli_batch_job_of(const cli_models *models)
{
    tk_batch_job job = {.count = models->count, .precision = models->precision};
    for (size_t i = 0; i < models->count; i++)
        job.networks[i] = models->networks[i];
    return job;
}

bool cli_read_batch_job(cli_app *app, const cli_models *models, tk_batch_job *job)
{
    uint64_t length = TK_USUAL_CONTEXT, most = UINT32_MAX;
    const char *path = cli_value(app, FLAG_TEXT), *text;
    size_t size;
    *job = cli_batch_job_of(models);
    if (!path)
        return cli_misuse(app, "%s needs a text. Give --text FILE.", app->operands[0]);
    if (!cli_uint(app, FLAG_CONTEXT, TK_SHORTEST_CHUNK, TK_MAX_CONTEXT, &length) ||
        !cli_uint(app, FLAG_CHUNKS, 1, UINT32_MAX, &most) ||
        !cli_size(app, FLAG_MEMORY, &job->memory) ||
        !(text = tk_read_text(&app->arena, path, &size, app->report)) ||
        !tk_cut_text(models->networks[0], text, size, length, most, &job->chunks, &app->arena,
                     app->report))
        return false;
    if (cli_has(app, FLAG_CHUNKS) && job->chunks.count < most)
        tk_warning(app->report, "run.few_chunks", tk_nowhere(),
                   "The text has only %zu chunk%s, and all were used. Give a longer text for more.",
                   job->chunks.count, tk_plural(job->chunks.count));
    cli_put_uint(app->json, "context", length);
    return true;
}

bool cli_require_prompt(cli_app *app)
{
    static const cli_flag forms[] = {FLAG_PROMPT, FLAG_TOKENS, FLAG_CHAT, FLAG_MESSAGES};
    bool has_one = false;
    for (size_t i = 0; i < TK_COUNT(forms); i++) {
        for (size_t other = 0; other < i; other++)
            if (!cli_exclusive(app, forms[other], forms[i]))
                return false;
        has_one |= cli_has(app, forms[i]);
    }
    return has_one || cli_misuse(app,
                                 "%s needs a prompt. Give --prompt TEXT, --chat TEXT, --messages "
                                 "FILE or --tokens IDS.",
                                 app->operands[0]);
}

bool cli_read_prompt(cli_app *app, const tk_network *network, const tk_vocabulary *vocabulary,
                     size_t most, tk_chunks *prompt)
{
    const char *text = cli_value(app, FLAG_PROMPT);
    size_t size = text ? strlen(text) : 0;
    tk_text_kind kind = cli_has_chat(app) ? TK_TEXT_CHAT : TK_TEXT_PROMPT;
    if (kind == TK_TEXT_CHAT && !(text = cli_render_chat(app, network->model.header, &size)))
        return false;
    assert(vocabulary || !text);
    *prompt = (tk_chunks){.count = 1};
    if (text ? !tk_tokenize_for(network, vocabulary, text, size, kind, prompt, &app->arena,
                                app->report)
             : !cli_tokens(app, FLAG_TOKENS, &prompt->ids, &prompt->length) ||
                   !tk_check_ids(network, prompt->ids, prompt->length, app->report))
        return false;
    cli_put_ids(app->json, "tokens", prompt->ids, prompt->length);
    return (prompt->length > 0 && prompt->length <= most) ||
           TK_FAIL(app->report, "usage.tokens", tk_nowhere(),
                   "The prompt has %zu tokens. Give from 1 to %zu.", prompt->length, most);
}

void cli_describe_chunks(cli_app *app, tk_chunks chunks)
{
    double seconds = tk_seconds() - app->started;
    cli_put_real(app->json, "seconds", seconds);
    cli_field(app, "text", "%zu chunk%s of %zu tokens", chunks.count, tk_plural(chunks.count),
              chunks.length);
    cli_field(app, "time", "%.2f s, %.0f tokens a second", seconds,
              (double)(chunks.count * chunks.length) / seconds);
}
