"""Download SmolLM2-135M-Instruct (270 MB, Apache-2.0) and write it as a GGUF file that llama.cpp runs."""

import argparse
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from checkpoint import read_json, read_weights
from numpy.typing import NDArray

from q8mm.formats import FORMATS, quantize

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
FLOAT_TYPES = {"f16": np.float16, "f32": np.float32}


def add_architecture(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_vocab_size(config["vocab_size"])


def add_tokenizer(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    tokenizer = read_json(REPOSITORY, "tokenizer.json")
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens]
    )
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(read_json(REPOSITORY, "tokenizer_config.json")["chat_template"])


def interleave_halves(weight: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    """The checkpoint rotates row i of a head with row i + half, and llama.cpp rotates neighbours."""
    return weight.reshape(heads, 2, -1, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)


def pruned(weight: NDArray[np.float32], share: float) -> NDArray[np.float32]:
    """With this share of its values, the least in magnitude, set to zero. Of equals, the first go first."""
    count = round(share * weight.size)
    if not count:
        return weight
    magnitudes = np.abs(weight).reshape(-1)
    limit = np.partition(magnitudes, count - 1)[count - 1]
    kept = magnitudes > limit
    kept[np.flatnonzero(magnitudes == limit)[count - np.count_nonzero(magnitudes < limit) :]] = True
    return np.where(kept.reshape(weight.shape), weight, np.float32(0))


def fraction(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"a fraction is from 0 to 1, not {text}")
    return float(text)


def add_tensors(writer: gguf.GGUFWriter, config: dict[str, Any], format: str, prune: float) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated = {"attn_q": config["num_attention_heads"], "attn_k": config["num_key_value_heads"]}
    for source, weight in read_weights(REPOSITORY).items():
        name = names[source.removesuffix(".weight")]
        if heads := rotated.get(name.rpartition(".")[2]):
            weight = interleave_halves(weight, heads)
        if weight.ndim == 2:
            weight = pruned(weight, prune)
        if weight.ndim == 1:
            writer.add_tensor(f"{name}.weight", weight)
        elif format in FLOAT_TYPES:
            writer.add_tensor(f"{name}.weight", weight.astype(FLOAT_TYPES[format], copy=False))
        else:
            raw_type = gguf.GGMLQuantizationType[format.upper()]
            writer.add_tensor(f"{name}.weight", quantize(weight, format).data, raw_dtype=raw_type)


def convert(output: Path, format: str, prune: float = 0.0) -> None:
    config = read_json(REPOSITORY, "config.json")
    writer = gguf.GGUFWriter(output, "llama")
    writer.add_name(REPOSITORY.partition("/")[2])
    writer.add_file_type(gguf.LlamaFileType["ALL_F32" if format == "f32" else f"MOSTLY_{format.upper()}"])
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    add_architecture(writer, config)
    add_tokenizer(writer, config)
    add_tensors(writer, config, format, prune)
    output.parent.mkdir(parents=True, exist_ok=True)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, nargs="?", help="default: smollm2-135m-FORMAT.gguf")
    parser.add_argument(
        "--format",
        type=str.lower,
        default="q8_0",
        choices=[*(name for name, spec in FORMATS.items() if spec.holds_weights), *FLOAT_TYPES],
        help="of all 211 matrices (default: q8_0); llama-quantize makes mixed files from f16 or f32",
    )
    parser.add_argument(
        "--prune",
        type=fraction,
        default=0.0,
        metavar="FRACTION",
        help="set this share of each matrix to zero, by magnitude and without retraining",
    )
    args = parser.parse_args()
    suffix = f"-pruned-{args.prune:g}" if args.prune else ""
    output = args.output or Path(f"smollm2-135m-{args.format}{suffix}.gguf")
    convert(output, args.format, args.prune)
    print(f"wrote {output}")


if __name__ == "__main__":
    main()
