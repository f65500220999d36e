/* Writing a chat format as a Go template.
 *
 * The template keeps the kind of the last part in $after, and prints each part behind the gap that
 * this calls for. All text is in string literals, and every line trims the white space before it.
 * Go has no arithmetic and no functions on strings, so the helpers take a string apart by slices.
 */
#include "convert/modelfile/format.h"

#include "core/bytes.h"

#include <inttypes.h>

typedef struct writer {
    const chat_format *f;
    tk_buffer *text;
    tk_arena arena;
    tk_report *report;
    int depth;
    bool uses[SPELLINGS], uses_months, ok;
} writer;

static const struct {
    const char *name, *value;
} kinds[PART_KINDS] = {
    [PART_START] = {"start"},
    [PART_SYSTEM] = {"system", "$first.Content"},
    [PART_TOOL] = {"tool", "$tool"},
    [PART_LATER_SYSTEM] = {"later system", "$m.Content"},
    [PART_USER] = {"user", "$m.Content"},
    [PART_THINKING] = {"thinking", "$m.Thinking"},
    [PART_ANSWER] = {"answer", "$m.Content"},
    [PART_CALL_NAME] = {"call name", "$call.Function.Name"},
    [PART_CALL_ID] = {"call id", "$call.ID"},
    [PART_ARGUMENTS] = {"arguments", "$call.Function.Arguments"},
    [PART_KEY] = {"key", "$key"},
    [PART_VALUE] = {"value", "$value"},
    [PART_RESULT_NAME] = {"result name", "$m.ToolName"},
    [PART_RESULT_ID] = {"result id", "$m.ToolCallID"},
    [PART_RESULT] = {"result", "$m.Content"},
};

/* The templates that spell a part. Ollama's own json is compact, and escapes what HTML would. */
static const struct helper {
    const char *name;
    const char *blanks; /* the bytes that it trims, or else the style of its JSON */
    const char *comma, *colon, *indent;
} helpers[SPELLINGS] = {
    [WITHOUT_LINE_ENDS] = {"trim lines", "10"},
    [TRIMMED] = {"trim", "9 10 11 12 13 32"},
    [AS_JSON] = {"json", NULL, ", ", ": "},
    [AS_COMPACT_JSON] = {"compact json", NULL, ",", ":"},
    [AS_JSON_BY_2] = {"json by 2", NULL, ",", ": ", "  "},
    [AS_JSON_BY_4] = {"json by 4", NULL, ",", ": ", "    "},
};

static void put(writer *w, const char *format, ...) TK_PRINTF(2);
static void put(writer *w, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    w->ok = w->ok && tk_buffer_vformat(w->text, w->report, format, arguments);
    va_end(arguments);
}

/* Starts a line with an action. The next three begin a block, go on to its next branch, and end it.
 */
static void line(writer *w, const char *action)
{
    put(w, "\n%*s{{- %s }}", 2 * w->depth, "", action);
}

static void begin(writer *w, const char *action)
{
    line(w, action);
    w->depth++;
}

static void branch(writer *w, const char *action)
{
    w->depth--;
    begin(w, action);
}

static void end(writer *w)
{
    w->depth--;
    line(w, "end");
}

static void put_literal(writer *w, const char *text, size_t size)
{
    put(w, "{{ \"");
    for (size_t at = 0, length; at < size; at += length) {
        uint32_t c = 0xFFFD;
        length = tk_max(tk_utf8_decode(text + at, size - at, &c), 1);
        if (c == '\n')
            put(w, "\\n");
        else if (c < ' ' || c > '~')
            put(w, c > 0xFFFF ? "\\U%08" PRIx32 : "\\u%04" PRIx32, c);
        else
            put(w, "%s%c", c == '"' || c == '\\' ? "\\" : "", (char)c);
    }
    put(w, "\" }}");
}

/* Ollama's currentDate is always as in 2026-12-31. */
static void put_date(writer *w, char letter)
{
    w->uses_months |= letter == 'B' || letter == 'b';
    put(w, "{{ %s }}",
        letter == 'Y'   ? "slice currentDate 0 4"
        : letter == 'm' ? "slice currentDate 5 7"
        : letter == 'd' ? "slice currentDate 8 10"
        : letter == 'b' ? "template \"month\" \"%.3s\""
                        : "template \"month\" \"%s\"");
}

static void put_gap(writer *w, const char *gap)
{
    while (*gap) {
        size_t size = strcspn(gap, DATE_MARK);
        if (size > 0)
            put_literal(w, gap, size);
        else
            put_date(w, gap[1]);
        gap += size > 0 ? size : 2;
    }
}

static bool clash(const char *a, const char *b)
{
    return a && b && strcmp(a, b) != 0;
}

/* The fact to ask about next, among the contexts that have `facts` where `asked` is set. It is one
 * that changes the gap by itself if there is any, and 0 if they all agree. */
static unsigned deciding_fact(const char *const *gaps, unsigned asked, unsigned facts)
{
    unsigned best = 0;
    for (unsigned a = 0; a < CONTEXTS; a++) {
        for (unsigned b = 0; b < a; b++) {
            if ((a & asked) != facts || (b & asked) != facts || !clash(gaps[a], gaps[b]))
                continue;
            if (tk_is_power_of_two(a ^ b))
                return a ^ b;
            best = (a ^ b) & -(a ^ b);
        }
    }
    return best;
}

static void put_gaps(writer *w, const char *const *gaps, unsigned asked, unsigned facts)
{
    unsigned fact = deciding_fact(gaps, asked, facts), context = 0;
    if (!fact) {
        while ((context & asked) != facts || !gaps[context])
            context++;
        put_gap(w, gaps[context]);
        return;
    }
    put(w, "{{ if %s }}", fact == HAS_TOOLS ? "$.Tools" : fact == IS_RECENT ? "$recent" : "$quick");
    put_gaps(w, gaps, asked | fact, facts | fact);
    put(w, "{{ else }}");
    put_gaps(w, gaps, asked | fact, facts);
    put(w, "{{ end }}");
}

/* The Go for the gaps between two kinds of part; NULL if the one never follows the other. */
static const char *gaps_in_go(writer *w, part_kind before, part_kind after)
{
    if (!tk_any_gap(w->f, before, after))
        return NULL;
    size_t mark = w->text->size;
    put_gaps(w, w->f->gaps[before][after], 0, 0);
    size_t size = w->text->size - mark;
    w->text->size = mark;
    const char *go = tk_arena_copy(&w->arena, (char *)w->text->data + mark, size, w->report);
    w->ok &= go != NULL;
    return go;
}

/* Kinds that are followed alike share a branch. The last is the "else", and so also serves after
 * parts that the source would not allow there. */
static void put_gap_before(writer *w, part_kind kind)
{
    const char *gaps[PART_KINDS];
    size_t left = 0, branches = 0;
    for (part_kind before = 0; before < PART_KINDS; before++)
        left += (gaps[before] = gaps_in_go(w, before, kind)) != NULL;
    for (part_kind before = 0; before < PART_KINDS; before++) {
        const char *gap = gaps[before];
        if (!gap)
            continue;
        tk_label test = tk_label_format("%sif eq $after", branches++ > 0 ? "else " : "");
        for (part_kind same = before; same < PART_KINDS; same++) {
            if (gaps[same] && strcmp(gaps[same], gap) == 0) {
                test = tk_label_format("%s \"%s\"", test.text, kinds[same].name);
                gaps[same] = NULL;
                left--;
            }
        }
        if (left > 0 || branches > 1) {
            line(w, left > 0 ? test.text : "else");
            put(w, "%s%s", gap, left > 0 ? "" : "{{ end }}");
        } else if (*gap) {
            put(w, "\n%*s{{-%s", 2 * w->depth, "", gap + strlen("{{"));
        }
    }
}

static void put_part_of(writer *w, part_kind kind, const char *value)
{
    spelling how = w->f->spellings[kind];
    put_gap_before(w, kind);
    if (how == AS_TEXT_OR_JSON) {
        line(w, tk_label_format("if eq (printf \"%%T\" %s) \"string\"", value).text);
        put(w, "{{ %s }}{{ else }}{{ template \"%s\" %s }}{{ end }}", value, helpers[AS_JSON].name,
            value);
    } else {
        line(w, how == AS_IT_IS
                    ? value
                    : tk_label_format("template \"%s\" %s", helpers[how].name, value).text);
    }
    w->uses[how == AS_TEXT_OR_JSON ? AS_JSON : how] = true;
    put(w, "{{ $after = \"%s\" }}", kinds[kind].name);
}

static void put_part(writer *w, part_kind kind)
{
    put_part_of(w, kind, kinds[kind].value);
}

static void put_part_if(writer *w, const char *action, part_kind kind)
{
    begin(w, action);
    put_part(w, kind);
    end(w);
}

static void put_in_order(writer *w, const part_kind *order)
{
    for (; *order; order++) {
        if (*order != PART_KEY) {
            put_part(w, *order);
            continue;
        }
        begin(w, "range $key, $value := $call.Function.Arguments");
        put_part(w, PART_KEY);
        put_part(w, PART_VALUE);
        end(w);
    }
}

static void put_preamble(writer *w, bool is_late)
{
    const chat_format *f = w->f;
    for (size_t turn = 0; turn < 2; turn++) {
        part_kind kind = (turn == 0) == f->tools_precede_system ? PART_TOOL : PART_SYSTEM;
        if (f->is_late[kind] != is_late || !tk_has_gaps(f, kind))
            continue;
        if (kind == PART_SYSTEM) {
            put_part_if(w, "if eq $first.Role \"system\"", kind);
            continue;
        }
        begin(w, f->tools == LIST_OF_TOOLS ? "with $tool := $.Tools" : "range $tool := $.Tools");
        put_part_of(w, kind, f->tools == EACH_FUNCTION ? "$tool.Function" : "$tool");
        end(w);
    }
}

static void put_answer(writer *w)
{
    const chat_format *f = w->f;
    if (tk_has_gaps(f, PART_THINKING))
        put_part_if(w,
                    f->thinking == ALL_THINKING ? "if $m.Thinking" : "if and $m.Thinking $recent",
                    PART_THINKING);
    if (!f->tools) {
        put_part(w, PART_ANSWER);
        return;
    }
    put_part_if(
        w, f->calls_hide_answer ? "if not $m.ToolCalls" : "if or $m.Content (not $m.ToolCalls)",
        PART_ANSWER);
    begin(w, "range $call := $m.ToolCalls");
    put_in_order(w, f->call);
    end(w);
}

/* A message of a role that the format has no place for is given as the user's. */
static void put_message(writer *w)
{
    const chat_format *f = w->f;
    begin(w, "if eq $m.Role \"assistant\"");
    put_answer(w);
    if (f->tools && tk_has_gaps(f, PART_RESULT)) {
        branch(w, "else if eq $m.Role \"tool\"");
        put_in_order(w, f->result);
    }
    if (tk_has_gaps(f, PART_LATER_SYSTEM)) {
        branch(w, "else if and $i (eq $m.Role \"system\")");
        put_part(w, PART_LATER_SYSTEM);
    }
    branch(w, tk_has_gaps(f, PART_SYSTEM) ? "else if or $i (ne $m.Role \"system\")" : "else");
    put_part(w, PART_USER);
    end(w);
}

/* If the model's own message is the last, Ollama means it to be continued. */
static void put_conversation(writer *w)
{
    const chat_format *f = w->f;
    put(w, "{{ $after := \"start\" }}{{ $recent := false }}{{ $last := -1 }}");
    line(w, "$quick := and .IsThinkSet (not .Think)");
    line(w, "$first := index .Messages 0");
    line(w, "range $i, $m := .Messages");
    put(w, "{{ if eq $m.Role \"user\" }}{{ $last = $i }}{{ end }}{{ end }}");
    put_preamble(w, false);
    begin(w, "range $i, $m := .Messages");
    line(w, "$recent = gt $i $last");
    if (f->is_late[PART_SYSTEM] || f->is_late[PART_TOOL]) {
        begin(w, "if eq $i $last");
        put_preamble(w, true);
        end(w);
    }
    put_message(w);
    end(w);
    begin(w, "if ne $after \"answer\"");
    put_gap_before(w, PART_END);
    end(w);
}

/* Ollama's parsers find their tags by reading the template: the text under ".ToolCalls", and that
 * around ".Thinking". They overlook the variables that the rest uses. */
static void put_tags(writer *w)
{
    const chat_format *f = w->f;
    if (!f->thinking_tags && !*f->call_tag.text)
        return;
    put(w, "\n{{- /* The tags by which Ollama takes an answer apart. */}}");
    begin(w, "if false");
    if (f->thinking_tags) {
        line(w, "range .Messages");
        put(w, "%s{{ .Thinking }}%s{{ end }}", f->thinking_tags[0], f->thinking_tags[1]);
    }
    if (*f->call_tag.text) {
        line(w, "if .ToolCalls");
        put(w, "%s{{ end }}", f->call_tag.text);
    }
    end(w);
}

static void define_trim(writer *w, const struct helper *h)
{
    line(w, "$s := .");
    line(w, "range len $s");
    put(w,
        "{{ if eq (index $s 0) %s }}{{ $s = slice $s 1 }}{{ else }}{{ break }}{{ end }}{{ end }}",
        h->blanks);
    line(w, "range len $s");
    put(w,
        "{{ $n := len (slice $s 1) }}{{ if eq (index $s $n) %s }}{{ $s = slice $s 0 $n }}"
        "{{ else }}{{ break }}{{ end }}{{ end }}",
        h->blanks);
    line(w, "$s");
}

static void put_indenting(writer *w, const char *indent)
{
    line(w, "else if and (eq $c \"{\" \"[\") (eq (slice $s 0 1) \"}\" \"]\")");
    put(w, "{{ $c }}{{ slice $s 0 1 }}{{ $s = slice $s 1 }}");
    line(w, "else if eq $c \"{\" \"[\"");
    put(w, "{{ $margin = print $margin \"%s\" }}{{ $c }}{{ \"\\n\" }}{{ $margin }}", indent);
    line(w, "else if eq $c \"}\" \"]\"");
    put(w, "{{ $margin = slice $margin %zu }}{{ \"\\n\" }}{{ $margin }}{{ $c }}", strlen(indent));
}

/* Takes a character or an escape off Ollama's JSON at a time, and prints it as Python would. */
static void define_json(writer *w, const struct helper *h)
{
    line(w, "$s := json .");
    put(w, "{{ $quoted := false }}%s", h->indent ? "{{ $margin := \"\" }}" : "");
    begin(w, "range len $s");
    line(w, "if not $s");
    put(w, "{{ break }}{{ end }}{{ $c := slice $s 0 1 }}{{ $s = slice $s 1 }}");
    line(w, "if eq $c \"\\\\\"");
    put(w, "{{ $c = printf \"%%.5s\" $s }}{{ if eq $c \"u003c\" \"u003e\" \"u0026\" }}"
           "{{ if eq $c \"u003c\" }}<{{ else if eq $c \"u003e\" }}>{{ else }}&{{ end }}"
           "{{ $s = slice $s 5 }}{{ else }}\\{{ slice $s 0 1 }}{{ $s = slice $s 1 }}{{ end }}");
    line(w, "else if eq $c `\"`");
    put(w, "{{ $c }}{{ $quoted = not $quoted }}{{ else if $quoted }}{{ $c }}");
    if (h->indent)
        put_indenting(w, h->indent);
    line(w, "else if eq $c \",\"");
    put(w, "{{ \"%s%s }}", h->comma, h->indent ? "\\n\" }}{{ $margin" : "\"");
    put(w, "{{ else if eq $c \":\" }}{{ \"%s\" }}{{ else }}{{ $c }}{{ end }}", h->colon);
    end(w);
}

/* Its argument is a format, which may shorten the name. */
static void define_month(writer *w)
{
    static const char *const months[] = {"January",   "February", "March",    "April",
                                         "May",       "June",     "July",     "August",
                                         "September", "October",  "November", "December"};
    begin(w, "define \"month\"");
    line(w, "$n := slice currentDate 5 7");
    for (size_t i = 0; i < TK_COUNT(months); i++) {
        line(w, tk_label_format("if eq $n \"%02zu\"", i + 1).text);
        put(w, "{{ printf . \"%s\" }}{{ end }}", months[i]);
    }
    end(w);
}

bool tk_write_go_template(const chat_format *format, tk_buffer *text, tk_report *report)
{
    writer w = {format, text, .report = report, .ok = true};
    put_conversation(&w);
    put_tags(&w);
    for (spelling how = 0; how < SPELLINGS; how++) {
        if (!w.uses[how] || !helpers[how].name)
            continue;
        begin(&w, tk_label_format("define \"%s\"", helpers[how].name).text);
        (helpers[how].blanks ? define_trim : define_json)(&w, &helpers[how]);
        end(&w);
    }
    if (w.uses_months)
        define_month(&w);
    tk_arena_free(&w.arena);
    return w.ok;
}
