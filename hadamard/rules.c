/* Reading the prism.hadamard keys into a tk_rotation, and checking them as runtimes do. A fault
 * stops only the checks that depend on it, so that one run lists every fault, and each fault gives
 * one finding. */
#include "hadamard/keys.h"

#include "core/bytes.h"
#include "core/report/commands.h"
#include "gguf/names.h"
#include "model/family.h"
#include "model/names.h"

#include <inttypes.h>

#define RESTORE_KEYS "Restore the keys from a good copy with gguf-edit --hadamard-from."

typedef struct reading {
    const tk_header *header;
    tk_rotation *rotation;
    tk_report *report;
    bool has_signs;      /* explicit mode, with tables that could be read */
    bool lists_are_read; /* so a name that is not in the rotation is truly unlisted */
} reading;

static void offer(const reading *r, tk_action action, const char *key, const char *value)
{
    tk_offer(r->report, r->header->shell_path, action, key, value);
}

static bool has_type(const tk_value *value, const char *type)
{
    /* Runtimes take the sign tables as u32 too. */
    return strcmp(tk_value_type_label(value).text, type) == 0 ||
           (strcmp(type, "i32[]") == 0 && tk_value_is_array_of(value, TK_VALUE_U32));
}

/* The key's value, if it is present and has exactly this type. */
static const tk_value *optional(const reading *r, const char *key, const char *type)
{
    const tk_value *value = tk_header_get(r->header, key);
    if (!value || has_type(value, type))
        return value;
    tk_error(r->report, "hadamard.key_type", tk_at_key(key),
             "%s is stored as %s, and runtimes take only %s." TK_CURE
             "Store it as that with gguf-edit.",
             key, tk_value_type_label(value).text, type);
    uint64_t number;
    if (tk_value_uint(value, &number) && strcmp(type, "u32") == 0)
        offer(r, TK_DO_SET, key, tk_label_format("u32:%" PRIu64, number).text);
    if (tk_value_uint(value, &number) && strcmp(type, "bool") == 0)
        offer(r, TK_DO_SET, key, number ? "bool:true" : "bool:false");
    if (value->type == TK_VALUE_ARRAY && tk_converts_to(value, type))
        offer(r, TK_DO_RETYPE, key, "i32");
    return NULL;
}

static const tk_value *required(const reading *r, const char *key, const char *type)
{
    if (!tk_header_get(r->header, key))
        tk_error(r->report, "hadamard.key_missing", tk_at_key(key),
                 "%s is missing, so runtimes refuse the file." TK_CURE RESTORE_KEYS, key);
    return optional(r, key, type);
}

static void read_version(const reading *r)
{
    const char *key = TK_KEY_ROTATION_VERSION;
    if (!tk_header_get(r->header, key)) {
        bool tied = tk_value_is_true(tk_header_get(r->header, TK_KEY_TIED));
        tk_error(r->report, "hadamard.version_missing", tk_at_key(key),
                 "%s is missing while other rotation keys remain, so runtimes %s. Set it.", key,
                 tied ? "refuse the file" : "ignore the rotation and compute nonsense");
        offer(r, TK_DO_SET, key, tied ? "u32:2" : "u32:1");
    }
    const tk_value *value = optional(r, key, "u32");
    uint32_t version = value ? tk_load32(value->data) : 0;
    if (version == 1 || version == 2)
        r->rotation->version = version;
    else if (value)
        tk_error(r->report, "hadamard.version", tk_at_key(key),
                 "%s is %" PRIu32 ", and only 1 and 2 are known. Look for a newer ternkit and "
                 "runtime, or get another edition of the model.",
                 key, version);
}

static void read_block(const reading *r)
{
    const tk_value *value = required(r, TK_KEY_BLOCK_SIZE, "u32");
    uint32_t block = value ? tk_load32(value->data) : 0;
    if (tk_is_power_of_two(block))
        r->rotation->block = block;
    else if (value)
        tk_error(r->report, "hadamard.block_size", tk_at_key(TK_KEY_BLOCK_SIZE),
                 TK_KEY_BLOCK_SIZE " is %" PRIu32
                                   ", which is no power of two." TK_CURE RESTORE_KEYS,
                 block);
}

static void read_constant(const reading *r, const char *key, const char *code, const char *text)
{
    const tk_value *value = required(r, key, "string");
    if (!tk_header_get(r->header, key))
        offer(r, TK_DO_SET, key, tk_label_format("string:%s", text).text);
    if (!value || tk_value_is_text(value, text))
        return;
    tk_error(r->report, code, tk_at_key(key),
             "%s is '%s', and runtimes know only '%s'. Set it to that if it is misspelt.", key,
             tk_text_label(value).text, text);
    offer(r, TK_DO_SET, key, text);
}

/* Checks the widths, and whether they account for exactly `values` signs. */
static bool check_widths(const reading *r, const tk_value *widths, uint64_t values)
{
    const tk_place place = tk_at_key(TK_KEY_SIGN_WIDTHS);
    uint64_t total = 0, block = tk_max(r->rotation->block, 1);
    if (widths->count == 0)
        return TK_FAIL(r->report, "hadamard.sign_widths", place,
                       TK_KEY_SIGN_WIDTHS
                       " is empty, though the sign mode is explicit." TK_CURE RESTORE_KEYS);
    for (uint64_t i = 0; i < widths->count; i++) {
        int32_t width = (int32_t)tk_load32(widths->data + 4 * i);
        if (width <= 0 || (uint64_t)width % block != 0)
            tk_error(r->report, "hadamard.sign_widths", place,
                     "The sign width %" PRId32
                     " is not a positive multiple of the block size %" PRIu64
                     "." TK_CURE RESTORE_KEYS,
                     width, block);
        if (width <= 0)
            return false;
        total += (uint64_t)width;
    }
    return total == values ||
           TK_FAIL(r->report, "hadamard.sign_count", tk_at_key(TK_KEY_SIGN_VALUES),
                   TK_KEY_SIGN_VALUES " has %" PRIu64 " signs, but the widths add up to %" PRIu64
                                      "." TK_CURE RESTORE_KEYS,
                   values, total);
}

static bool read_sign_table(const reading *r, uint32_t width, const char *values, uint64_t first)
{
    if (tk_rotation_signs(r->rotation, width))
        return TK_FAIL(r->report, "hadamard.sign_widths", tk_at_key(TK_KEY_SIGN_WIDTHS),
                       "The sign width %" PRIu32 " is listed twice." TK_CURE RESTORE_KEYS, width);
    float *signs = tk_rotation_add_signs(r->rotation, width, r->report);
    for (uint64_t i = 0; signs && i < width; i++) {
        int32_t sign = (int32_t)tk_load32(values + 4 * (first + i));
        if (sign != 1 && sign != -1)
            tk_error(r->report, "hadamard.sign_value",
                     (tk_place){.key = TK_KEY_SIGN_VALUES, .unit = "item", .index = first + i},
                     "Item %" PRIu64 " of " TK_KEY_SIGN_VALUES " is %" PRId32
                     ", not +1 or -1." TK_CURE RESTORE_KEYS,
                     first + i, sign);
        signs[i] = (float)sign;
    }
    return signs != NULL;
}

static bool read_sign_tables(const reading *r)
{
    const tk_value *widths = required(r, TK_KEY_SIGN_WIDTHS, "i32[]");
    const tk_value *values = required(r, TK_KEY_SIGN_VALUES, "i32[]");
    bool ok = widths && values && check_widths(r, widths, values->count);
    for (uint64_t i = 0, first = 0; ok && i < widths->count; i++) {
        uint32_t width = tk_load32(widths->data + 4 * i);
        ok = read_sign_table(r, width, values->data, first);
        first += width;
    }
    return ok;
}

static void read_signs(reading *r)
{
    const tk_value *mode = required(r, TK_KEY_SIGN_MODE, "string");
    const tk_value *widths = tk_header_get(r->header, TK_KEY_SIGN_WIDTHS);
    const tk_value *values = tk_header_get(r->header, TK_KEY_SIGN_VALUES);
    if (tk_value_is_text(mode, "explicit")) {
        r->has_signs = read_sign_tables(r);
    } else if (mode && !tk_value_is_text(mode, "identity")) {
        tk_error(
            r->report, "hadamard.sign_mode", tk_at_key(TK_KEY_SIGN_MODE),
            TK_KEY_SIGN_MODE
            " is '%s'. Set it to explicit if the file has sign tables, and otherwise to identity.",
            tk_text_label(mode).text);
        offer(r, TK_DO_SET, TK_KEY_SIGN_MODE, values ? "explicit" : "identity");
    } else if (mode && ((widths && widths->size > 0) || (values && values->size > 0))) {
        tk_error(r->report, "hadamard.signs_ignored", tk_at_key(TK_KEY_SIGN_MODE),
                 TK_KEY_SIGN_MODE " is identity while sign tables are present, so runtimes ignore "
                                  "the signs and compute nonsense. Set it to explicit.");
        offer(r, TK_DO_SET, TK_KEY_SIGN_MODE, "explicit");
    }
}

static void check_width(const reading *r, const tk_tensor *tensor)
{
    uint64_t width = tensor->dims[0];
    if (r->rotation->block > 0 && width % r->rotation->block != 0)
        tk_error(r->report, "hadamard.block_width", tk_at_tensor(tensor->name),
                 "The block size %" PRIu32 " does not divide the width %" PRIu64
                 " of %s." TK_CURE RESTORE_KEYS,
                 r->rotation->block, width, tensor->name);
    else if (r->has_signs && !tk_rotation_signs(r->rotation, width))
        tk_error(r->report, "hadamard.signs_missing", tk_at_tensor(tensor->name),
                 "%s is folded, but no signs are declared for its width %" PRIu64
                 "." TK_CURE RESTORE_KEYS,
                 tensor->name, width);
}

static bool folds_head_alone(const tk_header *header)
{
    return tk_architecture_can(tk_architecture_of(header), TK_FOLDS_HEAD);
}

/* Takes one name from weight_names, or with `inverse` from inverse_weight_names. */
static void read_name(const reading *r, const tk_value *item, bool inverse)
{
    const tk_tensor *tensor = tk_header_tensor_named(r->header, item);
    const tk_label name = tk_text_label(item);
    const tk_place place = {name.text, inverse ? TK_KEY_INVERSE_NAMES : TK_KEY_WEIGHT_NAMES};
    bool is_foldable = folds_head_alone(r->header)
                           ? !inverse && tk_value_is_text(item, TK_OUTPUT_HEAD)
                       : inverse ? tk_value_is_text(item, TK_EMBEDDING)
                                 : tk_name_is_foldable(name.text);
    if (!is_foldable) {
        tk_error(r->report, inverse ? "hadamard.inverse_name" : "hadamard.not_foldable", place,
                 "%s lists %s, which runtimes cannot fold that way. Take it off the list if it is "
                 "stored plain.",
                 place.key, name.text);
        offer(r, TK_DO_TAKE, place.key, name.text);
    } else if (!tensor) {
        tk_error(r->report, "hadamard.tensor_missing", place,
                 "%s lists %s, which is not in the file. Take it off the list.", place.key,
                 name.text);
        offer(r, TK_DO_TAKE, place.key, name.text);
    } else if (tk_rotation_lists(r->rotation, tensor->name)) {
        tk_error(r->report, "hadamard.name_repeated", place,
                 "%s lists %s twice." TK_CURE RESTORE_KEYS, place.key, name.text);
        offer(r, TK_DO_TAKE, place.key, name.text);
        offer(r, TK_DO_APPEND, place.key, name.text);
    } else {
        check_width(r, tensor);
        if (inverse)
            r->rotation->embedding = true;
        else
            tk_rotation_add_weight(r->rotation, tensor->name, r->report);
    }
}

static void read_names(reading *r)
{
    const tk_value *weights = required(r, TK_KEY_WEIGHT_NAMES, "string[]");
    const tk_value *inverse = optional(r, TK_KEY_INVERSE_NAMES, "string[]");
    if (weights && weights->count == 0)
        tk_error(r->report, "hadamard.no_weights", tk_at_key(TK_KEY_WEIGHT_NAMES),
                 TK_KEY_WEIGHT_NAMES " is empty." TK_CURE RESTORE_KEYS);
    for (tk_value rest = weights ? *weights : (tk_value){0}, item; tk_value_next(&rest, &item);)
        read_name(r, &item, false);
    for (tk_value rest = inverse ? *inverse : (tk_value){0}, item; tk_value_next(&rest, &item);)
        read_name(r, &item, true);
    r->lists_are_read = weights && (inverse || !tk_header_get(r->header, TK_KEY_INVERSE_NAMES));
}

static void read_grouping(const reading *r)
{
    tk_rotation *rotation = r->rotation;
    rotation->grouped_heads = tk_value_is_true(optional(r, TK_KEY_GROUPED, "bool"));
    uint64_t keys = rotation->key_heads, values = rotation->value_heads;
    for (size_t i = 0; rotation->grouped_heads && i < rotation->weight_count; i++) {
        const tk_tensor *tensor = tk_header_tensor(r->header, rotation->weights[i]);
        if (tk_name_has_value_heads(tensor->name) &&
            (keys == 0 || values == 0 || values % keys != 0 || tensor->dims[0] % values != 0))
            tk_error(r->report, "hadamard.head_geometry", tk_at_tensor(tensor->name),
                     "gdn_v_grouped is set, but the width %" PRIu64
                     " of %s does not divide into %" PRIu64
                     " value heads (ssm.time_step_rank) over %" PRIu64
                     " key heads (ssm.group_count)." TK_CURE "Correct those keys with gguf-edit.",
                     tensor->dims[0], tensor->name, values, keys);
    }
}

static void read_tying(const reading *r)
{
    const tk_rotation *rotation = r->rotation;
    const tk_value *flag = optional(r, TK_KEY_TIED, "bool");
    bool tied = tk_value_is_true(flag), has_head = tk_header_tensor(r->header, TK_OUTPUT_HEAD);
    if (rotation->version == 0 || (!flag && tk_header_get(r->header, TK_KEY_TIED)))
        return;

    bool should_tie = rotation->embedding && !has_head;
    if (tied != (rotation->version == 2))
        tk_error(r->report, "hadamard.tied_version", tk_at_key(TK_KEY_TIED),
                 TK_KEY_TIED " is %s in version %" PRIu32
                             ", but must be true exactly in version 2. Make them agree.",
                 tied ? "true" : "not true", rotation->version);
    else if (tied && !should_tie && r->lists_are_read)
        tk_error(
            r->report, "hadamard.tied_output", tk_at_key(TK_KEY_TIED),
            "Version 2 needs a folded embedding and no output.weight, but the file has %s." TK_CURE
            "%s",
            has_head ? "an output.weight" : "no folded embedding",
            has_head ? "Use version 1." : RESTORE_KEYS);
    else if (!tied && should_tie)
        tk_error(r->report, "hadamard.tied_embedding", tk_at_key(TK_KEY_ROTATION_VERSION),
                 "The folded embedding is also the output head, which needs version 2. Use that.");
    else
        return;
    if (should_tie || has_head)
        tk_offer_tying(r->header, should_tie, r->report);
}

static void check_architecture(const reading *r)
{
    if (!tk_architecture_can(tk_architecture_of(r->header), TK_FOLDS) &&
        !folds_head_alone(r->header))
        tk_error(r->report, "hadamard.architecture", tk_at_key(TK_KEY_ARCHITECTURE),
                 "Runtimes refuse a rotation on the architecture '%s'; they take %s. Get an "
                 "edition that is not folded.",
                 tk_text_label(tk_header_get(r->header, TK_KEY_ARCHITECTURE)).text,
                 tk_architecture_list(TK_FOLDS).text);
}

tk_rotation *tk_rotation_read(const tk_header *header, tk_report *report)
{
    tk_rotation *rotation = tk_rotation_new(header, report);
    if (!rotation || !tk_rotation_is_declared(header))
        return rotation;
    reading r = {.header = header, .rotation = rotation, .report = tk_report_begin(report)};
    if (r.report) {
        read_version(&r);
        check_architecture(&r);
        read_block(&r);
        read_constant(&r, TK_KEY_TRANSFORM, "hadamard.transform", TK_TRANSFORM_NAME);
        read_constant(&r, TK_KEY_AXIS, "hadamard.axis", TK_AXIS_NAME);
        read_signs(&r);
        read_names(&r);
        read_grouping(&r);
        read_tying(&r);
        if (r.lists_are_read && !folds_head_alone(header))
            tk_rotation_suspect(rotation, header, r.report);
    }
    if (tk_report_end(report, r.report))
        return rotation;
    tk_rotation_free(rotation);
    return NULL;
}

bool tk_rotation_peek(const tk_header *header, tk_rotation **rotation, bool *is_suspect,
                      tk_report *report)
{
    tk_report *found = tk_report_begin(report);
    *rotation = found ? tk_rotation_read(header, found) : NULL;
    bool ok = found && !tk_report_blames_environment(found);
    if (is_suspect)
        *is_suspect = ok && tk_report_size(found) > 0;
    tk_report_free(found);
    return ok || tk_out_of_memory(report);
}
