"""Mistral converts as in llama.cpp's converter, and runs as in transformers, window and all."""

import numpy as np
import pytest
import torch
import transformers

from harness import checkpoints, container, tools
from harness.checkpoints import PROMPT, RUNTIME_TOLERANCE, distance, logprobs
from harness.runtimes import LLAMA_0_9
from test_checkpoints import convert_with_llama_cpp, export

LONG = [3 + 41 * i % 390 for i in range(150)]


def save(folder, window):
    model = checkpoints.build("mistral", sliding_window=window)
    return model, checkpoints.save(model, folder)


def ours(path, tokens):
    ids = ",".join(map(str, tokens))
    report = tools.run("gguf-verify", path, "--run", "--precise", "--tokens", ids)
    return np.array(report.fields["last_logprobs"])


@pytest.mark.parametrize("window", [None, 4096])
def test_without_a_window_in_reach_it_is_llama(window, tmp_path):
    model, folder = save(tmp_path / "saved", window)
    imported = tools.quantize(folder, tmp_path / "ours.gguf", "F32", "--strict")
    theirs = convert_with_llama_cpp(folder, tmp_path / "theirs.gguf")
    made = {tensor.name: tensor.data for tensor in container.load(imported).tensors}
    assert made == {tensor.name: tensor.data for tensor in container.load(theirs).tensors}
    tools.run("gguf-verify", imported, "--against", folder, "--for", "llama.cpp", "--strict")
    assert distance(LLAMA_0_9.logprobs(imported, PROMPT), logprobs(model)) < RUNTIME_TOLERANCE
    assert distance(ours(folder, LONG), logprobs(model, LONG)) < 1e-3


@pytest.mark.parametrize("window", [5, 37])
def test_the_window_is_kept_and_its_loss_in_runtimes_is_told(window, tmp_path):
    model, folder = save(tmp_path / "saved", window)
    imported = tmp_path / "ours.gguf"
    for report in (
        tools.run("gguf-quantize", folder, imported, "F32"),
        tools.run("gguf-verify", imported),
    ):
        assert f"window of {window} tokens" in report.messages("warning")[0]
    expected = logprobs(model, LONG)
    assert distance(ours(imported, LONG), expected) < 1e-3

    within = LONG[:window]
    assert distance(LLAMA_0_9.logprobs(imported, within), logprobs(model, within)) < 0.02
    assert distance(LLAMA_0_9.logprobs(imported, LONG), expected) > 10 * RUNTIME_TOLERANCE

    again = checkpoints.load(export(imported, tmp_path / "again"))
    assert isinstance(again, transformers.MistralForCausalLM)
    assert distance(logprobs(again, LONG), expected) < 1e-4


def test_generation_slides_the_window_over_its_cache(tmp_path):
    model, folder = save(tmp_path / "saved", 7)
    prompt = LONG[:20]
    report = tools.run(
        "gguf-run", "generate", folder, "--tokens", ",".join(map(str, prompt)), "--predict", "40",
        "--precise",
    )  # fmt: skip
    made = report.fields["generated"]
    assert len(made) > 7
    with torch.no_grad():
        best = model(torch.tensor([prompt + made])).logits[0].argmax(-1)
    assert made == best[len(prompt) - 1 : -1].tolist()


def test_layers_of_two_kinds_are_refused(tmp_path):
    _, folder = save(tmp_path / "saved", 7)
    checkpoints.edit_json(folder / "config.json", layer_types=["full_attention"] * 2)
    assert "layer_types" in tools.refusal("gguf-inspect", folder)
