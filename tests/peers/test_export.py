"""NumPy and safetensors load the exports, and find what ggml decodes."""

import json
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from harness import container, ggml, packs, paths, tensor_types, tools

Arrays = dict[str, NDArray[Any]]

FORMATS = pytest.mark.parametrize("ending", ["safetensors", "npz"])
MANUAL = paths.PEERS.parents[1] / "docs" / "export.md"


def export(source: Path, output: Path, *options: str) -> Path:
    basis = [] if "--unfold" in options else ["--folded"]
    tools.run("gguf-export", source, output, *options, *basis, "--no-sync")
    return output


def load(path: Path) -> Arrays:
    if path.suffix == ".safetensors":
        return safetensors.numpy.load_file(path)
    with np.load(path) as arrays:
        return dict(arrays)


def decode(path: Path) -> Arrays:
    """Every tensor as ggml decodes it, in NumPy's shape."""
    arrays: Arrays = {}
    for tensor in container.load(path).tensors:
        name = tensor_types.BY_ID[tensor.type_id].name
        flat = (
            np.frombuffer(tensor.data, "<f4")
            if name == "F32"
            else ggml.dequantize(name, tensor.data)
        )
        arrays[tensor.name] = flat.reshape(tensor.dims[::-1])
    return arrays


@pytest.fixture(scope="module")
def experts(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The pack with 3-D tensors, in a type that ggml has."""
    output = tmp_path_factory.mktemp("experts") / "Q2_0.gguf"
    return tools.quantize(packs.path("qwen3moe-PQ2_0"), output, "Q2_0")


@FORMATS
@pytest.mark.parametrize(("type_name", "dtype"), [("F32", "<f4"), ("F16", "<f2")])
def test_values(ending: str, type_name: str, dtype: str, experts: Path, tmp_path: Path) -> None:
    got = load(export(experts, tmp_path / f"out.{ending}", "--type", type_name))
    wanted = decode(experts)
    assert any(array.ndim == 3 for array in wanted.values())
    for name, array in wanted.items():
        np.testing.assert_array_equal(got[name], array.astype(dtype), strict=True)


def test_bf16(tmp_path: Path) -> None:
    source = packs.path("llama-TQ1_0")
    output = export(source, tmp_path / "out.safetensors", "--type", "BF16")
    got = dict(safetensors.deserialize(output.read_bytes()))
    for name, array in decode(source).items():
        assert (got[name]["dtype"], got[name]["shape"]) == ("BF16", list(array.shape))
        assert got[name]["data"] == ggml.quantize("BF16", array.reshape(1, -1))


@FORMATS
def test_levels(ending: str, experts: Path, tmp_path: Path) -> None:
    got = load(export(experts, tmp_path / f"out.{ending}", "--levels", "--only", "*_exps"))
    wanted = {name: array for name, array in decode(experts).items() if "_exps" in name}
    assert wanted
    for name, array in wanted.items():
        levels, scales = got[f"{name}.levels"], got[f"{name}.scales"]
        assert (levels.dtype, scales.dtype) == (np.int8, np.float16)
        np.testing.assert_array_equal(levels * scales.repeat(64, axis=-1), array)


@FORMATS
def test_unfolded(ending: str, tmp_path: Path) -> None:
    got = load(export(packs.path("qwen35-PTQ1_0"), tmp_path / f"out.{ending}", "--unfold"))
    wanted = decode(packs.path("qwen35-unfolded-F32"))
    assert got.keys() == wanted.keys()
    for name, array in wanted.items():
        np.testing.assert_allclose(got[name], array, rtol=0, atol=1e-6, strict=True)


def test_the_manuals_recipe_unfolds(tmp_path: Path) -> None:
    output = export(packs.path("qwen35-PQ2_0"), tmp_path / "out.npz", "--levels")
    recipe: dict[str, Any] = {}
    exec(re.findall(r"```python\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)[0], recipe)
    about = json.loads(str(load(output)["__metadata__"]))
    wanted = decode(packs.path("qwen35-unfolded-F32"))
    assert len(json.loads(about["folded"])) == 15
    for name in json.loads(about["folded"]):
        got = recipe["plain_weights"](output, name)
        np.testing.assert_allclose(got, wanted[name], rtol=0, atol=1e-6)

    twin = export(packs.path("qwen35-PQ2_0"), tmp_path / "out.safetensors", "--levels")
    with safetensors.safe_open(twin, "numpy") as file:
        assert file.metadata() == about


@FORMATS
def test_shards_load_alone(ending: str, tmp_path: Path) -> None:
    source = packs.path("llama-TQ2_0")
    tools.run("gguf-edit", source, tmp_path / "in.gguf", "--split", "8", "--no-tensor-first-split")
    export(tmp_path, tmp_path / f"out.{ending}", "--keep-split")
    shards = [load(path) for path in sorted(tmp_path.glob("out-*"))]
    assert not shards[0]
    assert sorted(name for shard in shards for name in shard) == sorted(decode(source))


def test_npz_past_4_gb(tmp_path: Path) -> None:
    """One member is over 4 GB, and the next starts after it."""
    width, rows, q1_0 = 4096, 2**18 + 1, tensor_types.BY_NAME["Q1_0"]
    large = container.Tensor("large", [width, rows], q1_0.id, bytes(q1_0.size(width * rows)))
    small = container.Tensor("small", [3], 0, np.arange(3, dtype="<f4").tobytes())
    source = container.Gguf([], [large, small]).save(tmp_path / "in.gguf")
    output = export(source, tmp_path / "out.npz", "--allow-errors")
    try:
        with zipfile.ZipFile(output) as archive:
            assert archive.getinfo("large.npy").file_size > 2**32
            assert archive.testzip() is None
        with np.load(output) as arrays:
            np.testing.assert_array_equal(arrays["small"], [0, 1, 2])
    finally:
        output.unlink()
        source.unlink()
