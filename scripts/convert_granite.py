"""Download granite-3.1-1b-a400m-instruct (2.7 GB, Apache-2.0), a mixture of experts, as a GGUF file."""

import gguf
import numpy as np
from checkpoint import Weight
from gguf_converter import Model, Settings, Tensors, arrange_llama, describe_llama, main


def describe(writer: gguf.GGUFWriter, config: Settings) -> None:
    describe_llama(writer, config)
    writer.add_expert_count(config["num_local_experts"])
    writer.add_expert_used_count(config["num_experts_per_tok"])
    writer.add_attention_scale(config["attention_multiplier"])
    writer.add_embedding_scale(config["embedding_multiplier"])
    writer.add_residual_scale(config["residual_multiplier"])
    writer.add_logit_scale(config["logits_scaling"])


def arrange(name: str, weight: Weight, config: Settings) -> Tensors:
    """The checkpoint stacks each expert's gate on its up projection."""
    if ".input_linear." in name:
        layer = name.split(".")[2]
        for kind, half in zip(("gate", "up"), np.split(weight, 2, axis=1), strict=True):
            yield f"blk.{layer}.ffn_{kind}_exps.weight", half
    else:
        yield from arrange_llama(name, weight, config)


MODEL = Model(
    repository="ibm-granite/granite-3.1-1b-a400m-instruct",
    stem="granite-1b",
    architecture=gguf.MODEL_ARCH.GRANITE_MOE,
    pre_tokenizer="refact",
    describe=describe,
    arrange=arrange,
)

if __name__ == "__main__":
    main(MODEL, __doc__)
