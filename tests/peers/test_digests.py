"""gguf-hash against llama-gguf-hash, and its weights digest against the written definition."""

import hashlib
import subprocess
from pathlib import Path

import numpy as np
import pytest

import weights_digest
from harness import container, ggml, packs, paths, tensor_types, tools

PACK = packs.path("llama-TQ2_0")
OPTIONS = ["", "--xxh64", "--sha1", "--sha256", "--uuid", "--all", "--all --uuid --no-layer"]


def our_lines(*arguments: str | Path) -> str:
    command = [paths.ternkit_tool("gguf-hash"), *arguments]
    return subprocess.run(command, capture_output=True, check=True, text=True).stdout


def expect_defined_digests(path: Path) -> None:
    model = container.load(path)
    expected = [weights_digest.tensor_digest(model, tensor).hex() for tensor in model.tensors]
    found = [line["digest"] for line in tools.run("gguf-hash", path, "--weights").fields["digests"]]
    assert found == [*expected, weights_digest.model_digest(model)]


@pytest.mark.parametrize("options", OPTIONS)
def test_same_lines(options: str) -> None:
    arguments = [*options.split(), str(PACK)]
    assert our_lines(*arguments) == tools.llama("llama-gguf-hash", *arguments)


def test_same_lines_for_a_trained_model(trained_tq2: Path) -> None:
    assert our_lines("--all", trained_tq2) == tools.llama("llama-gguf-hash", "--all", trained_tq2)


def test_shards(tmp_path: Path) -> None:
    options = ["--split-max-tensors", "8", "--no-tensor-first-split"]
    tools.llama("llama-gguf-split", *options, PACK, tmp_path / "model")
    shards = sorted(tmp_path.glob("model-*.gguf"))
    theirs = "".join(tools.llama("llama-gguf-hash", "--all", shard) for shard in shards)
    assert our_lines("--all", shards[1]) == theirs
    whole = weights_digest.model_digest(container.load(PACK))
    assert whole in our_lines("--weights", "--no-layer", shards[1])
    tools.run("gguf-diff", PACK, shards[1])
    sums = [f"--sha256={hashlib.sha256(shard.read_bytes()).hexdigest()}" for shard in shards]
    assert len(tools.run("gguf-verify", shards[0], *sums).fields["sha256"]) == len(shards)


@pytest.mark.parametrize("option", ["--xxh64", "--sha1", "--sha256", "--all"])
def test_manifests_pass_both_ways(option: str, tmp_path: Path) -> None:
    model = container.load(PACK)
    path = model.save(tmp_path / "model.gguf")
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    ours.write_text(our_lines(option, "--weights", path))
    theirs.write_text(tools.llama("llama-gguf-hash", option, "--uuid", path))
    assert "Success" in tools.llama("llama-gguf-hash", "--check", ours, path)
    tools.run("gguf-hash", path, "--check", theirs, "--strict")

    model.tensors[3].data = model.tensors[3].data[::-1]
    model.save(path)
    with pytest.raises(RuntimeError, match="Mismatch"):
        tools.llama("llama-gguf-hash", "--check", ours, path)
    assert tools.attempt("gguf-hash", path, "--check", theirs).status == 1


@pytest.mark.parametrize(
    "pack", ["qwen35-PQ2_0", "qwen35-unfolded-F32", "qwen3moe-PQ2_0", "qwen3-PQ2_0", "llama-TQ1_0"]
)
def test_weights_of_packs(pack: str) -> None:
    expect_defined_digests(packs.path(pack))


def test_weights_of_every_type(tmp_path: Path) -> None:
    """Random bytes bring +2, subnormal, negative and non-finite scales."""
    random = np.random.default_rng(1)
    gaussian = random.standard_normal((37, 512), np.float32)
    tensors = [container.Tensor("empty", [32, 0], 0, b"")]
    for name in (*weights_digest.BY_GGML, "F32", "PQ2_0", "IQ3_S", "I32"):
        kind = tensor_types.BY_NAME[name]
        noise = random.bytes(kind.size(gaussian.size))
        tensors.append(container.Tensor(f"noise.{name}", [512, 37, 1], kind.id, noise))
        if name in weights_digest.BY_GGML:
            blocks = ggml.quantize(name, gaussian)
            tensors.append(container.Tensor(f"gaussian.{name}", [512, 37], kind.id, blocks))
    expect_defined_digests(container.Gguf([], tensors).save(tmp_path / "types.gguf"))


def test_weights_on_the_edge_of_each_rule(tmp_path: Path) -> None:
    random = np.random.default_rng(2)
    scales = [1, -1, 0, 0.1, 2**-24, 2**-25, 65504, -65504, 40000, 1e-42, 3e38, np.inf, np.nan]
    level_sets = [[0], [1], [2], [0, 2], [-2, 0], [1, 2], [-1, 2], [-2, 1], [-2, 1, 2], [0, 1, 3]]
    with np.errstate(all="ignore"):
        groups = [
            random.choice(levels, 32).astype(np.float32) * np.float32(scale)
            for scale in scales
            for levels in (*level_sets, [-1, 0, 1], [-1, 0, 1, 2])
        ]
    values = np.concatenate(groups)[:-5]
    tensor = container.Tensor("edges", [values.size], 0, values.tobytes())
    expect_defined_digests(container.Gguf([], [tensor]).save(tmp_path / "edges.gguf"))
