"""Print Markdown tables of what the choice of types and calibration gain at the sizes of
llama-quantize's mixes, as llama-perplexity scores them, and of how well costs are predicted.

Run it with the Python of the peers' environment, and TERNKIT_BIN set.
"""

import argparse
import random
import re
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

from harness import container, paths, tools
from measure_calibration import THREADS, figure, on_chunks, print_row, score

RANKED_TYPE, RANKED_TENSORS = "Q4_0", 20


def make_files(arguments: argparse.Namespace, mix: str, folder: Path) -> dict[str, Path]:
    model, theirs = arguments.model, folder / "theirs.gguf"
    tools.llama("llama-quantize", "--imatrix", folder / "imatrix.gguf", model, theirs, mix, THREADS)
    limit = ("--max-size", f"{theirs.stat().st_size}B", "--force")
    chosen, both = folder / "chosen.gguf", folder / "both.gguf"
    tools.run("gguf-quantize", model, chosen, *limit, "--imatrix", folder / "sensitivity.gguf")
    text = ("--calibrate", arguments.text, "--chunks", str(arguments.chunks))
    start = time.monotonic()
    tools.run("gguf-quantize", model, both, *limit, *text)
    return {
        "`llama-quantize --imatrix`": theirs,
        "chosen by cost": chosen,
        f"and calibrated, in {time.monotonic() - start:.0f} s": both,
    }


def compare(arguments: argparse.Namespace, folder: Path) -> None:
    texts = {text: folder / f"logits-{i}" for i, text in enumerate(arguments.score)}
    for text, logits in texts.items():
        score(arguments.model, text, logits)
    source = on_chunks(arguments.model, arguments.text, arguments.chunks)
    tools.llama("llama-imatrix", *source, "-o", folder / "imatrix.gguf")
    titles = (title for text in texts for title in (f"KL, {text.name}", "of theirs"))
    print_row(["size of", "file", "bytes", *titles])
    for mix in arguments.mix or ("Q2_K", "Q3_K_M", "Q4_K_M"):
        theirs: dict[Path, float] = {}
        for name, model in make_files(arguments, mix, folder).items():
            cells = [mix, name, f"{model.stat().st_size:,}"]
            for text, logits in texts.items():
                log = score(model, text, logits, "--kl-divergence")
                found = float(figure(log, "Mean +KLD:", 6))
                cells += [f"{found:.4f}", f"{found / theirs.setdefault(text, found):.2f}"]
            print_row(cells)


def rank_costs(arguments: argparse.Namespace, folder: Path) -> None:
    """Each of some tensors is rounded alone, and scored on text that the costs have not seen."""
    sensitivity = container.load(folder / "sensitivity.gguf")
    column = sensitivity.key("ternkit.sensitivity.types").value.index(RANKED_TYPE)
    arrays = [tensor for tensor in sensitivity.tensors if tensor.name.endswith(".costs")]
    predicted, models = [], []
    for array in random.Random(0).sample(arrays, RANKED_TENSORS):
        name = array.name.removesuffix(".costs")
        options = ["--tensor-type", f"^{re.escape(name)}$={RANKED_TYPE}"]
        options += ["--imatrix", str(folder / "sensitivity.gguf")]
        models.append(tools.quantize(arguments.model, folder / f"{name}.gguf", "COPY", *options))
        predicted.append(float(np.frombuffer(array.data, np.float32)[column]))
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
    parser.add_argument("score", type=Path, nargs="+", help="texts to score, 8 chunks of each")
    parser.add_argument("--model", type=Path, default=paths.TRAINED_MODEL, help="in F16")
    parser.add_argument("--mix", action="append", help="default: Q2_K, Q3_K_M and Q4_K_M")
    parser.add_argument("--chunks", type=int, default=32, help="of the first text (default: 32)")
    arguments = parser.parse_args()
    tools.TIMEOUT_SECONDS = 24 * 3600
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        text = ("--text", arguments.text, "--chunks", str(arguments.chunks))
        tools.run("gguf-run", "sensitivity", arguments.model, folder / "sensitivity.gguf", *text)
        rank_costs(arguments, folder)
        compare(arguments, folder)


if __name__ == "__main__":
    main()
