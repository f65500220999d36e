"""What is particular to each family: in llama.cpp b9222, in gguf-run, and after an export."""

import numpy as np
import pytest
import torch
import transformers

from harness import checkpoints, container, paths, runtimes, tools
from harness.checkpoints import PROMPT, RUNTIME_TOLERANCE, YARN, distance, edit_json, logprobs
from harness.runtimes import LLAMA_0_9, LLAMA_9222
from test_checkpoints import convert_with_llama_cpp, export
from test_mistral import LONG, ours

NEWER = ["mixtral", "gemma2", "gemma3", "phi3", "smollm3", "granite", "lfm2", "gpt-oss"]
SLIDING, FULL = "sliding_attention", "full_attention"
LONG_ROPE = checkpoints.FAMILIES["phi3"][1]["rope_parameters"] | {"partial_rotary_factor": 1.0}
LONG_ROPE |= {"short_factor": [1.1] * 32, "long_factor": [1 + i / 3 for i in range(32)]}

VARIANTS = {
    **{family: (family, {}) for family in NEWER},
    "gemma2 with another scalar": ("gemma2", {"query_pre_attn_scalar": 100}),
    "gemma3 with another scalar": ("gemma3", {"query_pre_attn_scalar": 100}),
    "gemma2 at the 27B's depth": ("gemma2", {"num_hidden_layers": 46, "query_pre_attn_scalar": 64}),
    "gemma3 with a cap": ("gemma3", {"final_logit_softcapping": 3.0, "tie_word_embeddings": False}),
    "gemma3 in threes": ("gemma3", {"layer_types": [SLIDING, SLIDING, FULL] * 2}),
    "gemma3 with no window": ("gemma3", {"layer_types": [FULL] * 6}),
    "llama with LongRoPE": ("llama", {"rope_parameters": LONG_ROPE}),
    "lfm2 as it is stated": ("lfm2", {"block_auto_adjust_ff_dim": False, "conv_L_cache": 4}),
    "gpt-oss unscaled": ("gpt-oss", {"rope_parameters": {"rope_type": "default"}}),
}


def save(family, folder, **changes):
    model = checkpoints.build(family, **changes)
    return model, checkpoints.save(model, folder / "saved")


def go_both_ways(model, folder, tmp_path, *options):
    imported = tools.quantize(folder, tmp_path / "model.gguf", "F32", *options)
    expected = logprobs(model, LONG)
    assert distance(ours(imported, LONG), expected) < 1e-3
    again = checkpoints.load(export(imported, tmp_path / "again"))
    assert type(again) is type(model)
    assert distance(logprobs(again, LONG), expected) < 1e-3
    return imported


@pytest.mark.parametrize("variant", VARIANTS)
def test_all_compute_the_same(variant, tmp_path):
    family, changes = VARIANTS[variant]
    model, folder = save(family, tmp_path, **changes)
    imported = go_both_ways(model, folder, tmp_path, "--strict")
    tools.run("gguf-verify", imported, "--against", folder, "--for", "llama.cpp@b9222", "--strict")
    assert distance(LLAMA_9222.logprobs(imported, PROMPT), logprobs(model)) < RUNTIME_TOLERANCE
    text = paths.PASSAGE.read_text(encoding="utf-8")[:500]
    tokens = transformers.AutoTokenizer.from_pretrained(folder).encode(text)
    assert runtimes.tokenize(imported, text) == tokens


@pytest.mark.parametrize("family", NEWER)
def test_generation_follows_transformers(family, tmp_path):
    """It passes the end of each window, and the length from which LongRoPE stretches."""
    model, folder = save(family, tmp_path)
    edit_json(folder / "generation_config.json", eos_token_id=0)
    prompt = LONG[:20]
    ids = ",".join(map(str, prompt))
    options = ("--tokens", ids, "--predict", "24", "--precise")
    made = tools.run("gguf-run", "generate", folder, *options).fields["generated"]
    assert len(made) > 14
    assert made == [int(logprobs(model, prompt + made[:i]).argmax()) for i in range(len(made))]


@pytest.mark.parametrize("family", ["mixtral", "smollm3", "granite", "lfm2", "gpt-oss"])
def test_tensors_are_those_of_llama_cpp_s_converter(family, tmp_path):
    _, folder = save(family, tmp_path)
    made = container.load(tools.quantize(folder, tmp_path / "ours.gguf", "F32")).tensors
    theirs = container.load(convert_with_llama_cpp(folder, tmp_path / "theirs.gguf")).tensors
    assert {t.name: (t.dims, t.data) for t in made} == {t.name: (t.dims, t.data) for t in theirs}


@pytest.mark.parametrize("family", NEWER)
def test_mix_is_llama_quantize_s_and_calibration_helps(family, tmp_path):
    _, folder = save(family, tmp_path)
    source = tools.quantize(folder, tmp_path / "F16.gguf", "F16")
    tools.llama("llama-quantize", source, tmp_path / "theirs.gguf", "Q3_K_M")
    plain = tools.quantize(source, tmp_path / "plain.gguf", "Q3_K_M")
    types = [
        {tensor.name: tensor.type_id for tensor in container.load(path).tensors}
        for path in (plain, tmp_path / "theirs.gguf")
    ]
    assert types[0] == types[1]
    text = tmp_path / "text.txt"
    text.write_text(paths.PASSAGE.read_text(encoding="utf-8") * 3)
    window = ("--context", "128")
    calibrated = tools.quantize(source, tmp_path / "c.gguf", "Q3_K_M", "--calibrate", text, *window)
    scores = [
        tools.run("gguf-run", "score", path, "--text", text, "--against", source, *window).fields
        for path in (plain, calibrated)
    ]
    assert scores[1]["kl_divergence"] < 0.7 * scores[0]["kl_divergence"]


@pytest.mark.parametrize("family", NEWER[1:])
def test_rotation_is_refused_where_no_runtime_applies_one(family, tmp_path):
    _, folder = save(family, tmp_path)
    refusal = tools.refusal("gguf-quantize", folder, tmp_path / "o.gguf", "F32", "--fold")
    assert "qwen35" in refusal


def test_ramp_that_is_not_rounded_is_kept_and_its_loss_is_told(tmp_path):
    rope = YARN | {"rope_theta": 5000.0, "truncate": False}
    model, folder = save("gpt-oss", tmp_path, rope_parameters=rope)
    imported = go_both_ways(model, folder, tmp_path)
    assert "in a text of" in tools.run("gguf-verify", imported).messages("warning")[0]
    assert distance(LLAMA_0_9.logprobs(imported, LONG), logprobs(model, LONG)) > RUNTIME_TOLERANCE


def test_window_of_phi3_is_kept_and_its_loss_is_told(tmp_path):
    model, folder = save("phi3", tmp_path, sliding_window=11)
    imported = go_both_ways(model, folder, tmp_path)
    report = tools.run("gguf-verify", imported)
    assert "window of 11 tokens" in report.messages("warning")[0]
    assert "over 32 tokens" in report.messages("note")[0]
    assert distance(ours(imported, LONG[:30]), logprobs(model, LONG[:30])) < 1e-3


def test_irregular_windows_need_a_new_build(tmp_path):
    model, folder = save("gemma2", tmp_path, layer_types=[FULL, SLIDING])
    imported = go_both_ways(model, folder, tmp_path)
    assert distance(LLAMA_0_9.logprobs(imported, PROMPT), logprobs(model)) < RUNTIME_TOLERANCE
    assert distance(LLAMA_9222.logprobs(imported, PROMPT), logprobs(model)) > RUNTIME_TOLERANCE
    assert "sliding_window_pattern" in tools.refusal(
        "gguf-verify", imported, "--for", "llama.cpp@b9222"
    )


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("smollm3", {"no_rope_layers": [1, 0, 1, 1]}),
        ("gemma2", {"final_logit_softcapping": None}),
        ("gemma3", {"use_bidirectional_attention": True}),
        ("gemma3", {"hidden_activation": "gelu"}),
        ("lfm2", {"conv_bias": True}),
        ("lfm2", {"layer_types": ["conv", SLIDING, "conv"]}),
        ("gpt-oss", {"swiglu_limit": 5}),
    ],
)
def test_what_no_key_can_say_is_refused_by_name(family, settings, tmp_path):
    _, folder = save(family, tmp_path)
    edit_json(folder / "config.json", **settings)
    assert next(iter(settings)) in tools.refusal("gguf-inspect", folder)


def test_factors_beside_matrices_count(tmp_path):
    """llama.cpp's converter writes them for NVFP4, and runtimes apply them to any type."""
    model, folder = save("qwen3moe", tmp_path)
    plain = tools.quantize(folder, tmp_path / "plain.gguf", "F32")
    scaled = container.load(plain)
    for name, factors in ("blk.0.attn_v", [4]), ("blk.1.ffn_up_exps", [2, 4, 0.5, 8]):
        matrix, own = scaled.tensor(f"{name}.weight"), np.array(factors, "<f4")
        weights = np.frombuffer(matrix.data, "<f4").reshape(len(own), -1)
        matrix.data = (weights / own[:, None]).tobytes()
        scaled.tensors.append(container.Tensor(f"{name}.scale", [len(own)], 0, own.tobytes()))
    path = scaled.save(tmp_path / "scaled.gguf")
    assert distance(LLAMA_0_9.logprobs(path, PROMPT), logprobs(model)) < RUNTIME_TOLERANCE
    assert distance(ours(path, PROMPT), logprobs(model)) < 1e-3
    tools.run("gguf-verify", path, "--against", plain, "--strict")
    tools.run("gguf-verify", plain, "--against", path, "--strict")
    again = checkpoints.load(export(path, tmp_path / "again"))
    assert all(map(torch.equal, again.parameters(), model.parameters()))
