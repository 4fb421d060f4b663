"""A matmul core for ggml's quantised weights, with its golden model and dispatch shim."""

from q8mm.device.device import Device
from q8mm.device.expression import Expression
from q8mm.device.result import Result
from q8mm.dispatch.convolution import conv1d, conv2d, quantize_kernel
from q8mm.dispatch.policy import Route
from q8mm.dispatch.shim import describe, matmul, route
from q8mm.errors import BuildError, Error, ModelFileError, RtlError, ToolError
from q8mm.formats import QTensor, from_bytes, load_gguf, quantize
from q8mm.formats.sparse import SparseTensor, compress
from q8mm.golden.table import fit_table
from q8mm.reference import Comparison, compare
from q8mm.simulator.config import Config

__all__ = [
    "BuildError",
    "Comparison",
    "Config",
    "Device",
    "Error",
    "Expression",
    "ModelFileError",
    "QTensor",
    "Result",
    "Route",
    "RtlError",
    "SparseTensor",
    "ToolError",
    "compare",
    "compress",
    "conv1d",
    "conv2d",
    "describe",
    "fit_table",
    "from_bytes",
    "load_gguf",
    "matmul",
    "quantize",
    "quantize_kernel",
    "route",
]
