"""Print how much of the default tolerance of gguf-verify --against sound files use.

Run it with the Python of the peers' environment, and TERNKIT_BIN set.
"""

import argparse
import tempfile
from pathlib import Path

from harness import paths, runtimes, tools

TYPES = ["Q8_0", "Q6_K", "Q5_K_M", "Q4_K_M", "Q4_0", "IQ4_XS", "Q3_K_M", "Q2_K"]
CALIBRATED = ["Q8_0", "Q4_0", "Q4_K_M", "Q2_K"]


def shares(model: Path, reference: Path) -> str:
    """The largest share of a tensor's limit and of a row's, and whether the file passed.

    The rows of a calibrated file are not held to theirs.
    """
    report = tools.attempt("gguf-verify", model, "--against", reference)
    tensors = report.fields["against"]["tensors"]
    whole = max(t["relative_error"] / t["tolerance"] for t in tensors)
    row = max(t["worst_row_error"] / min(2 * t["tolerance"], 0.9) for t in tensors)
    return f"{whole:.2f}, {row:.2f}{'' if report.status == 0 else ' FAILED'}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="to calibrate on")
    parser.add_argument("--model", type=Path, default=paths.TRAINED_MODEL)
    given = parser.parse_args()
    model, threads = given.model, str(runtimes.THREADS)
    with tempfile.TemporaryDirectory() as folder:
        made, imatrix = Path(folder, "made.gguf"), Path(folder, "imatrix.gguf")
        tools.run("gguf-run", "imatrix", model, imatrix, "--text", given.text, "--chunks", "8")
        print("| type | ternkit | llama-quantize | with an imatrix | calibrated |")
        for name in TYPES:
            cells = [name, shares(tools.quantize(model, made, name, "-f"), model)]
            for options in ([], ["--imatrix", str(imatrix)]):
                tools.llama("llama-quantize", *options, model, made, name, threads)
                cells.append(shares(made, model))
            if name in CALIBRATED:
                tools.quantize(model, made, name, "-f", "--calibrate", given.text, "--chunks", "8")
                cells.append(shares(made, model))
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
