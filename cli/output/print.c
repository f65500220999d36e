#include "cli/output/print.h"

#include "cli/output/progress.h"
#include "core/bytes.h"
#include "core/system/system.h"

#include <inttypes.h>
#include <stdlib.h>

enum { LABEL_WIDTH = 11 };

/* False for control characters, line separators, and marks that change the direction of text. */
static bool is_harmless(uint32_t c)
{
    bool control = c < 0x20 || (c >= 0x7F && c < 0xA0);
    bool layout = (c >= 0x2028 && c <= 0x202E) || (c >= 0x2066 && c <= 0x2069);
    return !control && !layout;
}

const char *cli_escape(tk_arena *arena, const char *text, size_t size, tk_report *report)
{
    char *escaped = tk_arena_alloc(arena, size + 1, 4, report), *end = escaped;
    for (size_t at = 0; escaped && at < size;) {
        uint32_t c;
        size_t length = tk_utf8_decode(text + at, size - at, &c);
        if (length > 0 && is_harmless(c)) {
            end = (char *)memcpy(end, text + at, length) + length;
            at += length;
        } else if (text[at] == '\n' || text[at] == '\t') {
            end = tk_put_text(end, text[at++] == '\n' ? "\\n" : "\\t");
        } else {
            end += snprintf(end, 5, "\\x%02x", (unsigned char)text[at++]);
        }
    }
    return escaped;
}

/* As cli_escape, for a string that may be NULL. Out of memory, it gives "". */
static const char *escape(cli_app *app, tk_arena *arena, const char *text)
{
    const char *escaped = text ? cli_escape(arena, text, strlen(text), app->report) : NULL;
    return escaped ? escaped : "";
}

const char *cli_message(cli_app *app, const tk_finding *finding)
{
    if (!finding->cure && !finding->can_be_allowed)
        return finding->message;
    const char *whole = tk_arena_format(
        &app->arena, app->report, "%s%s%s%s", finding->message, finding->cure ? " " : "",
        finding->cure ? finding->cure : "",
        finding->can_be_allowed ? " To go on all the same, give --allow-errors." : "");
    return whole ? whole : finding->message;
}

bool cli_print_lines(cli_app *app, const char *text, size_t size)
{
    tk_arena arena = {0};
    const char *escaped = "";
    for (size_t at = 0, end = 0; escaped && at < size; at = ++end) {
        while (end < size && text[end] != '\n' && text[end] != '\t')
            end++;
        if ((escaped = cli_escape(&arena, text + at, end - at, app->report)))
            printf("%s%.*s", escaped, end < size, text + end);
        tk_arena_free(&arena);
    }
    return escaped != NULL;
}

void cli_print(cli_app *app, const char *format, ...)
{
    if (app->json)
        return;
    tk_arena arena = {0};
    va_list arguments;
    va_start(arguments, format);
    cli_clear_progress();
    puts(escape(app, &arena, tk_arena_vformat(&arena, app->report, format, arguments)));
    va_end(arguments);
    tk_arena_free(&arena);
}

void cli_field(cli_app *app, const char *label, const char *format, ...)
{
    if (app->json || app->quiet)
        return;
    va_list arguments;
    va_start(arguments, format);
    const char *text = tk_arena_vformat(&app->arena, app->report, format, arguments);
    va_end(arguments);
    if (text)
        cli_print(app, "%-*s %s", LABEL_WIDTH, label, text);
}

const char *cli_join(cli_app *app, const char *list, const char *separator, const char *item)
{
    const char *joined =
        tk_arena_format(&app->arena, app->report, "%s%s%s", list, *list ? separator : "", item);
    return joined ? joined : list;
}

tk_label cli_count_label(uint64_t count)
{
    static const char units[] = "KMBT";
    if (count < 1000)
        return tk_label_format("%" PRIu64, count);
    double amount = (double)count / 1000;
    size_t unit = 0;
    for (; amount >= 999.5 && units[unit + 1]; unit++)
        amount /= 1000;
    return tk_label_format("%.3g %c", amount, units[unit]);
}

void cli_wrap(FILE *stream, const char *text, size_t size, size_t column, size_t indent,
              size_t width)
{
    for (size_t at = 0; at < size;) {
        size_t length = tk_min(strcspn(text + at, " "), size - at);
        if (at > 0 && column + 1 + length > width) {
            fprintf(stream, "\n%*s", (int)indent, "");
            column = indent;
        } else if (at > 0) {
            fputc(' ', stream);
            column++;
        }
        column += fwrite(text + at, 1, length, stream);
        at += length + 1;
    }
    fputc('\n', stream);
}

/* Only a terminal gets broken lines, so that a log can be searched. */
static size_t line_width(tk_handle stream)
{
    size_t width = tk_terminal_width(stream);
    return width >= 40 ? tk_min(width - 1, 110) : SIZE_MAX;
}

static bool wants_colour(tk_handle stream)
{
    const char *no_colour = getenv("NO_COLOR"), *terminal = getenv("TERM");
    return tk_is_terminal(stream) && !(no_colour && *no_colour) &&
           !(terminal && strcmp(terminal, "dumb") == 0);
}

static void print_finding(cli_app *app, const tk_finding *finding, FILE *stream)
{
    static const char *const colours[] = {
        [TK_NOTE] = "36", [TK_WARNING] = "1;33", [TK_ERROR] = "1;31"};
    const char *severity = tk_severity_name(finding->severity);
    tk_handle handle = stream == stdout ? TK_STDOUT : TK_STDERR;
    if (wants_colour(handle))
        fprintf(stream, "\033[%sm%s\033[0m: ", colours[finding->severity], severity);
    else
        fprintf(stream, "%s: ", severity);

    tk_label more = tk_label_format(" (And %" PRIu64 " more like it.)", finding->count - 1);
    const char *text =
        escape(app, &app->arena,
               tk_arena_format(&app->arena, app->report, "%s%s [%s]", cli_message(app, finding),
                               finding->count > 1 ? more.text : "", finding->code));
    cli_wrap(stream, text, strlen(text), strlen(severity) + 2, 2, line_width(handle));
    if (finding->fix)
        fprintf(stream, "    %s\n", escape(app, &app->arena, finding->fix));
}

void cli_print_findings(cli_app *app)
{
    bool as_results =
        app->findings_are_results && !app->quiet && !tk_report_blames_environment(app->report);
    cli_clear_progress();
    fflush(stdout);
    for (size_t i = 0; i < tk_report_size(app->report); i++) {
        const tk_finding *finding = tk_report_at(app->report, i);
        if (!app->quiet || finding->severity != TK_NOTE)
            print_finding(app, finding, as_results ? stdout : stderr);
    }
    if (app->verdict && !app->quiet)
        puts(app->verdict);
}

void cli_cell(cli_app *app, cli_table *table, const char *format, ...)
{
    if (app->json)
        return;
    tk_arena arena = {0};
    va_list arguments;
    va_start(arguments, format);
    const char *text =
        escape(app, &arena, tk_arena_vformat(&arena, app->report, format, arguments));
    va_end(arguments);
    tk_buffer_append(&table->cells, text, strlen(text) + 1, app->report);
    tk_arena_free(&arena);
}

static size_t display_width(const char *text)
{
    size_t width = 0;
    for (; *text; text++)
        width += (*text & 0xC0) != 0x80;
    return width;
}

/* Blanks are held back until some text follows them, so that no line ends in one. */
static void print_row(const cli_table *table, const char *const *cells, const size_t *widths,
                      size_t columns)
{
    size_t pending = 0;
    for (size_t c = 0; c < columns; c++) {
        size_t slack = widths[c] - display_width(cells[c]);
        bool right = table->titles[c][0] == '>';
        pending += right ? slack : 0;
        if (*cells[c]) {
            printf("%*s%s", (int)pending, "", cells[c]);
            pending = 0;
        }
        pending += 2 + (right ? 0 : slack);
    }
    putchar('\n');
}

void cli_print_table(cli_app *app, cli_table *table)
{
    const char *row[CLI_MAX_COLUMNS], *cells = table->cells.data;
    size_t widths[CLI_MAX_COLUMNS], columns = 0, size = table->cells.size;
    for (; columns < CLI_MAX_COLUMNS && table->titles[columns]; columns++) {
        row[columns] = table->titles[columns] + (table->titles[columns][0] == '>');
        widths[columns] = display_width(row[columns]);
    }
    if (size > 0 && columns > 0 && !app->json) {
        for (size_t at = 0, c = 0; at < size; at += strlen(cells + at) + 1, c = (c + 1) % columns)
            widths[c] = tk_max(widths[c], display_width(cells + at));
        cli_clear_progress();
        print_row(table, row, widths, columns);
        for (size_t at = 0, c = 0; at < size; at += strlen(cells + at) + 1, c = (c + 1) % columns) {
            row[c] = cells + at;
            if (c == columns - 1)
                print_row(table, row, widths, columns);
        }
    }
    tk_buffer_free(&table->cells);
}
