"""For each path on standard input, make one token with the libllama that the argument names.

Prints a line for each: empty if the model ran, and otherwise why not. Each gets a forked process,
since faulty files make the library abort. Its log goes to PATH.log. With --template it parses
the chat template too.
"""

import ctypes
import os
import resource
import signal
import sys
from collections.abc import Callable
from ctypes import c_bool, c_char_p, c_int32, c_void_p
from pathlib import Path

import numpy as np

from harness.run_libllama import evaluate, load_model, open_context, open_library

Job = Callable[[ctypes.CDLL, str], None]

PROMPT = b"Hi the\n"
SECONDS = 60
TEMPLATES_INIT = (
    "_Z26common_chat_templates_initPK11llama_model"
    "RKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEES9_S9_"
)


def parse_template(folder: Path, model: int) -> tuple[ctypes.CDLL, c_void_p]:
    """What the build's programs do first. It is C++, which returns its result through a pointer,
    and takes three strings that are empty here. An exception aborts."""
    common = ctypes.CDLL(str(folder / "libllama-common.so"))
    empty = (c_void_p * 4)()
    empty[0] = ctypes.addressof(empty) + 16
    templates = (c_void_p * 1)()
    common[TEMPLATES_INIT](templates, c_void_p(model), empty, empty, empty)
    return common, c_void_p(templates[0])


def make_token(llama: ctypes.CDLL, path: str) -> None:
    model = load_model(llama, path)
    context = open_context(llama, model, 0) if model else None
    if model is None or context is None:
        raise RuntimeError("not loaded")
    if "--template" in sys.argv:
        parse_template(Path(sys.argv[1]).parent, model)
    llama.llama_set_n_threads(context, 1, 1)
    vocabulary = llama.llama_model_get_vocab(model)
    ids = (c_int32 * 64)()
    count = llama.llama_tokenize(vocabulary, PROMPT, len(PROMPT), ids, len(ids), True, True)
    logits = evaluate(llama, context, ids[:count], llama.llama_vocab_n_tokens(vocabulary))
    if not np.isfinite(logits).all():
        raise RuntimeError("the logits are not finite")


def attempt(job: Job, llama: ctypes.CDLL, path: str) -> str:
    log = Path(f"{path}.log")
    if os.fork() == 0:
        os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), sys.stderr.fileno())
        signal.alarm(SECONDS)
        try:
            job(llama, path)
        except (RuntimeError, ValueError) as error:
            print("error:", error, file=sys.stderr, flush=True)
            os._exit(1)
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.wait()[1])
    lines = log.read_text(errors="replace").splitlines()
    reasons = [line for line in lines if "error" in line or "ASSERT" in line or "failed" in line]
    return f"status {status}: {(reasons or lines or [''])[0 if reasons else -1]}" if status else ""


def main(job: Job) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    llama = open_library(Path(sys.argv[1]))
    llama.llama_tokenize.argtypes = [c_void_p, c_char_p, c_int32, c_void_p, c_int32, c_bool, c_bool]
    for line in sys.stdin:
        print(attempt(job, llama, line.rstrip("\n")), flush=True)


if __name__ == "__main__":
    main(make_token)
