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
_ENDS += ["<|end_of_text|>", "<|end_of_turn|>", "</s>"]
_MARKERS = ["<|start_header_id|>", "<start_of_turn>", *_ENDS[:-1]]

Shapes = dict[str, list[int]]


@dataclass(frozen=True)
class Design:
    architecture: str
    is_sparse: bool = False
    is_hybrid: bool = False
    has_mtp: bool = False
    keys: tuple[Key, ...] = ()  # its own, or in place of the usual ones

    @property
    def heads(self) -> int:
        fills_width = self.architecture in ("qwen2", "bitnet", "phi3", "lfm2")
        return WIDTH // HEAD if fills_width else HEADS


_WINDOW = Key("attention.sliding_window", U32, 7)
_CAPS = (Key("attn_logit_softcapping", F32, 2.0), Key("final_logit_softcapping", F32, 3.0))
_TWO_ROPES = (Key("attention.sliding_window_pattern", U32, 2), Key("rope.freq_base_swa", F32, 90.0))
_LONG_ROPE = (
    Key("rope.scaling.original_context_length", U32, 16),
    Key("rope.scaling.attn_factor", F32, 1.2),
)
_MULTIPLIERS = tuple(
    Key(name, F32, 0.6 + i)
    for i, name in enumerate(
        ("attention.scale", "embedding_scale", "residual_scale", "logit_scale")
    )
)
_CONVOLUTIONS = (Key("shortconv.l_cache", U32, 3), Key("attention.head_count_kv", [I32], [0, 2]))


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
    "gemma2": Design("gemma2", keys=(_WINDOW, *_CAPS)),
    "gemma3": Design("gemma3", keys=(_WINDOW, *_TWO_ROPES)),
    "phi3": Design("phi3", keys=_LONG_ROPE),
    "smollm3": Design("smollm3"),
    "granite": Design("granite", keys=_MULTIPLIERS),
    "lfm2": Design("lfm2", keys=_CONVOLUTIONS),
    "gpt-oss": Design("gpt-oss", is_sparse=True, keys=(_WINDOW,)),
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
    return list({key.name: key for key in (*keys, *design.keys)}.values())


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
    if design.architecture == "phi3":
        fused = [WIDTH, WIDTH + 2 * KV_HEADS * HEAD]
        return {"attn_qkv.weight": fused, "attn_output.weight": [WIDTH, WIDTH]}
    if design.architecture in ("gemma2", "smollm3", "granite"):
        return shapes
    if design.architecture == "gpt-oss":
        shapes |= {f"{name[:-6]}bias": [dims[1]] for name, dims in shapes.items()}
        return shapes | {"attn_sinks.weight": [design.heads]}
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


def _mixer(design: Design, layer: int) -> Shapes:
    if design.architecture == "lfm2" and layer == 0:
        return {
            "shortconv.in_proj.weight": [WIDTH, 3 * WIDTH],
            "shortconv.conv.weight": [3, WIDTH],
            "shortconv.out_proj.weight": [WIDTH, WIDTH],
        }
    return _delta_net(design) if design.is_hybrid and layer == 0 else _attention(design)


def _feed_forward(design: Design) -> Shapes:
    def matrices(suffix: str, feed: int, *planes: int) -> Shapes:
        return {
            f"ffn_gate{suffix}.weight": [WIDTH, feed, *planes],
            f"ffn_up{suffix}.weight": [WIDTH, feed, *planes],
            f"ffn_down{suffix}.weight": [feed, WIDTH, *planes],
        }

    if design.architecture == "phi3":
        return {"ffn_up.weight": [WIDTH, 2 * FEED], "ffn_down.weight": [FEED, WIDTH]}
    if not design.is_sparse:
        return matrices("", FEED)
    feed = FEED if design.architecture == "llama" else EXPERT_FEED
    shapes = {"ffn_gate_inp.weight": [WIDTH, EXPERTS]} | matrices("_exps", feed, EXPERTS)
    if design.architecture == "gpt-oss":
        shapes |= {f"{name[:-6]}bias": dims[1:] for name, dims in shapes.items()}
    if design.is_hybrid:
        shapes |= {"ffn_gate_inp_shexp.weight": [WIDTH]} | matrices("_shexp", SHARED_FEED)
    return shapes


def _shapes(design: Design) -> Shapes:
    last_norm = "token_embd_norm" if design.architecture == "lfm2" else "output_norm"
    shapes = {"token_embd.weight": [WIDTH, TOKENS], f"{last_norm}.weight": [WIDTH]}
    if design.architecture == "phi3":
        shapes |= {f"rope_factors_{kind}.weight": [HEAD // 2] for kind in ("long", "short")}
    if design.architecture not in ("bitnet", "gemma2"):
        shapes["output.weight"] = [WIDTH, TOKENS]
    if design.architecture == "llama":
        shapes["rope_freqs.weight"] = [HEAD // 2]
    for layer in range(LAYERS + design.has_mtp):
        is_renamed = design.is_hybrid or design.architecture == "gpt-oss"
        second_norm = "post_attention_norm" if is_renamed else "ffn_norm"
        own = {"attn_norm.weight": [WIDTH], f"{second_norm}.weight": [WIDTH]}
        if design.architecture.startswith("gemma"):
            own |= {"post_attention_norm.weight": [WIDTH], "post_ffw_norm.weight": [WIDTH]}
        own |= _mixer(design, layer) | _feed_forward(design)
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
    if len(dims) == 1 or any(part in name for part in ("conv1d", ".conv.", "gate_inp", ".bias")):
        return Tensor(name, dims, GGMLQuantizationType.F32, weights.astype("<f4").tobytes())
    return Tensor(name, dims, GGMLQuantizationType.F16, weights.astype("<f2").tobytes())
