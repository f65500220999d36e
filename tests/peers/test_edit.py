"""Edited, grafted and split files run as before, and shards pass to and from llama-gguf-split."""

from pathlib import Path

import gguf
import numpy as np
import pytest
from numpy.typing import NDArray

from harness import container, packs, tools
from harness.runtimes import NODE_LLAMA_CPP

PACK = packs.path("qwen35-Q2_0")
PLAIN = packs.path("qwen35-unfolded-F32")
MAINLINE = packs.path("llama-TQ2_0")


def edit(source: Path, output: Path, *options: str | Path) -> Path:
    """Run gguf-edit, and return the first file that it wrote."""
    report = tools.run("gguf-edit", source, output, *options, "--no-sync")
    return Path(report.fields["files"][0])


def logprobs(model: Path) -> NDArray[np.float64]:
    return NODE_LLAMA_CPP.logprobs(model, packs.PROMPT)


@pytest.fixture(scope="module")
def original() -> NDArray[np.float64]:
    return logprobs(PACK)


def folded_mtp_pack(path: Path) -> Path:
    """The pack with a copy of its last block as an MTP block, wrongly left folded."""
    model = container.load(PACK)
    names = model.key("prism.hadamard.weight_names").value
    names += [name.replace("blk.1.", "blk.2.") for name in names if name.startswith("blk.1.")]
    block = {t.name.removeprefix("blk.1."): t for t in model.tensors if t.name.startswith("blk.1.")}
    block["nextn.eh_proj.weight"] = block["ffn_down.weight"]
    block["nextn.enorm.weight"] = block["nextn.hnorm.weight"] = block["attn_norm.weight"]
    for name, tensor in block.items():
        model.tensors.append(
            container.Tensor(f"blk.2.{name}", tensor.dims, tensor.type_id, tensor.data)
        )
    model.put("qwen35.block_count", container.U32, 3)
    model.put("qwen35.nextn_predict_layers", container.U32, 1)
    return model.save(path)


@pytest.mark.parametrize(
    "options",
    [
        ["--set", "tokenizer.chat_template=string:{{ messages }}", "--remove", "general.name"],
        ["--set", "general.alignment=u32:256"],
        ["--split", "100K"],
        ["--split", "7", "--no-tensor-first-split", "--set", "general.alignment=u32:64"],
    ],
    ids=["keys", "alignment", "by-size", "by-count"],
)
def test_probabilities_stay(
    options: list[str], original: NDArray[np.float64], tmp_path: Path
) -> None:
    np.testing.assert_array_equal(logprobs(edit(PACK, tmp_path / "out.gguf", *options)), original)


def test_mtp_graft_loads_and_drops(original: NDArray[np.float64], tmp_path: Path) -> None:
    donor = folded_mtp_pack(tmp_path / "donor.gguf")
    grafted = edit(PACK, tmp_path / "grafted.gguf", "--graft", donor, "--split", "10")
    np.testing.assert_array_equal(logprobs(grafted), original)
    assert edit(grafted, tmp_path / "a.gguf", "--drop", "blk.2").read_bytes() == PACK.read_bytes()

    # That leaves the last shard with no tensor.
    stripped = edit(grafted, tmp_path / "b.gguf", "--drop", "blk.2", "--keep-split")
    np.testing.assert_array_equal(logprobs(stripped), original)


def test_graft_from_another_basis(tmp_path: Path) -> None:
    donor = tools.fold(PLAIN, tmp_path / "donor.gguf", "--block", "64", "--seed", "9")
    only = ("--only", "blk.0", "--only", "token_embd")
    grafted = edit(PACK, tmp_path / "out.gguf", "--graft", donor, *only)
    np.testing.assert_allclose(
        logprobs(grafted), packs.logprobs("qwen35-Q2_0"), rtol=0, atol=packs.INT8_TOLERANCE
    )


def test_dropping_the_first_block(tmp_path: Path) -> None:
    model = container.load(MAINLINE)
    model.tensors = [tensor for tensor in model.tensors if not tensor.name.startswith("blk.0.")]
    for tensor in model.tensors:
        tensor.name = tensor.name.replace("blk.1.", "blk.0.")
    model.put("llama.block_count", container.U32, 1)
    pruned = edit(MAINLINE, tmp_path / "out.gguf", "--drop", "blk.0")
    assert pruned.read_bytes() == model.to_bytes()
    assert np.isfinite(logprobs(pruned)).all()


def test_override_types_are_llama_quantizes(tmp_path: Path) -> None:
    settings = ["x.count=int:5", "y.real=float:0.1", "z.flag=bool:true", "w.text=str:a b"]
    theirs = tmp_path / "theirs.gguf"
    overrides = [word for setting in settings for word in ("--override-kv", setting)]
    tools.llama("llama-quantize", *overrides, MAINLINE, theirs, "COPY")
    ours = edit(MAINLINE, tmp_path / "ours.gguf", *(f"--set={setting}" for setting in settings))
    for key in (setting.split("=")[0] for setting in settings):
        mine, wanted = (gguf.GGUFReader(path).fields[key] for path in (ours, theirs))
        assert (mine.types, mine.contents()) == (wanted.types, wanted.contents())


@pytest.mark.parametrize("options", [[], ["--no-tensor-first-split"]], ids=["even", "bare-first"])
def test_shards_are_llama_gguf_splits(options: list[str], tmp_path: Path) -> None:
    tools.llama(
        "llama-gguf-split", "--split-max-tensors", "8", *options, MAINLINE, tmp_path / "theirs"
    )
    edit(MAINLINE, tmp_path / "ours.gguf", "--split", "8", *options)
    ours, theirs = (sorted(tmp_path.glob(f"{stem}-*")) for stem in ("ours", "theirs"))
    assert len(ours) > 1
    assert [path.read_bytes() for path in ours] == [path.read_bytes() for path in theirs]
    assert edit(theirs[0], tmp_path / "one.gguf", "--merge").read_bytes() == MAINLINE.read_bytes()


def test_llama_gguf_split_merges_our_shards(tmp_path: Path) -> None:
    merged = tmp_path / "merged.gguf"
    first = edit(MAINLINE, tmp_path / "ours.gguf", "--split", "100K")
    tools.llama("llama-gguf-split", "--merge", first, merged)
    np.testing.assert_array_equal(logprobs(merged), logprobs(MAINLINE))

    # It leaves its split keys behind.
    assert edit(merged, tmp_path / "a.gguf").read_bytes() == merged.read_bytes()
    cleaned = edit(merged, tmp_path / "b.gguf", "--remove", "split.*")
    assert cleaned.read_bytes() == MAINLINE.read_bytes()
