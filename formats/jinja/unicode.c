/* What Python's strings know about characters. All text here is valid UTF-8. */
#include "formats/jinja/runtime.h"

size_t tk_jinja_character_size(const char *text)
{
    uint8_t first = (uint8_t)*text;
    return first < 0x80 ? 1 : first < 0xE0 ? 2 : first < 0xF0 ? 3 : 4;
}

static bool is_space(const char *character)
{
    static const uint16_t ranges[][2] = {
        {0x09, 0x0D},     {0x1C, 0x20},     {0x85, 0x85},     {0xA0, 0xA0},     {0x1680, 0x1680},
        {0x2000, 0x200A}, {0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}};
    uint32_t code = 0;
    tk_utf8_decode(character, tk_jinja_character_size(character), &code);
    for (size_t i = 0; i < TK_COUNT(ranges) && code >= ranges[i][0]; i++)
        if (code <= ranges[i][1])
            return true;
    return false;
}

size_t tk_jinja_leading_space(const char *text, size_t size)
{
    size_t at = 0;
    while (at < size && is_space(text + at))
        at += tk_jinja_character_size(text + at);
    return at;
}

size_t tk_jinja_last_character(const char *text, size_t size)
{
    while ((text[--size] & 0xC0) == 0x80)
        continue;
    return size;
}

size_t tk_jinja_trailing_space(const char *text, size_t size)
{
    size_t end = size;
    while (end > 0 && is_space(text + tk_jinja_last_character(text, end)))
        end = tk_jinja_last_character(text, end);
    return size - end;
}

bool tk_jinja_is_in_class(renderer *r, const char *character, character_class set)
{
    static const char *const expressions[] = {
        [MAY_BE_UPPER] = "(*UTF)[\\p{Lu}\\p{Lt}\\p{Nl}\\x{24B6}-\\x{24CF}]",
        [MAY_BE_LOWER] = "(*UTF)[\\p{Ll}\\p{Lt}\\p{Nl}\\x{24D0}-\\x{24E9}\\x{345}]",
        [UNPRINTABLE] = "(*UTF)[\\p{C}\\p{Z}]",
        [UNASSIGNED] = "(*UTF)\\p{Cn}",
    };
    bool matches = false;
    if (!tk_jinja_spend(r, 1))
        return false;
    if (!r->classes[set])
        r->classes[set] = tk_pattern_regex(expressions[set], r->report);
    r->has_failed = !r->classes[set] ||
                    !tk_pattern_test(r->classes[set], character, tk_jinja_character_size(character),
                                     &matches, r->report);
    return matches;
}

value tk_jinja_change_case(renderer *r, value text, bool to_upper)
{
    char *changed = tk_jinja_keep(r, text.text, text.count);
    for (size_t at = 0; changed && at < text.count && tk_jinja_spend(r, 1);
         at += tk_jinja_character_size(changed + at)) {
        char c = changed[at];
        if (c >= (to_upper ? 'a' : 'A') && c <= (to_upper ? 'z' : 'Z'))
            changed[at] = (char)(c ^ ('a' - 'A'));
        else if ((c & 0x80) &&
                 tk_jinja_is_in_class(r, changed + at, to_upper ? MAY_BE_LOWER : MAY_BE_UPPER))
            tk_jinja_refuse(r, "a change of case beyond ASCII");
    }
    text.text = changed ? changed : text.text;
    return text;
}
