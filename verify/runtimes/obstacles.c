#include "verify/runtimes/obstacles.h"

#include "core/bytes.h"
#include "gguf/names.h"
#include "model/end_tokens.h"
#include "model/kind.h"
#include "verify/rules.h"

#include <inttypes.h>

enum { OLD_BUILDS = TK_BUILD_B9222 | TK_BUILD_OLLAMA };

typedef struct search {
    tk_hyperparameters model;
    tk_builds builds;
    tk_obstacle gravest;
} search;

static int gravity(const tk_obstacle *o)
{
    if (o->outcome == TK_OUTCOME_RUNS)
        return 0;
    return o->outcome == TK_OUTCOME_UNKNOWN ? (*o->subject.text || o->harms_quietly ? 2 : 1)
           : *o->subject.text               ? 3
                                            : 4;
}

static void meet(search *s, tk_obstacle obstacle)
{
    if (gravity(&obstacle) > gravity(&s->gravest))
        s->gravest = obstacle;
}

static void doubt(search *s, tk_label reason)
{
    meet(s, (tk_obstacle){TK_OUTCOME_UNKNOWN, reason});
}

/* A runtime between a build that refuses and one that does not may do either. Of Ollama, only what
 * holds in every version is promised. */
static void refuse(search *s, tk_builds refusing, tk_obstacle obstacle)
{
    tk_builds ours = refusing & s->builds;
    obstacle.outcome =
        ours == s->builds || (ours & TK_BUILD_OLLAMA) ? TK_OUTCOME_REFUSED : TK_OUTCOME_UNKNOWN;
    if (ours && ours != s->builds)
        obstacle.reason = tk_label_format(
            "in %s %s", ours & TK_BUILD_OLLAMA ? "0.24" : "some builds", obstacle.reason.text);
    if (ours)
        meet(s, obstacle);
}

static void check_name(search *s, const char *key, tk_catalog catalog, const char *what)
{
    const tk_value *name = tk_header_get(s->model.header, key);
    tk_builds lacking = TK_ALL_BUILDS ^ tk_builds_knowing(catalog, name);
    if (catalog == TK_PRETOKENIZERS &&
        tk_architecture_can(s->model.architecture, TK_HAS_OLLAMA_ENGINE) &&
        tk_value_is_text(name, s->model.architecture->pretokenizer))
        return;
    if (lacking == TK_BUILD_OLLAMA && (s->builds & lacking))
        doubt(s, tk_label_format("in 0.24 lacks the %s '%.60s'", what, tk_text_label(name).text));
    else
        refuse(s, lacking,
               (tk_obstacle){.reason = tk_label_format("lacks the %s '%.60s'", what,
                                                       tk_text_label(name).text)});
}

static void check_vocabulary(search *s)
{
    const tk_header *header = s->model.header;
    const tk_value *pre = tk_header_get(header, TK_KEY_PRETOKENIZER);
    tk_tokenizer kind = tk_tokenizer_of(header);
    check_name(s, TK_KEY_TOKENIZER, TK_TOKENIZERS, "tokenizer");
    if (kind == TK_TOKENIZER_BPE && pre && pre->size > 0)
        check_name(s, TK_KEY_PRETOKENIZER, TK_PRETOKENIZERS, "pre-tokenizer");
    else if (kind == TK_TOKENIZER_BPE)
        meet(s, (tk_obstacle){
                    TK_OUTCOME_UNKNOWN,
                    {"splits text by a default rule, since " TK_KEY_PRETOKENIZER " is missing"},
                    .harms_quietly = true});
    if (kind == TK_TOKENIZER_NONE)
        doubt(s, (tk_label){"cannot give it text, since it has no vocabulary"});
    else if (kind == TK_TOKENIZER_OTHER ||
             (kind == TK_TOKENIZER_BPE && tk_value_is_text(pre, "soprano")))
        doubt(s, (tk_label){"has this kind of vocabulary, but ternkit has not checked it"});
}

/* One number can stand for a list whose first item is all that counts. */
static void refuse_list(search *s, tk_builds refusing, tk_parameter parameter)
{
    const tk_header *header = s->model.header;
    const tk_value *value = tk_parameter_value(header, parameter);
    tk_label key = tk_parameter_key(header, parameter);
    if (value && value->type == TK_VALUE_ARRAY)
        refuse(
            s, refusing,
            (tk_obstacle){0, tk_label_format("takes no list for %s", key.text), TK_DO_SET, key,
                          tk_label_format("u32:%" PRIu64, tk_parameter_at(header, parameter, 0))});
}

static tk_label mtp_pattern(const tk_hyperparameters *m)
{
    tk_label numbers = tk_label_format("%" PRIu64, tk_trunk_layers(m));
    for (uint64_t layer = tk_trunk_layers(m) + 1; layer < tk_min(m->layers, TK_MAX_LAYERS); layer++)
        numbers = tk_label_format("%s|%" PRIu64, numbers.text, layer);
    return tk_label_format(m->mtp_layers == 1 ? "blk.%s" : "^blk\\.(%s)\\.", numbers.text);
}

static void check_layers(search *s)
{
    const tk_hyperparameters *m = &s->model;
    tk_hyperparameters old = tk_hyperparameters_read_as(m->header, OLD_BUILDS);
    uint64_t trunk = tk_trunk_layers(m);
    if (tk_is_mtp_alone(m))
        doubt(s, (tk_label){"takes it only as a drafter, beside its model"});
    else if (tk_lacks_mtp(m))
        refuse(s, OLD_BUILDS,
               (tk_obstacle){.reason = {"wants every block that block_count counts"}});
    else if (trunk < m->layers)
        refuse(s, old.mtp_layers ? TK_BUILD_OLLAMA : OLD_BUILDS,
               (tk_obstacle){
                   0, {"takes the MTP block for an ordinary one"}, TK_DO_DROP, mtp_pattern(m)});
    if (tk_has_irregular_mixers(m))
        refuse(s, OLD_BUILDS,
               (tk_obstacle){.reason = {"does not read attention.recurrent_layers"}});
    refuse_list(s, OLD_BUILDS, TK_PARAMETER_EXPERTS_USED);
    if (tk_parameter_is_read(m, TK_PARAMETER_EXPERT_FFN_SIZE))
        refuse_list(s, OLD_BUILDS, TK_PARAMETER_EXPERT_FFN_SIZE);
}

/* llama.cpp knows the usual ends of a turn by their text, and Ollama's engine only by two keys. */
static void check_ollama_ends(search *s)
{
    tk_end_tokens wanted = tk_end_tokens_of(s->model.header, TK_ENDS_IN_CHAT),
                  known = tk_end_tokens_of(s->model.header, TK_ENDS_IN_OLLAMA);
    tk_label ids = {""};
    for (size_t i = 0; i < wanted.count; i++)
        ids = tk_label_format("%s%s%" PRIu32, ids.text, i ? "," : "", wanted.ids[i]);
    if (wanted.count > known.count)
        meet(s, (tk_obstacle){TK_OUTCOME_UNKNOWN,
                              {"in 0.24 does not stop at every end token"},
                              TK_DO_SET,
                              {TK_KEY_END_TOKENS},
                              tk_label_format("i32[]:[%s]", ids.text)});
}

/* Its own engine has fewer defaults than llama.cpp. */
static void check_ollama_engine(search *s)
{
    const tk_header *h = s->model.header;
    tk_label base = tk_parameter_key(h, TK_PARAMETER_ROPE_BASE),
             factor_key = tk_parameter_key(h, TK_PARAMETER_ROPE_FACTOR);
    double factor;
    if (!tk_header_get(h, base.text))
        refuse(s, TK_BUILD_OLLAMA,
               (tk_obstacle){0, tk_label_format("computes NaN without %s", base.text), TK_DO_SET,
                             base, tk_label_format("f32:%g", s->model.rope.base)});
    if (tk_value_real(tk_header_get(h, factor_key.text), &factor) && factor == 0)
        refuse(s, TK_BUILD_OLLAMA,
               (tk_obstacle){0, tk_label_format("computes NaN where %s is 0", factor_key.text),
                             TK_DO_REMOVE, factor_key});
    if (!tk_header_get(h, TK_KEY_TOKEN_TYPES))
        refuse(s, TK_BUILD_OLLAMA,
               (tk_obstacle){.reason = {"crashes without " TK_KEY_TOKEN_TYPES}});
    check_ollama_ends(s);
    refuse_list(s, TK_BUILD_OLLAMA, TK_PARAMETER_HEADS);
    if (!tk_is_hybrid(&s->model))
        refuse_list(s, TK_BUILD_OLLAMA, TK_PARAMETER_KV_HEADS);
    if (tk_tokenizer_of(h) != TK_TOKENIZER_BPE)
        doubt(s, (tk_label){"in 0.24 reads every vocabulary of this architecture as BPE"});
}

static void check_ollama(search *s)
{
    const tk_tensor *bias = tk_header_tensor(s->model.header, "blk.0.attn_q.bias");
    if (tk_parameter_value(s->model.header, TK_PARAMETER_POOLING))
        doubt(s, (tk_label){"takes it for embeddings, and generates no text with it"});
    if (tk_architecture_can(s->model.architecture, TK_HAS_OLLAMA_ENGINE))
        check_ollama_engine(s);
    else if (bias && bias->dims[0] != s->model.width)
        refuse(s, TK_BUILD_OLLAMA,
               (tk_obstacle){.reason = {"wants attn_q.bias as wide as the model"}});
}

tk_obstacle tk_find_obstacle(const tk_header *header, tk_builds builds, bool is_prism)
{
    search s = {tk_hyperparameters_read_as(header, builds), builds};
    tk_kind kind = tk_header_kind(header);
    const tk_architecture *architecture = s.model.architecture;
    if (kind == TK_KIND_FRAGMENT)
        return s.gravest;
    if (kind != TK_KIND_MODEL || !s.model.is_known || tk_is_ollama_layout(&s.model)) {
        doubt(&s, (tk_label){"may run it, but ternkit does not check the tensors of such a file"});
    } else {
        check_layers(&s);
        if (builds & TK_BUILD_OLLAMA)
            check_ollama(&s);
    }
    if (kind != TK_KIND_MODEL)
        return s.gravest;
    if (!is_prism || !tk_architecture_can(architecture, TK_FOLDS_HEAD))
        check_name(&s, TK_KEY_ARCHITECTURE, TK_ARCHITECTURES, "architecture");
    check_vocabulary(&s);
    return s.gravest;
}
