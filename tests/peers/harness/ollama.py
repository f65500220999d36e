"""A private Ollama server: a loopback port, a home and a model folder of its own."""

import json
import os
import socket
import subprocess
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import paths, tools

_PROGRAM = paths.OLLAMA_PREFIX / "bin" / "ollama"
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass(frozen=True)
class Ollama:
    folder: Path
    address: str

    @property
    def environment(self) -> dict[str, str]:
        return os.environ | {
            "HOME": str(self.folder),
            "OLLAMA_HOST": self.address,
            "OLLAMA_MODELS": str(self.folder / "models"),
            "OLLAMA_NO_CLOUD": "1",
            "OLLAMA_LOAD_TIMEOUT": "20s",
            "GGML_NO_BACKTRACE": "1",
        }

    def ask(self, route: str, request: dict[str, Any] | None = None) -> dict[str, Any]:
        body = json.dumps(request).encode() if request else None
        try:
            with _DIRECT.open(f"http://{self.address}/api/{route}", body, 60) as reply:
                answer: dict[str, Any] = json.load(reply)
        except urllib.error.HTTPError as error:
            return {"error": error.read().decode(errors="replace") or str(error)}
        return answer

    def failure(self, model: Path) -> str:
        """Why Ollama does not import the file and make a token from it; empty if it does."""
        recipe = self.folder / "Modelfile"
        recipe.write_text(f"FROM {model.absolute()}\n")
        creation = subprocess.run(
            [_PROGRAM, "create", "trial", "-f", recipe],
            env=self.environment,
            capture_output=True,
            check=False,
            timeout=tools.TIMEOUT_SECONDS,
        )
        if creation.returncode != 0:
            return creation.stderr.decode(errors="replace")[-200:]
        try:
            return str(self.generate("trial", "Hi the", 1).get("error", ""))
        except OSError as error:
            return f"the server gave no answer: {error}"

    def generate(self, name: str, prompt: str, tokens: int) -> dict[str, Any]:
        """Its answer, with the likeliest token at each step."""
        options = {"num_predict": tokens, "num_ctx": 64, "num_thread": 1, "temperature": 0}
        request = {"model": name, "prompt": prompt, "raw": True, "stream": False}
        request["logprobs"] = True  # so that NaN fails; on some CPUs it makes a token otherwise
        return self.ask("generate", request | {"keep_alive": 0, "options": options})

    def follow(self, command: str) -> None:
        """Run a shell command that calls `ollama`."""
        search = f"{_PROGRAM.parent}:{os.environ['PATH']}"
        subprocess.run(
            ["bash", "-c", command],
            env=self.environment | {"PATH": search},
            capture_output=True,
            check=True,
            timeout=tools.TIMEOUT_SECONDS,
        )


def _free_address() -> str:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


def _wait_for(server: Ollama, process: subprocess.Popen[bytes]) -> None:
    while process.poll() is None:
        try:
            server.ask("version")
        except urllib.error.URLError:
            time.sleep(0.05)
        else:
            return
    raise RuntimeError((server.folder / "log").read_text())


@contextmanager
def serve(folder: Path) -> Iterator[Ollama]:
    server = Ollama(folder, _free_address())
    with (
        (folder / "log").open("wb") as log,
        subprocess.Popen(
            [_PROGRAM, "serve"], env=server.environment, stdout=log, stderr=log
        ) as process,
    ):
        try:
            _wait_for(server, process)
            yield server
        finally:
            process.terminate()
