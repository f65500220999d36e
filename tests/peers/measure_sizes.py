"""Print Markdown tables of what the choice of types and calibration gain at the sizes of
llama-quantize's mixes, as llama-perplexity scores them, and of how well costs are predicted.

Run it with the Python of the peers' environment, and TERNKIT_BIN set. A large model takes hours,
so with --keep a later run goes on from the files of an earlier one.
"""

import argparse
import random
import re
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from harness import container, paths, tools
from harness.live_model import Model
from measure_calibration import THREADS, figure, on_chunks, print_row, score

SENSITIVITY = "sensitivity.gguf"
RANKED_TYPE, RANKED_TENSORS = "Q4_0", 20


def kept(path: Path, make: Callable[[Path], object]) -> Path:
    """Makes the file unless an earlier run has. It gets its name only when it is whole."""
    if not path.exists():
        part = path.with_name(f"part-{path.name}")
        part.unlink(missing_ok=True)
        make(part)
        part.rename(path)
    return path


def save_logits(arguments: argparse.Namespace, text: Path, to: Path) -> None:
    """llama-perplexity would spell out a chat's markers, which no model meets in use."""
    if text in arguments.chats:
        model = Model(paths.LLAMA_9222_PREFIX / "lib" / "libllama.so", arguments.model)
        model.save_logits(model.chunks(text, arguments.score_chunks), to)
    else:
        score(arguments.model, text, to, chunks=arguments.score_chunks)


def divergence(arguments: argparse.Namespace, model: Path, text: Path) -> float:
    chunks = arguments.score_chunks
    base = kept(model.with_name(f"logits-{text.name}"), lambda to: save_logits(arguments, text, to))
    log = kept(
        model.with_name(f"{model.name}.{text.name}.log"),
        lambda to: to.write_text(score(model, text, base, "--kl-divergence", chunks=chunks)),
    )
    return float(figure(log.read_text(), "Mean +KLD:", 6))


def make_files(arguments: argparse.Namespace, mix: str, folder: Path) -> dict[str, Path]:
    source = on_chunks(arguments.model, arguments.text, arguments.chunks)
    imatrix = kept(
        folder / "imatrix.gguf",
        lambda to: tools.llama("llama-imatrix", *source, "--no-ppl", "-o", to),
    )
    options = ("--imatrix", imatrix, arguments.model)
    theirs = kept(
        folder / f"theirs-{mix}.gguf",
        lambda to: tools.llama("llama-quantize", *options, to, mix, THREADS),
    )

    def ours(name: str, *more: str | Path) -> Path:
        limit = ("--max-size", f"{theirs.stat().st_size}B", "--imatrix", folder / SENSITIVITY)
        return kept(
            folder / f"{name}-{mix}.gguf",
            lambda to: tools.run("gguf-quantize", arguments.model, to, *limit, *more),
        )

    files = {"`llama-quantize --imatrix`": theirs, "chosen by cost": ours("chosen")}
    if not arguments.no_calibration:
        text = ("--calibrate", arguments.text, "--chunks", str(arguments.chunks))
        files["and calibrated"] = ours("both", *text)
    return files


def compare(arguments: argparse.Namespace, folder: Path) -> None:
    texts = [*arguments.score, *arguments.chats]
    titles = (title for text in texts for title in (f"KL, {text.name}", "of theirs"))
    print_row(["size of", "file", "bytes", *titles])
    for mix in arguments.mix or ("Q2_K", "Q3_K_M", "Q4_K_M"):
        theirs: dict[Path, float] = {}
        for name, model in make_files(arguments, mix, folder).items():
            cells = [mix, name, f"{model.stat().st_size:,}"]
            for text in texts:
                found = divergence(arguments, model, text)
                cells += [f"{found:.4f}", f"{found / theirs.setdefault(text, found):.2f}"]
            print_row(cells)


def predicted_costs(path: Path, type_name: str) -> dict[str, float]:
    sensitivity = container.load(path)
    column = sensitivity.key("ternkit.sensitivity.types").value.index(type_name)
    return {
        array.name.removesuffix(".costs"): float(np.frombuffer(array.data, np.float32)[column])
        for array in sensitivity.tensors
        if array.name.endswith(".costs")
    }


def rank_costs(arguments: argparse.Namespace, folder: Path) -> None:
    """Each of some tensors is rounded alone, and scored on text that the costs have not seen."""
    costs = predicted_costs(folder / SENSITIVITY, RANKED_TYPE)
    predicted, models = [], []
    for name in random.Random(0).sample(list(costs), RANKED_TENSORS):
        options = ["--tensor-type", f"^{re.escape(name)}$={RANKED_TYPE}"]
        options += ["--imatrix", str(folder / SENSITIVITY)]
        output = folder / f"{name}.gguf"
        models.append(tools.quantize(arguments.model, output, "COPY", *options, "--force"))
        predicted.append(costs[name])
    text = ("--text", arguments.score[0], "--chunks", "2", "--precise")
    scored = tools.run("gguf-run", "score", *models, "--against", arguments.model, *text)
    measured = [model["kl_divergence"] for model in scored.fields["models"]]
    ranks = (np.argsort(np.argsort(costs)).tolist() for costs in (predicted, measured))
    spearman = statistics.correlation(*ranks)
    print(f"\n{RANKED_TENSORS} tensors as {RANKED_TYPE}: Spearman {spearman:.3f},")
    print(f"and the predicted costs sum to {sum(predicted) / sum(measured):.2f} of the measured")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="the text to measure and calibrate on")
    parser.add_argument("score", type=Path, nargs="+", help="texts to score")
    parser.add_argument("--chats", type=Path, action="append", default=[], help="one with markers")
    parser.add_argument("--model", type=Path, default=paths.TRAINED_MODEL, help="in F16")
    parser.add_argument("--mix", action="append", help="default: Q2_K, Q3_K_M and Q4_K_M")
    parser.add_argument("--chunks", type=int, default=32, help="of the first text (default: 32)")
    parser.add_argument("--score-chunks", type=int, default=8, help="of the others (default: 8)")
    parser.add_argument("--no-calibration", action="store_true", help="only choose the types")
    parser.add_argument("--ranks", action="store_true", help="also test the predicted costs")
    parser.add_argument("--keep", type=Path, help="a folder for one model's files and scores")
    arguments = parser.parse_args()
    tools.TIMEOUT_SECONDS = 24 * 3600
    measured = min(arguments.chunks, max(arguments.chunks // 8, 4))  # as gguf-quantize would
    with tempfile.TemporaryDirectory() as name:
        folder = arguments.keep or Path(name)
        text = ("--text", arguments.text, "--chunks", str(measured))
        kept(
            folder / SENSITIVITY,
            lambda to: tools.run("gguf-run", "sensitivity", arguments.model, to, *text),
        )
        compare(arguments, folder)
        if arguments.ranks:
            rank_costs(arguments, folder)


if __name__ == "__main__":
    main()
