"""ggml's own codecs, repack routines and GGUF parser, from node-llama-cpp's prebuilt libraries.

libggml-base.so holds the reference codecs and the parser. The kernels and repack routines are in
one libggml-cpu-NAME.so per CPU generation, each with the same symbols; `haswell` is the AVX2 one.
Opening it directly bypasses ggml's choice of the best build. Call ggml_cpu_init() before any
kernel: it fills the table through which they read fp16 scales.

ggml aborts the process on a broken assertion, so sizes are checked here first.
"""

import ctypes
import os
from ctypes import c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from harness import paths, tensor_types

Floats = NDArray[np.float32]


class _TypeTraits(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("group", c_int64),
        ("interleave", c_int64),
        ("block_bytes", c_size_t),
        ("is_quantized", c_bool),
        ("to_float", ctypes.CFUNCTYPE(None, c_void_p, c_void_p, c_int64)),
    )


class _ContextParams(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("buffer", c_void_p), ("no_alloc", c_bool))


class _ParserParams(ctypes.Structure):
    _fields_ = (("no_alloc", c_bool), ("context", c_void_p))


_SIGNATURES: dict[str, tuple[type | None, list[type]]] = {
    "ggml_free": (None, [c_void_p]),
    "ggml_get_data": (c_void_p, [c_void_p]),
    "ggml_get_type_traits": (ctypes.POINTER(_TypeTraits), [c_int]),
    "ggml_init": (c_void_p, [_ContextParams]),
    "ggml_new_tensor_2d": (c_void_p, [c_void_p, c_int, c_int64, c_int64]),
    "ggml_quantize_chunk": (c_size_t, [c_int, c_void_p, c_void_p, *[c_int64] * 3, c_void_p]),
    "gguf_free": (None, [c_void_p]),
    "gguf_get_n_tensors": (c_int64, [c_void_p]),
    "gguf_get_tensor_name": (c_char_p, [c_void_p, c_int64]),
    "gguf_get_tensor_type": (c_int, [c_void_p, c_int64]),
    "gguf_init_from_file": (c_void_p, [c_char_p, _ParserParams]),
}
_CONTEXT_OVERHEAD = 4096  # room for one tensor's description


@cache
def _base() -> ctypes.CDLL:
    library = ctypes.CDLL(str(paths.GGML_LIBRARIES / "libggml-base.so"))
    for name, (result, arguments) in _SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library


@cache
def avx2_backend() -> ctypes.CDLL:
    """The AVX2 build of the CPU backend, ready for calls such as ggml_vec_dot_tq2_0_q8_K."""
    library = ctypes.CDLL(str(paths.GGML_LIBRARIES / "libggml-cpu-haswell.so"))
    library.ggml_cpu_init()
    return library


def quantize(type_name: str, matrix: Floats, importance: Floats | None = None) -> bytes:
    """Encode the rows of a matrix with the reference encoder, as llama-quantize does."""
    tensor_type = tensor_types.BY_NAME[type_name]
    rows, width = matrix.shape
    if width % tensor_type.group:
        raise ValueError(f"a row of {width} does not fit {type_name}")
    source = matrix.astype(np.float32).tobytes()
    blocks = ctypes.create_string_buffer(tensor_type.size(matrix.size))
    factors = None if importance is None else importance.astype(np.float32).tobytes()
    _base().ggml_quantize_chunk(tensor_type.id, source, blocks, 0, rows, width, factors)
    return blocks.raw


def dequantize(type_name: str, blocks: bytes) -> Floats:
    """Decode whole blocks into a flat array."""
    traits = _base().ggml_get_type_traits(tensor_types.BY_NAME[type_name].id).contents
    if not traits.to_float:
        raise ValueError(f"ggml has no decoder for {type_name}")
    values = np.empty(len(blocks) // traits.block_bytes * traits.group, np.float32)
    traits.to_float(blocks, values.ctypes.data, values.size)
    return values


def repack(type_name: str, blocks: bytes, width: int, *, rows: int, run: int) -> bytes:
    """Interleave a matrix as the layout that ggml calls `rows`x`run`, such as Q4_0's 4x8.

    Every layout is exported whatever the CPU, but only as an instance of the C++ template
    `int ggml::cpu::repack::repack<block_TYPE, run, rows>(ggml_tensor *, const void *, size_t)`,
    which writes to the tensor's data. A layout that ggml lacks raises AttributeError.
    """
    tensor_type = tensor_types.BY_NAME[type_name]
    height, remainder = divmod(len(blocks), tensor_type.size(width))
    if remainder or width % tensor_type.group:
        raise ValueError(f"not whole rows of {width} {type_name} weights")
    routine = getattr(avx2_backend(), _repack_symbol(type_name, rows, run))
    routine.argtypes = [c_void_p, c_void_p, c_size_t]
    context = _base().ggml_init(_ContextParams(size=len(blocks) + _CONTEXT_OVERHEAD))
    try:
        tensor = _base().ggml_new_tensor_2d(context, tensor_type.id, width, height)
        if routine(tensor, blocks, len(blocks)) != 0:
            raise ValueError(f"ggml does not repack {height} rows of {width} as {rows}x{run}")
        return ctypes.string_at(_base().ggml_get_data(tensor), len(blocks))
    finally:
        _base().ggml_free(context)


def _repack_symbol(type_name: str, rows: int, run: int) -> str:
    block = "block_" + type_name.lower().replace("_k", "_K")
    return f"_ZN4ggml3cpu6repack6repackI{len(block)}{block}Ll{run}ELl{rows}EEEiP11ggml_tensorPKvm"


def parse_tensor_types(path: Path) -> dict[str, str]:
    """Each tensor's type by name, as ggml's parser reads them. Raises if it refuses the header."""
    base = _base()
    header = base.gguf_init_from_file(os.fsencode(path), _ParserParams(no_alloc=True))
    if not header:
        raise ValueError(f"ggml refuses {path}; its reason is on standard error")
    try:
        indices = range(base.gguf_get_n_tensors(header))
        names = [base.gguf_get_tensor_name(header, i).decode() for i in indices]
        types = [tensor_types.BY_ID[base.gguf_get_tensor_type(header, i)].name for i in indices]
        return dict(zip(names, types, strict=True))
    finally:
        base.gguf_free(header)
