"""Projectors beside those of llama.cpp's converter, and in llama.cpp."""

import copy
import json
import subprocess
import sys

import numpy as np
import pytest
import transformers
from huggingface_hub import snapshot_download

from harness import checkpoints, container, paths, tools
from harness.checkpoints import PROMPT, distance, logprobs
from harness.container import U32
from harness.quantized import rewrite
from test_mistral import ours

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
SIZES = {"hidden_size": 32, "intermediate_size": 64, "patch_size": 4}
SIGLIP = SIZES | {"num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 32}


def build(kind):
    text = checkpoints.build("llama" if kind == "idefics3" else kind).config.to_dict()
    if kind == "qwen35":
        own = {"depth": 3, "num_heads": 2, "out_hidden_size": 256, "num_position_embeddings": 16}
        config = transformers.Qwen3_5Config(text_config=text, vision_config=SIZES | own)
    elif kind == "gemma3":
        config = transformers.Gemma3Config(
            text_config=text, vision_config=SIGLIP, mm_tokens_per_image=16
        )
    else:
        config = transformers.Idefics3Config(text_config=text, vision_config=SIGLIP)
    return checkpoints.seed(transformers.AutoModelForImageTextToText.from_config(config))


def rename(folder, old, new):
    rewrite(folder, lambda a: a.update({k.replace(old, new): a.pop(k) for k in list(a)}))


def save(kind, folder):
    model = build(kind)
    checkpoints.save(model, folder)
    images = {"image_mean": [0.5, 0.4, 0.3], "image_std": [0.2, 0.3, 0.4], "image_seq_length": 16}
    checkpoints.edit_json(folder / "preprocessor_config.json", **images)
    return model


def project(folder, output, type_name="F16"):
    return tools.quantize(folder, output, type_name, "--projector")


def expect_the_converter_s(folder, made, tmp_path, type_name="f16"):
    script = [sys.executable, paths.PEERS / "harness" / "run_converter.py", paths.CONVERTERS]
    options = ["--mmproj", "--outfile", tmp_path / "theirs.gguf", "--outtype", type_name]
    subprocess.run([*script, folder, *options], check=True)
    files = [container.load(path) for path in (made, tmp_path / "theirs.gguf")]
    keys = [{key.name: key for key in f.keys if key.name.startswith("clip.")} for f in files]
    assert keys[0] == keys[1]
    tensors = [{tensor.name: tensor for tensor in f.tensors} for f in files]
    assert [name for name in tensors[0] | tensors[1] if tensors[0][name] != tensors[1][name]] == []
    for path in made, tmp_path / "theirs.gguf":
        tools.run("gguf-verify", path, "--strict")


@pytest.mark.parametrize("kind", ["qwen35", "gemma3", "idefics3"])
def test_both_parts_of_a_seeded_model(kind, tmp_path):
    folder = tmp_path / "saved"
    model = save(kind, folder)
    text = tools.run("gguf-quantize", folder, tmp_path / "text.gguf", "F32")
    assert distance(ours(tmp_path / "text.gguf", PROMPT), logprobs(model)) < 1e-3
    (fix,) = (f["fix"] for f in text.fields["findings"] if f["code"] == "checkpoint.text_only")
    made = tools.follow(fix, tmp_path).with_name("mmproj.gguf")
    tools.run("gguf-verify", tmp_path / "text.gguf", "--with", made, "--strict")
    if kind == "gemma3":  # the converter knows only the names of transformers 4
        rename(folder, "vision_tower.", "vision_tower.vision_model.")
    expect_the_converter_s(folder, made, tmp_path)
    expect_the_converter_s(folder, project(folder, tmp_path / "8.gguf", "Q8_0"), tmp_path, "q8_0")


def test_mergers_within_the_tower(tmp_path):
    folder = tmp_path / "saved"
    save("qwen35", folder)

    def add_mergers(arrays):
        for name in [name for name in arrays if ".merger." in name]:
            for number in range(2):
                array = arrays[name].repeat(4) if ".norm." in name else arrays[name]
                arrays[name.replace("merger", f"deepstack_merger_list.{number}")] = array + number

    rewrite(folder, add_mergers)
    vision = json.loads((folder / "config.json").read_text())["vision_config"]
    checkpoints.edit_json(
        folder / "config.json", vision_config=vision | {"deepstack_visual_indexes": [0, 2]}
    )
    expect_the_converter_s(folder, project(folder, tmp_path / "ours.gguf"), tmp_path)


def test_tower_as_mlx_saves_it(tmp_path):
    folder = tmp_path / "saved"
    save("qwen35", folder)
    usual = project(folder, tmp_path / "usual.gguf")
    name = "model.visual.patch_embed.proj.weight"
    rewrite(folder, lambda a: a.update({name: a[name].permute(0, 2, 3, 4, 1).contiguous()}))
    rename(folder, "model.visual.", "vision_tower.")
    assert project(folder, tmp_path / "mlx.gguf").read_bytes() == usual.read_bytes()


@pytest.mark.parametrize("kind", ["qwen35", "gemma3", "idefics3"])
def test_every_size_and_tensor_is_checked(kind, tmp_path):
    save(kind, tmp_path / "saved")
    good = container.load(project(tmp_path / "saved", tmp_path / "good.gguf"))
    unchecked = ("head_count", "projection_dim", "preproc_image_size")
    sizes = [k for k in good.keys if k.name.startswith("clip.") and k.kind == U32]
    for key in (key for key in sizes if not key.name.endswith(unchecked)):
        for value in key.value * 2, key.value // 2:
            faulty = copy.deepcopy(good)
            faulty.put(key.name, U32, value)
            if "scale_factor" not in key.name or kind != "gemma3":  # which only pools
                assert "model." in tools.refusal("gguf-verify", faulty.save(tmp_path / "f.gguf"))
    for index, tensor in enumerate(good.tensors):
        faulty = copy.deepcopy(good)
        del faulty.tensors[index]
        assert tensor.name in tools.refusal("gguf-verify", faulty.save(tmp_path / "f.gguf"))


def test_trained_model_describes_a_picture(tmp_path):
    snapshot = snapshot_download(SMOLVLM, allow_patterns=["*.json", "*.safetensors", "*.txt"])
    projector = project(f"hf:{SMOLVLM}", tmp_path / "mmproj.gguf")
    expect_the_converter_s(snapshot, projector, tmp_path)
    text = tools.quantize(f"hf:{SMOLVLM}", tmp_path / "text.gguf", "Q8_0")
    y, x = np.mgrid[-128:128, -128:128]
    pixels = np.where((x * x + y * y < 90 * 90)[..., None], [255, 0, 0], 255).astype(np.uint8)
    (tmp_path / "disc.ppm").write_bytes(b"P6 256 256 255\n" + pixels.tobytes())
    single = tmp_path / "single.gguf"  # one tile in place of 17, to be quick
    tools.run("gguf-edit", projector, single, "--set", "clip.vision.preproc_image_size=512")
    question = ("-p", "What shape and colour is in the picture?", "--temp", "0", "-n", "24")
    files = ("-m", text, "--mmproj", single, "--image", tmp_path / "disc.ppm")
    answer = tools.llama("llama-mtmd-cli", *files, *question).lower()
    assert "red" in answer
    assert "circle" in answer
