"""Download whisper-tiny (150 MB, Apache-2.0) and write it in the format that whisper.cpp runs."""

import re
import struct
from pathlib import Path

import gguf
import numpy as np
from checkpoint import QUANTISED, Weight, new_parser, read_json, read_weights, write
from gguf.vocab import bytes_to_unicode

from q8mm.formats import get_format, quantize
from q8mm.tools.outputs import OutputKind

REPOSITORY = "openai/whisper-tiny"
MAGIC = 0x67676D6C
QUANT_VERSION_FACTOR = 1000
FIRST_TENSORS = [b"decoder.positional_embedding", b"decoder.token_embedding"]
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


def tensor(name: str, weight: Weight, format: str) -> bytes:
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
    file_type = (
        gguf.GGML_QUANT_VERSION * QUANT_VERSION_FACTOR + gguf.LlamaFileType[f"MOSTLY_{format.upper()}"]
    )
    parts = [integers(MAGIC, *(config[key] for key in HEADER_FIELDS), file_type), mel_filters(), vocabulary()]
    parts += [tensor(name, weight, format) for name, weight in read_weights(REPOSITORY)]
    output.write_bytes(b"".join(parts))


def is_ours(path: Path) -> bool:
    """The format has no place for a maker's name, so this goes by the order of the first two tensors."""
    with path.open("rb") as file:
        head = file.read(2 << 20)
    names = re.findall(rb"(?:en|de)coder\.[a-z_]+", head)
    return head.startswith(integers(MAGIC)) and names[:2] == FIRST_TENSORS


def main() -> None:
    args = new_parser(__doc__, "whisper-tiny-FORMAT.bin", QUANTISED).parse_args()
    output = args.output or Path(f"whisper-tiny-{args.format}.bin")
    kind = OutputKind("this converter's whisper-tiny", is_ours)
    write(kind, output, lambda draft: convert(draft, args.format))


if __name__ == "__main__":
    main()
