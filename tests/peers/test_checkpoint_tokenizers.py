"""An imported vocabulary gives llama.cpp the tokens of its source, and so does an exported one."""

import json

import pytest
import sentencepiece
import transformers
from tokenizers import Regex, Tokenizer, normalizers, pre_tokenizers, processors
from transformers.convert_slow_tokenizer import TikTokenConverter
from transformers.models.qwen2 import tokenization_qwen2
from transformers.models.qwen3_5 import tokenization_qwen3_5

from harness import checkpoints, container, paths, runtimes, tools

TEXTS = [
    paths.PASSAGE.read_text(encoding="utf-8"),
    "DON'T pay 1234567 or 2026,\n\n  naïve Ωmega 日本語 🙂\tend  ",
    " <|im_start|>x<|endoftext|>",
]
LLAMA_3 = TikTokenConverter().pattern


def bytes_step(*, use_regex):
    return pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=use_regex)


def split(pattern):
    step = pre_tokenizers.Split(Regex(pattern), "isolated")
    return pre_tokenizers.Sequence([step, bytes_step(use_regex=False)])


RULES = {
    "gpt-2": bytes_step(use_regex=True),
    "smollm": pre_tokenizers.Sequence([pre_tokenizers.Digits(True), bytes_step(use_regex=True)]),
    "qwen2": split(tokenization_qwen2.PRETOKENIZE_REGEX),
    "qwen35": split(tokenization_qwen3_5.PRETOKENIZE_REGEX),
    "llama-bpe": split(LLAMA_3),
    "smaug-bpe": split(LLAMA_3),
}


@pytest.fixture(scope="module")
def model():
    return checkpoints.build("llama")


def check_both_ways(folder, encode, tmp_path, texts=TEXTS):
    imported = tools.quantize(folder, tmp_path / "model.gguf", "F16")
    tools.run("gguf-verify", imported, "--strict")
    tools.run("gguf-export", imported, tmp_path / "again", "--format", "hf", "--no-sync")
    exported = transformers.AutoTokenizer.from_pretrained(tmp_path / "again")
    back = tools.quantize(tmp_path / "again", tmp_path / "back.gguf", "F16")
    for text in texts:
        assert runtimes.tokenize(imported, text) == encode(text)
        assert runtimes.tokenize(back, text) == encode(text)
        assert exported.encode(text) == encode(text)
    assert exported.decode(encode(texts[1]), skip_special_tokens=True) == texts[1]
    return container.load(imported)


@pytest.mark.parametrize("rule", RULES)
def test_rule_is_known_by_its_definition(rule, model, tmp_path):
    tokenizer = checkpoints.train_tokenizer(RULES[rule], ignore_merges=rule == "llama-bpe")
    tokenizer.add_tokens(["pay"])
    if rule == "qwen2":
        tokenizer.normalizer = normalizers.NFC()
    if rule == "llama-bpe":
        start = ("<|im_start|>", 1)
        tokenizer.post_processor = processors.TemplateProcessing(f"{start[0]} $A", None, [start])
    folder = checkpoints.save(model, tmp_path / "saved", tokenizer)
    imported = check_both_ways(folder, lambda text: tokenizer.encode(text).ids, tmp_path)
    assert imported.key("tokenizer.ggml.pre").value == rule


def test_trained_model_tokenizes_as_the_package_does():
    tokenizer = Tokenizer.from_file(str(paths.TRAINED_CHECKPOINT / "tokenizer.json"))
    for text in TEXTS:
        assert runtimes.tokenize(paths.TRAINED_MODEL, text) == tokenizer.encode(text).ids


def test_other_rule_is_never_guessed(model, tmp_path):
    tokenizer = checkpoints.train_tokenizer(split(r"\p{N}{1,2}|\P{N}+"))
    folder = checkpoints.save(model, tmp_path / "saved", tokenizer)
    [message] = tools.attempt("gguf-quantize", folder, tmp_path / "o.gguf", "F16").messages("error")
    assert "--override-kv tokenizer.ggml.pre=str:NAME" in message


def train_pieces(folder):
    sentencepiece.SentencePieceTrainer.train(
        input=paths.PASSAGE,
        model_prefix=folder / "tokenizer",
        model_type="bpe",
        vocab_size=checkpoints.VOCABULARY - 4,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        minloglevel=2,
    )


@pytest.mark.parametrize("kept", ["tokenizer.model", "tokenizer.json"])
def test_sentencepiece_is_read_from_either_file(kept, model, tmp_path):
    folder = tmp_path / "saved"
    model.save_pretrained(folder)
    train_pieces(folder)
    pieces = sentencepiece.SentencePieceProcessor(str(folder / "tokenizer.model"), add_bos=True)
    settings = {"bos_token": "<s>", "eos_token": "</s>", "add_bos_token": True}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    if kept == "tokenizer.json":
        transformers.LlamaTokenizer.from_pretrained(folder).save_pretrained(folder)
        (folder / "tokenizer.model").unlink()
    check_both_ways(folder, pieces.encode, tmp_path, TEXTS[:2])
    exported = sentencepiece.SentencePieceProcessor(str(tmp_path / "again" / "tokenizer.model"))
    assert exported.encode(TEXTS[:2], add_bos=True) == pieces.encode(TEXTS[:2])


def ours(model, text):
    """The tokens that gguf-run gives a text."""
    return tools.run("gguf-run", "generate", model, "--prompt", text, "-n", "1").fields["tokens"]


@pytest.mark.parametrize("chats", [True, False])
def test_a_space_before_the_first_word_only(chats, model, tmp_path):
    """The text that the warning shows does differ, and the other kind does not."""
    folder = tmp_path / "saved"
    model.save_pretrained(folder)
    train_pieces(folder)
    source = transformers.LlamaTokenizer.from_pretrained(folder, add_bos_token=True)
    source.chat_template = "{{ messages[0].content }}</s>" if chats else None
    source.save_pretrained(folder)
    output = tmp_path / "model.gguf"
    [message] = tools.run("gguf-quantize", folder, output, "F16").messages("warning")
    differing, same = ("Hello", "</s>Hello") if chats else ("</s>Hello", "Hello")
    assert f': "{differing}" is' in message
    assert runtimes.tokenize(output, differing) != source.encode(differing)
    assert runtimes.tokenize(output, same) == source.encode(same)


@pytest.mark.parametrize("setting", [True, False])
@pytest.mark.parametrize("processor", ["none", "bytes", "template", "sequence"])
def test_the_start_token_is_that_of_transformers(processor, setting, model, tmp_path):
    tokenizer = checkpoints.train_tokenizer(RULES["gpt-2"])
    start = {"id": "start", "ids": [1], "tokens": ["<|im_start|>"]}
    template = processors.TemplateProcessing("start $A", None, [start])
    tokenizer.post_processor = {
        "none": None,
        "bytes": processors.ByteLevel(),
        "template": template,
        "sequence": processors.Sequence([processors.ByteLevel(), template]),
    }[processor]
    folder = checkpoints.save(model, tmp_path / "saved", tokenizer)
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"bos_token": "<|im_start|>", "add_bos_token": setting}
    checkpoints.edit_json(folder / "tokenizer_config.json", **settings)
    imported = tools.quantize(folder, tmp_path / "model.gguf", "F16")
    expected = transformers.AutoTokenizer.from_pretrained(folder).encode("Hello")
    assert runtimes.tokenize(imported, "Hello") == ours(imported, "Hello") == expected


def test_accents_are_composed_as_in_the_source(model, tmp_path):
    tokenizer = checkpoints.train_tokenizer(RULES["qwen2"])
    tokenizer.normalizer = normalizers.NFC()
    folder = checkpoints.save(model, tmp_path / "saved", tokenizer)
    output, text = tmp_path / "model.gguf", "cafe\u0301"
    assert "U+0301" in tools.run("gguf-quantize", folder, output, "F16").messages("note")[0]
    assert ours(output, text) == tokenizer.encode(text).ids != runtimes.tokenize(output, text)
