/* Any text as multiple-choice questions. */
#include "tests/fuzz/input.h"

#include "formats/questions.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    tk_report *report = fresh_report();
    tk_arena arena = {0};
    tk_questions all;
    bool ok = explained(
        tk_parse_questions((const char *)data, size, "questions", &all, &arena, report), report);
    for (size_t i = 0; ok && i < all.count; i++) {
        const tk_question *q = &all.items[i];
        insist(q->answer < q->choice_count && q->choice_count <= TK_MAX_CHOICES);
        for (size_t c = 0; c < q->choice_count; c++)
            insist(*q->choices[c]);
    }
    tk_arena_free(&arena);
    return 0;
}
