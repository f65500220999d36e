"""PEFT's adapters, merged and apart, compute in llama.cpp what they do in PEFT."""

import copy

import peft
import pytest
import torch

from harness import checkpoints, container, tools
from harness.checkpoints import FAMILIES, PROMPT, RUNTIME_TOLERANCE, distance, logprobs
from harness.container import BOOL, F32, STRING, U32
from harness.runtimes import LLAMA_0_9, RefusedError

VARIANTS = {
    "rslora": {"use_rslora": True, "lora_alpha": 4},
    "patterns": {"rank_pattern": {"q_proj": 3}, "alpha_pattern": {r"1\.mlp\.up_proj": 32}},
    "ends": {"target_modules": ["embed_tokens", "lm_head"]},
}
MERGE_ONLY = {
    "dora": {"use_dora": True},
    "saved": {"modules_to_save": ["lm_head", "input_layernorm", "embed_tokens"]},
    "lora_bias": {"lora_bias": True},
    "bias": {"bias": "all"},
}


class Tuned:
    """A base in a folder and as GGUF, and a seeded adapter for it."""

    def __init__(self, family, folder, base=None, **options):
        model = checkpoints.build(family, **(base or {}))
        self.folder, self.adapter = folder, folder / "adapter"
        self.base = tools.quantize(
            checkpoints.save(model, folder / "saved"), folder / "base.gguf", "F32"
        )
        before = logprobs(model)
        settings = {"r": 6, "lora_alpha": 12, "target_modules": "all-linear"} | options
        self.model = peft.get_peft_model(model, peft.LoraConfig(**settings)).eval()
        for weights in self.model.parameters():
            if weights.requires_grad:
                weights.data += 0.04 * torch.randn_like(weights)
        self.model.save_pretrained(self.adapter)
        self.expected = logprobs(self.model)
        assert distance(before, self.expected) > 10 * RUNTIME_TOLERANCE

    def fold(self):
        self.base = tools.fold(self.base, self.folder / "folded.gguf", "--exclude", "token_embd")

    def convert(self):
        return tools.quantize(self.adapter, self.folder / "lora.gguf", "F32", "--base", self.base)

    def check_merged(self, *adapters):
        options = [part for adapter in adapters for part in ("--lora", adapter)]
        merged = tools.quantize(self.base, self.folder / "merged.gguf", "F32", "-f", *options)
        assert distance(LLAMA_0_9.logprobs(merged, PROMPT), self.expected) < RUNTIME_TOLERANCE
        ids = ",".join(map(str, PROMPT))
        tools.run("gguf-run", "trace", self.base, *options, "--tokens", ids, "--against", merged)

    def check_all(self):
        adapter = self.convert()
        tools.run("gguf-verify", self.base, "--lora", adapter, "--lora", self.adapter, "--strict")
        apart = LLAMA_0_9.logprobs(self.base, PROMPT, adapter)
        assert distance(apart, self.expected) < RUNTIME_TOLERANCE
        self.check_merged(self.adapter)
        self.check_merged(f"{adapter}:0.25", f"{self.adapter}:0.75")


@pytest.mark.parametrize("family", FAMILIES)
def test_adapter_works_apart_and_merged(family, tmp_path):
    tuned = Tuned(family, tmp_path)
    tuned.check_all()
    assert distance(logprobs(tuned.model.merge_and_unload()), tuned.expected) < 1e-4


@pytest.mark.parametrize("family", ["llama", "qwen35", "qwen3next"])
def test_adapter_works_on_a_folded_base(family, tmp_path):
    tuned = Tuned(family, tmp_path)
    tuned.fold()
    tuned.check_all()


@pytest.mark.parametrize(
    "arrays", [["gate_up_proj"], ["1.mlp.experts.down_proj"], ["gate_up_proj", "down_proj"]]
)
def test_arrays_of_experts_are_told_apart(arrays, tmp_path):
    options = {"target_parameters": arrays, "alpha_pattern": {"experts.down_proj": 60}}
    Tuned("qwen35moe", tmp_path, target_modules=[], **options).check_all()


@pytest.mark.parametrize("variant", VARIANTS)
def test_variant_works_apart_and_merged(variant, tmp_path):
    Tuned("llama", tmp_path, **VARIANTS[variant]).check_all()


@pytest.mark.parametrize(
    ("family", "variant"),
    [*(("llama", v) for v in MERGE_ONLY), ("qwen35", "saved"), ("qwen35", "dora")],
)
def test_what_no_adapter_holds_is_merged(family, variant, tmp_path):
    tuned = Tuned(family, tmp_path, **MERGE_ONLY[variant])
    tuned.base = tools.fold(tuned.base, tmp_path / "folded.gguf")
    tuned.check_merged(tuned.adapter)
    with pytest.raises(RuntimeError, match="Merge it"):
        tuned.convert()


@pytest.mark.parametrize("module", ["embed_tokens", "lm_head"])
def test_tied_and_folded_ends_are_untied(module, tmp_path):
    tuned = Tuned("qwen3", tmp_path, {"tie_word_embeddings": True}, target_modules=[module])
    plain = tuned.base
    with pytest.raises(RuntimeError, match="Merge it"):
        tuned.convert()
    tuned.check_merged(tuned.adapter)
    tuned.base = tools.fold(plain, tmp_path / "folded.gguf")
    tuned.check_merged(tuned.adapter)


def rename(old, new):
    def edit(adapter):
        for tensor in adapter.tensors:
            tensor.name = tensor.name.replace(old, new)

    return edit


def transpose(index):
    return lambda adapter: adapter.tensors[index].dims.reverse()


SLIPS = {
    "none": lambda adapter: None,
    "kind": lambda adapter: adapter.put("general.type", STRING, "model"),
    "type": lambda adapter: adapter.put("adapter.type", STRING, "loha"),
    "architecture": lambda adapter: adapter.put("general.architecture", STRING, "qwen3"),
    "alpha as integer": lambda adapter: adapter.put("adapter.lora.alpha", U32, 12),
    "alpha of 0": lambda adapter: adapter.put("adapter.lora.alpha", F32, 0),
    "trigger": lambda adapter: adapter.put("adapter.alora.invocation_tokens", BOOL, True),
    "half a pair": lambda adapter: adapter.tensors.pop(),
    "other layer": rename("blk.1.", "blk.7."),
    "other matrix": rename("0.ffn_down", "0.attn_norm"),
    "other ending": rename("0.attn_q.weight.lora_", "0.attn_q.weight.loha_"),
    "transposed a": transpose(2),
    "transposed b": transpose(3),
    "transposed embedding": transpose(0),
}


def runs(base, adapter):
    try:
        LLAMA_0_9.logprobs(base, PROMPT, adapter)
    except RefusedError:
        return False
    return True


def test_verdict_on_a_pair_is_the_loader_s(tmp_path):
    tuned = Tuned("llama", tmp_path, target_modules=r".*(proj|embed_tokens)")
    sound = container.load(tuned.convert())
    folded = tools.fold(tuned.base, tmp_path / "folded.gguf")
    tied = tmp_path / "tied.gguf"
    tools.run("gguf-edit", tuned.base, tied, "--drop", r"^output\.weight")
    verdicts = {}
    for name, base in [*((name, tuned.base) for name in SLIPS), ("none", folded), ("none", tied)]:
        adapter = copy.deepcopy(sound)
        SLIPS[name](adapter)
        path = tmp_path / "slip.gguf"
        adapter.save(path)
        passes = tools.attempt("gguf-verify", base, "--lora", path).status == 0
        verdicts[name, base.name] = (passes, runs(base, path))
    assert {case: pair for case, pair in verdicts.items() if pair[0] != pair[1]} == {}
    assert sum(passes for passes, _ in verdicts.values()) == 2
