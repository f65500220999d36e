/* A projector's tensors against its keys. */
#include "verify/rules.h"

#include "core/bytes.h"
#include "core/report/commands.h"
#include "gguf/names.h"
#include "model/projectors.h"

#include <inttypes.h>

static bool check_key(const tk_header *header, const char *key, const char *types,
                      tk_report *report)
{
    if (tk_header_get(header, key))
        return tk_check_key_type(header, key, types, false, report);
    tk_report_missing_key(header, key, report);
    return false;
}

static bool refuse_value(const char *key, const char *demand, tk_report *report)
{
    return TK_FAIL(report, "model.key_value", tk_at_key(key),
                   "%s must be %s, or runtimes refuse the projector or abort." TK_CURE_SET_KEY, key,
                   demand);
}

static void check_colours(const tk_header *header, const char *key, bool divides, tk_report *report)
{
    if (!check_key(header, key, "f32[] ", report))
        return;
    tk_value rest = *tk_header_get(header, key), item;
    size_t good = 0;
    for (double number; tk_value_next(&rest, &item) && tk_value_real(&item, &number);)
        good += number - number == 0 && (!divides || number > 0);
    if (good != TK_COLOURS)
        refuse_value(key, divides ? "three numbers above 0" : "three numbers", report);
}

static bool check_sizes(const tk_projector *p, tk_report *report)
{
    bool ok = true;
    for (tk_vision_size s = 0; s < TK_VISION_SIZES; s++) {
        const char *key = tk_vision_key(p->tower, s);
        if (tk_header_get(p->header, key) || p->sizes[s] == 0)
            ok &= check_key(p->header, key, "u32 ", report) &&
                  (p->sizes[s] > 0 || refuse_value(key, "above 0, and of a likely size", report));
    }
    return ok && (p->sizes[TK_VISION_WIDTH] % p->sizes[TK_VISION_HEADS] == 0 ||
                  refuse_value(tk_vision_key(p->tower, TK_VISION_HEADS),
                               "a divisor of embedding_length", report));
}

/* Early files have the names of ffn_up and ffn_down the other way round, which llama.cpp mends. */
static tk_label stored_name(const tk_projector *p, const char *name)
{
    const tk_tensor *down = tk_header_tensor(p->header, "v.blk.0.ffn_down.weight");
    const char *ffn = strstr(name, ".ffn_");
    if (!ffn || !down || down->dims[0] != p->sizes[TK_VISION_WIDTH] ||
        p->tower->connector == TK_CONNECT_MERGED)
        return tk_label_format("%s", name);
    return tk_label_format("%.*s.ffn_%s%s", (int)(ffn - name), name,
                           strstr(ffn, "_up.") ? "down" : "up", strrchr(name, '.'));
}

static void check_tensor(const tk_projector *p, const tk_vision_slot *slot, tk_report *report)
{
    tk_label name = stored_name(p, slot->name.text);
    const tk_tensor *tensor = tk_header_tensor(p->header, name.text);
    if (!tensor) {
        tk_error(
            report, "model.tensor_missing", tk_at_tensor(name.text),
            "%s is missing, so runtimes refuse the projector, or see something else." TK_CURE_GRAFT,
            name.text);
    } else if (!tk_tensor_same_shape(tensor, &slot->shape)) {
        tk_error(report, "model.shape", tk_at_tensor(name.text),
                 "%s is %s where the projector's keys call for %s." TK_CURE
                 "If a key was changed, correct it with gguf-edit; else get another edition.",
                 name.text, tk_shape_label(tensor).text, tk_shape_label(&slot->shape).text);
    } else if (slot->shape.rank == 1 && tensor->type != TK_F32) {
        tk_error(report, "model.vector_type", tk_at_tensor(name.text),
                 "%s is %s, and llama.cpp aborts on a norm or a bias that is not F32. Widen them.",
                 name.text, tk_tensor_type_label(tensor).text);
        tk_offer(report, p->header->shell_path, TK_DO_WIDEN, NULL, NULL);
    }
}

static void check_last_layer(const tk_projector *p, tk_report *report)
{
    const char *key = tk_vision_key(p->tower, TK_VISION_LAYERS);
    uint64_t count = p->sizes[TK_VISION_LAYERS];
    while (tk_header_tensor(p->header, tk_label_format("v.blk.%" PRIu64 ".ln1.weight", count).text))
        count++;
    if (count == p->sizes[TK_VISION_LAYERS])
        return;
    tk_error(report, "model.block_count", tk_at_key(key),
             "%s is %" PRIu64 ", and the tensors make %" PRIu64
             " blocks, so runtimes would leave some out. Correct the key.",
             key, p->sizes[TK_VISION_LAYERS], count);
    tk_offer_u32(report, p->header, key, count);
}

/* As with a model, one that lost a few keys is faulty, and no fragment. */
static bool is_fragment(const tk_header *header, const tk_tower *tower)
{
    size_t count = 0;
    for (tk_vision_size s = 0; s < TK_VISION_SIZES; s++)
        count += tk_header_get(header, tk_vision_key(tower, s)) != NULL;
    return 2 * count < TK_VISION_SIZES;
}

void tk_check_projector(const tk_header *header, tk_report *report)
{
    const tk_tower *tower = tk_tower_of(header);
    if (header->tensor_count == 0) {
        tk_error(report, "model.tensor_missing", tk_nowhere(),
                 "The projector has no tensors, so runtimes refuse it. Download it again, or "
                 "convert it again.");
        return;
    }
    if (!tower || is_fragment(header, tower)) {
        tk_note(report, "model.incomplete", tk_at_key(TK_KEY_PROJECTOR_TYPE),
                "The projector %s, so its tensors were not checked against its keys.",
                tower ? "declares few of a tower's sizes, and llama.cpp cannot load it"
                      : "is of a kind that ternkit does not know");
        return;
    }
    tk_projector p = tk_projector_read(header, tower);
    if (check_key(header, TK_KEY_HAS_VISION, "bool ", report) &&
        !tk_value_is_true(tk_header_get(header, TK_KEY_HAS_VISION)))
        refuse_value(TK_KEY_HAS_VISION, "true", report);
    check_key(header, TK_KEY_VISION_EPSILON, "f32 ", report);
    check_colours(header, TK_KEY_IMAGE_MEAN, false, report);
    check_colours(header, TK_KEY_IMAGE_DEVIATION, true, report);
    if (!check_sizes(&p, report))
        return;
    tk_vision_slot slot;
    for (size_t cursor = 0; tk_next_vision_tensor(&p, &cursor, &slot);)
        check_tensor(&p, &slot, report);
    check_last_layer(&p, report);
}
