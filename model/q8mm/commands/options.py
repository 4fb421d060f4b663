"""The options that several commands have, each worded and checked once."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from q8mm.reference import Reference
from q8mm.reference.arithmetic import SPELLINGS

_Number = TypeVar("_Number", int, float)


def add_core(
    parser: argparse.ArgumentParser, default: str = "Q8MM_CONFIG, or default", *, several: bool = False
) -> None:
    """`--config` and `--rtl`. With `several`, `--config` gives a list."""
    parser.add_argument(
        "--config",
        action="append" if several else "store",
        help=f"such as tiny or default,rows=4{'; repeat it to compare' * several} (default: {default})",
    )
    parser.add_argument(
        "--rtl", type=Path, metavar="FILE_LIST", help="the file list of another core, or of a bare unit"
    )


def add_reference(parser: argparse.ArgumentParser) -> None:
    """`--reference` and `--tolerance`, for `reference`."""
    parser.add_argument("--reference", metavar="ARITHMETIC", help=f"compare with {SPELLINGS} (default: ggml)")
    parser.add_argument(
        "--tolerance",
        type=within(0.0),
        metavar="T",
        help="allow an error of T times the sum of an output's terms' magnitudes (default: equal bits)",
    )


def reference(args: argparse.Namespace) -> Reference:
    return Reference("ggml" if args.reference is None else args.reference, args.tolerance)


def add_workers(parser: argparse.ArgumentParser) -> None:
    """`--workers` and `--cluster`, for `open_device`."""
    parser.add_argument(
        "--workers", type=within(1), metavar="N", help="jobs to simulate at once (default: the CPU's cores)"
    )
    parser.add_argument("--cluster", metavar="ADDRESS", help="simulate on the workers of this Dask scheduler")


def add_seed(parser: argparse.ArgumentParser, of: str) -> None:
    parser.add_argument("--seed", type=within(0), default=0, help=f"of {of} (default: %(default)s)")


def add_clock(parser: argparse.ArgumentParser) -> None:
    """`--clock-mhz`, which is None unless the user states it."""
    parser.add_argument(
        "--clock-mhz", type=float, metavar="MHZ", help="for projected times (default: the configuration's)"
    )


def add_system(parser: argparse.ArgumentParser) -> None:
    """`--host` and `--energy`, for `profile.system.parse`."""
    add, changes = parser.add_argument, "with any figures changed, as in"
    add("--host", help=f"the CPU beside the core: a53 (the default), a76 or desktop, {changes} a53,gb_s=4")
    add("--energy", metavar="FIGURES", help=f"fpga (the default) or asic, {changes} fpga,mac_pj=2")


def add_use(parser: argparse.ArgumentParser) -> None:
    """The model, and how it is run."""
    add = parser.add_argument
    add("model", type=Path, help="a GGUF file, or any shard of a split one")
    add("--context", type=int, metavar="N", help="the tokens in a sequence (default: those of the prompt)")
    add("--prompt-tokens", type=int, metavar="N", help="the last of them (default: all, or 512)")
    add("--batch", type=int, default=1, metavar="N", help="sequences that generate at once (default: 1)")
    add("--micro-batch", type=int, default=512, metavar="N", help="llama.cpp's -ub (default: %(default)s)")
    add("--as", dest="requantize", metavar="TYPE", help="as if requantised, such as q4_0 or q4_k_m")


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def within(least: _Number, most: float = math.inf) -> Callable[[str], _Number]:
    """An option's type: a number of the type of `least`, from `least` to `most`."""

    def number(text: str) -> _Number:
        value = type(least)(text)
        if not least <= value <= most:
            limits = f"at least {least}" if most == math.inf else f"from {least} to {most}"
            raise argparse.ArgumentTypeError(f"must be {limits}, not {text}")
        return value

    return number


def refuse_unused(args: argparse.Namespace, when: str, *options: str) -> None:
    """Raise if any of `options` was given, since it would be ignored `when`, as in "with --calibrate".

    An option such as "--max-size" counts as given unless it is None, False or an empty list.
    """
    for option in options:
        value = getattr(args, option.lstrip("-").replace("-", "_"))
        if value is not None and value is not False and value != []:
            raise ValueError(f"{option} would have no effect {when}")
