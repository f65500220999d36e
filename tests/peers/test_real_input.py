"""Inspecting, converting and verifying work on files that other programs made from real models."""

import filecmp
from pathlib import Path

import pytest

from harness import container, paths, tensor_types, tools


@pytest.fixture
def published_pack() -> Path:
    found = sorted(paths.PUBLISHED_PACKS.rglob("*PQ2_0*.gguf"))
    if not found:
        pytest.skip("the published pack did not download")
    return found[0]


def tensors_of_type(path: Path, type_name: str) -> list[str]:
    type_id = tensor_types.BY_NAME[type_name].id
    return [tensor.name for tensor in container.load(path).tensors if tensor.type_id == type_id]


def convert_exactly(source: Path, output: Path, type_name: str, *options: str) -> Path:
    assert tools.run("gguf-quantize", source, output, type_name, "--no-sync").fields["exact"]
    assert tools.attempt("gguf-verify", output, *options).status == 0
    return output


def assert_inspects_and_verifies(path: Path) -> None:
    listing = str(tools.run("gguf-inspect", path, "--tensors").fields)
    assert [t.name for t in container.load(path).tensors if t.name not in listing] == []
    assert tools.attempt("gguf-verify", path).status == 0


def test_trained_model_gets_no_warning() -> None:
    assert tools.attempt("gguf-verify", paths.TRAINED_MODEL, "--strict").status == 0


def test_trained_model_is_not_rounded_unasked(tmp_path: Path) -> None:
    report = tools.attempt("gguf-quantize", paths.TRAINED_MODEL, tmp_path / "out.gguf", "PQ2_0")
    assert report.status == 1
    assert list(tmp_path.iterdir()) == []


def test_llama_quantize_output_survives_pq2_0(trained_tq2: Path, tmp_path: Path) -> None:
    assert tools.refusal("gguf-verify", trained_tq2).startswith("weights.absmax")
    packed = convert_exactly(trained_tq2, tmp_path / "packed.gguf", "PQ2_0", "--allow-errors")
    assert tensors_of_type(packed, "PQ2_0") == tensors_of_type(trained_tq2, "TQ2_0") != []
    back = convert_exactly(packed, tmp_path / "back.gguf", "TQ2_0", "--allow-errors")
    assert filecmp.cmp(back, trained_tq2, shallow=False)


def test_published_pack_survives_ptq1_0(published_pack: Path, tmp_path: Path) -> None:
    assert_inspects_and_verifies(published_pack)
    packed = convert_exactly(published_pack, tmp_path / "packed.gguf", "PTQ1_0")
    back = convert_exactly(packed, tmp_path / "back.gguf", "PQ2_0")
    assert container.load(back).tensors == container.load(published_pack).tensors
