"""llama-server of b9222, on a loopback port of its own."""

import subprocess
import time
import urllib.error
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import loopback, paths


class StartError(Exception):
    """It gave up as it started. The message has its exit status and the end of its log,
    whose last lines it may not have waited to write."""


@dataclass(frozen=True)
class Server:
    address: str

    def ask(self, route: str, request: dict[str, Any] | None = None) -> dict[str, Any]:
        return loopback.ask(f"http://{self.address}/{route}", request)


def _is_ready(server: Server) -> bool:
    try:
        return server.ask("health").get("status") == "ok"
    except (urllib.error.URLError, ConnectionError):
        return False


@contextmanager
def serve(model: Path, *options: str | Path) -> Iterator[Server]:
    server, log = Server(loopback.free_address()), model.with_suffix(".log")
    host, port = server.address.split(":")
    program = paths.LLAMA_9222_PREFIX / "bin" / "llama-server"
    command: list[str | Path] = [program, "-m", model, "--host", host]
    command += ["--port", port, "-t", "1", "-c", "2048", "-fit", "off", "--no-warmup", *options]
    with log.open("wb") as file, subprocess.Popen(command, stdout=file, stderr=file) as process:
        try:
            while not _is_ready(server):
                if process.poll() is not None:
                    end = log.read_text(errors="replace")[-500:]
                    raise StartError(f"status {process.returncode}: {end}")
                time.sleep(0.02)
            yield server
        finally:
            process.kill()
