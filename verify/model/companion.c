/* Checks a projector, a drafter, an adapter or the means of keys against the model that it is to be
 * loaded with. */
#include "verify/model/companion.h"

#include "core/bytes.h"
#include "core/report/commands.h"
#include "gguf/names.h"
#include "hadamard/rotation.h"
#include "model/family.h"
#include "model/kind.h"
#include "model/names.h"
#include "model/projectors.h"
#include "model/tokenizers.h"
#include "verify/model/adapter.h"
#include "verify/rules.h"

#include <inttypes.h>
#include <math.h>

/* llama.cpp's own margins for a drafter's vocabulary. */
enum { MOST_EXTRA_TOKENS = 128, FIRST_COMPARED_TOKEN = 5 };

typedef struct pairing {
    tk_hyperparameters model, companion;
    const char *path; /* the companion's */
    tk_report *report;
} pairing;

/* The width of a projector's output. llama.cpp takes it from the last matrix, whose name depends on
 * the kind of projector; for kinds not listed here, this trusts the keys. */
static uint64_t projected_width(const tk_header *projector)
{
    const tk_tensor *last = tk_header_tensor(projector, "mm.2.weight");
    uint64_t width = 0;
    if (last && tk_value_is_among(tk_header_get(projector, TK_KEY_PROJECTOR_TYPE),
                                  "mlp pixtral qwen2vl_merger qwen2.5vl_merger qwen3vl_merger "))
        return last->dims[1];
    if (!tk_value_uint(tk_header_get(projector, "clip.vision.projection_dim"), &width))
        tk_value_uint(tk_header_get(projector, "clip.audio.projection_dim"), &width);
    return width;
}

static void check_width(const pairing *p, uint64_t width)
{
    if (width == 0 || p->model.width == 0)
        tk_error(p->report, "companion.unchecked", tk_nowhere(),
                 "One of the two files does not say how wide it is, so %s was not checked against "
                 "the model. Test them together in a runtime.",
                 p->path);
    else if (width != p->model.width)
        tk_error(p->report, "companion.width", tk_nowhere(),
                 "%s is for a model of width %" PRIu64 ", and this one has %" PRIu64
                 ", so runtimes refuse the pair. Get the one that was published with the model.",
                 p->path, width, p->model.width);
}

/* Why llama.cpp would find the two vocabularies incompatible, or nothing. */
static tk_label vocabulary_difference(const tk_header *a, const tk_header *b)
{
    const tk_value *ours = tk_header_get(a, TK_KEY_TOKENS),
                   *theirs = tk_header_get(b, TK_KEY_TOKENS);
    if (tk_tokenizer_of(a) != tk_tokenizer_of(b) || !tk_value_is_array_of(ours, TK_VALUE_STRING) ||
        !tk_value_is_array_of(theirs, TK_VALUE_STRING))
        return (tk_label){"it is of another kind"};
    if (tk_max(ours->count, theirs->count) - tk_min(ours->count, theirs->count) > MOST_EXTRA_TOKENS)
        return tk_label_format("it has %" PRIu64 " tokens, not %" PRIu64, theirs->count,
                               ours->count);
    tk_value rests[] = {*ours, *theirs}, x, y;
    for (size_t id = 0; tk_value_next(&rests[0], &x) && tk_value_next(&rests[1], &y); id++)
        if (id >= FIRST_COMPARED_TOKEN && !tk_value_equal(&x, &y))
            return tk_label_format("token %zu is '%.40s', not '%.40s'", id, tk_text_label(&y).text,
                                   tk_text_label(&x).text);
    /* The flags must agree, and so must the id of a token that is added. */
    static const char *const added[][2] = {{TK_KEY_ADDS_START, TK_KEY_START_TOKEN},
                                           {TK_KEY_ADDS_END, TK_KEY_END_TOKEN}};
    for (size_t i = 0; i < TK_COUNT(added); i++)
        for (size_t k = 0; k < (tk_vocabulary_setting(a, added[i][0]) == 1 ? 2U : 1U); k++)
            if (islessgreater(tk_vocabulary_setting(a, added[i][k]),
                              tk_vocabulary_setting(b, added[i][k])))
                return tk_label_format("%s differs", added[i][k]);
    return (tk_label){""};
}

/* A drafter with no embedding or head of its own uses the model's. A runtime rotates only what the
 * drafter's own keys list, so those tensors must not be folded. */
static void check_borrowed(const pairing *p)
{
    const tk_header *model = p->model.header, *drafter = p->companion.header;
    tk_rotation *rotation;
    if (!tk_rotation_peek(model, &rotation, NULL, p->report) || !rotation)
        return;
    bool has_head = tk_header_tensor(model, TK_OUTPUT_HEAD);
    bool takes_embedding = !tk_header_tensor(drafter, TK_EMBEDDING) && rotation->embedding;
    bool takes_head =
        !tk_header_tensor(drafter, TK_OUTPUT_HEAD) &&
        (has_head ? tk_rotation_lists(rotation, TK_OUTPUT_HEAD) : rotation->embedding);
    tk_rotation_free(rotation);
    if (!takes_embedding && !takes_head)
        return;
    tk_error(p->report, "companion.borrows_folded",
             tk_at_tensor(takes_embedding ? TK_EMBEDDING : TK_OUTPUT_HEAD),
             "%s would borrow the model's %s, which %s folded, and use %s without the rotation, so "
             "its drafts would be nonsense. Give it plain copies, or unfold the model.",
             p->path,
             !takes_head       ? "embedding"
             : takes_embedding ? "embedding and output head"
                               : "output head",
             takes_embedding && takes_head ? "are" : "is",
             takes_embedding && takes_head ? "them" : "it");
    if (takes_head && !has_head) {
        tk_offer(p->report, model->shell_path, TK_DO_UNFOLD_TO_Q8_0, NULL, NULL);
        return;
    }
    tk_offer(p->report, drafter->shell_path, TK_DO_GRAFT, NULL, model->shell_path);
    if (takes_embedding)
        tk_offer(p->report, drafter->shell_path, TK_DO_GRAFT_ONLY, TK_EMBEDDING, NULL);
    if (takes_head)
        tk_offer(p->report, drafter->shell_path, TK_DO_GRAFT_ONLY, TK_OUTPUT_HEAD, NULL);
}

static void check_drafter(const pairing *p)
{
    bool borrows = tk_architecture_can(p->companion.architecture, TK_IS_DRAFTER);
    tk_label difference = vocabulary_difference(p->model.header, p->companion.header);
    if (*difference.text && (!borrows || tk_header_get(p->companion.header, TK_KEY_TOKENS)))
        tk_error(p->report, "companion.vocabulary", tk_at_key(TK_KEY_TOKENS),
                 "%s has another vocabulary than the model (%s), so it cannot draft for it. Get a "
                 "drafter of the same family.",
                 p->path, difference.text);
    /* A drafter that takes the model's hidden states or its embedding must be as wide as the
     * model. */
    if (tk_is_mtp_alone(&p->companion) ||
        (borrows && !tk_header_tensor(p->companion.header, TK_EMBEDDING)))
        check_width(p, p->companion.width);
    if (borrows)
        check_borrowed(p);
}

tk_companion tk_check_companion(const tk_header *model, const tk_header *companion,
                                tk_report *report)
{
    pairing p = {tk_hyperparameters_read(model), tk_hyperparameters_read(companion),
                 companion->shell_path, report};
    tk_kind kind = tk_header_kind(companion);
    if (tk_is_companion(model) && !tk_is_companion(companion)) {
        tk_error(report, "companion.swapped", tk_nowhere(),
                 "%s is the model, and %s goes beside it. Name them the other way round.", p.path,
                 model->shell_path);
        return TK_COMPANION_OTHER;
    }
    if (kind == TK_KIND_PROJECTOR) {
        check_width(&p, projected_width(companion));
        return TK_COMPANION_PROJECTOR;
    }
    if (kind == TK_KIND_ADAPTER) {
        tk_check_adapter_fit(companion, model, false, report);
        return TK_COMPANION_ADAPTER;
    }
    if (kind == TK_KIND_KEY_MEANS && p.model.is_known) {
        tk_check_key_means_fit(companion, &p.model, report);
        return TK_COMPANION_KEY_MEANS;
    }
    if (kind == TK_KIND_MODEL) {
        check_drafter(&p);
        return TK_COMPANION_DRAFTER;
    }
    tk_error(report, "companion.unchecked", tk_nowhere(),
             "%s is %s. Only a projector, a drafter, an adapter, or the means of the keys of a "
             "known architecture are checked against the model: "
             "test these two together in a runtime.",
             p.path, tk_kind_about(kind)->description);
    return TK_COMPANION_OTHER;
}

bool tk_is_companion(const tk_header *header)
{
    tk_kind kind = tk_header_kind(header);
    tk_hyperparameters model = tk_hyperparameters_read(header);
    return (kind != TK_KIND_MODEL && kind != TK_KIND_FRAGMENT) || tk_is_mtp_alone(&model) ||
           tk_architecture_can(model.architecture, TK_IS_DRAFTER);
}
