"""A matmul core for ggml's quantised weights, with its golden model and dispatch shim."""

from q8mm.device.device import Device
from q8mm.device.driver import Counters
from q8mm.device.expression import Expression
from q8mm.device.port import Port
from q8mm.device.result import Result
from q8mm.dispatch.convolution import Kernel, conv1d, conv2d, quantize_kernel
from q8mm.dispatch.route import Policy, Route
from q8mm.dispatch.shim import Outcome, array, describe, matmul, route
from q8mm.errors import BuildError, Error, ModelFileError, RtlError, ToolError
from q8mm.formats import Format, GgufModel, QTensor, TensorInfo, from_bytes, load_gguf, quantize
from q8mm.formats.sparse import SparseTensor, compress
from q8mm.golden.fitting import fit_table
from q8mm.reference import Comparison, compare
from q8mm.simulator.config import Config

__all__ = [
    "BuildError",
    "Comparison",
    "Config",
    "Counters",
    "Device",
    "Error",
    "Expression",
    "Format",
    "GgufModel",
    "Kernel",
    "ModelFileError",
    "Outcome",
    "Policy",
    "Port",
    "QTensor",
    "Result",
    "Route",
    "RtlError",
    "SparseTensor",
    "TensorInfo",
    "ToolError",
    "array",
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
