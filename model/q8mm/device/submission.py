"""Grouping a plan's jobs into submissions, each of which one core runs from start to end."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial

from q8mm.device.chain import Plan, Step, Values
from q8mm.device.cut import Piece, Work, cut, runs
from q8mm.device.driver import Counters, Entry, OnProgress
from q8mm.device.job import Job, Output
from q8mm.device.unit import AnyDriver
from q8mm.simulator.config import Config


@dataclass(frozen=True)
class Part:
    """A job, as the rows and columns that it computes of a step's output."""

    step: Step
    whole: Job
    work: Work
    core: int
    where: tuple[slice, slice]
    out: Output
    after: int = 0

    def job(self) -> Job:
        """Made only when it is needed, since a part of sparse weights is a copy."""
        return self.whole.part(*self.where)


@dataclass(frozen=True)
class Submission:
    parts: list[Part]
    shared: list[tuple[Output, bool]]
    """The outputs that its own jobs read, and for each whether nothing else does."""

    @property
    def macs(self) -> int:
        return sum(part.work.macs for part in self.parts)

    def run(self, core: AnyDriver, on_progress: OnProgress) -> Counters:
        with ExitStack() as kept:
            for output, scratch in self.shared:
                core.memory.keep(output, writable=True, scratch=scratch)
                kept.callback(core.memory.release, output)
            return core.execute_many([Entry(it.job(), it.out, it.after) for it in self.parts], on_progress)


def rounds(plan: Plan, config: Config, values: Values) -> Iterator[list[Submission]]:
    """Submissions that need nothing of each other. Run them before asking for the next round.

    The host's steps run in between. In the end `values` has the output of every step.
    """
    number: dict[Step, int] = {}
    on_core, on_host = defaultdict[int, list[Step]](list), defaultdict[int, list[Step]](list)
    for step in plan.steps:
        # Of several cores, each needs what all the others have computed.
        number[step] = max(
            (
                number[need] + (step.on_core and (config.cores > 1 or not need.on_core))
                for need in step.inputs
            ),
            default=0,
        )
        (on_core if step.on_core else on_host)[number[step]].append(step)
    for_host = set[Step](plan.results)
    for step in plan.steps:
        for_host.update(need for need in step.inputs if not step.on_core or number[need] != number[step])
    for index in sorted(on_core.keys() | on_host.keys()):
        if on_core[index] and not plan.divisible:
            yield [_submission(_parts(on_core[index], values, lambda work: [work.whole]), values, for_host)]
        elif on_core[index]:
            bundles = [each for chain in _chains(on_core[index]) for each in _bundles(chain, config, values)]
            yield [_submission(parts, values, for_host) for parts in _packed(bundles, config)]
        values |= ((step, step.on_host(values)) for step in on_host[index])


def _chains(steps: Sequence[Step]) -> list[Sequence[Step]]:
    """The steps, split wherever no later one reads an earlier one."""
    index: dict[Step, int] = {step: at for at, step in enumerate(steps)}
    starts: list[int] = []
    for at, step in enumerate(steps):
        earliest = min((index.get(need, at) for need in step.inputs), default=at)
        starts.append(at)
        while starts[-1] > earliest:
            starts.pop()
    return [steps[start:end] for start, end in zip(starts, (*starts[1:], None), strict=True)]


def _bundles(chain: Sequence[Step], config: Config, values: Values) -> list[list[Part]]:
    """Parts that must meet in one core's memory: all those of a chain, but none of a lone matmul."""
    parts = _parts(chain, values, partial(cut, config))
    return [parts] if chain[1:] else [[part] for part in parts]


def _parts(steps: Sequence[Step], values: Values, pieces: Callable[[Work], Iterable[Piece]]) -> list[Part]:
    parts = []
    for step in steps:
        job = step.job(values)
        y = values[step] = job.new_output()
        work = Work.of(job)
        for core, rows, columns in pieces(work):
            out = job.output_part(y, rows, columns)
            parts.append(Part(step, job, work.part(rows, columns), core, (rows, columns), out))
    return parts


def _packed(bundles: Sequence[list[Part]], config: Config) -> Iterator[list[Part]]:
    for core in range(config.cores):
        own = [bundle for bundle in bundles if bundle[0].core == core]
        for run in runs(config, [[part.work for part in bundle] for bundle in own]):
            yield [part for index in run for part in own[index]]


def _submission(parts: Sequence[Part], values: Values, for_host: set[Step]) -> Submission:
    depth: dict[Step, int] = {}
    for part in parts:
        depth[part.step] = 1 + max((depth.get(need, 0) for need in part.step.inputs), default=0)
    ordered: list[Part] = []
    done_after: dict[Step, int] = {}
    shared: dict[Step, None] = {}
    # Level by level, so that other chains fill the time for which a job would wait.
    for part in sorted(parts, key=lambda part: depth[part.step]):
        needs = [need for need in part.step.inputs if need in depth]
        ordered.append(replace(part, after=max(done_after[need] for need in needs)) if needs else part)
        done_after[part.step] = len(ordered)
        shared |= dict.fromkeys(needs)
    return Submission(ordered, [(values[step], step not in for_host) for step in shared])
