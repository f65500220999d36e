"""Prompts against transformers' apply_chat_template, and answers against its generate."""

import json
from collections import Counter

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from harness import chat, paths, tools

QUESTION = {"role": "user", "content": "What is the capital of France?"}
ANSWER = {"role": "assistant", "content": "Paris, « la Ville Lumière »."}
WEATHER = {
    "type": "function",
    "function": {
        "name": "get_weather",
        "description": "Get a city's weather, in °C & <b>now</b>.",
        "parameters": {
            "type": "object",
            "properties": {
                "city": {"type": "string", "description": "The city"},
                "days": {"type": "array", "items": {"type": "integer"}, "description": "Which"},
                "unit": {"type": "string", "enum": ["c", "f"], "description": "The unit"},
            },
            "required": ["city"],
        },
    },
}
CALL = {
    "id": "call12345",
    "type": "function",
    "function": {"name": "get_weather", "arguments": {"city": "Zürich", "days": [1, 2.5]}},
}
CONVERSATIONS = {
    "one turn": {"messages": [QUESTION]},
    "several": {"messages": [QUESTION, ANSWER, {"role": "user", "content": " And Peru's?\n"}]},
    "system": {"messages": [{"role": "system", "content": "Be brief."}, QUESTION]},
    "tool": {
        "messages": [
            {"role": "user", "content": "Is it warm in Zürich?"},
            {"role": "assistant", "content": "", "reasoning": "Ask.", "tool_calls": [CALL]},
            {"role": "tool", "name": "get_weather", "tool_call_id": CALL["id"], "content": "21"},
        ],
        "tools": [WEATHER],
    },
    "no thinking": {"messages": [QUESTION], "enable_thinking": False},
}


def test_published_templates_render_as_in_transformers(tmp_path):
    files = sorted(paths.CHAT_TEMPLATES.glob("*.jinja"))
    assert len(files) >= 75
    peer, counts, others = chat.Transformers(), Counter(), []
    for file in files:
        template = file.read_text(encoding="utf-8")
        for name, conversation in CONVERSATIONS.items():
            for _ in range(2):  # some print the time, which may change between the two
                mine = chat.ours(template, conversation, tmp_path)
                outcome = chat.outcome(mine, peer.render(template, conversation))
                if outcome != "DIFFERS":
                    break
            counts[outcome] += 1
            if outcome not in ("equal", "both fail"):
                others.append((file.stem, name, outcome, mine.error))
    print(dict(counts))
    assert others == []
    assert counts["equal"] > 0.9 * counts.total()


def test_trained_model_gives_the_tokens_and_the_answer_of_transformers(tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(paths.TRAINED_CHECKPOINT)
    prompt = tokenizer.apply_chat_template(
        [QUESTION], add_generation_prompt=True, return_tensors="pt", return_dict=True
    )
    ids = prompt["input_ids"][0].tolist()
    model = AutoModelForCausalLM.from_pretrained(paths.TRAINED_CHECKPOINT, dtype=torch.float32)
    answer = model.generate(**prompt, do_sample=False, max_new_tokens=60)[0, len(ids) :].tolist()
    assert answer[-1] == tokenizer.eos_token_id

    (tmp_path / "chat.json").write_text(json.dumps([QUESTION]))
    for source in paths.TRAINED_CHECKPOINT, paths.TRAINED_MODEL:
        shown = tools.run("gguf-run", "prompt", source, "--messages", tmp_path / "chat.json").fields
        assert shown["tokens"] == ids
    said = tools.run("gguf-run", "generate", paths.TRAINED_MODEL, "--chat", QUESTION["content"])
    assert (said.fields["generated"], said.fields["ended"]) == (answer[:-1], True)
