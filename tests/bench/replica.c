/* Writes a seeded file with the shape of the published 27B pack: its tensors, its rotation, and a
 * vocabulary of its size. The weights are random.
 *
 *     bench_replica OUT TYPE [BLOCKS [VOCABULARY]] [--plain] [--gaussian]
 *
 * TYPE is one that ternkit writes, or Q2_0_LEGACY. --plain declares no rotation. --gaussian makes
 * ordinary weights instead of ternary ones. */
#include "core/bytes.h"
#include "core/compute/work.h"
#include "gguf/names.h"
#include "gguf/writer.h"
#include "hadamard/rotation.h"
#include "model/names.h"
#include "quant/codec/codec.h"
#include "quant/codec/half.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    WIDTH = 5120,
    FULL_BLOCKS = 64,
    FULL_VOCABULARY = 248320,
    PUBLISHED_HEADER = 11120992,
    CHUNK = 1 << 18,
    POOL = 2 * CHUNK,
};

typedef enum { EVERY, ATTENTION, DELTA_NET } block_kind;

/* TK_UNKNOWN stands for the pack's type. A vector holds `value` throughout. */
static const struct {
    const char *name;
    uint64_t width, rows;
    block_kind kind;
    tk_type type;
    float value;
} block_tensors[] = {
    {"attn_norm.weight", WIDTH, 0, EVERY, TK_F32, 1},
    {"post_attention_norm.weight", WIDTH, 0, EVERY, TK_F32, 1},
    {"attn_q.weight", WIDTH, 12288, ATTENTION},
    {"attn_k.weight", WIDTH, 1024, ATTENTION},
    {"attn_v.weight", WIDTH, 1024, ATTENTION},
    {"attn_output.weight", 6144, WIDTH, ATTENTION},
    {"attn_q_norm.weight", 256, 0, ATTENTION, TK_F32, 1},
    {"attn_k_norm.weight", 256, 0, ATTENTION, TK_F32, 1},
    {"attn_qkv.weight", WIDTH, 10240, DELTA_NET},
    {"attn_gate.weight", WIDTH, 6144, DELTA_NET},
    {"ssm_conv1d.weight", 4, 10240, DELTA_NET, TK_F32},
    {"ssm_dt.bias", 48, 0, DELTA_NET, TK_F32, 0.5F},
    {"ssm_a", 48, 0, DELTA_NET, TK_F32, -1},
    {"ssm_alpha.weight", WIDTH, 48, DELTA_NET, TK_BF16},
    {"ssm_beta.weight", WIDTH, 48, DELTA_NET, TK_BF16},
    {"ssm_norm.weight", 128, 0, DELTA_NET, TK_F32, 1},
    {"ssm_out.weight", 6144, WIDTH, DELTA_NET},
    {"ffn_gate.weight", WIDTH, 17408, EVERY},
    {"ffn_up.weight", WIDTH, 17408, EVERY},
    {"ffn_down.weight", 17408, WIDTH, EVERY},
};

typedef struct replica {
    tk_type type;
    uint64_t blocks, vocabulary;
    bool plain, gaussian;
    tk_header *header;
    tk_output *output;
    const tk_tensor *tensor; /* being written */
    tk_arena arena;
    tk_report *report;
    int8_t levels[POOL]; /* each chunk takes a window of these */
    float noise[POOL];
} replica;

static void must(const replica *r, bool ok)
{
    if (ok)
        return;
    fprintf(stderr, "%s\n",
            tk_report_size(r->report) ? tk_report_at(r->report, 0)->message : "failed");
    exit(EXIT_FAILURE);
}

static void set_integers(replica *r, const char *key, const int32_t *items, size_t count)
{
    tk_value value = {TK_VALUE_ARRAY, TK_VALUE_I32, count, (const char *)items, 4 * count};
    must(r, tk_header_set(r->header, key, &value, r->report));
}

static void set_float(replica *r, const char *key, float number)
{
    must(r, tk_header_set_number(r->header, key, TK_VALUE_F32, tk_float_bits(number), r->report));
}

static void add_hyperparameters(replica *r)
{
    const struct {
        const char *key;
        uint64_t value;
    } numbers[] = {
        {"general.quantization_version", 2},
        {"general.file_type", (uint64_t)tk_type_about(r->type)->file_type},
        {"qwen35.block_count", r->blocks},
        {"qwen35.context_length", 262144},
        {"qwen35.embedding_length", WIDTH},
        {"qwen35.feed_forward_length", 17408},
        {"qwen35.attention.head_count", 24},
        {"qwen35.attention.head_count_kv", 4},
        {"qwen35.attention.key_length", 256},
        {"qwen35.attention.value_length", 256},
        {"qwen35.ssm.conv_kernel", 4},
        {"qwen35.ssm.inner_size", 6144},
        {"qwen35.ssm.state_size", 128},
        {"qwen35.ssm.time_step_rank", 48},
        {"qwen35.ssm.group_count", 16},
        {"qwen35.full_attention_interval", 4},
        {"qwen35.rope.dimension_count", 64},
        {"tokenizer.ggml.eos_token_id", 0},
    };
    must(r, tk_header_set_text(r->header, TK_KEY_ARCHITECTURE, "qwen35", r->report) &&
                tk_header_set_text(r->header, "general.name", "replica of the 27B", r->report));
    for (size_t i = 0; i < TK_COUNT(numbers); i++)
        must(r, tk_header_set_number(r->header, numbers[i].key, TK_VALUE_U32, numbers[i].value,
                                     r->report));
    set_float(r, "qwen35.attention.layer_norm_rms_epsilon", 1e-6F);
    set_float(r, "qwen35.rope.freq_base", 1e7F);
    set_integers(r, "qwen35.rope.dimension_sections", (const int32_t[]){11, 11, 10, 0}, 4);
}

/* The 256 bytes as byte-level BPE spells them, and then words that each merge adds a letter to. */
static void add_vocabulary(replica *r)
{
    enum { BYTES = 256, LETTERS = 5 };
    const char **tokens = tk_arena_alloc(&r->arena, r->vocabulary, sizeof *tokens, r->report);
    const char **merges = tk_arena_alloc(&r->arena, r->vocabulary, sizeof *merges, r->report);
    int32_t *types = tk_arena_alloc(&r->arena, r->vocabulary, sizeof *types, r->report);
    must(r, tokens && merges && types);
    for (unsigned i = 0, spare = BYTES; i < r->vocabulary; i++) {
        if (i < BYTES) {
            unsigned c = (i > 32 && i < 127) || (i > 160 && i != 173) ? i : spare++;
            tokens[i] = c < 128 ? tk_arena_format(&r->arena, r->report, "%c", c)
                                : tk_arena_format(&r->arena, r->report, "%c%c", 0xC0 | c >> 6,
                                                  0x80 | (c & 63));
        } else {
            unsigned word = (i - BYTES) / LETTERS, letter = 'a' + (i - BYTES) % LETTERS;
            const char *stem = tokens[word < LETTERS ? 'a' + word : BYTES + word - LETTERS];
            tokens[i] = tk_arena_format(&r->arena, r->report, "%s%c", stem, letter);
            merges[i] = tk_arena_format(&r->arena, r->report, "%s %c", stem, letter);
        }
        must(r, tokens[i] && (i < BYTES || merges[i]));
        types[i] = 1;
    }
    must(r, tk_header_set_text(r->header, "tokenizer.ggml.model", "gpt2", r->report) &&
                tk_header_set_text(r->header, "tokenizer.ggml.pre", "qwen35", r->report) &&
                tk_header_set_texts(r->header, "tokenizer.ggml.tokens", tokens, r->vocabulary,
                                    r->report) &&
                tk_header_set_texts(r->header, "tokenizer.ggml.merges", merges + BYTES,
                                    r->vocabulary - BYTES, r->report));
    set_integers(r, "tokenizer.ggml.token_type", types, r->vocabulary);
}

static void add_tensor(replica *r, const char *name, uint64_t width, uint64_t rows, tk_type type)
{
    tk_tensor tensor = {
        name, rows ? 2 : 1, {width, tk_max(rows, 1), 1, 1, 1, 1, 1, 1}, width * tk_max(rows, 1)};
    tk_tensor_set_type(&tensor, type == TK_UNKNOWN ? r->type : type, NULL);
    must(r, name && tk_header_add_tensor(r->header, &tensor, r->report));
}

static void add_tensors(replica *r)
{
    add_tensor(r, TK_EMBEDDING, WIDTH, r->vocabulary, TK_UNKNOWN);
    add_tensor(r, "output_norm.weight", WIDTH, 0, TK_F32);
    add_tensor(r, TK_OUTPUT_HEAD, WIDTH, r->vocabulary, TK_UNKNOWN);
    for (unsigned block = 0; block < r->blocks; block++)
        for (size_t i = 0; i < TK_COUNT(block_tensors); i++)
            if (block_tensors[i].kind == EVERY ||
                (block_tensors[i].kind == ATTENTION) == (block % 4 == 3))
                add_tensor(r,
                           tk_arena_format(&r->arena, r->report, "blk.%u.%s", block,
                                           block_tensors[i].name),
                           block_tensors[i].width, block_tensors[i].rows, block_tensors[i].type);
}

static void add_rotation(replica *r)
{
    static const uint32_t widths[] = {WIDTH, 6144, 17408};
    tk_rotation *rotation = tk_rotation_new(r->header, r->report);
    must(r, rotation);
    rotation->version = 1;
    rotation->block = 1024;
    rotation->embedding = rotation->grouped_heads = true;
    uint64_t state = 2;
    for (size_t i = 0; i < TK_COUNT(widths); i++) {
        float *signs = tk_rotation_add_signs(rotation, widths[i], r->report);
        must(r, signs);
        for (size_t j = 0; j < widths[i]; j++)
            signs[j] = tk_random(&state) & 1 ? 1 : -1;
    }
    for (size_t i = 0; i < r->header->tensor_count; i++)
        if (tk_name_is_foldable(r->header->tensors[i].name))
            must(r, tk_rotation_add_weight(rotation, r->header->tensors[i].name, r->report));
    must(r, tk_rotation_write(rotation, r->header, r->report));
    tk_rotation_free(rotation);
}

/* So that the full replica has the published size to the byte. */
static void pad_header(replica *r)
{
    must(r, tk_header_set_text(r->header, "general.description", "", r->report));
    uint64_t size = tk_header_size(r->header);
    if (r->vocabulary != FULL_VOCABULARY || size >= PUBLISHED_HEADER)
        return;
    char *text = tk_arena_alloc(&r->arena, PUBLISHED_HEADER - size + 1, 1, r->report);
    must(r, text);
    memset(text, '.', PUBLISHED_HEADER - size);
    must(r, tk_header_set_text(r->header, "general.description", text, r->report));
}

static float vector_value(const char *name)
{
    for (size_t i = 0; i < TK_COUNT(block_tensors); i++)
        if (tk_ends_with(name, block_tensors[i].name))
            return block_tensors[i].value;
    return 1;
}

static void make_ternary(const replica *r, uint64_t *state, size_t count, float *floats,
                         void *bytes)
{
    tk_type type = r->type == TK_Q2_0_LEGACY ? TK_PQ2_0 : r->type;
    size_t group = tk_type_is_float(type) ? 128 : tk_type_about(type)->group;
    const int8_t *levels = r->levels + tk_random(state) % (POOL - CHUNK);
    uint16_t scales[CHUNK / 32];
    for (size_t g = 0; g < count / group; g++)
        scales[g] = g * group % 128 ? scales[g - 1] : (uint16_t)(0x2000 + tk_random(state) % 0x600);
    if (!tk_type_is_float(type)) {
        tk_pack(type, levels, scales, count, bytes);
        return;
    }
    tk_pack(TK_PQ2_0, levels, scales, count, bytes);
    tk_decode(TK_PQ2_0, bytes, count, floats);
    tk_encode(type, TK_METHOD_EXACT, floats, NULL, count, bytes);
}

static bool write_chunk(void *context, uint64_t item, unsigned worker, tk_report *report)
{
    (void)worker;
    static _Thread_local float floats[CHUNK], bytes[CHUNK];
    const replica *r = context;
    const tk_tensor *tensor = r->tensor;
    size_t count = tk_min(tensor->count - item * CHUNK, CHUNK);
    uint64_t state = (uint64_t)(tensor - r->header->tensors) << 32 | item;
    if (tensor->rank == 1) {
        for (size_t i = 0; i < count; i++)
            bytes[i] = vector_value(tensor->name);
    } else if (r->gaussian || !tk_tensor_is_quantizable(tensor)) {
        tk_encode(tensor->type, TK_METHOD_ABSMAX, r->noise + tk_random(&state) % (POOL - CHUNK),
                  NULL, count, bytes);
    } else {
        make_ternary(r, &state, count, floats, bytes);
    }
    return tk_output_write(r->output, tensor->position + tk_type_size(tensor->type, item * CHUNK),
                           bytes, tk_type_size(tensor->type, count), report);
}

static void write_file(replica *r, const char *path)
{
    uint64_t state = 1, size = tk_header_lay_out(r->header);
    for (size_t i = 0; i < POOL; i++) {
        r->levels[i] = (int8_t)((int)(tk_random(&state) % 3) - 1);
        for (int term = 0; term < 12; term++) /* twelve uniform terms are nearly Gaussian */
            r->noise[i] += 0.02F * ((float)(tk_random(&state) >> 40) * 0x1p-24F - 0.5F);
    }
    r->output = tk_output_create(path, size, &(tk_output_options){.replace = true, .no_sync = true},
                                 r->report);
    must(r, r->output && tk_header_write(r->header, r->output, r->report));
    for (size_t i = 0; i < r->header->tensor_count; i++) {
        r->tensor = &r->header->tensors[i];
        must(r,
             tk_parallel(NULL, tk_divide_up(r->tensor->count, CHUNK), write_chunk, r, r->report));
    }
    must(r, tk_output_finish(r->output, size, r->report) &&
                tk_output_commit(&r->output, 1, r->report));
    tk_output_close(r->output);
}

int main(int argc, char **argv)
{
    static replica r;
    for (; argc > 1 && tk_starts_with(argv[argc - 1], "--"); argc--) {
        r.plain |= strcmp(argv[argc - 1], "--plain") == 0;
        r.gaussian |= strcmp(argv[argc - 1], "--gaussian") == 0;
    }
    r.type = argc > 2 ? tk_type_from_name(argv[2]) : TK_UNKNOWN;
    r.blocks = argc > 3 ? strtoull(argv[3], NULL, 10) : FULL_BLOCKS;
    r.vocabulary = argc > 4 ? strtoull(argv[4], NULL, 10) : FULL_VOCABULARY;
    if ((!tk_can_encode(r.type) && (r.type != TK_Q2_0_LEGACY || r.gaussian)) ||
        r.vocabulary < 512) {
        fputs("usage: bench_replica OUT TYPE [BLOCKS [VOCABULARY]] [--plain] [--gaussian]\n",
              stderr);
        return EXIT_FAILURE;
    }
    r.report = tk_report_new();
    r.header = r.report ? tk_header_new(r.report) : NULL;
    if (!r.header)
        return EXIT_FAILURE;
    add_hyperparameters(&r);
    add_vocabulary(&r);
    add_tensors(&r);
    if (!r.plain)
        add_rotation(&r);
    pad_header(&r);
    write_file(&r, argv[1]);
    return EXIT_SUCCESS;
}
