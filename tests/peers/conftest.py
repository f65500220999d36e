"""Fixtures that several test files share."""

import os
from pathlib import Path

import pytest

from harness import paths, runtimes, tools

# A thread that spins while it waits slows llama.cpp a hundredfold when the cores are shared.
os.environ["OMP_WAIT_POLICY"] = "passive"

# What CI runs: the trained model, each runtime and every kind of writer, in a few minutes.
IN_CI = {
    "test_adapter_kinds",
    "test_answers",
    "test_calibration",
    "test_cards",
    "test_chat",
    "test_checkpoint_settings",
    "test_checkpoints",
    "test_codecs",
    "test_edit",
    "test_families",
    "test_gguf_run",
    "test_gradients",
    "test_jinja",
    "test_k_quants",
    "test_lora",
    "test_mistral",
    "test_mlx",
    "test_modelfile",
    "test_models",
    "test_ollama",
    "test_readers",
    "test_real_input",
    "test_requantize",
    "test_rotation",
    "test_runtime_support",
    "test_server_templates",
    "test_shards",
    "test_sizes",
    "test_slips",
    "test_tokenizers",
}
# These families would double the time of those files, so CI tries them only in the tests below.
# The suites hold stored answers for them too.
TRIED_ONCE = {"mixtral", "gemma2", "gemma3", "phi3", "smollm3", "granite", "lfm2", "gpt-oss"}
ALSO_IN_CI = {"test_all_compute_the_same", "test_every_size_and_tensor_is_checked"}
TOO_SLOW = {"test_a_sound_file_passes_against_its_source_and_another_does_not"}


def is_in_ci(item) -> bool:
    values = item.callspec.params.values() if hasattr(item, "callspec") else ()
    is_left_out = bool(TRIED_ONCE & set(map(str, values))) or item.originalname in TOO_SLOW
    return item.originalname in ALSO_IN_CI or (item.path.stem in IN_CI and not is_left_out)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if is_in_ci(item):
            item.add_marker(pytest.mark.ci)


@pytest.fixture(scope="session")
def trained_prompt() -> list[int]:
    """The first tokens of the passage, in the trained model's vocabulary."""
    return runtimes.tokenize(paths.TRAINED_MODEL, paths.PASSAGE.read_text(encoding="utf-8"))[:32]


@pytest.fixture(scope="session")
def trained_tq2(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The trained model as llama-quantize writes it for TQ2_0.

    Only ffn_down has rows that fit the group; the other matrices fall back to other types.
    """
    output = tmp_path_factory.mktemp("trained") / "smollm2-TQ2_0.gguf"
    tools.llama("llama-quantize", paths.TRAINED_MODEL, output, "TQ2_0", str(runtimes.THREADS))
    return output


@pytest.fixture(scope="session")
def trained_logits(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The trained model's logits on the passage, for runtimes.divergence."""
    output = tmp_path_factory.mktemp("trained") / "logits"
    options = (*runtimes.ON_PASSAGE, "--kl-divergence-base", output)
    tools.llama("llama-perplexity", "-m", paths.TRAINED_MODEL, *options)
    return output
