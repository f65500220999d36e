"""Print a Markdown table of what gguf-verify --run finds in sound, lossy and ruined files.

Run it with the Python of the peers' environment, and TERNKIT_BIN set.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness import faults, paths, tools
from measure_quality import format_perplexity, print_row

SOURCE = paths.TRAINED_MODEL
COLUMNS = ["file", "verdict", "bits per byte", "perplexity", "KL", "top-1"]
CONVERSIONS = {
    "Q8_0": ["Q8_0"],
    "Q4_0": ["Q4_0"],
    "Q2_0, folded, four levels": ["Q2_0", "--fold", "--method", "four-level"],
    "Q2_0, absmax": ["Q2_0", "--method", "absmax"],
}


def files(folder: Path) -> Iterator[tuple[str, Path]]:
    """Yield each case's name and file. A file lasts only until the next is yielded."""
    output = folder / "model.gguf"
    folded = tools.fold(SOURCE, folder / "folded.gguf")
    yield "F16", SOURCE
    yield "F16, folded", folded
    tools.llama("llama-quantize", SOURCE, output, "Q2_K")
    yield "Q2_K from llama-quantize", output
    for name, arguments in CONVERSIONS.items():
        yield name, tools.quantize(SOURCE, output, *arguments, "--lossy", "--allow-errors", "-f")
    for name, edit in (faults.ONE_TENSOR | faults.WHOLE_MODEL).items():
        yield name, faults.apply(edit, folded, output)


def main() -> None:
    print_row(COLUMNS)
    print_row(["---", "---", *["---:"] * 4])
    with tempfile.TemporaryDirectory() as folder:
        for name, path in files(Path(folder)):
            found = tools.attempt("gguf-verify", path, "--run", "--against", SOURCE).fields
            figures = [
                f"{found['bits_per_byte']:.2f}",
                format_perplexity(found["perplexity"]),
                f"{found['kl_divergence']:.4f}",
                f"{found['top1_agreement']:.0%}",
            ]
            print_row([name, found["verdict"], *figures])


if __name__ == "__main__":
    main()
