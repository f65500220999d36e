#include "verify/run/passage.h"

#include "core/bytes.h"

/* In bits per byte. docs/run.md has the measurements. */
#define DOUBTFUL_FROM 1.5
#define NONSENSE_FROM 2.2

const char tk_passage[] =
    "Every morning the baker opens his shop before the sun comes up. He mixes flour, water and "
    "salt, and then he waits for the dough to rise. When the bread is ready, he takes it out of "
    "the oven and puts it on the table to cool. Soon the first customers of the day walk in "
    "through the";

bool tk_tokenize_passage(const tk_network *network, const tk_vocabulary *vocabulary,
                         tk_chunks *chunk, tk_arena *arena, tk_report *report)
{
    uint64_t context = network->model.context; /* 0 if the model names none */
    bool ok = tk_tokenize_for(network, vocabulary, tk_passage, strlen(tk_passage), TK_TEXT_PLAIN,
                              chunk, arena, report);
    chunk->length = context ? tk_min(chunk->length, tk_max(context, 2)) : chunk->length;
    return ok;
}

double tk_bits_per_byte(const tk_vocabulary *vocabulary, const uint32_t *ids, size_t count,
                        double perplexity)
{
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += strlen(tk_detokenize(vocabulary, &ids[i], 1).text);
    return log2(perplexity) * (double)count / (double)tk_max(bytes, 1);
}

tk_verdict tk_verdict_of(double bits_per_byte)
{
    return bits_per_byte < DOUBTFUL_FROM   ? TK_VERDICT_SENSE
           : bits_per_byte < NONSENSE_FROM ? TK_VERDICT_DOUBTFUL
                                           : TK_VERDICT_NONSENSE;
}

bool tk_score_passage(const tk_network *const *networks, size_t count,
                      const tk_vocabulary *vocabulary, tk_passage_score *results, tk_work *work,
                      tk_report *report)
{
    tk_arena arena = {0};
    tk_scoring scoring = {
        {{networks[0], networks[count - 1]}, count}, .scores_all = true, .allows_nan = true};
    tk_chunks *text = &scoring.job.chunks;
    tk_scores scores;
    bool is_spelt =
        tk_tokenize_passage(networks[0], vocabulary, text, &arena, tk_report_quiet(report)) &&
        text->length > 1;
    bool ok = is_spelt ? tk_score(&scoring, &scores, &arena, work, report)
                       : !tk_report_blames_environment(report);
    for (size_t i = 0; is_spelt && ok && i < count; i++) {
        double perplexity = scores.is_finite[i] ? scores.perplexities[i].value : INFINITY;
        results[i] = (tk_passage_score){
            tk_verdict_of(tk_bits_per_byte(vocabulary, text->ids + 1, scores.tokens, perplexity)),
            perplexity, i == 0 ? scores.divergence.value : 0};
    }
    tk_arena_free(&arena);
    return ok;
}

tk_label tk_perplexity_label(double perplexity)
{
    return perplexity < 1e9 ? tk_label_format("%.*f", perplexity < 1000 ? 2 : 0, perplexity)
                            : tk_label_format("%.2g", perplexity);
}
