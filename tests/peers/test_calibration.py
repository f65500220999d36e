"""--calibrate makes a better model than the plain fit, as llama-perplexity judges it."""

import json
from pathlib import Path

from harness import container, paths, runtimes, tools

# To save time, only the first five of the thirty layers are quantized.
LATER_LAYERS = r"blk\.([5-9]|[12][0-9])\."
TYPES = ("--pure", "--token-embedding-type", "f16", "--tensor-type", f"{LATER_LAYERS}=f16")
# The model writes its own text, so the passage that it is judged on is new to it.
CALIBRATION = ("--calibrate", "self", "--chunks", "26", "--context", "64")


def types_of(path: Path) -> dict[str, int]:
    return {tensor.name: tensor.type_id for tensor in container.load(path).tensors}


def test_calibration_lowers_the_divergence(trained_logits: Path, tmp_path: Path) -> None:
    source = paths.TRAINED_MODEL
    plain = tools.quantize(source, tmp_path / "plain.gguf", "Q4_0", *TYPES)
    calibrated = tools.quantize(source, tmp_path / "calibrated.gguf", "Q4_0", *TYPES, *CALIBRATION)
    assert types_of(calibrated) == types_of(plain)
    before, after = (runtimes.divergence(model, trained_logits) for model in (plain, calibrated))
    assert after < 0.7 * before


def test_some_of_its_own_plain_text_is_wrapped(tmp_path: Path) -> None:
    saved = tmp_path / "own.jsonl"
    shape = ("--chunks", "32", "--context", "128")
    tools.run("gguf-run", "generate", paths.TRAINED_MODEL, "--save-text", saved, *shape)
    records = map(json.loads, saved.read_text(encoding="utf-8").splitlines())
    texts = [record["text"] for record in records if record["kind"] == "plain text"]
    # A line breaks between words, so a long word may pass the margin of 80.
    wrapped = [text for text in texts if max(map(len, text.splitlines())) < 100]
    assert len(texts) / 5 <= len(wrapped) < len(texts)
