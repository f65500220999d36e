/* Just enough of Jinja to tell a chat template that no runtime can parse. */
#ifndef TK_FORMATS_JINJA_H
#define TK_FORMATS_JINJA_H

#include "core/text/text.h"

/* Why the template's tags do not make a whole, or nothing. Of expressions it finds only the
 * commonest slips. It follows blocks 64 deep. `text` ends with a NUL. */
tk_label tk_jinja_fault(const char *text);

#endif
