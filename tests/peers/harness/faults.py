"""Ways to ruin the rotation of the folded trained model, leaving its weights as they are."""

import random
from collections.abc import Callable
from pathlib import Path

from harness import container

Edit = Callable[[container.Gguf], None]
_PREFIX = "prism.hadamard."


def apply(edit: Edit, source: Path, output: Path) -> Path:
    model = container.load(source)
    edit(model)
    return model.save(output)


def _remove(*starts: str) -> Edit:
    def edit(model: container.Gguf) -> None:
        prefixes = tuple(_PREFIX + start for start in starts)
        model.keys = [key for key in model.keys if not key.name.startswith(prefixes)]

    return edit


def _shuffle_signs(model: container.Gguf) -> None:
    random.Random(1).shuffle(model.key(_PREFIX + "sign_values").value)


def _ignore_signs(model: container.Gguf) -> None:
    model.key(_PREFIX + "sign_mode").value = "identity"


def _halve_block(model: container.Gguf) -> None:
    model.key(_PREFIX + "block_size").value //= 2


def _unlist_embedding(model: container.Gguf) -> None:
    _remove("inverse_weight_names", "tied_output")(model)
    model.key(_PREFIX + "version").value = 1


def _unlist(name: str) -> Edit:
    return lambda model: model.key(_PREFIX + "weight_names").value.remove(name + ".weight")


WHOLE_MODEL = {
    "keys stripped": _remove(""),
    "wrong signs": _shuffle_signs,
    "wrong block": _halve_block,
    "embedding left off": _unlist_embedding,
    "version lost": _remove("version"),
    "signs ignored": _ignore_signs,
}
ONE_TENSOR = {
    f"{name} left off": _unlist(name)
    for name in ("blk.0.ffn_down", "blk.10.attn_q", "blk.15.ffn_up", "blk.29.ffn_down")
}
ALL = WHOLE_MODEL | ONE_TENSOR

# The faults that show in the header, and do enough harm for gguf-verify to try a repair.
REPAIRABLE = ["embedding left off", "version lost", "signs ignored", "blk.0.ffn_down left off"]
