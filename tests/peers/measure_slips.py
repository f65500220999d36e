"""Print the table of verdicts in docs/runtimes.md, and every wrong one. It takes ten minutes.
With --templates it prints that of docs/chat.md instead."""

import sys
from collections.abc import Sequence

from harness import slips, template_slips, trials

OLLAMA_SAMPLE = 600
TEMPLATE_SAMPLE = 10000


def print_row(runtime: str, everything: Sequence[trials.Trial]) -> None:
    own = [trial for trial in everything if trial.runtime == runtime]
    figures = (
        len(own),
        sum(bool(t.failure) for t in own),
        sum(t.is_false_pass for t in own),
        sum(t.is_false_alarm for t in own),
        sum(bool(t.doubts and not t.failure and not t.errors) for t in own),
    )
    print(f"| `{runtime}` |", " | ".join(f"{figure:,}" for figure in figures), "|")


def main() -> None:
    if "--templates" in sys.argv:
        everything = trials.try_all(template_slips.sample(TEMPLATE_SAMPLE, 7), "try_templates")
    else:
        everything = trials.try_all(list(slips.generate()))
        everything += trials.try_in_ollama(slips.sample(OLLAMA_SAMPLE))
    for trial in everything:
        if trial.is_false_pass or trial.is_false_alarm:
            cause = repr(trial.failure or trial.errors[0])
            print(trial.runtime, trial.slip, cause, *trial.warnings, sep="; ")
    print("| `--for` | slips | make no token | of those, pass |", end=" ")
    print("run, but said not to | run, but wrong or `unknown` |")
    for runtime in dict.fromkeys(trial.runtime for trial in everything):
        print_row(runtime, everything)


if __name__ == "__main__":
    main()
