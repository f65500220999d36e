"""ternkit's codecs equal ggml's bit for bit, in plain C and with vector instructions."""

from pathlib import Path

import gguf
import numpy as np
import pytest

from harness import container, ggml, samples, tensor_types, tools

LOW_BIT = ["Q2_0", "TQ1_0", "TQ2_0", "Q1_0"]
ENCODED = [*LOW_BIT, "Q8_0", "Q4_0"]
K_QUANTS = ["Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K"]
DECODED = [*ENCODED, *K_QUANTS, "Q4_1", "Q5_0", "Q5_1", "IQ4_NL", "IQ4_XS", "MXFP4", "F16", "BF16"]
OTHERS = ["IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S", "NVFP4", "F8_E4M3"]


@pytest.fixture(autouse=True, params=["scalar", "avx2"])
def cpu_level(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("TERNKIT_CPU", request.param)


def convert(
    inputs: dict[str, bytes], source_type: str, target_type: str, folder: Path, *options: str
) -> dict[str, bytes]:
    """Send named matrices through gguf-quantize, and return them under the same names."""
    source = samples.write_matrices(folder / "in.gguf", source_type, inputs.values())
    flags = ("--pure", "--allow-errors", *options)  # some samples are all zeros
    output = tools.quantize(source, folder / "out.gguf", target_type, *flags)
    tensors = container.load(output).tensors
    assert {tensor_types.BY_ID[tensor.type_id].name for tensor in tensors} == {target_type}
    return {name: tensor.data for name, tensor in zip(inputs, tensors, strict=True)}


def assert_same_bytes(ours: dict[str, bytes], theirs: dict[str, bytes]) -> None:
    for name, expected in theirs.items():
        np.testing.assert_array_equal(
            np.frombuffer(ours[name], np.uint8), np.frombuffer(expected, np.uint8), err_msg=name
        )


def as_f32() -> dict[str, bytes]:
    return {name: matrix.tobytes() for name, matrix in samples.matrices().items()}


def encoded_by_ggml(type_name: str) -> dict[str, bytes]:
    return {name: ggml.quantize(type_name, matrix) for name, matrix in samples.matrices().items()}


@pytest.mark.parametrize("type_name", DECODED)
def test_decoder_gives_ggmls_floats(type_name: str, tmp_path: Path) -> None:
    blocks = encoded_by_ggml(type_name) | {"random-bytes": samples.random_blocks(type_name)}
    floats = {name: ggml.dequantize(type_name, data).tobytes() for name, data in blocks.items()}
    assert_same_bytes(convert(blocks, type_name, "F32", tmp_path, "--allow-requantize"), floats)


@pytest.mark.parametrize("type_name", OTHERS)
def test_random_blocks_give_the_floats_of_ggml_and_gguf_py(type_name: str, tmp_path: Path) -> None:
    blocks = samples.random_blocks(type_name)
    ours = convert({"": blocks}, type_name, "F32", tmp_path, "--allow-requantize")
    assert_same_bytes(ours, {"": ggml.dequantize(type_name, blocks).tobytes()})
    if type_name in gguf.GGMLQuantizationType.__members__:
        theirs = gguf.dequantize(np.frombuffer(blocks, "u1"), gguf.GGMLQuantizationType[type_name])
        np.testing.assert_array_equal(np.frombuffer(ours[""], "<f4"), theirs)


@pytest.mark.parametrize("type_name", ENCODED)
def test_absmax_encoder_gives_ggmls_bytes(type_name: str, tmp_path: Path) -> None:
    ours = convert(as_f32(), "F32", type_name, tmp_path, "--lossy", "--method", "absmax")
    assert_same_bytes(ours, encoded_by_ggml(type_name))


@pytest.mark.parametrize("type_name", ["F16", "BF16"])
def test_floats_round_as_in_ggml(type_name: str, tmp_path: Path) -> None:
    assert_same_bytes(convert(as_f32(), "F32", type_name, tmp_path), encoded_by_ggml(type_name))


@pytest.mark.parametrize("type_name", [*OTHERS, "MXFP4", "Q4_1"])
def test_a_sound_file_passes_against_its_source_and_another_does_not(type_name, tmp_path):
    weights, others = np.random.default_rng(0).normal(0, 0.02, (2, *samples.SHAPE)).astype("<f4")
    blocks = ggml.quantize(type_name, weights, np.ones(samples.SHAPE[1]))
    tested = samples.write_matrices(tmp_path / "q.gguf", type_name, [blocks])
    for reference, status in ((weights, 0), (others, 1)):
        source = samples.write_matrices(tmp_path / f"{status}.gguf", "F32", [reference.tobytes()])
        findings = tools.attempt("gguf-verify", tested, "--against", source).fields["findings"]
        assert any(f["code"].startswith("against.") for f in findings) == bool(status)
