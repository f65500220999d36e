/* Reading and writing SentencePiece's tokenizer.model, a protocol buffer. Only a few fields
 * matter: each piece's text, score and type, which has GGUF's numbers; the kind of model; and
 * whether a space is put before the text. */
#include "formats/checkpoint/tokenizer/vocabulary.h"

#include "core/bytes.h"
#include "core/text/textfile.h"

/* Field numbers from sentencepiece_model.proto: of ModelProto, SentencePiece, TrainerSpec and
 * NormalizerSpec. BPE is a value of MODEL_TYPE. */
enum { PIECE = 1, TRAINER, NORMALIZER };
enum { TEXT = 1, SCORE, TYPE };
enum { MODEL_TYPE = 3, BYTE_FALLBACK = 35 };
enum { ADDS_DUMMY_PREFIX = 3, REMOVES_SPACES };
enum { BPE = 2 };

typedef enum wire_type { VARINT, FIXED_64, LENGTH_DELIMITED, FIXED_32 = 5 } wire_type;

typedef struct message {
    const uint8_t *at, *end;
} message;

typedef struct field {
    uint64_t number, integer;
    message bytes;
} field;

static bool read_varint(message *m, uint64_t *value)
{
    *value = 0;
    for (unsigned shift = 0; shift < 64 && m->at < m->end; shift += 7) {
        *value |= (uint64_t)(*m->at & 0x7F) << shift;
        if (!(*m->at++ & 0x80))
            return true;
    }
    return false;
}

/* False at the end of the message, and at a damaged field, where `m->at` stays short of
 * `m->end`. */
static bool next_field(message *m, field *f)
{
    message rest = *m;
    uint64_t tag, integer = 0;
    if (!read_varint(&rest, &tag))
        return false;
    wire_type kind = (wire_type)(tag & 7);
    if (kind == VARINT || kind == LENGTH_DELIMITED ? !read_varint(&rest, &integer)
                                                   : kind != FIXED_32 && kind != FIXED_64)
        return false;
    uint64_t size = kind == LENGTH_DELIMITED ? integer
                    : kind == FIXED_64       ? 8
                    : kind == FIXED_32       ? 4
                                             : 0;
    if (size > (uint64_t)(rest.end - rest.at))
        return false;
    *f = (field){tag >> 3, integer, {rest.at, rest.at + size}};
    m->at = rest.at + size;
    return true;
}

static uint64_t integer_in(message m, uint64_t number, uint64_t fallback)
{
    for (field f; next_field(&m, &f);)
        fallback = f.number == number ? f.integer : fallback;
    return fallback;
}

static bool read_piece(message m, tk_token_entry *token)
{
    uint64_t type = integer_in(m, TYPE, TK_TOKEN_NORMAL);
    tk_token_entry piece = {.type = (int32_t)tk_min(type, INT32_MAX)};
    for (field f; next_field(&m, &f);) {
        size_t size = (size_t)(f.bytes.end - f.bytes.at);
        if (f.number == TEXT) {
            piece.text = (const char *)f.bytes.at;
            piece.size = (uint32_t)size;
        } else if (f.number == SCORE && size == sizeof piece.score) {
            memcpy(&piece.score, f.bytes.at, size);
        }
    }
    if (!token->is_added || piece.type == TK_TOKEN_UNKNOWN)
        *token = piece;
    return m.at == m.end && piece.text && type >= TK_TOKEN_NORMAL && type <= TK_TOKEN_BYTE;
}

bool tk_read_sentencepiece(tk_token_table *v)
{
    tk_checkpoint *c = v->c;
    const tk_file *file = tk_checkpoint_part(c, TK_PIECES_FILE);
    size_t size, count = 0;
    const char *path = file ? tk_file_path(file) : NULL;
    const uint8_t *bytes =
        path ? (uint8_t *)tk_read_bytes(&c->scratch, path, &size, c->report) : NULL;
    if (!bytes ||
        bytes[0] != (PIECE << 3 | LENGTH_DELIMITED)) /* tiktoken's lists have this name too */
        return bytes != NULL;
    message m = {bytes, bytes + size};
    uint64_t kind = 0;
    bool is_sound = true;
    v->kind = TK_TOKENIZER_SENTENCEPIECE;
    v->adds_space = true;
    for (field f; is_sound && next_field(&m, &f);) {
        if (f.number == TRAINER)
            kind = integer_in(f.bytes, MODEL_TYPE, 1);
        if (f.number == NORMALIZER)
            v->adds_space = integer_in(f.bytes, ADDS_DUMMY_PREFIX, true);
        if (f.number != PIECE)
            continue;
        tk_token_entry *token = tk_token_entry_at(v, count++, TK_PIECES_FILE);
        if (!token)
            return false;
        is_sound = read_piece(f.bytes, token);
    }
    if (!is_sound || m.at != m.end || kind == 0)
        return TK_FAIL(c->report, "checkpoint.tokenizer", tk_at_byte((uint64_t)(m.at - bytes)),
                       "%s is damaged or cut short. Download it again.", path);
    return kind == BPE || TK_FAIL(c->report, "checkpoint.tokenizer", tk_nowhere(),
                                  "%s is not of the kind BPE, which is how llama.cpp would apply "
                                  "it to this architecture. Run the model with transformers.",
                                  path);
}

/* `integer` is the value of a VARINT, and otherwise the size of `bytes`. */
static bool put_field(tk_buffer *out, unsigned number, wire_type kind, uint64_t integer,
                      const void *bytes, tk_report *report)
{
    uint8_t head[20];
    size_t size = 0;
    for (size_t i = 0; i < (kind == FIXED_32 ? 1U : 2U); i++) {
        uint64_t value = i == 0 ? number << 3 | kind : integer;
        for (; value >= 0x80; value >>= 7)
            head[size++] = (uint8_t)(value | 0x80);
        head[size++] = (uint8_t)value;
    }
    return tk_buffer_append(out, head, size, report) &&
           (!bytes || tk_buffer_append(out, bytes, integer, report));
}

/* Appends `inner` as a field of `out`, and empties it. */
static bool put_message(tk_buffer *out, unsigned number, tk_buffer *inner, tk_report *report)
{
    size_t size = inner->size;
    inner->size = 0;
    return put_field(out, number, LENGTH_DELIMITED, size, inner->data, report);
}

bool tk_write_sentencepiece(const tk_token_entry *tokens, size_t count, bool adds_space,
                            tk_buffer *out, tk_report *report)
{
    tk_buffer inner = {0};
    bool ok = true, has_bytes = false;
    for (const tk_token_entry *t = tokens; ok && t < tokens + count; t++) {
        has_bytes |= t->type == TK_TOKEN_BYTE;
        ok = put_field(&inner, TEXT, LENGTH_DELIMITED, t->size, t->text, report) &&
             put_field(&inner, SCORE, FIXED_32, sizeof t->score, &t->score, report) &&
             put_field(&inner, TYPE, VARINT, (uint32_t)t->type, NULL, report) &&
             put_message(out, PIECE, &inner, report);
    }
    ok = ok && put_field(&inner, MODEL_TYPE, VARINT, BPE, NULL, report) &&
         put_field(&inner, BYTE_FALLBACK, VARINT, has_bytes, NULL, report) &&
         put_message(out, TRAINER, &inner, report) &&
         put_field(&inner, ADDS_DUMMY_PREFIX, VARINT, adds_space, NULL, report) &&
         put_field(&inner, REMOVES_SPACES, VARINT, false, NULL, report) &&
         put_message(out, NORMALIZER, &inner, report);
    tk_buffer_free(&inner);
    return ok;
}
