"""The rules of the GGUF container, each broken alone in a small unfolded model."""

import copy
import struct
from typing import Any

import numpy as np

from harness.container import I32, STRING, U8, U32, U64, Gguf, Key
from rules.case import SOUND, Case, Edit, Refuses, Severity, Table, legal, load_pack, put, retype

_ALIGNMENT = "general.alignment"
_MATRIX = "blk.0.ffn_up.weight"
_NORM = "blk.0.attn_norm.weight"
_HUGE = 1 << 62
_TQ2_0_BYTES = 66

_TENSOR_COUNT_AT, _KEY_COUNT_AT, _FIRST_KEY_AT = 8, 16, 24


def _header(**fields: Any) -> Edit:
    return lambda model: vars(model).update(fields)


def _tensor(tensor: str, /, **fields: Any) -> Edit:
    return lambda model: vars(model.tensor(tensor)).update(fields)


def _overwrite(at: int, data: bytes, *, after: str = "") -> Edit:
    """Overwrite bytes of the file, counting from its start or from the end of a key's name."""

    def edit(model: Gguf) -> bytes:
        encoded = model.to_bytes()
        start = encoded.index(after.encode()) + len(after) + at
        return encoded[:start] + data + encoded[start + len(data) :]

    return edit


def _huge_number(at: int, *, after: str = "") -> Edit:
    return _overwrite(at, struct.pack("<Q", _HUGE), after=after)


def _cut(end: int) -> Edit:
    return lambda model: model.to_bytes()[:end]


def _realign(alignment: int) -> Edit:
    def edit(model: Gguf) -> None:
        model.put(_ALIGNMENT, U32, alignment)
        model.alignment = alignment

    return edit


def _omit_last_padding(model: Gguf) -> bytes:
    _realign(4096)(model)
    padding = -len(model.tensors[-1].data) % model.alignment
    return model.to_bytes()[:-padding]


def _swap_bytes(model: Gguf) -> None:
    """A big-endian file is sound, though not for this machine. Its scales are swapped too."""
    model.byte_order = ">"
    for tensor in model.tensors:
        if len(tensor.dims) == 1:
            tensor.data = np.frombuffer(tensor.data, np.float32).byteswap().tobytes()
        else:
            blocks = np.frombuffer(tensor.data, np.uint8).reshape(-1, _TQ2_0_BYTES)
            tensor.data = np.hstack([blocks[:, :-2], blocks[:, :-3:-1]]).tobytes()


def _repeat_key(model: Gguf) -> None:
    model.keys.append(Key("general.name", STRING, "again"))


def _repeat_tensor(model: Gguf) -> None:
    model.tensors.append(copy.copy(model.tensor(_NORM)))


def _raise_rank(rank: int) -> Edit:
    def edit(model: Gguf) -> None:
        dims = model.tensor(_MATRIX).dims
        dims += [1] * (rank - len(dims))

    return edit


def _halve_rows(model: Gguf) -> None:
    """The same weights and bytes, in rows of half a group."""
    tensor = model.tensor(_MATRIX)
    tensor.dims = [tensor.dims[0] // 2, tensor.dims[1] * 2]


def _leave_gap(model: Gguf) -> None:
    model.tensor(_NORM).data += bytes(model.alignment)


_HEADER_CASES = [
    Case("wrong-magic", _overwrite(0, b"GGUG"), Refuses("invalid magic")),
    Case("version-0", _header(version=0), Refuses("bad GGUF version")),
    Case("version-1", _header(version=1), Refuses("no longer supported")),
    legal("version-2", _header(version=2)),
    Case("version-4", _header(version=4), Refuses("only supports up to version 3")),
    Case("big-endian", _swap_bytes, Refuses("endianness"), Severity.NO_ERROR),
    Case("huge-tensor-count", _huge_number(_TENSOR_COUNT_AT), Refuses("number of tensors")),
    Case("huge-key-count", _huge_number(_KEY_COUNT_AT), Refuses("number of key value pairs")),
    Case("cut-in-the-keys", _cut(1000), Refuses("failed to read key-value pairs")),
    Case("cut-in-the-data", _cut(-64), Refuses("not within the file bounds")),
    legal("trailing-bytes", lambda model: model.to_bytes() + b"\1" * 100),
]

_KEY_CASES = [
    Case("repeated-key", _repeat_key, Refuses("duplicate key")),
    Case("empty-key", put("", U32, 1), Refuses("is empty")),
    Case("huge-string", _huge_number(_FIRST_KEY_AT), Refuses("string length")),
    Case(
        "huge-array",
        _huge_number(8, after="tokenizer.ggml.scores"),
        Refuses("failed to read key-value pairs"),
    ),
    Case(
        "value-type-13",
        _overwrite(0, struct.pack("<I", 13), after="general.name"),
        Refuses("invalid GGUF type 13"),
    ),
    Case("nested-array", put("test.nested", [[U8]], [[1], [2]]), Refuses("invalid GGUF type 9")),
    Case("file-type-i32", retype("general.file_type", I32), Refuses("has wrong type")),
    legal("empty-array", put("test.empty", [STRING], [])),
    legal("nul-and-bad-utf8", put("test.bytes", STRING, "a\0b\udcff")),
]

_ALIGNMENT_CASES = [
    legal("alignment-4096", _realign(4096)),
    legal("last-tensor-unpadded", _omit_last_padding),
    Case("alignment-48", _realign(48), Refuses("not a power of 2")),
    Case("alignment-0", put(_ALIGNMENT, U32, 0), Refuses("not a power of 2")),
    Case("alignment-i32", put(_ALIGNMENT, I32, 32), Refuses("must be of type u32")),
    Case("alignment-u64", put(_ALIGNMENT, U64, 32), Refuses("must be of type u32")),
    Case("alignment-array", put(_ALIGNMENT, [U32], [32]), Refuses("must be of type u32")),
]

_TENSOR_CASES = [
    Case("repeated-tensor", _repeat_tensor, Refuses("duplicate tensor name")),
    Case("name-of-64-bytes", _tensor(_NORM, name="n" * 64), Refuses("is too long")),
    legal("rank-4", _raise_rank(4)),
    Case("rank-5", _raise_rank(5), Refuses("invalid number of dimensions")),
    Case("negative-dim", _tensor(_NORM, dims=[1 << 63]), Refuses("invalid number of elements")),
    Case("dims-overflow", _tensor(_NORM, dims=[_HUGE, 4]), Refuses("may cause overflow")),
    Case("size-overflow", _tensor(_NORM, dims=[_HUGE]), Refuses("has a size in bytes >")),
    Case("row-splits-a-group", _halve_rows, Refuses("not a multiple of block size")),
    Case("offset-overlaps", _tensor(_MATRIX, offset_error=-32), Refuses("has offset")),
    Case("offset-misaligned", _tensor(_MATRIX, offset_error=1), Refuses("has offset")),
    Case("gap-between-tensors", _leave_gap, Refuses("has offset")),
]

TABLES = [
    Table(
        "container",
        lambda: load_pack("llama-TQ2_0"),
        [SOUND, *_HEADER_CASES, *_KEY_CASES, *_ALIGNMENT_CASES, *_TENSOR_CASES],
    )
]
