"""Grouping a plan's jobs into submissions, each of which one core runs from start to end.

Only shapes and the configuration decide, so cycles never depend on how many workers share the submissions.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from math import prod

from q8mm.device.chain import Plan, Step, Values
from q8mm.device.descriptor import array_steps
from q8mm.device.driver import Counters, Entry, OnProgress
from q8mm.device.job import Job, Output, cut
from q8mm.device.unit import Core
from q8mm.simulator.config import Config

# Starting and ending a queue costs a few round trips to memory. A submission lasts for this many, so that
# they are a small share of it, and yet long work is shared among workers.
_ROUND_TRIPS = 1024
_LEAST_ROUND_TRIP = 128


@dataclass(frozen=True)
class Part:
    """A job, as the rows and columns that it computes of a step's output."""

    step: Step
    whole: Job
    where: tuple[slice, slice]
    out: Output
    after: int = 0

    @property
    def shape(self) -> tuple[int, int, int]:
        m, n = (span.stop - span.start for span in self.where)
        return m, n, self.whole.shape[2]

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
        return sum(prod(part.shape) for part in self.parts)

    def run(self, core: Core, on_progress: OnProgress) -> Counters:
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
        number[step] = max(
            (number[need] + (step.on_core and not need.on_core) for need in step.inputs), default=0
        )
        (on_core if step.on_core else on_host)[number[step]].append(step)
    for_host = set[Step](plan.results)
    for step in plan.steps:
        for_host.update(need for need in step.inputs if not step.on_core or number[need] != number[step])
    for index in sorted(on_core.keys() | on_host.keys()):
        if on_core[index]:
            bundles = [bundle for chain in _chains(on_core[index]) for bundle in _bundles(chain, values)]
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


def _bundles(chain: Sequence[Step], values: Values) -> list[list[Part]]:
    """Parts that must meet in one core's memory: all those of a chain, but none of a lone matmul."""
    parts = []
    for step in chain:
        job = step.job(values)
        y = values[step] = job.new_output()
        parts += [Part(step, job, where, job.output_part(y, *where)) for where in cut(*job.shape)]
    return [parts] if chain[1:] else [[part] for part in parts]


def _packed(bundles: Sequence[list[Part]], config: Config) -> list[list[Part]]:
    """Runs of bundles that take about equally long."""

    def cycles(part: Part) -> int:
        w = part.whole.w
        beats = 0 if config.is_unit else w.nbytes * part.shape[1] // max(len(w), 1) // config.bus_bytes
        return 1 + max(array_steps(config, *part.shape), beats)

    costs = [sum(map(cycles, bundle)) for bundle in bundles]
    total, before = sum(costs), 0
    count = total // (_ROUND_TRIPS * max(config.read_latency + config.write_latency, _LEAST_ROUND_TRIP))
    runs: dict[int, list[Part]] = defaultdict(list)
    for bundle, cost in zip(bundles, costs, strict=True):
        runs[(before + cost // 2) * count // total] += bundle
        before += cost
    return list(runs.values())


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
