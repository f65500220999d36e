/* Just enough of Jinja to tell a chat template that no runtime can parse. */
#ifndef TK_FORMATS_JINJA_H
#define TK_FORMATS_JINJA_H

#include "core/text/text.h"

/* Why the template cannot be parsed, or an empty label. Within expressions it finds only the
 * commonest slips. It follows blocks 64 deep. */
tk_label tk_jinja_fault(const char *text);

#endif
