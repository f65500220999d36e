"""The tiny test packs, and the log-probabilities that their models are known to give."""

import json
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from harness import paths

# How far a log-probability may be from the recorded one. A wrong rotation is off by 3 or more.
FLOAT_TOLERANCE = 0.005
INT8_TOLERANCE = 0.08  # a runtime rounds the activations of quantized weights to 8 bits

# Even one misread matrix moves some log-probability by more than this.
NONSENSE_DISTANCE = 1.0

_RECORDED = json.loads((paths.PACKS / "logprobs.json").read_text(encoding="utf-8"))
PROMPT: list[int] = _RECORDED["prompt"]


def path(pack: str) -> Path:
    """The file of a pack, such as "qwen35-PQ2_0"."""
    return paths.PACKS / f"{pack}.gguf"


def logprobs(pack: str) -> NDArray[np.float64]:
    """What the pack's model gives in F32 for the token after PROMPT, by token id."""
    model = pack.rsplit("-", 1)[0].removesuffix("-unfolded")
    return np.array(_RECORDED[model])
