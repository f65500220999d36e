/* Checks each hyperparameter by itself: that it is there if needed, and has a type, a length and a
 * value that llama.cpp accepts. */
#include "verify/rules.h"

#include "core/bytes.h"
#include "core/report/commands.h"
#include "gguf/names.h"
#include "model/names.h"
#include "model/tensors.h"

#include <inttypes.h>

enum { ROPE_SECTIONS = 4 };

static bool is_stored_as(const tk_header *header, tk_parameter parameter, uint64_t size)
{
    const tk_value *value = tk_parameter_value(header, parameter);
    return value && value->type == TK_VALUE_U32 && tk_load32(value->data) == size;
}

void tk_offer_fitting_sizes(const tk_hyperparameters *model, tk_parameter needed, tk_report *report)
{
    uint64_t sizes[TK_PARAMETER_COUNT];
    const tk_header *header = model->header;
    /* A repeat of a finding shows no command, and fitting takes a pass over the tensors. */
    if (!tk_report_last(report) || !model->is_known || !tk_fit_sizes(model, sizes) ||
        (needed != TK_PARAMETER_COUNT &&
         (sizes[needed] == 0 || is_stored_as(header, needed, sizes[needed]))))
        return;
    /* An absent key may stay so if its default will be right once the others are set. */
    uint64_t head_size = sizes[TK_PARAMETER_WIDTH] / tk_max(sizes[TK_PARAMETER_HEADS], 1);
    const uint64_t defaults[TK_PARAMETER_COUNT] = {
        [TK_PARAMETER_KV_HEADS] = sizes[TK_PARAMETER_HEADS],
        [TK_PARAMETER_KEY_SIZE] = head_size,
        [TK_PARAMETER_VALUE_SIZE] = head_size,
        [TK_PARAMETER_ROPE_SIZE] = sizes[TK_PARAMETER_KEY_SIZE],
    };
    for (tk_parameter p = 0; p < TK_PARAMETER_COUNT; p++)
        if (sizes[p] > 0 && sizes[p] <= UINT32_MAX && !is_stored_as(header, p, sizes[p]) &&
            (tk_parameter_value(header, p) || sizes[p] != defaults[p]))
            tk_offer_u32(report, header, tk_parameter_key(header, p).text, sizes[p]);
}

/* After pruning, a list keeps its old length. If its items are equal, one number says the same. */
static void offer_length(const tk_hyperparameters *m, tk_parameter p, const tk_value *list,
                         tk_report *report)
{
    tk_label key = tk_parameter_key(m->header, p);
    uint64_t first = tk_parameter_at(m->header, p, 0), same = 0;
    while (same < list->count && tk_parameter_at(m->header, p, same) == first)
        same++;
    if (p == TK_PARAMETER_ROPE_SECTIONS && list->count == ROPE_SECTIONS - 1)
        tk_offer(report, m->header->shell_path, TK_DO_APPEND, key.text, "0");
    else if (p != TK_PARAMETER_ROPE_SECTIONS && p != TK_PARAMETER_DELTA_LAYERS && first > 0 &&
             same == list->count)
        tk_offer_u32(report, m->header, key.text, first);
    else
        tk_offer_fitting_sizes(m, p, report);
}

static void check_list(const tk_hyperparameters *m, tk_parameter p, const char *key,
                       tk_report *report)
{
    const tk_value *value = tk_header_get(m->header, key);
    bool per_layer = tk_parameter_about(p)->form != TK_FORM_SECTIONS;
    uint64_t wanted = per_layer ? m->layers : ROPE_SECTIONS;
    if (!tk_check_key_type(m->header, key, "i32[] u32[] bool[] ", false, report) || wanted == 0 ||
        value->count == wanted)
        return;
    tk_error(report, "model.array_length", tk_at_key(key),
             "%s has %" PRIu64 " item%s for %" PRIu64
             " %s, so runtimes refuse the model." TK_CURE_SET_KEY,
             key, value->count, tk_plural(value->count), wanted, per_layer ? "blocks" : "sections");
    offer_length(m, p, value, report);
}

static void check_word(const tk_header *header, const tk_parameter_info *info, const char *key,
                       tk_report *report)
{
    const tk_value *value = tk_header_get(header, key);
    if (!info->words || tk_value_is_among(value, info->words))
        return;
    /* The converter turns that scaling into a tensor, and leaves the key out. */
    bool is_redundant =
        tk_value_is_text(value, "llama3") && tk_header_tensor(header, TK_ROPE_FREQS);
    tk_error(report, "model.key_value", tk_at_key(key),
             "%s is '%s', and llama.cpp aborts on any word but these: %.*s. %s", key,
             tk_text_label(value).text, (int)strlen(info->words) - 1, info->words,
             is_redundant ? "rope_freqs.weight holds that scaling, so remove the key."
                          : "Set one of them, or remove the key to get the default.");
    tk_offer(report, header->shell_path, TK_DO_REMOVE, key, NULL);
}

static void check_parameter(const tk_hyperparameters *m, tk_parameter p, tk_report *report)
{
    static const char *const types[] = {
        [TK_FORM_SIZE] = "u32 ",  [TK_FORM_COUNT] = "u32 ",    [TK_FORM_PER_LAYER] = "u32 ",
        [TK_FORM_HEADS] = "u32 ", [TK_FORM_SECTIONS] = "i32 ", [TK_FORM_REAL] = "f32 ",
        [TK_FORM_FLAG] = "bool ", [TK_FORM_TEXT] = "string ",  [TK_FORM_TEXTS] = "string[] ",
    };
    const tk_parameter_info *info = tk_parameter_about(p);
    tk_label key = tk_parameter_key(m->header, p);
    const tk_value *value = tk_header_get(m->header, key.text);
    /* Other architectures may have no heads, or another kind of norm. */
    bool is_judged = m->is_known || info->use == TK_KEY_NEEDED_BY_ANY;
    double number;
    if (!value) {
        if (tk_parameter_is_needed(m, p) && !tk_report_missing_key(m->header, key.text, report))
            tk_offer_fitting_sizes(m, p, report);
    } else if (value->type == TK_VALUE_ARRAY && tk_parameter_takes_array(p)) {
        check_list(m, p, key.text, report);
    } else if (!tk_check_key_type(m->header, key.text, types[info->form], false, report)) {
        return;
    } else if (is_judged && tk_value_real(value, &number) && !tk_parameter_allows(p, number)) {
        tk_error(report, "model.key_value", tk_at_key(key.text),
                 "%s is %s, which no model can have." TK_CURE_SET_KEY, key.text,
                 tk_number_label(value).text);
        tk_offer_fitting_sizes(m, p, report);
    } else {
        check_word(m->header, info, key.text, report);
    }
}

void tk_check_parameters(const tk_hyperparameters *model, tk_report *report)
{
    for (tk_parameter p = 0; p < TK_PARAMETER_COUNT; p++)
        if (tk_parameter_is_read(model, p))
            check_parameter(model, p, report);
}
