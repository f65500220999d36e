/* What a file really is, when it is not the GGUF file that its name promised. */
#include "gguf/reader.h"

#include "core/bytes.h"
#include "gguf/paths.h"

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

enum { SAMPLE = 1024 };

typedef struct sample {
    const char *path;
    size_t size;
    char bytes[SAMPLE + 1]; /* with a NUL after them */
} sample;

static const char *skip_blanks(const sample *s)
{
    const char *text =
        s->bytes + (tk_starts_with(s->bytes, TK_UTF8_MARK) ? strlen(TK_UTF8_MARK) : 0);
    return text + strspn(text, " \t\r\n");
}

/* Each rule_out_ function fails, with an error, if the file is what it names. */
static bool rule_out_empty(const sample *s, tk_report *report)
{
    return s->size > 0 ||
           TK_FAIL(report, "file.empty", tk_nowhere(),
                   "%s is empty, so its download never started. Check the free space, and "
                   "download it again.",
                   s->path);
}

static bool rule_out_later_part(const sample *s, tk_report *report)
{
    tk_part_name part;
    if (!tk_parse_part_name(s->path, &part))
        return true;
    tk_error(report, "file.byte_split", tk_nowhere(),
             "%s is a later part of a file that was cut by bytes, and is no GGUF file alone. "
             "Download all the parts and join them.",
             s->path);
    tk_offer_join(report, &part);
    return false;
}

static bool rule_out_zeros(const sample *s, tk_report *report)
{
    for (size_t i = 0; i < s->size; i++)
        if (s->bytes[i] != 0)
            return true;
    return TK_FAIL(
        report, "file.zeros", tk_at_byte(0),
        "%s starts with nothing but zeros: a downloader reserved the space and never filled "
        "it. Let the download finish, or download it again.",
        s->path);
}

static bool rule_out_lfs_pointer(const sample *s, tk_report *report)
{
    const char *hash = strstr(s->bytes, "oid sha256:"), *size = strstr(s->bytes, "\nsize ");
    if (!tk_starts_with(skip_blanks(s), "version https://") || !hash || !size)
        return true;
    hash += strlen("oid sha256:");
    uint64_t bytes = strtoull(size + strlen("\nsize "), NULL, 10);
    return TK_FAIL(
        report, "file.lfs_pointer", tk_nowhere(),
        "%s is a Git LFS pointer, not the file. It stands for %" PRIu64 " bytes (%s) with "
        "the SHA-256 %.*s. Run git lfs pull in its repository, or download the file itself.",
        s->path, bytes, tk_size_label(bytes).text, (int)strspn(hash, "0123456789abcdef"), hash);
}

static bool rule_out_web_page(const sample *s, tk_report *report)
{
    static const char *const openings[] = {"<!doctype", "<html", "<head", "<body", "<?xml", "<!--"};
    for (size_t i = 0; i < TK_COUNT(openings); i++)
        if (strncasecmp(skip_blanks(s), openings[i], strlen(openings[i])) == 0)
            return TK_FAIL(report, "file.html", tk_nowhere(),
                           "%s is an HTML or XML page, not the file itself: the server sent a page "
                           "or an error. Download it again from the direct link (on Hugging Face, "
                           "/resolve/ instead of /blob/), signed in if the model is gated.",
                           s->path);
    return true;
}

static bool rule_out_safetensors(const sample *s, tk_report *report)
{
    if (s->size < 10 || s->bytes[8] != '{' || tk_load64(s->bytes) > UINT32_MAX)
        return true;
    return TK_FAIL(
        report, "file.safetensors", tk_nowhere(),
        "%s is a safetensors file, not a GGUF file. It is a model only with its config.json: "
        "download the whole checkpoint, and name its folder.",
        s->path);
}

static bool rule_out_text(const sample *s, tk_report *report)
{
    for (size_t i = 0; i < s->size; i++)
        if ((unsigned char)s->bytes[i] < ' ' && (!s->bytes[i] || !strchr("\t\r\n", s->bytes[i])))
            return true;
    const char *text = skip_blanks(s);
    bool json = text[0] == '{' || text[0] == '[';
    return TK_FAIL(
        report, json ? "file.json" : "file.not_gguf", tk_nowhere(),
        "%s is %s, not a GGUF file. It begins: %.*s. If that is a server's answer, check the "
        "link and your access token, and download it again.",
        s->path, json ? "JSON" : "text", (int)tk_min(strcspn(text, json ? "" : "\r\n"), 120), text);
}

static bool rule_out_other_formats(const sample *s, tk_report *report)
{
    static const char old_ggml[] = "a GGML file from before GGUF, which no current runtime loads. "
                                   "Download the model's GGUF edition, or convert it with "
                                   "llama.cpp's convert_llama_ggml_to_gguf.py";
    static const struct {
        const char *magic, *code, *what;
    } formats[] = {
        {"PK\x03\x04", "file.zip",
         "a zip archive, or a PyTorch checkpoint, not a GGUF file. Unpack it with unzip, or "
         "get the checkpoint's safetensors edition and name its folder"},
        {"lmgg", "file.ggml", old_ggml},
        {"fmgg", "file.ggml", old_ggml},
        {"tjgg", "file.ggml", old_ggml},
        {"algg", "file.ggml", old_ggml},
        {"ggml", "file.ggml", old_ggml},
        {"ggmf", "file.ggml", old_ggml},
        {"ggjt", "file.ggml", old_ggml},
        {"\x28\xB5\x2F\xFD", "file.compressed", "compressed with zstd. Unpack it with unzstd"},
        {"\xFD\x37zXZ", "file.compressed", "compressed with xz. Unpack it with unxz"},
        {"BZh", "file.compressed", "compressed with bzip2. Unpack it with bunzip2"},
    };
    for (size_t i = 0; i < TK_COUNT(formats); i++)
        if (tk_starts_with(s->bytes, formats[i].magic))
            return TK_FAIL(report, formats[i].code, tk_nowhere(), "%s is %s.", s->path,
                           formats[i].what);
    return true;
}

static bool explain(const sample *s, tk_report *report)
{
    return rule_out_empty(s, report) && rule_out_lfs_pointer(s, report) &&
           rule_out_web_page(s, report) && rule_out_later_part(s, report) &&
           rule_out_safetensors(s, report) && rule_out_zeros(s, report) &&
           rule_out_other_formats(s, report) && rule_out_text(s, report) &&
           TK_FAIL(report, "file.not_gguf", tk_at_byte(0),
                   "%s is not a GGUF file: it starts with the bytes %08" PRIX32 " instead of "
                   "\"GGUF\". Check the path, or download it again.",
                   s->path, __builtin_bswap32(tk_load32(s->bytes)));
}

static bool take_sample(tk_file *file, sample *s, tk_report *report)
{
    if (!tk_file_reach(file, SAMPLE, report))
        return false;
    *s = (sample){tk_file_path(file), tk_min(tk_file_size(file), SAMPLE)};
    return tk_file_read(file, 0, s->bytes, s->size, report);
}

bool tk_check_download(tk_file *file, tk_report *report)
{
    sample s;
    return take_sample(file, &s, report) && rule_out_empty(&s, report) &&
           rule_out_lfs_pointer(&s, report) && rule_out_web_page(&s, report) &&
           rule_out_zeros(&s, report);
}

bool tk_sniff(tk_file *file, bool *big_endian, tk_report *report)
{
    sample s;
    if (!take_sample(file, &s, report))
        return false;
    if (s.size == 0 || memcmp(s.bytes, "GGUF", tk_min(s.size, 4)) != 0)
        return explain(&s, report);
    if (s.size < 8)
        return true; /* the parser says that it is cut short */

    uint32_t version = tk_load32(s.bytes + 4);
    *big_endian = (version & 0xFFFF) == 0;
    version = *big_endian ? __builtin_bswap32(version) : version;
    if (version == 1)
        return TK_FAIL(report, "file.gguf_v1", tk_at_byte(4),
                       "%s is GGUF v1, from August 2023, which no current runtime loads. Download "
                       "a newer edition, or convert the original model again.",
                       s.path);
    return version == 2 || version == 3 ||
           TK_FAIL(report, "file.version", tk_at_byte(4),
                   "%s claims GGUF version %" PRIu32 ", and ternkit reads 2 and 3. Download it "
                   "again in case it is damaged, or look for a newer ternkit.",
                   s.path, version);
}
