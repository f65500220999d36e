"""A model that stays loaded in this process, for measurements that need every token's logits."""

import struct
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from harness import run_libllama, runtimes

CONTEXT = 512


class Loaded:
    """A model with a context for some sequences, each of `length` tokens."""

    def __init__(self, library: Path, path: Path, length: int, sequences: int = 1) -> None:
        self.llama = llama = run_libllama.open_library(library)
        model = run_libllama.load_model(llama, str(path))
        context = run_libllama.open_context(llama, model, length, sequences) if model else None
        if context is None:
            raise SystemExit(f"llama.cpp refuses {path}")
        self.path, self.context = path, context
        self.memory = llama.llama_get_memory(context)
        self.vocab = llama.llama_model_get_vocab(model)
        self.vocab_size = llama.llama_vocab_n_tokens(self.vocab)
        llama.llama_set_n_threads(context, runtimes.THREADS, runtimes.THREADS)


class Model(Loaded):
    def __init__(self, library: Path, path: Path) -> None:
        super().__init__(library, path, CONTEXT)

    def logits(self, ids: list[int], first: int) -> NDArray[np.float32]:
        self.llama.llama_memory_clear(self.memory, True)
        return run_libllama.evaluate(self.llama, self.context, ids, self.vocab_size, first)

    def logprobs(self, chunk: list[int]) -> NDArray[np.float32]:
        """After each token of the second half, but the last."""
        logits = self.logits(chunk, CONTEXT // 2)[:-1]
        logits = logits - logits.max(1, keepdims=True)
        result: NDArray[np.float32] = logits - np.log(np.exp(logits).sum(1, keepdims=True))
        return result

    def chunks(self, text: Path, most: int) -> list[list[int]]:
        """As llama-perplexity cuts them, except that a chat's markers are their tokens."""
        ids = runtimes.tokenize(self.path, text.read_text(encoding="utf-8")[: 8 * CONTEXT * most])
        return [ids[i * CONTEXT : (i + 1) * CONTEXT] for i in range(min(most, len(ids) // CONTEXT))]

    def save_logits(self, chunks: list[list[int]], path: Path) -> None:
        """Writes a --kl-divergence-base, from which llama-perplexity also takes the tokens."""
        with path.open("wb") as file:
            file.write(b"_logits_" + struct.pack("<3i", CONTEXT, self.vocab_size, len(chunks)))
            file.write(np.array(chunks, np.int32).tobytes())
            for row in (row for chunk in chunks for row in self.logprobs(chunk)):
                least = max(row.min(), row.max() - 16)
                step = (row.max() - least) / 65535
                codes = np.rint(np.maximum(row - least, 0) / step).astype(np.uint16)
                file.write(struct.pack("<2f", step, least) + codes.tobytes())
                file.write(bytes(self.vocab_size % 2 * 2))
