"""The model checks pass exactly the files that llama.cpp v0.9.0 loads, in each architecture."""

import copy
import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest

from harness import packs, tools
from harness.container import F64, I32, U32, U64, Gguf, Tensor
from harness.runtimes import LLAMA_0_9, RefusedError
from rules.case import Edit, change, load_pack, put, remove, retype

WIDTH, FFN_WIDTH, EXPERTS = 256, 64, 4


def add(model: Gguf, name: str, *dims: int) -> None:
    weights = np.random.default_rng(0).normal(0, 0.05, math.prod(dims)).astype(np.float32)
    model.tensors.append(Tensor(name, list(dims), 0, weights.tobytes()))


def drop(model: Gguf, *parts: str) -> None:
    model.tensors = [t for t in model.tensors if not any(part in t.name for part in parts)]


def with_experts(pack: str, architecture: str, *, joint: bool = False) -> Gguf:
    model = load_pack(pack)
    old = model.key("general.architecture").value
    model.key("general.architecture").value = architecture
    for key in model.keys:
        key.name = key.name.replace(f"{old}.", f"{architecture}.")
    model.put(f"{architecture}.feed_forward_length", U32, FFN_WIDTH)
    model.put(f"{architecture}.expert_feed_forward_length", U32, FFN_WIDTH)
    model.put(f"{architecture}.expert_count", U32, EXPERTS)
    model.put(f"{architecture}.expert_used_count", U32, 2)
    drop(model, "ffn_gate", "ffn_up", "ffn_down")
    for ffn in ("blk.0.ffn", "blk.1.ffn"):
        add(model, f"{ffn}_gate_inp.weight", WIDTH, EXPERTS)
        add(model, f"{ffn}_down_exps.weight", FFN_WIDTH, WIDTH, EXPERTS)
        for kind in ["gate_up"] if joint else ["gate", "up"]:
            add(model, f"{ffn}_{kind}_exps.weight", WIDTH, FFN_WIDTH * (2 if joint else 1), EXPERTS)
        if old == "qwen35":
            add(model, f"{ffn}_gate_inp_shexp.weight", WIDTH)
            add(model, f"{ffn}_gate_shexp.weight", WIDTH, FFN_WIDTH)
            add(model, f"{ffn}_up_shexp.weight", WIDTH, FFN_WIDTH)
            add(model, f"{ffn}_down_shexp.weight", FFN_WIDTH, WIDTH)
    return model


def qwen3next() -> Gguf:
    model = with_experts("qwen35-unfolded-F32", "qwen3next", joint=True)
    drop(model, "ssm_alpha", "ssm_beta")
    add(model, "blk.0.ssm_ba.weight", WIDTH, 12)
    return model


def with_mtp() -> Gguf:
    model = load_pack("qwen35-unfolded-F32")
    model.put("qwen35.block_count", U32, 3)
    model.put("qwen35.nextn_predict_layers", U32, 1)
    for tensor in [copy.copy(t) for t in model.tensors if t.name.startswith("blk.1.")]:
        tensor.name = tensor.name.replace("blk.1.", "blk.2.")
        model.tensors.append(tensor)
    add(model, "blk.2.nextn.eh_proj.weight", 2 * WIDTH, WIDTH)
    add(model, "blk.2.nextn.enorm.weight", WIDTH)
    add(model, "blk.2.nextn.hnorm.weight", WIDTH)
    return model


MODELS: dict[str, Callable[[], Gguf]] = {
    "llama": lambda: load_pack("llama-TQ2_0"),
    "llama-experts": lambda: with_experts("llama-TQ2_0", "llama"),
    "qwen35": lambda: load_pack("qwen35-unfolded-F32"),
    "qwen35-mtp": with_mtp,
    "qwen35moe": lambda: with_experts("qwen35-unfolded-F32", "qwen35moe"),
    "qwen3next": qwen3next,
}


def loads(path: Path) -> bool:
    try:
        LLAMA_0_9.logprobs(path, packs.PROMPT)
    except RefusedError:
        return False
    return True


@pytest.mark.parametrize("build", MODELS.values(), ids=MODELS)
def test_healthy_models_pass(build: Callable[[], Gguf], tmp_path: Path) -> None:
    path = build().save(tmp_path / "model.gguf")
    assert loads(path)
    assert tools.attempt("gguf-verify", path).fields["findings"] == []


# The model, the change, and whether llama.cpp still loads it.
CHANGES: dict[str, tuple[str, Edit, bool]] = {
    "no-architecture": ("llama", remove("general.architecture"), False),
    "no-tokenizer": ("llama", remove("tokenizer.ggml.model"), False),
    "no-context": ("llama", remove("llama.context_length"), False),
    "no-head-size": ("llama", remove("llama.attention.key_length"), True),
    "no-kv-heads": ("llama", remove("llama.attention.head_count_kv"), False),
    "name-u32": ("llama", put("general.name", U32, 1), False),
    "width-u64": ("llama", retype("llama.embedding_length", U64), False),
    "epsilon-f64": ("llama", retype("llama.attention.layer_norm_rms_epsilon", F64), False),
    "more-blocks": ("llama", put("llama.block_count", U32, 3), False),
    "fewer-blocks": ("llama", put("llama.block_count", U32, 1), False),
    "narrower": ("llama", put("llama.feed_forward_length", U32, 256), False),
    "heads-per-block": ("llama", put("llama.attention.head_count", [I32], [2, 2]), True),
    "heads-for-three": ("llama", put("llama.attention.head_count", [I32], [2, 2, 2]), False),
    "token-less": ("llama", change("tokenizer.ggml.tokens", lambda tokens: tokens[:-1]), False),
    "score-less": ("llama", change("tokenizer.ggml.scores", lambda scores: scores[:-1]), False),
    "pad-too-high": ("llama", put("tokenizer.ggml.padding_token_id", U32, 320), True),
    "eos-i32": ("llama", retype("tokenizer.ggml.eos_token_id", I32), False),
    "tied": ("llama", lambda model: model.tensors.remove(model.tensor("output.weight")), True),
    "no-norm": ("llama", lambda model: drop(model, "blk.1.ffn_norm"), False),
    "bias": ("llama", lambda model: add(model, "blk.0.attn_q.bias", WIDTH), True),
    "stray": ("llama", lambda model: add(model, "blk.0.attn_q_norm.weight", 128), False),
    "interval": ("qwen35", put("qwen35.full_attention_interval", U32, 4), False),
    "sections": ("qwen35", put("qwen35.rope.dimension_sections", [I32], [11, 11, 10]), False),
    "mtp-dropped": ("qwen35-mtp", lambda model: drop(model, "blk.2."), True),
    "mtp-undeclared": ("qwen35-mtp", remove("qwen35.nextn_predict_layers"), False),
    "no-shared-expert": ("qwen35moe", lambda model: drop(model, "blk.0.ffn_up_shexp"), False),
    "too-many-used": ("qwen3next", put("qwen3next.expert_used_count", U32, 5), False),
}


@pytest.mark.parametrize(("name", "edit", "is_loaded"), CHANGES.values(), ids=CHANGES)
def test_verdicts_agree(name: str, edit: Edit, is_loaded: bool, tmp_path: Path) -> None:
    model = MODELS[name]()
    edit(model)
    path = model.save(tmp_path / "model.gguf")
    assert loads(path) == is_loaded
    assert tools.attempt("gguf-verify", path).status == (0 if is_loaded else 1)
