"""`q8mm profile`: what the hardware would deliver on a model."""

import argparse
from pathlib import Path

from q8mm.bench.measure import DEFAULT_CLOCK_MHZ
from q8mm.commands.output import add_cluster_option, add_json_option, output_file, print_json, print_table
from q8mm.formats import load_gguf
from q8mm.profile.projection import profile
from q8mm.profile.tables import tables
from q8mm.profile.workload import MICRO_BATCH


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, help="a GGUF file, or any shard of a split one")
    add("--config", action="append", help="a configuration; repeat it to compare several")
    add("--rtl", type=Path, metavar="FILE_LIST", help="another core's file list")
    add("--clock-mhz", type=float, default=DEFAULT_CLOCK_MHZ, metavar="MHZ", help="default: %(default)g")
    add("--prompt-tokens", type=int, default=MICRO_BATCH, metavar="N", help="default: %(default)s")
    add("--micro-batch", type=int, default=MICRO_BATCH, metavar="N", help="llama.cpp's -ub (%(default)s)")
    add("--all-logits", action="store_true", help="compute logits for every token of the prompt")
    add("--sparse", action="store_true", help="compress each Q8_0 matrix that gains by it")
    add("--workers", type=int, metavar="N", help="jobs to simulate at once (default: the CPU's cores)")
    add("--html", type=output_file, metavar="FILE", help="also write a page with a roofline")
    add_cluster_option(parser)
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    model = load_gguf(args.model)
    if args.html and args.html.exists() and any(map(args.html.samefile, model.paths)):
        raise ValueError(f"--html would overwrite the model {args.html}")
    result = profile(
        model,
        args.config or [None],
        rtl=args.rtl,
        clock_mhz=args.clock_mhz,
        prompt_tokens=args.prompt_tokens,
        micro_batch=args.micro_batch,
        all_logits=args.all_logits,
        sparse=args.sparse,
        workers=args.workers,
        cluster=args.cluster,
    )
    if args.html:
        from q8mm.profile.page import page  # matplotlib is slow to import.

        args.html.write_text(page(result), encoding="utf-8", errors="replace")
    if args.json:
        print_json(result)
        return 0
    for index, table in enumerate(tables(result)):
        title = table.title if index else f"{result.model}. {table.title}"
        print_table(table.columns, table.rows, title=title, right=table.columns[1:])
        print()
    print("Assumptions", *result.assumptions, sep="\n- ")
    return 0
