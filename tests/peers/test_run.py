"""gguf-verify --run computes what llama.cpp does, and tells sound files from ruined ones."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from numpy.typing import ArrayLike

from harness import container, faults, packs, paths, runtimes, tools
from harness.container import F32, STRING, U32
from harness.runtimes import LLAMA_0_9, NODE_LLAMA_CPP

# An error in the low frequencies of RoPE shows only in a long prompt.
LONG_PROMPT = [3 + 37 * i % 300 for i in range(100)]


def run(model: Path, *options: str | Path) -> tools.Report:
    return tools.attempt("gguf-verify", model, "--run", *options)


@pytest.fixture(scope="module")
def folded(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tools.fold(paths.TRAINED_MODEL, tmp_path_factory.mktemp("run") / "folded.gguf")


def test_passage_is_scored_as_llama_cpp_scores_it() -> None:
    report = run(paths.TRAINED_MODEL, "--strict")
    tokens = runtimes.tokenize(paths.TRAINED_MODEL, report.fields["passage"])
    assert (report.status, report.fields["verdict"]) == (0, "sense")
    assert report.fields["tokens"] == tokens
    expected = LLAMA_0_9.perplexity(paths.TRAINED_MODEL, tokens)
    assert report.fields["perplexity"] == pytest.approx(expected, rel=0.01)


def test_text_is_scored_as_llama_cpp_scores_it(folded: Path, tmp_path: Path) -> None:
    fields = run(folded, "--text", paths.PASSAGE).fields
    length = str(len(fields["tokens"]))
    twice = tmp_path / "twice.txt"  # llama-perplexity wants two chunks' worth
    twice.write_text(paths.PASSAGE.read_text(encoding="utf-8") * 3, encoding="utf-8")
    chunk = ("-f", twice, "-c", length, "-b", length, "--chunks", "1")
    log = tools.llama_log("llama-perplexity", "-m", paths.TRAINED_MODEL, *chunk)
    expected = float(re.findall(r"PPL = ([\d.]+)", log)[0])
    assert fields["perplexity"] == pytest.approx(expected, rel=0.01)


def test_folded_and_q8_0_files_talk_sense(folded: Path, tmp_path: Path) -> None:
    rounded = tools.quantize(paths.TRAINED_MODEL, tmp_path / "Q8_0.gguf", "Q8_0", "--lossy")
    for model, divergence in (folded, 1e-4), (rounded, 0.02):
        assert run(model, "--strict").status == 0
        fields = run(model, "--against", paths.TRAINED_MODEL).fields
        assert fields["verdict"] == "sense"
        assert fields["kl_divergence"] < divergence
        assert fields["top1_agreement"] > 0.9


@pytest.mark.parametrize("fault", faults.WHOLE_MODEL)
def test_fault_in_the_whole_model_is_nonsense(fault: str, folded: Path, tmp_path: Path) -> None:
    report = run(faults.apply(faults.WHOLE_MODEL[fault], folded, tmp_path / "faulty.gguf"))
    assert (report.status, report.fields["verdict"]) == (1, "nonsense")
    assert ("repaired_perplexity" in report.fields) == (fault in faults.REPAIRABLE)


@pytest.mark.parametrize("fault", faults.REPAIRABLE)
def test_printed_repair_works_in_llama_cpp(fault: str, folded: Path, tmp_path: Path) -> None:
    faulty = faults.apply(faults.ALL[fault], folded, tmp_path / "faulty.gguf")
    fields = run(faulty).fields
    [fix] = [f["fix"] for f in fields["findings"] if f["code"].startswith("run.") and "fix" in f]
    tool, source, _, *options = shlex.split(fix)
    tools.run(tool, source, tmp_path / "mended.gguf", *options, "--no-sync")
    perplexity = LLAMA_0_9.perplexity(tmp_path / "mended.gguf", fields["tokens"])
    assert perplexity == LLAMA_0_9.perplexity(folded, fields["tokens"])
    assert fields["repaired_perplexity"] == pytest.approx(perplexity, rel=0.01)


@pytest.mark.parametrize("fault", faults.ONE_TENSOR)
def test_fault_in_one_tensor_shows_in_divergence(fault: str, folded: Path, tmp_path: Path) -> None:
    faulty = faults.apply(faults.ONE_TENSOR[fault], folded, tmp_path / "faulty.gguf")
    assert run(faulty, "--against", paths.TRAINED_MODEL).fields["kl_divergence"] > 0.02


def add_vector(model: container.Gguf, name: str, values: ArrayLike) -> None:
    vector = np.array(values, np.float32)
    model.tensors.append(container.Tensor(name, [vector.size], 0, vector.tobytes()))


def scale_rope(kind: str, **numbers: float) -> faults.Edit:
    def edit(model: container.Gguf) -> None:
        prefix = model.key("general.architecture").value + ".rope.scaling."
        model.put(prefix + "type", STRING, kind)
        for name, number in numbers.items():
            model.put(prefix + name, U32 if name.endswith("length") else F32, number)

    return edit


def add_rope_freqs(model: container.Gguf) -> None:
    add_vector(model, "rope_freqs.weight", np.linspace(1, 8, 64))


def add_biases(model: container.Gguf) -> None:
    random = np.random.default_rng(1)
    for tensor in list(model.tensors):
        if tensor.name.startswith("blk.") and len(tensor.dims) == 2:
            add_vector(
                model, tensor.name.replace("weight", "bias"), random.normal(0, 0.2, tensor.dims[1])
            )


def turn_into_llama(model: container.Gguf) -> None:
    """A llama with experts, as Mixtral is."""
    model.key("general.architecture").value = "llama"
    for key in model.keys:
        key.name = key.name.replace("qwen3moe.", "llama.")
    model.put("llama.feed_forward_length", U32, model.tensor("blk.0.ffn_up_exps.weight").dims[1])
    model.tensors = [
        t for t in model.tensors if not t.name.endswith(("q_norm.weight", "k_norm.weight"))
    ]


FEATURES: dict[str, tuple[str, faults.Edit]] = {
    "yarn": ("qwen3-PQ2_0", scale_rope("yarn", factor=4, original_context_length=64)),
    "yarn-long": ("qwen3-PQ2_0", scale_rope("yarn", factor=4, original_context_length=16384)),
    "yarn-llama": ("llama-TQ2_0", scale_rope("yarn", factor=8, attn_factor=0.8)),
    "yarn-qwen35": ("qwen35-PQ2_0", scale_rope("yarn", factor=4, original_context_length=64)),
    "linear": ("llama-TQ2_0", scale_rope("linear", factor=2)),
    "rope_freqs": ("llama-TQ2_0", add_rope_freqs),
    "biases": ("llama-TQ2_0", add_biases),
    "llama-experts": ("qwen3moe-PQ2_0", turn_into_llama),
}


@pytest.mark.parametrize("feature", FEATURES)
def test_tiny_model_matches_node_llama_cpp(feature: str, tmp_path: Path) -> None:
    pack, edit = FEATURES[feature]
    plain = tools.quantize(packs.path(pack), tmp_path / "plain.gguf", "F32")
    model = faults.apply(edit, plain, tmp_path / "model.gguf")
    expected = NODE_LLAMA_CPP.logprobs(model, LONG_PROMPT)

    def distance(path: Path) -> float:
        fields = run(path, "--precise", "--tokens", ",".join(map(str, LONG_PROMPT))).fields
        return float(np.abs(fields["last_logprobs"] - expected).max())

    assert distance(model) <= packs.FLOAT_TOLERANCE
    assert distance(plain) > packs.INT8_TOLERANCE, "the feature changes nothing"
