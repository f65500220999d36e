/* Each check here compares a valid model with one known limit of a build, and the search keeps the
 * most severe obstacle that they find. A caller that applies its remedy must search again, since
 * there may be others. */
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
    tk_obstacle worst;
    tk_label tools_fail;
} search;

/* A refusal outranks a risk. A refusal with no remedy is the worst, since it makes every edit
 * pointless; a risk with one outranks the other risks, so that the edit gets made. */
static int severity(const tk_obstacle *o)
{
    if (o->outcome == TK_OUTCOME_RUNS)
        return 0;
    if (o->outcome == TK_OUTCOME_UNKNOWN)
        return o->remedy != TK_REMEDY_NONE || o->harms_quietly ? 2 : 1;
    return o->remedy != TK_REMEDY_NONE ? 3 : 4;
}

static void keep_if_worse(search *s, tk_outcome outcome, tk_obstacle obstacle)
{
    obstacle.outcome = outcome;
    if (severity(&obstacle) > severity(&s->worst))
        s->worst = obstacle;
}

static void add_risk(search *s, const char *reason)
{
    keep_if_worse(s, TK_OUTCOME_UNKNOWN, (tk_obstacle){tk_label_format("%s", reason)});
}

/* A runtime that lies between a build that refuses and one that does not may do either, so that is
 * only a risk. For Ollama, only what holds in every version is promised. */
static void add_refusal(search *s, tk_builds refusing, tk_obstacle obstacle)
{
    refusing &= s->builds;
    if (!refusing)
        return;
    bool is_ollama = refusing & TK_BUILD_OLLAMA, is_all = refusing == s->builds;
    if (!is_all)
        obstacle.reason =
            tk_label_format("in %s %s", is_ollama ? "0.24" : "some builds", obstacle.reason.text);
    keep_if_worse(s, is_all || is_ollama ? TK_OUTCOME_REFUSED : TK_OUTCOME_UNKNOWN, obstacle);
}

static void check_name(search *s, const char *key, tk_catalog catalog, const char *what)
{
    const tk_value *name = tk_header_get(s->model.header, key);
    tk_builds lacking = TK_ALL_BUILDS ^ tk_builds_knowing(catalog, name);
    if (catalog == TK_PRETOKENIZERS &&
        tk_architecture_can(s->model.architecture, TK_HAS_OLLAMA_ENGINE) &&
        s->model.architecture->pretokenizer &&
        tk_value_is_text(name, s->model.architecture->pretokenizer))
        return;
    tk_label reason = tk_label_format("lacks the %s '%.60s'", what, tk_text_label(name).text);
    if (lacking == TK_BUILD_OLLAMA && (s->builds & lacking))
        add_risk(s, tk_label_format("in 0.24 %s", reason.text).text);
    else
        add_refusal(s, lacking, (tk_obstacle){reason});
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
        keep_if_worse(s, TK_OUTCOME_UNKNOWN,
                      (tk_obstacle){{"splits text by a default rule, since " TK_KEY_PRETOKENIZER
                                     " is missing"},
                                    .harms_quietly = true});
    if (kind == TK_TOKENIZER_NONE)
        add_risk(s, "cannot give it text, since it has no vocabulary");
    else if (kind == TK_TOKENIZER_OTHER ||
             (kind == TK_TOKENIZER_BPE && tk_value_is_text(pre, "soprano")))
        add_risk(s, "has this kind of vocabulary, but ternkit has not checked it");
}

/* Ollama goes by a Modelfile instead. */
static void check_template(search *s, tk_report *report)
{
    static const tk_builds builds[] = {TK_BUILD_V0_9, TK_BUILD_B9222};
    tk_builds refusing = 0;
    tk_obstacle refusal = {0};
    for (size_t i = 0; i < TK_COUNT(builds) && !(s->builds & TK_BUILD_OLLAMA); i++) {
        if (!(s->builds & builds[i]))
            continue;
        tk_obstacle found = tk_find_template_obstacle(s->model.header, builds[i], report);
        if (*found.tools_fail.text)
            s->tools_fail = found.tools_fail;
        if (found.outcome == TK_OUTCOME_UNKNOWN)
            add_risk(s, found.reason.text);
        if (found.outcome == TK_OUTCOME_REFUSED) {
            refusal = refusing ? refusal : found;
            refusing |= builds[i];
        }
    }
    add_refusal(s, refusing, refusal);
}

/* The remedy is the list's first item, by which llama.cpp shapes every tensor. */
static void check_not_list(search *s, tk_builds refusing, tk_parameter parameter)
{
    const tk_header *header = s->model.header;
    const tk_value *value = tk_parameter_value(header, parameter);
    tk_label key = tk_parameter_key(header, parameter);
    if (value && value->type == TK_VALUE_ARRAY)
        add_refusal(
            s, refusing,
            (tk_obstacle){tk_label_format("takes no list for %s", key.text), TK_REMEDY_SET_KEY, key,
                          tk_label_format("u32:%" PRIu64, tk_parameter_at(header, parameter, 0))});
}

static bool has_only_windows(const tk_hyperparameters *m)
{
    bool all = tk_parameter_is_read(m, TK_PARAMETER_WINDOW_PATTERN);
    for (uint64_t index = 0; all && index < tk_min(m->layers, TK_MAX_LAYERS); index++)
        all = tk_layer_of(m, index).attention.window > 0;
    return all;
}

static void check_layers(search *s)
{
    const tk_hyperparameters *m = &s->model;
    tk_hyperparameters old = tk_hyperparameters_read_as(m->header, OLD_BUILDS);
    if (tk_is_mtp_alone(m))
        add_risk(s, "takes it only as a drafter, beside its model");
    else if (tk_lacks_mtp(m))
        add_refusal(s, OLD_BUILDS, (tk_obstacle){{"wants every block that block_count counts"}});
    else if (tk_trunk_layers(m) < m->layers)
        add_refusal(s, old.mtp_layers ? TK_BUILD_OLLAMA : OLD_BUILDS,
                    (tk_obstacle){{"takes the MTP block for an ordinary one"}, TK_REMEDY_DROP_MTP});
    tk_parameter list = tk_irregular_layers(m);
    if (list != TK_PARAMETER_COUNT)
        add_refusal(s, OLD_BUILDS,
                    (tk_obstacle){tk_label_format("does not read the list %s",
                                                  tk_parameter_about(list)->suffix)});
    if (has_only_windows(&old))
        add_refusal(s, TK_BUILD_B9222, (tk_obstacle){{"aborts unless some layer sees all tokens"}});
    check_not_list(s, OLD_BUILDS, TK_PARAMETER_EXPERTS_USED);
    if (tk_parameter_is_read(m, TK_PARAMETER_EXPERT_FFN_SIZE))
        check_not_list(s, OLD_BUILDS, TK_PARAMETER_EXPERT_FFN_SIZE);
}

/* llama.cpp knows the usual ends of a turn by their text, and Ollama's engine only by two keys. */
static void check_ollama_ends(search *s)
{
    const tk_header *header = s->model.header;
    if (tk_end_tokens_of(header, TK_ENDS_IN_CHAT).count >
        tk_end_tokens_of(header, TK_ENDS_IN_OLLAMA).count)
        keep_if_worse(s, TK_OUTCOME_UNKNOWN,
                      (tk_obstacle){{"in 0.24 does not stop at every end token"},
                                    TK_REMEDY_LIST_END_TOKENS,
                                    {TK_KEY_END_TOKENS}});
}

/* Ollama's own engine has fewer defaults than llama.cpp. */
static void check_ollama_engine(search *s)
{
    const tk_header *h = s->model.header;
    tk_label base = tk_parameter_key(h, TK_PARAMETER_ROPE_BASE),
             factor_key = tk_parameter_key(h, TK_PARAMETER_ROPE_FACTOR);
    double factor;
    if (!tk_header_get(h, base.text))
        add_refusal(
            s, TK_BUILD_OLLAMA,
            (tk_obstacle){
                tk_label_format("computes NaN, or assumes another base, without %s", base.text),
                TK_REMEDY_SET_KEY, base, tk_label_format("f32:%g", s->model.rope.base)});
    if (tk_value_real(tk_header_get(h, factor_key.text), &factor) && factor == 0)
        add_refusal(s, TK_BUILD_OLLAMA,
                    (tk_obstacle){tk_label_format("computes NaN where %s is 0", factor_key.text),
                                  TK_REMEDY_REMOVE_KEY, factor_key});
    if (!tk_header_get(h, TK_KEY_TOKEN_TYPES))
        add_refusal(s, TK_BUILD_OLLAMA, (tk_obstacle){{"crashes without " TK_KEY_TOKEN_TYPES}});
    check_ollama_ends(s);
    check_not_list(s, TK_BUILD_OLLAMA, TK_PARAMETER_HEADS);
    if (!tk_is_hybrid(&s->model) && !tk_layer_of(&s->model, 0).attention.has_own_kv_heads)
        check_not_list(s, TK_BUILD_OLLAMA, TK_PARAMETER_KV_HEADS);
    bool pieces = s->model.architecture->ollama_reads_pieces;
    if (tk_tokenizer_of(h) != (pieces ? TK_TOKENIZER_SENTENCEPIECE : TK_TOKENIZER_BPE))
        add_risk(s, pieces
                        ? "in 0.24 splits text rightly for this architecture only by SentencePiece"
                        : "in 0.24 reads every vocabulary of this architecture as BPE");
}

static void check_ollama(search *s)
{
    const tk_tensor *bias = tk_header_tensor(s->model.header, "blk.0.attn_q.bias");
    if (tk_parameter_value(s->model.header, TK_PARAMETER_POOLING))
        add_risk(s, "takes it for embeddings, and generates no text with it");
    if (tk_architecture_can(s->model.architecture, TK_HAS_OLLAMA_ENGINE))
        check_ollama_engine(s);
    else if (bias && bias->dims[0] != s->model.width)
        add_refusal(s, TK_BUILD_OLLAMA, (tk_obstacle){{"wants attn_q.bias as wide as the model"}});
}

tk_obstacle tk_find_obstacle(const tk_header *header, tk_builds builds, const char *fork,
                             tk_report *report)
{
    search s = {tk_hyperparameters_read_as(header, builds), builds};
    tk_kind kind = tk_header_kind(header);
    if (kind == TK_KIND_FRAGMENT)
        return s.worst;
    if (kind != TK_KIND_MODEL || !s.model.is_known || tk_is_ollama_layout(&s.model)) {
        add_risk(&s, "may run it, but ternkit does not check the tensors of such a file");
    } else {
        check_layers(&s);
        if (builds & TK_BUILD_OLLAMA)
            check_ollama(&s);
    }
    if (kind != TK_KIND_MODEL)
        return s.worst;
    const char *owners = tk_fork_with(tk_header_get(header, TK_KEY_ARCHITECTURE));
    if (!fork || !owners || !strstr(owners, fork))
        check_name(&s, TK_KEY_ARCHITECTURE, TK_ARCHITECTURES, "architecture");
    check_vocabulary(&s);
    check_template(&s, report);
    s.worst.tools_fail = s.tools_fail;
    return s.worst;
}
