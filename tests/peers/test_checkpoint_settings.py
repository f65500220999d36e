"""Files and settings of a checkpoint that change what it computes, and some that do not."""

import json

import pytest
import safetensors.torch
import transformers

from harness import checkpoints, container, tools
from harness.checkpoints import FAMILIES, PROMPT, ROPES, distance, edit_json, logprobs
from test_mlx import CHANGES, IN_MLX

CLOSE = 2e-3


def computed(source):
    found = tools.run("gguf-verify", source, "--run", "--tokens", ",".join(map(str, PROMPT)))
    return found.fields["last_logprobs"]


@pytest.mark.parametrize(
    "family", [family for family in IN_MLX if family not in ("gemma3", "phi3")]
)
@pytest.mark.parametrize("rope", ["linear", "yarn", "yarn-gain"])
def test_mlx_computes_the_same_rope_or_gets_no_folder(family, rope, tmp_path):
    own = FAMILIES[family][1].get("rope_parameters", {"rope_theta": 5000.0})
    changes = CHANGES.get(family, {}) | {"rope_parameters": own | ROPES[rope]}
    model = checkpoints.build(family, ternary=True, **changes)
    pack = tools.quantize(checkpoints.save(model, tmp_path / "saved"), tmp_path / "p.gguf", "PQ2_0")
    export = ("gguf-export", pack, tmp_path / "mlx")
    if family in ("qwen3moe", "mixtral", "gemma2", "lfm2"):
        assert "mlx-lm reads no setting" in tools.refusal(*export, "--format", "mlx")
        return
    tools.run(*export, "--format", "mlx", "--no-sync")
    assert distance(checkpoints.mlx_logprobs(tmp_path / "mlx"), logprobs(model)) < CLOSE
    back = tools.quantize(tmp_path / "mlx", tmp_path / "back.gguf", "F32")
    assert distance(computed(back), logprobs(model)) < CLOSE


def test_ordinary_oddities_change_nothing(tmp_path):
    model = checkpoints.build("qwen3", tie_word_embeddings=True)
    saved = checkpoints.save(model.model, tmp_path / "bare")
    assert "embed_tokens.weight" in safetensors.torch.load_file(saved / "model.safetensors")
    stale = {"quant_method": "bitsandbytes", "load_in_4bit": True}
    limits = [float("nan"), float("inf"), -float("inf"), 'a "NaN\\']
    edit_json(saved / "config.json", quantization_config=stale, limits=limits)
    assert distance(computed(saved), logprobs(model)) < CLOSE


def test_bias_that_transformers_ignores_is_refused(tmp_path):
    saved = checkpoints.save(checkpoints.build("llama"), tmp_path / "saved")
    edit_json(saved / "config.json", mlp_bias=False)
    assert "_proj.bias" in tools.refusal("gguf-verify", saved)


def test_chat_settings_go_in_and_out(tmp_path):
    saved = checkpoints.save(checkpoints.build("qwen3"), tmp_path / "saved")
    tokenizer = transformers.AutoTokenizer.from_pretrained(saved)
    tokenizer.chat_template = {"default": "{{ messages }}", "rag": "{{ documents }}"}
    tokenizer.save_pretrained(saved)
    settings = {"do_sample": True, "temperature": 0.6, "top_k": 20, "top_p": 0.95}
    settings |= {"repetition_penalty": 1.05, "eos_token_id": [0, 1]}
    (saved / "generation_config.json").write_text(json.dumps(settings))
    made = tools.quantize(saved, tmp_path / "made.gguf", "F32")
    assert container.load(made).key("tokenizer.ggml.eot_token_id").value == 1
    assert container.load(made).key("general.sampling.top_k").value == 20

    back = tmp_path / "back"
    tools.run("gguf-export", made, back, "--format", "hf", "--no-sync")
    loaded = transformers.GenerationConfig.from_pretrained(back)
    assert {name: getattr(loaded, name) for name in settings} == settings
    assert transformers.AutoTokenizer.from_pretrained(back).chat_template == tokenizer.chat_template
