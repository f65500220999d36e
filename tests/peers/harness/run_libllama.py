"""Run one model through the libllama named by the argument. runtimes.py describes the protocol.

This is a process of its own because two builds of llama.cpp cannot share one, and because some
faulty files make the library abort.
"""

import ctypes
import json
import os
import sys
from collections.abc import Mapping
from ctypes import c_bool, c_char_p, c_float, c_int32, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

# The parameter structures change between builds. They are too large for registers, so the x86-64
# ABI passes them in memory, where spare room at the end does no harm. Only leading fields that
# all builds share are named.
_SPARE_ROOM = c_uint64 * 64


class _ModelParams(ctypes.Structure):
    _fields_ = (
        ("devices", c_void_p),
        ("buffer_overrides", c_void_p),
        ("n_gpu_layers", c_int32),
        ("rest", _SPARE_ROOM),
    )


class _ContextParams(ctypes.Structure):
    _fields_ = (
        *((name, c_uint32) for name in ("n_ctx", "n_batch", "n_ubatch", "n_seq_max")),
        ("rest", _SPARE_ROOM),
    )


class _Batch(ctypes.Structure):
    _fields_ = (
        ("n_tokens", c_int32),
        *((name, c_void_p) for name in ("token", "embd", "pos", "n_seq_id", "seq_id", "logits")),
    )


_SIGNATURES: dict[str, tuple[type | None, list[type]]] = {
    "ggml_backend_load_all_from_path": (None, [c_char_p]),
    "llama_adapter_lora_init": (c_void_p, [c_void_p, c_char_p]),
    "llama_backend_init": (None, []),
    "llama_context_default_params": (_ContextParams, []),
    "llama_decode": (c_int32, [c_void_p, _Batch]),
    "llama_get_logits": (ctypes.POINTER(c_float), [c_void_p]),
    "llama_get_memory": (c_void_p, [c_void_p]),
    "llama_memory_clear": (None, [c_void_p, c_bool]),
    "llama_memory_seq_cp": (None, [c_void_p, c_int32, c_int32, c_int32, c_int32]),
    "llama_init_from_model": (c_void_p, [c_void_p, _ContextParams]),
    "llama_model_default_params": (_ModelParams, []),
    "llama_model_get_vocab": (c_void_p, [c_void_p]),
    "llama_model_load_from_file": (c_void_p, [c_char_p, _ModelParams]),
    "llama_sampler_accept": (None, [c_void_p, c_int32]),
    "llama_sampler_chain_add": (None, [c_void_p, c_void_p]),
    "llama_sampler_chain_init": (c_void_p, [c_bool]),  # a structure of one flag
    "llama_sampler_free": (None, [c_void_p]),
    "llama_sampler_init_dist": (c_void_p, [c_uint32]),
    "llama_sampler_init_greedy": (c_void_p, []),
    "llama_sampler_init_min_p": (c_void_p, [c_float, c_size_t]),
    "llama_sampler_init_penalties": (c_void_p, [c_int32, c_int32, c_float, c_float, c_float]),
    "llama_sampler_init_temp": (c_void_p, [c_float]),
    "llama_sampler_init_top_k": (c_void_p, [c_int32]),
    "llama_sampler_init_top_p": (c_void_p, [c_float, c_size_t]),
    "llama_sampler_sample": (c_int32, [c_void_p, c_void_p, c_int32]),
    "llama_set_adapters_lora": (c_int32, [c_void_p, c_void_p, c_uint64, c_void_p]),
    "llama_set_n_threads": (None, [c_void_p, c_int32, c_int32]),
    "llama_token_to_piece": (c_int32, [c_void_p, c_int32, c_char_p, c_int32, c_int32, c_bool]),
    "llama_vocab_is_eog": (c_bool, [c_void_p, c_int32]),
    "llama_vocab_n_tokens": (c_int32, [c_void_p]),
}


def open_library(path: Path) -> ctypes.CDLL:
    llama = ctypes.CDLL(str(path))
    for name, (result, arguments) in _SIGNATURES.items():
        function = getattr(llama, name)
        function.restype, function.argtypes = result, arguments
    llama.ggml_backend_load_all_from_path(os.fsencode(path.parent))
    llama.llama_backend_init()
    return llama


def load_model(llama: ctypes.CDLL, path: str) -> int | None:
    params = llama.llama_model_default_params()
    params.n_gpu_layers = 0
    model: int | None = llama.llama_model_load_from_file(os.fsencode(path), params)
    return model


def open_context(llama: ctypes.CDLL, model: int, length: int, sequences: int = 1) -> int | None:
    params = llama.llama_context_default_params()
    params.n_batch = max(length, 256)
    params.n_ctx, params.n_seq_max = sequences * params.n_batch, sequences
    context: int | None = llama.llama_init_from_model(model, params)
    return context


def attach_adapter(llama: ctypes.CDLL, model: int | None, context: int, path: str) -> bool:
    adapter = c_void_p(llama.llama_adapter_lora_init(model, os.fsencode(path)))
    scale = c_float(1)
    return bool(adapter) and not llama.llama_set_adapters_lora(
        context, ctypes.byref(adapter), 1, ctypes.byref(scale)
    )


def decode(llama: ctypes.CDLL, context: int, fields: Mapping[str, NDArray[Any]]) -> None:
    """The fields are the batch's arrays, by their names in llama.h."""
    addresses = {name: array.ctypes.data for name, array in fields.items()}
    if llama.llama_decode(context, _Batch(n_tokens=len(fields["token"]), **addresses)) != 0:
        raise RuntimeError("llama_decode failed")


def evaluate(
    llama: ctypes.CDLL, context: int, tokens: list[int], vocabulary: int, first: int = 0
) -> NDArray[np.float32]:
    """The logits after each token from the `first`, a row for each."""
    ids, wanted = np.array(tokens, np.int32), np.ones(len(tokens), np.int8)
    wanted[:first] = 0
    decode(llama, context, {"token": ids, "logits": wanted})
    return np.ctypeslib.as_array(llama.llama_get_logits(context), (len(tokens) - first, vocabulary))


def nll(logits: NDArray[np.float32], token: int) -> float:
    """Minus the log-probability that the logits give to the token."""
    return float(np.logaddexp.reduce(logits, dtype=np.float64) - logits[token])


def answer(llama: ctypes.CDLL, request: dict[str, Any]) -> dict[str, Any]:
    tokens = request["tokens"]
    model = load_model(llama, request["model"])
    context = open_context(llama, model, len(tokens)) if model else None
    if context is None:
        return {"refused": True}
    llama.llama_set_n_threads(context, request["threads"], request["threads"])
    if request["adapter"] and not attach_adapter(llama, model, context, request["adapter"]):
        return {"refused": True}
    vocabulary = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model))
    logits = evaluate(llama, context, tokens, vocabulary)
    return {
        "last_logits": logits[-1].tolist(),
        "nlls": list(map(nll, logits, tokens[1:])),
    }


if __name__ == "__main__":
    json.dump(answer(open_library(Path(sys.argv[1])), json.load(sys.stdin)), sys.stdout)
