"""Run the command-line tools of ternkit and of llama.cpp 9222."""

import json
import os
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import paths, schemas

TIMEOUT_SECONDS = 600


@dataclass(frozen=True)
class Report:
    """How a ternkit tool ended, and the object that it printed."""

    status: int
    fields: dict[str, Any]

    def messages(self, severity: str) -> list[str]:
        """The sentences of the findings of one severity: "error", "warning" or "note"."""
        findings = self.fields["findings"]
        return [finding["message"] for finding in findings if finding["severity"] == severity]


def attempt(tool: str, *arguments: str | Path) -> Report:
    """Run a ternkit tool with --json. It may fail, but must print its object all the same."""
    process = _execute(paths.ternkit_tool(tool), *arguments, "--json")
    try:
        return Report(process.returncode, schemas.check(tool, json.loads(process.stdout)))
    except json.JSONDecodeError:
        raise RuntimeError(f"no JSON object from {_describe(process)}") from None


def run(tool: str, *arguments: str | Path) -> Report:
    """Run a ternkit tool with --json, and raise unless it succeeds."""
    report = attempt(tool, *arguments)
    if report.status != 0:
        raise RuntimeError(f"{tool} {arguments} exited {report.status}: {report.messages('error')}")
    return report


def quantize(source: Path, output: Path, type_name: str, *options: str) -> Path:
    """Run gguf-quantize, and return `output`."""
    run("gguf-quantize", source, output, type_name, *options, "--no-sync")
    return output


def fold(source: Path, output: Path, *options: str) -> Path:
    """Run gguf-hadamard fold, and return `output`."""
    run("gguf-hadamard", "fold", source, output, *options, "--no-sync")
    return output


def unfold(source: Path, output: Path, *options: str) -> Path:
    """Run gguf-hadamard unfold, and return `output`."""
    run("gguf-hadamard", "unfold", source, output, *options, "--no-sync")
    return output


def follow(fix: str, folder: Path) -> Path:
    """Run a finding's command in a shell, and return its output. Raise unless it succeeds."""
    search = f"{paths.ternkit_tool('').absolute()}:{os.environ['PATH']}"
    process = subprocess.run(
        ["bash", "-c", fix],
        cwd=folder,
        env=os.environ | {"PATH": search},
        capture_output=True,
        check=False,
        timeout=TIMEOUT_SECONDS,
    )
    if process.returncode != 0:
        raise RuntimeError(_describe(process))
    return folder / "out.gguf"


def llama(tool: str, *arguments: str | Path) -> str:
    """Run a tool of llama.cpp 9222 and return its standard output. Raise unless it succeeds."""
    return _llama(tool, *arguments).stdout.decode()


def llama_log(tool: str, *arguments: str | Path) -> str:
    """Like llama(), but return the standard error too."""
    process = _llama(tool, *arguments)
    return (process.stdout + process.stderr).decode(errors="replace")


def _llama(tool: str, *arguments: str | Path) -> subprocess.CompletedProcess[bytes]:
    process = _execute(paths.LLAMA_9222_PREFIX / "bin" / tool, *arguments)
    if process.returncode != 0:
        raise RuntimeError(_describe(process))
    return process


def _execute(*command: str | Path) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(command, capture_output=True, check=False, timeout=TIMEOUT_SECONDS)


def _describe(process: subprocess.CompletedProcess[bytes]) -> str:
    output = (process.stdout + process.stderr).decode(errors="replace")
    return f"{shlex.join(map(str, process.args))}, which exited {process.returncode}:\n{output}"


def refusal(tool: str, *arguments: str | Path) -> str:
    """Run a ternkit tool that must refuse its input. Return the first error's code and message."""
    report = attempt(tool, *arguments)
    errors = [found for found in report.fields["findings"] if found["severity"] == "error"]
    if report.status != 1:
        raise RuntimeError(f"{tool} {arguments} exited {report.status}: {errors}")
    return f"{errors[0]['code']}: {errors[0]['message']}"
