"""When and for what the CPU path compiles its kernels. `test_golden.py` checks their bits."""

import mmap
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from llvmlite import binding

from q8mm import cpu, from_bytes, golden
from q8mm.cpu import kernels
from support.operands import WEIGHT_FORMATS, assert_same_bits, random_operands

PROGRAM = """
import sys
import numpy as np
import q8mm
from q8mm import golden

rng = np.random.default_rng(0)
for n in sys.argv[1:]:
    w, x = (q8mm.quantize(rng.standard_normal((rows, 1024))) for rows in (int(n), 1))
    same = np.array_equal(q8mm.matmul(w, x), golden.matmul(w, x))
    print(same, "llvmlite" in sys.modules)
"""


@pytest.mark.parametrize("rows", [(1, 4096), (3000, 3000)])
def test_only_enough_work_waits_for_the_compiler(rows):
    command = [sys.executable, "-W", "error", "-c", PROGRAM, *map(str, rows)]
    assert subprocess.check_output(command, text=True).splitlines() == ["True False", "True True"]


@pytest.mark.parametrize("format", ["q5_1", "q4_K", "mxfp4"])
@pytest.mark.parametrize("rows", [1, 5])
def test_a_processor_without_extensions_gives_the_same_bits(monkeypatch, format, rows):
    monkeypatch.setattr(binding, "get_host_cpu_name", lambda: "")
    monkeypatch.setattr(binding, "get_host_cpu_features", lambda: SimpleNamespace(flatten=str))
    monkeypatch.setattr(kernels, "get_kernel", kernels.get_kernel.__wrapped__)
    w, xq = random_operands(np.random.default_rng(0), format, rows, 21, 512)
    assert_same_bits(kernels.multiply(w, xq, None), golden.matmul(w, xq))


@pytest.mark.parametrize("format", WEIGHT_FORMATS)
@pytest.mark.parametrize("rows", [1, 5])
def test_nothing_is_read_past_the_end_of_a_mapped_file(tmp_path, format, rows):
    def at_the_end(tensor, path):
        """A read from the page after the file's last would kill the process."""
        size = tensor.nbytes + -tensor.nbytes % mmap.PAGESIZE
        with path.open("w+b") as file:
            file.write(tensor.tobytes().rjust(size) + bytes(mmap.PAGESIZE))
            file.flush()
            mapped = memoryview(mmap.mmap(file.fileno(), 0))
            file.truncate(size)
        return from_bytes(mapped[size - tensor.nbytes : size], tensor.format, tensor.shape)

    cpu.compile_loops(format)
    w, xq = random_operands(np.random.default_rng(1), format, rows, 3, 256)
    y = cpu.matmul(at_the_end(w, tmp_path / "w"), at_the_end(xq, tmp_path / "x"))
    assert_same_bits(y, golden.matmul(w, xq))


def test_threads_that_compile_at_once_get_the_same_bits():
    program = """if True:
        from concurrent.futures import ThreadPoolExecutor
        from q8mm.debug.samples import random_job
        jobs = [random_job((128, 192, 4096), "q4_K")] * 6
        print(len({y.tobytes() for y in ThreadPoolExecutor(2).map(lambda job: job.run_on_cpu(), jobs)}))"""
    assert subprocess.check_output([sys.executable, "-c", program]).split() == [b"1"]
