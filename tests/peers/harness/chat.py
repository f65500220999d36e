"""Render one template with gguf-run and with transformers, and say how the two compare."""

import json
import subprocess
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from transformers import PreTrainedTokenizerFast

from harness import container, paths
from harness.container import STRING, U32, Key

SPECIAL_TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}


@dataclass(frozen=True)
class Rendering:
    """A prompt, or else why there is none."""

    text: str | None
    error: str = ""


def ours(template: str, conversation: dict[str, Any], folder: Path) -> Rendering:
    keys = [
        Key("general.architecture", STRING, "llama"),
        Key("tokenizer.chat_template", STRING, template),
        Key("tokenizer.ggml.tokens", [STRING], list(SPECIAL_TOKENS.values())),
        Key("tokenizer.ggml.bos_token_id", U32, 0),
        Key("tokenizer.ggml.eos_token_id", U32, 1),
    ]
    model = container.Gguf(keys, []).save(folder / "template.gguf")
    process = subprocess.run(
        [paths.ternkit_tool("gguf-run"), "prompt", model, "--messages", "-"],
        input=json.dumps(conversation).encode(),
        capture_output=True,
        check=False,
        timeout=60,
    )
    if process.returncode not in (0, 1):
        raise RuntimeError(f"exit {process.returncode} on {template!r}: {process.stderr!r}")
    return Rendering(
        None if process.returncode else process.stdout.decode(), process.stderr.decode()
    )


class Transformers:
    def __init__(self, special_tokens: dict[str, str] = SPECIAL_TOKENS) -> None:
        file = str(paths.TRAINED_CHECKPOINT / "tokenizer.json")
        self.tokenizer = PreTrainedTokenizerFast(tokenizer_file=file, **special_tokens)

    def render(self, template: str, conversation: dict[str, Any]) -> Rendering:
        variables = {"add_generation_prompt": True} | json.loads(json.dumps(conversation))
        messages = variables.pop("messages")
        try:
            with warnings.catch_warnings(action="ignore"):
                text = self.tokenizer.apply_chat_template(
                    messages, chat_template=template, tokenize=False, **variables
                )
        except Exception as error:  # a template may raise anything
            return Rendering(None, f"{type(error).__name__}: {error}")
        return Rendering(text)


def outcome(mine: Rendering, theirs: Rendering) -> str:
    """One of "equal", "both fail", "refused" by name, "fails" alone, and "DIFFERS" in silence."""
    if mine.text is not None:
        return "equal" if mine.text == theirs.text else "DIFFERS"
    if theirs.text is None:
        return "both fail"
    return "refused" if "[template.unsupported]" in mine.error else "fails"
