"""Every kind of adapter merges to what its own library computes from the files, or is refused."""

import dataclasses
import shutil

import peft
import pytest
import torch
import transformers

from harness import checkpoints, container, tools
from harness.checkpoints import PROMPT, VOCABULARY, distance, edit_json, logprobs
from test_mlx import CHANGES, IN_MLX

# isort: split
import mlx.core as mx
import mlx_lm
from mlx.utils import tree_flatten
from mlx_lm.tuner.utils import linear_to_lora_layers

CLOSE = 2e-3
TEMPLATE = "{% for m in messages %}<|im_start|>{{ m.content }}<|done|>{% endfor %}"
TIED = {"tie_word_embeddings": True}


class Job:
    """A base, and an adapter that PEFT saves for it. `rows` resizes the vocabulary first."""

    def __init__(self, folder, family="qwen3", base=None, rows=None, **options):
        model = checkpoints.build(family, **(base or {}))
        self.folder, self.adapter, self.rows = folder, folder / "adapter", rows
        self.base = checkpoints.save(model, folder / "base")
        self.prompt = [*PROMPT, *range(VOCABULARY - 8, rows or VOCABULARY - 6), 5]
        if rows:
            model.resize_token_embeddings(rows, mean_resizing=False)
            self.save_tokenizer()
        settings = {"r": 6, "lora_alpha": 12, "target_modules": "all-linear"} | options
        tuned = peft.get_peft_model(model, peft.LoraConfig(**settings)).eval()
        for weights in tuned.parameters():
            if weights.requires_grad:
                weights.data += 0.04 * torch.randn_like(weights)
        tuned.save_pretrained(self.adapter, save_embedding_layers=bool(rows) or "auto")
        self.expected = logprobs(tuned, self.prompt)

    def save_tokenizer(self):
        tokenizer = transformers.AutoTokenizer.from_pretrained(self.base)
        spare = (self.rows or VOCABULARY) - len(tokenizer) - 1
        tokenizer.add_tokens([f"<new{i}>" for i in range(spare)])
        tokenizer.add_special_tokens({"eos_token": "<|done|>"})
        tokenizer.chat_template = TEMPLATE
        tokenizer.save_pretrained(self.adapter)
        return tokenizer

    def merge(self):
        return tools.quantize(
            self.base, self.folder / "m.gguf", "F32", "-f", "--lora", self.adapter
        )

    def check(self):
        merged = self.merge()
        tokens = ",".join(map(str, self.prompt))
        found = tools.run("gguf-verify", merged, "--run", "--tokens", tokens).fields
        assert distance(found["last_logprobs"], self.expected) < CLOSE
        return container.load(merged)

    def refusal(self, *options):
        options = options or ("--lora", self.adapter)
        source = self.adapter if "--base" in options else self.base
        found = tools.refusal("gguf-quantize", source, self.folder / "no.gguf", "F32", *options)
        assert not (self.folder / "no.gguf").exists()
        return found


def has_head(model):
    return any(tensor.name == "output.weight" for tensor in model.tensors)


@pytest.mark.parametrize("start", ["pissa", "olora"])
@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("llama", {}),
        ("qwen35", {"use_rslora": True, "rank_pattern": {"out_proj": 200}}),
        ("qwen3", {"use_dora": True, "target_modules": ["o_proj", "up_proj", "lm_head"]}),
    ],
)
def test_moved_base_is_rebuilt(start, family, options, tmp_path):
    job = Job(tmp_path, family, init_lora_weights=start, **options)
    job.check()
    assert job.refusal("--base", job.base).startswith("adapter.merge_only")
    job.base = tools.quantize(job.base, tmp_path / "rounded.gguf", "Q8_0")
    assert job.refusal().startswith("adapter.moved_base")


@pytest.mark.parametrize("start", ["gaussian", "orthogonal", "mica", "nora", False])
def test_other_starts_leave_the_base(start, tmp_path):
    Job(tmp_path, init_lora_weights=start).check()


def test_starts_that_cannot_be_rebuilt_are_refused(tmp_path):
    job = Job(tmp_path)
    for start in ["pissa_niter_4", "corda", "loftq", "lora_ga", "astra", "not_invented_yet"]:
        edit_json(job.adapter / "adapter_config.json", init_lora_weights=start)
        assert f'"{start}"' in job.refusal()


def test_every_member_of_the_config_is_used_harmless_or_refused(tmp_path):
    job = Job(tmp_path)
    path = job.adapter / "adapter_config.json"
    saved, refused = path.read_text(), set()
    for name in [*(field.name for field in dataclasses.fields(peft.LoraConfig)), "unheard_of"]:
        path.write_text(saved)
        edit_json(path, **{name: True})
        found = tools.attempt(
            "gguf-quantize", job.base, "o", "F32", "--lora", job.adapter, "--dry-run"
        )
        if [
            f.get("key") for f in found.fields["findings"] if f["code"] == "adapter.unsupported"
        ] == [name]:
            refused.add(name)
    assert refused == {
        *("peft_type", "fan_in_fan_out", "megatron_config", "layer_replication", "use_qalora"),
        *("alora_invocation_tokens", "arrow_config", "use_bdlora", "kasa_config", "unheard_of"),
    }


GROWING = {
    "rows alone": {},
    "wrapped": {"target_modules": ["q_proj", "embed_tokens", "lm_head"]},
    "copied": {"modules_to_save": ["embed_tokens", "lm_head"]},
    "head copied": {"modules_to_save": ["lm_head"]},
    "embedding copied": {"modules_to_save": ["embed_tokens"]},
    "tokens": {"trainable_token_indices": [5, VOCABULARY + 1, 40]},
    "tokens of each": {"trainable_token_indices": {"embed_tokens": [5, 9], "lm_head": [7]}},
}


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("method", GROWING)
def test_grown_vocabulary_is_merged(method, tied, tmp_path):
    job = Job(tmp_path, "llama", {"tie_word_embeddings": tied}, VOCABULARY + 3, **GROWING[method])
    merged = job.check()
    assert has_head(merged) == (not tied or method not in ("rows alone", "tokens"))
    tokens = merged.key("tokenizer.ggml.tokens").value
    assert len(tokens) == merged.key("llama.vocab_size").value == VOCABULARY + 3
    assert merged.key("tokenizer.ggml.eos_token_id").value == VOCABULARY + 2
    assert merged.key("tokenizer.chat_template").value == TEMPLATE
    assert job.refusal("--base", job.base).startswith("adapter.merge_only")
    job.base = tools.fold(job.base, tmp_path / "folded.gguf")
    job.check()


def test_shrunk_vocabulary_is_merged(tmp_path):
    Job(tmp_path, base=TIED, rows=VOCABULARY - 4).check()


def test_grown_vocabulary_needs_its_names(tmp_path):
    job = Job(tmp_path, rows=VOCABULARY + 3)
    (job.adapter / "tokenizer.json").unlink()
    assert "has no tokenizer.json" in job.refusal()


@pytest.mark.parametrize(
    "options", [{"modules_to_save": ["embed_tokens"]}, {"target_modules": ["embed_tokens"]}]
)
def test_ends_that_are_kept_tied_stay_one_tensor(options, tmp_path):
    assert not has_head(Job(tmp_path, base=TIED, ensure_weight_tying=True, **options).check())


def test_head_that_is_saved_beside_its_embedding_is_tied_all_the_same(tmp_path):
    job = Job(tmp_path, base=TIED, trainable_token_indices=[5, 40])
    model = checkpoints.load(job.base)
    model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.clone())
    model.config.tie_word_embeddings = False
    checkpoints.save(model, job.base)
    edit_json(job.base / "config.json", **TIED)
    job.check()
    job.base = tools.quantize(job.base, tmp_path / "base.gguf", "F16")
    assert "may or may not have been tied" in job.refusal()


@pytest.mark.parametrize("tied", [False, True])
def test_rows_that_were_set_before_training_are_used(tied, tmp_path):
    job = Job(tmp_path, base={"tie_word_embeddings": tied}, target_modules=["embed_tokens"])
    model = checkpoints.load(job.base)
    model.model.embed_tokens.weight.data[5] *= -1
    checkpoints.save(model, job.base)
    job.check()
    assert job.refusal("--base", job.base).startswith("adapter.merge_only")


def test_template_and_end_token_come_with_the_adapter(tmp_path):
    job = Job(tmp_path)
    transformers.AutoTokenizer.from_pretrained(job.base).save_pretrained(job.adapter)
    tools.quantize(job.adapter, tmp_path / "apart.gguf", "F32", "--base", job.base)
    tokenizer = job.save_tokenizer()
    assert job.refusal("--base", job.base).startswith("adapter.merge_only")
    merged = job.check()
    assert merged.key("tokenizer.ggml.tokens").value[tokenizer.eos_token_id] == "<|done|>"
    assert merged.key("tokenizer.ggml.eos_token_id").value == tokenizer.eos_token_id
    assert merged.key("tokenizer.ggml.eos_token_ids").value == [tokenizer.eos_token_id, 0]
    assert merged.key("tokenizer.chat_template").value == TEMPLATE


def test_adapter_beside_whole_weights_is_not_passed_over(tmp_path):
    job = Job(tmp_path)
    shutil.copytree(job.base, job.adapter, dirs_exist_ok=True)
    job.base = job.adapter
    assert job.refusal("--dry-run").startswith("checkpoint.adapter")
    job.base = job.adapter / "model.safetensors"
    job.check()


def test_patterns_are_matched_as_peft_matches_them(tmp_path):
    alphas = {f"layers.{i}.mlp.nothing_{i}": 1 for i in range(5000)}
    alphas |= {"^layers.0.mlp.up_proj": 2, r"^model\.layers.1.mlp.up_proj": 3, "p.proj": 4}
    alphas |= {"0.self.attn.._proj": 5, "(k|v)_proj": 7, "v_proj": 8, "up.proj": 9, "proj": 10}
    Job(tmp_path, alpha_pattern=alphas).check()


def tune_with_mlx(folder, family, kind, keys):
    """Return the base, the adapter, and what mlx-lm computes on loading the two."""
    saved = checkpoints.save(checkpoints.build(family, ternary=True), folder / "saved")
    if kind != "full":
        saved = tools.quantize(saved, folder / "pack.gguf", "PQ2_0")
    source, adapter = folder / "mlx", folder / "adapter"
    tools.run(
        "gguf-export", saved, source, "--format", "hf" if kind == "full" else "mlx", "--no-sync"
    )
    model, _ = mlx_lm.load(str(source))
    model.freeze()
    parameters = {"rank": 5, "scale": 3.0, "dropout": 0.0} | ({"keys": keys} if keys else {})
    if kind == "full":
        model.layers[0].unfreeze()
    else:
        linear_to_lora_layers(model, 2, parameters, use_dora=kind == "dora")
    mx.random.seed(1)
    trained = {
        name: value + 0.03 * mx.random.normal(value.shape)
        for name, value in tree_flatten(model.trainable_parameters())
    }
    adapter.mkdir()
    mx.save_safetensors(str(adapter / "adapters.safetensors"), trained)
    shutil.copy(adapter / "adapters.safetensors", adapter / "0000100_adapters.safetensors")
    edit_json(
        adapter / "adapter_config.json",
        fine_tune_type=kind,
        num_layers=2,
        lora_parameters=parameters,
        iters=100,
    )
    return source, adapter, checkpoints.mlx_logprobs(source, adapter=adapter)


@pytest.mark.parametrize(
    ("family", "kind", "keys"),
    [
        *((family, "lora", None) for family in IN_MLX if family not in CHANGES),
        ("llama", "dora", None),
        ("llama", "full", None),
        ("qwen2", "lora", ["model.embed_tokens"]),
        ("qwen3", "lora", ["model.embed_tokens", "lm_head"]),
    ],
)
def test_adapter_of_mlx_is_merged(family, kind, keys, tmp_path):
    base, adapter, expected = tune_with_mlx(tmp_path, family, kind, keys)
    assert distance(checkpoints.mlx_logprobs(base), expected) > 100 * CLOSE
    merged = tools.quantize(base, tmp_path / "merged.gguf", "F32", "--lora", adapter)
    found = tools.run("gguf-verify", merged, "--run", "--tokens", ",".join(map(str, PROMPT)))
    assert distance(found.fields["last_logprobs"], expected) < CLOSE
