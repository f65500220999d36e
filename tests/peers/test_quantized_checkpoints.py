"""Quantized checkpoints give the weights that their definitions do, and llama.cpp's converter."""

import json

import numpy as np
import pytest
import torch
from gguf import GGMLQuantizationType

from harness import checkpoints, container, tools
from harness.quantized import AWQ, GPTQ, GROUP, SCHEMES, compressed, packed, quantize, rewrite
from test_checkpoints import convert_with_llama_cpp, export


def save_both(scheme, family, tmp_path):
    """A quantized folder, and one with its weights as floats."""
    model = checkpoints.build(family)
    folder, plain = (checkpoints.save(model, tmp_path / name) for name in ("quantized", "plain"))
    meant = quantize(folder, scheme)
    rewrite(plain, lambda arrays: arrays.update(meant))
    return folder, plain


def values_of(path):
    return {t.name: np.frombuffer(t.data, "<f4").tolist() for t in container.load(path).tensors}


@pytest.mark.parametrize("family", ["llama", "qwen35moe"])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_weights_are_those_of_the_definition(scheme, family, tmp_path):
    folder, plain = save_both(scheme, family, tmp_path)
    copy = tools.quantize(folder, tmp_path / "copy.gguf", "COPY")
    kept = container.load(copy).tensor("blk.1.attn_q.weight").type_id
    assert GGMLQuantizationType(kept).name == SCHEMES[scheme][2]
    assert tools.attempt("gguf-diff", copy, plain).fields["same_weights"]


@pytest.mark.parametrize("scheme", ["fp8", "fp8 channel", "packed with zeros", "gptq with zeros"])
def test_weights_are_those_of_llama_cpp_s_converter(scheme, tmp_path):
    folder, _ = save_both(scheme, "qwen3", tmp_path)
    rewrite(folder, lambda a: [a.pop(name) for name in list(a) if "input_scale" in name])
    ours = values_of(tools.quantize(folder, tmp_path / "ours.gguf", "F32"))
    assert ours == values_of(convert_with_llama_cpp(folder, tmp_path / "theirs.gguf"))


def test_symmetric_codes_carry_over_to_q4_0(tmp_path):
    folder, _ = save_both("gptq", "llama", tmp_path)
    made = [tools.quantize(folder, tmp_path / f"{name}.gguf", name) for name in ("COPY", "Q4_0")]
    matrices = [{t.name: t for t in container.load(p).tensors if "blk." in t.name} for p in made]
    assert matrices[0] == matrices[1]


def test_mxfp4_carries_over(tmp_path):
    folder, plain = save_both("mxfp4", "gpt-oss", tmp_path)
    copy = tools.quantize(folder, tmp_path / "copy.gguf", "COPY")
    theirs = container.load(convert_with_llama_cpp(folder, tmp_path / "theirs.gguf"))
    for name in ("gate", "up", "down"):
        ours = container.load(copy).tensor(f"blk.1.ffn_{name}_exps.weight")
        assert ours == theirs.tensor(ours.name)
        assert ours.type_id == GGMLQuantizationType.MXFP4
    for source in copy, export(copy, tmp_path / "again"):
        assert tools.attempt("gguf-diff", source, plain).fields["same_weights"]


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        (GPTQ | {"bits": 8}, "bits 8"),
        (GPTQ | {"checkpoint_format": "marlin"}, "marlin"),
        (AWQ | {"version": "gemv"}, "gemv"),
        ({"quant_method": "bitsandbytes"}, "bitsandbytes"),
        ({"quant_method": "fp8", "fmt": "e5m2"}, "e5m2"),
        (packed(num_bits=8), "num_bits 8"),
        (compressed("nvfp4-pack-quantized"), "nvfp4-pack-quantized"),
        (packed() | {"transform_config": {"config_groups": {}}}, "transform_config"),
        (GPTQ | {"desc_act": True}, "g_idx"),
        (AWQ, "qweight"),
    ],
)
def test_other_schemes_are_refused_by_name(settings, named, tmp_path):
    folder, _ = save_both("gptq with no g_idx", "llama", tmp_path)
    checkpoints.edit_json(folder / "config.json", quantization_config=settings)
    assert named in tools.refusal("gguf-quantize", folder, tmp_path / "out.gguf", "F16")


@pytest.mark.parametrize(
    ("scheme", "leaf", "change"),
    [
        ("gptq shuffled", "g_idx", lambda array: array + 1),
        ("gptq shuffled", "g_idx", lambda array: array - 1),
        ("gptq", "scales", lambda array: array[1:]),
        ("gptq", "qzeros", lambda array: array.float()),
        ("awq", "qzeros", None),
        ("packed with zeros", "weight_zero_point", None),
        ("fp8", "weight_scale_inv", lambda array: array[1:]),
        ("fp8", "weight_scale_inv", None),
    ],
)
def test_damage_is_named(scheme, leaf, change, tmp_path):
    folder, _ = save_both(scheme, "llama", tmp_path)
    name = f"model.layers.1.mlp.up_proj.{leaf}"
    rewrite(folder, lambda a: a.update({name: change(a[name])}) if change else a.pop(name))
    assert leaf in tools.refusal("gguf-quantize", folder, tmp_path / "out.gguf", "F16")
    assert not (tmp_path / "out.gguf").exists()


def test_autogptq_s_own_folder_is_read(tmp_path):
    folder, plain = save_both("gptq", "mistral", tmp_path)
    checkpoints.edit_json(folder / "config.json", quantization_config=None)
    (folder / "quantize_config.json").write_text(json.dumps({"bits": 4, "group_size": GROUP}))
    rewrite(folder, lambda a: a.update({"model.layers.0.mlp.up_proj.bias": torch.zeros(512)}))
    assert tools.attempt("gguf-diff", folder, plain).fields["same_weights"]
