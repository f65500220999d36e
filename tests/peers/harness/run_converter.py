"""Run llama.cpp's convert_hf_to_gguf.py from the folder in the first argument, with the rest.

It knows a pre-tokenizer only by a published vocabulary, so it is told one.
"""

import importlib
import runpy
import sys
from pathlib import Path


def main() -> None:
    folder = Path(sys.argv.pop(1))
    sys.path[:1] = [str(folder), str(folder / "gguf-py")]
    importlib.import_module("conversion.base").TextModel.get_vocab_base_pre = lambda *_: "gpt-2"
    runpy.run_path(str(folder / "convert_hf_to_gguf.py"), run_name="__main__")


if __name__ == "__main__":
    main()
