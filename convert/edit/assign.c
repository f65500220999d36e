/* The edits of keys that gguf-edit takes as "KEY=TEXT": set, retype, append, take and rename.
 *
 * `apply` splits the argument and calls one edit, which builds the whole new value in a tk_literal
 * and stores it last, so that a failure changes nothing. A value's type is the one given as
 * "TYPE:", or else that of the existing key, or of a well-known key. A new key with no type becomes
 * a string, unless its name looks misspelt or its text looks like a number or a list. */
#include "convert/edit/assign.h"

#include "convert/edit/edit.h"
#include "convert/edit/known_keys.h"
#include "convert/edit/literal.h"
#include "convert/plan/planner.h"
#include "core/report/commands.h"
#include "core/text/textfile.h"
#include "gguf/names.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

typedef struct edit {
    tk_header *header;
    tk_plan *plan; /* that owns the header; set only for an edit that reads a file */
    const char *key;
    const char *text; /* after the "=" */
    tk_literal result;
    tk_arena arena;
    tk_report *report;
} edit;

static bool check_name(const char *name, tk_report *report)
{
    size_t length = 0;
    while ((unsigned char)name[length] > ' ')
        length++;
    return (length > 0 && length <= TK_MAX_NAME_BYTES && name[length] == '\0') ||
           TK_FAIL(report, "usage.key_name", tk_nowhere(),
                   "'%.80s' is no name for a key. Give one such as general.name, with no blank in "
                   "it or around the '='.",
                   name);
}

static bool apply(edit e, const char *assignment, const char *form, bool (*change)(edit *e))
{
    const char *equals = strchr(assignment, '=');
    if (!equals)
        return TK_FAIL(e.report, "usage.assignment", tk_nowhere(),
                       "'%.80s' has no '='. Write it as %s.", assignment, form);
    e.key = tk_arena_copy(&e.arena, assignment, (size_t)(equals - assignment), e.report);
    e.text = equals + 1;
    e.result = (tk_literal){e.key, TK_VALUE_STRING};
    bool ok =
        e.key && (tk_header_get(e.header, e.key) || check_name(e.key, e.report)) && change(&e);
    tk_buffer_free(&e.result.bytes);
    tk_arena_free(&e.arena);
    return ok;
}

static bool store(const edit *e)
{
    tk_value value = tk_literal_value(&e->result);
    return tk_header_set(e->header, e->key, &value, e->report);
}

/* Takes a leading "TYPE:" off the text, if there is one. "int:" and "float:" are the types of
 * llama.cpp's --override-kv, and keep the width of the existing key. */
static bool take_type(edit *e)
{
    const tk_value *old = tk_header_get(e->header, e->key);
    size_t length = strcspn(e->text, ":");
    bool is_integer = tk_value_int(old, &(int64_t){0}) || tk_value_uint(old, &(uint64_t){0});
    if (tk_starts_with(e->text, "int:"))
        e->result.type = old && is_integer            ? old->type
                         : e->text[length + 1] == '-' ? TK_VALUE_I32
                                                      : TK_VALUE_U32;
    else if (tk_starts_with(e->text, "float:"))
        e->result.type = old && old->type == TK_VALUE_F64 ? TK_VALUE_F64 : TK_VALUE_F32;
    else if (!e->text[length] || !tk_literal_name_type(&e->result, e->text, length))
        return false;
    e->text += length + 1;
    return true;
}

/* Whether it might be a number, a bool or a list, perhaps after a misspelt type. */
static bool may_be_data(const char *text)
{
    size_t word = strcspn(text, ": \n");
    text += text[word] == ':' ? word + 1 : 0;
    text += strspn(text, " \t\n");
    char *end;
    strtod(text, &end);
    bool is_flag = strcasecmp(text, "true") == 0 || strcasecmp(text, "false") == 0;
    return is_flag || *text == '[' || (end > text && end[strspn(end, " \t\n")] == '\0');
}

static bool infer_type(edit *e)
{
    const tk_value *old = tk_header_get(e->header, e->key);
    if (old) {
        e->result = tk_literal_like(e->key, old);
        return true;
    }
    if (tk_literal_known_type(&e->result))
        return true;
    tk_nearest nearest = {.word = e->key};
    for (size_t i = 0; i < e->header->key_count; i++)
        tk_nearest_offer(&nearest, e->header->keys[i].name);
    tk_offer_known_keys(&nearest);
    bool may_be_typo = nearest.best && nearest.distance <= 2;
    return (!may_be_typo && !may_be_data(e->text)) ||
           TK_FAIL(e->report, "usage.no_such_key", tk_at_key(e->key),
                   "The file has no key %s.%s To add it, give its type, as in %s=TYPE:%s. The "
                   "types are " TK_VALUE_TYPE_LIST ".",
                   e->key, tk_nearest_hint(&nearest).text, e->key, e->plan ? "PATH" : "VALUE");
}

/* For "KEY[INDEX]=VALUE". */
static bool assign_item(edit *e)
{
    const char *bracket = strrchr(e->key, '['), *digits = bracket + 1;
    const char *name = tk_arena_copy(&e->arena, e->key, (size_t)(bracket - e->key), e->report);
    const tk_value *list = name ? tk_header_get(e->header, name) : NULL;
    if (!list || list->type != TK_VALUE_ARRAY)
        return name && TK_FAIL(e->report, "usage.not_a_list", tk_at_key(name),
                               "The file has no list %s, so %s is no item of one. Check the name, "
                               "or set the whole list.",
                               name, e->key);
    size_t length = strspn(digits, "0123456789");
    uint64_t index =
        length > 0 && strcmp(digits + length, "]") == 0 ? strtoull(digits, NULL, 10) : UINT64_MAX;
    if (index >= list->count)
        return TK_FAIL(e->report, "usage.no_such_item", tk_at_key(name),
                       "%s has %" PRIu64 " items, so it has no item %s. They count from 0.", name,
                       list->count, bracket);
    const char *text = e->text;
    if (!take_type(e) || e->result.type != list->item_type)
        e->text = text;
    e->result = tk_literal_like(e->key = name, list);
    for (tk_value rest = *list, item; tk_value_next(&rest, &item);)
        if (!(e->result.count == index ? tk_literal_parse_item(&e->result, e->text, e->report)
                                       : tk_literal_add(&e->result, &item, e->report)))
            return false;
    return store(e);
}

static bool assign(edit *e)
{
    if (strchr(e->key, '[') && tk_ends_with(e->key, "]") && !tk_header_get(e->header, e->key))
        return assign_item(e);
    return (take_type(e) || infer_type(e)) &&
           (e->result.is_list ? tk_list_parse_json : tk_literal_parse_item)(&e->result, e->text,
                                                                            e->report) &&
           store(e);
}

/* Whether the bytes are those of the string, or of the list's items on a line each. Such a file is
 * the value as it was printed, which may hold what no text can, such as a broken character. */
static bool is_printed_form(const tk_value *value, const char *bytes, size_t size)
{
    if (value->type != TK_VALUE_ARRAY)
        return tk_value_equal(value, &(tk_value){TK_VALUE_STRING, .data = bytes, .size = size});
    size_t at = 0;
    for (tk_value rest = *value, item; tk_value_next(&rest, &item); at += item.size + 1)
        if (item.type != TK_VALUE_STRING || item.size >= size - at ||
            memcmp(item.data, bytes + at, item.size) != 0 || bytes[at + item.size] != '\n')
            return false;
    return at == size;
}

static bool assign_file(edit *e)
{
    bool is_typed = take_type(e);
    const char *path = e->text;
    const tk_value *old = tk_header_get(e->header, e->key);
    size_t size;
    char *text = tk_plan_protect(e->plan, path, e->report)
                     ? tk_read_bytes(&e->arena, path, &size, e->report)
                     : NULL;
    tk_literal like = old ? tk_literal_like(e->key, old) : e->result;
    bool keeps_type =
        !is_typed || (like.type == e->result.type && like.is_list == e->result.is_list);
    if (text && old && keeps_type && is_printed_form(old, text, size))
        return true;
    if (!text || !(e->text = text = tk_decode_text(&e->arena, text, &size, path, e->report)))
        return false;
    if (!*text && !(is_typed ? e->result.is_list : like.is_list))
        return TK_FAIL(e->report, "text.empty", tk_at_key(e->key),
                       "The file %s is empty." TK_CURE
                       "Check what wrote it; for an empty string, use --set %s=string:",
                       path, e->key);
    return (is_typed || infer_type(e)) &&
           (e->result.is_list ? tk_list_parse_file(&e->result, text, old, e->report)
                              : tk_literal_parse_item(&e->result, text, e->report)) &&
           store(e);
}

bool tk_header_assign(tk_header *header, const char *assignment, tk_report *report)
{
    return apply((edit){header, .report = report}, assignment, "KEY=VALUE or KEY=TYPE:VALUE",
                 assign);
}

bool tk_plan_assign_file(tk_plan *plan, const char *assignment, tk_report *report)
{
    return apply((edit){plan->keys, plan, .report = report}, assignment, "KEY=PATH", assign_file);
}

/* Adds the items of a list to the result, but for those equal to `left_out`. */
static bool add_items(edit *e, tk_value list, const tk_value *left_out)
{
    for (tk_value item; tk_value_next(&list, &item);)
        if (!tk_value_equal(&item, left_out) && !tk_literal_add(&e->result, &item, e->report))
            return false;
    return true;
}

static bool retype(edit *e)
{
    const tk_value *old = tk_require_key(e->header, e->key, e->report);
    if (!old)
        return false;
    if (!tk_literal_name_type(&e->result, e->text, strlen(e->text)))
        return TK_FAIL(e->report, "usage.value", tk_at_key(e->key),
                       "'%.80s' is no type. Choose from " TK_VALUE_TYPE_LIST ".", e->text);
    if (old->type != TK_VALUE_ARRAY)
        return tk_literal_add(&e->result, old, e->report) && store(e);
    e->result.is_list = true;
    return add_items(e, *old, NULL) && store(e);
}

bool tk_header_retype(tk_header *header, const char *assignment, tk_report *report)
{
    return apply((edit){header, .report = report}, assignment, "KEY=TYPE", retype);
}

/* Starts the result as an empty list like the key's, and returns the key's. */
static const tk_value *start_list(edit *e)
{
    const tk_value *list = tk_require_key(e->header, e->key, e->report);
    if (!list)
        return NULL;
    e->result = tk_literal_like(e->key, list);
    if (e->result.is_list)
        return list;
    tk_error(e->report, "usage.not_a_list", tk_at_key(e->key),
             "%s is a single %s, not a list." TK_CURE "Change it with --set.", e->key,
             tk_value_type_name(list->type));
    return NULL;
}

static bool append(edit *e)
{
    e->result.is_list = true;
    if (tk_header_get(e->header, e->key)) {
        const tk_value *list = start_list(e);
        if (!list || !add_items(e, *list, NULL))
            return false;
    }
    return tk_literal_parse_item(&e->result, e->text, e->report) && store(e);
}

bool tk_header_append(tk_header *header, const char *assignment, tk_report *report)
{
    return apply((edit){header, .report = report}, assignment, "KEY=ITEM", append);
}

static bool refuse_absent_item(edit *e, tk_value list)
{
    tk_nearest nearest = {.word = e->text};
    tk_label hint = {""};
    for (tk_value item; tk_value_next(&list, &item);) {
        tk_label text = tk_text_label(&item);
        tk_nearest_offer(&nearest, text.text);
        if (nearest.best == text.text) { /* `text` is about to go, so make the hint now */
            hint = tk_nearest_hint(&nearest);
            nearest.best = "";
        }
    }
    tk_error(e->report, "usage.no_such_item", tk_at_key(e->key), "%s does not list '%.80s'.%s",
             e->key, e->text, e->result.type == TK_VALUE_STRING ? hint.text : "");
    tk_offer(e->report, e->header->shell_path, TK_DO_SHOW_KEY, e->key, NULL);
    return false;
}

static bool take(edit *e)
{
    const tk_value *list = start_list(e);
    tk_literal wanted = {e->key, e->result.type};
    bool ok = list && tk_literal_parse_item(&wanted, e->text, e->report);
    tk_value item = tk_literal_value(&wanted);
    ok = ok && add_items(e, *list, &item) &&
         (e->result.count < list->count ? store(e) : refuse_absent_item(e, *list));
    tk_buffer_free(&wanted.bytes);
    return ok;
}

bool tk_header_take(tk_header *header, const char *assignment, tk_report *report)
{
    return apply((edit){header, .report = report}, assignment, "KEY=ITEM", take);
}

static bool rename_key(edit *e)
{
    const tk_value *old = tk_require_key(e->header, e->key, e->report);
    if (!old || !check_name(e->text, e->report))
        return false;
    if (tk_header_get(e->header, e->text))
        return TK_FAIL(e->report, "usage.key_exists", tk_at_key(e->text),
                       "The file has a key %s already. Remove that first, or choose another name.",
                       e->text);
    return tk_header_set(e->header, e->text, old, e->report) &&
           tk_header_remove(e->header, e->key) > 0;
}

/* For a name with "*". A renamed key moves to the end, so `i` advances only past the keys that
 * stay. */
static bool rename_keys(edit *e)
{
    edit one = *e;
    size_t count = 0;
    for (size_t i = 0, left = e->header->key_count; left > 0 && i < e->header->key_count; left--) {
        one.key = e->header->keys[i].name;
        if (!tk_rename(&e->arena, one.key, e->key, e->text, &one.text, e->report) ||
            (one.text && !rename_key(&one)))
            return false;
        if (one.text)
            count++;
        else
            i++;
    }
    return count > 0 || tk_require_key(e->header, e->key, e->report);
}

bool tk_header_rename(tk_header *header, const char *assignment, tk_report *report)
{
    return apply((edit){header, .report = report}, assignment, "OLD=NEW",
                 strchr(assignment, '*') ? rename_keys : rename_key);
}

static bool assign_key(tk_plan *plan, const tk_header *planned, const void *assignment,
                       tk_report *report)
{
    (void)planned;
    plan->keeps_file_type |= tk_starts_with(assignment, TK_KEY_FILE_TYPE "=");
    return tk_header_assign(plan->keys, assignment, report);
}

bool tk_plan_assign(tk_plan *plan, const char *assignment, tk_report *report)
{
    return tk_plan_apply(plan, assign_key, assignment, report);
}
