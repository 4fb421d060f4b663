"""`q8mm profile`: what the hardware would deliver on a model."""

import argparse
from collections.abc import Iterable
from pathlib import Path

from q8mm.commands import options
from q8mm.commands.output import print_json, print_table
from q8mm.formats import load_gguf
from q8mm.profile.projection import Profile, profile
from q8mm.profile.tables import TextTable, tables


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    options.add_use(parser)
    options.add_core(parser, several=True)
    options.add_clock(parser)
    options.add_system(parser)
    add("--all-logits", action="store_true", help="compute logits for every token of the prompt")
    add("--sparse", action="store_true", help="compress each Q8_0 matrix that gains by it")
    add("--html", type=Path, metavar="FILE", help="also write a page with a roofline")
    options.add_reference(parser)
    options.add_workers(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    model = load_gguf(args.model)
    if args.html:
        from q8mm.profile.page import PAGE, page  # matplotlib is slow to import.

        PAGE.check(args.html)
    so_far: list[Profile] = []
    try:
        result = profile(
            model,
            args.config or [None],
            rtl=args.rtl,
            clock_mhz=args.clock_mhz,
            prompt_tokens=args.prompt_tokens,
            context=args.context,
            batch=args.batch,
            requantize=args.requantize,
            host=args.host,
            energy=args.energy,
            micro_batch=args.micro_batch,
            all_logits=args.all_logits,
            sparse=args.sparse,
            workers=args.workers,
            cluster=args.cluster,
            reference=options.reference(args),
            on_core=so_far.append,
        )
    finally:
        if so_far:
            (print_json if args.json else _print)(so_far[-1])
    if args.html:
        PAGE.write(args.html, page(result))
    return 0


def _print(result: Profile) -> None:
    print_projection(result.model, tables(result), result.assumptions)


def print_projection(model: str, shown: Iterable[TextTable], assumptions: Iterable[str]) -> None:
    for index, table in enumerate(shown):
        title = table.title if index else f"{model}. {table.title}"
        print_table(table.columns, table.rows, title=title, right=table.columns[1:], together=table.together)
        print()
    print("Assumptions", *assumptions, sep="\n- ")
