"""Build the system with a model's weights in its firmware, simulate it, and make its bitstream."""

import argparse
import logging
import sys
from pathlib import Path

from q8mm.commands.main import exit_status
from q8mm.errors import BuildError, RtlError
from q8mm.tools.paths import write_files
from soc import firmware, system
from soc.bitstream import make_bitstream
from soc.simulate import simulate

_OUTPUT = Path("build/soc")
_CELLS = {"TRELLIS_COMB": "LUTs", "TRELLIS_FF": "flip-flops", "MULT18X18D": "DSPs", "DP16KD": "block RAMs"}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m soc", description=__doc__)
    parser.add_argument("model", type=Path, help="a GGUF file with matrices in Q8_0")
    parser.add_argument("--no-bitstream", action="store_true", help="stop after the simulation")
    parser.add_argument("--seed", type=int, default=1, help="of the placer (default: %(default)s)")
    args = parser.parse_args()
    logging.disable(logging.INFO)  # LiteX would tell of every step.

    jobs, soc = firmware.choose_jobs(args.model), system.make_system()
    gateware = system.gateware(soc, firmware.compile_firmware(jobs, system.headers(soc)))
    bit_file = _OUTPUT / f"{system.NAME}.bit"
    bit_file.unlink(missing_ok=True)  # It would be that of other gateware.
    write_files(_OUTPUT, gateware)
    for job in jobs:
        print(f"{len(job.y)}×{job.w.shape[0]}×{job.w.shape[1]} with the first rows of {job.name!r}")

    print("Simulating the board. Its UART sends:")
    lines = simulate(gateware)
    print(*(f"  {line}" for line in lines), sep="\n")
    if lines[-2:] != [f"crc32 {firmware.checksum(jobs):#010x}", "PASS"]:
        raise RtlError("the system's results are not the golden model's")
    if args.no_bitstream:
        return 0

    print("Placing and routing")
    bitstream = make_bitstream(gateware, args.seed)
    print(", ".join(f"{bitstream.used[cell]:,} {name}" for cell, name in _CELLS.items()))
    print(f"It reaches {bitstream.timing.clock_mhz:.1f} MHz, and runs at {system.CLOCK_MHZ}.")
    if bitstream.timing.clock_mhz < system.CLOCK_MHZ:
        raise BuildError(f"timing is not met: {bitstream.timing.critical_path}")
    bit_file.write_bytes(bitstream.content)
    print(f"Bitstream: {bit_file}")
    return 0


if __name__ == "__main__":
    sys.exit(exit_status("soc", main))
