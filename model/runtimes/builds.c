#include "model/runtimes/builds.h"

#include "core/bytes.h"
#include "gguf/names.h"

/* Each name has a space after it. */
static const char older_architectures[] =
    "afmoe apertus arcee arctic arwkv7 baichuan bailingmoe bailingmoe2 bert bitnet bloom "
    "chameleon chatglm clip codeshell cogvlm cohere2 command-r dbrx deci deepseek deepseek2 "
    "deepseek2-ocr dots1 dream ernie4_5 ernie4_5-moe eurobert exaone exaone-moe exaone4 falcon "
    "falcon-h1 gemma gemma-embedding gemma2 gemma3 gemma3n gemma4 glm-dsa glm4 glm4moe gpt-oss "
    "gpt2 gptj gptneox granite granitehybrid granitemoe grok grovemoe hunyuan-dense hunyuan-moe "
    "hunyuan_vl internlm2 jais jais2 jamba jina-bert-v2 jina-bert-v3 kimi-linear lfm2 lfm2moe "
    "llada llada-moe llama llama-embed llama4 maincoder mamba mamba2 mimo2 minicpm minicpm3 "
    "minimax-m2 mistral3 mistral4 modern-bert mpt nemotron nemotron_h nemotron_h_moe neo-bert "
    "nomic-bert nomic-bert-moe olmo olmo2 olmoe openelm orion paddleocr pangu-embedded phi2 phi3 "
    "phimoe plamo plamo2 plamo3 plm qwen qwen2 qwen2moe qwen2vl qwen3 qwen35 qwen35moe qwen3moe "
    "qwen3next qwen3vl qwen3vlmoe refact rnd1 rwkv6 rwkv6qwen2 rwkv7 seed_oss smallthinker "
    "smollm3 stablelm starcoder starcoder2 step35 t5 t5encoder wavtokenizer-dec xverse ";

static const char newer_architectures[] =
    "bailingmoe3 beam clef clover_moe cohere2moe deepseek32 deepseek4 deepseek41 dflash dots3note "
    "eagle3 flint gemma-embedding2 gemma4-assistant glm5-next granite_swa graniteswitch hrm_text "
    "hy_v3 hy_v4 k2-horizon kimi-k3 kolibri1 laguna lfm3 limite maion-coder maple mellum metis16 "
    "minimax-01 minimax-m3 mistral-large4 muse-glimmer muse-spark nanbeige pockettts qwen3tts "
    "qwen4exp sensenova_u1 spark2_5 talkie vllm-decision2 ";

static const char oldest_pretokenizers[] =
    "a.x-4.0 afmoe bailingmoe bailingmoe2 bloom chameleon chatglm-bpe codeshell command-r dbrx "
    "deepseek-coder deepseek-llm deepseek-r1-qwen deepseek-v3 default exaone exaone4 falcon "
    "falcon-h1 falcon3 gigachat glm4 gpt-2 gpt-4o gpt3-finnish granite-docling grok-2 hunyuan "
    "hunyuan-dense jais jina-de jina-es jina-v1-en jina-v2-code jina-v2-de jina-v2-es kimi-k2 "
    "kormo lfm2 llada-moe llama-bpe llama-v3 llama3 llama4 megrez mellum midm-2.0 minerva-7b "
    "minimax-m2 mpt olmo phi-2 pixtral poro-chat qwen2 refact roberta-bpe seed-coder smaug-bpe "
    "smollm stablelm2 starcoder superbpe tekken trillion viking ";

static const char older_pretokenizers[] =
    "exaone-moe f2llmv2 gemma4 jais-2 jina-v5-nano joyai-llm kanana2 modern-bert qwen35 "
    "sarvam-moe solar-open tiny_aya youtu ";

static const char newer_pretokenizers[] =
    "cohere2moe domyn-small flint glm5 granite-embed-multi-311m granite-embed-multi-97m hy_v4 "
    "k2-horizon laguna mellum2 minicpm5 mmbert nemotron-3.5-embed soprano spark2_5 talkie "
    "tekken-num3 ufakzeka whitespace ";

static const struct list {
    tk_catalog catalog;
    tk_builds builds;
    const char *names;
} lists[] = {
    {TK_ARCHITECTURES, TK_ALL_BUILDS, older_architectures},
    {TK_ARCHITECTURES, TK_BUILD_V0_9, newer_architectures},
    {TK_TOKENIZERS, TK_ALL_BUILDS, "bert gpt2 llama no_vocab none plamo2 rwkv t5 "},
    {TK_TOKENIZERS, TK_BUILD_B9222 | TK_BUILD_V0_9, "gemma4 "},
    {TK_TOKENIZERS, TK_BUILD_V0_9, "hybriddna plamo3 test whitespace "},
    {TK_PRETOKENIZERS, TK_ALL_BUILDS, oldest_pretokenizers},
    {TK_PRETOKENIZERS, TK_BUILD_B9222 | TK_BUILD_V0_9, older_pretokenizers},
    {TK_PRETOKENIZERS, TK_BUILD_V0_9, newer_pretokenizers},
};

tk_builds tk_builds_knowing(tk_catalog catalog, const tk_value *name)
{
    for (const struct list *l = lists; l < lists + TK_COUNT(lists); l++)
        if (l->catalog == catalog && tk_value_is_among(name, l->names))
            return l->builds;
    return 0;
}

tk_label tk_nearest_known(tk_catalog catalog, const tk_value *name)
{
    tk_label word = tk_text_label(name), best = {""};
    tk_nearest nearest = {.word = word.text};
    for (const struct list *l = lists; l < lists + TK_COUNT(lists); l++) {
        for (const char *at = l->names; l->catalog == catalog && *at; at = strchr(at, ' ') + 1) {
            tk_label known = tk_label_format("%.*s", (int)strcspn(at, " "), at);
            tk_nearest_offer(&nearest, known.text);
            if (nearest.best == known.text) {
                best = known;
                nearest.best = best.text;
            }
        }
    }
    return best;
}

const char *tk_fork_with(const tk_value *architecture)
{
    static const char *const forks[][2] = {{"bitnet-25", "ik_llama.cpp"},
                                           {"bitnet-b1.58", "ik_llama.cpp or bitnet.cpp"},
                                           {"dspark", "Prism's fork"}};
    for (size_t i = 0; i < TK_COUNT(forks); i++)
        if (tk_value_is_text(architecture, forks[i][0]))
            return forks[i][1];
    return NULL;
}
