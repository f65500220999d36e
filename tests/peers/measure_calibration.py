"""Print a Markdown table of what calibration gains, as llama-perplexity scores it.

Run it with the Python of the peers' environment, and TERNKIT_BIN set. All cases take half an hour
for the trained model.
"""

import argparse
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness import paths, runtimes, tools

THREADS = str(runtimes.THREADS)
EMBEDDING = ["--token-embedding-type", "f16"]
TERNARY = "Q2_0 --lossy --fold --allow-errors"
# Of the trained model's matrices, only this one has rows of whole 256s.
DOWN = "Q8_0 --tensor-type ffn_down="
ONLY_DOWN = "Q8_0 --tensor-type attn_[qkvo]|ffn_gate|ffn_up=f16 --tensor-type ffn_down="


@dataclass(frozen=True)
class Case:
    """`fit` is "plain", "text", "self", or "imatrix" for llama-quantize's on the same text."""

    options: str
    fit: str
    chunks: int = 32


CASES = {
    "ternary-plain": Case(TERNARY, "plain"),
    "ternary-32": Case(TERNARY, "text"),
    "ternary-128": Case(TERNARY, "text", 128),
    "ternary-self": Case(TERNARY, "self"),
    "four-level": Case(f"{TERNARY} --method four-level", "text"),
    "Q4_0-imatrix": Case("Q4_0 --pure", "imatrix"),
    "Q4_0": Case("Q4_0 --pure", "text", 8),
    "Q4_0-self": Case("Q4_0 --pure", "self"),
    "Q4_K-imatrix": Case(f"{DOWN}Q4_K", "imatrix"),
    "Q4_K": Case(f"{DOWN}Q4_K", "text"),
    "Q3_K-imatrix": Case(f"{DOWN}Q3_K", "imatrix"),
    "Q3_K": Case(f"{DOWN}Q3_K", "text"),
    "Q4_K-128-imatrix": Case(f"{ONLY_DOWN}Q4_K", "imatrix", 128),
    "Q4_K-128": Case(f"{ONLY_DOWN}Q4_K", "text", 128),
    "Q3_K-128-imatrix": Case(f"{ONLY_DOWN}Q3_K", "imatrix", 128),
    "Q3_K-128": Case(f"{ONLY_DOWN}Q3_K", "text", 128),
}


def on_chunks(model: Path, text: Path, chunks: int) -> list[str | Path]:
    return ["-m", model, "-f", text, "-c", "512", "--chunks", str(chunks), "-t", THREADS]


def quantize(case: Case, model: Path, text: Path, output: Path) -> None:
    type_name, *options = [*case.options.split(), *EMBEDDING]
    if case.fit == "imatrix":
        imatrix = output.with_name(f"imatrix-{case.chunks}.gguf")
        if not imatrix.exists():
            tools.llama("llama-imatrix", *on_chunks(model, text, case.chunks), "-o", imatrix)
        options += ["--imatrix", str(imatrix)]
        tools.llama("llama-quantize", *options, model, output, type_name, THREADS)
        return
    if case.fit != "plain":
        source = "self" if case.fit == "self" else str(text)
        options += ["--calibrate", source, "--chunks", str(case.chunks)]
    tools.quantize(model, output, type_name, *options, "--force")


def score(model: Path, text: Path, logits: Path, *options: str, chunks: int = 8) -> str:
    arguments = [*on_chunks(model, text, chunks), "--kl-divergence-base", logits, *options]
    return tools.llama_log("llama-perplexity", *arguments)


def figure(log: str, label: str, digits: int) -> str:
    return f"{float(re.findall(label + r' +([0-9.]+)', log)[0]):,.{digits}f}"


def print_row(cells: list[str]) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def measure(arguments: argparse.Namespace, folder: Path) -> None:
    texts = {text: folder / f"logits-{i}" for i, text in enumerate(arguments.score)}
    print_row(["case", *(f"{what}, {t.name}" for t in texts for what in ("perplexity", "KL"))])
    logs = [score(arguments.model, text, logits) for text, logits in texts.items()]
    print_row(["F16", *(cell for log in logs for cell in (figure(log, "PPL =", 2), ""))])
    for name in arguments.case or CASES:
        model = (arguments.keep or folder) / f"{name}.gguf"
        quantize(CASES[name], arguments.model, arguments.text, model)
        if "--fold" in CASES[name].options:
            model = tools.unfold(model, folder / "unfolded.gguf", "--type", "F16", "--force")
        cells = [name]
        for text, logits in texts.items():
            log = score(model, text, logits, "--kl-divergence")
            cells += [figure(log, r"Mean PPL\(Q\) +:", 2), figure(log, "Mean +KLD:", 4)]
        print_row(cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="the text to calibrate on")
    parser.add_argument("score", type=Path, nargs="+", help="texts to score, 8 chunks of each")
    parser.add_argument("--model", type=Path, default=paths.TRAINED_MODEL, help="in F16")
    parser.add_argument("--case", action="append", choices=CASES, help="default: all")
    parser.add_argument("--keep", type=Path, help="a folder for the quantized models")
    tools.TIMEOUT_SECONDS = 24 * 3600
    with tempfile.TemporaryDirectory() as folder:
        measure(parser.parse_args(), Path(folder))


if __name__ == "__main__":
    main()
