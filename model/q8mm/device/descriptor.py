"""A job as the core reads it: from the job registers, or from a queue in memory."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from q8mm.device import regmap
from q8mm.device.placement import Matrix
from q8mm.simulator.config import LANE_VALUES, Config

REGISTERS = {register.name: register for register in regmap.ALL}
MATRICES = ("w", "x", "y", "sums", "addend", "factor")
WORD = 1 << 32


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
        values = {"m": self.m, "n": self.n, "k": self.k, "format": self.ggml_type}
        if "sparse" in self.mode:
            values["w_size"] = self.w_size
        for name in MATRICES:
            if matrix := getattr(self, name):
                high, low = divmod(matrix.address, WORD)
                parts = {"addr_lo": low, "addr_hi": high, "stride": matrix.stride}
                values |= {f"{name}_matrix_{part}": value for part, value in parts.items()}
        if self.after:
            values["after"] = self.after
        if self.reduce:
            values["epsilon"] = int(np.float32(self.epsilon).view(np.uint32))
        codes = {name: code for name in ("reduce", "y_format") if (code := getattr(self, name))}
        words = {REGISTERS[name].offset: REGISTERS[name].pack(value=value) for name, value in values.items()}
        return words | {regmap.MODE.offset: regmap.MODE.pack(**dict.fromkeys(self.mode, 1) | codes)}


def pack(descriptors: Sequence[Descriptor]) -> NDArray[np.uint32]:
    """A queue, one row for each job. A row is an image of the job registers."""
    queue = np.zeros((len(descriptors), len(regmap.DESCRIPTOR)), np.uint32)
    for row, descriptor in zip(queue, descriptors, strict=True):
        for offset, word in descriptor.registers().items():
            row[regmap.DESCRIPTOR.index(offset)] = word
    return queue


def array_steps(config: Config, m: int, n: int, k: int) -> int:
    """About the cycles for which the array computes on such a job."""
    return -(-m // config.cols) * -(-n // config.rows) * max(k // LANE_VALUES, 1)
