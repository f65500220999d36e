/* A file that a runtime loads beside a model. */
#ifndef TK_VERIFY_MODEL_COMPANION_H
#define TK_VERIFY_MODEL_COMPANION_H

#include "gguf/header.h"

typedef enum tk_companion {
    TK_COMPANION_OTHER,
    TK_COMPANION_PROJECTOR,
    TK_COMPANION_DRAFTER,
    TK_COMPANION_ADAPTER,
    TK_COMPANION_KEY_MEANS
} tk_companion;

/* Reports whatever keeps the two from working together, and returns the kind of the companion. */
tk_companion tk_check_companion(const tk_header *model, const tk_header *companion,
                                tk_report *report);

/* Whether a runtime loads the file only beside a model, if at all. */
bool tk_is_companion(const tk_header *header);

#endif
