"""On shards made by llama-gguf-split, sound or broken, ternkit agrees with llama.cpp v0.9.0."""

import re
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest

from harness import container, packs, tools
from harness.runtimes import LLAMA_0_9, RefusedError
from rules.case import Edit, change, put, remove, retype

PACK = packs.path("llama-TQ2_0")

Fault = Callable[[list[Path]], object]


def in_shard(index: int, edit: Edit) -> Fault:
    def fault(shards: list[Path]) -> None:
        model = container.load(shards[index])
        edit(model)
        model.save(shards[index])

    return fault


# Each fault, and what the runtime's refusal says.
FAULTS: dict[str, tuple[Fault, str]] = {
    "shard-missing": (lambda shards: shards[1].unlink(), "failed to load GGUF split"),
    "shard-repeated": (lambda shards: shutil.copy(shards[1], shards[2]), "invalid split file idx"),
    "number-missing": (in_shard(1, remove("split.no")), "missing key split.no"),
    "number-u32": (in_shard(0, retype("split.no", container.U32)), "has wrong type"),
    "count-u32": (in_shard(0, retype("split.count", container.U32)), "has wrong type"),
    "count-wrong": (in_shard(0, put("split.count", container.U16, 9)), "invalid split file name"),
    "total-u32": (in_shard(0, retype("split.tensors.count", container.U32)), "has wrong type"),
    "total-wrong": (in_shard(0, change("split.tensors.count", lambda n: n + 1)), "corrupted model"),
}


def split(folder: Path, *options: str) -> list[Path]:
    tools.llama("llama-gguf-split", "--split-max-tensors", "8", *options, PACK, folder / "model")
    return sorted(folder.glob("model-*.gguf"))


@pytest.mark.parametrize("options", [[], ["--no-tensor-first-split"]], ids=["even", "bare-first"])
def test_sound_shards_pass(options: list[str], tmp_path: Path) -> None:
    shards = split(tmp_path, *options)
    np.testing.assert_array_equal(
        LLAMA_0_9.logprobs(shards[0], packs.PROMPT), LLAMA_0_9.logprobs(PACK, packs.PROMPT)
    )
    assert tools.attempt("gguf-verify", shards[0], "--strict").status == 0


@pytest.mark.parametrize(("fault", "reason"), FAULTS.values(), ids=FAULTS)
def test_broken_shards_fail(fault: Fault, reason: str, tmp_path: Path) -> None:
    shards = split(tmp_path)
    fault(shards)
    with pytest.raises(RefusedError, match=re.escape(reason)):
        LLAMA_0_9.logprobs(shards[0], packs.PROMPT)
    assert tools.attempt("gguf-verify", shards[0]).status == 1


def test_any_shard_gives_the_whole_model(tmp_path: Path) -> None:
    merged = tools.quantize(split(tmp_path)[-1], tmp_path / "merged.gguf", "COPY")
    assert merged.read_bytes() == PACK.read_bytes()
