"""Download GPT-2 (550 MB, MIT) and write it as a GGUF file that llama.cpp runs."""

import gguf
from checkpoint import Weight
from gguf_converter import Model, Settings, Tensors, main


def describe(writer: gguf.GGUFWriter, config: Settings) -> None:
    writer.add_context_length(config["n_positions"])
    writer.add_embedding_length(config["n_embd"])
    writer.add_feed_forward_length(4 * config["n_embd"])
    writer.add_block_count(config["n_layer"])
    writer.add_head_count(config["n_head"])
    writer.add_layer_norm_eps(config["layer_norm_epsilon"])


def arrange(name: str, weight: Weight, config: Settings) -> Tensors:
    """The checkpoint holds each layer's matrices as (K, N), and its causal mask as `attn.bias`."""
    if not name.endswith(".attn.bias"):
        yield name, weight.T if ".c_" in name else weight


MODEL = Model(
    repository="openai-community/gpt2",
    stem="gpt2",
    architecture=gguf.MODEL_ARCH.GPT2,
    pre_tokenizer="gpt-2",
    describe=describe,
    arrange=arrange,
)

if __name__ == "__main__":
    main(MODEL, __doc__)
