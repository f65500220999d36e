/* A chat format: what a Jinja template does, in a form that a Go template can do too.
 *
 * Ollama 0.24 runs only Go templates, which have too little of Python for Jinja to be translated.
 * So the template is not read but tried. A prompt is a row of parts that come from the
 * conversation, such as a question or a tool's name, with fixed texts between them. Those gaps
 * depend on the kinds of part on either side, and on a few facts about the request. probe.c renders
 * made-up conversations, parts.c finds how the parts are spelt and ordered, gaps.c cuts out what
 * lies between them, and go.c writes the result as a Go template.
 *
 * A conversation whose prompt does not fit what the simpler ones have shown is a difference, and is
 * reported. Failure is sticky: it is only for lack of memory, and shows in the report. */
#ifndef TK_CONVERT_MODELFILE_FORMAT_H
#define TK_CONVERT_MODELFILE_FORMAT_H

#include "infer/chat/template.h"

typedef enum part_kind {
    PART_START,  /* this and PART_END have no text */
    PART_SYSTEM, /* the first message, if it is the system's */
    PART_TOOL,
    PART_LATER_SYSTEM,
    PART_USER,
    PART_THINKING,
    PART_ANSWER,
    PART_CALL_NAME,
    PART_CALL_ID,
    PART_ARGUMENTS, /* of a call, as one object; or else each as a key and a value */
    PART_KEY,
    PART_VALUE,
    PART_RESULT_NAME,
    PART_RESULT_ID,
    PART_RESULT,
    PART_END,
    PART_KINDS
} part_kind;

/* How a part is spelt. parts.c has each in Jinja, and go.c in Go. */
typedef enum spelling {
    AS_IT_IS,
    WITHOUT_LINE_ENDS, /* at its start and its end */
    AS_JSON,
    AS_COMPACT_JSON,
    AS_JSON_BY_2, /* indented */
    AS_JSON_BY_4,
    TRIMMED,
    AS_TEXT_OR_JSON, /* a string as it is */
    SPELLINGS
} spelling;

/* The facts that a gap may depend on. A context is a set of them. */
enum {
    HAS_TOOLS = 1 << 0,
    THINKING_IS_OFF = 1 << 1,
    IS_RECENT = 1 << 2, /* the message comes after the user's last */
    CONTEXTS = 1 << 3,
};

/* In a gap, DATE_MARK and one of strftime's letters Y, B, b, m and d stand for today's. */
#define DATE_MARK "\x01"

#define USUAL_CALL_TAG "<tool_call>"

typedef struct chat_format {
    spelling spellings[PART_KINDS];
    enum { NO_TOOLS, EACH_TOOL, EACH_FUNCTION, LIST_OF_TOOLS } tools; /* what a PART_TOOL is */
    bool is_late[PART_TOOL + 1]; /* it stands before the user's last message, and not at the top */
    bool tools_precede_system;
    enum { NO_THINKING, RECENT_THINKING, ALL_THINKING } thinking; /* that the prompt keeps */
    bool calls_hide_answer;
    part_kind call[4], result[4]; /* in their order, up to PART_START */

    const char *gaps[PART_KINDS][PART_KINDS][CONTEXTS]; /* by what is before and after; or NULL */

    const char *const *thinking_tags; /* the opening and the closing one; NULL if it never thinks */
    tk_label call_tag;                /* that starts a call; empty if its JSON stands bare */
    const char *parser;               /* Ollama's own, if its general one cannot read the calls */
    tk_name_list differences;         /* what Ollama will do otherwise */
} chat_format;

/* A template that is being tried. */
typedef struct prober {
    const tk_chat_template *template;
    const tk_header *header;
    tk_value start;  /* the start token's text */
    bool adds_start; /* Ollama does, so a template must not */
    bool tells_date; /* the template may print it */
    struct tm now;
    bool freezes_date;     /* it prints more than Go can, so prompts have `now` for good */
    bool is_too_slow;      /* it has met a limit, and is tried no more */
    tk_arena arena;        /* for prompts and gaps */
    json_t *conversations; /* all that were tried */
    tk_report *report;
} prober;

typedef struct probe {
    json_t *conversation;
    const char *prompt; /* without a start token that Ollama adds; NULL if there is none */
    bool is_refused;    /* it gives none in transformers either */
    bool thinking_is_off;
} probe;

typedef enum thinking_switch { SWITCH_UNSET, SWITCH_ON, SWITCH_OFF } thinking_switch;

/* probe.c. Tries a script of tk_chat_sample's. What it gives lasts until tk_prober_close. */
prober tk_prober_open(const tk_chat_template *template, const tk_header *header, tk_report *report);
probe tk_probe(prober *p, const char *script, thinking_switch thinking);
void tk_probe_again(prober *p, probe *changed);
void tk_prober_close(prober *p);

/* Templates have the same one if they give the same prompts for the usual conversations. */
uint32_t tk_fingerprint(prober *p);

/* parts.c */

typedef struct part {
    part_kind kind;
    unsigned context;
    const char *text;
} part;

enum { MOST_PARTS = 40 }; /* more than any script here has */

/* Fills in all of the format but its gaps. */
void tk_find_parts(prober *p, chat_format *format);

/* The parts that the probe's prompt should have, up to and with PART_END. */
void tk_list_parts(prober *p, const chat_format *format, const probe *tried, part *parts);

/* gaps.c. Gives whether the format can express a lone question, at least. */
bool tk_find_gaps(prober *p, chat_format *format);

/* The first context's gap that is known, or NULL. */
const char *tk_any_gap(const chat_format *format, part_kind before, part_kind after);

/* Whether any conversation has shown what goes before such a part. */
bool tk_has_gaps(const chat_format *format, part_kind after);

/* go.c. Appends the Go template, which holds no three quotes in a row, and no character that
 * Ollama's reader of Modelfiles would drop. */
bool tk_write_go_template(const chat_format *format, tk_buffer *text, tk_report *report);

#endif
