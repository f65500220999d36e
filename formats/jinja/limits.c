/* Errors, and everything that takes time or memory: all of it is counted against the limits here.
 */
#include "formats/jinja/runtime.h"

#include <stdio.h>

value tk_jinja_stop(renderer *r)
{
    r->has_failed = true;
    return undefined("a result");
}

static value fail(renderer *r, bool is_lack, const char *format, va_list arguments)
    __attribute__((format(printf, 3, 0)));

static value fail(renderer *r, bool is_lack, const char *format, va_list arguments)
{
    tk_label what;
    tk_place place = {.unit = "line", .index = r->line};
    vsnprintf(what.text, sizeof what.text, format, arguments);
    if (!r->has_failed && is_lack)
        tk_error(r->report, "template.unsupported", place,
                 "Line %u of the chat template uses %s, which ternkit's Jinja lacks." TK_CURE
                 "Render the prompt with transformers, and give it as it is.",
                 r->line, what.text);
    else if (!r->has_failed)
        tk_error(r->report, "template.fails", place,
                 "The chat template fails on this conversation, in line %u: %s." TK_CURE
                 "Give the messages and variables in the form that the model's page shows.",
                 r->line, what.text);
    return tk_jinja_stop(r);
}

value tk_jinja_raise(renderer *r, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    value nothing = fail(r, false, format, arguments);
    va_end(arguments);
    return nothing;
}

value tk_jinja_refuse(renderer *r, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    value nothing = fail(r, true, format, arguments);
    va_end(arguments);
    return nothing;
}

static bool is_within(renderer *r, uint64_t amount, int limit, const char *what)
{
    if (amount > (uint64_t)limit && !r->has_failed) {
        tk_error(r->report, "limit.template", (tk_place){.unit = "line", .index = r->line},
                 "The chat template takes more than %d %s, by line %u." TK_CURE
                 "Shorten the conversation, or set the model's own template again.",
                 limit, what, r->line);
        tk_jinja_stop(r);
    }
    return !r->has_failed;
}

bool tk_jinja_spend(renderer *r, uint64_t steps)
{
    return is_within(r, r->steps += steps, TK_MAX_TEMPLATE_STEPS, "steps");
}

bool tk_jinja_enter(renderer *r)
{
    bool ok = tk_jinja_spend(r, 1) &&
              is_within(r, r->depth + 1, TK_MAX_TEMPLATE_DEPTH, "levels of nesting");
    r->depth += ok;
    return ok;
}

static bool has_room(renderer *r, size_t size)
{
    return tk_jinja_spend_on_text(r, size) && is_within(r, r->memory + r->items.size + size,
                                                        TK_MAX_TEMPLATE_MEMORY, "bytes of memory");
}

void *tk_jinja_keep(renderer *r, const void *bytes, size_t size)
{
    enum { OVERHEAD = 32 }; /* of malloc and of the arena, for each block */
    if (!has_room(r, size + OVERHEAD))
        return NULL;
    r->memory += size + OVERHEAD;
    void *kept = bytes ? tk_arena_copy(&r->arena, bytes, size, r->report)
                       : tk_arena_alloc(&r->arena, 1, size, r->report);
    r->has_failed = !kept;
    return kept;
}

void tk_jinja_put(renderer *r, const char *text, size_t size)
{
    if (size > 0 && tk_jinja_spend_on_text(r, size) &&
        is_within(r, r->text.size + size, TK_MAX_TEMPLATE_OUTPUT, "bytes of text"))
        r->has_failed = !tk_buffer_append(&r->text, text, size, r->report);
}

void tk_jinja_push(renderer *r, value item)
{
    if (has_room(r, sizeof item))
        r->has_failed = !tk_buffer_append(&r->items, &item, sizeof item, r->report);
}

/* Gives NULL for nothing, and on failure. */
static const void *take(renderer *r, tk_buffer *stack, size_t mark, size_t *size)
{
    *size = stack->size - mark;
    stack->size = mark;
    return *size > 0 ? tk_jinja_keep(r, (const char *)stack->data + mark, *size) : NULL;
}

value tk_jinja_take_text(renderer *r, size_t mark)
{
    size_t size;
    const char *text = take(r, &r->text, mark, &size);
    return text ? string_of(text, size) : word_of("");
}

value tk_jinja_take_items(renderer *r, size_t mark, value_kind kind)
{
    size_t size;
    const value *items = take(r, &r->items, mark, &size);
    value list = {kind == GENERATOR ? LIST : kind, .count = items ? size / sizeof *items : 0,
                  .items = items};
    generator *lazy = kind == GENERATOR ? tk_jinja_keep(r, &(generator){list}, sizeof *lazy) : NULL;
    return lazy ? (value){GENERATOR, .generator = lazy} : list;
}
