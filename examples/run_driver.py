"""Compile driver.c, and let it run matmuls on the simulated core: python run_driver.py [M N K]"""

import ctypes
import sys
import tempfile
from ctypes import CFUNCTYPE, byref, c_bool, c_size_t, c_uint8, c_uint32, c_uint64, c_void_p
from pathlib import Path

import numpy as np

import q8mm
from q8mm import golden
from q8mm.device import regmap
from q8mm.simulator.build import build_library
from q8mm.simulator.config import get_config
from q8mm.simulator.simulator import Simulator
from q8mm.simulator.sources import read_sources, shipped_rtl
from q8mm.tools.process import run
from q8mm.tools.verilator import find_verilator

PATIENCE = 100_000_000  # Cycles.
QUEUED_JOBS = 4
NO_QUEUE = -3


class Platform(ctypes.Structure):
    _fields_ = (
        ("read", CFUNCTYPE(c_uint32, c_uint32)),
        ("write", CFUNCTYPE(None, c_uint32, c_uint32)),
        ("map", CFUNCTYPE(c_uint64, c_void_p, c_size_t, c_bool)),
        ("unmap", CFUNCTYPE(None, c_uint64)),
        ("await_interrupt", CFUNCTYPE(c_bool)),
    )


class Matmul(ctypes.Structure):
    _fields_ = (*((size, c_uint32) for size in "mnk"), *((matrix, c_void_p) for matrix in "wxy"))


def platform_of(core: Simulator) -> Platform:
    def map_memory(pointer: int, size: int, writable: bool) -> int:
        return core.attach(np.frombuffer((c_uint8 * size).from_address(pointer), np.uint8), writable=writable)

    def await_interrupt() -> bool:
        try:
            if core.wait(PATIENCE):
                return True
        except q8mm.Error as error:  # An exception cannot pass through C.
            print(error, file=sys.stderr)
        core.reset()
        return False

    functions = core.read_register, core.write_register, map_memory, core.detach, await_interrupt
    return Platform(*(field[1](f) for field, f in zip(Platform._fields_, functions, strict=True)))


def compile_driver() -> ctypes.CDLL:
    tools = find_verilator()  # It comes with a compiler.
    with tempfile.TemporaryDirectory() as folder:
        library, source = f"{folder}/driver.so", Path(__file__).with_name("driver.c")
        flags = ["-x", "c", "-std=c11", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-Wl,--as-needed"]
        command = [tools.cxx, *flags, f"-I{shipped_rtl()}/regs", str(source), "-o", library]
        run(command, env=tools.env, what="compiling the driver")
        return ctypes.CDLL(library)


def main(m: int = 8, n: int = 40, k: int = 256) -> None:
    config, sources, rng = get_config(), read_sources(), np.random.default_rng(1)
    w, x = (q8mm.quantize(rng.standard_normal((rows, k), np.float32), "q8_0") for rows in (n, m))
    platform, driver = platform_of(Simulator(build_library(config, sources), config)), compile_driver()
    outputs = np.full((1 + QUEUED_JOBS, m, n), np.nan, np.float32)
    cycles, done = c_uint64(), c_uint32()

    def check(result: int, ys: np.ndarray, what: str) -> None:
        if result:
            sys.exit(f"the driver returned {result}")
        if ys.tobytes() != golden.matmul(w, x).tobytes() * len(ys):
            sys.exit("the output differs from the golden model's")
        print(f"{what}: bit-exact, in {cycles.value} simulated cycles")

    matrices = w.data.ctypes, x.data.ctypes, outputs[0].ctypes
    result = driver.q8mm_matmul(byref(platform), m, n, k, *matrices, byref(cycles))
    check(result, outputs[:1], f"{m}×{n}×{k} on {config.name}, RTL {sources.hash}")

    jobs = [Matmul(m, n, k, w.data.ctypes.data, x.data.ctypes.data, y.ctypes.data) for y in outputs[1:]]
    queue = np.empty((len(jobs), len(regmap.DESCRIPTOR)), np.uint32)
    result = driver.q8mm_matmuls(
        byref(platform), (Matmul * len(jobs))(*jobs), len(jobs), queue.ctypes, byref(done), byref(cycles)
    )
    if result != NO_QUEUE:
        check(result, outputs[1:], f"{done.value} of them through the queue")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
