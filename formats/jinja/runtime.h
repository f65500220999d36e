/* The state of one rendering, and the operations on values that its parts share.
 *
 * Failure is sticky. After the first error every operation still gives a value that is safe to use,
 * and tk_jinja_spend is false, so only loops and recursion need to test.
 *
 * Strings and lists are built on two stacks: note the stack's size, add to it, and take what lies
 * above that mark. The template's output is the bottom of the stack of text. */
#ifndef TK_FORMATS_JINJA_RUNTIME_H
#define TK_FORMATS_JINJA_RUNTIME_H

#include "core/text/pattern.h"
#include "formats/jinja/syntax.h"

typedef struct binding {
    const char *name;
    value value;
    struct binding *next;
} binding;

/* The variables of one run of a block, or the members of a namespace. */
typedef struct scope {
    binding *bindings;
    struct scope *outer;
    unsigned frame;
    bool has_ended;
} scope;

typedef struct closure {
    const node *macro;
    scope *scope;
} closure;

typedef struct generator {
    value items;
    bool is_spent;
} generator;

/* A loop's condition may depend on what its body does, so an item is tested only when the loop, or
 * a member such as loop.last, needs it. */
typedef struct loop {
    const node *statement;
    scope *scope;
    value all;
    value *taken; /* the items that passed */
    size_t tested, count, index;
} loop;

/* Sets of characters beyond ASCII. */
typedef enum character_class {
    MAY_BE_UPPER,
    MAY_BE_LOWER,
    UNPRINTABLE,
    UNASSIGNED,
    CLASS_COUNT
} character_class;

typedef struct renderer {
    const tk_jinja *template;
    const struct tm *now;
    tk_report *report;
    tk_builds builds; /* whose engine it stands in for; else 0 */
    value variables;
    scope *scope;
    tk_arena arena;
    tk_buffer text, items;
    tk_pattern *classes[CLASS_COUNT];
    uint64_t steps, memory;
    unsigned line, depth;
    bool has_failed;
} renderer;

/* limits.c. Each reports an error at the current line, and gives an undefined value: for what
 * Python raises on; for what this engine lacks; or for a failure that is already reported. */
value tk_jinja_raise(renderer *r, const char *format, ...) TK_PRINTF(2);
value tk_jinja_refuse(renderer *r, const char *format, ...) TK_PRINTF(2);
value tk_jinja_stop(renderer *r);

/* Counts work, and gives whether to go on. tk_jinja_enter also counts a level of recursion; if it
 * is true, the caller lowers `depth` after. */
bool tk_jinja_spend(renderer *r, uint64_t steps);
bool tk_jinja_enter(renderer *r);

static inline bool tk_jinja_spend_on_text(renderer *r, size_t size)
{
    return tk_jinja_spend(r, 1 + size / 32);
}

/* A copy that lasts as long as the rendering, or zeros for NULL `bytes`. NULL on failure. */
void *tk_jinja_keep(renderer *r, const void *bytes, size_t size);

void tk_jinja_put(renderer *r, const char *text, size_t size);
void tk_jinja_push(renderer *r, value item);
value tk_jinja_take_text(renderer *r, size_t mark);
value tk_jinja_take_items(renderer *r, size_t mark, value_kind kind);

static inline void tk_jinja_put_word(renderer *r, const char *text)
{
    tk_jinja_put(r, text, strlen(text));
}

/* values.c */
const char *tk_jinja_kind_name(value v);
bool tk_jinja_is_true(value v);
bool tk_jinja_equal(renderer *r, value a, value b);

/* Below, at or above 0, for two numbers or two strings. */
int tk_jinja_order(renderer *r, value a, value b);
double tk_jinja_real(renderer *r, value number);

/* Whether the value is of one of these kinds. If not, it raises: `user` cannot take it. */
bool tk_jinja_require(renderer *r, value v, unsigned kinds, const char *user);

/* The same for a string, which must not be markup. */
bool tk_jinja_require_text(renderer *r, value v, const char *user);

/* What iterating gives, as a list. It uses up a generator. */
value tk_jinja_items(renderer *r, value v);
value tk_jinja_pair(renderer *r, value key, value member);

/* A dict's value for a key, or an absent one. */
value tk_jinja_lookup(renderer *r, value dict, value key);

/* Makes a dict of the pairs above the mark. A later key replaces an earlier one's value. */
value tk_jinja_take_dict(renderer *r, size_t mark);
value tk_jinja_from_json(renderer *r, const json_t *json);

/* NULL if the scope itself has no such name. */
binding *tk_jinja_binding(renderer *r, const scope *s, const char *name);
void tk_jinja_bind(renderer *r, scope *s, const char *name, value v);

/* operators.c */
value tk_jinja_operate(renderer *r, operation op, value a, value b);

/* The offset of `part` in `text`, from `start` on, or TK_ABSENT. */
size_t tk_jinja_find(renderer *r, value text, value part, size_t start);

/* members.c: object.name, object[key] and object[start:stop:step]. */
value tk_jinja_attribute(renderer *r, value object, const char *name);
value tk_jinja_item(renderer *r, value object, value key);
value tk_jinja_slice(renderer *r, value object, const value bounds[3]);

/* print.c. Python's str(), onto the stack of text or as a value; and json.dumps. */
void tk_jinja_print(renderer *r, value v);
value tk_jinja_string(renderer *r, value v);

typedef struct json_style {
    bool only_ascii, sorts_keys;
    value indent; /* a string, or absent for one line */
    value comma, colon;
} json_style;

void tk_jinja_print_json(renderer *r, value v, const json_style *style, size_t level);

/* unicode.c */
bool tk_jinja_is_in_class(renderer *r, const char *character, character_class set);

/* A string in upper or lower case. It refuses a letter beyond ASCII that might change. */
value tk_jinja_change_case(renderer *r, value text, bool to_upper);

/* evaluate.c and render.c */
value tk_jinja_evaluate(renderer *r, const node *n);
value tk_jinja_capture(renderer *r, const node *block);

/* Whether the loop has an item of this index. */
bool tk_jinja_loop_reaches(renderer *r, loop *l, size_t index);

/* What a call gives to a macro or a built-in. */
typedef struct call {
    value self;     /* a method's object, or the input of a filter or a test */
    value given;    /* a list */
    value keywords; /* a dict */
} call;

value tk_jinja_call_macro(renderer *r, const closure *macro, call c);

/* llama_cpp.c. Stops the rendering if it stands in for an engine that lacks this use of a "filter",
 * "test", "method", "function", "member", "operator" or "statement". */
void tk_jinja_note_use(renderer *r, const char *noun, const char *name, call c);
void tk_jinja_report_lacking(renderer *r, unsigned line, const char *what);

static inline call call_on(value subject, const value *argument)
{
    return (call){subject, {LIST, .count = argument != NULL, .items = argument}};
}

#endif
