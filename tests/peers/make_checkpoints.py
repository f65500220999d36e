"""Write tests/packs/checkpoints: tiny folders, and what transformers computes from them."""

import json
import shutil
from pathlib import Path
from typing import Any

import transformers

from harness import checkpoints, paths, quantized

TARGET = paths.PACKS / "checkpoints"
PROMPT = [1 + 7 * i % 31 for i in range(40)]
SMALL = {"vocab_size": 32, "hidden_size": 32, "intermediate_size": 32}
SMALL |= {"num_attention_heads": 2, "num_key_value_heads": 1}
TOWER = {"hidden_size": 8, "intermediate_size": 16, "num_hidden_layers": 1}
TOWER |= {"num_attention_heads": 2, "image_size": 8, "patch_size": 2, "vision_use_head": False}
LONG_ROPE = checkpoints.FAMILIES["phi3"][1]["rope_parameters"]
LONG_ROPE |= {name: LONG_ROPE[name][::4] for name in ("short_factor", "long_factor")}

# The family, how its matrices are quantized, and its other settings.
FOLDERS: dict[str, tuple[str, str, checkpoints.Settings]] = {
    "gemma2": ("gemma2", "", {"head_dim": 16}),
    "gemma3": ("gemma3", "", {"head_dim": 16, "num_hidden_layers": 2, "sliding_window_pattern": 2}),
    "gpt-oss": ("gpt-oss", "", {"head_dim": 16}),
    "gpt-oss-mxfp4": ("gpt-oss", "mxfp4", {"head_dim": 16}),
    "granite-packed": ("granite", "packed", {}),
    "lfm2": ("lfm2", "", {"block_auto_adjust_ff_dim": False}),
    "mixtral-gptq": ("mixtral", "gptq_v2", {"intermediate_size": 64, "num_hidden_layers": 1}),
    "phi3-fp8": ("phi3", "fp8", {"rope_parameters": LONG_ROPE}),
    "smollm3-awq": ("smollm3", "awq", {}),
}


def build(family: str, changes: checkpoints.Settings) -> Any:
    settings: checkpoints.Settings = SMALL | changes
    model = checkpoints.build(family, **settings)
    if family == "gemma3":
        settings = {"text_config": model.config.to_dict(), "vision_config": TOWER}
        config = transformers.AutoConfig.for_model(family, **settings, mm_tokens_per_image=4)
        model = checkpoints.seed(transformers.AutoModelForImageTextToText.from_config(config))
    return model.bfloat16()


def write(folder: Path, family: str, scheme: str, changes: checkpoints.Settings) -> list[float]:
    """Return the log-probabilities after the prompt."""
    model, plain = build(family, changes), folder.with_name("plain")
    for place in folder, plain:
        model.save_pretrained(place)
    (folder / "generation_config.json").unlink()
    meant = quantized.quantize(folder, scheme) if scheme else {}
    quantized.rewrite(plain, lambda arrays: arrays.update(meant))
    if family == "gemma3":
        images = {"image_mean": [0.5, 0.4, 0.3], "image_std": [0.2, 0.3, 0.4]}
        checkpoints.edit_json(folder / "preprocessor_config.json", **images)
    expected = checkpoints.logprobs(checkpoints.load(plain), PROMPT)
    shutil.rmtree(plain)
    return [round(float(value), 5) for value in expected]


if __name__ == "__main__":
    shutil.rmtree(TARGET, ignore_errors=True)
    answers = {name: write(TARGET / name, *recipe) for name, recipe in FOLDERS.items()}
    (TARGET / "logprobs.json").write_text(json.dumps({"prompt": PROMPT} | answers) + "\n")
