"""Types by measured cost make a better model than llama-quantize's mix of the same size."""

from pathlib import Path

import pytest

from harness import paths, runtimes, tools
from measure_sizes import predicted_costs
from test_calibration import types_of

SOURCE = paths.TRAINED_MODEL


@pytest.fixture(scope="module")
def sensitivity(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The model writes its own text, so the passage that it is judged on is new to it."""
    path = tmp_path_factory.mktemp("sizes") / "sensitivity.gguf"
    tools.run("gguf-run", "sensitivity", SOURCE, path, "--chunks", "16", "--context", "128")
    return path


def by_llama_quantize(output: Path, sensitivity: Path, *options: str | Path) -> Path:
    arguments = ("--imatrix", sensitivity, *options, SOURCE, output, "Q4_K_M")
    tools.llama("llama-quantize", *arguments, str(runtimes.THREADS))
    return output


def within(size: int, output: Path, sensitivity: Path, *options: str | Path) -> Path:
    limit = ("--max-size", f"{size}B", "--imatrix", sensitivity)
    tools.run("gguf-quantize", SOURCE, output, *limit, *options)
    return output


def test_it_has_under_half_the_divergence(sensitivity, trained_logits, tmp_path):
    theirs = by_llama_quantize(tmp_path / "theirs.gguf", sensitivity)
    size = theirs.stat().st_size
    ours = within(size, tmp_path / "ours.gguf", sensitivity)
    assert 0.99 * size <= ours.stat().st_size <= size
    found, usual = (runtimes.divergence(model, trained_logits) for model in (ours, theirs))
    assert found <= 0.45 * usual


def test_llama_quantize_takes_the_saved_types(sensitivity, tmp_path):
    rules = tmp_path / "types.txt"
    ours = within(110_000_000, tmp_path / "ours.gguf", sensitivity, "--save-types", rules)
    theirs = by_llama_quantize(tmp_path / "theirs.gguf", sensitivity, "--tensor-type-file", rules)
    assert types_of(theirs) == types_of(ours)


def test_the_values_cost_what_is_predicted(trained_logits, tmp_path):
    """Attention adds up their errors over many tokens, which makes most of their cost."""
    sensitivity, text = tmp_path / "passage.gguf", ("--text", paths.PASSAGE, "--context", "128")
    tools.run("gguf-run", "sensitivity", SOURCE, sensitivity, *text)
    costs = predicted_costs(sensitivity, "Q4_0")
    predicted = sum(cost for name, cost in costs.items() if "attn_v" in name)
    options = ("--tensor-type", "attn_v=Q4_0", "--imatrix", str(sensitivity))
    rounded = tools.quantize(SOURCE, tmp_path / "values.gguf", "COPY", *options)
    assert predicted == pytest.approx(runtimes.divergence(rounded, trained_logits), rel=0.3)
