"""Models with one slip each: a small mistake in the header, made blindly, that may be harmless."""

import copy
import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from gguf import GGMLQuantizationType, quants

from harness import models
from harness.container import BOOL, F32, F64, I32, STRING, U8, U32, U64, Gguf, Key, Kind, Tensor

Value = tuple[Kind, Any]

# Keys that the models lack, with values of the right type. A name that starts with a dot follows
# the architecture's. They are those that llama.cpp reads, and some that only converters write.
OPTIONAL: dict[str, tuple[Kind, list[Any]]] = {
    "general.alignment": (U32, [8, 16, 64]),
    "general.quantization_version": (U32, [2]),
    "general.sampling.top_k": (I32, [20]),
    ".vocab_size": (U32, [models.TOKENS, 7]),
    ".embedding_length_out": (U32, [models.WIDTH, 32, 128]),
    ".pooling_type": (U32, [0, 1, 9]),
    ".attention.causal": (BOOL, [True, False]),
    ".attention.sliding_window": (U32, [16]),
    ".attention.sliding_window_pattern": (U32, [0, 1, 3]),
    ".attention.scale": (F32, [0.0, 0.3]),
    ".final_logit_softcapping": (F32, [0.0, 20.0]),
    ".logit_scale": (F32, [0.0]),
    ".rope.freq_base_swa": (F32, [0.0, 100.0]),
    ".attention.key_length_swa": (U32, [16]),
    ".attention.recurrent_layers": ([BOOL], [[True, False], [False, True], [True]]),
    ".classifier.activation": (STRING, ["tanh", "relu"]),
    ".classifier.output_labels": ([STRING], [["yes", "no"]]),
    ".expert_count": (U32, [0, 4]),
    ".expert_used_count": (U32, [0, 2]),
    ".expert_group_count": (U32, [1, 2, 3, 4]),
    ".expert_group_used_count": (U32, [1]),
    ".expert_feed_forward_length": (U32, [32]),
    ".nextn_predict_layers": (U32, [0, 1, 2, 3]),
    ".rope.dimension_sections": ([I32], [[4, 4, 4, 4]]),
    ".rope.section_order": (STRING, ["tyxz", "zyxt", "xyz"]),
    ".rope.scale_linear": (F32, [2.0]),
    ".rope.scaling.type": (STRING, ["none", "linear", "yarn", "longrope", "llama3", "dynamic"]),
    ".rope.scaling.factor": (F32, [0.0, 4.0, -1.0]),
    ".rope.scaling.attn_factor": (F32, [0.0, 1.2]),
    ".rope.scaling.finetuned": (BOOL, [True]),
    ".rope.scaling.original_context_length": (U32, [0, 64]),
    "tokenizer.ggml.add_eos_token": (BOOL, [True]),
    "tokenizer.ggml.add_sep_token": (BOOL, [True]),
    "tokenizer.ggml.add_space_prefix": (BOOL, [False]),
    "tokenizer.ggml.remove_extra_whitespaces": (BOOL, [True]),
    "tokenizer.ggml.normalizer.nfc": (BOOL, [True]),
    "tokenizer.ggml.token_type_count": (U32, [2]),
    "tokenizer.ggml.suppress_tokens": ([I32], [[7]]),
    "tokenizer.ggml.scores": ([F32], [[0.0] * models.TOKENS, [0.0]]),
    "tokenizer.ggml.merges": ([STRING], [["h e"]]),
    "tokenizer.ggml.eot_token_id": (U32, [4, 9999]),
    "tokenizer.ggml.padding_token_id": (U32, [0, 2**32 - 1]),
    "tokenizer.ggml.image_token_id": (U32, [7]),
}

# Other words that these keys may hold.
WORDS = {
    "tokenizer.ggml.model": ["llama", "gpt2", "none", "bert", "t5"],
    "tokenizer.ggml.pre": ["default", "llama-bpe", "qwen35", "tekken", "glm5", "soprano"],
}

LONGEST_LABEL = 80

FLOAT_TYPES = (GGMLQuantizationType.F32, GGMLQuantizationType.F16, GGMLQuantizationType.BF16)


@dataclass(frozen=True)
class Slip:
    name: str
    model: Gguf


def _retyped(kind: Kind, value: Any) -> Iterator[Value]:
    if kind == [STRING]:
        yield [I32], list(range(len(value)))
        yield STRING, value[0]
    elif isinstance(kind, list):
        for other in (I32, U32, F32, U8):
            if [other] != kind:
                yield [other], [abs(int(item)) % 256 for item in value]
        yield kind[0], value[0]
    elif kind == STRING:
        yield U32, 1
        yield [STRING], [value]
    else:
        others = {F32: (F64, U32), BOOL: (U8, U32)}.get(kind, (I32, U64, F32))
        yield from ((other, int(value)) for other in others if other != kind)
        yield STRING, str(value)


def _changed(key: Key, layers: int) -> Iterator[Value]:
    kind, value = key.kind, key.value
    if isinstance(kind, list):
        zero = "" if kind == [STRING] else 0
        yield from ((kind, items) for items in ([zero] * len(value), value * 2, value[:-1], []))
        yield kind, [*value[:-1], value[-2]]
    elif kind == STRING:
        words = ["", value * 2, value[:-1], value.upper(), *WORDS.get(key.name, [])]
        yield from ((kind, word) for word in words)
    elif kind == BOOL:
        yield kind, not value
    elif kind == F32:
        yield from ((kind, number) for number in (0.0, 2 * value, -value, float("nan")))
    else:
        numbers = {0, 2 * value, value // 2, value - 1, value + 1, 4096}
        yield from ((kind, number) for number in sorted(numbers))
        yield [I32], [value] * layers
        yield [I32], [value] * (layers + 1)
        yield [I32], [value] * (layers - 1) + [2 * value]
        yield [I32], [0] + [value] * (layers - 1)


def _with_key(model: Gguf, name: str, kind: Kind, value: Any) -> Slip:
    changed = dataclasses.replace(model, keys=[copy.copy(key) for key in model.keys])
    changed.put(name, kind, value)
    if name == "general.alignment" and isinstance(value, int):
        changed.alignment = value
    label = f"{len(value)} items to {value[-4:]}" if isinstance(value, list) else repr(value)
    if len(label) > LONGEST_LABEL:
        label = f"{label[:LONGEST_LABEL]}... of {len(label)} characters"
    return Slip(f"{name} = {kind} {label}", changed)


def _of_keys(model: Gguf, architecture: str) -> Iterator[Slip]:
    layers = model.key(f"{architecture}.block_count").value
    for key in model.keys:
        others = [other for other in model.keys if other is not key]
        misspelt = Key(key.name[:-1], key.kind, key.value)
        yield Slip(f"{key.name} removed", dataclasses.replace(model, keys=others))
        yield Slip(f"{key.name} misspelt", dataclasses.replace(model, keys=[*others, misspelt]))
        yield Slip(f"{key.name} twice", dataclasses.replace(model, keys=[*model.keys, key]))
        for kind, value in (*_retyped(key.kind, key.value), *_changed(key, layers)):
            if (kind, value) != (key.kind, key.value):
                yield _with_key(model, key.name, kind, value)


def _of_optional_keys(model: Gguf, architecture: str) -> Iterator[Slip]:
    present = {key.name for key in model.keys}
    for short, (kind, values) in OPTIONAL.items():
        name = architecture + short if short.startswith(".") else short
        if name not in present:
            yield from (_with_key(model, name, kind, value) for value in values)
            yield _with_key(model, name, *next(_retyped(kind, values[0])))


def _variants(tensor: Tensor) -> Iterator[tuple[str, list[Tensor]]]:
    yield "dropped", []
    yield "misspelt", [dataclasses.replace(tensor, name=tensor.name[:-1])]
    first, second, *planes = tensor.dims if len(tensor.dims) > 1 else [*tensor.dims, 1]
    yield "transposed", [dataclasses.replace(tensor, dims=[second, first, *planes])]
    stored = np.frombuffer(tensor.data, np.uint8)
    weights = quants.dequantize(stored, GGMLQuantizationType(tensor.type_id))
    for other in FLOAT_TYPES:
        if other != tensor.type_id:
            data = quants.quantize(weights, other).tobytes()
            yield f"as {other.name}", [Tensor(tensor.name, tensor.dims, other, data)]


def _of_tensors(model: Gguf) -> Iterator[Slip]:
    for index, tensor in enumerate(model.tensors):
        for what, instead in _variants(tensor):
            tensors = [*model.tensors[:index], *instead, *model.tensors[index + 1 :]]
            yield Slip(f"{tensor.name} {what}", dataclasses.replace(model, tensors=tensors))
    last = model.tensors[-1].name[: len("blk.0.")]
    for what, is_kept in (("without", False), ("with only", True)):
        tensors = [
            tensor
            for tensor in model.tensors
            if not tensor.name.startswith("blk.") or tensor.name.startswith(last) == is_kept
        ]
        yield Slip(f"{what} {last}*", dataclasses.replace(model, tensors=tensors))


def generate() -> Iterator[Slip]:
    for name, design in models.DESIGNS.items():
        for vocabulary in models.VOCABULARIES:
            model = models.build(name, vocabulary)
            for slip in (
                *_of_keys(model, design.architecture),
                *_of_optional_keys(model, design.architecture),
                *_of_tensors(model),
            ):
                yield Slip(f"{name}, {vocabulary}: {slip.name}", slip.model)


def sample(count: int) -> list[Slip]:
    """A seeded sample of the slips, the same every time."""
    slips = list(generate())
    return [slips[i] for i in np.random.default_rng(0).permutation(len(slips))[:count]]
