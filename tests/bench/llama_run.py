"""gguf-run's work in a libllama that comes without tools: LIBRARY MODEL JOB COUNT THREADS.

`score` makes the logits of the second half of COUNT chunks of 512 tokens, and `generate` those of
COUNT tokens, one by one. Neither tokenizes a text or looks at the logits, which saves more than
Python's start costs. Weights are repacked wherever llama.cpp does that by default.
"""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "peers"))

from harness import run_libllama

CONTEXT = 512


def main() -> None:
    library, path, job, count, threads = sys.argv[1:]
    llama = run_libllama.open_library(Path(library))
    model = run_libllama.load_model(llama, path)
    context = run_libllama.open_context(llama, model, CONTEXT) if model else None
    if context is None:
        raise SystemExit(f"{library} does not load {path}")
    llama.llama_set_n_threads(context, int(threads), int(threads))
    vocabulary = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model))
    length = CONTEXT if job == "score" else 1
    for batch in np.random.default_rng(0).integers(vocabulary, size=(int(count), length)):
        if job == "score":
            llama.llama_memory_clear(llama.llama_get_memory(context), True)
        run_libllama.evaluate(llama, context, batch.tolist(), vocabulary, length // 2)


if __name__ == "__main__":
    main()
