"""MLX packs in and out, beside mlx-lm."""

import json

import numpy as np
import pytest

from harness import checkpoints, container, tools
from harness.checkpoints import FAMILIES, PROMPT, RUNTIME_TOLERANCE, distance, mlx_logprobs
from harness.runtimes import LLAMA_0_9

IN_MLX = [family for family in FAMILIES if family != "bitnet"]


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
    model = checkpoints.build(family, ternary=True)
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
    form = {"save_original_format": family != "qwen35moe"}  # that mlx-lm reads
    saved = checkpoints.save(checkpoints.build(family), tmp_path / "saved", **form)
    config = json.loads((saved / "config.json").read_text())
    if config["model_type"].endswith("_text"):  # mlx-lm knows only the multimodal type
        config = {"model_type": config["model_type"].removesuffix("_text"), "text_config": config}
    else:  # and the older names
        config |= config["rope_parameters"] | {"num_experts": 4}
    (saved / "config.json").write_text(json.dumps(config))
    folder = checkpoints.quantize_with_mlx(saved, tmp_path / "mlx", bits)
    assert "MLX" in tools.run("gguf-inspect", folder).fields["format"]
    imported = tools.quantize(folder, tmp_path / "model.gguf", "F32")
    assert distance(LLAMA_0_9.logprobs(imported, PROMPT), mlx_logprobs(folder)) < RUNTIME_TOLERANCE
