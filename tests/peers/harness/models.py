"""Tiny valid models with seeded weights: each architecture that ternkit knows, as llama.cpp's
converter would write it, with either kind of vocabulary."""

from dataclasses import dataclass

import numpy as np
from gguf import GGMLQuantizationType, TokenType
from gguf.vocab import bytes_to_unicode

from harness.container import BOOL, F32, I32, STRING, U32, Gguf, Key, Tensor

WIDTH, FEED, HEAD, HEADS, KV_HEADS = 64, 96, 32, 4, 2
EXPERTS, EXPERT_FEED, SHARED_FEED = 4, 32, 128
STATE, KEY_HEADS, VALUE_HEADS, TAPS = 16, 2, 6, 4
LAYERS, TOKENS = 2, 288

TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)

_ENDS = ["<|eot_id|>", "<end_of_turn>", "<|eot|>", "<|end|>", "<|END_OF_TURN_TOKEN|>"]
_ENDS += ["<|end_of_role|>", "<|end_of_turn|>", "</s>"]
_MARKERS = ["<|start_header_id|>", "<start_of_turn>", *_ENDS[:-1]]

Shapes = dict[str, list[int]]


@dataclass(frozen=True)
class Design:
    architecture: str
    is_sparse: bool = False
    is_hybrid: bool = False
    has_mtp: bool = False

    @property
    def heads(self) -> int:
        return WIDTH // HEAD if self.architecture in ("qwen2", "bitnet") else HEADS


DESIGNS = {
    "llama": Design("llama"),
    "llama-experts": Design("llama", is_sparse=True),
    "bitnet": Design("bitnet"),
    "qwen2": Design("qwen2"),
    "qwen3": Design("qwen3"),
    "qwen3moe": Design("qwen3moe", is_sparse=True),
    "qwen35": Design("qwen35", is_hybrid=True),
    "qwen35-mtp": Design("qwen35", is_hybrid=True, has_mtp=True),
    "qwen35moe": Design("qwen35moe", is_sparse=True, is_hybrid=True),
    "qwen3next": Design("qwen3next", is_sparse=True, is_hybrid=True),
}
VOCABULARIES = ("bpe", "sentencepiece")


def build(name: str, vocabulary: str) -> Gguf:
    design = DESIGNS[name]
    keys = [
        Key("general.architecture", STRING, design.architecture),
        Key("general.name", STRING, "tiny"),
        Key("general.file_type", U32, 1),
        *(Key(f"{design.architecture}.{k.name}", k.kind, k.value) for k in _parameters(design)),
        *(Key(f"tokenizer.ggml.{k.name}", k.kind, k.value) for k in _vocabulary(vocabulary)),
        Key("tokenizer.chat_template", STRING, TEMPLATE),
    ]
    random = np.random.default_rng(1)
    return Gguf(keys, [_tensor(*entry, random) for entry in _shapes(design).items()])


def with_template(name: str, template: str) -> Gguf:
    """A model with BPE whose vocabulary has the markers that must be tokens, and stops at them."""
    model = build(name, "bpe")
    tokens, types = (model.key(f"tokenizer.ggml.{key}").value for key in ("tokens", "token_type"))
    for number, marker in enumerate(_MARKERS, TOKENS - len(_MARKERS)):
        tokens[number], types[number] = marker, TokenType.CONTROL
    ends = [tokens.index(marker) for marker in _ENDS if marker in template]
    model.put("tokenizer.ggml.eos_token_ids", [I32], [4, *ends])
    model.put("tokenizer.chat_template", STRING, template)
    model.put(f"{DESIGNS[name].architecture}.context_length", U32, 16384)
    return model


def _parameters(design: Design) -> list[Key]:
    sizes = {
        "block_count": LAYERS + design.has_mtp,
        "context_length": 256,
        "embedding_length": WIDTH,
        "feed_forward_length": FEED,
        "attention.head_count": design.heads,
        "attention.head_count_kv": KV_HEADS,
        "attention.key_length": HEAD,
        "attention.value_length": HEAD,
        "rope.dimension_count": HEAD // 2 if design.is_hybrid else HEAD,
    }
    if design.is_sparse:
        sizes |= {"expert_count": EXPERTS, "expert_used_count": 2}
    if design.is_sparse and design.architecture != "llama":
        sizes["expert_feed_forward_length"] = EXPERT_FEED
    if design.is_sparse and design.is_hybrid:
        sizes["expert_shared_feed_forward_length"] = SHARED_FEED
    if design.is_hybrid:
        sizes |= {
            "ssm.conv_kernel": TAPS,
            "ssm.state_size": STATE,
            "ssm.group_count": KEY_HEADS,
            "ssm.time_step_rank": VALUE_HEADS,
            "ssm.inner_size": STATE * VALUE_HEADS,
            "full_attention_interval": 2,
        }
    if design.has_mtp:
        sizes["nextn_predict_layers"] = 1
    keys = [Key(name, U32, size) for name, size in sizes.items()]
    keys += [Key("attention.layer_norm_rms_epsilon", F32, 1e-6), Key("rope.freq_base", F32, 1e6)]
    if design.architecture.startswith("qwen35"):
        keys.append(Key("rope.dimension_sections", [I32], [3, 3, 2, 0]))
    return keys


def _vocabulary(kind: str) -> list[Key]:
    special = ["<unk>", "<s>", "</s>", "<|im_start|>", "<|im_end|>"]
    if kind == "bpe":
        letters, letter_type = list(bytes_to_unicode().values()), TokenType.NORMAL
        words = ["Hi", "Ġt", "he"]
    else:
        letters, letter_type = [f"<0x{byte:02X}>" for byte in range(256)], TokenType.BYTE
        words = ["▁", "▁t", "he"]
    words += [f"word{i}" for i in range(TOKENS - len(special + letters + words))]
    types = [TokenType.CONTROL] * len(special) + [letter_type] * 256
    keys = [
        Key("model", STRING, "gpt2" if kind == "bpe" else "llama"),
        Key("pre", STRING, "qwen2" if kind == "bpe" else "default"),
        Key("tokens", [STRING], special + letters + words),
        Key("token_type", [I32], types + [TokenType.NORMAL] * len(words)),
        Key("bos_token_id", U32, 1),
        Key("eos_token_id", U32, 4),
        Key("add_bos_token", BOOL, kind != "bpe"),
    ]
    if kind == "bpe":
        return [*keys, Key("merges", [STRING], ["H i", "Ġ t", "h e"])]
    return [*keys, Key("scores", [F32], [-float(i) for i in range(TOKENS)])]


def _attention(design: Design) -> Shapes:
    shapes = {
        "attn_q.weight": [WIDTH, design.heads * HEAD * (2 if design.is_hybrid else 1)],
        "attn_k.weight": [WIDTH, KV_HEADS * HEAD],
        "attn_v.weight": [WIDTH, KV_HEADS * HEAD],
        "attn_output.weight": [design.heads * HEAD, WIDTH],
    }
    if design.architecture == "llama":
        return shapes | {"attn_k.bias": [KV_HEADS * HEAD], "attn_output.bias": [WIDTH]}
    if design.architecture == "qwen2":
        return shapes | {"attn_q.bias": [WIDTH], "attn_v.bias": [KV_HEADS * HEAD]}
    if design.architecture == "bitnet":
        return shapes | {"attn_sub_norm.weight": [WIDTH], "ffn_sub_norm.weight": [FEED]}
    return shapes | {"attn_q_norm.weight": [HEAD], "attn_k_norm.weight": [HEAD]}


def _delta_net(design: Design) -> Shapes:
    values = STATE * VALUE_HEADS
    channels = 2 * STATE * KEY_HEADS + values
    shapes = {
        "attn_qkv.weight": [WIDTH, channels],
        "attn_gate.weight": [WIDTH, values],
        "ssm_conv1d.weight": [TAPS, channels],
        "ssm_dt.bias": [VALUE_HEADS],
        "ssm_a": [VALUE_HEADS],
        "ssm_norm.weight": [STATE],
        "ssm_out.weight": [values, WIDTH],
    }
    if design.architecture == "qwen3next":
        return shapes | {"ssm_ba.weight": [WIDTH, 2 * VALUE_HEADS]}
    return shapes | {f"ssm_{rate}.weight": [WIDTH, VALUE_HEADS] for rate in ("alpha", "beta")}


def _feed_forward(design: Design) -> Shapes:
    def matrices(suffix: str, feed: int, *planes: int) -> Shapes:
        return {
            f"ffn_gate{suffix}.weight": [WIDTH, feed, *planes],
            f"ffn_up{suffix}.weight": [WIDTH, feed, *planes],
            f"ffn_down{suffix}.weight": [feed, WIDTH, *planes],
        }

    if not design.is_sparse:
        return matrices("", FEED)
    feed = FEED if design.architecture == "llama" else EXPERT_FEED
    shapes = {"ffn_gate_inp.weight": [WIDTH, EXPERTS]} | matrices("_exps", feed, EXPERTS)
    if design.is_hybrid:
        shapes |= {"ffn_gate_inp_shexp.weight": [WIDTH]} | matrices("_shexp", SHARED_FEED)
    return shapes


def _shapes(design: Design) -> Shapes:
    shapes = {
        "token_embd.weight": [WIDTH, TOKENS],
        "output_norm.weight": [WIDTH],
    }
    if design.architecture != "bitnet":
        shapes["output.weight"] = [WIDTH, TOKENS]
    if design.architecture == "llama":
        shapes["rope_freqs.weight"] = [HEAD // 2]
    for layer in range(LAYERS + design.has_mtp):
        second_norm = "post_attention_norm" if design.is_hybrid else "ffn_norm"
        own = {"attn_norm.weight": [WIDTH], f"{second_norm}.weight": [WIDTH]}
        own |= _delta_net(design) if design.is_hybrid and layer == 0 else _attention(design)
        own |= _feed_forward(design)
        if layer == LAYERS:
            own["nextn.eh_proj.weight"] = [2 * WIDTH, WIDTH]
            own |= {"nextn.enorm.weight": [WIDTH], "nextn.hnorm.weight": [WIDTH]}
        shapes |= {f"blk.{layer}.{name}": dims for name, dims in own.items()}
    return shapes


def _tensor(name: str, dims: list[int], random: np.random.Generator) -> Tensor:
    weights = 0.1 * random.standard_normal(dims[::-1])
    if "norm" in name or "rope" in name:
        weights += 1
    if name.endswith("ssm_a"):
        weights -= 1
    if len(dims) == 1 or "conv1d" in name or "gate_inp" in name:
        return Tensor(name, dims, GGMLQuantizationType.F32, weights.astype("<f4").tobytes())
    return Tensor(name, dims, GGMLQuantizationType.F16, weights.astype("<f2").tobytes())
