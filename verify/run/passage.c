#include "verify/run/passage.h"

#include "core/bytes.h"
#include "verify/run/prompt.h"

/* In bits per byte. docs/run.md has the measurements. */
#define DOUBTFUL_FROM 1.5
#define NONSENSE_FROM 2.2

const char tk_passage[] =
    "Every morning the baker opens his shop before the sun comes up. He mixes flour, water and "
    "salt, and then he waits for the dough to rise. When the bread is ready, he takes it out of "
    "the oven and puts it on the table to cool. Soon the first customers of the day walk in "
    "through the";

tk_verdict tk_verdict_of(double bits_per_byte)
{
    return bits_per_byte < DOUBTFUL_FROM   ? TK_VERDICT_SENSE
           : bits_per_byte < NONSENSE_FROM ? TK_VERDICT_DOUBTFUL
                                           : TK_VERDICT_NONSENSE;
}

static bool score_tokens(tk_subject subject, const tk_vocabulary *vocabulary, tk_chunks text,
                         tk_passage_score *score, tk_arena *arena, tk_work *work, tk_report *report)
{
    const tk_prompt prompt = {text.ids, text.length, TK_PRECISION_FAST};
    tk_scores scores;
    if (!tk_score(&subject, 1, &prompt, &scores, arena, "scoring", work, report))
        return false;
    double nats = scores.is_finite ? scores.surprisal : INFINITY;
    size_t bytes = tk_max(tk_scored_bytes(vocabulary, text.ids + 1, prompt.count - 1), 1);
    *score = (tk_passage_score){tk_verdict_of(nats / M_LN2 / (double)bytes),
                                exp(nats / (double)(prompt.count - 1))};
    return true;
}

bool tk_score_passage(tk_subject subject, tk_passage_score *score, tk_work *work, tk_report *report)
{
    tk_arena arena = {0};
    tk_chunks text;
    tk_report *quiet = tk_report_quiet(report);
    tk_vocabulary *vocabulary = tk_vocabulary_read(subject.network->model.header, quiet);
    bool is_spelt = vocabulary && tk_choose_tokens(subject.network, vocabulary,
                                                   &(tk_run_options){0}, &text, &arena, quiet);
    bool ok = is_spelt && text.length > 1
                  ? score_tokens(subject, vocabulary, text, score, &arena, work, report)
                  : !tk_report_blames_environment(report);
    tk_vocabulary_free(vocabulary);
    tk_arena_free(&arena);
    return ok;
}
