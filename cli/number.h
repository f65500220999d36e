#ifndef CLI_NUMBER_H
#define CLI_NUMBER_H

#include "core/text.h"
#include "ternkit/gguf/value.h"

/* A number or a bool from the metadata. A float gets the fewest digits that read back the same. */
tk_label cli_number_label(const tk_value *value);

#endif
