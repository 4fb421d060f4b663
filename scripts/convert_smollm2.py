"""Download SmolLM2-135M-Instruct (270 MB, Apache-2.0) and write it as a GGUF file that llama.cpp runs."""

import gguf
from gguf_converter import Model, arrange_llama, describe_llama, main

MODEL = Model(
    repository="HuggingFaceTB/SmolLM2-135M-Instruct",
    stem="smollm2-135m",
    architecture=gguf.MODEL_ARCH.LLAMA,
    pre_tokenizer="smollm",
    describe=describe_llama,
    arrange=arrange_llama,
)

if __name__ == "__main__":
    main(MODEL, __doc__)
