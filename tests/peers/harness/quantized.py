"""Quantized checkpoints with random codes, written by the definitions of their schemes."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

from harness import checkpoints
from harness.checkpoints import Settings

Arrays = dict[str, torch.Tensor]
Shape = tuple[int, ...]
Packed = tuple[Arrays, torch.Tensor]  # by leaf, and the weights that they mean

GROUP = 32
_LINEAR = re.compile(r"(_proj\w*|\.w[123])\.weight$")


def pack(codes: torch.Tensor, axis: int, order: Sequence[int] = range(8)) -> torch.Tensor:
    """Eight codes to a word along an axis, lowest first."""
    runs = codes.movedim(axis, -1).unflatten(-1, (-1, 8))[..., list(order)]
    return (runs << torch.arange(0, 32, 4)).sum(-1).to(torch.int32).movedim(-1, axis).contiguous()


def fp8(shape: Shape, block: Shape, leaf: str) -> Packed:
    rows, columns = (size or whole for size, whole in zip(block, shape, strict=True))
    codes = (40 * torch.randn(shape)).to(torch.float8_e4m3fn)
    scales = torch.rand(-(-shape[0] // rows), -(-shape[1] // columns)) / 300
    spread = scales.repeat_interleave(rows, 0).repeat_interleave(columns, 1)[: shape[0], : shape[1]]
    arrays = {"weight": codes, leaf: scales if any(block) else scales[0]}
    return arrays | {"input_scale": torch.ones(1)}, codes.float() * spread


def four_bits(shape: Shape, scheme: str, *, symmetric: bool = False, groups: str = "") -> Packed:
    count = shape[1] // GROUP
    codes, scales = torch.randint(16, shape), (torch.rand(shape[0], count) / 50).half()
    zeros = torch.full_like(scales, 8, dtype=torch.int64)
    zeros = zeros if symmetric else torch.randint_like(zeros, 1, 16)
    group_of = torch.arange(shape[1]) // GROUP
    group_of = group_of[torch.randperm(shape[1])] if groups == "shuffled" else group_of
    if scheme == "packed":
        arrays = {"weight_packed": pack(codes, 1), "weight_scale": scales}
        arrays["weight_shape"] = torch.tensor(shape)
        arrays |= {} if symmetric else {"weight_zero_point": pack(zeros, 0)}
    elif scheme == "awq":
        order = (0, 2, 4, 6, 1, 3, 5, 7)
        arrays = {"qweight": pack(codes.T, 1, order), "qzeros": pack(zeros.T, 1, order)}
    else:
        arrays = {"qweight": pack(codes.T, 0), "qzeros": pack(zeros.T - (scheme == "gptq") * 1, 1)}
    arrays |= {} if scheme == "packed" else {"scales": scales.T.contiguous()}
    arrays |= {"weight_g_idx" if scheme == "packed" else "g_idx": group_of.int()} if groups else {}
    return arrays, (codes - zeros[:, group_of]) * scales.float()[:, group_of]


def compressed(form: str, **weights: Any) -> Settings:
    groups = {"group_0": {"targets": ["Linear"], "weights": weights}}
    return {"quant_method": "compressed-tensors", "format": form, "config_groups": groups}


def floats(**weights: Any) -> Settings:
    return compressed("float-quantized", num_bits=8, type="float", **weights)


def packed(**weights: Any) -> Settings:
    usual = {"num_bits": 4, "type": "int", "strategy": "group", "group_size": GROUP}
    return compressed("pack-quantized", **(usual | weights))


GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": GROUP}
AWQ = {"quant_method": "awq", "bits": 4, "group_size": GROUP, "version": "gemm"}

# The config, what makes a matrix, and the type that holds it.
SCHEMES: dict[str, tuple[Settings, Callable[[Shape], Packed], str]] = {
    "fp8": (
        {"quant_method": "fp8", "weight_block_size": [96, 96]},
        lambda shape: fp8(shape, (96, 96), "weight_scale_inv"),
        "F32",
    ),
    "fp8 tensor": (floats(strategy="tensor"), lambda s: fp8(s, (0, 0), "weight_scale"), "F32"),
    "fp8 channel": (floats(strategy="channel"), lambda s: fp8(s, (1, 0), "weight_scale"), "F32"),
    "fp8 block": (
        floats(strategy="block", block_structure=[64, 128]),
        lambda shape: fp8(shape, (64, 128), "weight_scale"),
        "F32",
    ),
    "packed": (packed(symmetric=True), lambda s: four_bits(s, "packed", symmetric=True), "Q4_0"),
    "packed with zeros": (packed(symmetric=False), lambda s: four_bits(s, "packed"), "F32"),
    "packed and shuffled": (
        packed(actorder="group"),
        lambda shape: four_bits(shape, "packed", symmetric=True, groups="shuffled"),
        "F32",
    ),
    "gptq": (GPTQ, lambda s: four_bits(s, "gptq", symmetric=True, groups="in order"), "Q4_0"),
    "gptq with zeros": (GPTQ, lambda s: four_bits(s, "gptq", groups="in order"), "F32"),
    "gptq with no g_idx": (GPTQ, lambda s: four_bits(s, "gptq", symmetric=True), "Q4_0"),
    "gptq shuffled": (
        GPTQ | {"desc_act": True},
        lambda shape: four_bits(shape, "gptq", symmetric=True, groups="shuffled"),
        "F32",
    ),
    "gptq_v2": (
        GPTQ | {"checkpoint_format": "gptq_v2"},
        lambda shape: four_bits(shape, "gptq_v2", groups="shuffled"),
        "F32",
    ),
    "awq": (AWQ, lambda shape: four_bits(shape, "awq"), "F32"),
}


def rewrite(folder: Path, change: Callable[[Arrays], object]) -> None:
    arrays = load_file(folder / "model.safetensors")
    change(arrays)
    save_file(arrays, folder / "model.safetensors", {"format": "pt"})


def quantize(folder: Path, scheme: str) -> Arrays:
    """Replace the folder's matrices, and return what they now mean."""
    meant: Arrays = {}

    def change(arrays: Arrays) -> None:
        for name, array in list(arrays.items()):
            if scheme == "mxfp4" and name.endswith("_proj"):
                experts, inputs, outputs = arrays.pop(name).shape
                blocks = torch.randint(256, (experts, outputs, inputs // 32, 16), dtype=torch.uint8)
                scales = torch.randint(119, 124, blocks.shape[:3], dtype=torch.uint8)
                arrays.update({f"{name}_blocks": blocks, f"{name}_scales": scales})
                meant[name] = convert_moe_packed_tensors(blocks, scales).float().contiguous()
            elif scheme != "mxfp4" and _LINEAR.search(name) and len(array) % 8 == 0:
                own, meant[name] = SCHEMES[scheme][1](tuple(arrays.pop(name).shape))
                arrays.update({name.removesuffix("weight") + leaf: own[leaf] for leaf in own})

    rewrite(folder, change)
    config = {"quant_method": scheme} if scheme == "mxfp4" else SCHEMES[scheme][0]
    checkpoints.edit_json(folder / "config.json", quantization_config=config)
    return meant
