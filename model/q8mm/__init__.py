"""A matmul core for ggml's quantised weights, with its golden model and dispatch shim."""

from q8mm.device.device import Device
from q8mm.device.result import Result
from q8mm.dispatch.policy import Route
from q8mm.dispatch.shim import matmul, route
from q8mm.errors import BuildError, Error, ModelFileError, RtlError, ToolError
from q8mm.formats import QTensor, from_bytes, load_gguf, quantize
from q8mm.simulator.config import Config

__all__ = [
    "BuildError",
    "Config",
    "Device",
    "Error",
    "ModelFileError",
    "QTensor",
    "Result",
    "Route",
    "RtlError",
    "ToolError",
    "from_bytes",
    "load_gguf",
    "matmul",
    "quantize",
    "route",
]
