"""Write quant/codec/codebooks.c from the tables of gguf-py. Run ./dev format after it."""

from gguf import quants

from harness import paths

TARGET = paths.PEERS.parents[1] / "quant" / "codec" / "codebooks.c"
TYPES = ["IQ1_S", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S"]

HEAD = """/* The codebooks of the IQ types, which are part of their format.
 *
 * Written by tests/peers/make_codebooks.py from the tables of gguf-py, in llama.cpp: copyright the
 * ggml authors, under the MIT licence. Iwan Kawrakow made the codebooks. */
#include "quant/codec/codebooks.h"
"""


def describe(name: str) -> str:
    kind = getattr(quants, name)
    kind.init_grid()
    levels = list(kind.grid_map)
    count, length = kind.grid_shape
    bits = 16 // length
    points = (
        sum(levels.index(value) << bits * place for place, value in enumerate(point))
        for point in kind.grid.reshape(count, length)
    )
    return f"""
static const uint16_t {name.lower()}[] = {{{", ".join(f"0x{point:04X}" for point in points)},}};

const tk_codebook tk_{name.lower()}_codebook = {{
    {name.lower()}, {count}, {length}, {{{", ".join(map(str, levels))}}}}};
"""


if __name__ == "__main__":
    TARGET.write_text(HEAD + "".join(map(describe, TYPES)))
