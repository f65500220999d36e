/* The planner that moves matrices into interleaved layouts and back, and the names by which users
 * choose layouts. The engine does the interleaving. */
#include "convert/repack/repack.h"

#include "convert/plan/planner.h"
#include "core/bytes.h"
#include "core/report/commands.h"
#include "gguf/names.h"
#include "model/names.h"
#include "quant/source.h"

#include <strings.h>

/* What other projects call our layouts. */
static const struct {
    const char *theirs, *ours;
} aliases[] = {{"Q1_0_4x8", "Q1_0_4x1"}, {"Q4_0_R8", "Q4_0_8x4"}, {"Q8_0_R8", "Q8_0_8x4"}};

/* Whether `word` is the full name, or the part after the type. */
static bool spells(const char *word, const char *name)
{
    return strcasecmp(word, name) == 0 || strcasecmp(word, strrchr(name, '_') + 1) == 0;
}

static bool names_layout(const char *word, const tk_layout *layout)
{
    for (size_t i = 0; i < TK_COUNT(aliases); i++)
        if (strcmp(aliases[i].ours, layout->name) == 0 && spells(word, aliases[i].theirs))
            return true;
    return spells(word, layout->name);
}

static bool parse_name(const char *word, tk_layout_choice *choice, tk_report *report)
{
    bool plain = strcasecmp(word, "plain") == 0, known = plain;
    tk_nearest nearest = {.word = word};
    const tk_layout *layout;
    for (size_t i = 0; (layout = tk_layout_at(i)); i++) {
        tk_nearest_offer(&nearest, layout->name);
        tk_nearest_offer(&nearest, strrchr(layout->name, '_') + 1);
        if (!plain && !names_layout(word, layout))
            continue;
        known = choice->chosen[layout->type] = true;
        choice->layout[layout->type] = plain ? NULL : layout;
    }
    tk_nearest_offer(&nearest, "plain");
    if (strcasecmp(word, "auto") != 0)
        tk_nearest_offer(&nearest, "auto");
    return known || TK_FAIL(report, "usage.layout", tk_nowhere(),
                            "'%s' is no layout.%s" TK_CURE "gguf-repack --list shows them.", word,
                            tk_nearest_hint(&nearest).text);
}

bool tk_layout_choice_parse(const char *names, tk_layout_choice *choice, tk_report *report)
{
    *choice = (tk_layout_choice){0};
    for (;; names++) {
        size_t length = strcspn(names, ",");
        if (!parse_name(tk_label_format("%.*s", (int)length, names).text, choice, report))
            return false;
        names += length;
        if (!*names)
            return true;
    }
}

bool tk_tensor_takes_layout(const tk_tensor *tensor, const tk_layout *layout)
{
    return tensor->type == layout->type && tensor->count > 0 && tensor->dims[0] <= TK_MAX_ROW &&
           !tk_name_is_lookup(tensor->name) && tk_tensor_fits(tensor, layout->type, layout);
}

uint64_t tk_weights_taking_layout(const tk_header *header, const tk_layout *layout)
{
    uint64_t weights = 0;
    for (size_t i = 0; i < header->tensor_count; i++)
        if (tk_tensor_takes_layout(&header->tensors[i], layout))
            weights += header->tensors[i].count;
    return weights;
}

/* The names of the layouts that some tensor takes, of one type or, for TK_UNKNOWN, of all. */
static tk_name_list possible_layouts(const tk_header *header, tk_type type)
{
    tk_name_list list = {0};
    const tk_layout *layout;
    for (size_t i = 0; (layout = tk_layout_at(i)); i++)
        if ((type == TK_UNKNOWN || type == layout->type) &&
            tk_weights_taking_layout(header, layout) > 0)
            tk_name_list_add(&list, layout->name);
    return list;
}

bool tk_refuse_repack(const tk_header *header, tk_report *report)
{
    tk_name_list possible = possible_layouts(header, TK_UNKNOWN);
    if (*possible.text)
        return TK_FAIL(report, "repack.nothing_fits", tk_nowhere(),
                       "No matrix in %s has the type and the rows for that layout. Choose auto, or "
                       "one that it takes: %s.",
                       header->shell_path, possible.text);
    tk_error(report, "repack.nothing_fits", tk_nowhere(),
             "No matrix in %s has the type and the rows for any layout." TK_CURE
             "Convert it first to a type that gguf-repack --list shows.",
             header->shell_path);
    for (size_t i = 0; i < header->tensor_count; i++) {
        const tk_tensor *tensor = &header->tensors[i];
        if (tk_type_is_low_bit(tensor->type) && tensor->type != TK_PQ2_0) {
            tk_offer(report, header->shell_path, TK_DO_PQ2_0, NULL, NULL);
            break;
        }
    }
    return false;
}

static void explain_plain(const tk_tensor *tensor, const tk_layout *layout, tk_report *report)
{
    if (tk_name_is_lookup(tensor->name))
        tk_note(report, "repack.lookup", tk_at_tensor(tensor->name),
                "%s stays plain, since runtimes look it up a row at a time.", tensor->name);
    else
        tk_note(report, "repack.shape", tk_at_tensor(tensor->name),
                "%s (%s) stays plain, since %s takes rows %u at a time, of up to %d weights.",
                tensor->name, tk_shape_label(tensor).text, layout->name, layout->rows, TK_MAX_ROW);
}

static void explain_unchosen(const tk_header *header, const tk_layout_choice *choice,
                             tk_report *report)
{
    for (tk_type type = 0; type < TK_TYPE_COUNT; type++) {
        tk_name_list possible = possible_layouts(header, type);
        if (type != TK_UNKNOWN && !choice->chosen[type] && *possible.text)
            tk_note(report, "repack.other_type", tk_nowhere(),
                    "The %s matrices stay as they are. To repack them too, add one of these after "
                    "a comma: %s.",
                    tk_type_name(type), possible.text);
    }
}

/* ik_llama.cpp labels a file in one of its layouts with a general.file_type of its own. */
int tk_file_type_in(tk_type type, const tk_layout *layout)
{
    static const struct {
        uint32_t id;
        int file_type;
    } labels[] = {{202, 202}, {208, 207}};
    for (size_t i = 0; layout && i < TK_COUNT(labels); i++)
        if (layout->id == labels[i].id)
            return labels[i].file_type;
    return tk_type_about(type)->file_type;
}

/* Changes general.file_type as tensors enter or leave this layout. A value that is not the expected
 * one is left alone, so that undoing the repack restores the file. */
static bool relabel(tk_plan *plan, const tk_header *planned, const tk_layout *layout,
                    tk_report *report)
{
    const tk_value *label = tk_header_get(plan->keys, TK_KEY_FILE_TYPE);
    bool had = false, has = false;
    for (size_t i = 0; i < plan->step_count; i++) {
        had |= planned->tensors[i].layout == layout;
        has |= plan->steps[i].layout == layout;
    }
    int before = tk_file_type_in(layout->type, had ? layout : NULL);
    int after = tk_file_type_in(layout->type, has ? layout : NULL);
    return before == after || !label || label->type != TK_VALUE_U32 ||
           tk_load32(label->data) != (uint32_t)before ||
           tk_header_set_number(plan->keys, TK_KEY_FILE_TYPE, TK_VALUE_U32, (uint64_t)after,
                                report);
}

static void explain_readers(const tk_plan *plan, tk_report *report)
{
    bool has_layout = false, ours = false;
    for (const tk_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        ours |= step->layout && step->layout->id >= TK_LAYOUT_FIRST_OWN_ID;
        has_layout |= step->layout != NULL;
    }
    if (has_layout)
        tk_note(report, "repack.readers", tk_nowhere(),
                "The output's layouts are for %s; other runtimes refuse it." TK_CURE
                "--layout plain undoes the repacking.",
                ours ? "ternkit's tools and library" : "ik_llama.cpp and ternkit");
    if (plan->model->shards[0].big_endian)
        tk_note(report, "repack.byte_order", tk_nowhere(),
                "The input is big-endian. The output is little-endian, and stays so when undone.");
}

static bool repack(tk_plan *plan, const tk_header *planned, const void *options, tk_report *report)
{
    const tk_layout_choice *choice = options;
    bool asked = false, possible = false;
    for (tk_type type = 0; type < TK_TYPE_COUNT; type++) {
        asked |= choice->layout[type] != NULL;
        possible |=
            choice->layout[type] && tk_weights_taking_layout(planned, choice->layout[type]) > 0;
    }
    if (asked && !possible)
        return tk_refuse_repack(planned, report);

    bool changes = false;
    for (tk_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        tk_tensor tensor = tk_step_result(step);
        const tk_layout *layout = choice->layout[tensor.type];
        if (!choice->chosen[tensor.type])
            continue;
        step->layout = layout && tk_tensor_takes_layout(&tensor, layout) ? layout : NULL;
        changes |= step->layout != tensor.layout;
        if (step->layout != layout)
            explain_plain(&tensor, layout, report);
    }
    explain_unchosen(planned, choice, report);
    if (!changes)
        tk_note(report, "repack.unchanged", tk_nowhere(),
                "Every tensor has that layout already, so the output is a copy.");
    explain_readers(plan, report);

    for (size_t i = 0; tk_layout_at(i); i++)
        if (!relabel(plan, planned, tk_layout_at(i), report))
            return false;
    return true;
}

bool tk_plan_repack(tk_plan *plan, const tk_layout_choice *choice, tk_report *report)
{
    return tk_plan_apply(plan, repack, choice, report);
}
