"""Where the peers, the test packs and the ternkit tools are."""

import os
from pathlib import Path


def _cache() -> Path:
    """The folder that install.sh fills, found by the same rule."""
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("TERNKIT_CACHE") or base / "ternkit").absolute()


PEERS = Path(__file__).resolve().parents[1]
PACKS = PEERS.parent / "packs"
SCHEMAS = PEERS.parents[1] / "schemas"
PASSAGE = PEERS / "passage.txt"

CACHE = _cache()
NODE_PROJECT = CACHE / "node"
GGML_LIBRARIES = CACHE / "ggml" / "lib"
LIBLLAMA_0_9 = GGML_LIBRARIES / "libllama.v0.9.0.so"
LLAMA_9222_PREFIX = CACHE / "llama"
OLLAMA_PREFIX = CACHE / "ollama"
POWERSHELL = CACHE / "powershell" / "bin" / "pwsh"
CONVERTERS = CACHE / "ggml" / "converter"
CHAT_TEMPLATES = CACHE / "ggml" / "templates"
TRAINED_CHECKPOINT = CACHE / "models" / "smollm2"
TRAINED_MODEL = CACHE / "models" / "smollm2-F16.gguf"
PUBLISHED_PACKS = CACHE / "models" / "published"


def ternkit_tool(name: str) -> Path:
    """The built tool, in the folder that TERNKIT_BIN names."""
    folder = os.environ.get("TERNKIT_BIN")
    if not folder:
        raise RuntimeError("set TERNKIT_BIN to the folder of the built tools, or use ./dev peers")
    return Path(folder) / name
