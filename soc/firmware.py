"""The firmware: examples/driver.c, with rows of a model's weights and the golden model's results."""

import sys
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import numpy as np

import q8mm
from q8mm import golden
from q8mm.formats.blocks import Floats
from q8mm.simulator.sources import shipped_rtl
from q8mm.tools.paths import build_folder
from q8mm.tools.process import run

_SOURCES = Path(__file__).with_name("firmware")
_EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
_JOBS = 3
_TOKENS = 2
_JOB_BYTES = 16 << 10  # Of weights, so that all jobs fit the ROM.


@dataclass(frozen=True)
class Job:
    name: str
    w: q8mm.QTensor
    x: q8mm.QTensor
    y: Floats


def choose_jobs(model: Path) -> list[Job]:
    """The first rows of the model's first Q8_0 matrices, times random activations."""
    rng, jobs = np.random.default_rng(0), list[Job]()
    for name, tensor in q8mm.load_gguf(model).items():
        if tensor.format == "q8_0" and len(tensor.shape) == 2 and len(jobs) < _JOBS:
            w = tensor[: max(_JOB_BYTES // tensor[:1].nbytes - _TOKENS, 1)]
            x = q8mm.quantize(rng.standard_normal((_TOKENS, w.shape[1]), np.float32), "q8_0")
            jobs.append(Job(name, w, x, golden.matmul(w, x)))
    if not jobs:
        raise ValueError(f"{model} has no matrix in Q8_0")
    return jobs


def checksum(jobs: Sequence[Job]) -> int:
    """Of the golden results. The firmware prints that of the core's."""
    return zlib.crc32(b"".join(job.y.tobytes() for job in jobs))


def compile_firmware(jobs: Sequence[Job], headers: Mapping[str, str]) -> list[int]:
    """The words of the ROM."""
    litex = files("litex.soc")
    includes = ".", _SOURCES, _EXAMPLES, shipped_rtl() / "regs", litex / "software/include"
    command = [
        *(
            sys.executable,
            "-m",
            "ziglang",
            "cc",
            "-target",
            "riscv32-freestanding",
            "-mcpu=generic_rv32+zicsr",
        ),
        *("-std=gnu23", "-Os", "-Wall", "-Wextra", "-Werror", "-fno-unwind-tables", "-D__vexriscv__"),
        *(f"-I{folder}" for folder in (*includes, litex / "cores/cpu/vexriscv")),
        *("-T", "link.ld", str(_SOURCES / "start.S"), str(_SOURCES / "main.c"), "-o", "firmware.elf"),
    ]
    script = headers["regions.ld"] + (_SOURCES / "sections.ld").read_text()
    with build_folder() as folder:
        (folder / "generated").mkdir()
        for name, text in {**headers, "jobs.h": _jobs_header(jobs), "link.ld": script}.items():
            (folder / name).write_text(text)
        run(command, cwd=folder, what="compiling the firmware")
        run(
            [*command[:3], "objcopy", "-O", "binary", "firmware.elf", "rom.bin"],
            cwd=folder,
            what="making the ROM",
        )
        rom = (folder / "rom.bin").read_bytes()
    return [int.from_bytes(rom[at : at + 4], "little") for at in range(0, len(rom), 4)]


def _jobs_header(jobs: Sequence[Job]) -> str:
    def stored(data: bytes) -> str:
        words = np.frombuffer(data + bytes(-len(data) % 4), "<u4")
        return f"{{(const uint32_t[]){{{', '.join(map(hex, words))}}}, {len(words)}}}"

    return "".join(
        f"{{{len(job.y)}, {job.w.shape[0]}, {job.w.shape[1]}, "
        f"{', '.join(stored(data.tobytes()) for data in (job.w.data, job.x.data, job.y))}}},\n"
        for job in jobs
    )
