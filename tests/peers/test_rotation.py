"""Folding and unfolding leave a model's probabilities as they were."""

from pathlib import Path

import numpy as np
import pytest

from harness import container, packs, paths, tools
from harness.runtimes import LLAMA_9222, NODE_LLAMA_CPP, Runtime

FOLDED_PACKS = ["qwen35-PQ2_0", "qwen35-tied-PTQ1_0", "qwen3moe-PQ2_0"]
PLAIN_PACKS = ["qwen3-PQ2_0", "llama-TQ2_0"]

# Unfolded weights are no longer ternary, so Q8_0 rounds them as well as the activations. With
# ggml's own encoder that moves a log-probability of these packs by up to 0.13.
Q8_0_TOLERANCE = 0.2

# The folded weights are rounded to F16 again. After a fold by the matrix definition, the worst of
# the trained model's 49152 log-probabilities moves by 0.02 to 0.03, depending on the signs.
TRAINED_TOLERANCE = 0.05


def rotation_keys(path: Path) -> list[str]:
    return [key.name for key in container.load(path).keys if key.name.startswith("prism.hadamard.")]


def plain_f32(pack: str, folder: Path) -> Path:
    if pack in FOLDED_PACKS:
        return tools.unfold(packs.path(pack), folder / "plain.gguf", "--type", "F32")
    return tools.quantize(packs.path(pack), folder / "plain.gguf", "F32")


def distance(runtime: Runtime, model: Path, pack: str) -> float:
    """The largest difference from the log-probabilities recorded for the pack's model."""
    return float(np.abs(runtime.logprobs(model, packs.PROMPT) - packs.logprobs(pack)).max())


@pytest.mark.parametrize(
    "options",
    [[], ["--identity"], ["--block", "32", "--seed", "7"]],
    ids=["default", "identity", "block-32"],
)
@pytest.mark.parametrize("pack", FOLDED_PACKS + PLAIN_PACKS)
def test_tiny_model_runs_folded_as_plain(pack: str, options: list[str], tmp_path: Path) -> None:
    folded = tools.fold(plain_f32(pack, tmp_path), tmp_path / "folded.gguf", *options)
    assert distance(NODE_LLAMA_CPP, folded, pack) <= packs.FLOAT_TOLERANCE
    assert distance(LLAMA_9222, folded, pack) > packs.NONSENSE_DISTANCE, (
        "the weights were not rotated"
    )


@pytest.mark.parametrize(
    ("type_name", "tolerance"),
    [("F32", packs.FLOAT_TOLERANCE), ("F16", packs.FLOAT_TOLERANCE), ("Q8_0", Q8_0_TOLERANCE)],
)
@pytest.mark.parametrize("pack", FOLDED_PACKS)
def test_unfolded_pack_runs_where_rotation_is_unknown(
    pack: str, type_name: str, tolerance: float, tmp_path: Path
) -> None:
    plain = tools.unfold(packs.path(pack), tmp_path / "plain.gguf", "--type", type_name)
    assert rotation_keys(plain) == []
    assert distance(LLAMA_9222, plain, pack) <= tolerance


def test_trained_model_runs_folded_as_plain(trained_prompt: list[int], tmp_path: Path) -> None:
    folded = tools.fold(paths.TRAINED_MODEL, tmp_path / "folded.gguf")
    assert "prism.hadamard.tied_output" in rotation_keys(folded)
    np.testing.assert_allclose(
        NODE_LLAMA_CPP.logprobs(folded, trained_prompt),
        NODE_LLAMA_CPP.logprobs(paths.TRAINED_MODEL, trained_prompt),
        rtol=0,
        atol=TRAINED_TOLERANCE,
    )
