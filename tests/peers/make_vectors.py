"""Write tests/packs/ggml-vectors.gguf: ggml's answers, for the tests that run without peers."""

import gguf
import numpy as np

from harness import ggml, paths, samples, tensor_types

ENCODED = ["Q2_0", "TQ1_0", "TQ2_0", "Q1_0", "Q8_0", "Q4_0"]
DECODED = [
    *ENCODED,
    *["Q4_1", "Q5_0", "Q5_1", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL", "IQ4_XS", "MXFP4"],
    *["IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S", "NVFP4", "F8_E4M3"],
]
WIDTH = 512


def add(writer: gguf.GGUFWriter, name: str, type_name: str, data: bytes) -> None:
    tensor_type = tensor_types.BY_NAME[type_name]
    shape = (len(data) // tensor_type.block_bytes * tensor_type.group // WIDTH, WIDTH)
    writer.add_tensor(name, np.frombuffer(data, np.int8), shape, tensor_type.id)  # type: ignore[arg-type]


def main() -> None:
    writer = gguf.GGUFWriter(paths.PACKS / "ggml-vectors.gguf", "vectors")
    for name in DECODED:
        tensor_type = tensor_types.BY_NAME[name]
        blocks = samples.random_blocks(name)[: WIDTH // tensor_type.group * tensor_type.block_bytes]
        add(writer, f"{name}.blocks", name, blocks)
        add(writer, f"{name}.decoded", "F32", ggml.dequantize(name, blocks).tobytes())

    rows = np.stack([matrix[0, :WIDTH] for matrix in samples.matrices().values()])
    add(writer, "input", "F32", rows.tobytes())
    for name in ENCODED:
        add(writer, f"{name}.encoded", name, ggml.quantize(name, rows))

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
