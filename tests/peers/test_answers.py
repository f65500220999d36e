"""Models that are scripted to say one thing, which each runtime must end and take apart rightly."""

import itertools
import json

import pytest
import tokenizers
import torch

from harness import checkpoints, llama_server, models, ollama, paths, tools

QUESTION = {"role": "user", "content": "Hi"}
ENDS = ["<|endoftext|>", "<|second|>", "<|third|>"]
CALL = '{"name": "search", "arguments": {"query": "Lima"}}'
XML_CALL = "\n<function=search>\n<parameter=query>\nLima\n</parameter>\n</function>\n"
PARAMETERS = {"type": "object", "properties": {"query": {"type": "string"}}}
SEARCH = {"type": "function", "function": {"name": "search", "parameters": PARAMETERS}}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ollama.serve(tmp_path_factory.mktemp("ollama")) as running:
        yield running


def scripted(family, template, words, folder):
    """After any token but the words, the checkpoint says them in turn, and then starts again."""
    tokenizer = checkpoints.train_tokenizer(tokenizers.pre_tokenizers.ByteLevel(False))
    tokenizer.add_special_tokens(["<|im_end|>", *ENDS[1:]])
    tokenizer.add_tokens([word for word in words if tokenizer.token_to_id(word) is None])
    model = checkpoints.build(family, tie_word_embeddings=False, max_position_embeddings=4096)
    embedding, head = model.get_input_embeddings().weight.data, model.lm_head.weight.data
    embedding[:, 0] = 100
    ids = [tokenizer.token_to_id(word) for word in words]
    head[ids[0], 0] = 2
    for place, (said, following) in enumerate(itertools.pairwise(ids), 1):
        embedding[said, 0], embedding[said, place] = 0, 100
        head[following, place] = 2
    model.model.norm.weight.data = torch.ones_like(model.model.norm.weight)
    checkpoints.save(model, folder, tokenizer)
    (folder / "chat_template.jinja").write_text(template)
    ends = [tokenizer.token_to_id(end) for end in [*ENDS, "<|im_end|>"]]
    checkpoints.edit_json(folder / "generation_config.json", eos_token_id=ends)
    return folder


def deliver(folder, server):
    output = folder.parent / "said.gguf"
    server.follow(
        tools.run("gguf-quantize", folder, output, "--for", "ollama@0.24").fields["for"]["next"]
    )
    return output


@pytest.mark.parametrize("end", ENDS[1:])
@pytest.mark.parametrize("family", ["llama", "qwen3"])  # Ollama has another engine for each
def test_an_answer_stops_at_any_end_token(family, end, server, tmp_path):
    folder = scripted(family, models.TEMPLATE, ["Yes", "!", end, "More"], tmp_path / "saved")
    output = deliver(folder, server)
    said = tools.run("gguf-run", "generate", output, "--chat", "Hi", "-n", "9").fields
    assert (said["text"], said["ended"]) == ("Yes!", True)
    assert tools.attempt("gguf-verify", output, "--run").fields["chat"]["ended"]

    options = {"num_predict": 9, "temperature": 0, "stop": ["never"]}  # not by its text
    reply = server.chat("said", {"messages": [QUESTION]}, options=options)
    assert (reply["message"]["content"], reply["done_reason"]) == ("Yes!", "stop")

    with llama_server.serve(output) as llama:
        request = {"messages": [QUESTION], "max_tokens": 9, "temperature": 0}
        [choice] = llama.ask("v1/chat/completions", request)["choices"]
    assert (choice["message"]["content"], choice["finish_reason"]) == ("Yes!", "stop")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("Qwen-Qwen2.5-7B-Instruct", ["<|call|>"]),
        ("Qwen-Qwen3-0.6B", ["<think>Hm.", "</think><|call|>"]),
        ("StepFun3.5-Flash", ["Hm.", "</think><|call|>"]),
    ],
)
def test_ollama_parts_thinking_and_calls_from_the_answer(name, words, server, tmp_path):
    template = (paths.CHAT_TEMPLATES / f"{name}.jinja").read_text(encoding="utf-8")
    call = f"<tool_call>{XML_CALL if name.startswith('Step') else CALL}</tool_call>"
    words = [word.replace("<|call|>", call) for word in words]
    deliver(scripted("llama", template, [*words, "<|im_end|>"], tmp_path / "saved"), server)
    message = server.chat("said", {"messages": [QUESTION], "tools": [SEARCH]})["message"]
    [function] = [call["function"] for call in message["tool_calls"]]
    assert json.loads(CALL).items() <= function.items()
    assert (message["content"], message.get("thinking")) == ("", "Hm." if words[1:] else None)
