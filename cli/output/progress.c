#include "cli/output/progress.h"

#include "core/system/system.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>

#define REDRAW_SECONDS 0.2

enum { BAR_WIDTH = 24 };

static atomic_int caught;

static struct {
    bool enabled, is_visible;
    const char *stage;
    double stage_started, drawn;
    tk_label text;
} bar;

static void draw(const char *stage, uint64_t done, uint64_t total, double seconds)
{
    fprintf(stderr, "\r\033[K%s", stage);
    bar.is_visible = true;
    if (total == 0 || done == 0)
        return;
    double share = (double)done / (double)total, rate = (double)done / seconds;
    unsigned left = (unsigned)((double)(total - done) / rate + 0.5);
    fprintf(stderr, " [%-*.*s] %3.0f%%  %s  %u:%02u left", BAR_WIDTH, (int)(share * BAR_WIDTH),
            "========================", 100 * share,
            *bar.text.text ? bar.text.text
                           : tk_label_format("%s/s", tk_size_label((uint64_t)rate).text).text,
            left / 60, left % 60);
}

static bool on_progress(void *user, const char *stage, uint64_t done, uint64_t total)
{
    (void)user;
    double now = bar.enabled ? tk_seconds() : 0;
    bool is_new = stage != bar.stage;
    if (is_new) {
        bar.stage = stage;
        bar.text = (tk_label){""};
        bar.stage_started = now;
    }
    if (bar.enabled && stage && (now - bar.drawn >= REDRAW_SECONDS || (is_new && bar.is_visible))) {
        draw(stage, is_new ? 0 : done, total, now - bar.stage_started);
        bar.drawn = now;
    }
    return caught == 0;
}

void cli_start_progress(cli_app *app)
{
    bar.enabled = !app->quiet && tk_is_terminal(TK_STDERR);
    bar.drawn = tk_seconds();
    app->work.progress = on_progress;
}

void cli_set_progress_text(tk_label text)
{
    bar.text = text;
}

void cli_clear_progress(void)
{
    if (bar.is_visible)
        fputs("\r\033[K", stderr);
    bar.is_visible = false;
}

static void on_signal(int number)
{
    caught = number;
}

void cli_catch_signals(void)
{
    tk_process_catch_stops(on_signal);
}

void cli_reraise_signal(void)
{
    if (caught)
        tk_process_stop(caught);
}
