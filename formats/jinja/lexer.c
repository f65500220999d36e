/* Text to tokens. White space control is all done here: "-" strips all white space on its side of
 * a tag. Without it, and unless the tag has "+", a statement or a comment takes away the
 * indentation before it and one line end after it. */
#include "formats/jinja/syntax.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>

#define DIGITS "0123456789"

typedef struct lexer {
    parser *p;
    const char *start, *at, *end; /* a NUL follows the text, which may hold others */
} lexer;

static void advance(lexer *l, size_t size)
{
    for (; size > 0; size--)
        l->p->line += *l->at++ == '\n';
}

static bool skip(lexer *l, const char *text)
{
    bool is_there = tk_starts_with(l->at, text);
    advance(l, is_there ? strlen(text) : 0);
    return is_there;
}

static void skip_space(lexer *l)
{
    advance(l, tk_jinja_leading_space(l->at, (size_t)(l->end - l->at)));
}

static void add(lexer *l, token_kind kind, const char *word, value constant)
{
    parser *p = l->p;
    if (!word || !tk_buffer_append(&p->tokens, &(token){kind, p->line, word, constant},
                                   sizeof(token), p->report))
        tk_jinja_abandon(p);
}

static char *copy(lexer *l, size_t size)
{
    return tk_arena_copy(&l->p->template->arena, l->at, size, l->p->report);
}

/* Reads up to `most` digits, and gives how many there were. */
static size_t read_code(const char *text, unsigned base, size_t most, uint32_t *code)
{
    size_t count = tk_min(most, strspn(text, base == 8 ? "01234567" : DIGITS "abcdefABCDEF"));
    *code = (uint32_t)strtoul(tk_label_format("%.*s", (int)count, text).text, NULL, (int)base);
    return count;
}

/* Decodes the escape that follows a backslash, as Python does, and gives the new end of `out`. */
static char *unescape(lexer *l, char *out)
{
    static const char letters[] = "abfnrtv\\'\"", meanings[] = "\a\b\f\n\r\t\v\\'\"";
    char c = *l->at;
    const char *letter = c ? strchr(letters, c) : NULL;
    size_t digits = c == 'x' ? 2 : c == 'u' ? 4 : c == 'U' ? 8 : 0;
    uint32_t code = '\\';
    if (!letter || c == 'a')
        tk_jinja_note_quirk(l->p, c == 'x',
                            tk_label_format("the escape \\%c", c & 0x80 ? '?' : c).text);
    if (skip(l, "\n"))
        return out;
    if (letter) {
        code = (uint32_t)meanings[letter - letters];
        advance(l, 1);
    } else if (c >= '0' && c <= '7') {
        advance(l, read_code(l->at, 8, 3, &code));
    } else if (digits > 0) {
        if (read_code(l->at + 1, 16, digits, &code) < digits || code > 0x10FFFF) {
            tk_jinja_reject(l->p, "a string has a faulty escape \\%c", c);
            return out;
        }
        advance(l, 1 + digits);
    }
    if (c == 'N' || (c & 0x80) || (code >= 0xD800 && code <= 0xDFFF)) {
        tk_jinja_lack(l->p, "an escape of a name, a surrogate or a letter beyond ASCII");
        return out;
    }
    return out + tk_utf8_encode(code, out);
}

static void lex_string(lexer *l)
{
    char quote = *l->at++;
    const char *close = l->at;
    while (close < l->end && *close != quote)
        close += *close == '\\' && close + 1 < l->end ? 2 : 1;
    if (close == l->end) {
        tk_jinja_reject(l->p, "a string has no closing quote");
        return;
    }
    /* No escape is shorter than what it stands for. */
    char *text = copy(l, (size_t)(close - l->at)), *out = text;
    while (text && l->at < close && !l->p->has_failed) {
        if (skip(l, "\\")) {
            out = unescape(l, out);
        } else {
            *out++ = *l->at;
            advance(l, 1);
        }
    }
    advance(l, 1);
    add(l, TOKEN_LITERAL, text ? "a string" : NULL, string_of(text, (size_t)(out - text)));
}

/* After a dot, digits are an index and never a real: a.0.1 is a[0][1]. */
static void lex_number(lexer *l)
{
    const char *whole = l->at + strspn(l->at, DIGITS), *end = whole;
    if (l->at[-1] != '.') {
        end += *end == '.' && isdigit((uint8_t)end[1]) ? 1 + strspn(end + 1, DIGITS) : 0;
        const char *exponent = *end == 'e' || *end == 'E' ? end + 1 : "";
        exponent += *exponent == '+' || *exponent == '-';
        if (isdigit((uint8_t)*exponent))
            tk_jinja_note_quirk(l->p, false, "a number with an exponent");
        end = isdigit((uint8_t)*exponent) ? exponent + strspn(exponent, DIGITS) : end;
    }
    errno = 0;
    value number = end > whole ? (value){REAL, .real = strtod(l->at, NULL)}
                               : integer_of(strtoll(l->at, NULL, 10));
    if (end > whole ? !isfinite(number.real) : errno != 0)
        tk_jinja_lack(l->p, "a number beyond 64 bits");
    if (end == whole && *l->at == '0' && number.integer != 0)
        tk_jinja_reject(l->p, "a number starts with 0");
    add(l, TOKEN_LITERAL, "a number", number);
    l->at = end;
}

static void lex_name(lexer *l)
{
    size_t size = 0;
    while ((isalnum((uint8_t)l->at[size]) && !(l->at[size] & 0x80)) || l->at[size] == '_')
        size++;
    if (size > TK_MAX_TEMPLATE_NAME)
        tk_jinja_exceed(l->p, "letters in a name", TK_MAX_TEMPLATE_NAME);
    add(l, TOKEN_NAME, copy(l, size), (value){0});
    l->at += size;
}

/* Gives the change in the depth of brackets. */
static int lex_symbol(lexer *l)
{
    static const char *const symbols[] = {"//", "**", "==", "!=", ">=", "<=", "+", "-", "/",
                                          "*",  "%",  "~",  "[",  "]",  "(",  ")", "{", "}",
                                          ">",  "<",  "=",  ".",  ":",  "|",  ","};
    for (size_t i = 0; i < TK_COUNT(symbols); i++) {
        if (skip(l, symbols[i])) {
            add(l, TOKEN_SYMBOL, symbols[i], boolean_of(isdigit((uint8_t)*l->at)));
            if (strcmp(symbols[i], "**") == 0 || strcmp(symbols[i], "//") == 0)
                tk_jinja_note_quirk(l->p, false,
                                    tk_label_format("the operator '%s'", symbols[i]).text);
            return (strchr("[({", *symbols[i]) != NULL) - (strchr("])}", *symbols[i]) != NULL);
        }
    }
    size_t size = tk_utf8_decode(l->at, (size_t)(l->end - l->at), &(uint32_t){0});
    tk_jinja_reject(l->p, "a tag has the character '%.*s'", (int)size, l->at);
    return 0;
}

static bool is_at_closer(const lexer *l, const char *closer)
{
    bool has_sign = *l->at == '-' || (*l->at == '+' && *closer != '}');
    return tk_starts_with(l->at + has_sign, closer);
}

/* Takes the end of a tag, and the white space that goes with it. */
static void skip_closer(lexer *l, const char *closer)
{
    if (*l->at == '+' && *closer != '#')
        tk_jinja_note_quirk(l->p, false, "a '+' in a tag's delimiter");
    bool strips = skip(l, "-"), keeps = skip(l, "+") || *closer == '}';
    skip(l, closer);
    if (strips)
        skip_space(l);
    else if (!keeps)
        skip(l, "\n");
}

/* Inside brackets, "}}" is two braces. But "%}" cannot be an expression's, so there the parser is
 * left to name the bracket that is missing. */
static void lex_tag(lexer *l, const char *opener, const char *closer)
{
    add(l, TOKEN_SYMBOL, opener, (value){0});
    for (int depth = 0; !l->p->has_failed;) {
        skip_space(l);
        if ((depth <= 0 || *closer == '%') && is_at_closer(l, closer)) {
            add(l, TOKEN_SYMBOL, closer, (value){0});
            skip_closer(l, closer);
            return;
        }
        if (l->at == l->end)
            return; /* the parser says what is missing */
        if (*l->at == '"' || *l->at == '\'')
            lex_string(l);
        else if (isdigit((uint8_t)*l->at))
            lex_number(l);
        else if ((isalpha((uint8_t)*l->at) && !(*l->at & 0x80)) || *l->at == '_')
            lex_name(l);
        else
            depth += lex_symbol(l);
    }
}

static void skip_comment(lexer *l)
{
    unsigned line = l->p->line;
    while (l->at < l->end && !is_at_closer(l, "#}"))
        advance(l, 1);
    if (l->at < l->end) {
        skip_closer(l, "#}");
    } else {
        l->p->line = line;
        tk_jinja_reject(l->p, "a '{#' has no '#}'");
    }
}

/* How much stays of the text from the cursor to the tag. */
static size_t kept_before(const lexer *l, const char *tag)
{
    size_t size = (size_t)(tag - l->at);
    if (tag == l->end || tag[2] == '+' || (tag[1] == '{' && tag[2] != '-'))
        return size;
    size_t bare = size - tk_jinja_trailing_space(l->at, size), line = size;
    if (tag[2] == '-')
        return bare;
    while (line > bare && l->at[line - 1] != '\n')
        line--;
    return l->at + line == l->start || (l->at + line)[-1] == '\n' ? line : size;
}

static void lex_text_and_tag(lexer *l)
{
    const char *tag = l->at;
    while (tag < l->end && !(*tag == '{' && tag[1] && strchr("{%#", tag[1])))
        tag++;
    size_t kept = kept_before(l, tag);
    if (kept > 0)
        add(l, TOKEN_TEXT, "text", string_of(l->at, kept));
    advance(l, (size_t)(tag - l->at));
    if (tag == l->end)
        return;
    if (tag[2] == '+' && tag[1] != '#')
        tk_jinja_note_quirk(l->p, tag[1] == '{', "a '+' in a tag's delimiter");
    advance(l, tag[2] == '-' || tag[2] == '+' ? 3 : 2);
    if (tag[1] == '#')
        skip_comment(l);
    else
        lex_tag(l, tag[1] == '{' ? "{{" : "{%", tag[1] == '{' ? "}}" : "%}");
}

/* Jinja makes every line end LF, and drops the last. Gives the new size. */
static size_t normalize_lines(char *text, size_t size)
{
    size_t kept = 0;
    for (size_t i = 0; i < size; i++)
        if (text[i] != '\r' || text[i + 1] != '\n')
            text[kept++] = (char)(text[i] == '\r' ? '\n' : text[i]);
    kept -= kept > 0 && text[kept - 1] == '\n';
    text[kept] = '\0';
    return kept;
}

void tk_jinja_lex(parser *p, const char *text, size_t size)
{
    char *source = tk_arena_copy(&p->template->arena, text, size, p->report);
    if (!source) {
        tk_jinja_abandon(p);
        return;
    }
    lexer l = {p, source, source, source + normalize_lines(source, size)};
    size_t valid = tk_utf8_valid_size(source, (size_t)(l.end - source));
    if (source + valid < l.end) {
        advance(&l, valid);
        tk_jinja_reject(p, "the text is not UTF-8");
    }
    while (l.at < l.end && !p->has_failed)
        lex_text_and_tag(&l);
    add(&l, TOKEN_END, "the end of the template", (value){0});
}
