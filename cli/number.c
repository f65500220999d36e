#include "cli/number.h"

#include <inttypes.h>
#include <stdlib.h>

tk_label cli_number_label(const tk_value *value)
{
    uint64_t natural;
    int64_t negative;
    double real;
    if (tk_value_uint(value, &natural))
        return tk_label_format("%" PRIu64, natural);
    if (tk_value_int(value, &negative))
        return tk_label_format("%" PRId64, negative);
    if (!tk_value_real(value, &real))
        return tk_label_format("%s", tk_value_is_true(value) ? "true" : "false");
    for (int digits = 8;; digits++) {
        tk_label label =
            tk_label_format("%.*g", digits - (value->type == TK_VALUE_F32 ? 2 : 0), real);
        double again =
            value->type == TK_VALUE_F32 ? strtof(label.text, NULL) : strtod(label.text, NULL);
        if (again == real || digits == 17)
            return label;
    }
}
