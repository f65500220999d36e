"""Print how near some files are to their original on several texts, as llama.cpp v0.9.0 runs them.

Run it with the Python of the peers' environment, and TERNKIT_BIN set. The protocol is that of
llama-perplexity, except that a chat's markers are their tokens.
"""

import argparse
from pathlib import Path

import numpy as np

from harness import paths
from harness.live_model import CONTEXT, Model


def compare(original: Model, models: list[Model], text: Path, most: int) -> None:
    chunks = original.chunks(text, most)
    count = len(chunks)
    nlls, divergences = np.zeros(1 + len(models)), np.zeros(1 + len(models))
    for chunk in chunks:
        wanted, following = original.logprobs(chunk), chunk[CONTEXT // 2 + 1 :]
        for i, found in enumerate([wanted, *(model.logprobs(chunk) for model in models)]):
            nlls[i] -= found[range(len(following)), following].mean() / count
            divergences[i] += (np.exp(wanted) * (wanted - found)).sum(1).mean() / count
    for model, nll, divergence in zip([original, *models], nlls, divergences, strict=True):
        figures = f"{np.exp(nll):.2f} | {np.exp(nll - nlls[0]):.2f} | {divergence:.4f}"
        print(f"| {text.name} | {count} | {model.path.name} | {figures} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("original", type=Path, help="in F16")
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--text", type=Path, action="append", required=True, help="may be repeated")
    parser.add_argument("--chunks", type=int, default=8, help="of each text, at most")
    arguments = parser.parse_args()
    files = (arguments.original, *arguments.models)
    original, *models = (Model(paths.LIBLLAMA_0_9, path) for path in files)
    print("| text | chunks | file | perplexity | times the original's | KL |")
    for text in arguments.text:
        compare(original, models, text, arguments.chunks)


if __name__ == "__main__":
    main()
