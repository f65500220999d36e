"""The peers and the code that drives them are sound, so a failure elsewhere is ternkit's."""

from pathlib import Path

import gguf
import numpy as np
import pytest

from harness import container, ggml, packs, paths, runtimes, samples, tensor_types
from harness.runtimes import LLAMA_0_9, LLAMA_9222, NODE_LLAMA_CPP, RefusedError, Runtime

pytestmark = pytest.mark.peers_only

each_runtime = pytest.mark.parametrize(
    "runtime", [NODE_LLAMA_CPP, LLAMA_0_9, LLAMA_9222], ids=lambda runtime: runtime.name
)


@each_runtime
def test_runtime_gives_the_recorded_probabilities(runtime: Runtime) -> None:
    pack = "qwen35-unfolded-F32"
    actual = runtime.logprobs(packs.path(pack), packs.PROMPT)
    np.testing.assert_allclose(actual, packs.logprobs(pack), rtol=0, atol=packs.FLOAT_TOLERANCE)


def test_node_llama_cpp_applies_the_rotation() -> None:
    pack = "qwen35-Q2_0"
    actual = NODE_LLAMA_CPP.logprobs(packs.path(pack), packs.PROMPT)
    np.testing.assert_allclose(actual, packs.logprobs(pack), rtol=0, atol=packs.INT8_TOLERANCE)


@each_runtime
def test_runtime_reports_a_refusal(runtime: Runtime) -> None:
    with pytest.raises(RefusedError, match=r"(?i)invalid.* type"):
        runtime.logprobs(packs.path("qwen35-PQ2_0"), packs.PROMPT)


@each_runtime
def test_trained_model_talks_sense(runtime: Runtime) -> None:
    *prompt, answer = runtimes.tokenize(paths.TRAINED_MODEL, "The capital of France is Paris")
    assert runtime.logprobs(paths.TRAINED_MODEL, prompt).argmax() == answer


def test_perplexity_is_that_of_the_logprobs() -> None:
    model, tokens = packs.path("qwen35-unfolded-F32"), packs.PROMPT[:4]
    logprobs = [LLAMA_0_9.logprobs(model, tokens[:i])[tokens[i]] for i in range(1, len(tokens))]
    assert np.log(LLAMA_0_9.perplexity(model, tokens)) == pytest.approx(
        -np.mean(logprobs), abs=packs.FLOAT_TOLERANCE
    )


@pytest.mark.parametrize("pack", ["qwen35-PQ2_0", "qwen35-PTQ1_0", "qwen35-Q2_0", "llama-TQ1_0"])
def test_container_rewrites_a_pack_unchanged(pack: str) -> None:
    assert container.load(packs.path(pack)).to_bytes() == packs.path(pack).read_bytes()


@pytest.mark.parametrize("type_name", ["Q4_0", "Q8_0", "TQ1_0", "TQ2_0"])
def test_ggml_binding_agrees_with_the_gguf_package(type_name: str) -> None:
    matrix, gguf_type = samples.matrices()["gaussian"], gguf.GGMLQuantizationType[type_name]
    blocks = gguf.quantize(matrix, gguf_type)
    assert ggml.quantize(type_name, matrix) == blocks.tobytes()
    np.testing.assert_array_equal(
        ggml.dequantize(type_name, blocks.tobytes()), gguf.dequantize(blocks, gguf_type).ravel()
    )


def test_ggml_parses_a_sample_file(tmp_path: Path) -> None:
    path = samples.write_matrices(tmp_path / "q2.gguf", "Q2_0", [samples.random_blocks("Q2_0")])
    assert ggml.parse_tensor_types(path) == {"blk.0.ffn_up.weight": "Q2_0"}


@pytest.mark.parametrize(
    ("type_name", "rows", "run", "bytes_per_run", "xor"),
    [
        ("Q4_0", 4, 4, 4, 0x88),
        ("Q4_0", 4, 8, 8, 0x88),
        ("Q4_0", 8, 8, 8, 0x88),
        ("Q8_0", 4, 4, 4, 0),
        ("Q8_0", 4, 8, 8, 0),
        ("IQ4_NL", 4, 4, 4, 0),
        ("IQ4_NL", 8, 8, 8, 0),
        ("MXFP4", 4, 4, 4, 0),
        ("MXFP4", 8, 8, 8, 0),
        ("Q1_0", 4, 8, 1, 0),
    ],
)
def test_ggml_repacks_scales_then_codes_in_runs(
    type_name: str, rows: int, run: int, bytes_per_run: int, xor: int
) -> None:
    plain = samples.random_blocks(type_name)
    block_bytes = tensor_types.BY_NAME[type_name].block_bytes
    by_row = np.frombuffer(plain, np.uint8).reshape(samples.ROWS // rows, rows, -1, block_bytes)
    stacks = by_row.swapaxes(1, 2).reshape(-1, rows, block_bytes)
    scales, codes = np.split(stacks, [1 if type_name == "MXFP4" else 2], axis=2)
    runs = codes.reshape(len(stacks), rows, -1, bytes_per_run).swapaxes(1, 2) ^ xor
    expected = np.hstack([part.reshape(len(stacks), -1) for part in (scales, runs)])
    assert ggml.repack(type_name, plain, samples.WIDTH, rows=rows, run=run) == expected.tobytes()
