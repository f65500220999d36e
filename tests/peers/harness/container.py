"""A GGUF file as plain data that can be edited and written back, valid or not.

The gguf package refuses types 42, 142 and 143, and will not write a file that breaks a rule.
This reader takes well-formed little-endian files; the writer checks nothing, on purpose.
"""

import io
import math
import struct
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, Literal

from gguf import GGUFValueType

from harness import tensor_types

DEFAULT_ALIGNMENT = 32

# A value's type is a code of the struct module, "string", or either of those in a list for an
# array: "I" is a u32, ["i"] an array of i32, [["B"]] an array of arrays of u8.
Kind = str | list["Kind"]

_TYPE_IDS = {
    "B": GGUFValueType.UINT8,
    "b": GGUFValueType.INT8,
    "H": GGUFValueType.UINT16,
    "h": GGUFValueType.INT16,
    "I": GGUFValueType.UINT32,
    "i": GGUFValueType.INT32,
    "Q": GGUFValueType.UINT64,
    "q": GGUFValueType.INT64,
    "f": GGUFValueType.FLOAT32,
    "d": GGUFValueType.FLOAT64,
    "?": GGUFValueType.BOOL,
    "string": GGUFValueType.STRING,
}
_KINDS = {int(type_id): kind for kind, type_id in _TYPE_IDS.items()}
U8, I8, U16, I16, U32, I32, U64, I64, F32, F64, BOOL, STRING = _TYPE_IDS


@dataclass
class Key:
    name: str
    kind: Kind
    value: Any


@dataclass
class Tensor:
    name: str
    dims: list[int]
    type_id: int
    data: bytes = field(repr=False)
    offset_error: int = 0  # added to the offset in the table; the data stays in its place


@dataclass
class Gguf:
    keys: list[Key]
    tensors: list[Tensor]
    version: int = 3
    alignment: int = DEFAULT_ALIGNMENT  # the padding written, whatever general.alignment says
    byte_order: Literal["<", ">"] = "<"  # of the header; tensor data is written as it is

    def key(self, name: str) -> Key:
        return {key.name: key for key in self.keys}[name]

    def tensor(self, name: str) -> Tensor:
        return {tensor.name: tensor for tensor in self.tensors}[name]

    def put(self, name: str, kind: Kind, value: Any) -> None:
        """Replace a key where it stands, or append it."""
        try:
            key = self.key(name)
        except KeyError:
            self.keys.append(Key(name, kind, value))
        else:
            key.kind, key.value = kind, value

    def to_bytes(self) -> bytes:
        return _Writer(self).write()

    def save(self, path: Path) -> Path:
        path.write_bytes(self.to_bytes())
        return path


def load(path: Path) -> Gguf:
    with path.open("rb") as file:
        return _Reader(file).read()


class _Reader:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def read(self) -> Gguf:
        if self._file.read(4) != b"GGUF":
            raise ValueError("not a GGUF file")
        version, tensor_count, key_count = (self._scalar(kind) for kind in (U32, U64, U64))
        keys = [Key(self._scalar(STRING), *self._value()) for _ in range(key_count)]
        entries = [self._tensor_entry() for _ in range(tensor_count)]
        alignment = {key.name: key.value for key in keys}.get(
            "general.alignment", DEFAULT_ALIGNMENT
        )
        start = self._file.tell() + -self._file.tell() % alignment
        for tensor, offset in entries:
            self._file.seek(start + offset)
            size = tensor_types.BY_ID[tensor.type_id].size(math.prod(tensor.dims))
            tensor.data = self._file.read(size)
        return Gguf(keys, [tensor for tensor, _ in entries], version, alignment)

    def _scalar(self, kind: str) -> Any:
        if kind == STRING:
            return self._file.read(self._scalar(U64)).decode(errors="surrogateescape")
        return struct.unpack("<" + kind, self._file.read(struct.calcsize("<" + kind)))[0]

    def _value(self) -> tuple[Kind, Any]:
        type_id = self._scalar(U32)
        if type_id != GGUFValueType.ARRAY:
            return _KINDS[type_id], self._scalar(_KINDS[type_id])
        element = _KINDS[self._scalar(U32)]
        return [element], [self._scalar(element) for _ in range(self._scalar(U64))]

    def _tensor_entry(self) -> tuple[Tensor, int]:
        name = self._scalar(STRING)
        dims = [self._scalar(U64) for _ in range(self._scalar(U32))]
        return Tensor(name, dims, self._scalar(U32), b""), self._scalar(U64)


class _Writer:
    def __init__(self, model: Gguf) -> None:
        self._model = model
        self._out = io.BytesIO()

    def write(self) -> bytes:
        model = self._model
        self._out.write(b"GGUF")
        self._numbers("IQQ", model.version, len(model.tensors), len(model.keys))
        for key in model.keys:
            self._value(STRING, key.name)
            self._type(key.kind)
            self._value(key.kind, key.value)
        self._tensor_table()
        for tensor in model.tensors:
            self._pad()
            self._out.write(tensor.data)
        self._pad()
        return self._out.getvalue()

    def _tensor_table(self) -> None:
        offset = 0
        for tensor in self._model.tensors:
            self._value(STRING, tensor.name)
            self._numbers(f"I{len(tensor.dims)}Q", len(tensor.dims), *tensor.dims)
            self._numbers("IQ", tensor.type_id, offset + tensor.offset_error)
            offset += len(tensor.data) + -len(tensor.data) % self._model.alignment

    def _type(self, kind: Kind) -> None:
        self._numbers(U32, GGUFValueType.ARRAY if isinstance(kind, list) else _TYPE_IDS[kind])

    def _value(self, kind: Kind, value: Any) -> None:
        if isinstance(kind, list):
            self._type(kind[0])
            self._numbers(U64, len(value))
            for element in value:
                self._value(kind[0], element)
        elif kind == STRING:
            encoded = value.encode(errors="surrogateescape")
            self._numbers(U64, len(encoded))
            self._out.write(encoded)
        else:
            self._numbers(kind, value)

    def _numbers(self, kinds: str, *values: float) -> None:
        self._out.write(struct.pack(self._model.byte_order + kinds, *values))

    def _pad(self) -> None:
        self._out.write(bytes(-self._out.tell() % self._model.alignment))
