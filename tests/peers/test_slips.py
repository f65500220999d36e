"""gguf-verify --for against two real builds, on a seeded sample of the slips."""

import re
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import models, paths, slips, tools, trials
from harness.container import STRING

SAMPLE = 800
MOST_REPAIRS = 4


@pytest.fixture(scope="module")
def bench() -> Iterator[trials.Bench]:
    with trials.open_bench() as opened:
        yield opened


@pytest.mark.parametrize("vocabulary", models.VOCABULARIES)
@pytest.mark.parametrize("design", models.DESIGNS)
def test_a_model_without_a_slip_runs_and_passes(
    design: str, vocabulary: str, bench: trials.Bench, tmp_path: Path
) -> None:
    path = models.build(design, vocabulary).save(tmp_path / "model.gguf")
    for runtime in trials.BUILDS:
        assert bench.failure(runtime, path) == ""
        tools.run("gguf-verify", path, "--for", runtime, "--strict")


def test_no_false_pass_and_few_false_alarms() -> None:
    everything = trials.try_all(slips.sample(SAMPLE))
    # A file that one build refuses is faulty, whatever the other makes of it.
    faulty = {trial.slip for trial in everything if trial.failure}
    for runtime in trials.BUILDS:
        own = [trial for trial in everything if trial.runtime == runtime]
        assert 0.5 * SAMPLE < sum(bool(trial.failure) for trial in own) < 0.9 * SAMPLE
        assert [trial for trial in own if trial.is_false_pass] == []
        assert sum(t.is_false_alarm and t.slip not in faulty for t in own) < 0.005 * SAMPLE


def repair(path: Path, runtime: str) -> int:
    """Follow the commands until the file passes, and count them. 0 if it never does."""
    for count in range(MOST_REPAIRS + 1):
        report = tools.attempt("gguf-verify", path, "--for", runtime, "--strict")
        fixes = [finding["fix"] for finding in report.fields["findings"] if "fix" in finding]
        if report.status == 0 or not fixes:
            return count if report.status == 0 else 0
        tools.follow(f"{fixes[0]} --no-sync", path.parent).replace(path)
    raise AssertionError(f"the commands go round in circles: {fixes}")


def test_every_command_works_and_what_it_repairs_runs(bench: trials.Bench, tmp_path: Path) -> None:
    repaired = 0
    for index, slip in enumerate(slips.sample(SAMPLE)):
        runtime = list(trials.BUILDS)[index % 2]
        path = slip.model.save(tmp_path / "slip.gguf")
        if repair(path, runtime) > 0:
            assert bench.failure(runtime, path) == "", slip.name
            repaired += 1
    assert repaired > SAMPLE / 4


def listed_names(catalog: str) -> list[str]:
    source = (paths.PEERS.parents[1] / "model/runtimes/builds.c").read_text()
    lists = re.findall(rf"_{catalog}\[\] =(.*?);", source, re.DOTALL)
    return "".join(re.findall(r'"(.*?)"', "".join(lists))).split()


@pytest.mark.parametrize(
    ("catalog", "key", "refusal"),
    [
        ("architectures", "general.architecture", "unknown model architecture"),
        ("pretokenizers", "tokenizer.ggml.pre", "unknown pre-tokenizer"),
    ],
)
def test_each_build_knows_the_names_listed_for_it(
    catalog: str, key: str, refusal: str, bench: trials.Bench, tmp_path: Path
) -> None:
    names = [name for name in listed_names(catalog) if name != "clip"]
    assert len(names) > 90
    for name in [*names, "nobody"]:
        model = models.build("qwen3", "bpe")
        model.put(key, STRING, name)
        if catalog == "architectures":
            for other in model.keys:
                other.name = other.name.replace("qwen3.", f"{name}.")
        path = model.save(tmp_path / "model.gguf")
        for runtime in trials.BUILDS:
            trial = trials.judge(name, path, runtime, bench.failure(runtime, path))
            if not trial.errors or any("lacks the" in error for error in trial.errors):
                assert (refusal in trial.failure) == bool(trial.errors), trial


@pytest.mark.parametrize("design", models.DESIGNS)
def test_the_card_has_the_cache_that_llama_cpp_takes(
    design: str, bench: trials.Bench, tmp_path: Path
) -> None:
    """The driver's context has 256 tokens, and the log gives mebibytes to two places."""
    path = models.build(design, "bpe").save(tmp_path / "model.gguf")
    assert bench.failure("llama.cpp", path) == ""
    log = Path(f"{path}.log").read_text()
    sizes = re.findall(r"(?:KV|RS) buffer size = *([\d.]+) MiB", log)
    card = tools.run("gguf-inspect", path, "--markdown", "--context", "200").fields["files"][0]
    assert card["cache_bytes"] / 2**20 == pytest.approx(
        sum(map(float, sizes)), abs=0.006 * len(sizes)
    )
