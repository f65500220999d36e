"""The Jinja engine against Python's, as transformers sets that up.

Run this file for a longer search: test_jinja.py FIRST_SEED COUNT.
"""

import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

from harness import chat, paths, random_jinja


def try_seeds(seeds, folder):
    peer, counts, wrong = chat.Transformers(), Counter(), []
    for seed in seeds:
        template = random_jinja.template(seed)
        mine = chat.ours(template, random_jinja.VARIABLES, folder)
        theirs = peer.render(template, random_jinja.VARIABLES)
        outcome = chat.outcome(mine, theirs)
        counts[outcome] += 1
        if outcome in ("DIFFERS", "fails"):
            wrong.append((outcome, seed, template, mine, theirs))
    return counts, wrong


def test_random_templates_render_alike_or_not_at_all(tmp_path):
    counts, wrong = try_seeds(range(2000), tmp_path)
    assert [case for case in wrong if case[0] == "DIFFERS"] == []
    assert counts["equal"] > 900
    assert counts["fails"] <= 10


def test_the_stored_answers_are_those_of_transformers():
    stored = json.loads((paths.PACKS / "jinja.json").read_text(encoding="utf-8"))
    peer = chat.Transformers()
    for template, text in stored["renders"]:
        assert peer.render(template, stored["variables"]).text == text, template
    for template, _ in stored["fails"] + stored["syntax"]:
        assert peer.render(template, stored["variables"]).text is None, template
    for template, _ in stored["unsupported"]:
        assert peer.render(template, stored["variables"]).text is not None, template


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch:
        totals, cases = try_seeds(range(first, first + count), Path(scratch))
    print(*sorted(cases, key=lambda case: (case[0], len(case[2]))), dict(totals), sep="\n")
    sys.exit(totals["DIFFERS"] > 0)
