"""The pinned llama.cpp through ctypes, as far as it takes to see its graphs. No weight is read.

llama.cpp aborts over some files, so `workload` calls this in a process of its own. The structures and the
C++ names are those of the pinned release.
"""

import ctypes
import mmap
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from ctypes import POINTER, Structure, c_bool, c_char, c_char_p, c_int, c_int64, c_size_t, c_uint, c_void_p
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from q8mm.bridge.op import Op
from q8mm.errors import ModelFileError

_VIEWS = (b"NONE", b"VIEW", b"RESHAPE", b"PERMUTE", b"TRANSPOSE")
_COMPUTED = 16  # A tensor's flag.
_ERROR = 4  # A level of the log.
_ABORTED = 2
_LAYER = re.compile(r"blk\.(\d+)\.")


@dataclass(frozen=True)
class Node:
    op: Op
    weights: str
    """The name of the model's tensor that a matmul takes as w, or else empty."""
    layer: int


class _Tensor(Structure):
    pass


_TensorPointer = POINTER(_Tensor)
_Tensor._fields_ = (
    *(("type", c_int), ("buffer", c_void_p), ("ne", c_int64 * 4), ("nb", c_size_t * 4), ("op", c_int)),
    *(("op_params", c_int * 16), ("flags", c_int), ("src", _TensorPointer * 10)),
    *(("view_src", _TensorPointer), ("view_offs", c_size_t), ("data", c_void_p), ("name", c_char * 64)),
)


class _Override(Structure):
    _fields_ = (("tag", c_int), ("key", c_char * 128), ("value", c_int64), ("rest", c_char * 120))


class _ModelParams(Structure):
    _fields_ = (
        *(("devices", POINTER(c_void_p)), ("unused", c_void_p * 6), ("kv_overrides", POINTER(_Override))),
        *((name, c_bool) for name in ("vocab_only", "use_mmap", "use_direct_io", "use_mlock")),
        *((name, c_bool) for name in ("check_tensors", "use_extra_bufts", "no_host", "no_alloc")),
    )


_OnNode = ctypes.CFUNCTYPE(c_bool, _TensorPointer, c_bool, c_void_p)
_ShouldAbort = ctypes.CFUNCTYPE(c_bool, c_void_p)
_Log = ctypes.CFUNCTYPE(None, c_int, c_char_p, c_void_p)


class _ContextParams(Structure):
    _fields_ = (
        *((name, c_uint) for name in ("n_ctx", "n_batch", "n_ubatch", "n_seq_max", "n_rs_seq")),
        *(("n_threads", c_int), ("n_threads_batch", c_int), ("unused", c_int * 13)),
        *(("cb_eval", _OnNode), ("cb_eval_user_data", c_void_p), ("type_k", c_int), ("type_v", c_int)),
        *(("abort_callback", _ShouldAbort), ("abort_callback_data", c_void_p)),
        *((name, c_bool) for name in ("embeddings", "offload_kqv", "no_perf", "op_offload", "swa_full")),
        *(("kv_unified", c_bool), ("samplers", c_void_p), ("n_samplers", c_size_t)),
    )


class _Batch(Structure):
    _fields_ = (("n_tokens", c_int), ("arrays", c_void_p * 6))


class _QuantizeParams(Structure):
    _fields_ = (("room", c_void_p * 16),)  # The defaults are passed on unread.


_RESERVE = "_Z19llama_graph_reserveP13llama_contextjjj"
_SCHEDULER = "_ZNK13llama_context9get_schedEv"
_TENSOR = "_ZNK11llama_model10get_tensorEPKc"
_QUANTIZER = "_Z16llama_quant_initPK11llama_modelPK27llama_model_quantize_params"
_MAY_QUANTIZE = "_Z38llama_quant_tensor_allows_quantizationPK19quantize_state_implPK11ggml_tensor"
_CHOOSE_TYPES = "_Z25llama_quant_compute_typesP19quantize_state_impl11llama_ftypePP11ggml_tensorP9ggml_typem"
_SIGNATURES: dict[str, tuple[Any, ...]] = {  # The result, then the arguments.
    "ggml_backend_reg_by_name": (c_void_p, c_char_p),
    "ggml_backend_unload": (None, c_void_p),
    "ggml_backend_sched_get_backend": (c_void_p, c_void_p, c_int),
    "ggml_backend_sched_get_buffer_size": (c_size_t, c_void_p, c_void_p),
    "ggml_graph_n_nodes": (c_int, c_void_p),
    "ggml_graph_node": (_TensorPointer, c_void_p, c_int),
    "ggml_nbytes": (c_size_t, _TensorPointer),
    "ggml_nrows": (c_int64, _TensorPointer),
    "ggml_row_size": (c_size_t, c_int, c_int64),
    "ggml_op_name": (c_char_p, c_int),
    "ggml_type_name": (c_char_p, c_int),
    "llama_log_set": (None, _Log, c_void_p),
    "llama_model_default_params": (_ModelParams,),
    "llama_model_load_from_file": (c_void_p, c_char_p, _ModelParams),
    "llama_model_has_encoder": (c_bool, c_void_p),
    "llama_model_has_decoder": (c_bool, c_void_p),
    "llama_model_quantize_default_params": (_QuantizeParams,),
    "llama_context_default_params": (_ContextParams,),
    "llama_init_from_model": (c_void_p, c_void_p, _ContextParams),
    "llama_free": (None, c_void_p),
    "llama_get_memory": (c_void_p, c_void_p),
    "llama_batch_get_one": (_Batch, c_void_p, c_int),
    "llama_encode": (c_int, c_void_p, _Batch),
    _RESERVE: (c_void_p, c_void_p, c_uint, c_uint, c_uint),
    _SCHEDULER: (c_void_p, c_void_p),
    _TENSOR: (_TensorPointer, c_void_p, c_char_p),
    _QUANTIZER: (c_void_p, c_void_p, POINTER(_QuantizeParams)),
    _MAY_QUANTIZE: (c_bool, c_void_p, _TensorPointer),
    _CHOOSE_TYPES: (None, c_void_p, c_int, POINTER(_TensorPointer), POINTER(c_int), c_size_t),
}


class Llama:
    """The library in a conda prefix."""

    def __init__(self, prefix: Path) -> None:
        library = ctypes.CDLL(str(prefix / "lib" / "libllama.so"))  # ggml's symbols resolve through it too.
        for name, (result, *arguments) in _SIGNATURES.items():
            function = getattr(library, name)
            function.restype, function.argtypes = result, arguments
        self.library, self._errors = library, list[str]()
        self._log = _Log(self._note)
        library.llama_log_set(self._log, None)
        library.llama_backend_init()
        library.ggml_backend_unload(library.ggml_backend_reg_by_name(b"BLAS"))  # It would split the graph.

    def call(self, name: str, *arguments: object) -> Any:
        return getattr(self.library, name)(*arguments)

    def _note(self, level: int, text: bytes, _: object) -> None:
        if level == _ERROR:
            self._errors.append(_text(text).strip())

    def refusal(self) -> ModelFileError:
        """With its first complaint, which the others only repeat."""
        reason = next(filter(None, self._errors), "it gives no reason")
        return ModelFileError(re.sub(r"^(\w+: )?(error loading model: )?", "", reason))


class Model:
    """A model with these tensors. `override` replaces a whole number of its metadata."""

    def __init__(
        self, llama: Llama, path: Path, tensors: Collection[str], override: tuple[str, int] | None = None
    ) -> None:
        self._llama, self._call = llama, llama.call
        params = self._call("llama_model_default_params")
        params.devices = (c_void_p * 1)()
        params.no_alloc, params.use_mmap, params.use_extra_bufts = True, False, False
        if override:
            params.kv_overrides = (_Override * 2)(_Override(0, override[0].encode(), override[1]))
        self._model = self._call("llama_model_load_from_file", os.fsencode(path), params)
        if not self._model:
            raise llama.refusal()
        found = ((name, self._call(_TENSOR, self._model, name.encode())) for name in tensors)
        self._tensors = {name: tensor for name, tensor in found if tensor}
        self._types = {name: tensor[0].type for name, tensor in self._tensors.items()}
        self.has_encoder: bool = self._call("llama_model_has_encoder", self._model)
        self.has_decoder: bool = self._call("llama_model_has_decoder", self._model)
        self.cache_bytes = self.buffer_bytes = 0
        """The most that any graph so far has needed."""

    @property
    def weight_bytes(self) -> int:
        return sum(
            self._call("ggml_row_size", self._types[name], tensor[0].ne[0]) * self._call("ggml_nrows", tensor)
            for name, tensor in self._tensors.items()
        )

    def has_memory(self) -> bool:
        """Whether it keeps anything from one token to the next."""
        with self._context(1, 1, 1) as context:
            return bool(self._call("llama_get_memory", context))

    def requantize(self, file_type: int) -> None:
        """From now on, each tensor has the type that llama-quantize would choose."""
        params = self._call("llama_model_quantize_default_params")
        quantizer = self._call(_QUANTIZER, self._model, params)
        names = [name for name, it in self._tensors.items() if self._call(_MAY_QUANTIZE, quantizer, it)]
        names.sort(key=lambda name: (int(layer[1]) if (layer := _LAYER.match(name)) else -1, name))
        tensors = (_TensorPointer * len(names))(*(self._tensors[name] for name in names))
        types = (c_int * len(names))()
        self._call(_CHOOSE_TYPES, quantizer, file_type, tensors, types, len(names))
        self._types |= zip(names, types, strict=True)

    @contextmanager
    def graphs(
        self, context: int, micro_batch: int, sequences: int = 1, *, embeddings: bool = False
    ) -> Iterator[Callable[[int, int], Counter[Node]]]:
        """Gives the graph for some tokens and outputs, with `context` tokens in each sequence's cache."""

        def graph(tokens: int, outputs: int) -> Counter[Node]:
            if not (built := self._call(_RESERVE, handle, tokens, sequences, outputs)):
                raise self._llama.refusal()
            count = self._call("ggml_graph_n_nodes", built)
            return self._nodes(handle, [self._call("ggml_graph_node", built, at)[0] for at in range(count)])

        with self._context(context, micro_batch, sequences, embeddings=embeddings) as handle:
            yield graph

    def encoder_graph(self, tokens: int) -> Counter[Node]:
        """That of a model which also has a decoder. Only a run builds it, so one is begun and given up."""
        tensors: list[_Tensor] = []

        def on_node(tensor: Any, *_: object) -> bool:
            tensors.append(tensor[0])
            return False

        # Its first node is computed, so the weights need an address. Pages that are never written are free.
        zeros = mmap.mmap(-1, max(self._call("ggml_nbytes", tensor) for tensor in self._tensors.values()))
        for tensor in self._tensors.values():
            tensor[0].data = ctypes.addressof(c_char.from_buffer(zeros))
        watching = {"cb_eval": _OnNode(on_node), "abort_callback": _ShouldAbort(lambda _: True)}
        with self._context(tokens, tokens, 1, embeddings=True, **watching) as handle:
            prompt = (c_int * tokens)()
            if (
                self._call("llama_encode", handle, self._call("llama_batch_get_one", prompt, tokens))
                != _ABORTED
            ):
                raise self._llama.refusal()
            nodes = self._nodes(handle, tensors)
        for tensor in self._tensors.values():
            tensor[0].data = None
        return nodes

    @contextmanager
    def _context(self, tokens: int, micro_batch: int, sequences: int, **settings: object) -> Iterator[int]:
        params = self._call("llama_context_default_params")
        params.n_ctx, params.n_seq_max = tokens * sequences, sequences
        params.n_batch = params.n_ubatch = max(micro_batch, sequences)
        params.n_threads = params.n_threads_batch = 1
        params.swa_full = False  # As in llama.cpp's programs.
        for name, value in settings.items():
            setattr(params, name, value)
        if not (handle := self._call("llama_init_from_model", self._model, params)):
            raise self._llama.refusal()
        try:
            yield handle
        finally:
            self._call("llama_free", handle)

    def _nodes(self, context: int, tensors: list[_Tensor]) -> Counter[Node]:
        nodes: Counter[Node] = Counter()
        caches: dict[str, int] = {}
        layer = 0
        for y in tensors:
            sources = [source[0] for source in y.src if source]
            roots = [source.view_src[0] if source.view_src else source for source in sources]
            names = [_text(root.name) for root in roots]
            for name, root in zip(names, roots, strict=True):
                if name.startswith("cache_") and not root.op:
                    caches[name] = self._call("ggml_nbytes", root)
                elif found := _LAYER.search(name):
                    layer = int(found[1])
            operation = self._call("ggml_op_name", y.op)
            if operation in _VIEWS or not y.flags & _COMPUTED or not all(y.ne):
                continue
            w, x, *_ = *sources, y, y  # As in the bridge, a node stands in for the sources that it lacks.
            types = self._types.get(names[0], w.type) if names else w.type, x.type
            w_type, x_type = (_text(self._call("ggml_type_name", it)) for it in types)
            shapes = tuple(w.ne[::-1]), tuple(x.ne[::-1]), tuple(y.ne[::-1])
            op = Op(_text(operation), w_type, x_type, *shapes, whole_rows=True)
            nodes[Node(op, names[0] if op.is_matmul and names[0] in self._tensors else "", layer)] += 1
        scheduler = self._call(_SCHEDULER, context)
        backend = self._call("ggml_backend_sched_get_backend", scheduler, 0)
        buffers = self._call("ggml_backend_sched_get_buffer_size", scheduler, backend)
        self.cache_bytes = max(self.cache_bytes, sum(caches.values()))
        self.buffer_bytes = max(self.buffer_bytes, buffers)
        return nodes


def _text(raw: bytes) -> str:
    return raw.decode(errors="replace")
