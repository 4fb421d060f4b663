"""`q8mm explore`: the configurations that run a model fastest for their area."""

import argparse
from pathlib import Path

from q8mm.commands import options
from q8mm.commands.output import print_json
from q8mm.commands.profile import print_projection
from q8mm.explore.exploration import GENERATED, GOALS, Exploration, explore
from q8mm.explore.tables import tables, verdict
from q8mm.formats import load_gguf
from q8mm.profile.system import ENERGIES, HOSTS, System, parse
from q8mm.profile.workload import Use, read_workload
from q8mm.synth.area import RESOURCES
from q8mm.synth.boards import BOARDS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    options.add_use(parser)
    add("--board", type=str.lower, choices=BOARDS, help="whose resources, memory and clock to take")
    add(
        "--budget",
        type=_budget,
        metavar="LIMITS",
        help="such as luts=50000,dsps=300, with a board or without",
    )
    add(
        "--fix",
        default="",
        metavar="SETTINGS",
        help="those not to search, such as bus_bytes=16,clock_mhz=200",
    )
    add(
        "--goal",
        choices=GOALS,
        default=GOALS[0],
        help=f"request (the default) is the prompt and {GENERATED} tokens",
    )
    options.add_system(parser)
    add(
        "--finalists",
        type=options.within(0),
        default=3,
        metavar="N",
        help="to build and simulate (default: 3)",
    )
    add("--synth", action="store_true", help="also synthesise the winner")
    add("--html", type=Path, metavar="FILE", help="also write a page")
    options.add_workers(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    if not (args.board or args.budget):
        raise ValueError(f"name a --board ({', '.join(BOARDS)}), or state a --budget")
    system = System(parse(args.host, HOSTS), parse(args.energy, ENERGIES))
    use = Use(args.prompt_tokens, args.context, args.batch, args.micro_batch, requantize=args.requantize)
    model = load_gguf(args.model)
    if args.html:
        from q8mm.explore.page import PAGE, page  # matplotlib is slow to import.

        PAGE.check(args.html)
    result = explore(
        read_workload(model, use),
        BOARDS.get(args.board),
        args.budget,
        fixed=args.fix,
        goal=args.goal,
        system=system,
        finalists=args.finalists,
        synthesize_winner=args.synth,
        workers=args.workers,
        cluster=args.cluster,
    )
    (print_json if args.json else _print)(result)
    if args.html:
        PAGE.write(args.html, page(result))
    return 0


def _budget(text: str) -> dict[str, int]:
    limits = {}
    for name, _, value in (
        map(str.strip, word.partition("=")) for word in text.lower().split(",") if word.strip()
    ):
        if name not in RESOURCES or not value.isdecimal() or not int(value):
            raise argparse.ArgumentTypeError(
                f"a limit is one of {', '.join(RESOURCES)}, = and a number above 0"
            )
        limits[name] = int(value)
    return limits


def _print(result: Exploration) -> None:
    print_projection(result.model, tables(result), result.assumptions)
    print("", *verdict(result), sep="\n")
