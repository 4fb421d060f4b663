"""ggml's block formats: their descriptions, tensors in them, quantisers and GGUF files."""

from q8mm.formats.description import FORMATS, Format, get_format
from q8mm.formats.model_file import GgufModel, TensorInfo, load_gguf
from q8mm.formats.quantizer import quantize
from q8mm.formats.tensor import QTensor, from_bytes

__all__ = [
    "FORMATS",
    "Format",
    "GgufModel",
    "QTensor",
    "TensorInfo",
    "from_bytes",
    "get_format",
    "load_gguf",
    "quantize",
]
