"""Run a matmul on the RTL of an installed q8mm, and compare its bits with the CPU's."""

import sys
from pathlib import Path

import numpy as np

import q8mm


def main() -> None:
    package = Path(q8mm.__file__).resolve().parent
    if not package.is_relative_to(Path(sys.prefix).resolve()):
        sys.exit(f"q8mm was imported from {package}, and not from the fresh environment")
    rng = np.random.default_rng(0)
    w = q8mm.quantize(rng.standard_normal((70, 160), dtype=np.float32), "q8_0")
    x = rng.standard_normal((9, 160), dtype=np.float32)
    rtl, cpu = (q8mm.matmul(w, x, backend=backend) for backend in ("rtl", "cpu"))
    np.testing.assert_array_equal(rtl.view(np.uint32), cpu.view(np.uint32), strict=True)
    print(f"The RTL and the CPU agree in all {rtl.size} outputs")


if __name__ == "__main__":
    main()
