/* Quoting for Bash and PowerShell, and the few suggested commands that need shell syntax. */
#include "core/report/shell.h"

#include "core/bytes.h"
#include "core/system/system.h"
#include "core/text/text.h"

#include <inttypes.h>
#include <stdio.h>

#define PLAIN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.:/"

static bool is_printable(const char *word)
{
    for (size_t left = strlen(word); left > 0;) {
        uint32_t c;
        size_t length = tk_utf8_decode(word, left, &c);
        if (length == 0 || c < 0x20 || (c >= 0x7F && c < 0xA0))
            return false;
        word += length;
        left -= length;
    }
    return true;
}

static const char *quote_for_bash(tk_arena *arena, const char *word, tk_report *report)
{
    static const char plain[] = PLAIN ",@%";
    size_t length = strlen(word);
    if (length > 0 && strspn(word, plain) == length)
        return tk_arena_copy(arena, word, length, report);

    char *quoted = tk_arena_alloc(arena, length + 1, 4, report), *end = quoted;
    if (!quoted)
        return NULL;
    bool printable = is_printable(word);
    end = tk_put_text(end, printable ? "'" : "$'");
    for (const char *c = word; *c; c++) {
        if (!printable && !strchr(plain, *c))
            end += snprintf(end, 5, "\\%03o", (unsigned char)*c);
        else if (*c == '\'')
            end = tk_put_text(end, "'\\''");
        else
            *end++ = *c;
    }
    *end = '\'';
    return quoted;
}

/* PowerShell splits a bare word that starts with a dash, and treats curly quotes as straight
 * ones. */
static const char *quote_for_powershell(tk_arena *arena, const char *word, tk_report *report)
{
    enum { LONGEST_ESCAPE = sizeof "`u{10FFFF}" };
    size_t left = strlen(word);
    if (left > 0 && *word != '-' && strspn(word, PLAIN "\\") == left)
        return tk_arena_copy(arena, word, left, report);

    char *quoted = tk_arena_alloc(arena, left + 1, LONGEST_ESCAPE, report), *end = quoted;
    if (!quoted)
        return NULL;
    bool printable = is_printable(word);
    *end++ = printable ? '\'' : '"';
    for (size_t length; left > 0; word += length, left -= length) {
        uint32_t c;
        if (!(length = tk_utf8_decode(word, left, &c))) {
            length = 1;
            c = 0xFFFD;
        }
        if (!printable && !strchr(PLAIN, *word))
            end += snprintf(end, LONGEST_ESCAPE, "`u{%" PRIX32 "}", c);
        else
            for (int n = c == '\'' || (c >= 0x2018 && c <= 0x201B) ? 2 : 1; n > 0; n--)
                end = (char *)memcpy(end, word, length) + length;
    }
    *end = *quoted;
    return quoted;
}

/* curl exits with 23 when the pipe closes, which pipefail would take amiss. A bare glob would put
 * part 10 before part 2, and a plain ">" would overwrite. */
const tk_shell tk_bash = {
    quote_for_bash,
    "{ curl -fsL %1 || test $? = 23; } | %2",
    "(set -C; printf '%s\\0' %1%2 | sort -zV | xargs -0 cat -- > %3)",
};

/* In PowerShell 5, "curl" is something else, and ">" writes UTF-16. Escaping does not keep all
 * brackets out of a path's wildcards, so the parts are picked from a list of the folder. */
const tk_shell tk_powershell = {
    quote_for_powershell,
    "curl.exe -fsL %1 | %2",
    "& { $ErrorActionPreference = 'Stop'; $stem = [IO.Path]::GetFileName($args[0]); "
    "$whole = New-Item -ItemType File %3; $out = $whole.OpenWrite(); $whole.Directory.GetFiles() | "
    "Where-Object { $_.Name -match ('^' + [regex]::Escape($stem) + '(.*)') -and $Matches[1] -like "
    "'%2' } | Sort-Object { $_.Name.Length }, Name | "
    "ForEach-Object { $in = $_.OpenRead(); $in.CopyTo($out); $in.Close() }; $out.Close() } %1",
};

const tk_shell *tk_native_shell(void)
{
    return TK_ON_WINDOWS ? &tk_powershell : &tk_bash;
}

const char *tk_shell_quote(tk_arena *arena, const char *word, tk_report *report)
{
    return word ? tk_native_shell()->quote(arena, word, report) : NULL;
}

const char *tk_shell_fill(tk_arena *arena, const char *command, const char *const *words,
                          size_t count, tk_report *report)
{
    size_t room = strlen(command) + 1;
    for (size_t i = 0; i < count; i++) {
        if (!words[i])
            return NULL;
        room += strlen(words[i]);
    }
    char *filled = tk_arena_alloc(arena, room, 1, report), *end = filled;
    for (const char *c = command; filled && *c; c++) {
        if (*c == '%' && (size_t)(c[1] - '1') < count)
            end = tk_put_text(end, words[*++c - '1']);
        else
            *end++ = *c;
    }
    return filled;
}
