"""The plug-in's messages, as native/channel.h lays them out, and the memory that it shares with us."""

import fcntl
import functools
import mmap
import os
import struct
from dataclasses import dataclass
from enum import IntEnum
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from q8mm.bridge.op import Op
from q8mm.errors import Error
from q8mm.formats import FORMATS

LAYOUT = struct.Struct("=II16s16s16s4q4q4qQQQQ64s")
_REMEMBERED_PACKETS = 4096
_PLAIN_TYPES: dict[str, DTypeLike] = {"f32": np.float32, "i32": np.int32}


class ProtocolError(Error):
    """The plug-in sent what it never should."""

    def __init__(self, fault: str) -> None:
        super().__init__(f"bad message from the plug-in: {fault}")


class Kind(IntEnum):
    ASK = 1
    COMPUTE = 2
    RAN_ON_CPU = 3
    WRONG_ABI = 4
    ALONG = 5


@dataclass(frozen=True)
class Message:
    kind: Kind
    op: Op
    name: str
    """That of the weights."""
    x_offset: int
    y_offset: int
    ids_offset: int
    w_offset: int


@functools.lru_cache(_REMEMBERED_PACKETS)  # Every token brings the same ones.
def decode(packet: bytes) -> Message:
    if len(packet) != LAYOUT.size:
        raise ProtocolError(f"{len(packet)} bytes in place of {LAYOUT.size}")
    number, whole_rows, operation, w_type, x_type, *numbers, name = LAYOUT.unpack(packet)
    sizes, offsets = numbers[:12], numbers[12:]
    try:
        kind = Kind(number)
    except ValueError:
        raise ProtocolError(f"the unknown kind {number}") from None
    if min(sizes) < 0:
        raise ProtocolError(f"a negative size among {sizes}")
    w_shape, x_shape, y_shape = (tuple(sizes[start : start + 4][::-1]) for start in (0, 4, 8))
    op = Op(_text(operation), _text(w_type), _text(x_type), w_shape, x_shape, y_shape, bool(whole_rows))
    if op.is_matmul and op.macs and not op.is_consistent:
        raise ProtocolError(f"shapes {w_shape} and {x_shape} cannot give a result of shape {y_shape}")
    return Message(kind, op, _text(name), *offsets)


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode(errors="replace")


@dataclass(frozen=True)
class Operands:
    """Views of the shared memory, good until the answer is sent. Quantised rows are bytes."""

    w: NDArray[np.uint8]
    x: NDArray[Any]
    y: NDArray[np.float32]
    ids: NDArray[np.int32] | None
    """(tokens, used): the expert for each row of y."""


class SharedMemory:
    """A memory file that the plug-in grows as it needs. The caller keeps `descriptor` open."""

    def __init__(self, descriptor: int) -> None:
        try:
            sealed = fcntl.fcntl(descriptor, fcntl.F_GET_SEALS) & fcntl.F_SEAL_SHRINK
        except OSError:
            sealed = False
        if not sealed:  # Were it to shrink, reading it would kill us.
            raise ProtocolError("its memory is not sealed")
        self._descriptor = descriptor
        self._map: mmap.mmap | bytes = b""

    def operands(self, message: Message) -> Operands:
        """Those of an op whose types the core takes."""
        op = message.op
        k = op.w_shape[-1]
        return Operands(
            self._rows(message.w_offset, op.w_shape[:-1], op.w_type, k),
            self._rows(message.x_offset, op.x_shape[:-1], op.x_type, k),
            self._rows(message.y_offset, op.y_shape[:-1], "f32", op.y_shape[-1]),
            self._rows(message.ids_offset, op.y_shape[1:2], "i32", op.y_shape[2]) if op.has_experts else None,
        )

    def _rows(self, offset: int, leading: tuple[int, ...], type: str, length: int) -> NDArray[Any]:
        dtype = _PLAIN_TYPES.get(type, np.uint8)
        shape = (*leading, length if type in _PLAIN_TYPES else FORMATS[type].row_bytes(length))
        end = offset + prod(shape) * np.dtype(dtype).itemsize
        if end > len(self._map):
            size = os.fstat(self._descriptor).st_size
            if end > size:
                raise ProtocolError(f"an operand ends at byte {end} of {size}")
            self._map = mmap.mmap(self._descriptor, size)
        return np.ndarray(shape, dtype, self._map, offset)
