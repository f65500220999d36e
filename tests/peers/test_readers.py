"""The gguf package and ggml's parser read what ternkit writes."""

from pathlib import Path
from typing import Any

import gguf
import numpy as np
import pytest

from harness import ggml, packs, tools

SOURCE = packs.path("llama-TQ2_0")

FILE_TYPES = {
    "F32": 0,
    "F16": 1,
    "Q4_0": 2,
    "Q8_0": 7,
    "BF16": 32,
    "TQ1_0": 36,
    "TQ2_0": 37,
    "Q2_0": 41,
    "PQ2_0": 141,
    "PTQ1_0": 143,
}


class HeaderReader(gguf.GGUFReader):
    """The package's reader, stopped short of the tensor data, whose type it may not know."""

    def _build_tensors(self, start_offs: int, fields: list[gguf.ReaderField]) -> None:
        self.shapes = [(field.name, field.parts[3].tolist()) for field in fields]

    def metadata(self) -> list[tuple[str, Any, Any]]:
        """Name, type and value of each key in order, apart from the label of the packing."""
        return [
            (name, field.types, field.contents())
            for name, field in self.fields.items()
            if name != "general.file_type"
        ]


@pytest.mark.parametrize(
    ("pack", "type_name"),
    [
        *(("llama-TQ2_0", type_name) for type_name in FILE_TYPES),
        *(("qwen35-PQ2_0", type_name) for type_name in ("PTQ1_0", "Q2_0", "F16")),
    ],
)
def test_gguf_package_finds_the_header_kept(pack: str, type_name: str, tmp_path: Path) -> None:
    source = HeaderReader(packs.path(pack))
    output = HeaderReader(tools.quantize(packs.path(pack), tmp_path / "out.gguf", type_name))
    assert output.metadata() == source.metadata()
    assert output.shapes == source.shapes
    assert output.fields["general.file_type"].contents() == FILE_TYPES[type_name]


@pytest.mark.parametrize("type_name", ["F32", "F16", "Q4_0", "Q8_0", "TQ1_0"])
def test_gguf_package_decodes_the_same_weights(type_name: str, tmp_path: Path) -> None:
    source = gguf.GGUFReader(SOURCE)
    output = gguf.GGUFReader(tools.quantize(SOURCE, tmp_path / "out.gguf", type_name))
    for before, after in zip(source.tensors, output.tensors, strict=True):
        was_ternary = before.tensor_type.name == "TQ2_0"
        assert after.tensor_type.name == (type_name if was_ternary else before.tensor_type.name)
        np.testing.assert_array_equal(
            gguf.dequantize(after.data, after.tensor_type),
            gguf.dequantize(before.data, before.tensor_type),
            err_msg=before.name,
        )


@pytest.mark.parametrize("type_name", ["Q2_0", "TQ1_0", "F16", "BF16"])
def test_ggml_parses_the_tensor_table(type_name: str, tmp_path: Path) -> None:
    expected = {
        name: type_name if source_type == "TQ2_0" else source_type
        for name, source_type in ggml.parse_tensor_types(SOURCE).items()
    }
    output = tools.quantize(SOURCE, tmp_path / "out.gguf", type_name)
    assert ggml.parse_tensor_types(output) == expected
