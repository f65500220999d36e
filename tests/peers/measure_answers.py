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
# `self` was shaped by the answers to those. These have had no part in any choice.
OTHER_QUESTIONS = [
    "What is the capital of Japan?",
    "What do cows drink?",
    "How many months are in a year?",
    "What is 5 times 3?",
    "Who painted the Mona Lisa?",
    "Why is the sea salty?",
    "Name two musical instruments.",
    "What is the tallest mountain?",
    "What is bread made from?",
    "Which animal says meow?",
    "Say thank you in French.",
    "What is the opposite of fast?",
    "How do I boil an egg?",
    "Why do leaves fall in autumn?",
    "What is a library?",
    "Where do camels live?",
    "What does a pilot do?",
    "Is ice colder than steam?",
    "Write a Python function that reverses a string.",
    "How are you today?",
]


def ask(path: Path, questions: list[str], seeds: list[int | None], penalty: float) -> None:
    chats = Chats(paths.LIBLLAMA_0_9, path, LONGEST_QUESTION + LONGEST_ANSWER, len(questions))
    prompts = [
        tools.run("gguf-run", "prompt", path, "--chat", question).fields["tokens"]
        for question in questions
    ]
    for seed in seeds:
        answers = chats.answer(prompts, LONGEST_ANSWER, seed, penalty)
        for question, said in zip(questions, answers, strict=True):
            print(question, json.dumps(chats.spell(said), ensure_ascii=False))
        lengths = sorted(len(said) for said in answers if chats.has_ended(said))
        how = "likeliest tokens" if seed is None else f"seed {seed}"
        print(f"{path.name}, {how}: {len(lengths)} of {len(answers)} end, at {lengths}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--seeds", type=int, default=3, help="how many rounds sample")
    parser.add_argument("--repeat-penalty", type=float, default=1.0, help="as llama-cli's")
    parser.add_argument("--others", action="store_true", help="ask twenty other questions")
    arguments = parser.parse_args()
    questions = OTHER_QUESTIONS if arguments.others else QUESTIONS
    for path in arguments.models:
        ask(path, questions, [None, *range(arguments.seeds)], arguments.repeat_penalty)


if __name__ == "__main__":
    main()
