"""Run a model in an independent runtime.

Each run is one process, which reads `{model, tokens, threads, adapter}` as JSON and prints either
`{refused: true}`, with its reasons on standard error, or `{last_logits}`. Only the libllama runner
takes an adapter, and it adds `nlls`: minus the log-probability of each later token.
"""

import json
import math
import re
import signal
import statistics
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness import paths, tools

THREADS = 2
ON_PASSAGE: tuple[str | Path, ...] = (
    "-f",
    paths.PASSAGE,
    "-c",
    "128",
    "-b",
    "128",
    "-t",
    f"{THREADS}",
)
_HERE = Path(__file__).parent


class RefusedError(Exception):
    """The runtime would not load the file. The message is its log."""


@dataclass(frozen=True)
class Runtime:
    name: str
    command: tuple[str | Path, ...]

    def logprobs(
        self, model: Path, tokens: Sequence[int], adapter: Path | None = None
    ) -> NDArray[np.float64]:
        """The log-probabilities of the token after `tokens`, by id. May raise RefusedError."""
        logits = np.array(self._ask(model, tokens, adapter)["last_logits"], np.float64)
        return logits - float(np.logaddexp.reduce(logits))

    def _ask(
        self, model: Path, tokens: Sequence[int], adapter: Path | None = None
    ) -> dict[str, Any]:
        request = {
            "model": str(model.absolute()),
            "tokens": list(tokens),
            "threads": THREADS,
            "adapter": adapter and str(adapter.absolute()),
        }
        process = subprocess.run(
            self.command,
            input=json.dumps(request),
            cwd=paths.NODE_PROJECT,
            capture_output=True,
            check=False,
            encoding="utf-8",
            errors="replace",
            timeout=tools.TIMEOUT_SECONDS,
        )
        return self._reply(process)

    def _reply(self, process: subprocess.CompletedProcess[str]) -> dict[str, Any]:
        if process.returncode == -signal.SIGABRT:  # ggml checks some rules by assertion
            raise RefusedError(process.stderr)
        if process.returncode != 0:
            raise RuntimeError(f"{self.name} exited {process.returncode}:\n{process.stderr}")
        reply: dict[str, Any] = json.loads(process.stdout)
        if reply.get("refused"):
            raise RefusedError(process.stderr)
        return reply


class Libllama(Runtime):
    """A build of llama.cpp, called through its C interface."""

    def __init__(self, name: str, library: Path) -> None:
        super().__init__(name, (sys.executable, "-P", _HERE / "run_libllama.py", library))

    def perplexity(self, model: Path, tokens: Sequence[int]) -> float:
        """The perplexity of every token after the first, all in one context."""
        return math.exp(statistics.fmean(self._ask(model, tokens)["nlls"]))


# llama.cpp v0.9.0 as an application uses it.
NODE_LLAMA_CPP = Runtime("node-llama-cpp", ("node", _HERE / "run_node.mjs"))

# The same build without the JavaScript, whose own GGUF parser would judge a faulty file first.
LLAMA_0_9 = Libllama("llama.cpp-v0.9.0", paths.LIBLLAMA_0_9)

# A build that has no Q2_0 and ignores the rotation.
LLAMA_9222 = Libllama("llama.cpp-9222", paths.LLAMA_9222_PREFIX / "lib" / "libllama.so")


def tokenize(model: Path, text: str) -> list[int]:
    """The ids that llama-tokenize gives the text. The model must be one that build 9222 reads."""
    options = ("--ids", "--no-escape", "--log-disable")
    ids: list[int] = json.loads(tools.llama("llama-tokenize", "-m", model, "-p", text, *options))
    return ids


def divergence(model: Path, logits: Path) -> float:
    """llama-perplexity's mean KL divergence on the passage, from the logits that it has saved."""
    options = ("--kl-divergence-base", logits, "--kl-divergence")
    log = tools.llama_log("llama-perplexity", "-m", model, *ON_PASSAGE, *options)
    return float(re.findall(r"Mean +KLD: +([\d.]+)", log)[0])
