"""A requantized pack runs in node-llama-cpp, and computes what its model does."""

from pathlib import Path

import numpy as np
import pytest

from harness import packs, tools
from harness.runtimes import NODE_LLAMA_CPP


@pytest.mark.parametrize(
    "pack",
    [
        "qwen35-PQ2_0",
        "qwen35-PTQ1_0",
        "qwen35-tied-PTQ1_0",
        "qwen3moe-PQ2_0",
        "qwen3-PQ2_0",
        "qwen3-legacy42",
        "llama-PTQ1_0",
    ],
)
@pytest.mark.parametrize(
    ("type_name", "tolerance"), [("Q2_0", packs.INT8_TOLERANCE), ("F32", packs.FLOAT_TOLERANCE)]
)
def test_pack_gives_the_recorded_probabilities(
    pack: str, type_name: str, tolerance: float, tmp_path: Path
) -> None:
    output = tools.quantize(packs.path(pack), tmp_path / "out.gguf", type_name)
    np.testing.assert_allclose(
        NODE_LLAMA_CPP.logprobs(output, packs.PROMPT), packs.logprobs(pack), rtol=0, atol=tolerance
    )


@pytest.mark.parametrize("type_name", ["TQ1_0", "TQ2_0"])
def test_pack_runs_exactly_as_its_twin(type_name: str, tmp_path: Path) -> None:
    output = tools.quantize(packs.path("llama-PTQ1_0"), tmp_path / "out.gguf", type_name)
    np.testing.assert_array_equal(
        NODE_LLAMA_CPP.logprobs(output, packs.PROMPT),
        NODE_LLAMA_CPP.logprobs(packs.path(f"llama-{type_name}"), packs.PROMPT),
    )
