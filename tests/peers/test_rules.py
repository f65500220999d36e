"""ternkit's verdict on each broken rule agrees with that of llama.cpp v0.9.0."""

import re
from pathlib import Path

import numpy as np
import pytest

from harness import packs, tools
from harness.runtimes import LLAMA_0_9, RefusedError
from rules import container_rules, hadamard_rules
from rules.case import Case, Refuses, Runs, Severity, Table

ALL_TABLES = container_rules.TABLES + hadamard_rules.TABLES


def each_case(tables: list[Table]) -> pytest.MarkDecorator:
    rows = [
        pytest.param(table, case, id=f"{table.name}:{case.name}")
        for table in tables
        for case in table.cases
    ]
    return pytest.mark.parametrize(("table", "case"), rows)


@pytest.fixture
def changed(table: Table, case: Case, tmp_path: Path) -> Path:
    path = tmp_path / "changed.gguf"
    path.write_bytes(table.build(case))
    return path


def assert_severity(report: tools.Report, severity: Severity) -> None:
    is_error = severity is Severity.ERROR
    assert report.status == (1 if is_error else 0), report.fields["findings"]
    assert bool(report.messages("error")) == is_error
    if severity is Severity.WARNING:
        assert report.messages("warning")


@pytest.mark.peers_only
@each_case(ALL_TABLES)
def test_runtime_gives_the_recorded_verdict(
    table: Table, case: Case, changed: Path, tmp_path: Path
) -> None:
    if isinstance(case.runtime, Refuses):
        with pytest.raises(RefusedError, match=re.escape(case.runtime.reason)):
            LLAMA_0_9.logprobs(changed, packs.PROMPT)
        return
    sound = LLAMA_0_9.logprobs(table.sound().save(tmp_path / "sound.gguf"), packs.PROMPT)
    distance = np.abs(LLAMA_0_9.logprobs(changed, packs.PROMPT) - sound).max()
    if case.runtime is Runs.UNCHANGED:
        assert distance == 0
    else:
        assert distance > packs.NONSENSE_DISTANCE


@each_case(ALL_TABLES)
def test_verify_agrees(case: Case, changed: Path) -> None:
    assert_severity(tools.attempt("gguf-verify", changed), case.severity)


@each_case(hadamard_rules.TABLES)
def test_hadamard_check_agrees(case: Case, changed: Path) -> None:
    assert_severity(tools.attempt("gguf-hadamard", "check", changed), case.severity)


@pytest.mark.parametrize("pack", ["qwen35-PQ2_0", "qwen35-PTQ1_0"])
def test_a_type_that_the_runtime_lacks_is_no_fault(pack: str) -> None:
    with pytest.raises(RefusedError, match="invalid ggml type"):
        LLAMA_0_9.logprobs(packs.path(pack), packs.PROMPT)
    assert_severity(tools.attempt("gguf-verify", packs.path(pack)), Severity.NO_ERROR)
