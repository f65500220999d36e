"""Our layouts are ggml's, no runtime misreads them, and NumPy reads the test vectors."""

from pathlib import Path

import gguf
import numpy as np
import pytest

from harness import container, ggml, packs, paths, samples, tensor_types, tools
from harness.runtimes import LLAMA_0_9, LLAMA_9222, RefusedError, Runtime

# Our name, and the rows and the run by which ggml knows it.
GGML_LAYOUTS = {
    "Q4_0_4x4": (4, 4),
    "Q4_0_4x8": (4, 8),
    "Q4_0_8x8": (8, 8),
    "Q8_0_4x4": (4, 4),
    "Q8_0_4x8": (4, 8),
    "MXFP4_4x4": (4, 4),
    "MXFP4_8x8": (8, 8),
    "IQ4_NL_4x4": (4, 4),
    "IQ4_NL_8x8": (8, 8),
    "Q1_0_4x1": (4, 8),
}


def repack(source: Path, output: Path, layout: str) -> Path:
    tools.run("gguf-repack", source, output, "--layout", layout, "--no-sync", "--allow-errors")
    return output


def listed_layouts() -> dict[str, dict[str, str]]:
    return {entry["name"]: entry for entry in tools.run("gguf-repack", "--list").fields["layouts"]}


def test_every_layout_credited_to_ggml_is_compared() -> None:
    credited = {name for name, entry in listed_layouts().items() if "ggml" in entry["readers"]}
    assert credited == set(GGML_LAYOUTS)


@pytest.mark.parametrize("layout", GGML_LAYOUTS)
def test_layout_equals_ggmls_repack(layout: str, tmp_path: Path) -> None:
    type_name = layout.rsplit("_", 1)[0]
    size = tensor_types.BY_NAME[type_name].size(samples.ROWS * samples.WIDTH)
    blocks = np.random.default_rng(3).bytes(size)
    source = samples.write_matrices(tmp_path / "in.gguf", type_name, [blocks])
    output = repack(source, tmp_path / "out.gguf", layout)

    rows, run = GGML_LAYOUTS[layout]
    expected = ggml.repack(type_name, blocks, samples.WIDTH, rows=rows, run=run)
    assert output.read_bytes()[-(size + -size % container.DEFAULT_ALIGNMENT) :][:size] == expected
    with pytest.raises(ValueError, match="ggml refuses"):
        ggml.parse_tensor_types(output)
    with pytest.raises(ValueError, match="not a valid GGMLQuantizationType"):
        gguf.GGUFReader(output)


@pytest.mark.parametrize("runtime", [LLAMA_0_9, LLAMA_9222], ids=lambda runtime: runtime.name)
@pytest.mark.parametrize("layout", ["Q8_0_4x8", "Q8_0_8x4"])
def test_runtime_refuses_a_repacked_file(runtime: Runtime, layout: str, tmp_path: Path) -> None:
    plain = tools.quantize(packs.path("qwen3-PQ2_0"), tmp_path / "plain.gguf", "Q8_0")
    runtime.logprobs(plain, packs.PROMPT)
    with pytest.raises(RefusedError, match="invalid ggml type"):
        runtime.logprobs(repack(plain, tmp_path / "out.gguf", layout), packs.PROMPT)


def test_llama_quantize_output_is_repacked_undone_and_judged(tmp_path: Path) -> None:
    theirs = tmp_path / "theirs.gguf"
    tools.llama("llama-quantize", paths.TRAINED_MODEL, theirs, "Q8_0", "2")
    repacked = repack(theirs, tmp_path / "ik.gguf", "8x4")
    assert repack(repacked, tmp_path / "back.gguf", "plain").read_bytes() == theirs.read_bytes()

    report = tools.run("gguf-verify", repacked, "--against", paths.TRAINED_MODEL)
    found = {tensor["name"]: tensor for tensor in report.fields["against"]["tensors"]}
    quantized = {tensor.name: tensor for tensor in gguf.GGUFReader(theirs).tensors}
    for tensor in gguf.GGUFReader(paths.TRAINED_MODEL).tensors:
        if tensor.data.ndim == 2:
            twin = quantized[tensor.name]
            original = tensor.data.astype(np.float32)
            change = gguf.dequantize(twin.data, twin.tensor_type) - original
            rows = np.linalg.norm(change, axis=1) / np.linalg.norm(original, axis=1)
            ours = found[tensor.name]
            assert ours["worst_row_error"] == pytest.approx(rows[ours["worst_row"]], rel=1e-3)
            assert ours["relative_error"] == pytest.approx(
                np.linalg.norm(change) / np.linalg.norm(original), rel=0.25
            )


@pytest.mark.parametrize("pack", ["qwen35-PQ2_0", "qwen3moe-PQ2_0"])
def test_numpy_reproduces_the_vectors(pack: str, tmp_path: Path) -> None:
    tools.run("gguf-verify", packs.path(pack), "--vectors", tmp_path)
    stored = tools.quantize(packs.path(pack), tmp_path / "stored.gguf", "F32")
    plain = tools.unfold(packs.path(pack), tmp_path / "plain.gguf", "--type", "F32")

    for path, role in ((plain, "input"), (stored, "rotated")):
        tensors = gguf.GGUFReader(path).tensors
        weights = {t.name: gguf.dequantize(t.data, t.tensor_type) for t in tensors}
        files = sorted(tmp_path.glob(f"*.{role}.npy"))
        assert len(files) > 10
        for file in files:
            name = file.name.removesuffix(f".{role}.npy")
            expected = np.einsum("...j,cj->c...", weights[name], np.load(file).astype(np.float64))
            np.testing.assert_allclose(
                np.load(tmp_path / f"{name}.output.npy"), expected, atol=1e-5
            )

    table = next(t.data for t in gguf.GGUFReader(plain).tensors if t.name == "token_embd.weight")
    ids, rows = (np.load(tmp_path / f"token_embd.weight.{role}.npy") for role in ("ids", "rows"))
    np.testing.assert_allclose(rows, table[ids], atol=1e-6)
