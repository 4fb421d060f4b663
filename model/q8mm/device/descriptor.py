"""A job as the core reads it: from the job registers, or from a queue in memory."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from q8mm.device import regmap
from q8mm.device.placement import Matrix
from q8mm.simulator.config import Config

REGISTERS = {register.name: register for register in regmap.ALL}
MATRICES = ("w", "x", "y", "sums", "addend", "factor")
WORD = 1 << 32

_OF_MATRIX = {
    name: [REGISTERS[f"{name}_matrix_{part}"] for part in ("addr_hi", "addr_lo", "stride")]
    for name in MATRICES
}


@dataclass(frozen=True)
class Descriptor:
    m: int
    n: int
    k: int
    ggml_type: int
    w: Matrix
    x: Matrix
    y: Matrix
    mode: tuple[str, ...] = ()
    """The fields of `mode` that are 1, unless they are given another code below."""
    w_size: int = 0
    sums: Matrix | None = None
    addend: Matrix | None = None
    after: int = 0
    """In a queue, it reads nothing until this many jobs are done."""
    factor: Matrix | None = None
    reduce: int = 0
    y_format: int = 0
    epsilon: float = 0.0

    def registers(self) -> dict[int, int]:
        """The word at each offset. Registers that the job does not use are left out: a core may lack them."""
        values = {regmap.M: self.m, regmap.N: self.n, regmap.K: self.k, regmap.FORMAT: self.ggml_type}
        if "sparse" in self.mode:
            values[regmap.W_SIZE] = self.w_size
        for name, (high, low, stride) in _OF_MATRIX.items():
            if matrix := getattr(self, name):
                values[low], values[high] = matrix.address % WORD, matrix.address // WORD
                values[stride] = matrix.stride
        if self.after:
            values[regmap.AFTER] = self.after
        if self.reduce:
            values[regmap.EPSILON] = int(np.float32(self.epsilon).view(np.uint32))
        codes = {name: code for name in ("reduce", "y_format") if (code := getattr(self, name))}
        words = {register.offset: register.pack(value=value) for register, value in values.items()}
        return words | {regmap.MODE.offset: regmap.MODE.pack(**dict.fromkeys(self.mode, 1) | codes)}


def pack(descriptors: Sequence[Descriptor]) -> NDArray[np.uint32]:
    """A queue, one row for each job. A row is an image of the job registers."""
    queue = np.zeros((len(descriptors), len(regmap.DESCRIPTOR)), np.uint32)
    for row, descriptor in zip(queue, descriptors, strict=True):
        for offset, word in descriptor.registers().items():
            row[regmap.DESCRIPTOR.index(offset)] = word
    return queue


def array_steps(config: Config, m: int, n: int, k: int) -> int:
    """The steps that the array takes for the products of such a job. With a K of 0, it still passes sums."""
    blocks = k * config.rows * config.cols // config.macs_per_cycle
    return -(-m // config.cols) * -(-n // config.rows) * max(blocks, 1)
