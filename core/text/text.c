/* Labels, UTF-8, lists of names and spelling hints. */
#include "core/text/text.h"

#include "core/bytes.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

tk_label tk_label_format(const char *format, ...)
{
    tk_label label;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(label.text, sizeof label.text, format, arguments);
    va_end(arguments);
    return label;
}

tk_label tk_size_label(uint64_t bytes)
{
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    if (bytes < 1024)
        return tk_label_format("%" PRIu64 " byte%s", bytes, tk_plural(bytes));
    double amount = (double)bytes / 1024;
    size_t unit = 0;
    for (; amount >= 1024; unit++)
        amount /= 1024;
    return tk_label_format("%.*f %s", (amount < 10) + (amount < 100), amount, units[unit]);
}

tk_label tk_limit_label(uint64_t bytes)
{
    static const double divisors[] = {1, 100, 10};
    unsigned digits = 0; /* dropped */
    for (; bytes >= 1000; digits++)
        bytes = bytes / 10 + (bytes % 10 > 0);
    return tk_label_format("%g%c", (double)bytes / divisors[digits % 3],
                           "BKMGTPE"[(digits + 2) / 3]);
}

tk_label tk_sizes_label(const uint64_t *sizes, size_t count)
{
    tk_label label = {""};
    for (size_t i = 0; i < count; i++)
        label = tk_label_format("%s%s%" PRIu64, label.text, i ? ", " : "", sizes[i]);
    return label;
}

const char *tk_plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

bool tk_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool tk_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), tail = strlen(suffix);
    return length >= tail && strcmp(text + length - tail, suffix) == 0;
}

size_t tk_utf8_decode(const char *text, size_t size, uint32_t *code_point)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const uint8_t *bytes = (const uint8_t *)text;
    if (size == 0)
        return 0;
    *code_point = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    size_t length = bytes[0] >= 0xF0 ? 4 : bytes[0] >= 0xE0 ? 3 : 2;
    if (bytes[0] < 0xC0 || bytes[0] > 0xF4 || length > size)
        return 0;
    uint32_t value = bytes[0] & (0x7FU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80)
            return 0;
        value = value << 6 | (bytes[i] & 0x3FU);
    }
    *code_point = value;
    bool surrogate = value >= 0xD800 && value <= 0xDFFF;
    return value < smallest[length] || value > 0x10FFFF || surrogate ? 0 : length;
}

size_t tk_utf8_encode(uint32_t code, char *bytes)
{
    static const uint8_t leads[] = {0, 0, 0xC0, 0xE0, 0xF0};
    size_t size = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    for (size_t i = size - 1; i > 0; i--, code >>= 6)
        bytes[i] = (char)(0x80 | (code & 0x3F));
    bytes[0] = (char)(leads[size] | code);
    return size;
}

size_t tk_utf8_valid_size(const char *text, size_t size)
{
    size_t at = 0;
    for (size_t length = 1; at < size && length > 0; at += length)
        length = tk_utf8_decode(text + at, size - at, &(uint32_t){0});
    return at;
}

char *tk_put_text(char *end, const char *text)
{
    size_t length = strlen(text);
    return (char *)memcpy(end, text, length + 1) + length;
}

char *tk_next_field(char **rest, char separator)
{
    char *field = *rest;
    if (field && (*rest = strchr(field, separator)))
        *(*rest)++ = '\0';
    return field;
}

void tk_name_list_add(tk_name_list *list, const char *name)
{
    char *end = list->text + list->length;
    size_t room = sizeof list->text - list->length;
    list->first = list->count++ ? list->first : name;
    if (room > sizeof list->text / 2)
        list->length += (size_t)snprintf(end, room, "%s%.200s", list->listed++ ? ", " : "", name);
    else
        snprintf(end, room, " and %zu more", list->count - list->listed);
}

enum { LONGEST_COMPARED = 127 };

/* Levenshtein's distance, ignoring case. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t row[LONGEST_COMPARED + 1], width = strnlen(b, LONGEST_COMPARED);
    for (size_t j = 0; j <= width; j++)
        row[j] = j;
    for (size_t i = 0; i < LONGEST_COMPARED && a[i]; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= width; j++) {
            bool same = tolower((unsigned char)a[i]) == tolower((unsigned char)b[j - 1]);
            size_t replace = diagonal + !same;
            diagonal = row[j];
            row[j] = tk_min(replace, tk_min(row[j], row[j - 1]) + 1);
        }
    }
    return row[width];
}

void tk_nearest_offer(tk_nearest *nearest, const char *candidate)
{
    size_t length = strlen(nearest->word);
    bool begins = length >= 2 && strncasecmp(nearest->word, candidate, length) == 0;
    size_t distance = tk_min(edit_distance(nearest->word, candidate), begins ? 1 : SIZE_MAX);
    bool close = distance <= tk_max(2, length / 3) ||
                 (length >= 3 && strstr(candidate, nearest->word) != NULL);
    if (close && (!nearest->best || distance < nearest->distance)) {
        nearest->best = candidate;
        nearest->distance = distance;
    }
}

tk_label tk_nearest_hint(const tk_nearest *nearest)
{
    return nearest->best ? tk_label_format(" Did you mean %s?", nearest->best) : (tk_label){""};
}
