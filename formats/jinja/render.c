/* Running statements, and the template as a whole.
 *
 * Each run of a block has a new scope, so what a loop's body sets is gone by the next item. An "if"
 * has none. A macro sees the scope in which it was defined, as that is when it is called. */
#include "formats/jinja/builtins.h"

const struct tm tk_any_day = {.tm_year = 125, .tm_mon = 5, .tm_mday = 15, .tm_yday = 165};

typedef enum flow { GO_ON, CONTINUED, BROKEN } flow;

static flow run_all(renderer *r, const node *statements);

/* If this is true, the caller calls leave_scope with `*saved`. */
static bool enter_scope(renderer *r, const node *block, scope *outer, scope **saved)
{
    scope *inner = tk_jinja_keep(r, &(scope){.outer = outer, block->frame}, sizeof *inner);
    *saved = r->scope;
    r->scope = inner ? inner : r->scope;
    return inner != NULL;
}

static void leave_scope(renderer *r, scope *saved)
{
    r->scope->has_ended = true;
    r->scope = saved;
}

static flow run_block(renderer *r, const node *block)
{
    scope *saved;
    if (!enter_scope(r, block, r->scope, &saved))
        return BROKEN;
    flow ending = run_all(r, block->a);
    leave_scope(r, saved);
    return ending;
}

value tk_jinja_capture(renderer *r, const node *block)
{
    size_t mark = r->text.size;
    run_block(r, block);
    return tk_jinja_take_text(r, mark);
}

/* Gives what was assigned, with each tuple that was taken apart as a tuple. */
static value assign(renderer *r, const node *target, value v)
{
    if (target->kind == NODE_NAME)
        tk_jinja_bind(r, r->scope, target->name, v);
    else if (target->kind == NODE_ATTRIBUTE)
        tk_jinja_set_member(r, tk_jinja_evaluate(r, target->a), target->name, v);
    if (target->kind != NODE_TUPLE)
        return v;
    value items = tk_jinja_items(r, v);
    size_t mark = r->items.size, count = 0;
    for (const node *part = target->a; part && tk_jinja_enter(r); part = part->next, r->depth--)
        if (count++ < items.count)
            tk_jinja_push(r, assign(r, part, items.items[count - 1]));
    if (count != items.count)
        tk_jinja_raise(r, "%zu values are given to %zu variables", items.count, count);
    return tk_jinja_take_items(r, mark, TUPLE);
}

bool tk_jinja_loop_reaches(renderer *r, loop *l, size_t index)
{
    const node *condition = l->statement->condition;
    scope *saved;
    while (l->count <= index && l->tested < l->all.count &&
           enter_scope(r, condition, l->scope, &saved)) {
        value item = assign(r, l->statement->a, l->all.items[l->tested++]);
        if (tk_jinja_is_true(tk_jinja_evaluate(r, condition->a)))
            l->taken[l->count++] = item;
        leave_scope(r, saved);
    }
    return index < l->count;
}

static loop *start_loop(renderer *r, const node *statement)
{
    value given = tk_jinja_evaluate(r, statement->b);
    tk_jinja_note_use(r, "statement", "for", call_on(given, NULL));
    value all = tk_jinja_items(r, given);
    size_t passed = statement->condition ? 0 : all.count;
    loop l = {statement, r->scope, all, .tested = passed, .count = passed};
    l.taken = tk_jinja_keep(r, passed ? all.items : NULL, all.count * sizeof *l.taken);
    return tk_jinja_keep(r, &l, sizeof l);
}

/* In Jinja, "else" runs unless the body has once run to its end. */
static flow run_loop(renderer *r, const node *statement)
{
    loop *l = start_loop(r, statement);
    bool has_finished_once = false;
    flow ending = GO_ON;
    scope *saved;
    for (size_t i = 0; l && ending != BROKEN && tk_jinja_loop_reaches(r, l, i) &&
                       enter_scope(r, statement->body, r->scope, &saved);
         i++) {
        l->index = i;
        assign(r, statement->a, l->taken[i]);
        tk_jinja_bind(r, r->scope, "loop", (value){LOOP, .loop = l});
        ending = run_all(r, statement->body->a);
        has_finished_once |= ending == GO_ON;
        leave_scope(r, saved);
    }
    return statement->c && !has_finished_once ? run_block(r, statement->c) : GO_ON;
}

/* All parameters are bound before any default is evaluated, since a default may name them. */
static void bind_parameters(renderer *r, const node *macro, call c)
{
    bool is_missing[TK_MAX_TEMPLATE_NAME] = {false};
    size_t count = 0, named = 0;
    for (const node *p = macro->a; p; p = p->next, count++) {
        value v = count < c.given.count ? c.given.items[count]
                                        : tk_jinja_lookup(r, c.keywords, word_of(p->name));
        is_missing[count] = v.kind == ABSENT;
        if (is_missing[count] && !p->a)
            tk_jinja_note_use(r, "statement", "macro", call_on(v, NULL));
        named += count >= c.given.count && !is_missing[count];
        tk_jinja_bind(r, r->scope, p->name, is_missing[count] ? undefined(p->name) : v);
    }
    if (c.given.count > count || named < c.keywords.count)
        tk_jinja_raise(r, "the macro '%s' takes no such arguments", macro->name);
    count = 0;
    for (const node *p = macro->a; p; p = p->next)
        if (is_missing[count++] && p->a)
            tk_jinja_bind(r, r->scope, p->name, tk_jinja_evaluate(r, p->a));
}

value tk_jinja_call_macro(renderer *r, const closure *macro, call c)
{
    size_t mark = r->text.size;
    unsigned line = r->line;
    scope *saved;
    if (macro->scope->has_ended)
        return tk_jinja_refuse(r, "a macro outside the block that defines it");
    if (enter_scope(r, macro->macro->body, macro->scope, &saved)) {
        bind_parameters(r, macro->macro, c);
        run_all(r, macro->macro->body->a);
        leave_scope(r, saved);
    }
    r->line = line;
    return tk_jinja_take_text(r, mark);
}

static void define_macro(renderer *r, const node *macro)
{
    const closure *defined = tk_jinja_keep(r, &(closure){macro, r->scope}, sizeof *defined);
    if (defined)
        tk_jinja_bind(r, r->scope, macro->name, (value){MACRO, .closure = defined});
}

/* Follows a chain of "elif" without going deeper. */
static const node *choose_branch(renderer *r, const node *n)
{
    while (!tk_jinja_is_true(tk_jinja_evaluate(r, n->a))) {
        if (!n->c || n->c->kind != NODE_IF || n->c->next)
            return n->c;
        n = n->c;
    }
    return n->b;
}

static flow run(renderer *r, const node *n)
{
    switch (n->kind) {
    case NODE_IF:
        return run_all(r, choose_branch(r, n));
    case NODE_FOR:
        return run_loop(r, n);
    case NODE_BREAK:
        return BROKEN;
    case NODE_CONTINUE:
        return CONTINUED;
    case NODE_SET:
        assign(r, n->a, tk_jinja_evaluate(r, n->b));
        return GO_ON;
    case NODE_MACRO:
        define_macro(r, n);
        return GO_ON;
    default: {
        value shown = tk_jinja_evaluate(r, n->a);
        if (n->kind == NODE_OUTPUT ||
            tk_jinja_require(r, shown, STRING, "a 'filter' block's output"))
            tk_jinja_print(r, shown);
        return GO_ON;
    }
    }
}

static flow run_all(renderer *r, const node *statements)
{
    if (!tk_jinja_enter(r))
        return BROKEN;
    flow ending = GO_ON;
    for (const node *n = statements; n && ending == GO_ON; n = n->next)
        ending = tk_jinja_spend(r, 1) ? run(r, n) : BROKEN;
    r->depth--;
    return ending;
}

static void check_obstacles(renderer *r)
{
    const tk_jinja *t = r->template;
    const struct obstacle *quirk = r->builds == TK_BUILD_B9222 ? &t->old_quirk : &t->new_quirk;
    if (r->builds && quirk->line)
        tk_jinja_report_lacking(r, quirk->line, quirk->what.text);
    else if ((r->line = t->unknown_builtin.line))
        tk_jinja_raise(r, "%s", t->unknown_builtin.what.text);
    else if ((r->line = t->lack.line))
        tk_jinja_refuse(r, "%s", t->lack.what.text);
    r->line = 1;
}

static char *render(renderer *r, const json_t *variables, tk_arena *arena, size_t *size)
{
    check_obstacles(r);
    r->variables = tk_jinja_from_json(r, variables);
    run_block(r, r->template->root);
    *size = r->text.size;
    char *text =
        r->has_failed ? NULL : tk_arena_copy(arena, *size ? r->text.data : "", *size, r->report);
    for (size_t i = 0; i < CLASS_COUNT; i++)
        tk_pattern_free(r->classes[i]);
    tk_buffer_free(&r->text);
    tk_buffer_free(&r->items);
    tk_arena_free(&r->arena);
    return text;
}

char *tk_jinja_render(const tk_jinja *template, const json_t *variables, const struct tm *now,
                      size_t *size, tk_arena *arena, tk_report *report)
{
    return render(&(renderer){template, now, report}, variables, arena, size);
}

char *tk_jinja_try_in(tk_builds build, const tk_jinja *template, const json_t *variables,
                      tk_arena *arena, tk_report *report)
{
    return render(&(renderer){template, &tk_any_day, report, build}, variables, arena,
                  &(size_t){0});
}
