"""The backward pass against torch's autograd, through every mixer and feed-forward."""

import subprocess

import numpy as np
import pytest
import torch

from harness import checkpoints, container, paths, tools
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


def by_ternkit(model, ids, folder):
    program = paths.ternkit_tool("..") / "tests" / "gradients"
    numbers = map(str, [ids.shape[1], *ids.flatten().tolist()])
    subprocess.run([program, model, folder / "ours.gguf", *numbers], check=True)
    return arrays(folder / "ours.gguf")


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
    ids = torch.tensor([3 + 41 * i % 390 for i in range(shape[0] * shape[1])]).reshape(shape)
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
