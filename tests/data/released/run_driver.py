"""Compile driver.c, and let it run a matmul on the simulated core: python run_driver.py [M N K]"""

import ctypes
import sys
import tempfile
from ctypes import CFUNCTYPE, byref, c_bool, c_size_t, c_uint8, c_uint32, c_uint64, c_void_p
from pathlib import Path

import numpy as np

import q8mm
from q8mm import golden
from q8mm.simulator.build import build_library
from q8mm.simulator.config import get_config
from q8mm.simulator.simulator import Simulator
from q8mm.simulator.sources import read_sources, shipped_rtl
from q8mm.tools.process import run
from q8mm.tools.verilator import find_verilator

PATIENCE = 100_000_000  # Cycles.


class Platform(ctypes.Structure):
    _fields_ = (
        ("read", CFUNCTYPE(c_uint32, c_uint32)),
        ("write", CFUNCTYPE(None, c_uint32, c_uint32)),
        ("map", CFUNCTYPE(c_uint64, c_void_p, c_size_t, c_bool)),
        ("unmap", CFUNCTYPE(None, c_uint64)),
        ("await_interrupt", CFUNCTYPE(c_bool)),
    )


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
    y, cycles = np.full((m, n), np.nan, np.float32), c_uint64()
    platform = platform_of(Simulator(build_library(config, sources), config))
    matrices = w.tobytes(), x.tobytes(), y.ctypes
    if result := compile_driver().q8mm_matmul(byref(platform), m, n, k, *matrices, byref(cycles)):
        sys.exit(f"the driver returned {result}")
    if y.tobytes() != golden.matmul(w, x).tobytes():
        sys.exit("the output differs from the golden model's")
    print(f"{m}×{n}×{k} on {config.name}, RTL {sources.hash}: bit-exact, in {cycles.value} simulated cycles")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
