"""MLX packs in and out, beside mlx-lm."""

import json

import gguf
import numpy as np
import pytest

from harness import checkpoints, container, tools
from harness.checkpoints import FAMILIES, PROMPT, RUNTIME_TOLERANCE, distance, mlx_logprobs, mx
from harness.runtimes import LLAMA_0_9

IN_MLX = [family for family in FAMILIES if family not in ("bitnet", "gpt-oss")]

# Without what mlx-lm lacks.
CHANGES = {"gemma2": {"sliding_window": 256}, "phi3": {"rope_parameters": None}}


def export(source, folder, *options):
    report = tools.run("gguf-export", source, folder, "--format", "mlx", "--no-sync", *options)
    assert report.fields["exact"]
    assert not report.messages("warning")
    return folder


def check_exact(pack, folder):
    """Nothing but the decay rates may differ, by the rounding of their logarithm."""
    back = container.load(tools.quantize(folder, folder.with_suffix(".gguf"), "COPY"))
    made = {tensor.name: tensor for tensor in back.tensors}
    for tensor in container.load(pack).tensors:
        if tensor.name.endswith("ssm_a"):
            values = [np.frombuffer(t.data, "<f4") for t in (tensor, made[tensor.name])]
            np.testing.assert_allclose(*values, rtol=3e-7)
        else:
            assert made[tensor.name] == tensor


@pytest.mark.parametrize("family", IN_MLX)
def test_ternary_model_goes_out_exactly_and_back(family, tmp_path):
    model = checkpoints.build(family, ternary=True, **CHANGES.get(family, {}))
    pack = tools.quantize(checkpoints.save(model, tmp_path / "saved"), tmp_path / "p.gguf", "PQ2_0")
    folder = export(pack, tmp_path / "mlx", "--split", "300K")
    assert distance(mlx_logprobs(folder), checkpoints.logprobs(model)) < 1e-3
    check_exact(pack, folder)


@pytest.mark.parametrize("type_name", ["Q2_0", "Q1_0", "PTQ1_0"])
def test_other_types_compute_the_same(type_name, tmp_path):
    saved = checkpoints.save(checkpoints.build("llama"), tmp_path / "saved")
    pack = tools.quantize(saved, tmp_path / "pack.gguf", type_name, "--lossy", "--pure")
    folder = export(pack, tmp_path / "mlx")
    expected = LLAMA_0_9.logprobs(tools.quantize(pack, tmp_path / "F32.gguf", "F32"), PROMPT)
    assert distance(mlx_logprobs(folder), expected) < RUNTIME_TOLERANCE
    assert tools.attempt("gguf-diff", pack, folder).fields["same_weights"]


@pytest.mark.parametrize("tied", [False, True])
def test_folded_pack_goes_out_exactly_and_back(tied, tmp_path):
    model = checkpoints.build("qwen35", hidden_size=512, tie_word_embeddings=tied)
    saved = checkpoints.save(model, tmp_path / "saved")
    pack = tools.quantize(saved, tmp_path / "pack.gguf", "PQ2_0", "--lossy", "--pure", "--fold")
    assert container.load(pack).key("prism.hadamard.block_size").value == 512
    folder = export(pack, tmp_path / "mlx")
    expected = LLAMA_0_9.logprobs(tools.quantize(pack, tmp_path / "F32.gguf", "F32"), PROMPT)
    assert distance(mlx_logprobs(folder), expected) < RUNTIME_TOLERANCE
    check_exact(pack, folder)
    back = LLAMA_0_9.logprobs(tools.quantize(folder, tmp_path / "back.gguf", "F32"), PROMPT)
    assert distance(back, expected) < 1e-3


@pytest.mark.parametrize(
    ("family", "bits"), [*((family, 4) for family in IN_MLX), *(("qwen3", b) for b in (2, 3, 6))]
)
def test_pack_that_mlx_made_is_read_as_floats(family, bits, tmp_path):
    model = checkpoints.build(family, **CHANGES.get(family, {}))
    form = {"save_original_format": family != "qwen35moe"}  # that mlx-lm reads
    saved = checkpoints.save(model, tmp_path / "saved", **form)
    config = json.loads((saved / "config.json").read_text())
    if family == "gemma3":
        scaling = config.pop("rope_parameters")["full_attention"]
        config |= {"rope_theta": 5000.0, "rope_scaling": scaling, "rope_local_base_freq": 300.0}
    elif config["model_type"].endswith("_text"):  # mlx-lm knows only the multimodal type
        config = {"model_type": config["model_type"].removesuffix("_text"), "text_config": config}
    else:  # and the older names
        config |= config["rope_parameters"] | {"num_experts": 4, "block_dim": 256}
    (saved / "config.json").write_text(json.dumps(config))
    folder = checkpoints.quantize_with_mlx(saved, tmp_path / "mlx", bits)
    assert "MLX" in tools.run("gguf-inspect", folder).fields["format"]
    imported = tools.quantize(folder, tmp_path / "model.gguf", "F32")
    assert distance(LLAMA_0_9.logprobs(imported, PROMPT), mlx_logprobs(folder)) < RUNTIME_TOLERANCE


def test_mtp_block_in_a_folder_of_its_own(tmp_path):
    """It has GGUF's names and norms, and 4 bits in groups of 32, whatever the rest has."""
    saved = checkpoints.save(checkpoints.build("qwen35", hidden_size=512), tmp_path / "saved")
    pack = tools.quantize(saved, tmp_path / "pack.gguf", "PQ2_0", "--lossy", "--pure", "--fold")
    folder = export(pack, tmp_path / "mlx")
    block = {t.name[6:]: t.dims for t in container.load(pack).tensors if "blk.1." in t.name}
    block |= {f"nextn.{name}.weight": [512] for name in ("enorm", "hnorm", "shared_head_norm")}
    arrays, meant = {}, {}
    for name, dims in (block | {"nextn.eh_proj.weight": [1024, 512]}).items():
        arrays[name] = meant[name] = (1 + 0.1 * mx.random.normal(dims[::-1])).astype(mx.float16)
        if len(dims) == 2:
            codes, scales, biases = mx.quantize(arrays[name] - 1, 32, 4)
            arrays |= {name: codes, f"{name[:-6]}scales": scales, f"{name[:-6]}biases": biases}
            wide = (array.astype(mx.float32) for array in (scales, biases))
            meant[name] = mx.dequantize(codes, *wide, 32, 4)
    (folder / "mtp").mkdir()
    (folder / "mtp" / "head-manifest.json").write_text("{}")
    assert "not its weights" in tools.refusal("gguf-inspect", folder)
    mx.save_safetensors(str(folder / "mtp" / "mtp-v2-head.safetensors"), arrays)

    path = tmp_path / "whole.gguf"
    tools.run("gguf-quantize", folder, path, "--for", "llama.cpp", "--strict")
    tools.run("gguf-verify", path, "--against", folder, "--strict")
    whole = container.load(path)
    assert whole.key("qwen35.nextn_predict_layers").value == 1
    assert whole.tensor("blk.2.ffn_up.weight").type_id == gguf.GGMLQuantizationType.Q4_1
    for name, expected in meant.items():
        tensor = whole.tensor(f"blk.2.{name}")
        kind = gguf.GGMLQuantizationType(tensor.type_id)
        found = gguf.dequantize(np.frombuffer(tensor.data, "u1"), kind)
        np.testing.assert_allclose(found, np.ravel(expected), rtol=0, atol=1e-7)
    assert distance(LLAMA_0_9.logprobs(path, PROMPT), mlx_logprobs(folder)) < 0.2  # 8-bit inputs

    (folder / "extra").mkdir()
    mx.save_safetensors(str(folder / "extra" / "head.safetensors"), arrays)
    assert "extra/head.safetensors" in tools.run("gguf-inspect", folder).messages("warning")[0]
