"""ggml's own CPU library through ctypes: the oracle of the tests and the baseline of the benchmark.

conda-forge's build is scalar, so its results are the ones that q8mm must equal in every bit.
"""

import ctypes
from ctypes import c_bool, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from q8mm.errors import ToolError
from q8mm.formats import Format, QTensor, get_format
from q8mm.formats.operands import check_quantized
from q8mm.tools import conda

_CONTEXT_BYTES = 1 << 20  # three tensor headers and a graph; the data stays in NumPy's memory


class _InitParams(ctypes.Structure):
    _fields_ = (("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool))


_SIGNATURES: dict[str, tuple[Any, ...]] = {  # the result, then the arguments
    "ggml_init": (c_void_p, _InitParams),
    "ggml_free": (None, c_void_p),
    "ggml_new_tensor_2d": (c_void_p, c_void_p, c_int, c_int64, c_int64),
    "ggml_mul_mat": (c_void_p, c_void_p, c_void_p, c_void_p),
    "ggml_new_graph": (c_void_p, c_void_p),
    "ggml_build_forward_expand": (None, c_void_p, c_void_p),
    "ggml_graph_compute_with_ctx": (c_int, c_void_p, c_void_p, c_int),
    "ggml_backend_cpu_buffer_from_ptr": (c_void_p, c_void_p, c_size_t),
    "ggml_backend_tensor_alloc": (c_int, c_void_p, c_void_p, c_void_p),
    "ggml_backend_buffer_free": (None, c_void_p),
}
_BUFFER_ALIGNMENT = 32


class Ggml:
    """The library in a conda prefix: by default the pinned llama.cpp, installed on first use."""

    def __init__(self, prefix: Path | None = None) -> None:
        path = (prefix or conda.environment("llama")) / "lib" / "libggml-cpu.so"
        try:
            self._library = ctypes.CDLL(str(path))  # symbols of libggml-base resolve through it too
        except OSError as error:
            raise ToolError(f"cannot load ggml: {error}") from error
        for name, (result, *arguments) in _SIGNATURES.items():
            function = getattr(self._library, name)
            function.restype, function.argtypes = result, arguments
        self._library.ggml_cpu_init()  # fills the fp16 table, without which every product is 0

    def quantize(self, array: NDArray[Any], format: str | Format) -> QTensor:
        """Weights by `quantize_<format>`, as in `llama-quantize`, and activations by their `_ref`."""
        spec = get_format(format)
        values = np.ascontiguousarray(array, np.float32)
        data = np.zeros((*values.shape[:-1], spec.row_bytes(values.shape[-1])), np.uint8)
        if spec.holds_weights:
            rows, length = c_int64(values.size // spec.block), c_int64(spec.block)
            self._library[f"quantize_{spec.name}"](values.ctypes, data.ctypes, rows, length, None)
        else:
            self._library[f"quantize_row_{spec.name}_ref"](values.ctypes, data.ctypes, c_int64(values.size))
        return QTensor(spec, data)

    def dequantize(self, tensor: QTensor) -> NDArray[np.float32]:
        """By `dequantize_row_<format>`, which ggml has for the formats of weights."""
        data, values = np.ascontiguousarray(tensor.data), np.empty(tensor.shape, np.float32)
        self._library[f"dequantize_row_{tensor.format}"](data.ctypes, values.ctypes, c_int64(values.size))
        return values

    def dot(self, w: QTensor, xq: QTensor) -> np.float32:
        """One row by one row, by the scalar kernel `ggml_vec_dot_<w>_<x>_generic`."""
        m, _, k = check_quantized(w[None], xq)
        if m != 1:
            raise ValueError(f"dot takes one row of activations, not {xq.shape}")
        kernel = self._library[f"ggml_vec_dot_{w.format}_{xq.format}_generic"]
        result, unused = ctypes.c_float(), c_size_t(0)
        kernel(k, ctypes.byref(result), unused, w.data.ctypes, unused, xq.data.ctypes, unused, 1)
        return np.float32(result.value)

    def matmul(self, w: QTensor, xq: QTensor, threads: int = 1) -> NDArray[np.float32]:
        """`xq @ w.T` as (M, N), by a graph of one `ggml_mul_mat`. Contiguous operands are not copied."""
        m, n, k = check_quantized(w, xq)
        y = np.zeros((m, n), np.float32)
        if 0 in (m, n, k):
            return y
        arrays: list[NDArray[Any]] = [np.ascontiguousarray(w.data), np.ascontiguousarray(xq.data), y]
        ggml = self._library
        context = ggml.ggml_init(_InitParams(_CONTEXT_BYTES, None, True))
        weights = ggml.ggml_new_tensor_2d(context, w.spec.ggml_type, k, n)
        activations = ggml.ggml_new_tensor_2d(context, xq.spec.ggml_type, k, m)
        product = ggml.ggml_mul_mat(context, weights, activations)
        buffers = [self._attach(*pair) for pair in zip((weights, activations, product), arrays, strict=True)]
        graph = ggml.ggml_new_graph(context)
        ggml.ggml_build_forward_expand(graph, product)
        status = ggml.ggml_graph_compute_with_ctx(context, graph, threads)
        for buffer in buffers:
            ggml.ggml_backend_buffer_free(buffer)
        ggml.ggml_free(context)
        if status:
            raise ToolError(f"ggml's graph failed with status {status}")
        return y

    def _attach(self, tensor: int, array: NDArray[Any]) -> int:
        """Point a tensor at an array. Only the buffer round it has to be aligned."""
        address = array.ctypes.data
        slack = address % _BUFFER_ALIGNMENT
        buffer: int = self._library.ggml_backend_cpu_buffer_from_ptr(address - slack, slack + array.nbytes)
        self._library.ggml_backend_tensor_alloc(buffer, tensor, address)
        return buffer
