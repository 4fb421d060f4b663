"""Chooses between the golden model, which starts at once, and kernels that take a moment to compile."""

from q8mm import golden
from q8mm.formats import FORMATS, Format, QTensor, get_format
from q8mm.formats.arrays import as_floats
from q8mm.formats.blocks import Floats
from q8mm.formats.operands import check_quantized

COMPILED_FROM_MACS = 1 << 22
"""Once a process has had this much work in a format, compiled kernels serve all its sizes."""

_ROW_MACS = 1 << 14  # What the golden model's overhead for an activation row is worth.
_work = {spec: 0 for spec in FORMATS.values() if spec.holds_weights}


def matmul(w: QTensor, xq: QTensor, sums: Floats | None = None) -> Floats:
    """The same as `golden.matmul`, in every bit."""
    m, n, k = check_quantized(w, xq)
    _work[w.spec] += m * (n * k + _ROW_MACS)
    if _work[w.spec] < COMPILED_FROM_MACS or 0 in (m, n, k):
        return golden.matmul(w, xq, sums)
    from q8mm.cpu.kernels import multiply  # Importing LLVM takes longer than hundreds of small matmuls.

    return multiply(w, xq.reshape_rows(), None if sums is None else as_floats(sums).reshape(m, n))


def compile_loops(*formats: str | Format) -> None:
    """Compile the kernels of these formats of weights now, or of all, and not once there is enough work."""
    from q8mm.cpu.kernels import get_kernel

    for spec in map(get_format, formats or _work):
        for many_rows in (False, True):
            get_kernel(spec, many_rows)
        _work[spec] += COMPILED_FROM_MACS
