"""Print how near some files are to their original on several texts, as llama.cpp v0.9.0 runs them.

Run it with the Python of the peers' environment, and TERNKIT_BIN set. The protocol is that of
llama-perplexity, except that a chat's markers are their tokens.
"""

import argparse
import json
from pathlib import Path

import numpy as np

from harness import paths, tools
from harness.live_model import CONTEXT, Model

LIBRARY = paths.GGML_LIBRARIES / "libllama.v0.9.0.so"
LONGEST_ANSWER = 256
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


def answer(model: Model, question: str, end: int) -> list[int]:
    """The likeliest tokens, with the end token if that comes."""
    prompt = tools.run("gguf-run", "prompt", model.path, "--chat", question).fields["tokens"]
    said = [int(model.logits(prompt, len(prompt) - 1)[0].argmax())]
    while said[-1] != end and len(said) < LONGEST_ANSWER:
        said.append(int(model.logits(said[-1:], 0, goes_on=True)[0].argmax()))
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


def ask(model: Model, original: Path) -> None:
    def value(key: str) -> object:
        return tools.run("gguf-inspect", original, "--key", f"tokenizer.ggml.{key}").fields["value"]

    end, tokens = value("eos_token_id"), value("tokens")
    assert isinstance(end, int)
    assert isinstance(tokens, list)
    answers = [answer(model, question, end) for question in QUESTIONS]
    for question, said in zip(QUESTIONS, answers, strict=True):
        spelt = "".join(tokens[i] for i in said).replace("Ġ", " ").replace("Ċ", "\n")
        print(question, json.dumps(spelt, ensure_ascii=False))
    print(f"{model.path.name}: {sum(said[-1] == end for said in answers)} of {len(answers)} end")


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
        ask(model, arguments.original)


if __name__ == "__main__":
    main()
