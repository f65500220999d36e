"""gguf-verify --run cuts a text into the tokens that llama-tokenize gives it."""

import collections
import itertools
import json
import random
from pathlib import Path

import pytest

from harness import container, packs, paths, tools
from harness.container import F32, I32, STRING, U32

RULES = [
    *["gpt-2", "smollm", "refact", "qwen2", "deepseek-r1-qwen", "qwen35"],
    *["llama-bpe", "falcon3", "lfm2", "gpt-4o", "tekken"],
]
WORDS = (
    "the The THE camelCase HTTPServer don't I'M we'LL they're 'tis 7 2024 1234567 3.14 "
    "naïve cafe\u0301 ÉCOLE straße Привет 日本語 हिन्दी مرحبا ½ ٣٤ 😀 — “q” … a/b ?!/ <s>"
)
PARTS = [
    *WORDS.split(),
    *["<|im_start|>", "<|im_", " ", " ", " ", "  ", "    ", "\t", "\n", "\n\n", " \n ", ".\n"],
    *["\u00a0", "\u3000", "\u2028", "\u00ad"],
]
NORMAL, CONTROL, USER_DEFINED, BYTE = 1, 3, 4, 6
WIDTH = 256


def texts() -> list[str]:
    """Prose, then awkward fragments in seeded orders."""
    jumbles = ["".join(random.Random(seed).choices(PARTS, k=160)) for seed in range(3)]
    return [paths.PASSAGE.read_text(encoding="utf-8"), *jumbles]


def tiny_model(keys: list[container.Key], path: Path) -> Path:
    """The tiny llama with another vocabulary, and an embedding of zeros to match."""
    model = container.load(packs.path("llama-TQ2_0"))
    model.keys = [key for key in model.keys if not key.name.startswith("tokenizer.")] + keys
    model.put("llama.context_length", U32, 4096)
    model.tensors.remove(model.tensor("output.weight"))
    embedding, rows = (
        model.tensor("token_embd.weight"),
        len(model.key("tokenizer.ggml.tokens").value),
    )
    embedding.data = bytes(len(embedding.data) // embedding.dims[1] * rows)
    embedding.dims = [WIDTH, rows]
    return model.save(path)


def spell(text: str) -> str:
    """As byte-level BPE does: each byte is a visible character."""
    hidden = [*range(33), *range(127, 161), 173]
    return "".join(chr(256 + hidden.index(b) if b in hidden else b) for b in text.encode())


def byte_pairs(rule: str) -> list[container.Key]:
    """Merges for every pair of bytes in the texts, so that any cut between words shows."""
    spelt = spell("".join(texts()))
    counts = collections.Counter(itertools.pairwise(spelt))
    pairs = [pair for pair, _ in counts.most_common()]
    tokens = [*sorted(set(spelt)), *map("".join, pairs), "Ġthe", "<s>", "<|im_start|>", "<|im_"]
    types = [NORMAL] * (len(tokens) - 3) + [CONTROL, CONTROL, USER_DEFINED]
    return [
        container.Key("tokenizer.ggml.model", STRING, "gpt2"),
        container.Key("tokenizer.ggml.pre", STRING, rule),
        container.Key("tokenizer.ggml.tokens", [STRING], tokens),
        container.Key("tokenizer.ggml.token_type", [I32], types),
        container.Key("tokenizer.ggml.merges", [STRING], list(map(" ".join, pairs))),
    ]


def sentence_pieces() -> list[container.Key]:
    """The common runs of up to five characters, scored by count, with many ties."""
    text = "".join(texts()).replace(" ", "▁")
    runs = collections.Counter(text[i : i + n] for n in range(1, 6) for i in range(len(text) - n))
    pieces = {run: count for run, count in runs.items() if count > 3 and "<" not in run}
    fixed = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    types = [2, CONTROL, CONTROL] + [BYTE] * 256 + [NORMAL] * len(pieces)
    return [
        container.Key("tokenizer.ggml.model", STRING, "llama"),
        container.Key("tokenizer.ggml.tokens", [STRING], [*fixed, *pieces]),
        container.Key("tokenizer.ggml.token_type", [I32], types),
        container.Key("tokenizer.ggml.scores", [F32], [0] * len(fixed) + list(pieces.values())),
    ]


def assert_same_tokens(model: Path, text: str, folder: Path) -> None:
    file = folder / "text.txt"
    file.write_text(text, encoding="utf-8")
    options = ("--ids", "--no-escape", "--log-disable")
    expected = json.loads(tools.llama("llama-tokenize", "-m", model, "-f", file, *options))
    assert tools.run("gguf-run", "trace", model, f"--prompt={text}").fields["tokens"] == expected


@pytest.mark.parametrize("rule", RULES)
def test_byte_pairs(rule: str, tmp_path: Path) -> None:
    model = tiny_model(byte_pairs(rule), tmp_path / "model.gguf")
    for text in texts():
        assert_same_tokens(model, text, tmp_path)


def test_sentence_pieces(tmp_path: Path) -> None:
    model = tiny_model(sentence_pieces(), tmp_path / "model.gguf")
    for text in texts():
        assert_same_tokens(model, text, tmp_path)


def test_markers_strip_spaces_in_a_model_named_as_phi3(tmp_path: Path) -> None:
    model = container.load(tiny_model(sentence_pieces(), tmp_path / "model.gguf"))
    model.put("general.name", STRING, "My PHI-3 tune")
    model.key("tokenizer.ggml.tokens").value[-2:] = ["<|endoftext|>", "<|user|>"]
    model.key("tokenizer.ggml.token_type").value[-2:] = [CONTROL, CONTROL]
    text = "a <|user|> \n the<s> the</s>  the<|endoftext|> the<|user|>"
    assert_same_tokens(model.save(tmp_path / "named.gguf"), text, tmp_path)


def test_trained_vocabulary(tmp_path: Path) -> None:
    keys = container.load(paths.TRAINED_MODEL).keys
    model = tiny_model(
        [k for k in keys if k.name.startswith("tokenizer.")], tmp_path / "model.gguf"
    )
    for text in texts():
        assert_same_tokens(model, text, tmp_path)
