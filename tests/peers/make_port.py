"""Write tests/packs/port.npz: the first values of a pack, by NumPy, as a porter might save them."""

import numpy as np

from harness import container, packs, paths

TOKENS = [1, 75, 104]


def floats(model: container.Gguf, name: str) -> np.ndarray:
    tensor = model.tensor(name)
    if len(tensor.dims) == 1:
        return np.frombuffer(tensor.data, "<f4").astype(np.float64)
    blocks = np.frombuffer(tensor.data, np.dtype([("scale", "<f2"), ("codes", "u1", 32)]))
    levels = (blocks["codes"][..., None] >> np.arange(0, 8, 2) & 3).reshape(-1, 128) - 1.0
    return np.asarray(levels * blocks["scale"][:, None]).reshape(tensor.dims[::-1])


def main() -> None:
    model = container.load(packs.path("qwen3-PQ2_0"))
    embedded = floats(model, "token_embd.weight")[TOKENS]
    epsilon = model.key("qwen3.attention.layer_norm_rms_epsilon").value
    normed = embedded / np.sqrt((embedded**2).mean(1, keepdims=True) + epsilon)
    normed *= floats(model, "blk.0.attn_norm.weight")
    arrays = {
        "tokens": np.array(TOKENS),
        "inp_embd": embedded[None].astype(np.float16),
        "attn_norm-0": np.asfortranarray(normed),
        "Vcur-0": (floats(model, "blk.0.attn_v.weight") @ normed[-1]).astype(np.float32),
    }
    np.savez_compressed(paths.PACKS / "port.npz", allow_pickle=False, **arrays)


if __name__ == "__main__":
    main()
