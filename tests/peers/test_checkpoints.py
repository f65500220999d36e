"""Folders that transformers saves compute the same in llama.cpp, and again after an export."""

import json
import math
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from transformers.integrations.bitnet import WeightQuant, pack_weights

import convert_checkpoint
from harness import checkpoints, container, paths, runtimes, tools
from harness.checkpoints import FAMILIES, PROMPT, ROPES, RUNTIME_TOLERANCE, YARN, distance, logprobs
from harness.runtimes import LLAMA_0_9


def export(source, folder, *options):
    tools.run("gguf-export", source, folder, "--format", "hf", "--no-sync", *options)
    return folder


def same_weights(a, b):
    return tools.attempt("gguf-diff", a, b).fields["same_weights"]


def go_both_ways(folder, expected, tmp_path):
    imported = tools.quantize(folder, tmp_path / "model.gguf", "F32")
    tools.run("gguf-verify", imported, "--against", folder, "--for", "llama.cpp", "--strict")
    assert distance(LLAMA_0_9.logprobs(imported, PROMPT), expected) < RUNTIME_TOLERANCE
    again = export(imported, tmp_path / "again", "--split", "1M")
    assert len(list(again.glob("model-*.safetensors"))) > 1
    assert distance(logprobs(checkpoints.load(again)), expected) < 1e-4
    return imported


@pytest.mark.parametrize("family", FAMILIES)
def test_family_goes_in_and_out(family, tmp_path):
    model = checkpoints.build(family)
    folder = checkpoints.save(model, tmp_path / "saved", max_shard_size="1MB")
    go_both_ways(folder, logprobs(model), tmp_path)


@pytest.mark.parametrize("family", ["qwen3moe", "qwen35moe"])
def test_experts_are_read_from_one_array_or_many(family, tmp_path):
    model = checkpoints.build(family)
    usual = checkpoints.save(model, tmp_path / "usual")
    fused = checkpoints.save(model, tmp_path / "fused", save_original_format=False)
    assert any("gate_up_proj" in name for name in load_file(fused / "model.safetensors"))
    assert same_weights(usual, fused)


@pytest.mark.parametrize("rope", ROPES)
def test_stretched_rope_goes_in_and_out(rope, tmp_path):
    model = checkpoints.build("llama", rope_parameters=ROPES[rope] | {"rope_theta": 500.0})
    plain = checkpoints.build("llama", rope_parameters={"rope_type": "default", "rope_theta": 500})
    assert distance(logprobs(model), logprobs(plain)) > 10 * RUNTIME_TOLERANCE
    go_both_ways(checkpoints.save(model, tmp_path / "saved"), logprobs(model), tmp_path)


def test_older_names_of_rope_are_read(tmp_path):
    model = checkpoints.build("qwen3", rope_parameters=YARN | {"rope_theta": 500})
    folder = checkpoints.save(model, tmp_path / "saved")
    checkpoints.edit_json(folder / "config.json", rope_scaling=YARN)
    assert "both" in tools.attempt("gguf-inspect", folder).messages("error")[0]
    checkpoints.edit_json(folder / "config.json", rope_parameters=None, rope_theta=500)
    go_both_ways(folder, logprobs(model), tmp_path)


def test_irregular_layers_go_in_and_out(tmp_path):
    kinds = ["full_attention", "linear_attention", "linear_attention"]
    model = checkpoints.build("qwen35", num_hidden_layers=3, layer_types=kinds)
    go_both_ways(checkpoints.save(model, tmp_path / "saved"), logprobs(model), tmp_path)


def test_model_that_sees_gives_its_language_model(tmp_path):
    text = checkpoints.build("qwen35").config.to_dict()
    vision = {"depth": 1, "hidden_size": 32, "num_heads": 2, "out_hidden_size": 256}
    config = transformers.Qwen3_5Config(text_config=text, vision_config=vision)
    model = checkpoints.seed(transformers.Qwen3_5ForConditionalGeneration(config))
    folder = checkpoints.save(model, tmp_path / "saved")
    assert "images" in tools.run("gguf-inspect", folder).messages("note")[0]
    go_both_ways(folder, logprobs(model), tmp_path)


def add_mtp(folder):
    """transformers has no such block, so it is made of a copy of the last layer."""
    arrays = load_file(folder / "model.safetensors")
    for name in [name for name in arrays if ".layers.1." in name]:
        arrays[name.replace("model.layers.1.", "mtp.layers.0.")] = arrays[name] * 0.5
    for name in "norm", "pre_fc_norm_embedding", "pre_fc_norm_hidden":
        arrays[f"mtp.{name}.weight"] = torch.randn(256)
    arrays["mtp.fc.weight"] = torch.randn(256, 512)
    save_file(arrays, folder / "model.safetensors", {"format": "pt"})


def convert_with_llama_cpp(folder, output):
    script = [sys.executable, paths.PEERS / "harness" / "run_converter.py", paths.CONVERTERS]
    subprocess.run([*script, folder, "--outfile", output, "--outtype", "f32"], check=True)
    return output


def fold_in_place(folder, *, tied):
    """Fold every matrix that runtimes can, by the definition, and write the manifest."""
    arrays, listed, signs = load_file(folder / "model.safetensors"), [], {}
    walsh = torch.ones(1, 1)
    while len(walsh) < 128:
        walsh = torch.kron(torch.tensor([[1.0, 1], [1, -1]]), walsh) / math.sqrt(2)
    for name, weights in arrays.items():
        if weights.dim() != 2 or name.endswith(("_a.weight", "_b.weight")) or "mtp." in name:
            continue
        own = signs.setdefault(weights.shape[1], torch.randn(weights.shape[1]).sign())
        arrays[name] = ((weights * own).reshape(-1, 128) @ walsh).reshape(weights.shape)
        role = "inverse-after-lookup" if "embed" in name else "fold-before-matmul"
        listed.append({"name": name, "axis": -1, "role": role})
    save_file(arrays, folder / "model.safetensors", {"format": "pt"})
    transform = {"name": "normalized-signed-sylvester-walsh-hadamard", "sign_mode": "explicit"}
    manifest = {
        "schema_version": 3 if tied else 2,
        "tied_output": tied,
        "kind": "hadamard-weight-fold",
        "status": "requires-matching-runtime",
        "transform": transform | {"block_size": 128},
        "signs": {width: own.int().tolist() for width, own in signs.items()},
        "tensors": listed,
    }
    (folder / "hadamard_packing.json").write_text(json.dumps(manifest))


@pytest.mark.parametrize("tied", [False, True])
def test_folded_checkpoint_computes_what_the_plain_one_did(tied, tmp_path):
    model = checkpoints.build("qwen35", tie_word_embeddings=tied)
    folder = checkpoints.save(model, tmp_path / "saved")
    fold_in_place(folder, tied=tied)
    imported = container.load(go_both_ways(folder, logprobs(model), tmp_path))
    assert imported.key("prism.hadamard.version").value == 1 + tied
    assert imported.key("prism.hadamard.gdn_v_grouped").value


def test_mtp_block_is_what_llama_cpp_s_converter_makes(tmp_path):
    folder = checkpoints.save(checkpoints.build("qwen35"), tmp_path / "saved")
    add_mtp(folder)
    checkpoints.edit_json(folder / "config.json", mtp_num_hidden_layers=1)
    theirs = container.load(convert_with_llama_cpp(folder, tmp_path / "theirs.gguf"))
    imported = tools.quantize(folder, tmp_path / "ours.gguf", "F32")
    for source in imported, export(imported, tmp_path / "again"):
        ours = container.load(tools.quantize(source, tmp_path / "copy.gguf", "F32", "--force"))
        made = {tensor.name: np.frombuffer(tensor.data, "<f4") for tensor in ours.tensors}
        assert made.keys() == {tensor.name for tensor in theirs.tensors}
        for tensor in theirs.tensors:
            expected = np.frombuffer(tensor.data, "<f4")
            np.testing.assert_allclose(made[tensor.name], expected, rtol=1e-6, atol=1e-7)
        for key in "qwen35.block_count", "qwen35.nextn_predict_layers":
            assert ours.key(key) == theirs.key(key)


def make_bitnet(folder, linear_class, mode):
    """Rewrite a folder in one of BitNet's forms, and round the model's weights to match."""
    arrays, rounded = load_file(folder / "model.safetensors"), {}
    for name in [name for name in arrays if name.endswith("_proj.weight")]:
        rounded[name] = WeightQuant.apply(arrays[name])
        scale = rounded[name].abs().max().reshape(1)
        if mode == "offline":
            arrays[name] = pack_weights(rounded[name].sign().to(torch.int8))
            arrays[f"{name}_scale"] = 1 / scale if linear_class == "bitlinear" else scale
    save_file(arrays, folder / "model.safetensors", {"format": "pt"})
    settings = {"quant_method": "bitnet", "linear_class": linear_class, "quantization_mode": mode}
    checkpoints.edit_json(folder / "config.json", quantization_config=settings)
    return rounded


@pytest.mark.parametrize(
    ("family", "linear_class", "mode"),
    [
        ("bitnet", "autobitlinear", "offline"),
        ("bitnet", "autobitlinear", "online"),
        ("llama", "bitlinear", "offline"),
    ],
)
def test_bitnet_has_its_scale_the_right_way_up(family, linear_class, mode, tmp_path):
    model = checkpoints.build(family, attention_bias=False, mlp_bias=False)
    folder = checkpoints.save(model, tmp_path / "saved")
    with torch.compiler.set_stance("force_eager"):
        model.load_state_dict(make_bitnet(folder, linear_class, mode), strict=False)
        # transformers rounds each input to 8 bits.
        assert distance(logprobs(checkpoints.load(folder)), logprobs(model)) < 0.3
    copy = tools.quantize(folder, tmp_path / "I2_S.gguf", "COPY")
    assert same_weights(copy, folder)
    go_both_ways(folder, logprobs(model), tmp_path)
    packed = tools.run("gguf-quantize", folder, tmp_path / "packed.gguf", "--for", "llama.cpp")
    assert packed.fields["for"]["type"] == "TQ1_0"
    assert packed.fields["relative_error"] < 2**-11


def test_squared_relu_keeps_its_architecture_and_runs_here(tmp_path):
    model = checkpoints.build("bitnet", hidden_act="relu2")
    folder = checkpoints.save(model, tmp_path / "saved")
    imported = tools.quantize(folder, tmp_path / "model.gguf", "F32")
    assert container.load(imported).key("general.architecture").value == "bitnet-b1.58"
    tokens = torch.tensor([PROMPT])
    expected = math.exp(model(tokens, labels=tokens).loss.item())
    run = tools.attempt("gguf-verify", folder, "--run", "--tokens", ",".join(map(str, PROMPT)))
    assert run.fields["perplexity"] == pytest.approx(expected, rel=1e-4)
    again = checkpoints.load(export(imported, tmp_path / "again"))
    assert distance(logprobs(again), logprobs(model)) < 1e-4


def test_trained_model_has_the_tensors_and_tokens_of_the_script(tmp_path):
    expected = tmp_path / "script.gguf"
    convert_checkpoint.convert(
        paths.TRAINED_CHECKPOINT, expected, name="smollm2", pre_tokenizer="smollm"
    )
    difference = tools.attempt("gguf-diff", expected, paths.TRAINED_MODEL).fields
    assert difference["same_weights"]
    assert {key["change"] for key in difference["keys"]} == {"added"}


def test_trained_model_exports_whole(tmp_path):
    folded = tools.fold(paths.TRAINED_MODEL, tmp_path / "folded.gguf")
    folder = export(folded, tmp_path / "again")
    text = paths.PASSAGE.read_text(encoding="utf-8")
    before, after = map(
        transformers.AutoTokenizer.from_pretrained, (paths.TRAINED_CHECKPOINT, folder)
    )
    tokens = before.encode(text)
    assert after.encode(text) == tokens == runtimes.tokenize(paths.TRAINED_MODEL, text)
    chat = [{"role": "user", "content": "Hello"}]
    assert after.apply_chat_template(chat) == before.apply_chat_template(chat)
    expected = logprobs(checkpoints.load(paths.TRAINED_CHECKPOINT), tokens[:32])
    assert distance(logprobs(checkpoints.load(folder), tokens[:32]), expected) < 0.1  # F16, twice
