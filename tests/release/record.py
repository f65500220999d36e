"""Record what an installed release offers, for tests/test_release.c to hold later ones to."""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
Node = dict[str, Any]


def output_of(*command: str | Path, stdin: str = "") -> str:
    return subprocess.run(command, input=stdin, text=True, capture_output=True, check=True).stdout


def declarations(source: str, include: Path) -> list[Node]:
    dump = ["-fsyntax-only", "-Xclang", "-ast-dump=json"]
    tree = json.loads(output_of("clang", *dump, "-I", include, "-xc", "-", stdin=source))
    return [node for node in tree["inner"] if not node.get("isImplicit")]


def facts_of(node: Node) -> Iterator[tuple[str, ...]]:
    name, parts = node.get("name", ""), node.get("inner", [])
    if node["kind"] == "EnumDecl":
        yield from (("constant", part["name"]) for part in parts if "name" in part)
    elif not name.startswith("tk_"):
        return
    elif node["kind"] in ("FunctionDecl", "VarDecl"):
        kind = "inline" if node.get("inline") else "symbol"
        yield kind, name, re.sub(r"\[\d+\]$", "[]", node["type"]["qualType"])
    elif node["kind"] == "TypedefDecl":
        yield "type", name
    elif node["kind"] == "RecordDecl" and node.get("completeDefinition"):
        yield "size", name
        for part in parts:
            if part["kind"] == "FieldDecl":
                yield "field", name, part["name"], part["type"]["qualType"]


def header_facts(header: Path, include: Path) -> list[tuple[str, ...]]:
    """What the header declares itself, and not through those that it includes."""
    text = header.read_text()
    others = "".join(re.findall(r"^#include .*\n", text, re.MULTILINE))
    inherited = {fact for node in declarations(others, include) for fact in facts_of(node)}
    facts = [fact for node in declarations(text, include) for fact in facts_of(node)]
    facts += [("macro", name) for name in re.findall(r"#define (TK_\w+)(?<!_H)\b", text)]
    return [fact for fact in dict.fromkeys(facts) if fact not in inherited]


def number_in_c(fact: tuple[str, ...]) -> str:
    """The expression whose value is part of the fact. A count may grow, so it has none."""
    if fact[0] == "field":
        return f"offsetof({fact[1]}, {fact[2]})"
    if fact[0] == "size":
        return f"sizeof({fact[1]})"
    return fact[1] if fact[0] == "constant" and not fact[1].endswith("_COUNT") else ""


def evaluate(expressions: list[str], include: Path) -> dict[str, str]:
    body = "".join(f'printf("%lld\\n", (long long)({e}));' for e in expressions)
    source = f"#include <ternkit/ternkit.h>\n#include <stdio.h>\nint main(void) {{{body}}}"
    with tempfile.TemporaryDirectory() as folder:
        output_of("cc", "-I", include, "-xc", "-", "-o", f"{folder}/a", stdin=source)
        return dict(zip(expressions, output_of(f"{folder}/a").split(), strict=True))


def api(prefix: Path) -> Iterator[str]:
    include = prefix / "include"
    facts: list[tuple[str, ...]] = []
    for header in sorted(include.rglob("*.h")):
        facts += [("header", str(header.relative_to(include))), *header_facts(header, include)]
    numbers = evaluate([e for e in map(number_in_c, facts) if e], include)
    library = next(prefix.rglob("libternkit.so"))
    yield "soname\t" + re.findall(r"\[(libternkit\S+)\]", output_of("readelf", "-d", library))[0]
    for fact in facts:
        yield "\t".join([*fact, numbers.get(number_in_c(fact), "")]).rstrip()


def flags(prefix: Path) -> Iterator[str]:
    for tool in sorted((prefix / "bin").iterdir()):
        for line in output_of(tool, "--help").splitlines():
            if option := re.match(r"  ((?:-., )?--[a-z0-9-]+)", line):
                yield f"{tool.name}\t{option[1]}"


def codes(prefix: Path) -> Iterator[str]:
    page = next(prefix.rglob("findings.md")).read_text()
    for cell in re.findall(r"^\|([^|]*)\| (?:error|warning|note)", page, re.MULTILINE):
        yield from re.findall(r"`(\w+\.\w+)`", cell)


def paths(value: object, path: str) -> Iterator[str]:
    if isinstance(value, dict):
        for key, member in value.items():
            yield f"{path}/{key}"
            yield from paths(member, f"{path}/{key}")
    elif isinstance(value, list):
        for item in value:
            yield from paths(item, path)


def members(prefix: Path) -> Iterator[str]:
    """Runs each command that the record has, and lists its exit code and its members anew."""
    commands = re.findall(r"^\$\t\d\t(.*)", (HERE / "json.txt").read_text(), re.MULTILINE)
    environment = os.environ | {"PATH": f"{prefix / 'bin'}:{os.environ['PATH']}"}
    seen: set[str] = set()  # Findings are alike in every tool, and some depend on a timing.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "packs").symlink_to(HERE.parent / "packs")
        for command in commands:
            result = subprocess.run(
                ["bash", "-c", command], cwd=folder, env=environment, capture_output=True
            )
            yield f"$\t{result.returncode}\t{command}"
            found = [
                p for p in dict.fromkeys(paths(json.loads(result.stdout), "")) if p not in seen
            ]
            seen |= {path for path in found if path.startswith("/findings/")}
            yield from found


def main() -> None:
    prefix = Path(sys.argv[1]).resolve()
    for name, lines in ("api", api), ("flags", flags), ("codes", codes), ("json", members):
        (HERE / f"{name}.txt").write_text("".join(f"{line}\n" for line in lines(prefix)))


if __name__ == "__main__":
    main()
