"""Write a GGUF file with the shapes of Llama-3-8B in F16, and a hole in place of its weights.

It takes no disk space, and is all that `q8mm profile --as` and `q8mm explore --as` need.
"""

import argparse
from collections.abc import Mapping
from pathlib import Path

import gguf
import numpy as np


def write_header(
    path: Path,
    architecture: str,
    settings: Mapping[str, bool | int | float | list[int]],
    tensors: Mapping[str, tuple[str, tuple[int, ...]]],
    name: str = "Toy",
) -> Path:
    """`settings` are named without the architecture. Each tensor has a type, and a shape in NumPy's order."""
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_name(name)
    writer.add_tokenizer_model("none")
    for key, value in settings.items():
        kind = gguf.GGUFValueType.UINT32 if type(value) is int else gguf.GGUFValueType.get_type(value)
        writer.add_key_value(f"{architecture}.{key}", value, kind)
    size = writer.data_alignment
    for tensor, (type_name, shape) in tensors.items():
        stored = gguf.GGMLQuantizationType[type_name]
        nbytes = int(np.prod(gguf.quant_shape_to_byte_shape(shape, stored)))
        writer.add_tensor_info(tensor, shape, np.dtype(np.float32), nbytes, stored)
        size += writer.ggml_pad(nbytes, writer.data_alignment)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    with path.open("ab") as file:
        file.truncate(file.tell() + size)
    return path


def write_llama3(path: Path) -> Path:
    layers, width, hidden, keys, vocabulary = 32, 4096, 14336, 1024, 128256
    settings = {"block_count": layers, "embedding_length": width, "feed_forward_length": hidden}
    settings |= {"attention.head_count": 32, "attention.head_count_kv": 8}
    settings |= {"context_length": 8192, "vocab_size": vocabulary}
    layer = {
        "attn_norm": (width,),
        "attn_q": (width, width),
        "attn_k": (keys, width),
        "attn_v": (keys, width),
    }
    layer |= {"attn_output": (width, width), "ffn_norm": (width,), "ffn_gate": (hidden, width)}
    layer |= {"ffn_up": (hidden, width), "ffn_down": (width, hidden)}
    shapes = {"token_embd": (vocabulary, width), "output_norm": (width,), "output": (vocabulary, width)}
    shapes |= {f"blk.{index}.{kind}": shape for index in range(layers) for kind, shape in layer.items()}
    tensors = {f"{name}.weight": ("F16" if shape[1:] else "F32", shape) for name, shape in shapes.items()}
    return write_header(
        path, "llama", {**settings, "attention.layer_norm_rms_epsilon": 1e-5}, tensors, "Llama-3-8B"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="a file that does not exist yet")
    output = parser.parse_args().output
    if output.exists():
        parser.error(f"{output} exists")
    write_llama3(output)
