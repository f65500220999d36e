/* Architectures whose layers ternkit does not describe, but of which it knows something. */
#include "model/family.h"

static const tk_architecture architectures[] = {
    {"dspark", .is_drafter = true, .folds_head = true},
    {"dflash", .is_drafter = true},
    {"eagle3", .is_drafter = true},
    {"gemma", .has_equal_layers = true},
    {"olmo2", .has_equal_layers = true},
    {0},
};

const tk_family tk_others_family = {architectures};
