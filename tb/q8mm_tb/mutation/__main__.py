"""Plant faults in the core, and fail unless the regression catches each one that is not shown equivalent."""

import argparse
import json
import sys
import tomllib
from collections import Counter
from pathlib import Path

from q8mm.commands.main import exit_status
from q8mm.commands.output import print_table
from q8mm.simulator.sources import read_sources
from q8mm.tools.outputs import OutputKind, marked
from q8mm.tools.process import usable_cores
from q8mm_tb.mutation.equivalence import is_equivalent
from q8mm_tb.mutation.hunt import hunt
from q8mm_tb.mutation.schemata import plant, sample
from q8mm_tb.mutation.sites import Mutant, find_mutants
from q8mm_tb.regression import Shard

_RESULTS = Path("build", "mutate", "mutants.json")
_PROVED = "Yosys proves that the ports of its module stay the same."
_VERDICTS = OutputKind("a list of mutants", marked(b"{", b'"verdict"'))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m q8mm_tb.mutation", description=__doc__)
    parser.add_argument("equivalents", type=Path, help="a TOML file of mutants that change nothing, and why")
    parser.add_argument("--count", type=int, default=120, help="how many mutants to draw")
    parser.add_argument("--seed", type=int, default=4242, help="of the draw")
    parser.add_argument("--only", default="", metavar="TEXT", help="run those drawn whose name holds this")
    parser.add_argument("--again", action="store_true", help="run only those that the last run did not kill")
    parser.add_argument("--doubt", action="store_true", help="also run those listed as equivalent")
    parser.add_argument("--shard", type=Shard.parse, default=Shard(), metavar="I/N", help="run one part of N")
    parser.add_argument("--workers", type=int, default=usable_cores())
    args = parser.parse_args()
    return exit_status(parser.prog, lambda: _run(args))


def _run(args: argparse.Namespace) -> int:
    equivalents = tomllib.loads(args.equivalents.read_text())
    _VERDICTS.check(_RESULTS)
    sources = read_sources()
    possible = find_mutants(sources)
    drawn = sample(possible, args.count, args.seed)
    chosen = dict(args.shard.of([pair for pair in enumerate(drawn, 1) if args.only in pair[1].key]))
    if not chosen:
        raise ValueError("no mutant is chosen")

    earlier = json.loads(_RESULTS.read_text()) if args.again else {}
    dead = {key: each["why"] for key, each in earlier.items() if each["verdict"] == "killed"}
    killers = {number: dead[mutant.key] for number, mutant in chosen.items() if mutant.key in dead}
    alive = {
        number: mutant
        for number, mutant in chosen.items()
        if number not in killers and (args.doubt or mutant.key not in equivalents)
    }
    killers |= hunt(sources, plant(sources, drawn), alive, _RESULTS.parent, args.workers)
    survivors = [mutant for number, mutant in alive.items() if number not in killers]
    reasons = equivalents | {m.key: _PROVED for m in survivors if is_equivalent(sources, m)}
    verdicts = {m.key: _verdict(m, killers.get(n), reasons.get(m.key)) for n, m in chosen.items()}

    rows = [(each["verdict"], key, each["why"]) for key, each in verdicts.items()]
    if notable := [row for row in rows if row[0] != "killed"]:
        print_table(("verdict", "mutant", "why"), sorted(notable))
    tally = Counter(row[0] for row in rows)
    print(
        f"{len(rows)} of {len(possible)} possible mutants of RTL {sources.hash}: "
        f"{', '.join(f'{count} {verdict}' for verdict, count in tally.most_common())}. See {_RESULTS}"
    )
    killed = len(rows) - tally["equivalent"] - tally["survived"]
    print(f"Killed: {killed} of all {len(rows)}, and of {len(rows) - tally['equivalent']} non-equivalent")
    for key in sorted(equivalents.keys() - {mutant.key for mutant in possible}):
        print(f"{args.equivalents} lists a mutant that no longer exists: {key}", file=sys.stderr)
    _VERDICTS.write(_RESULTS, json.dumps(verdicts, indent=2, sort_keys=True))
    return int(not tally.keys() <= {"killed", "equivalent"})


def _verdict(mutant: Mutant, killer: str | None, reason: str | None) -> dict[str, str]:
    if killer:
        return {"verdict": "killed, though listed as equivalent" if reason else "killed", "why": killer}
    return {"verdict": "equivalent" if reason else "survived", "why": reason or f"line {mutant.line}"}


if __name__ == "__main__":
    sys.exit(main())
