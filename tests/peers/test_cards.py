"""A card and a file of metadata give the keys that llama.cpp's converter makes of them."""

import json

import gguf
import pytest

from harness import checkpoints, container, tools

CARDS = {
    "usual": "license: apache-2.0\nlanguage:\n- en\n- no\npipeline_tag: text-generation\n"
    "tags: [chat, 'a: b']\nbase_model:\n- Qwen/Qwen3-0.6B-Base\n- meta-llama/llama_x-3b-it\n",
    "other": "license: [other, mit]\nlicense_name: own\nlicense_link: LICENSE\nlanguage: de\n"
    "base_model: https://huggingface.co/prism-ml/bonsai\ndatasets: [wikitext, allenai/c4]\n",
}
METADATA = {
    "general.author": "A",
    "general.license.link": "b",
    "general.tags": ["c"],
    "general.sampling.temp": 0.5,
    "general.sampling.top_k": 7,
    "general.base_models": [{"name": "d", "doi": "e"}],
}
BY_NAME = ("name", "basename", "finetune", "size_label", "architecture", "type", "file_type")


def described(path):
    keys = container.load(path).keys
    return {
        key.name: (key.kind, key.value)
        for key in keys
        if key.name.startswith("general.") and key.name.removeprefix("general.") not in BY_NAME
    }


@pytest.mark.parametrize("has_metadata", [False, True])
@pytest.mark.parametrize("card", CARDS)
def test_keys_equal_the_converter_s(card, has_metadata, tmp_path):
    folder = checkpoints.save(checkpoints.build("llama"), tmp_path / "saved")
    (folder / "README.md").write_text(f"---\n{CARDS[card]}---\n# A model\n")
    override = tmp_path / "metadata.json"
    override.write_text(json.dumps(METADATA if has_metadata else {}))
    writer = gguf.GGUFWriter(tmp_path / "theirs.gguf", "llama")
    gguf.Metadata.load(override, folder).set_gguf_meta_model(writer)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    ours = tools.quantize(folder, tmp_path / "ours.gguf", "F16", "--metadata", str(override))
    assert described(ours) == described(tmp_path / "theirs.gguf")

    if not has_metadata:
        tools.run("gguf-export", ours, tmp_path / "again", "--format", "hf", "--no-sync")
        before, after = (gguf.Metadata.load(None, f) for f in (folder, tmp_path / "again"))
        assert (after.tags, after.languages) == (before.tags, before.languages)
        assert after.base_models == before.base_models
