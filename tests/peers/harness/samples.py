"""Seeded matrices and blocks that probe a codec, and a file to carry them through a tool."""

from collections.abc import Iterable
from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray

from harness import ggml, tensor_types

ROWS, WIDTH = SHAPE = 24, 768
_FP16_MAX = 65504.0
_SMALLEST_GROUP = 32


def matrices() -> dict[str, NDArray[np.float32]]:
    """Random and extreme weights, by name. All are finite, and so are their fp16 scales."""
    random = np.random.default_rng(1)
    gaussian = random.standard_normal(SHAPE)
    samples = {
        "gaussian": gaussian * 0.02,
        "heavy-tails": random.standard_t(2, SHAPE),
        "scale-per-row": gaussian * np.logspace(-6, 3, ROWS)[:, None],
        "ternary": random.integers(-1, 2, SHAPE) * 0.0625,
        "ties": _with_peaks(random.integers(-16, 17, SHAPE) / 16, 1),
        "ties-of-q8": _with_peaks(random.integers(-254, 255, SHAPE) / 2, 127),
        "outliers": _with_peaks(gaussian * 1e-3, -100),
        "all-negative": -np.abs(gaussian),
        "constant": np.full(SHAPE, 0.3),
        "zeros": np.zeros(SHAPE),
        "signed-zeros": np.copysign(0, gaussian),
        "subnormal-scale": gaussian * 1e-6,
        "vanishing-scale": gaussian * 1e-12,
        "largest-scale": _with_peaks(random.uniform(-_FP16_MAX, _FP16_MAX, SHAPE), _FP16_MAX),
    }
    return {name: matrix.astype(np.float32) for name, matrix in samples.items()}


def _with_peaks(matrix: NDArray[np.floating], peak: float) -> NDArray[np.floating]:
    """Put `peak` in every group of every type, to fix the scale."""
    matrix[:, 5::_SMALLEST_GROUP] = peak
    return matrix


def random_blocks(type_name: str) -> bytes:
    """A matrix of random bytes, which reach the codes and scales that no encoder writes.

    Blocks that decode to an infinity or a NaN are left out: the tools refuse those.
    """
    tensor_type = tensor_types.BY_NAME[type_name]
    count = ROWS * WIDTH // tensor_type.group
    blocks = np.random.default_rng(2).integers(0, 256, (2 * count, tensor_type.block_bytes), "u1")
    values = ggml.dequantize(type_name, blocks.tobytes()).reshape(len(blocks), -1)
    return bytes(blocks[np.isfinite(values).all(axis=1)][:count])


def write_matrices(path: Path, type_name: str, encoded: Iterable[bytes]) -> Path:
    """Write matrices of SHAPE, in order, with the gguf package, under the names of weights."""
    writer = gguf.GGUFWriter(path, "llama")
    type_id = tensor_types.BY_NAME[type_name].id
    for index, blocks in enumerate(encoded):
        # With int8 data the package takes the shape and the id as given, even an id it lacks.
        data = np.frombuffer(blocks, np.int8)
        writer.add_tensor(f"blk.{index}.ffn_up.weight", data, SHAPE, type_id)  # type: ignore[arg-type]
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
