"""Importance matrices as llama-imatrix writes them, in both of its formats."""

from pathlib import Path

import gguf
import numpy as np

from harness import paths, runtimes, tools

WEIGHT = "blk.3.ffn_down.weight"


def tensor(path: Path, name: str) -> np.ndarray:
    found = next(t for t in gguf.GGUFReader(path).tensors if t.name == name)
    return gguf.dequantize(found.data, found.tensor_type).astype(np.float64)


def test_both_formats_lower_the_weighted_error(tmp_path: Path) -> None:
    modern, legacy = tmp_path / "imatrix.gguf", tmp_path / "imatrix.dat"
    common = ["-m", paths.TRAINED_MODEL, "-t", str(runtimes.THREADS)]
    text = ["-f", paths.PASSAGE, "-c", "64", "-b", "64", "--chunks", "1"]
    tools.llama("llama-imatrix", *common, *text, "-o", modern)
    tools.llama(
        "llama-imatrix", *common, "--in-file", modern, "-o", legacy, "--output-format", "dat"
    )
    assert legacy.read_bytes()[:4] != b"GGUF"

    weights = tensor(paths.TRAINED_MODEL, WEIGHT)
    importance = tensor(modern, f"{WEIGHT}.in_sum2").ravel()

    def weighted_error(*options: str) -> float:
        output = tmp_path / "out.gguf"
        flags = ("--lossy", "--allow-errors", "--force", *options)
        tools.quantize(paths.TRAINED_MODEL, output, "TQ2_0", *flags)
        return float(((tensor(output, WEIGHT) - weights) ** 2 * importance).sum())

    with_modern = weighted_error("--imatrix", str(modern))
    assert with_modern < 0.99 * weighted_error()
    assert np.isclose(weighted_error("--imatrix", str(legacy)), with_modern, rtol=1e-4)
