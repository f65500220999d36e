"""With the Modelfile of --for ollama, Ollama 0.24 renders the prompts that transformers does."""

import re
import shutil
from collections import Counter

import pytest

from harness import chat, container, models, ollama, paths, tools
from harness.container import BOOL, F32, I32

# Ollama keeps no order of members. These are in the order in which it prints them.
SEARCH = {
    "type": "function",
    "function": {
        "name": "search",
        "description": "Find a page, as in a: b, c & <d> é.",
        "parameters": {
            "type": "object",
            "required": ["query"],
            "properties": {
                "in": {"type": "string", "description": "Where", "enum": ["web", "news"]},
                "query": {"type": "string", "description": "What {to} find"},
            },
        },
    },
}


QUOTING = {"type": "function", "function": SEARCH["function"] | {"description": 'A "b" \\ c\n'}}


def says(role, content, **more):
    return {"role": role, "content": content, **more}


def call(number):
    arguments = {"in": "web", "query": f"Peru's <{number}>"}
    function = {"name": "search", "arguments": arguments}
    return {"id": f"id0000{number:03}", "type": "function", "function": function}


def result(number):
    return says("tool", f'{{"hits": {number}}}', name="search", tool_call_id=call(number)["id"])


ASKS, SYSTEM = says("user", "What is the capital of Peru?"), says("system", 'Be "brief".')
TURNS = [ASKS, says("assistant", "Lima, « la Ciudad de los Reyes »."), says("user", "And Chile's?")]
CALLS = says("assistant", "", tool_calls=[call(1)])

# By the topic that a warning would name, if Ollama differed.
CONVERSATIONS = {
    "a question": [ASKS],
    "several turns": [*TURNS, says("assistant", "Santiago."), ASKS],
    "a system prompt": [SYSTEM, *TURNS],
    "earlier thinking": [ASKS, says("assistant", "Lima.", reasoning="Easy."), ASKS],
    "white space around a message": [says("user", " Hi\n"), says("assistant", "\nYes. "), ASKS],
    "a chat that the model opens": [says("assistant", "Hello."), ASKS],
    "a system message in mid-chat": [*TURNS[:2], SYSTEM, ASKS],
    "tools": [SYSTEM, *TURNS],
    "quotes in a tool's description": [ASKS],
    "calls of tools": [ASKS, CALLS, result(1), *TURNS[1:]],
    "several calls at once": [
        ASKS,
        CALLS | {"tool_calls": [call(1), call(2)]},
        *map(result, (1, 2)),
    ],
    "words beside a call": [ASKS, CALLS | {"content": "I will look."}, result(1)],
    "thinking before a call": [ASKS, CALLS | {"reasoning": "Look it up."}, result(1)],
}
PLAIN_TOPICS = list(CONVERSATIONS)[:7]

FAMILIES = {
    "SmolLM2": ("llama", None, {"completion"}),
    "Qwen2.5": ("qwen2", "Qwen-Qwen2.5-7B-Instruct", {"completion", "tools"}),
    "Qwen3": ("qwen3", "Qwen-Qwen3-0.6B", {"completion", "tools", "thinking"}),
    "Qwen3.5": ("qwen35", "Qwen3.5-4B", {"completion", "tools", "thinking"}),
    "Llama 3.2": ("llama", "meta-llama-Llama-3.2-3B-Instruct", {"completion", "tools"}),
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ollama.serve(tmp_path_factory.mktemp("ollama")) as running:
        yield running


@pytest.fixture(scope="module")
def peer():
    return chat.Transformers({"bos_token": "<s>", "eos_token": "<|im_end|>"})


def published(name):
    if name is None:
        return container.load(paths.TRAINED_MODEL).key("tokenizer.chat_template").value
    return (paths.CHAT_TEMPLATES / f"{name}.jinja").read_text(encoding="utf-8")


def compare(server, name, template, peer, start=""):
    """The topics in which Ollama's prompt is not that of transformers, with both."""
    shown = server.ask("show", {"model": name})
    abilities, has_renderer = shown["capabilities"], "\nRENDERER" in shown["modelfile"]
    differing = {}
    for topic, messages in CONVERSATIONS.items():
        if (topic not in PLAIN_TOPICS and "tools" not in abilities) or (
            "thinking" in topic and "thinking" not in abilities
        ):
            continue
        for thinks in (True, False) if "thinking" in abilities else (None,):
            conversation = {"messages": messages}
            conversation |= (
                {}
                if topic in PLAIN_TOPICS
                else {"tools": [QUOTING if "quotes" in topic else SEARCH]}
            )
            conversation |= (
                {} if thinks is None else {"enable_thinking": thinks, "thinking": thinks}
            )
            theirs = peer.render(template, conversation).text
            mine = start + server.prompt(name, conversation)
            if has_renderer:
                mine = re.sub(r"\\u00(3c|3e|26)", lambda code: chr(int(code[1], 16)), mine)
                mine = re.sub(r"^(<bos>|<\|startoftext\|>)", "<s>", mine)
            if theirs is not None and mine != theirs:
                differing.setdefault(topic, (thinks, mine, theirs))
    return differing


@pytest.mark.parametrize("family", FAMILIES)
def test_prompt_equals_that_of_transformers(family, server, peer, tmp_path):
    design, source, abilities = FAMILIES[family]
    model = models.with_template(design, published(source))
    model.put("tokenizer.ggml.add_bos_token", BOOL, family == "Llama 3.2")
    model.put("general.sampling.temp", F32, 0.6)
    model.put("general.sampling.top_k", I32, 20)
    (tmp_path / "made").mkdir()
    options = ("F16", "--for", "ollama@0.24", "--strict")
    tools.run("gguf-quantize", model.save(tmp_path / "in"), tmp_path / "made/m.gguf", *options)
    shutil.move(tmp_path / "made", tmp_path / "moved")
    server.follow(f"ollama create m -f {tmp_path}/moved/m.gguf.Modelfile")

    shown = server.ask("show", {"model": "m"})
    assert set(shown["capabilities"]) == abilities
    assert {"temperature 0.6", "top_k 20", "repeat_penalty 1", 'stop "<|im_end|>"'} <= {
        " ".join(line.split()) for line in shown["parameters"].splitlines()
    }
    assert ("RENDERER qwen3.5" in shown["modelfile"]) == (family == "Qwen3.5")
    start = "<s>" if family == "Llama 3.2" else ""
    differing = compare(server, "m", published(source), peer, start)
    if family == "Qwen3.5":  # the two ways in which its renderer is said to differ
        assert {topic for topic, (thinks, *_) in differing.items() if thinks} == set()
        assert all("call" in topic for topic in differing)
    else:
        assert differing == {}


def test_every_difference_is_said(server, peer, tmp_path):
    """All share one file of weights, so that Ollama loads it once."""
    models.with_template("llama", "").save(tmp_path / "shared.gguf")
    counts, unsaid = Counter(), {}
    for file in sorted(paths.CHAT_TEMPLATES.glob("*.jinja")):
        source = models.with_template("llama", published(file.stem)).save(tmp_path / "in")
        output = tmp_path / f"{file.stem}.gguf"
        report = tools.attempt(
            "gguf-quantize", source, output, "F16", "--for", "ollama@0.24", "--no-sync"
        )
        said = " ".join(finding["message"] for finding in report.fields["findings"])
        if report.status:
            assert "even one question" in said
            assert peer.render(published(file.stem), {"messages": [ASKS]}).text is None
            counts["refused"] += 1
            continue
        recipe = output.with_suffix(".gguf.Modelfile")
        recipe.write_text(re.sub("(?m)^FROM .*", "FROM ./shared.gguf", recipe.read_text()))
        server.follow(f"ollama create each -f {recipe}")
        differing = compare(server, "each", published(file.stem), peer)
        counts["said to differ" if "differ" in said else "exact"] += 1
        counts["exact in plain chats"] += not set(differing) & set(PLAIN_TOPICS[:3])
        counts["with tools"] += "tools" in server.ask("show", {"model": "each"})["capabilities"]
        for topic, prompts in differing.items():
            is_of_renderer = "renderer" in said and "tools" in said and topic not in PLAIN_TOPICS
            if topic not in said and not is_of_renderer:
                unsaid[file.stem, topic] = prompts
    print(dict(counts))
    assert unsaid == {}
    assert counts["exact in plain chats"] >= 70
