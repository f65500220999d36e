"""Print how near some files are to their original on several texts, as llama.cpp v0.9.0 runs them.

Run it with the Python of the peers' environment, and TERNKIT_BIN set. The protocol is that of
llama-perplexity, except that a chat's markers are their tokens.
"""

import argparse
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from harness import paths, tools
from harness.live_model import CONTEXT, Model

LIBRARY = paths.GGML_LIBRARIES / "libllama.v0.9.0.so"
LONGEST_ANSWER = 256
RANDOM = np.random.default_rng(0)
QUESTIONS = [
    "What is the capital of France?",
    "What color is the sky on a clear day?",
    "How many legs does a dog have?",
    "What is 2 plus 2?",
    "Who wrote Romeo and Juliet?",
    "What do bees make?",
    "Name three fruits.",
    "What is the largest planet?",
    "What is water made of?",
    "Which language is spoken in Spain?",
    "Say hello in German.",
    "What is the opposite of hot?",
    "How many days are in a week?",
    "Why do we sleep?",
    "What is a computer?",
    "Where do penguins live?",
    "What does a doctor do?",
    "Is the sun a star?",
    "Write a Python function that adds two numbers.",
    "Who are you?",
]

Chooser = Callable[[NDArray[np.float32]], int]


def likeliest(logits: NDArray[np.float32]) -> int:
    return int(logits.argmax())


def drawn(logits: NDArray[np.float32]) -> int:
    """By llama-cli's defaults: top-k 40, top-p 0.95, min-p 0.05, and then a temperature of 0.8."""
    ids = np.argsort(-logits)[:40]
    odds = np.exp(logits[ids] - logits[ids[0]], dtype=np.float64)
    is_kept = (odds.cumsum() - odds < 0.95 * odds.sum()) & (odds >= 0.05)
    odds = is_kept * odds ** (1 / 0.8)
    return int(RANDOM.choice(ids, p=odds / odds.sum()))


def answer(model: Model, question: str, end: int, choose: Chooser) -> list[int]:
    """With the end token, if that comes."""
    prompt = tools.run("gguf-run", "prompt", model.path, "--chat", question).fields["tokens"]
    said = [choose(model.logits(prompt, len(prompt) - 1)[0])]
    while said[-1] != end and len(said) < LONGEST_ANSWER:
        said.append(choose(model.logits(said[-1:], 0, goes_on=True)[0]))
    return said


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


def ask(model: Model, original: Path, choose: Chooser) -> None:
    def value(key: str) -> object:
        return tools.run("gguf-inspect", original, "--key", f"tokenizer.ggml.{key}").fields["value"]

    end, tokens = value("eos_token_id"), value("tokens")
    assert isinstance(end, int)
    assert isinstance(tokens, list)
    answers = [answer(model, question, end, choose) for question in QUESTIONS]
    for question, said in zip(QUESTIONS, answers, strict=True):
        spelt = "".join(tokens[i] for i in said).replace("Ġ", " ").replace("Ċ", "\n")
        print(question, json.dumps(spelt, ensure_ascii=False))
    ended = sum(said[-1] == end for said in answers)
    print(f"{model.path.name}, with tokens {choose.__name__}: {ended} of {len(answers)} end")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("original", type=Path, help="in F16")
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--text", type=Path, action="append", default=[], help="may be repeated")
    parser.add_argument("--chunks", type=int, default=8, help="of each text, at most")
    parser.add_argument("--ask", action="store_true", help="also ask each model twenty questions")
    arguments = parser.parse_args()
    original, *models = (Model(LIBRARY, path) for path in (arguments.original, *arguments.models))
    print("| text | chunks | file | perplexity | times the original's | KL |")
    for text in arguments.text:
        compare(original, models, text, arguments.chunks)
    for model in models if arguments.ask else ():
        for choose in (likeliest, drawn):
            ask(model, arguments.original, choose)


if __name__ == "__main__":
    main()
