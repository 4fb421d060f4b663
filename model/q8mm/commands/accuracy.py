"""`q8mm accuracy`: what a unit, a core or a Python function does to a language model."""

import argparse
import json
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

from q8mm.accuracy.study import Study, measure
from q8mm.accuracy.text import SAMPLE, read_text
from q8mm.accuracy.verdict import MARGIN
from q8mm.commands import options
from q8mm.commands.output import print_json, print_table
from q8mm.device.device import Device
from q8mm.reference import Arithmetic
from q8mm.tools.pictures import PictureKind
from q8mm.tools.process import usable_cores

_PLOT = PictureKind("q8mm accuracy")
_MEANINGS = {
    "harmless": f"That is under {MARGIN:g} times the noise that any change of bits makes.",
    "harmful": f"That is over {MARGIN:g} times the noise that any change of bits makes.",
    "unclear": f"The limit of {MARGIN:g} lies within that interval: more --tokens would narrow it.",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL.gguf")
    options.add_core(parser)
    add("--backend", default="rtl", metavar="FILE.py:FUNCTION", help="a function, in place of the RTL")
    add("--text", type=Path, default=SAMPLE, metavar="FILE", help="default: about 1,100 tokens of English")
    add("--tokens", type=options.within(1), default=512, metavar="N", help="the most to read (default: 512)")
    add("--context", type=options.within(8), default=128, metavar="N", help="of each chunk (default: 128)")
    add("--plot", type=Path, metavar="FILE.png", help="draw the result too, as PNG, SVG or PDF")
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    if args.plot:
        _PLOT.check(args.plot)
    text = read_text(args.text)
    with ExitStack() as stack:
        subject: Device | Arithmetic
        if args.backend.strip().lower() == "rtl":
            subject = stack.enter_context(Device(args.config, usable_cores(), rtl=args.rtl))
        else:
            options.refuse_unused(args, f"with --backend {args.backend}", "--config", "--rtl")
            subject = Arithmetic(args.backend)
        study = measure(args.model, subject, text, args.tokens, args.context, args.rtl)
    if args.json:  # JSON has no NaN or Inf.
        print_json(json.loads(json.dumps(asdict(study)), parse_constant=lambda _: None))
    else:
        _summarise(study)
    if args.plot:
        from q8mm.accuracy.plot import draw  # Slow to import.

        _PLOT.save(draw(study), args.plot)
    return 0


def _summarise(study: Study) -> None:
    print(f"{study.subject} computed {study.share_of_macs:.1%} of the matmuls' MACs in {study.model}.")
    print(f"Of {study.tokens:,} tokens, {study.scored_tokens:,} were scored. ± is one standard error.\n")
    columns: tuple[str, ...] = "Layer", "Formats", "Error", "Worst row", "ggml's error"
    rows = [
        (
            each.kind,
            " ".join(each.formats),
            f"{each.error:.1e}",
            f"{each.worst:.1e}",
            f"{each.ggml_error:.1e}",
        )
        for each in study.layers
    ]
    print_table(
        columns, rows, title="RMS error of one matmul, as a share of the exact sum", right=columns[2:]
    )
    columns = "Arithmetic", "Perplexity", "Change, %", "KL divergence", "Same top token, %"
    rows = [("ggml", f"{study.ggml_perplexity:.2f}", "", "", "")]
    for name, scores in (
        (f"control: {study.control}", study.control_scores),
        (study.subject, study.subject_scores),
    ):
        change, same = scores.perplexity_change.scaled(100), scores.same_top_token.scaled(100)
        rows += [
            (name, f"{scores.perplexity:.2f}", f"{change:+.1f}", f"{scores.kl_divergence:.5f}", f"{same:.1f}")
        ]
    print()
    print_table(columns, rows, title="The model's predictions, against ggml's", right=columns[1:])
    verdict = study.verdict
    print(
        f"\n{verdict.word.upper()}: the KL divergence is {verdict.ratio:.2f} times the control's "
        f"({verdict.low:.2f} to {verdict.high:.2f}, at two standard errors).\n{_MEANINGS[verdict.word]}"
    )
