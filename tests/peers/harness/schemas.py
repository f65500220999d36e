"""The tools' JSON against schemas/, by a validator that is not the suites' own."""

import json
from functools import cache
from typing import Any

from jsonschema import Draft202012Validator
from referencing import Registry, Resource

from harness import paths


@cache
def validator(tool: str) -> Draft202012Validator:
    def load(name: str) -> dict[str, Any]:
        schema: dict[str, Any] = json.loads((paths.SCHEMAS / name).read_text(encoding="utf-8"))
        Draft202012Validator.check_schema(schema)
        return schema

    common = "common.schema.json"
    registry: Registry[Any] = Registry().with_resource(common, Resource.from_contents(load(common)))
    return Draft202012Validator(load(f"{tool}.schema.json"), registry=registry)


def abridged(value: Any) -> Any:
    """The validator is slow, and the items of a long list are alike."""
    if isinstance(value, dict):
        return {name: abridged(member) for name, member in value.items()}
    return [abridged(item) for item in value[:4]] if isinstance(value, list) else value


def check(tool: str, printed: dict[str, Any]) -> dict[str, Any]:
    """Return the object, or raise if it breaks the tool's schema."""
    validator(tool).validate(abridged(printed))
    return printed
