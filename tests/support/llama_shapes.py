"""A GGUF file in llama's architecture, of any size, that llama-bench can run."""

import gguf
import numpy as np

from support.operands import pruned_weights

# For explore's --fix, so that its only finalist is `tiny`, whose build other tests share.
TINY = "rows=2,cols=1,bus_bytes=8,tile_m=32,tile_n=32,chunk_blocks=8,clock_mhz=130"


def write_llama(
    path,
    *,
    layers=2,
    width=64,
    hidden=96,
    vocabulary=160,
    experts=0,
    types=None,
    name="Toy",
    more=None,
    zeros=None,
    **writer,
):
    """The embedding is tied unless `more` has an `output.weight`. `types` changes a kind's type from Q8_0.

    All values are 0, unless `zeros` gives some kinds' share of zeros in Q8_0. Other kinds then have none.
    """
    rng = np.random.default_rng(0)
    file = gguf.GGUFWriter(path, "llama", **writer)
    file.add_name(name)
    file.add_block_count(layers)
    file.add_context_length(4096)
    file.add_embedding_length(width)
    file.add_feed_forward_length(hidden)
    file.add_head_count(2)
    file.add_head_count_kv(1)
    file.add_layer_norm_rms_eps(1e-5)
    file.add_vocab_size(vocabulary)
    file.add_tokenizer_model("none")
    kinds = {"attn_norm": (width,), "attn_q": (width, width), "attn_k": (width // 2, width)}
    kinds |= {"attn_v": (width // 2, width), "attn_output": (width, width), "ffn_norm": (width,)}
    ffn = {"ffn_gate": (hidden, width), "ffn_up": (hidden, width), "ffn_down": (width, hidden)}
    if experts:
        file.add_expert_count(experts)
        file.add_expert_used_count(2)
        ffn = {f"{kind}_exps": (experts, *shape) for kind, shape in ffn.items()}
        ffn["ffn_gate_inp"] = experts, width
    shapes = {"token_embd.weight": (vocabulary, width), "output_norm.weight": (width,), **(more or {})}
    for layer in range(layers):
        shapes |= {f"blk.{layer}.{kind}.weight": shape for kind, shape in (kinds | ffn).items()}
    types = {"ffn_gate_inp": "F32", **(types or {})}
    for tensor, shape in shapes.items():
        type_name = "F32" if len(shape) == 1 else types.get(tensor.split(".")[-2], "Q8_0")
        kind = gguf.GGMLQuantizationType[type_name]
        data = np.zeros(gguf.quant_shape_to_byte_shape(shape, kind), np.uint8)
        if zeros is not None and type_name == "Q8_0":
            data = pruned_weights(rng, shape, zeros.get(tensor.split(".")[-2], 0)).data
        file.add_tensor(tensor, data, raw_dtype=kind)
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()
    return path
