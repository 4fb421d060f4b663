"""Writing a language model as a GGUF file that llama.cpp runs. Each model adds what is its own."""

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from checkpoint import QUANTISED, Weight, new_parser, read_json, read_weights, write

from q8mm.commands.options import within
from q8mm.formats import quantize
from q8mm.tools.outputs import OutputKind, marked

Settings = dict[str, Any]
"""A checkpoint's config.json."""
Tensors = Iterator[tuple[str, Weight]]

FLOAT_TYPES = {"f16": np.float16, "f32": np.float32}
# llama.cpp wants these matrices as floats: the positions' table, and the router of a mixture.
_NEVER_QUANTISED = ("position_embd.weight", "ffn_gate_inp.weight")


@dataclass(frozen=True)
class Model:
    repository: str
    stem: str
    """Of the default file name."""
    architecture: gguf.MODEL_ARCH
    pre_tokenizer: str
    describe: Callable[[gguf.GGUFWriter, Settings], None]
    """Adds the architecture's sizes."""
    arrange: Callable[[str, Weight, Settings], Tensors]
    """What one of the checkpoint's tensors becomes. gguf then translates the names."""

    @property
    def name(self) -> str:
        return self.repository.partition("/")[2]


def describe_llama(writer: gguf.GGUFWriter, config: Settings) -> None:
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


def arrange_llama(name: str, weight: Weight, config: Settings) -> Tensors:
    """The checkpoint rotates row i of a head with row i + half, and llama.cpp rotates neighbours."""
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    if heads := rotated.get(name.split(".")[-2]):
        weight = weight.reshape(heads, 2, -1, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)
    yield name, weight


def add_tokenizer(writer: gguf.GGUFWriter, model: Model, config: Settings) -> None:
    tokenizer = read_json(model.repository, "tokenizer.json")
    added, merges = tokenizer["added_tokens"], tokenizer["model"]["merges"]
    vocabulary = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in added}
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in added if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(model.pre_tokenizer)
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens]
    )
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    if template := read_json(model.repository, "tokenizer_config.json").get("chat_template"):
        writer.add_chat_template(template)


def pruned(weight: Weight, share: float) -> Weight:
    """With this share of its values, the least in magnitude, set to zero. Of equals, the first go first."""
    count = round(share * weight.size)
    if not count:
        return weight
    magnitudes = np.abs(weight).reshape(-1)
    limit = np.partition(magnitudes, count - 1)[count - 1]
    kept = magnitudes > limit
    kept[np.flatnonzero(magnitudes == limit)[count - np.count_nonzero(magnitudes < limit) :]] = True
    return np.where(kept.reshape(weight.shape), weight, np.float32(0))


def add_tensors(writer: gguf.GGUFWriter, model: Model, config: Settings, format: str, prune: float) -> None:
    names = gguf.get_tensor_name_map(model.architecture, config.get("n_layer") or config["num_hidden_layers"])
    for tensor in read_weights(model.repository):
        for source, weight in model.arrange(*tensor, config):
            stem, _, suffix = source.rpartition(".")
            name = f"{names[stem]}.{suffix}"
            if weight.ndim == 1 or name.endswith(_NEVER_QUANTISED):
                writer.add_tensor(name, weight)
            elif format in FLOAT_TYPES:
                writer.add_tensor(name, np.ascontiguousarray(pruned(weight, prune), FLOAT_TYPES[format]))
            else:
                raw_type = gguf.GGMLQuantizationType[format.upper()]
                writer.add_tensor(name, quantize(pruned(weight, prune), format).data, raw_dtype=raw_type)


def convert(model: Model, output: Path, format: str, prune: float) -> None:
    config = read_json(model.repository, "config.json")
    writer = gguf.GGUFWriter(output, gguf.MODEL_ARCH_NAMES[model.architecture])
    writer.add_name(model.name)
    writer.add_file_type(gguf.LlamaFileType["ALL_F32" if format == "f32" else f"MOSTLY_{format.upper()}"])
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    model.describe(writer, config)
    add_tokenizer(writer, model, config)
    add_tensors(writer, model, config, format, prune)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def output_kind(model: Model) -> OutputKind:
    """Ours has the file's type right after the model's name. llama.cpp's tools put it elsewhere."""
    texts = [model.name.encode(), gguf.Keys.General.FILE_TYPE.encode()]
    mark = b"".join(struct.pack("<Q", len(text)) + text for text in texts)
    return OutputKind(f"this converter's {model.name}", marked(b"GGUF", mark))


def main(model: Model, description: str | None) -> None:
    parser = new_parser(description, f"{model.stem}-FORMAT.gguf", [*QUANTISED, *FLOAT_TYPES])
    parser.epilog = "llama-quantize makes K-quants and other mixed files from f16 or f32."
    parser.add_argument(
        "--prune",
        type=within(0.0, 1.0),
        default=0.0,
        metavar="FRACTION",
        help="set this share of each matrix to zero, by magnitude and without retraining",
    )
    args = parser.parse_args()
    suffix = f"-pruned-{args.prune:g}" if args.prune else ""
    output = args.output or Path(f"{model.stem}-{args.format}{suffix}.gguf")
    write(output_kind(model), output, lambda draft: convert(model, draft, args.format, args.prune))
