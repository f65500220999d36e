"""Tiny seeded models as transformers saves them, and what it and mlx-lm compute from a folder."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch  # before MLX, which would load the system's older C++ library

# isort: split
import mlx.core as mx
import mlx_lm
import numpy as np
import tokenizers
import transformers
from numpy.typing import NDArray

from harness import paths

Settings = dict[str, Any]
Floats = NDArray[np.float64]

VOCABULARY = 400
PROMPT = [3 + 37 * i % 300 for i in range(40)]

# For a log-probability. llama.cpp keeps keys and values in F16, and transformers does not.
RUNTIME_TOLERANCE = 0.02

_COMMON: Settings = {
    "vocab_size": VOCABULARY,
    "hidden_size": 256,
    "intermediate_size": 512,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "rms_norm_eps": 1e-5,
    "bos_token_id": None,
    "eos_token_id": 0,
}
_EXPERTS: Settings = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 128}
_SHARED: Settings = _EXPERTS | {"shared_expert_intermediate_size": 256}
_HYBRID: Settings = {
    "head_dim": 128,
    "layer_types": ["linear_attention", "full_attention"],
    "full_attention_interval": 2,
    "linear_key_head_dim": 128,
    "linear_value_head_dim": 128,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
}
_SECTIONS: Settings = {
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 5000.0,
        "partial_rotary_factor": 0.25,
        "mrope_section": [6, 5, 5],
        "mrope_interleaved": True,
    }
}

YARN: Settings = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
_BANDS: Settings = {"factor": 32.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
ROPES: dict[str, Settings] = {
    "linear": {"rope_type": "linear", "factor": 4.0},
    "yarn": YARN,
    "yarn-gain": YARN | {"attention_factor": 1.4},
    "llama3": _BANDS | {"rope_type": "llama3", "original_max_position_embeddings": 64},
}

_GEMMA: Settings = {"head_dim": 32, "query_pre_attn_scalar": 32, "sliding_window": 9}
_TWO_ROPES: Settings = {
    "rope_parameters": {
        "full_attention": ROPES["linear"] | {"rope_theta": 5000.0},
        "sliding_attention": {"rope_type": "default", "rope_theta": 300.0},
    }
}
_LONG_ROPE: Settings = {
    "original_max_position_embeddings": 32,
    "rope_parameters": {
        "rope_type": "longrope",
        "rope_theta": 500.0,
        "partial_rotary_factor": 0.75,
        "original_max_position_embeddings": 32,
        "short_factor": [1 + i / 50 for i in range(24)],
        "long_factor": [1 + i / 3 for i in range(24)],
    },
}
_MULTIPLIERS: Settings = {
    "embedding_multiplier": 6.0,
    "residual_multiplier": 0.4,
    "attention_multiplier": 0.05,
    "logits_scaling": 2.0,
}
_ALTERNATING: Settings = {
    "head_dim": 32,
    "sliding_window": 9,
    "intermediate_size": 128,
    "num_local_experts": 4,
    "num_experts_per_tok": 2,
}

# By GGUF's name, or else its own: the model_type, and the settings that give it each kind of layer.
FAMILIES: dict[str, tuple[str, Settings]] = {
    "llama": ("llama", {"attention_bias": True, "mlp_bias": True}),
    "mistral": ("mistral", {"head_dim": 128}),
    "qwen2": ("qwen2", {"tie_word_embeddings": True}),
    "qwen3": ("qwen3", {"head_dim": 128}),
    "qwen3moe": ("qwen3_moe", _EXPERTS | {"head_dim": 64, "norm_topk_prob": True}),
    "qwen3next": ("qwen3_next", _HYBRID | _SHARED),
    "qwen35": ("qwen3_5_text", _HYBRID | _SECTIONS),
    "qwen35moe": ("qwen3_5_moe_text", _HYBRID | _SECTIONS | _SHARED),
    "bitnet": ("bitnet", {"hidden_act": "silu", "tie_word_embeddings": True}),
    "mixtral": ("mixtral", {"num_local_experts": 4, "num_experts_per_tok": 2}),
    "gemma2": ("gemma2", _GEMMA | {"attn_logit_softcapping": 3.0, "final_logit_softcapping": 4.0}),
    "gemma3": ("gemma3_text", _GEMMA | _TWO_ROPES | {"num_hidden_layers": 6}),
    "phi3": ("phi3", _LONG_ROPE | {"pad_token_id": None}),
    "smollm3": ("smollm3", {"num_hidden_layers": 4, "pad_token_id": None}),
    "granite": ("granite", _MULTIPLIERS | {"attention_bias": True}),
    "lfm2": ("lfm2", {"num_hidden_layers": 3, "full_attn_idxs": [1], "intermediate_size": 700}),
    "gpt-oss": ("gpt_oss", _ALTERNATING | {"rope_parameters": YARN | {"rope_theta": 5000.0}}),
}


_DELICATE = ("conv1d", "conv.conv", "gate.w", "router", "bias", "_a.", "_b.", "_ba.")


def seed(model: Any, *, ternary: bool = False) -> Any:
    """Give every parameter values that matter, with a scale for each 128 if they are ternary."""
    torch.manual_seed(1)
    for name, weights in model.named_parameters():
        noise = torch.randn_like(weights)
        is_delicate = any(part in name for part in _DELICATE)
        if weights.dim() == 1:
            weights.data += 0.2 * noise
        elif ternary and not is_delicate:
            groups = noise.round().clamp(-1, 1).reshape(-1, 128)
            scales = 0.06 * (0.6 + 0.8 * torch.rand(len(groups), 1))
            weights.data = (groups * scales.bfloat16()).reshape(weights.shape)
        else:
            weights.data = noise * (0.4 if "conv1d" in name or "conv.conv" in name else 0.06)
    return model.eval()


def build(family: str, *, ternary: bool = False, **changes: Any) -> Any:
    model_type, own = FAMILIES[family]
    config = transformers.AutoConfig.for_model(model_type, **(_COMMON | own | changes))
    # Its usual attention ignores a soft cap.
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
    return seed(model, ternary=ternary)


def train_tokenizer(steps: Any, **options: Any) -> Any:
    """Byte-level BPE with these pre-tokenizing steps, and a few ids left over."""
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(**options))
    tokenizer.pre_tokenizer = steps
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=VOCABULARY - 8,
        special_tokens=["<|endoftext|>", "<|im_start|>"],
        initial_alphabet=tokenizers.pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    text = paths.PASSAGE.read_text(encoding="utf-8")
    tokenizer.train_from_iterator([text, "12345 2026 DON'T é\u0301\n\n  " * 9], trainer)
    return tokenizer


def save(model: Any, folder: Path, tokenizer: Any = None, **options: Any) -> Path:
    model.save_pretrained(folder, **options)
    plain = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer or train_tokenizer(plain), eos_token="<|endoftext|>"
    ).save_pretrained(folder)
    return folder


def load(folder: Path) -> Any:
    """The model in F32. Every tensor must be used, and none missing."""
    model, found = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True, attn_implementation="eager"
    )
    if any(found.values()):
        raise ValueError(f"transformers did not take {folder} as it is: {found}")
    return model


def _normalize(logits: Any) -> Floats:
    values = np.array(logits, np.float64)
    return values - float(np.logaddexp.reduce(values))


def logprobs(model: Any, tokens: Sequence[int] = PROMPT) -> Floats:
    """Those of the token after `tokens`."""
    with torch.no_grad():
        return _normalize(model(torch.tensor([tokens])).logits[0, -1].tolist())


def mlx_logprobs(
    folder: Path, tokens: Sequence[int] = PROMPT, adapter: Path | None = None
) -> Floats:
    model, _ = mlx_lm.load(str(folder), adapter_path=adapter and str(adapter))
    model.set_dtype(mx.float32)
    return _normalize(model(mx.array([tokens]))[0, -1].tolist())


def quantize_with_mlx(source: Path, folder: Path, bits: int) -> Path:
    mlx_lm.convert(str(source), str(folder), quantize=True, q_bits=bits, dtype="float32")
    return folder


def distance(a: Floats, b: Floats) -> float:
    return float(np.abs(a - b).max())


def edit_json(path: Path, **members: Any) -> None:
    """Set members of a JSON file, which need not exist."""
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | members))
