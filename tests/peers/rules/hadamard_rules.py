"""The rules of prism.hadamard, each broken alone, and the faults that no runtime notices."""

import dataclasses
import math
from functools import partial

from harness import tensor_types
from harness.container import BOOL, F32, I8, I32, I64, STRING, U8, U32, U64, Gguf, Tensor
from rules.case import (
    SOUND,
    Case,
    Edit,
    Refuses,
    Runs,
    Severity,
    Table,
    change,
    legal,
    load_pack,
    put,
    remove,
    retype,
    together,
)

PREFIX = "prism.hadamard."
VERSION = PREFIX + "version"
BLOCK = PREFIX + "block_size"
TRANSFORM = PREFIX + "transform"
AXIS = PREFIX + "axis"
SIGN_MODE = PREFIX + "sign_mode"
NAMES = PREFIX + "weight_names"
INVERSE = PREFIX + "inverse_weight_names"
WIDTHS = PREFIX + "sign_widths"
SIGNS = PREFIX + "sign_values"
GROUPED = PREFIX + "gdn_v_grouped"
TIED = PREFIX + "tied_output"

EMBEDDING = "token_embd.weight"
OUTPUT = "output.weight"
MATRIX = "blk.0.ffn_up.weight"

_WRONG_TYPE = Refuses("has wrong type")
_WRONG_ELEMENTS = Refuses("has wrong array element type")
_ODD_ELEMENTS = Refuses("is not a string/float32/uint32/int32/uint64 array")
_MISSING = Refuses("key not found in model: " + PREFIX)
_BAD_WIDTH = Refuses("invalid prism.hadamard sign width")
_NOT_FOLDABLE = Refuses("not on a verified Hadamard-aware matmul path")
_TIED_MISMATCH = Refuses("version 2 requires tied_output=true")


def _suspect(name: str, edit: Edit) -> Case:
    """A silent fault that the header hints at."""
    return Case(name, edit, Runs.NONSENSE, Severity.WARNING)


def _invisible(name: str, edit: Edit) -> Case:
    """A silent fault that only the numbers show."""
    return Case(name, edit, Runs.NONSENSE, Severity.NO_ERROR)


def _append(key: str, *items: object) -> Edit:
    return change(key, lambda values: [*values, *items])


def _unlist(name: str) -> Edit:
    return change(NAMES, lambda names: [each for each in names if each != name])


def _add_signs(width: int) -> Edit:
    return together(_append(WIDTHS, width), _append(SIGNS, *[1] * width))


def _drop_last_width(model: Gguf) -> None:
    del model.key(SIGNS).value[-model.key(WIDTHS).value.pop() :]


def _signs_as_u32(model: Gguf) -> None:
    model.key(WIDTHS).kind = [U32]
    model.put(SIGNS, [U32], [sign % 2**32 for sign in model.key(SIGNS).value])


def _strip_rotation(model: Gguf) -> None:
    model.keys = [key for key in model.keys if not key.name.startswith(PREFIX)]


def _drop_output(model: Gguf) -> None:
    model.tensors.remove(model.tensor(OUTPUT))
    model.key(NAMES).value.remove(OUTPUT)


def _add_output(model: Gguf) -> None:
    model.tensors.append(dataclasses.replace(model.tensor(EMBEDDING), name=OUTPUT))


def _become_qwen2(model: Gguf) -> None:
    """qwen2 can load llama's tensors, and is not among the architectures that may be folded."""
    model.put("general.architecture", STRING, "qwen2")
    for key in model.keys:
        key.name = key.name.replace("llama.", "qwen2.")


def _use_four_key_heads(model: Gguf) -> None:
    """Six value heads over four key heads, with the tensors resized so that the rest loads."""
    model.put("qwen35.ssm.group_count", U32, 4)
    channels = (2 * 4 + 6) * model.key("qwen35.ssm.state_size").value
    for name in ("blk.0.attn_qkv.weight", "blk.0.ssm_conv1d.weight"):
        tensor = model.tensor(name)
        tensor.dims[1] = channels
        size = tensor_types.BY_ID[tensor.type_id].size(math.prod(tensor.dims))
        tensor.data = (tensor.data * 2)[:size]


def _tied_model() -> Gguf:
    """The version 2 counterpart of the Q2_0 pack; mainline cannot load the tied PTQ1_0 one."""
    model = load_pack("qwen35-Q2_0")
    _drop_output(model)
    model.put(VERSION, U32, 2)
    model.put(TIED, BOOL, True)
    return model


def _identity_model() -> Gguf:
    """A llama model with the smallest declaration there is: one weight, and no optional key."""
    model = load_pack("llama-TQ2_0")
    donor = load_pack("qwen35-Q2_0")
    model.keys += [donor.key(name) for name in (VERSION, BLOCK, TRANSFORM, AXIS)]
    model.put(SIGN_MODE, STRING, "identity")
    model.put(NAMES, [STRING], [MATRIX])
    return model


def _mtp_model() -> Gguf:
    """The Q2_0 pack with a plain F32 prediction block, which runtimes skip by default."""
    model = load_pack("qwen35-Q2_0")
    width = model.key("qwen35.embedding_length").value
    shapes = {
        tensor.name.removeprefix("blk.1."): tensor.dims
        for tensor in model.tensors
        if tensor.name.startswith("blk.1.")
    }
    shapes["nextn.eh_proj.weight"] = [2 * width, width]
    shapes["nextn.enorm.weight"] = shapes["nextn.hnorm.weight"] = [width]
    model.tensors += [_filled(f"blk.2.{name}", dims) for name, dims in shapes.items()]
    model.put("qwen35.block_count", U32, 3)
    model.put("qwen35.nextn_predict_layers", U32, 1)
    return model


def _filled(name: str, dims: list[int]) -> Tensor:
    f32 = tensor_types.BY_NAME["F32"]
    return Tensor(name, dims, f32.id, b"\x3c" * f32.size(math.prod(dims)))


_SCALAR_CASES = [
    Case("version-0", put(VERSION, U32, 0), Refuses("unsupported prism.hadamard.version")),
    Case("version-3", put(VERSION, U32, 3), Refuses("unsupported prism.hadamard.version")),
    Case("version-i32", retype(VERSION, I32), _WRONG_TYPE),
    Case("block-missing", remove(BLOCK), _MISSING),
    Case("block-u64", retype(BLOCK, U64), _WRONG_TYPE),
    Case("block-0", put(BLOCK, U32, 0), Refuses("invalid prism.hadamard.block_size")),
    Case("block-96", put(BLOCK, U32, 96), Refuses("invalid prism.hadamard.block_size")),
    Case("transform-missing", remove(TRANSFORM), _MISSING),
    Case("transform-other", put(TRANSFORM, STRING, "dct"), Refuses("hadamard.transform: dct")),
    Case("transform-u32", put(TRANSFORM, U32, 1), _WRONG_TYPE),
    Case("axis-missing", remove(AXIS), _MISSING),
    Case("axis-other", put(AXIS, STRING, "output"), Refuses("hadamard.axis: output")),
    Case("sign-mode-missing", remove(SIGN_MODE), _MISSING),
    Case("sign-mode-other", put(SIGN_MODE, STRING, "seeded"), Refuses("sign_mode: seeded")),
    Case("grouped-u8", retype(GROUPED, U8), _WRONG_TYPE),
    Case("grouped-heads-uneven", _use_four_key_heads, Refuses("bad GDN head geometry")),
    Case("tied-u8", put(TIED, U8, 0), _WRONG_TYPE),
    Case("tied-in-version-1", put(TIED, BOOL, True), _TIED_MISMATCH),
    legal("tied-false", put(TIED, BOOL, False)),
    legal("unknown-key", put(PREFIX + "seed", U32, 7)),
]

_LIST_CASES = [
    Case("names-missing", remove(NAMES), _MISSING),
    Case("names-empty", put(NAMES, [STRING], []), Refuses("weight_names is empty")),
    Case("names-not-an-array", put(NAMES, STRING, MATRIX), _MISSING),
    Case("names-i32", put(NAMES, [I32], [1]), _WRONG_ELEMENTS),
    Case("name-repeated", _append(NAMES, MATRIX), Refuses("duplicate prism.hadamard weight")),
    Case("name-absent", _append(NAMES, "blk.9.ffn_up.weight"), Refuses("weight not found")),
    Case("name-of-ssm-alpha", _append(NAMES, "blk.0.ssm_alpha.weight"), _NOT_FOLDABLE),
    Case("name-of-a-norm", _append(NAMES, "output_norm.weight"), _NOT_FOLDABLE),
    Case("name-of-the-embedding", _append(NAMES, EMBEDDING), _NOT_FOLDABLE),
    Case("inverse-of-output", _append(INVERSE, OUTPUT), Refuses("inverse-after-lookup")),
    Case("inverse-repeated", _append(INVERSE, EMBEDDING), Refuses("duplicate prism.hadamard inv")),
    Case("inverse-i32", put(INVERSE, [I32], [1]), _WRONG_ELEMENTS),
    Case("no-output", _drop_output, Refuses("a tied Hadamard output requires version 2")),
]

_SIGN_CASES = [
    Case("widths-missing", remove(WIDTHS), _MISSING),
    Case(
        "widths-empty",
        together(put(WIDTHS, [I32], []), put(SIGNS, [I32], [])),
        Refuses("sign_widths is empty"),
    ),
    Case("widths-i64", retype(WIDTHS, [I64]), _ODD_ELEMENTS),
    Case("width-repeated", _add_signs(256), Refuses("duplicate prism.hadamard sign width")),
    Case("width-0", _add_signs(0), _BAD_WIDTH),
    Case("width-negative", _add_signs(-128), _BAD_WIDTH),
    Case("width-off-the-block", _add_signs(192), _BAD_WIDTH),
    Case("width-uncovered", _drop_last_width, Refuses("no sign vector for width")),
    legal("width-unused", _add_signs(640)),
    Case("signs-missing", remove(SIGNS), _MISSING),
    Case("signs-i8", retype(SIGNS, [I8]), _ODD_ELEMENTS),
    Case("signs-f32", retype(SIGNS, [F32]), _WRONG_ELEMENTS),
    legal("signs-u32", _signs_as_u32),
    Case("sign-0", change(SIGNS, lambda signs: [0, *signs[1:]]), Refuses("must be +/-1")),
    Case("sign-2", change(SIGNS, lambda signs: [*signs[:-1], 2]), Refuses("must be +/-1")),
    Case("signs-too-few", change(SIGNS, lambda signs: signs[:-1]), _BAD_WIDTH),
    Case("signs-too-many", _append(SIGNS, 1), Refuses("sign_values length mismatch")),
]

_SILENT_CASES = [
    Case("version-missing", remove(VERSION), Runs.NONSENSE),
    Case("identity-with-signs", put(SIGN_MODE, STRING, "identity"), Runs.NONSENSE),
    Case("inverse-not-an-array", put(INVERSE, STRING, EMBEDDING), Runs.NONSENSE),
    _suspect("grouped-missing", remove(GROUPED)),
    _suspect("grouped-false", put(GROUPED, BOOL, False)),
    _suspect("matrix-left-off", _unlist(MATRIX)),
    _suspect("embedding-left-off", remove(INVERSE)),
    _suspect("inverse-empty", put(INVERSE, [STRING], [])),
    _invisible("wrong-signs", change(SIGNS, lambda signs: signs[::-1])),
    _invisible("wrong-block", put(BLOCK, U32, 64)),
    _invisible("all-keys-stripped", _strip_rotation),
]

_TIED_CASES = [
    Case("tied-missing", remove(TIED), _TIED_MISMATCH),
    Case("tied-false", put(TIED, BOOL, False), _TIED_MISMATCH),
    Case("version-missing", remove(VERSION), Refuses("tied_output requires version 2")),
    Case("output-present", _add_output, Refuses("requires output.weight to be absent")),
    Case("output-listed", _append(NAMES, OUTPUT), Refuses("weight not found")),
    Case("embedding-plain", remove(INVERSE), Refuses("requires a latent token embedding")),
]

_IDENTITY_CASES = [
    Case("other-architecture", _become_qwen2, Refuses("arch 'qwen2' is not verified")),
    Case("block-over-the-width", put(BLOCK, U32, 512), Refuses("does not divide input dimension")),
    legal("grouped-without-ssm-out", put(GROUPED, BOOL, True)),
]

_MTP_CASES = [
    # Only a warning, because runtimes that load the block, and Prism's fork, accept the file.
    Case(
        "block-listed",
        _append(NAMES, "blk.2.ffn_up.weight"),
        Refuses("weight not found"),
        Severity.WARNING,
    ),
]

TABLES = [
    Table(
        "version-1",
        partial(load_pack, "qwen35-Q2_0"),
        [SOUND, *_SCALAR_CASES, *_LIST_CASES, *_SIGN_CASES, *_SILENT_CASES],
    ),
    Table("version-2", _tied_model, [SOUND, *_TIED_CASES]),
    Table("identity", _identity_model, [SOUND, *_IDENTITY_CASES]),
    Table("mtp", _mtp_model, [SOUND, *_MTP_CASES]),
]
