#include "convert/quantize/type_rules.h"

#include "core/report/report.h"
#include "core/text/pattern.h"
#include "model/names.h"

#include <string.h>

/* Small, since every rule goes through all of them. */
typedef struct matrix {
    const char *name;
    uint32_t length, index;
    bool is_ordinary, matches;
} matrix;

static bool apply_rule(const tk_type_rule *rule, matrix *first, matrix *end, tk_type *types,
                       tk_report *report)
{
    bool is_used = false, is_general = false;
    for (matrix *m = first; m < end; m++) {
        if (!tk_pattern_test(rule->pattern, m->name, m->length, &m->matches, report))
            return false;
        is_used |= m->matches;
        is_general |= m->matches && m->is_ordinary;
    }
    for (const matrix *m = first; m < end; m++)
        if (m->matches && (m->is_ordinary || !is_general) && types[m->index] == TK_UNKNOWN)
            types[m->index] = rule->type;
    if (!is_used)
        tk_warning(report, "quantize.rule_unused", tk_nowhere(),
                   "The pattern '%s' matches no matrix." TK_CURE
                   "See gguf-inspect --tensors for the names.",
                   tk_pattern_text(rule->pattern));
    return true;
}

const tk_type *tk_apply_type_rules(tk_arena *arena, const tk_quantize_options *options,
                                   const tk_header *header, tk_report *report)
{
    size_t count = options->rule_count ? header->tensor_count : 0;
    tk_type *types = tk_arena_alloc(arena, header->tensor_count, sizeof *types, report);
    matrix *matrices = types ? tk_arena_alloc(arena, count, sizeof *matrices, report) : NULL,
           *end = matrices;
    if (!matrices)
        return NULL;
    for (size_t i = 0; i < count; i++) {
        const tk_tensor *tensor = &header->tensors[i];
        if (tensor->rank >= 2)
            *end++ = (matrix){tensor->name, (uint32_t)strlen(tensor->name), (uint32_t)i,
                              tk_tensor_is_quantizable(tensor)};
    }
    for (size_t r = 0; r < options->rule_count; r++)
        if (!apply_rule(&options->rules[r], matrices, end, types, report))
            return NULL;
    return types;
}
