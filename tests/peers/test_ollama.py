"""Ollama 0.24 runs the files that pass --for ollama, and those that suggested commands make."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import models, ollama, paths, slips, tools, trials
from harness.container import BOOL, I32, U32, Tensor

SAMPLE = 100


@pytest.fixture(scope="module")
def server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[ollama.Ollama]:
    with ollama.serve(tmp_path_factory.mktemp("ollama")) as running:
        yield running


def support(path: Path) -> dict[str, str]:
    return {e["name"]: e for e in tools.run("gguf-inspect", path).fields["runtimes"]}["ollama@0.24"]


def expect_route(path: Path, server: ollama.Ollama) -> None:
    entry = support(path)
    if entry["outcome"] != "runs":
        path = tools.follow(entry["fix"], path.parent)
    found = tools.run("gguf-verify", path, "--for", "ollama@0.24").fields["findings"]
    assert {f["code"] for f in found if f["severity"] != "note"} <= {"runtime.no_modelfile"}
    assert server.failure(path) == ""


@pytest.mark.parametrize("has_base", [True, False])
@pytest.mark.parametrize("design", models.DESIGNS)
def test_each_architecture(
    design: str, has_base: bool, server: ollama.Ollama, tmp_path: Path
) -> None:
    model = models.build(design, "sentencepiece" if design == "gemma3" else "bpe")
    model.keys = [key for key in model.keys if has_base or "freq_base" not in key.name]
    path = model.save(tmp_path / "model.gguf")
    has_other_base = design == "gemma3" and not has_base
    assert (server.failure(path) == "") == (support(path)["outcome"] == "runs" or has_other_base)
    expect_route(path, server)


@pytest.mark.parametrize("type_name", ["Q1_0", "Q2_0", "PQ2_0", "PTQ1_0", "TQ1_0", "TQ2_0"])
def test_each_low_bit_type(type_name: str, server: ollama.Ollama, tmp_path: Path) -> None:
    """0.24 runs the last two, but the parser of 0.40 has no size for them."""
    source = paths.PACKS / "llama-TQ2_0.gguf"
    path = tools.quantize(source, tmp_path / "model.gguf", type_name, "--lossy", "--pure")
    assert support(path)["outcome"] == "refuses"
    assert (server.failure(path) == "") == type_name.startswith("TQ")
    expect_route(path, server)


def test_the_trained_model(server: ollama.Ollama, trained_tq2: Path) -> None:
    expect_route(trained_tq2, server)


def deliver(pack: Path, output: Path, server: ollama.Ollama, *options: str) -> None:
    report = tools.run("gguf-quantize", pack, output, "--for", "ollama@0.24", *options)
    server.follow(report.fields["for"]["next"])


def test_a_folded_pack_generates(server: ollama.Ollama, tmp_path: Path) -> None:
    deliver(paths.PACKS / "qwen35-PQ2_0.gguf", tmp_path / "My Pack.gguf", server)
    # Ollama reads this pack's vocabulary as BPE, and so finds only its control tokens.
    assert server.generate("my-pack", "<s>", 4)["eval_count"] == 4


def test_a_folded_pack_with_bpe_is_promised(server: ollama.Ollama, tmp_path: Path) -> None:
    plain = models.build("qwen35-mtp", "bpe").save(tmp_path / "plain.gguf")
    pack = tools.quantize(plain, tmp_path / "pack.gguf", "Q2_0", "--fold", "--lossy")
    deliver(pack, tmp_path / "bpe.gguf", server, "--strict")
    assert server.generate("bpe", "Hi the", 4)["eval_count"] == 4


def test_shards_are_merged(server: ollama.Ollama, tmp_path: Path) -> None:
    whole = models.build("llama", "bpe").save(tmp_path / "whole.gguf")
    first = tools.run("gguf-edit", whole, tmp_path / "s.gguf", "--split", "9").fields["files"][0]
    assert server.failure(Path(first)) != ""
    expect_route(Path(first), server)


def test_a_folded_trained_model_still_talks(server: ollama.Ollama, tmp_path: Path) -> None:
    folded = tools.fold(paths.TRAINED_MODEL, tmp_path / "folded.gguf")
    deliver(folded, tmp_path / "talker.gguf", server, "--strict")
    assert "Paris" in server.generate("talker", "The capital of France is", 4)["response"]


def test_its_own_layout_is_renamed_for_llama_cpp(server: ollama.Ollama, tmp_path: Path) -> None:
    model = models.build("qwen35", "bpe")
    model.tensor("blk.0.ssm_dt.bias").name = "blk.0.ssm_dt"
    model.tensors += [Tensor(name, [8], 0, bytes(32)) for name in ("v.norm.bias", "mtp.fc.weight")]
    model.put("qwen35.attention.head_count_kv", [U32], [0, models.KV_HEADS])
    model.put("qwen35.rope.dimension_sections", [I32], [3, 3, 2])
    model.put("qwen35.ssm.v_head_reordered", BOOL, value=True)
    model.put("qwen35.rope.mrope_interleaved", BOOL, value=True)
    path = model.save(tmp_path / "model.gguf")
    assert server.failure(path) == ""
    assert tools.refusal("gguf-verify", path, "--for", "ollama@0.24").startswith(
        "runtime.unchecked"
    )

    (finding,) = tools.attempt("gguf-verify", path, "--for", "llama.cpp").fields["findings"]
    renamed = tools.follow(finding["fix"], tmp_path)
    with trials.open_bench() as bench:
        for runtime in trials.BUILDS:
            assert bench.failure(runtime, path) != ""
            assert bench.failure(runtime, renamed) == ""


def test_no_false_pass() -> None:
    everything = trials.try_in_ollama(slips.sample(SAMPLE))
    assert [trial for trial in everything if trial.is_false_pass] == []
    assert sum(not trial.failure for trial in everything) > SAMPLE / 10
