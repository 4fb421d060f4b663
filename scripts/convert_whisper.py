"""Download whisper-tiny (150 MB, Apache-2.0) and write it in the format that whisper.cpp runs."""

import argparse
import struct
from pathlib import Path

import gguf
import numpy as np
from checkpoint import read_json, read_weights
from gguf.vocab import bytes_to_unicode
from numpy.typing import NDArray

from q8mm.formats import get_format, quantize

REPOSITORY = "openai/whisper-tiny"
MAGIC = 0x67676D6C
FILE_TYPES = {"q8_0": 7, "q4_0": 2, "q5_0": 8, "q4_1": 3, "q5_1": 9}  # enum ggml_ftype
QUANT_VERSION_FACTOR = 1000
HEADER_FIELDS = (
    "vocab_size",
    "max_source_positions",
    "d_model",
    "encoder_attention_heads",
    "encoder_layers",
    "max_target_positions",
    "d_model",
    "decoder_attention_heads",
    "decoder_layers",
    "num_mel_bins",
)
RENAMES = {  # applied in this order
    "model.": "",
    ".layers.": ".blocks.",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    "attn_layer_norm": "attn_ln",
    "final_layer_norm": "mlp_ln",
    "encoder.layer_norm": "encoder.ln_post",
    "decoder.layer_norm": "decoder.ln",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
    "embed_positions.weight": "positional_embedding",
    "embed_tokens": "token_embedding",
}


def integers(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}i", *values)


def mel_filters() -> bytes:
    filters = np.array(read_json(REPOSITORY, "preprocessor_config.json")["mel_filters"], "<f4")
    return integers(*filters.shape) + filters.tobytes()


def vocabulary() -> bytes:
    ids = read_json(REPOSITORY, "vocab.json")
    byte_of = {letter: byte for byte, letter in bytes_to_unicode().items()}
    tokens = [bytes(byte_of[letter] for letter in token) for token in sorted(ids, key=ids.get)]
    return integers(len(tokens)) + b"".join(integers(len(token)) + token for token in tokens)


def tensor(name: str, weight: NDArray[np.float32], format: str) -> bytes:
    for old, new in RENAMES.items():
        name = name.replace(old, new)
    if weight.ndim == 2 and "positional" not in name:
        ggml_type, data = get_format(format).ggml_type, quantize(weight, format).tobytes()
    elif weight.ndim == 3:
        ggml_type, data = gguf.GGMLQuantizationType.F16, weight.astype("<f2").tobytes()
    else:
        ggml_type, data = gguf.GGMLQuantizationType.F32, weight.astype("<f4").tobytes()
    shape = (*weight.shape, 1) if "conv" in name and weight.ndim == 1 else weight.shape
    return integers(len(shape), len(name), ggml_type, *reversed(shape)) + name.encode() + data


def convert(output: Path, format: str) -> None:
    config = read_json(REPOSITORY, "config.json")
    file_type = gguf.GGML_QUANT_VERSION * QUANT_VERSION_FACTOR + FILE_TYPES[format]
    parts = [integers(MAGIC, *(config[key] for key in HEADER_FIELDS), file_type), mel_filters(), vocabulary()]
    parts += [tensor(name, weight, format) for name, weight in read_weights(REPOSITORY).items()]
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_bytes(b"".join(parts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, nargs="?", help="default: whisper-tiny-FORMAT.bin")
    parser.add_argument("--format", type=str.lower, default="q8_0", choices=FILE_TYPES, help="default: q8_0")
    args = parser.parse_args()
    output = args.output or Path(f"whisper-tiny-{args.format}.bin")
    convert(output, args.format)
    print(f"wrote {output}")


if __name__ == "__main__":
    main()
