"""Tensor type ids and sizes: the gguf package's table, and the types that it lacks."""

from dataclasses import dataclass

import gguf


@dataclass(frozen=True)
class TensorType:
    name: str
    id: int
    group: int  # weights per block
    block_bytes: int

    def size(self, weights: int) -> int:
        """The bytes that a whole number of groups takes."""
        return weights // self.group * self.block_bytes


_ALL = [
    *(TensorType(t.name, t.value, *size) for t, size in gguf.GGML_QUANT_SIZES.items()),
    TensorType("Q2_0", 42, 64, 18),
    TensorType("F8_E4M3", 43, 1, 1),
    TensorType("PQ2_0", 142, 128, 34),
    TensorType("PTQ1_0", 143, 128, 28),
]
BY_NAME = {tensor_type.name: tensor_type for tensor_type in _ALL}
BY_ID = {tensor_type.id: tensor_type for tensor_type in _ALL}
