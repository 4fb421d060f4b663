"""Turning an expression into jobs: as few as the core's order of stages and its features allow."""

from collections.abc import Callable, Collection, Iterator, Sequence
from graphlib import TopologicalSorter
from math import prod
from typing import Any

import numpy as np

from q8mm.device.expression import Expression, Stage
from q8mm.device.job import Job, Output
from q8mm.formats import FORMATS, QTensor, quantize
from q8mm.formats.blocks import Floats
from q8mm.formats.sparse import SparseTensor
from q8mm.simulator.config import MODES

Execute = Callable[[Job, bool], Output]
"""Runs a job. The flag says that only other jobs of the core will read its output."""

_Q8_0 = FORMATS["q8_0"]
_QUANTIZE = Stage("quantize")
_Group = tuple[bool, list[Stage]]  # Whether the core runs a job, and its stages.


def in_order(expression: Expression[Any]) -> list[Expression[Any]]:
    """The expression's matmuls, each once and after those that it needs."""
    needs, unseen = {}, [expression]
    while unseen:
        node = unseen.pop()
        if node not in needs:
            needs[node] = list(node.inputs())
            unseen += needs[node]
    return list(TopologicalSorter(needs).static_order())


def needed_features(node: Expression[Any]) -> list[str]:
    """What the matmul itself needs. A stage that the core lacks runs on the host, but these cannot."""
    return ["sparse"] * isinstance(node.w, SparseTensor) + ["sums"] * (node.sums is not None)


def macs(expression: Expression[Any]) -> int:
    return sum(prod(node.sizes) for node in in_order(expression))


def only_job(expression: Expression[Any]) -> Job:
    """The job that a whole expression is, on a core with every feature."""
    if not is_one_job(expression, MODES):
        raise ValueError("only an expression that is a single job can be saved")
    jobs = []

    def note(job: Job, _: bool) -> Output:
        jobs.append(job)
        return job.new_output()

    evaluate(expression, MODES, note)
    return jobs[0]


def is_one_job(expression: Expression[Any], features: Collection[str]) -> bool:
    return not any(expression.inputs()) and len(list(_groups(expression.stages, features))) == 1


def evaluate(expression: Expression[Any], features: Collection[str], execute: Execute) -> Floats | QTensor:
    """The expression's value, from jobs that use only these features, and the CPU path for the rest."""
    plan = _plan(expression, features)
    all_on_core = all(on_core for groups in plan.values() for on_core, _ in groups) and all(
        _takes_q8_0(node) for node in plan if isinstance(node.x, Expression)
    )
    floats: dict[Expression[Any], Output] = {}
    blocks: dict[Expression[Any], Output] = {}

    def value(operand: Floats | Expression[Any] | None) -> Output | None:
        return floats[operand] if isinstance(operand, Expression) else operand

    for node, groups in plan.items():
        w, x, y = node.w, node.x, value(node.sums)
        if isinstance(x, Expression):
            x = QTensor(_Q8_0, blocks[x]) if _takes_q8_0(node) else quantize(floats[x], w.spec.activation)
        for number, (on_core, stages) in enumerate(groups, 1):
            operands = {stage.feature: value(stage.operand) for stage in stages}
            job = Job(
                w,
                x,
                sums=y,
                addend=operands.get("add"),
                relu="relu" in operands,
                table=operands.get("lookup"),
                quantize="quantize" in operands,
            )
            last = node is expression and number == len(groups)
            y = execute(job, all_on_core and not last) if on_core else job.run_on_cpu()
            (blocks if job.quantize else floats)[node] = y
            # Further stages are a job with K = 0, which starts from these results and adds nothing to them.
            w, x = (QTensor(_Q8_0, np.empty((rows, 0), np.uint8)) for rows in (len(w), len(x)))
    if expression.is_quantized:
        rows = blocks[expression]
        return QTensor(_Q8_0, rows.reshape(*expression.shape[:-1], rows.shape[1]))
    return floats[expression].reshape(expression.shape)


def _takes_q8_0(node: Expression[Any]) -> bool:
    return node.w.spec.activation.name == _Q8_0.name


def _plan(expression: Expression[Any], features: Collection[str]) -> dict[Expression[Any], list[_Group]]:
    """The jobs of each matmul, in order. One that is the `x` of others also quantises for them, once."""
    nodes = in_order(expression)
    as_blocks = {node.x for node in nodes if _takes_q8_0(node)}
    as_floats = {
        operand
        for node in nodes
        for operand in (node.sums, None if _takes_q8_0(node) else node.x, *(s.operand for s in node.stages))
        if isinstance(operand, Expression)
    }

    def groups(node: Expression[Any]) -> list[_Group]:
        if node.is_quantized or node not in as_blocks:
            return list(_groups(node.stages, features))
        if node not in as_floats:
            return list(_groups((*node.stages, _QUANTIZE), features))
        return [*_groups(node.stages, features), (_can_follow(_QUANTIZE, features), [_QUANTIZE])]

    return {node: groups(node) for node in nodes}


def _can_follow(stage: Stage, features: Collection[str]) -> bool:
    """Whether the core can run this stage on results that are already in memory."""
    return stage.feature in features and "sums" in features


def _groups(stages: Sequence[Stage], features: Collection[str]) -> Iterator[_Group]:
    """The first job is the matmul."""
    on_core, group = True, list[Stage]()
    for stage in stages:
        follows = not group or MODES.index(stage.feature) > MODES.index(group[-1].feature)
        if not follows or (on_core and stage.feature not in features):
            yield on_core, group
            on_core, group = _can_follow(stage, features), []
        group.append(stage)
    yield on_core, group
