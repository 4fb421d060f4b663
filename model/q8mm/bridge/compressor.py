"""Compressing a program's weights, each matrix once."""

import hashlib
import os
import threading
from collections import OrderedDict

import numpy as np

from q8mm.formats import QTensor
from q8mm.formats.operands import Weights
from q8mm.formats.sparse import SparseTensor, smaller_of

_MEMORY_SHARE = 4


class Compressor:
    """Knows a matrix by its bytes: a program may change what lies under a name or at an address.

    Past `most_bytes`, by default a quarter of the machine's memory, it forgets what it used longest ago.
    """

    def __init__(self, most_bytes: int | None = None) -> None:
        self.compressions = 0
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        self._room = memory // _MEMORY_SHARE if most_bytes is None else most_bytes
        self._known: OrderedDict[tuple[tuple[int, ...], bytes], SparseTensor] = OrderedDict()
        self._lock = threading.Lock()

    def smaller_of(self, w: QTensor) -> Weights:
        if w.format != SparseTensor.format:
            return w
        key = w.shape, hashlib.sha256(np.ascontiguousarray(w.data).data).digest()
        with self._lock:
            if key in self._known:
                self._known.move_to_end(key)
                return self._known[key]
            smaller = smaller_of(w)
            if isinstance(smaller, SparseTensor):
                self.compressions += 1
                self._known[key] = smaller
                self._room -= smaller.nbytes
                while self._room < 0:
                    self._room += self._known.popitem(last=False)[1].nbytes
            return smaller
