"""The weights1 digest, written from docs/compare.md with no code of ternkit's."""

import ctypes
import ctypes.util
import struct

import numpy as np
from numpy.typing import NDArray

from harness import container, ggml, tensor_types

Floats = NDArray[np.float32]

BY_GGML = (
    *("F16", "BF16", "Q2_0", "TQ1_0", "TQ2_0", "Q1_0", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1"),
    *("Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL", "IQ4_XS", "MXFP4"),
)
GROUP = 32
TILE_GROUPS = 128


class _Hash128(ctypes.Structure):
    _fields_ = (("low", ctypes.c_uint64), ("high", ctypes.c_uint64))


_XXH3 = ctypes.CDLL(ctypes.util.find_library("xxhash")).XXH3_128bits
_XXH3.restype, _XXH3.argtypes = _Hash128, [ctypes.c_char_p, ctypes.c_size_t]


def model_digest(model: container.Gguf) -> str:
    tensors = sorted((t.name.encode(), tensor_digest(model, t)) for t in model.tensors)
    records = (_numbers(len(name)) + name + digest for name, digest in tensors)
    return _hash(b"".join(records)).hex()


def tensor_digest(model: container.Gguf, tensor: container.Tensor) -> bytes:
    dims = list(tensor.dims)
    while dims and dims[-1] == 1:
        dims.pop()
    record = _numbers(len(dims), *dims)
    if 0 not in dims:
        record += _rotation(model, tensor)
        values = _values(tensor)
        if values is None:
            record += _numbers(tensor.type_id) + tensor.data
        else:
            record += _numbers(0) + _tiles(values)
    return _hash(record)


def _hash(data: bytes) -> bytes:
    result = _XXH3(data, len(data))
    return struct.pack(">QQ", result.high, result.low)


def _numbers(*numbers: int) -> bytes:
    return struct.pack(f"<{len(numbers)}Q", *numbers)


def _rotation(model: container.Gguf, tensor: container.Tensor) -> bytes:
    keys = {key.name.removeprefix("prism.hadamard."): key.value for key in model.keys}
    if tensor.name not in keys.get("weight_names", []) + keys.get("inverse_weight_names", []):
        return _numbers(0, 0, 0, 0)
    heads = (0, 0)
    if keys.get("gdn_v_grouped") and tensor.name.endswith(".ssm_out.weight"):
        ssm = keys["general.architecture"] + ".ssm."
        nk, nv = keys[ssm + "group_count"], keys[ssm + "time_step_rank"]
        heads = (nk, nv // nk) if min(nk, nv // nk) > 1 else heads
    signs = []
    if keys["sign_mode"] == "explicit":
        widths = keys["sign_widths"]
        start = sum(widths[: widths.index(tensor.dims[0])])
        signs = keys["sign_values"][start : start + tensor.dims[0]]
    negative = [i + 1 for i, sign in enumerate(signs) if sign != 1]
    return _numbers(keys["block_size"], *heads, *negative, 0)


def _values(tensor: container.Tensor) -> Floats | None:
    name = tensor_types.BY_ID[tensor.type_id].name
    if name == "F32":
        return np.frombuffer(tensor.data, np.float32)
    if name == "PQ2_0":  # two blocks of Q2_0 that share a scale
        blocks = np.frombuffer(tensor.data, np.uint8).reshape(-1, 34)
        halves = np.hstack([blocks[:, :18], blocks[:, :2], blocks[:, 18:]])
        return ggml.dequantize("Q2_0", halves.tobytes())
    if name == "PTQ1_0":
        raise NotImplementedError("ggml has no decoder for PTQ1_0")
    return ggml.dequantize(name, tensor.data) if name in BY_GGML else None


@np.errstate(all="ignore")
def _tiles(values: Floats) -> bytes:
    values = np.pad(values, (0, -values.size % (GROUP * TILE_GROUPS)))
    values[values == 0] = 0
    values.view(np.uint32)[np.isnan(values)] = 0x7FC00000
    groups = values.reshape(-1, GROUP)

    smallest = np.where(groups == 0, np.inf, np.abs(groups)).min(axis=1)
    usable = np.isfinite(smallest) & (smallest.astype(np.float16) == smallest)
    scales = np.where((groups == 0).all(axis=1), 0, 0xFFFF).astype("<u2")
    levels = np.zeros(groups.shape, np.int8)
    for d in (smallest, -smallest):
        ratios = groups.astype(np.float64) / d[:, None]
        fits = usable & (scales == 0xFFFF) & np.isin(ratios, (-1, 0, 1, 2)).all(axis=1)
        scales[fits] = d[fits].astype(np.float16).view(np.uint16)
        levels[fits] = ratios[fits]
    codes = ((levels + 1).reshape(-1, GROUP // 4, 4) @ [1, 4, 16, 64]).astype(np.uint8)

    total = 0
    for number in range(len(groups) // TILE_GROUPS):
        tile = slice(number * TILE_GROUPS, (number + 1) * TILE_GROUPS)
        parts = (codes[tile], scales[tile], groups[tile][scales[tile] == 0xFFFF])
        total ^= int.from_bytes(_hash(_numbers(number) + b"".join(p.tobytes() for p in parts)))
    return total.to_bytes(16)
