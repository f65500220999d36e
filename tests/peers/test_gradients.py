"""The backward pass against torch's autograd, through every mixer and feed-forward."""

import os
import subprocess

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM

from harness import checkpoints, container, paths, runtimes, tools
from harness.checkpoints import FAMILIES, ROPES

CASES = {
    **{f"a {family}": (family, {}) for family in FAMILIES},
    "YaRN's gain": ("llama", {"rope_parameters": ROPES["yarn-gain"]}),
    "squared ReLU": ("bitnet", {"hidden_act": "relu2"}),
}
NOT_MULTIPLIED = (".bias", "conv1d.weight", "conv.weight")


def arrays(path):
    tensors = container.load(path).tensors
    return {t.name: (t.dims, np.frombuffer(t.data, np.float32)) for t in tensors}


def run_program(model, ids, folder, **settings):
    program = paths.ternkit_tool("..") / "tests" / "gradients"
    numbers = map(str, [ids.shape[1], *ids.flatten().tolist()])
    command = [program, model, folder / "ours.gguf", *numbers]
    return subprocess.check_output(command, env=os.environ | settings)


def by_ternkit(model, ids, folder):
    run_program(model, ids, folder)
    return arrays(folder / "ours.gguf")


def make_ids(shape):
    return torch.tensor([3 + 41 * i % 390 for i in range(shape[0] * shape[1])]).reshape(shape)


def by_torch(model, ids, folder):
    """Gradients are converted as weights are, which gives them GGUF's names and orders."""
    logits = model(ids, use_cache=False).logits.flatten(0, 1)
    torch.nn.functional.cross_entropy(logits, ids.flatten(), reduction="sum").backward()
    for weights in model.parameters():
        if weights.dim() > 1:
            weights.data = weights.grad
    saved = checkpoints.save(model, folder / "gradients")
    return arrays(tools.quantize(saved, folder / "theirs.gguf", "F32", "--allow-errors"))


def check(model, tmp_path, shape, *options):
    ids = make_ids(shape)
    folder = checkpoints.save(model, tmp_path / "saved")
    converted = tools.quantize(folder, tmp_path / "model.gguf", "F32", *options)
    ours, theirs = by_ternkit(converted, ids, tmp_path), by_torch(model, ids, tmp_path)
    matrices = {name for name, (dims, _) in theirs.items() if len(dims) > 1 and dims[1] > 1}
    assert all(name.endswith(NOT_MULTIPLIED) for name in matrices - set(ours))
    errors = {
        name: np.linalg.norm(values - theirs[name][1]) / np.linalg.norm(theirs[name][1])
        for name, (_, values) in ours.items()
    }
    assert {name: error for name, error in errors.items() if not error < 1e-3} == {}


@pytest.mark.parametrize("case", CASES)
def test_every_matrix_has_torch_s_gradient(case, tmp_path):
    """The sequences are longer than the windows, and than a block of attention."""
    family, changes = CASES[case]
    check(checkpoints.build(family, **changes), tmp_path, (2, 75))


@pytest.mark.parametrize("family", ["qwen3moe", "qwen35"])
def test_rotation_and_several_steps_change_nothing(family, tmp_path):
    check(checkpoints.build(family), tmp_path, (5, 130), "--fold", "--block", "128")


def fisher_by_torch(model, ids, folder, draws=24):
    """By the definition: the mean square of the gradient, for tokens that the model draws."""
    logits = model(ids, use_cache=False).logits[:, 1:].flatten(0, 1)
    matrices = [weights for weights in model.parameters() if weights.dim() > 1]
    sums = [torch.zeros_like(weights) for weights in matrices]
    for _ in range(draws):
        drawn = torch.multinomial(logits.detach().softmax(-1), 1).flatten()
        loss = torch.nn.functional.cross_entropy(logits, drawn, reduction="sum")
        gradients = torch.autograd.grad(loss, matrices, retain_graph=True)
        sums = [total + gradient**2 for total, gradient in zip(sums, gradients, strict=True)]
    for weights, total in zip(matrices, sums, strict=True):
        weights.data = total / draws / ids.numel()
    saved = checkpoints.save(model, folder / "fisher")
    return arrays(tools.quantize(saved, folder / "theirs.gguf", "F32", "--allow-errors"))


@pytest.mark.parametrize("family", ["llama", "qwen3moe"])
def test_a_sensitivity_has_the_sums_of_the_fisher_information(family, tmp_path):
    """Both sides are random estimates. The chunks are so short that the guess after the first
    token would add a third, if it counted."""
    model, chunks, length = checkpoints.build(family, tie_word_embeddings=False), 200, 4
    folder = checkpoints.save(model, tmp_path / "saved")
    converted = tools.quantize(folder, tmp_path / "model.gguf", "F32")
    text = ("--text", paths.PASSAGE, "--context", str(length), "--chunks", str(chunks))
    tools.run("gguf-run", "sensitivity", converted, tmp_path / "ours.gguf", *text)
    ids = runtimes.tokenize(converted, paths.PASSAGE.read_text(encoding="utf-8"))[: chunks * length]
    ours = arrays(tmp_path / "ours.gguf")
    theirs = fisher_by_torch(model, torch.tensor(ids).view(chunks, length), tmp_path)
    for name, (dims, values) in theirs.items():
        if len(dims) == 1 or "ffn_gate_inp" in name:  # neither norms nor routers are rounded
            continue
        for ending, axis in {"in_fisher": 1, "out_fisher": 2}.items():
            expected = values.reshape(-1, dims[1], dims[0]).sum(axis).flatten()
            found = ours[f"{name}.{ending}"][1]
            assert found.sum() == pytest.approx(expected.sum(), rel=0.15), name
            assert np.linalg.norm(found - expected) < 0.5 * np.linalg.norm(expected), name


def distillation_loss(student, teacher, ids):
    """For each token, the divergence over the teacher's best 64 guesses and all the rest as one."""

    def outcomes(shares, best):
        known = shares.gather(-1, best)
        return torch.cat([known, 1 - known.sum(-1, keepdim=True)], -1)

    wanted = teacher(ids, use_cache=False).logits.detach().double().softmax(-1)
    best = wanted.topk(64).indices
    t = outcomes(wanted, best)
    p = outcomes(student(ids, use_cache=False).logits.double().softmax(-1), best)
    return (t * (t / p).log()).sum(-1)


@pytest.mark.parametrize(
    ("family", "options", "changes"),
    [
        ("llama", ["Q4_K"], {"tie_word_embeddings": True}),
        ("qwen3moe", ["PQ2_0", "--lossy", "--fold", "--block", "128"], {}),
    ],
)
def test_every_scale_has_torch_s_gradient(family, options, changes, tmp_path):
    """That of a scale's logarithm is the sum of weight times gradient, in the stored basis.

    Training rounds the products of both passes to bytes, which here costs up to a tenth.
    """
    teacher, ids = checkpoints.build(family, **changes), make_ids((5, 130))
    folder = checkpoints.save(teacher, tmp_path / "saved")
    exact = tools.quantize(folder, tmp_path / "teacher.gguf", "F32")
    rounded = tools.quantize(folder, tmp_path / "student.gguf", *options, "--pure")
    loss = float(run_program(rounded, ids, tmp_path, TEACHER=str(exact)))
    ours = arrays(tmp_path / "ours.gguf")
    run_program(rounded, ids, tmp_path, TEACHER=str(exact), FAST="1")
    in_bytes = arrays(tmp_path / "ours.gguf")

    is_folded = "--fold" in options
    plain = tools.quantize(rounded, tmp_path / "plain.gguf", "F32", *["--unfold"] * is_folded)
    tools.run("gguf-export", plain, tmp_path / "student", "--format", "hf")
    student = AutoModelForCausalLM.from_pretrained(tmp_path / "student", dtype=torch.float32)
    losses = distillation_loss(student, teacher, ids)
    assert loss == pytest.approx(losses.mean().item(), rel=1e-3)
    losses.sum().backward()
    for weights in student.parameters():
        weights.data = weights.grad
    basis = ["--allow-errors", *["--fold", "--like", str(rounded)] * is_folded]
    saved = checkpoints.save(student, tmp_path / "gradients")
    gradients = arrays(tools.quantize(saved, tmp_path / "theirs.gguf", "F32", *basis))
    weights = arrays(tools.quantize(plain, tmp_path / "weights.gguf", "F32", *basis))

    assert all(name.endswith((".bias", "ffn_gate_inp.weight")) for name in set(weights) - set(ours))
    for name, (_, found) in ours.items():
        expected = (weights[name][1] * gradients[name][1]).reshape(found.size, -1).sum(1)
        assert np.linalg.norm(found - expected) < 1e-3 * np.linalg.norm(expected), name
        assert np.linalg.norm(in_bytes[name][1] - expected) < 0.15 * np.linalg.norm(expected), name
