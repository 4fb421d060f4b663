"""`q8mm export`: a configuration as one plain Verilog file, with what goes with it."""

import argparse
from pathlib import Path

from q8mm.commands import options
from q8mm.commands.output import printable
from q8mm.simulator.config import get_config
from q8mm.simulator.sources import read_sources
from q8mm.synth.export import export
from q8mm.tools.progress import progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    options.add_core(parser)
    add(
        "-o",
        "--output",
        type=Path,
        default=Path("build/export"),
        metavar="FOLDER",
        help="default: %(default)s",
    )
    add(
        "--clock-mhz",
        type=options.within(0.001, 100_000),
        metavar="MHZ",
        help="for the timing constraint (default: the configuration's)",
    )
    add("--pack-products", action="store_true", help="two int8 products in each 27 x 18 multiplier")


def run(args: argparse.Namespace) -> int:
    sources = read_sources(args.rtl)
    config = sources.config(get_config(args.config))
    with progress(f"exporting {config.name}", None):
        paths = export(
            config, sources, args.output, args.clock_mhz or config.clock_mhz, pack_products=args.pack_products
        )
    print(*(printable(str(path)) for path in paths), sep="\n")
    return 0
