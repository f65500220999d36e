"""Convert a small Hugging Face `llama` checkpoint with a byte-level BPE vocabulary to F16 GGUF.

It shares nothing with ternkit's importer, and is the check on it.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import safetensors
from numpy.typing import NDArray

Json = dict[str, Any]
Floats = NDArray[np.float32]


def convert(checkpoint: Path, output: Path, *, name: str, pre_tokenizer: str) -> None:
    """Write the model. `pre_tokenizer` is llama.cpp's name for its rule for splitting text."""
    config = _read_json(checkpoint / "config.json")
    writer = gguf.GGUFWriter(output, "llama")
    writer.add_name(name)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    _add_hyperparameters(writer, config)
    _add_vocabulary(writer, checkpoint, pre_tokenizer)
    _add_tensors(writer, checkpoint, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _read_json(path: Path) -> Json:
    content: Json = json.loads(path.read_text(encoding="utf-8"))
    return content


def _head_size(config: Json) -> int:
    return int(config["hidden_size"] // config["num_attention_heads"])


def _add_hyperparameters(writer: gguf.GGUFWriter, config: Json) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(_head_size(config))
    writer.add_vocab_size(config["vocab_size"])


def _add_vocabulary(writer: gguf.GGUFWriter, checkpoint: Path, pre_tokenizer: str) -> None:
    tokenizer = _read_json(checkpoint / "tokenizer.json")
    ids: dict[str, int] = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.__getitem__)
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    gguf.SpecialVocab(checkpoint, load_merges=True).add_to_gguf(writer, quiet=True)


def _add_tensors(writer: gguf.GGUFWriter, checkpoint: Path, config: Json) -> None:
    """Matrices become F16; vectors stay F32, as runtimes require."""
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for source_name, values in _read_tensors(checkpoint / "model.safetensors"):
        name = names.get_name(source_name, try_suffixes=[".weight"])
        if name is None:
            raise ValueError(f"{source_name} has no name in GGUF")
        if name.endswith((".attn_q.weight", ".attn_k.weight")):
            values = _pair_rotary_rows(values, _head_size(config))
        writer.add_tensor(name, values.astype(np.float16) if values.ndim == 2 else values)


def _read_tensors(path: Path) -> Iterator[tuple[str, Floats]]:
    """Yield the tensors in name order. NumPy lacks BF16, so they are widened from raw bytes."""
    tensors = dict(safetensors.deserialize(path.read_bytes()))  # type: ignore[no-untyped-call]
    for name, tensor in sorted(tensors.items()):
        if tensor["dtype"] != "BF16":
            raise ValueError(f"{name} is {tensor['dtype']}; only BF16 is supported")
        bits = np.frombuffer(tensor["data"], "<u2").astype(np.uint32) << 16
        yield name, bits.view(np.float32).reshape(tensor["shape"])


def _pair_rotary_rows(weight: Floats, head_size: int) -> Floats:
    """Reorder each head's rows: a checkpoint rotates (i, i + n/2), llama.cpp (2i, 2i + 1)."""
    order = np.arange(head_size).reshape(2, -1).T.ravel()
    return weight.reshape(-1, head_size, weight.shape[1])[:, order].reshape(weight.shape)
