"""Each class in model/families/ against transformers' own definition of its config."""

import json
import re

import pytest
import transformers

from harness import checkpoints, container, paths, tools
from harness.checkpoints import FAMILIES

# What formats/checkpoint/ reads for every class.
READ_FOR_ALL = {
    "hidden_act",
    "layer_types",
    "linear_value_head_dim",
    "rope_parameters",
    "tie_word_embeddings",
    "use_sliding_window",
}
# What changes no logit. Qwen's windows count only under use_sliding_window, which is refused.
HARMLESS = {
    "attention_dropout",
    "bos_token_id",
    "eos_token_id",
    "initializer_range",
    "output_router_logits",
    "pad_token_id",
    "pretraining_tp",
    "router_aux_loss_coef",
    "use_cache",
    "max_window_layers",
    "embd_pdrop",
    "resid_pdrop",
    "router_jitter_noise",
    "_sliding_window_pattern",
}
HARMLESS_IN = {"qwen2": {"sliding_window"}, "qwen3": {"sliding_window"}}
HARMLESS_IN["smollm3"] = {"sliding_window"}
HARMLESS_IN["qwen3_moe"] = {"sliding_window", "num_local_experts"}


def family_source(model_type):
    files = (paths.PEERS.parents[1] / "model" / "families").glob("*.c")
    (source,) = (text for file in files if f', "{model_type}", "' in (text := file.read_text()))
    return source


def test_every_class_is_tested(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "none"}')
    listed = re.search(r"imports only (.*)\. Convert", tools.refusal("gguf-inspect", tmp_path))[1]
    assert set(listed.split(", ")) == {own for own, _ in FAMILIES.values()}


@pytest.mark.parametrize("family", FAMILIES)
def test_every_setting_is_read_or_harmless(family):
    model_type = FAMILIES[family][0]
    own = transformers.AutoConfig.for_model(model_type).to_dict().keys()
    own -= transformers.PreTrainedConfig().to_dict().keys()
    own -= READ_FOR_ALL | HARMLESS | HARMLESS_IN.get(model_type, set())
    assert {name for name in own if f'{{"{name}", ' not in family_source(model_type)} == set()


@pytest.mark.parametrize("family", FAMILIES)
def test_defaults_are_transformers(family, tmp_path):
    """A config with only what shapes the tensors imports as the one that transformers completes."""
    model_type, own = FAMILIES[family]
    folder = checkpoints.save(checkpoints.build(family), tmp_path / "saved")
    saved = json.loads((folder / "config.json").read_text())
    shapes = re.compile(r"(size|heads|layers|dim|experts|per_tok)$")
    bare = {name: value for name, value in saved.items() if shapes.search(name)}
    bare |= {name: value for name, value in own.items() if name != "rope_parameters"}
    whole = transformers.AutoConfig.for_model(model_type, **bare).to_dict()
    keys = []
    for config in bare | {"model_type": model_type}, whole:
        (folder / "config.json").write_text(json.dumps(config | {"eos_token_id": 0}))
        imported = container.load(tools.quantize(folder, tmp_path / "o.gguf", "F16", "--force"))
        keys.append([key for key in imported.keys if not key.name.startswith("tokenizer.")])
    assert keys[0] == keys[1]
