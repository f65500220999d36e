"""Two real runtimes do with each pack what gguf-inspect says, and run what its advice makes."""

import shlex
from pathlib import Path

import numpy as np
import pytest

from harness import packs, tools
from harness.runtimes import LLAMA_0_9, LLAMA_9222, RefusedError, Runtime

RUNTIMES = {"llama.cpp": LLAMA_0_9, "llama.cpp@b9222": LLAMA_9222}

# Each pack as it is (COPY), or in a type that lets an old runtime load it.
FILES = [
    ("llama-TQ1_0", "COPY"),
    ("llama-PTQ1_0", "COPY"),
    ("qwen3-legacy42", "COPY"),
    ("qwen3moe-PQ2_0", "COPY"),
    ("qwen35-Q2_0", "COPY"),
    ("qwen35-tied-PTQ1_0", "COPY"),
    ("qwen35-PQ2_0", "F16"),
]


def outcome(runtime: Runtime, path: Path, pack: str) -> str:
    try:
        logprobs = runtime.logprobs(path, packs.PROMPT)
    except RefusedError:
        return "refuses"
    distance = np.abs(logprobs - packs.logprobs(pack)).max()
    return "nonsense" if distance > packs.NONSENSE_DISTANCE else "runs"


@pytest.mark.parametrize("name", RUNTIMES)
@pytest.mark.parametrize(("pack", "type_name"), FILES)
def test_the_table_is_right(name: str, pack: str, type_name: str, tmp_path: Path) -> None:
    path = tools.quantize(packs.path(pack), tmp_path / "in.gguf", type_name)
    entry = {e["name"]: e for e in tools.run("gguf-inspect", path).fields["runtimes"]}[name]
    assert outcome(RUNTIMES[name], path, pack) == entry["outcome"]
    if entry["outcome"] != "runs":
        output = tmp_path / "out.gguf"
        tool, *arguments = shlex.split(entry["fix"])
        tools.run(tool, *(output if word == output.name else word for word in arguments))
        assert outcome(RUNTIMES[name], output, pack) == "runs"
