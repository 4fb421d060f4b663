"""The arithmetic units against NumPy, through a Verilated library: no Python runs in a cycle."""

import ctypes
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from q8mm.errors import RtlError
from q8mm.golden.stages import quantized
from q8mm.simulator.build import FAST_FLAGS, QUIET_FLAGS, VECTOR_CFLAGS
from q8mm.simulator.config import LANE_VALUES
from q8mm.simulator.sources import Sources
from q8mm.tools.cache import cached, digest
from q8mm.tools.process import run, usable_cores
from q8mm.tools.verilator import cpu_identity, find_verilator
from q8mm_tb.env.features import make_floats
from q8mm_tb.toolchain import read_hdl, staged

Words = NDArray[np.uint32]

_LANES = 16
_HALVES = 1 << 16
BATCH = _HALVES * _LANES
"""Cases in a batch of a float unit. A batch of fp16 scales has every one as dw, and as dx."""
KINDS = 4
"""Batches take turns among this many kinds of case."""

# The units of q8mm_arithmetic.sv, and the values of the RTL's term_e.
_ADD, _PLUS, _SCALE, _SCALE_HALVES, _SCALE_ANY, _SCALE_WIDE, _DOT, _DOT_PACKED, _DOT_WIDE = range(9)
_MULTIPLY, _DIVIDE, _QUANTIZE = range(9, 12)
_SCALED, _IN_TURN, _POWER_OF_TWO, _WITH_MINIMUMS = 1, 2, 4, 6
_QUANTIZER_LANES = 4
_SIGN, _EXPONENT_SHIFT, _FRACTION = 1 << 31, 23, (1 << 23) - 1
_LEAST_TERM, _MOST_TERM = 127 - 100, 127 + 99  # The exponents that the adder takes as b.
_MOST_DOT = {_SCALED: 1 << 19, _IN_TURN: 1 << 15, _POWER_OF_TWO: 1 << 19, _WITH_MINIMUMS: (1 << 25) - 2}
_SPECIAL_TERMS = np.array([0, 0x7F80_0000, 0x7FC0_0000, 0x7F80_0001, 0x3F80_0000], np.uint32)
_SPECIAL_SUMS = np.array([*_SPECIAL_TERMS, 1, _FRACTION, _FRACTION + 1, 0x7F7F_FFFF], np.uint32)


@dataclass(frozen=True)
class Batch:
    unit: int
    operands: tuple[NDArray[Any], ...]
    """The first axis counts steps."""
    expected: NDArray[Any]
    term: int = _SCALED


def check_unit(name: str, batches: int, sources: Sources, *, seed: int = 1, plusarg: str = "") -> int:
    """Raise `RtlError` at the first case in which one of `UNITS` differs, or else count the cases."""
    stream = ctypes.CDLL(str(_build(sources))).q8mm_stream
    stream.argtypes = [ctypes.c_char_p, *[ctypes.c_int64] * 6, *[ctypes.c_void_p] * 4]
    stream.restype = ctypes.c_int64
    rng, cases = np.random.default_rng(seed), 0
    for index in range(batches):
        with np.errstate(all="ignore"):
            batch = UNITS[name](rng, index % KINDS)
        found, first = np.zeros_like(batch.expected), batch.operands[0]
        sizes = len(first), first[0].nbytes, len(found), found[0].nbytes
        pointers = [*(operand.ctypes.data for operand in batch.operands), None, None][:3]
        given = stream(plusarg.encode(), batch.unit, batch.term, *sizes, *pointers, found.ctypes.data)
        if given < 0:
            raise RtlError(f"{name}: an assertion in the RTL failed")
        if given != len(found):
            raise RtlError(f"{name}: {given} results came out, and not {len(found)}")
        _compare(name, batch, found)
        cases += found.size
    return cases


def _compare(name: str, batch: Batch, found: NDArray[Any]) -> None:
    if batch.unit == _QUANTIZE:
        for block in np.flatnonzero((found != batch.expected).any(axis=1))[:1]:
            floats = batch.operands[0].reshape(-1, LANE_VALUES)[block].tolist()
            blocks = (each[block].tobytes().hex() for each in (found, batch.expected))
            raise RtlError(f"{name} of {floats} gives {', not '.join(blocks)}")
        return
    got, wanted = found.view(np.uint32), batch.expected.view(np.uint32)
    wrong = (got != wanted) & ~(np.isnan(found) & np.isnan(batch.expected))
    if wrong.any():
        step, lane = np.argwhere(wrong)[0]
        operands = [
            each[step, ..., lane] if each.shape[-1] == _LANES else each[step] for each in batch.operands
        ]
        shown = "; ".join(" ".join(f"{value:#x}" for value in np.ravel(each)) for each in operands)
        raise RtlError(f"{name} of {shown} gives {got[step, lane]:#010x}, not {wanted[step, lane]:#010x}")


def _words(rng: Generator) -> Words:
    return rng.bit_generator.random_raw(BATCH // 2).view(np.uint32).reshape(-1, _LANES)


def _sums(rng: Generator, kind: int) -> Batch:
    a, b, dice = _words(rng), _words(rng), _words(rng)
    exponent = _LEAST_TERM + ((dice & 0xFF) * (_MOST_TERM - _LEAST_TERM + 1) >> 8)
    b &= _SIGN | _FRACTION
    b |= exponent << _EXPONENT_SHIFT
    if kind == 1:  # They overlap, and runs of zeros and ones make ties and long carries.
        a &= _SIGN | _FRACTION
        a |= exponent + (dice >> 8 & 31) + (dice >> 13 & 31) - 27 << _EXPONENT_SHIFT
        b &= ~(np.uint32(_FRACTION) >> (dice >> 18 & 31))
        run = np.uint32(_FRACTION) >> (dice >> 23 & 15)
        a = np.where(dice >> 31, a | run, a & ~run)
    elif kind == 2:  # They cancel, in any number of leading bits.
        a = (b ^ _SIGN) + (a.view(np.int32) >> 7 >> (dice >> 8 & 31).view(np.int32)).view(np.uint32)
    elif kind == 3:
        a = np.where(dice >> 8 & 3, _SPECIAL_SUMS[(dice >> 16) % len(_SPECIAL_SUMS)] | a & _SIGN, a)
        b = np.where(dice >> 10 & 1, _SPECIAL_TERMS[(dice >> 24) % len(_SPECIAL_TERMS)] | b & _SIGN, b)
    return Batch(_ADD, (a, b), a.view(np.float32) + b.view(np.float32))


def _terms(unit: int, term: int, rng: Generator, kind: int) -> Batch:
    dice, most = _words(rng), _MOST_DOT[term]
    bits = (most - 1).bit_length()
    dot = dice.view(np.int32) >> 31 - bits
    if kind == 1:  # Of every length, 0 included.
        dot >>= (dice & 31).view(np.int32)
    elif kind == 2:  # With few significant bits, so that the product often ends on a tie.
        dot = dot >> bits - 6 >> (dice & 3).view(np.int32) << (dice >> 2 & 7).view(np.int32)
    elif kind == 3:
        dot = np.array([0, 1, -1, 3, most, -most, most - 1, 1 - most], np.int32)[dice & 7]
    dot = dot.clip(-most, most)
    dx = np.arange(_HALVES, dtype=np.uint32)[:, None]
    dw = rng.permutation(dx) ^ rng.integers(_HALVES, size=_LANES, dtype=np.uint32)
    w, x = (half.astype(np.uint16).view(np.float16).astype(np.float32) for half in (dw, dx))
    if term == _POWER_OF_TWO:
        w = np.ldexp(np.float32(1), (dw & 0xFF).view(np.int32) - 128)
    elif term == _WITH_MINIMUMS:
        dx = np.concatenate([_any_pairs(rng, each, _HALVES // KINDS)[0] for each in range(KINDS)])[:, None]
        # Some first products lie within a rounding of overflow.
        dx[::64, 0] = (2.0**128 / w[::64, 0].astype(np.float64)).astype(np.float32).view(np.uint32)
        x = dx.view(np.float32)
    size = dot.astype(np.float32)
    expected = size * w * x if term == _IN_TURN else size * (w * x)
    return Batch(unit, (dot.view(np.uint32), dw, dx), expected, term)


def _dots(unit: int, w_ends: tuple[int, int], x_ends: tuple[int, int], rng: Generator, kind: int) -> Batch:
    def quants(ends: tuple[int, int], *lanes: int) -> NDArray[np.int32]:
        """Any; then the ends of the range, mixed; and in the last kind the same all through a block."""
        values = rng.integers(*ends, (1024, LANE_VALUES, *lanes), np.int32, endpoint=True)
        if kind == 0:
            return values
        chosen = values[:, [0] * LANE_VALUES] if kind == 3 else values
        extremes = np.array([*ends, ends[0], -1, 0, 1], np.int32)
        return np.ascontiguousarray(extremes[chosen % (2 * kind)], np.int32)

    w, x = quants(w_ends, _LANES), quants(x_ends)
    return Batch(unit, (w.view(np.uint32), x.view(np.uint32)), np.einsum("skl,sk->sl", w, x, order="C"))


def _any_pairs(rng: Generator, kind: int, cases: int) -> tuple[Words, Words]:
    """Any bits; then few bits, for ties; then exponents near the ends and the middle; then corners."""
    a, b, dice, more = rng.integers(1 << 32, size=(4, cases), dtype=np.uint32)
    if kind in (1, 2):
        a &= ~(np.uint32(_FRACTION) >> (dice & 31))
        b = np.where(
            dice >> 31,
            b | np.uint32(_FRACTION) >> (dice >> 5 & 31),
            b & ~(np.uint32(_FRACTION) >> (dice >> 5 & 15)),
        )
    if kind == 2:
        exponents = np.array([0, 0, 0, 1, 2, 3, 24, 103, 125, 126, 127, 128, 129, 151, 253, 254], np.uint32)
        a = (
            a & _SIGN
            | (a & _FRACTION) >> (more >> 8 & 15) * (more >> 31)
            | exponents[more & 15] << _EXPONENT_SHIFT
        )
        b = b & (_SIGN | _FRACTION) | exponents[more >> 4 & 15] << _EXPONENT_SHIFT
    elif kind == 3:
        a = np.where(dice & 3, _SPECIAL_SUMS[(dice >> 16) % len(_SPECIAL_SUMS)] | a & _SIGN, a)
        b = np.where(more & 3, _SPECIAL_SUMS[(more >> 16) % len(_SPECIAL_SUMS)] | b & _SIGN, b)
    return a, b


def _ieee(unit: int, operation: np.ufunc, lanes: int, cases: int, rng: Generator, kind: int) -> Batch:
    a, b = (each.reshape(-1, lanes) for each in _any_pairs(rng, kind, cases))
    if unit == _PLUS and kind == 1:  # Exponents that are close, at any size.
        b &= 0x81FF_FFFF
        b |= a & 0x7E00_0000
    return Batch(unit, (a, b), operation(a.view(np.float32), b.view(np.float32)))


def _blocks(rng: Generator, kind: int) -> Batch:
    """Floats of one size in each block, at any size; then quants and scales on ties; then corners."""
    shape = 1 << 11, LANE_VALUES
    size = 2.0 ** rng.integers(-150, 128, (shape[0], 1))
    if kind == 0:
        x = rng.uniform(-2, 2, shape) * size
    elif kind == 3:
        x = make_floats(rng, shape, "corners").astype(np.float64)
    else:
        x = rng.integers(-254, 255, shape) / 2
        x[np.arange(len(x)), rng.integers(LANE_VALUES, size=len(x))] = 127
        x *= (
            size
            if kind == 1
            else rng.integers(1, 1 << 12, size.shape) * 2.0 ** rng.integers(-36, 8, size.shape)
        )
    floats = x.astype(np.float32)
    return Batch(_QUANTIZE, (floats.reshape(-1, _QUANTIZER_LANES),), quantized(floats))


UNITS: Mapping[str, Callable[[Generator, int], Batch]] = {
    "add": _sums,
    "scale": partial(_terms, _SCALE, _SCALED),
    "scale_in_turn": partial(_terms, _SCALE_HALVES, _IN_TURN),
    "scale_any": partial(_terms, _SCALE_ANY, _SCALED),
    "scale_any_in_turn": partial(_terms, _SCALE_ANY, _IN_TURN),
    "scale_power_of_two": partial(_terms, _SCALE_ANY, _POWER_OF_TWO),
    "scale_float32": partial(_terms, _SCALE_ANY, _WITH_MINIMUMS),
    "scale_wide_multipliers": partial(_terms, _SCALE_WIDE, _WITH_MINIMUMS),
    "dot": partial(_dots, _DOT, (-128, 127), (-128, 127)),
    "dot_packed": partial(_dots, _DOT_PACKED, (-128, 127), (-128, 127)),
    "dot_wide": partial(_dots, _DOT_WIDE, (-4064, 63 << 8), (-128, 127)),
    "add_any": partial(_ieee, _PLUS, np.add, _LANES, BATCH),
    "multiply": partial(_ieee, _MULTIPLY, np.multiply, 1, BATCH // 8),
    "divide": partial(_ieee, _DIVIDE, np.divide, 1, BATCH // 8),
    "quantize": _blocks,
}


def _build(sources: Sources) -> Path:
    verilator, library = find_verilator(), "libunits.so"
    hdl = read_hdl("q8mm_arithmetic.sv", "arithmetic.cpp")
    arguments = [
        *("--cc", "--exe", "--build", "--no-timing", *QUIET_FLAGS, *verilator.known(*FAST_FLAGS)),
        *("--top-module", "q8mm_arithmetic", f"-GLanes={_LANES}", "--prefix", "Vunits"),
        *("--Mdir", "../obj", "-o", library, "-MAKEFLAGS", "OPT_FAST=-O3", "-MAKEFLAGS", "OPT_GLOBAL=-O0"),
        *(
            "-CFLAGS",
            " ".join((*verilator.known_to_compiler(*VECTOR_CFLAGS), "-fPIC", "-fvisibility=hidden")),
        ),
        *("-LDFLAGS", "-shared -static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL"),
        *(*sources.arguments(), *(f"../hdl/{name}" for name in hdl)),
    ]

    def fill(entry: Path) -> None:
        with staged(sources, hdl) as folder:
            command = [str(verilator.executable), "-j", str(usable_cores()), *arguments]
            run(command, cwd=folder / "rtl", env=verilator.env, what="building the arithmetic units")
            shutil.copy(folder / "obj" / library, entry)

    key = digest(sources.hash, verilator.identity, cpu_identity(), *arguments, *hdl.values())
    return cached("arithmetic", key, fill) / library
