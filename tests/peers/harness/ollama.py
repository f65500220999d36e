"""A private Ollama server: a loopback port, a home and a model folder of its own."""

import os
import subprocess
import time
import urllib.error
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import loopback, paths, tools

_PROGRAM = paths.OLLAMA_PREFIX / "bin" / "ollama"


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
        return loopback.ask(f"http://{self.address}/api/{route}", request)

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

    def chat(self, name: str, conversation: dict[str, Any], **more: Any) -> dict[str, Any]:
        """Its answer to a conversation in transformers' form."""
        names = {"reasoning": "thinking", "name": "tool_name"}
        messages = [{names.get(k, k): v for k, v in m.items()} for m in conversation["messages"]]
        options = {"num_ctx": 16384, "num_thread": 1, "temperature": 0, "num_predict": 200}
        request = {"model": name, "messages": messages, "stream": False, "options": options}
        request |= {
            "tools": conversation.get("tools"),
            "think": conversation.get("enable_thinking"),
        }
        return self.ask("chat", request | more)

    def prompt(self, name: str, conversation: dict[str, Any]) -> str:
        """What it renders, or its error."""
        reply = self.chat(name, conversation, _debug_render_only=True)
        return str(reply.get("error") or reply["_debug_info"]["rendered_template"])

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
    server = Ollama(folder, loopback.free_address())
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
