"""The published chat templates, each with one small fault or one unusual construct."""

import re
from collections.abc import Callable
from random import Random

from harness import models, paths
from harness.slips import Slip

# Put after a value.
_SUFFIXES = [
    *["|wordwrap", "|center", "|striptags", "|groupby(0)", "|truncate", "|urlencode", "|count"],
    *["|first", "|list", "|reverse", "|trim", "|upper", "|title", "|length", "|string", "|int"],
    *["|safe", "|tojson(sort_keys=true)", "|default", "|nofilter", ".zfill(3)"],
    *[".partition('a')", ".format(1)", ".splitlines()", ".strip()", ".nomethod()", "[0]"],
    *["[::-1]"],
]
# Put into a tag of their own.
_EXPRESSIONS = [
    *["7 // 2", "2 ** 3", "'%s' % 'a'", "cycler(1).next()", "dict(a=1)", "','.join(['a'])"],
    *["1 < 2 < 3", "1e3", "'\\u00e9'", "(1,)", "-messages|length", "1 is divisibleby 1"],
    *["'a' < 'b'", "[1, 2]|max", "[1] * 2", "'a'.startswith(('a', 'b'))", "missing.member"],
    *["raise_exception('no')", "1 + 'a'", "true + 1", "messages|map('string')|list"],
    *["messages|selectattr('role')|list", "messages|unique|list"],
]


def published() -> dict[str, str]:
    files = sorted(paths.CHAT_TEMPLATES.glob("*.jinja"))
    return {file.stem: file.read_text(encoding="utf-8") for file in files}


def _slip(text: str, random: Random) -> tuple[str, str]:
    def change(pattern: str, into: str) -> tuple[str, str]:
        found = random.choice(list(re.finditer(pattern, text, re.DOTALL)))
        new = into.replace("&", found[0])
        return f"{found[0][:30]!r} at {found.start()} to {new[:50]!r}", (
            text[: found.start()] + new + text[found.end() :]
        )

    variable = r"\b(messages?|content|role|tools?|add_generation_prompt|loop)\b"
    changes: list[Callable[[], tuple[str, str]]] = [
        lambda: change(r"\{%.*?%\}", ""),
        lambda: change(r"[{}%()\[\]'|,]", random.choice(["", "&&"])),
        lambda: change(variable, "&x"),
        lambda: change(variable, "&" + random.choice(_SUFFIXES)),
        lambda: change(r"content['\"]\]|\.content|\}\}", "&" + random.choice(_SUFFIXES)),
        lambda: change(r"^|%\}", "&{{ " + random.choice(_EXPRESSIONS) + " }}"),
    ]
    return random.choice(changes)()


def sample(count: int, seed: int = 0) -> list[Slip]:
    random, slips = Random(seed), []
    for name, text in random.choices(list(published().items()), k=count):
        what, slipped = _slip(text, random)
        slips.append(Slip(f"{name}: {what}", models.with_template("llama", slipped)))
    return slips
