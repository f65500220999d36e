"""Print a Markdown table of error and perplexity by method, folded and plain, on the trained model.

Run it with the Python of the peers' environment, and TERNKIT_BIN set.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness import paths, runtimes, tools
from harness.runtimes import LLAMA_0_9

# Q2_0 is the one low-bit type whose group, 64, fits every matrix of the model, 576 wide.
CONVERSIONS = [
    ("Q8_0", None),
    ("Q4_0", None),
    ("Q2_0", "absmax"),
    ("Q2_0", "best"),
    ("Q2_0", "four-level"),
]
COLUMNS = ["type", "method", "error", "perplexity", "error, folded", "perplexity, folded"]


def measure(type_name: str, options: list[str], tokens: list[int]) -> list[str]:
    """The relative error and the perplexity of one conversion, as cells of the table."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "model.gguf"
        arguments = [type_name, "--no-sync", *options]
        report = tools.run("gguf-quantize", paths.TRAINED_MODEL, output, *arguments)
        perplexity = LLAMA_0_9.perplexity(output, tokens)
    return [f"{report.fields['relative_error']:.2%}", format_perplexity(perplexity)]


def format_perplexity(perplexity: float) -> str:
    return f"{perplexity:.2f}" if perplexity < 1000 else f"{perplexity:,.0f}"


def rows(tokens: list[int]) -> Iterator[list[str]]:
    source = format_perplexity(LLAMA_0_9.perplexity(paths.TRAINED_MODEL, tokens))
    yield ["F16", "", "", source, *measure("F16", ["--fold"], tokens)]
    for type_name, method in CONVERSIONS:
        options = ["--lossy", "--allow-errors", *(["--method", method] if method else [])]
        plain = measure(type_name, options, tokens)
        folded = measure(type_name, [*options, "--fold"], tokens)
        yield [type_name, method or "", *plain, *folded]


def print_row(cells: list[str]) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, default=paths.PASSAGE, help="the text to score")
    text = parser.parse_args().text
    tokens = runtimes.tokenize(paths.TRAINED_MODEL, text.read_text(encoding="utf-8"))
    print(f"{paths.TRAINED_MODEL.name} in {LLAMA_0_9.name}, {len(tokens)} tokens of {text.name}\n")
    print_row(COLUMNS)
    print_row(["---", "---", *["---:"] * 4])
    for row in rows(tokens):
        print_row(row)


if __name__ == "__main__":
    main()
