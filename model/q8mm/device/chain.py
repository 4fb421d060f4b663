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
from q8mm.simulator.config import FEATURES

Execute = Callable[[Job, bool], Output]
"""Runs a job. The flag says that only other jobs of the core will read its output."""

_Q8_0 = FORMATS["q8_0"]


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
    if not is_one_job(expression, FEATURES):
        raise ValueError("only an expression that is a single job can be saved")
    jobs = []

    def note(job: Job, _: bool) -> Output:
        jobs.append(job)
        return job.new_output()

    evaluate(expression, FEATURES, note)
    return jobs[0]


def is_one_job(expression: Expression[Any], features: Collection[str]) -> bool:
    return not any(expression.inputs()) and len(list(_groups(expression.stages, features))) == 1


def evaluate(expression: Expression[Any], features: Collection[str], execute: Execute) -> Floats | QTensor:
    """The expression's value, from jobs that use only these features, and the golden model for the rest."""
    nodes = in_order(expression)
    groups = {node: list(_groups(node.stages, features)) for node in nodes}
    all_on_core = all(on_core for node in nodes for on_core, _ in groups[node]) and all(
        node.x.is_quantized for node in nodes if isinstance(node.x, Expression)
    )
    values: dict[Expression[Any], Output] = {}

    def value(operand: Floats | Expression[Any] | None) -> Output | None:
        return values[operand] if isinstance(operand, Expression) else operand

    for node in nodes:
        w, x, y = node.w, node.x, value(node.sums)
        if isinstance(x, Expression):
            x = QTensor(_Q8_0, values[x]) if x.is_quantized else quantize(values[x], w.spec.activation)
        for on_core, stages in groups[node]:
            operands = {stage.feature: value(stage.operand) for stage in stages}
            job = Job(
                w,
                x,
                y,
                operands.get("add"),
                "relu" in operands,
                operands.get("lookup"),
                "quantize" in operands,
            )
            last = node is expression and stages is groups[node][-1][1]
            y = values[node] = execute(job, all_on_core and not last) if on_core else job.expected()
            # Further stages are a job with K = 0, which starts from these results and adds nothing to them.
            w, x = (QTensor(_Q8_0, np.empty((rows, 0), np.uint8)) for rows in (len(w), len(x)))
    y = values[expression]
    if expression.is_quantized:
        return QTensor(_Q8_0, y.reshape(*expression.shape[:-1], y.shape[1]))
    return y.reshape(expression.shape)


def _groups(stages: Sequence[Stage], features: Collection[str]) -> Iterator[tuple[bool, list[Stage]]]:
    """The stages of each job, and whether the core runs it. The first job is the matmul."""
    on_core, group = True, list[Stage]()
    for stage in stages:
        follows = not group or FEATURES.index(stage.feature) > FEATURES.index(group[-1].feature)
        if not follows or (on_core and stage.feature not in features):
            yield on_core, group
            on_core, group = stage.feature in features and "sums" in features, []
        group.append(stage)
    yield on_core, group
