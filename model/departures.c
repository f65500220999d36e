#include "model/departures.h"

#include "core/bytes.h"
#include "model/family.h"
#include "model/names.h"
#include "model/rope.h"

#include <inttypes.h>
#include <math.h>

enum { MOST_PAIRS = 1 << 16 };

#define NOTICEABLE_ANGLE 0.1

static void check_window(const tk_hyperparameters *m, tk_report *report)
{
    uint64_t window = tk_layer_of(m, 0).attention.window;
    if (window > 0 && window < m->context &&
        tk_architecture_can(m->architecture, TK_WINDOW_IS_IGNORED))
        tk_warning(report, "model.window_ignored",
                   tk_at_key(tk_parameter_key(m->header, TK_PARAMETER_WINDOW).text),
                   "The model attends to a sliding window of %" PRIu64
                   " tokens, and llama.cpp and Ollama attend to all. They agree with it only on "
                   "texts up to that length." TK_CURE "Give them a context of at most %" PRIu64 ".",
                   window, window);
}

static void check_ramp(const tk_hyperparameters *m, tk_report *report)
{
    tk_rope rounded = m->rope;
    rounded.rounds_ramp = true;
    double gap = 0;
    for (uint64_t pair = 0; pair < tk_min(m->rope.size / 2, MOST_PAIRS); pair++)
        gap =
            fmax(gap, fabs(tk_rope_frequency(&m->rope, pair) - tk_rope_frequency(&rounded, pair)));
    if (gap * (double)m->context > NOTICEABLE_ANGLE)
        tk_warning(report, "model.ramp_rounded",
                   tk_at_key(tk_parameter_key(m->header, TK_PARAMETER_ROPE_ROUNDS_RAMP).text),
                   "The model's YaRN has truncate: false, and llama.cpp rounds its ramp all the "
                   "same, as for any "
                   "file of this model. RoPE's angles drift apart, by %g radians in a text of %.0f "
                   "tokens." TK_CURE "Expect other probabilities there than in gguf-run and "
                   "transformers, from that length on.",
                   NOTICEABLE_ANGLE, ceil(NOTICEABLE_ANGLE / gap));
}

static void check_long_rope(const tk_hyperparameters *m, tk_report *report)
{
    if (m->is_known && tk_header_tensor(m->header, TK_LONG_ROPE_FACTORS) &&
        m->rope.context < m->context)
        tk_note(
            report, "model.long_rope",
            tk_at_key(tk_parameter_key(m->header, TK_PARAMETER_ROPE_CONTEXT).text),
            "The model stretches RoPE only for a text of over %" PRIu64
            " tokens. llama.cpp goes by the size of its "
            "context instead, so on shorter texts it agrees only with a context of at most that.",
            m->rope.context);
}

void tk_report_departures(const tk_hyperparameters *model, tk_report *report)
{
    check_window(model, report);
    check_ramp(model, report);
    check_long_rope(model, report);
}
