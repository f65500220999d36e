"""Talking to a server that a test has started on this machine."""

import json
import socket
import urllib.error
import urllib.request
from typing import Any

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def free_address() -> str:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


def ask(url: str, request: dict[str, Any] | None = None) -> dict[str, Any]:
    """The JSON that it answers with, or its refusal as "error"."""
    body = json.dumps(request).encode() if request else None
    try:
        with _DIRECT.open(url, body, 60) as reply:
            answer: dict[str, Any] = json.load(reply)
    except urllib.error.HTTPError as error:
        return {"error": error.read().decode(errors="replace") or str(error)}
    return answer
