"""Ask some files twenty simple questions in llama.cpp v0.9.0, and print how many answers end.

Run it with the Python of the peers' environment, and TERNKIT_BIN set. The first round takes the
likeliest tokens, and the others sample as llama-cli does by default.
"""

import argparse
import json
from pathlib import Path

from harness import paths, tools
from harness.live_chats import Chats

LONGEST_QUESTION, LONGEST_ANSWER = 256, 1024  # in tokens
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


def ask(path: Path, seeds: list[int | None]) -> None:
    chats = Chats(paths.LIBLLAMA_0_9, path, LONGEST_QUESTION + LONGEST_ANSWER, len(QUESTIONS))
    prompts = [
        tools.run("gguf-run", "prompt", path, "--chat", question).fields["tokens"]
        for question in QUESTIONS
    ]
    for seed in seeds:
        answers = chats.answer(prompts, LONGEST_ANSWER, seed)
        for question, said in zip(QUESTIONS, answers, strict=True):
            print(question, json.dumps(chats.spell(said), ensure_ascii=False))
        lengths = sorted(len(said) for said in answers if chats.has_ended(said))
        how = "likeliest tokens" if seed is None else f"seed {seed}"
        print(f"{path.name}, {how}: {len(lengths)} of {len(answers)} end, at {lengths}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--seeds", type=int, default=3, help="how many rounds sample")
    arguments = parser.parse_args()
    for path in arguments.models:
        ask(path, [None, *range(arguments.seeds)])


if __name__ == "__main__":
    main()
