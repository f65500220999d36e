"""gguf-run against llama.cpp's tools, transformers and NumPy."""

import json
import re

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from harness import checkpoints, container, models, paths, runtimes, tools
from harness.checkpoints import FAMILIES, PROMPT, ROPES

CHUNKS = ("-c", "64", "--chunks", "4")
LLAMA_TEXT = ("-f", paths.PASSAGE, *CHUNKS, "-b", "64", "-t", str(runtimes.THREADS))


def run(*arguments):
    return tools.run("gguf-run", *arguments).fields


def figure(log, label):
    return [
        float(x)
        for x in re.search(label + r"\s*([\d.]+)(?: (?:±|\+/-) +([\d.]+))?", log).groups("0")
    ]


def quantize(output, *options):
    tools.llama(
        "llama-quantize",
        *options,
        "--token-embedding-type",
        "f16",
        paths.TRAINED_MODEL,
        output,
        "Q4_0",
        "2",
    )
    return output


def score(model, *options):
    return run("score", model, "--text", paths.PASSAGE, *CHUNKS, *options)


def test_figures_are_those_of_llama_perplexity(tmp_path):
    logits = ("--kl-divergence-base", tmp_path / "logits")
    log = tools.llama_log("llama-perplexity", "-m", paths.TRAINED_MODEL, *LLAMA_TEXT, *logits)
    rough = quantize(tmp_path / "Q4_0.gguf", "--pure")
    ours = score(rough, "--against", paths.TRAINED_CHECKPOINT)
    found = [ours["reference_perplexity"], ours["reference_perplexity_error"]]
    assert found == pytest.approx(figure(log, "Final estimate: PPL ="), rel=0.005)
    log = tools.llama_log("llama-perplexity", "-m", rough, *LLAMA_TEXT, *logits, "--kl-divergence")
    assert ours["kl_divergence"] == pytest.approx(figure(log, "Mean +KLD:")[0], rel=0.03)
    assert ours["kl_divergence_p99"] == pytest.approx(figure(log, "99.0% +KLD:")[0], rel=0.1)
    assert 100 * ours["top1_agreement"] == pytest.approx(figure(log, "Same top p:")[0], abs=3)


def test_k_quants_lose_what_they_do_in_llama_cpp(tmp_path):
    """This build multiplies 32 tokens or more in floats, by its BLAS, and fewer in 8 bits."""
    rough = tools.quantize(paths.TRAINED_MODEL, tmp_path / "Q4_K_M.gguf", "Q4_K_M")
    logits = ("--kl-divergence-base", tmp_path / "logits")
    tools.llama_log("llama-perplexity", "-m", paths.TRAINED_MODEL, *LLAMA_TEXT, *logits)
    for ours, theirs in ((["--precise"], []), ([], ["-ub", "16"])):
        options = (*LLAMA_TEXT, *logits, "--kl-divergence", *theirs)
        expected = figure(tools.llama_log("llama-perplexity", "-m", rough, *options), "Mean +KLD:")
        found = score(rough, "--against", paths.TRAINED_MODEL, *ours)["kl_divergence"]
        assert found == pytest.approx(expected[0], rel=0.05)


def test_choices_have_the_probabilities_that_transformers_gives(tmp_path):
    questions = [
        {"question": "The capital of France is", "choices": ["Rome", "Paris"], "answer": 1},
        {
            "question": "Q: What do bees make?\nA:",
            "choices": ["Honey", "A lot of milk"],
            "answer": 0,
        },
    ]
    (tmp_path / "q.jsonl").write_text("\n".join(map(json.dumps, questions)))
    ours = run("score", paths.TRAINED_CHECKPOINT, "--choices", tmp_path / "q.jsonl", "--precise")
    model = AutoModelForCausalLM.from_pretrained(paths.TRAINED_CHECKPOINT, dtype=torch.float32)
    encode = AutoTokenizer.from_pretrained(paths.TRAINED_CHECKPOINT).encode
    result = ours["choices"]["models"][0]
    for question, found in zip(questions, result["by_question"], strict=True):
        known = len(encode(question["question"]))
        for choice, logprob in zip(question["choices"], found["logprobs"], strict=True):
            ids = torch.tensor(encode(f"{question['question']} {choice}"))
            logprobs = model(ids[None]).logits[0, known - 1 : -1].log_softmax(-1)
            expected = logprobs.gather(1, ids[known:, None]).sum().item()
            assert logprob == pytest.approx(expected, abs=1e-3)
    assert result["accuracy"] == 1


def test_greedy_text_is_llama_cpps():
    prompt = "The capital of France is"
    options = ("-m", paths.TRAINED_MODEL, "-p", prompt, "-n", "32", "--temp", "0", "-no-cnv")
    expected = tools.llama("llama-completion", *options, "--no-display-prompt", "-c", "64")
    ours = run("generate", paths.TRAINED_MODEL, "-p", prompt, "-n", "32")
    assert ours["text"].strip() == expected.replace("[end of text]", "").strip()


def test_llama_quantize_does_as_well_with_our_importance_matrix(tmp_path):
    folded = tools.fold(paths.TRAINED_MODEL, tmp_path / "folded.gguf")
    ours, theirs = tmp_path / "ours.gguf", tmp_path / "theirs.gguf"
    run("imatrix", folded, ours, "--text", paths.PASSAGE, *CHUNKS)
    tools.llama("llama-imatrix", "-m", paths.TRAINED_MODEL, *LLAMA_TEXT, "-o", theirs)
    mine = container.load(ours)
    for tensor in container.load(theirs).tensors:
        found = np.frombuffer(mine.tensor(tensor.name).data, "<f4")
        expected = np.frombuffer(tensor.data, "<f4")
        assert np.linalg.norm(found - expected) < 0.01 * np.linalg.norm(expected), tensor.name

    def divergence(*options):
        model = quantize(tmp_path / "Q4_0.gguf", "--pure", *options)
        return score(model, "--against", paths.TRAINED_MODEL)["kl_divergence"]

    with_ours = divergence("--imatrix", ours)
    assert with_ours < 1.05 * divergence("--imatrix", theirs)
    assert with_ours < 0.9 * divergence()


def trace_against_transformers(model, tmp_path):
    """As a porter would: the logits, and the state after each layer but the last, normed one."""
    folder = checkpoints.save(model, tmp_path / "saved")
    with torch.no_grad():
        result = model(torch.tensor([PROMPT]), output_hidden_states=True)
    layers = [f"l_out-{i}" for i in range(model.config.num_hidden_layers - 1)]
    is_scaled = model.config.model_type.startswith(("gemma", "granite"))
    names = ["inp_scaled" if is_scaled else "inp_embd", *layers, "result_norm", "result_output"]
    values = [*result.hidden_states, result.logits]
    np.savez(tmp_path / "port.npz", **{n: v.numpy() for n, v in zip(names, values, strict=True)})
    ids = ",".join(map(str, PROMPT))
    traced = run("trace", folder, "--tokens", ids, "--against", tmp_path / "port.npz")
    assert traced["compared"] == len(names)


@pytest.mark.parametrize("family", FAMILIES)
def test_family_computes_what_transformers_does(family, tmp_path):
    trace_against_transformers(checkpoints.build(family), tmp_path)


@pytest.mark.parametrize("rope", ROPES)
def test_stretched_rope_is_that_of_transformers(rope, tmp_path):
    settings = ROPES[rope] | {"rope_theta": 500.0}
    trace_against_transformers(checkpoints.build("llama", rope_parameters=settings), tmp_path)


def join(model, name, parts, runs):
    """Replaces some matrices with one that has a run of rows from each in turn."""
    tensors = [model.tensor(part) for part in parts]
    rows = np.hstack([np.frombuffer(t.data, "<f2").reshape(runs, -1) for t in tensors])
    dims = list(tensors[0].dims)
    dims[1] = sum(t.dims[1] for t in tensors)
    model.tensors = [t for t in model.tensors if t.name not in parts]
    model.tensors.append(container.Tensor(name, dims, 1, rows.tobytes()))


@pytest.mark.parametrize("design", [*models.DESIGNS, "qwen3next-joint"])
def test_design_computes_what_llama_cpp_does(design, tmp_path):
    model = models.build(design.removesuffix("-joint"), "bpe")
    if design.endswith("-joint"):
        join(model, "blk.0.ssm_in.weight", ["blk.0.attn_qkv.weight", "blk.0.attn_gate.weight"], 1)
        experts = [f"blk.1.ffn_{part}_exps.weight" for part in ("gate", "up")]
        join(model, "blk.1.ffn_gate_up_exps.weight", experts, models.EXPERTS)
    path = model.save(tmp_path / "model.gguf")
    tokens = [5 + 37 * i % 280 for i in range(24)]
    run("trace", path, "--tokens", ",".join(map(str, tokens)), "--out", tmp_path / "trace.npz")
    with np.load(tmp_path / "trace.npz") as saved:
        assert saved["tokens"].tolist() == tokens
        logits = saved["result_output"][-1].astype(np.float64)
    expected = runtimes.LLAMA_0_9.logprobs(path, tokens)
    assert checkpoints.distance(logits - np.logaddexp.reduce(logits), expected) < 0.01
