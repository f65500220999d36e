"""K-quants and mixes beside llama-quantize: no more error, the same types, no worse a model."""

import re

import gguf
import numpy as np
import pytest

from harness import container, ggml, models, paths, runtimes, tensor_types, tools
from harness.container import STRING, U32, Gguf, Key, Tensor

TYPES = ["Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL", "IQ4_XS", "Q5_0", "Q5_1"]
CODEBOOKS = ["IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S"]
MIXES = [
    *["Q2_K", "Q3_K_S", "Q3_K_M", "Q3_K_L", "IQ4_XS", "IQ4_NL", "Q4_K_S", "Q4_K_M"],
    *["Q5_0", "Q5_1", "Q5_K_S", "Q5_K_M", "Q6_K"],
]
WEIGHT = "blk.0.ffn_down.weight"


def floats(path, name):
    found = next(t for t in gguf.GGUFReader(path).tensors if t.name == name)
    return gguf.dequantize(found.data, found.tensor_type).astype(np.float32)


@pytest.fixture(scope="module")
def imatrix(tmp_path_factory):
    path = tmp_path_factory.mktemp("imatrix") / "imatrix.gguf"
    tools.llama("llama-imatrix", "-m", paths.TRAINED_MODEL, *runtimes.ON_PASSAGE, "-o", path)
    return path


@pytest.fixture(scope="module")
def matrices(imatrix):
    """Weights, each with the importance of its columns."""
    random = np.random.default_rng(1)
    spread = np.exp(random.standard_normal(1024))
    unfolded = floats(paths.PACKS / "qwen35-unfolded-F32.gguf", "output.weight")
    result = {
        "gaussian": (0.02 * random.standard_normal((128, 1024)), spread),
        "unfolded": (unfolded, spread[: unfolded.shape[1]]),
    }
    for layer in 0, 11, 14, 28, 29:  # in some, one column has nearly all the importance
        name = f"blk.{layer}.ffn_down.weight"
        importance = floats(imatrix, f"{name}.in_sum2").ravel()
        result[name] = floats(paths.TRAINED_MODEL, name)[:192], importance
    return result


def f32_tensor(name, values):
    return Tensor(name, list(values.shape[::-1]), 0, values.astype("<f4").tobytes())


def save_importance(path, factors):
    tensors = []
    for name, values in factors.items():
        counts = np.ones((len(values), 1))
        tensors += [f32_tensor(f"{name}.in_sum2", values), f32_tensor(f"{name}.counts", counts)]
    keys = [
        Key("general.type", STRING, "imatrix"),
        Key("imatrix.datasets", [STRING], ["none"]),
        Key("imatrix.chunk_count", U32, 1),
        Key("imatrix.chunk_size", U32, 1),
    ]
    return Gguf(keys, tensors).save(path)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("type_name", [*TYPES, *CODEBOOKS])
def test_no_more_error(type_name, is_weighted, matrices, tmp_path):
    for name, (weights, importance) in matrices.items():
        keys = [Key("general.architecture", STRING, "test")]
        source = Gguf(keys, [f32_tensor(WEIGHT, weights)]).save(tmp_path / "in.gguf")
        options = ["--pure", "--force"]
        if is_weighted:
            options += ["--imatrix", save_importance(tmp_path / "im", {WEIGHT: importance[None]})]
        output = tools.quantize(source, tmp_path / "out.gguf", type_name, *options)
        even = np.ones_like(importance) if type_name in CODEBOOKS else None  # ggml demands one
        blocks = [
            container.load(output).tensor(WEIGHT).data,
            ggml.quantize(type_name, weights, importance if is_weighted else even),
        ]
        changes = [ggml.dequantize(type_name, b).reshape(weights.shape) - weights for b in blocks]
        ours, theirs = ((c**2 * (importance if is_weighted else 1)).sum() for c in changes)
        assert ours <= theirs, name


def deep_model(design, monkeypatch, *, is_tied):
    """Enough layers for the rules to tell apart, and rows that fit a K-quant or do not."""
    sizes = {"WIDTH": 256, "FEED": 256, "EXPERT_FEED": 256, "HEADS": 8, "LAYERS": 17}
    sizes |= {"KV_HEADS": 4 if is_tied else 2, "EXPERTS": 8 if design == "llama-experts" else 2}
    for name, size in sizes.items():
        monkeypatch.setattr(models, name, size)
    model = models.build(design, "bpe")
    if is_tied:
        model.tensors = [tensor for tensor in model.tensors if tensor.name != "output.weight"]
    return model


def description(path):
    model = container.load(path)
    types = {tensor.name: tensor_types.BY_ID[tensor.type_id].name for tensor in model.tensors}
    return types, model.key("general.file_type").value


@pytest.mark.parametrize("variant", ["plain", "tied and weighted"])
@pytest.mark.parametrize("design", models.DESIGNS)
def test_the_same_type_for_each_tensor(design, variant, monkeypatch, tmp_path):
    model = deep_model(design, monkeypatch, is_tied=variant != "plain")
    source = model.save(tmp_path / "in.gguf")
    options, mixes = [], MIXES
    if variant != "plain":
        factors = {t.name: np.ones(([*t.dims, 1, 1][2], t.dims[0])) for t in model.tensors}
        options = ["--imatrix", save_importance(tmp_path / "im", factors)]
        mixes = [*MIXES, "Q2_K_S"]
    for mix in mixes:
        flags = ("--dry-run", "--allow-errors", *options)  # a hybrid's layers are out of order
        plan = tools.run("gguf-quantize", source, tmp_path / "o", mix, *flags)
        ours = {tensor["name"]: tensor["type"] for tensor in plan.fields["tensors"]}
        log = tools.llama_log("llama-quantize", "--dry-run", *options, source, mix)
        lines = re.findall(r"\] (\S+) +- .*type = +(\w+),.*?(?:\((\w+)\))?$", log, re.MULTILINE)
        assert ours == {name: (new or old).upper() for name, old, new in lines}, mix


def test_the_trained_model_is_no_worse(trained_logits, tmp_path):
    source, theirs = paths.TRAINED_MODEL, tmp_path / "theirs.gguf"
    tools.llama("llama-quantize", source, theirs, "Q4_K_M", str(runtimes.THREADS))
    ours = tools.quantize(source, tmp_path / "ours.gguf", "Q4_K_M")
    assert description(ours) == description(theirs)
    assert runtimes.divergence(ours, trained_logits) <= runtimes.divergence(theirs, trained_logits)


def test_only_a_real_convolution_stays_in_floats(monkeypatch, tmp_path):
    """LFM2's shortconv has two plain matrices beside its convolution."""
    model = deep_model("qwen3", monkeypatch, is_tied=True)
    for key in model.keys:
        key.name = key.name.replace("qwen3.", "lfm2.")
    model.put("general.architecture", STRING, "lfm2")
    model.put("lfm2.shortconv.l_cache", U32, 3)
    for old, new in (("attn_q", "in_proj"), ("attn_output", "out_proj"), ("attn_k", "conv")):
        model.tensor(f"blk.0.{old}.weight").name = f"blk.0.shortconv.{new}.weight"
    source = model.save(tmp_path / "in.gguf")
    tools.llama("llama-quantize", source, tmp_path / "theirs.gguf", "Q4_K_M")
    ours = tools.quantize(source, tmp_path / "ours.gguf", "Q4_K_M", "--allow-errors")
    assert description(ours) == description(tmp_path / "theirs.gguf")
    assert description(ours)[0]["blk.0.shortconv.in_proj.weight"] == "Q4_K"
