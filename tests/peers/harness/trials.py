"""Whether real runtimes make a token from a file, beside what gguf-verify says of it."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import ollama, paths, runtimes, tools
from harness.slips import Slip

BUILDS: dict[str, tuple[str | Path, ...]] = {
    "llama.cpp": (paths.LIBLLAMA_0_9, "--template"),
    "llama.cpp@b9222": (paths.LLAMA_9222_PREFIX / "lib" / "libllama.so",),
}

_DOUBTS = {
    "runtime.unchecked",
    "model.token_id",
    "template.marker",
    "template.no_stop",
    "tokenizer.adds_end",
}
_ENVIRONMENT = os.environ | {"GGML_NO_BACKTRACE": "1", "OMP_NUM_THREADS": "1"}
_COMPLETION = ("-p", "Hi the", "-n", "1", "-c", "64", "-t", "1", "-no-cnv", "--no-warmup")


@dataclass(frozen=True)
class Trial:
    slip: str
    runtime: str
    failure: str  # why the runtime made no token; empty if it did
    errors: list[str]  # of gguf-verify --for, that say that it will not run
    doubts: list[str]  # its other errors: the file may load, but is wrong or is not promised
    warnings: list[str]

    @property
    def is_false_pass(self) -> bool:
        return bool(self.failure) and not self.errors and not self.doubts

    @property
    def is_false_alarm(self) -> bool:
        return bool(self.errors) and not self.failure


def judge(slip: str, path: Path, runtime: str, failure: str) -> Trial:
    report = tools.attempt("gguf-verify", path, "--for", runtime, "-t", "1")
    found = [f for f in report.fields["findings"] if f["severity"] == "error"]
    errors = [f["message"] for f in found if f["code"] not in _DOUBTS]
    doubts = [f["message"] for f in found if f["code"] in _DOUBTS]
    return Trial(slip, runtime, failure, errors, doubts, report.messages("warning"))


def _complete(path: Path) -> str:
    """The failure of b9222's own program, which reads more of a file than its library does."""
    program = paths.LLAMA_9222_PREFIX / "bin" / "llama-completion"
    process = subprocess.run(
        [program, "-m", path, *_COMPLETION, "-fit", "off"],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
        env=_ENVIRONMENT,
        timeout=tools.TIMEOUT_SECONDS,
    )
    ending = process.stderr.decode(errors="replace")[-200:]
    return f"llama-completion, status {process.returncode}: {ending}" if process.returncode else ""


class Bench:
    """One long-lived process for each build of llama.cpp, which tries file after file."""

    def __init__(self, processes: dict[str, subprocess.Popen[str]], driver: str) -> None:
        self._processes = processes
        self._completes = driver == "try_libllama"

    def failure(self, runtime: str, path: Path) -> str:
        process = self._processes[runtime]
        assert process.stdin
        assert process.stdout
        print(path, file=process.stdin, flush=True)
        answer: str = process.stdout.readline()
        if not answer:
            raise RuntimeError(f"the driver of {runtime} has ended")
        completes = self._completes and runtime == "llama.cpp@b9222"
        return answer.strip() or (_complete(path) if completes else "")


@contextmanager
def open_bench(driver: str = "try_libllama") -> Iterator[Bench]:
    processes = {
        name: subprocess.Popen(
            [sys.executable, "-B", "-m", f"harness.{driver}", *arguments],
            cwd=paths.PEERS,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=_ENVIRONMENT,
            encoding="utf-8",
        )
        for name, arguments in BUILDS.items()
    }
    try:
        yield Bench(processes, driver)
    finally:
        for process in processes.values():
            process.communicate()


def _try_some(slips: Sequence[Slip], driver: str) -> list[Trial]:
    trials = []
    with tempfile.TemporaryDirectory() as folder, open_bench(driver) as bench:
        for slip in slips:
            path = slip.model.save(Path(folder) / "slip.gguf")
            trials += [judge(slip.name, path, name, bench.failure(name, path)) for name in BUILDS]
    return trials


def try_all(slips: Sequence[Slip], driver: str = "try_libllama") -> list[Trial]:
    shares = [slips[start :: runtimes.THREADS] for start in range(runtimes.THREADS)]
    with ThreadPoolExecutor(runtimes.THREADS) as pool:
        tried = pool.map(_try_some, shares, [driver] * len(shares))
        return [trial for share in tried for trial in share]


def try_in_ollama(slips: Sequence[Slip]) -> list[Trial]:
    """Each slip gets a server of its own, since some files bring the server down."""
    trials = []
    with tempfile.TemporaryDirectory() as folder:
        for slip in slips:
            path = slip.model.save(Path(folder) / "slip.gguf")
            with ollama.serve(Path(folder)) as server:
                trials.append(judge(slip.name, path, "ollama@0.24", server.failure(path)))
    return trials
