"""One row of a table of rules, and the edits that rows are made of."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import Any

from harness import container, packs
from harness.container import Gguf, Kind

# An edit changes the model in place. One that must break the encoding returns the file's bytes.
Edit = Callable[[Gguf], bytes | None]


@dataclass(frozen=True)
class Refuses:
    """llama.cpp v0.9.0 refuses the file. Its log holds `reason`, which ties a case to its rule."""

    reason: str


class Runs(Enum):
    """llama.cpp v0.9.0 loads the file, and computes..."""

    UNCHANGED = "what it does from the sound file"
    NONSENSE = "something else, without a word"


class Severity(Enum):
    """The gravest finding that gguf-verify must report."""

    ERROR = "exit 1"
    WARNING = "exit 0, with a warning"
    NO_ERROR = "exit 0"


@dataclass(frozen=True)
class Case:
    name: str
    edit: Edit
    runtime: Refuses | Runs
    severity: Severity = Severity.ERROR


@dataclass(frozen=True)
class Table:
    """Cases that all start from the same sound file."""

    name: str
    sound: Callable[[], Gguf]
    cases: list[Case]

    def build(self, case: Case) -> bytes:
        model = self.sound()
        encoded = case.edit(model)
        return model.to_bytes() if encoded is None else encoded


def load_pack(pack: str) -> Gguf:
    return container.load(packs.path(pack))


def legal(name: str, edit: Edit) -> Case:
    """A change that stays within the rules."""
    return Case(name, edit, Runs.UNCHANGED, Severity.NO_ERROR)


# Each table's control: the file as it was.
SOUND = legal("sound", lambda _: None)


def put(key: str, kind: Kind, value: Any) -> Edit:
    return lambda model: model.put(key, kind, value)


def remove(*keys: str) -> Edit:
    def edit(model: Gguf) -> None:
        for key in keys:
            model.keys.remove(model.key(key))

    return edit


def change(key: str, function: Callable[[Any], Any]) -> Edit:
    """Replace a value with a function of it, keeping its type."""
    return lambda model: model.put(key, model.key(key).kind, function(model.key(key).value))


def retype(key: str, kind: Kind) -> Edit:
    """Store the same value as another type."""
    return lambda model: model.put(key, kind, model.key(key).value)


def together(*edits: Edit) -> Edit:
    """Several edits in place, where one change takes more than one key."""

    def edit(model: Gguf) -> None:
        for each in edits:
            each(model)

    return edit
