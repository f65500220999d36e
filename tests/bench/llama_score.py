"""llama-perplexity's work, for a libllama that comes without it: LIBRARY MODEL CHUNKS THREADS.

It loads the model, and makes the logits of the second half of each chunk of 512 tokens. It neither
tokenizes a text nor scores the logits, which saves it more than Python's start costs.
"""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "peers"))

from harness import run_libllama

CONTEXT = 512


def main() -> None:
    library, path, chunks, threads = sys.argv[1:]
    llama = run_libllama.open_library(Path(library))
    model = run_libllama.load_model(llama, path)
    context = run_libllama.open_context(llama, model, CONTEXT) if model else None
    if context is None:
        raise SystemExit(f"{library} does not load {path}")
    llama.llama_set_n_threads(context, int(threads), int(threads))
    vocabulary = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model))
    tokens = np.random.default_rng(0).integers(vocabulary, size=(int(chunks), CONTEXT))
    for chunk in tokens:
        llama.llama_memory_clear(llama.llama_get_memory(context), True)
        run_libllama.evaluate(llama, context, chunk.tolist(), vocabulary, CONTEXT // 2)


if __name__ == "__main__":
    main()
