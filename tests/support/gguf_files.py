"""Small GGUF files."""

import gguf
import numpy as np

from support.operands import random_blocks


def write_model(path, **tensors):
    """Each tensor is a format and a shape, or a float array."""
    rng = np.random.default_rng(0)
    writer = gguf.GGUFWriter(path, "llama")
    for name, tensor in tensors.items():
        if isinstance(tensor, tuple):
            made = random_blocks(rng, *tensor)
            writer.add_tensor(
                name, made.data.copy(), raw_dtype=gguf.GGMLQuantizationType(made.spec.ggml_type)
            )
        else:
            writer.add_tensor(name, tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
