"""Turning expressions into steps: as few jobs as the core's order of stages and its features allow."""

from collections.abc import Callable, Collection, Container, Iterator, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from math import prod
from typing import Any

import numpy as np

from q8mm.device.expression import Expression, Stage
from q8mm.device.job import Job, Output
from q8mm.formats import FORMATS, Format, QTensor, quantize
from q8mm.formats.blocks import Floats
from q8mm.formats.operands import Weights
from q8mm.formats.sparse import SparseTensor
from q8mm.simulator.config import MODES

Node = Expression[Any]
Values = dict["Step", Output]
"""The output of each step so far."""

_Q8_0 = FORMATS["q8_0"]
_QUANTIZE = Stage("quantize")
_Group = tuple[bool, list[Stage]]  # Whether the core runs a job, and its stages.


@dataclass(frozen=True, eq=False, repr=False)
class JobStep:
    """A job whose operands may be the outputs of earlier steps."""

    item: int
    """The first of the plan's expressions that needs it."""
    on_core: bool
    w: Weights
    x: "QTensor | Step"
    operands: "dict[str, Floats | Step | None]"
    """By the feature that takes each."""

    @property
    def inputs(self) -> list["Step"]:
        return [operand for operand in (self.x, *self.operands.values()) if isinstance(operand, Step)]

    def job(self, values: Values) -> Job:
        """The outputs of its inputs must exist, but need not be computed yet."""
        given = {name: values[it] if isinstance(it, Step) else it for name, it in self.operands.items()}
        return Job(
            self.w,
            QTensor(self.w.spec.activation, values[self.x]) if isinstance(self.x, Step) else self.x,
            sums=given.get("sums"),
            addend=given.get("add"),
            relu="relu" in given,
            table=given.get("lookup"),
            quantize="quantize" in given,
        )

    def on_host(self, values: Values) -> Output:
        return self.job(values).run_on_cpu()


@dataclass(frozen=True, eq=False, repr=False)
class QuantizeStep:
    """Activations in a format that the core cannot make."""

    source: "Step"
    spec: Format
    on_core = False

    @property
    def inputs(self) -> list["Step"]:
        return [self.source]

    def on_host(self, values: Values) -> Output:
        return quantize(values[self.source], self.spec).data


Step = JobStep | QuantizeStep


class Plan:
    """The steps of some expressions, each after its inputs. The core runs those that use only `features`."""

    def __init__(self, expressions: Sequence[Node], features: Collection[str]) -> None:
        self.steps: list[Step] = []
        self._expressions, self._features = expressions, features
        self._made: dict[tuple[Node, str | None], Step] = {}  # A node's result in a format, or as floats.
        items: dict[Node, int] = {}
        for item, expression in enumerate(expressions):
            items |= dict.fromkeys(in_order(expression, items), item)
        self.nodes = list(items)
        # The formats in which each node's result is read.
        wanted: dict[Node, dict[str | None, None]] = {node: {} for node in items}
        for node, format in (*map(_as_result, expressions), *(read for it in items for read in _reads(it))):
            wanted[node][format] = None
        for node, item in items.items():
            self._add(node, item, wanted[node])
        self.results = [self._made[_as_result(expression)] for expression in expressions]

    @property
    def macs(self) -> int:
        return sum(prod(node.sizes) for node in self.nodes)

    def outputs(self, values: Values) -> list[Floats | QTensor]:
        """The value of each expression, once all steps have run."""

        def shaped(expression: Node, rows: Output) -> Floats | QTensor:
            if expression.is_quantized:
                return QTensor(_Q8_0, rows.reshape(*expression.shape[:-1], rows.shape[1]))
            return rows.reshape(expression.shape)

        return [shaped(it, values[step]) for it, step in zip(self._expressions, self.results, strict=True)]

    def _add(self, node: Node, item: int, formats: Collection[str | None]) -> None:
        """A result that is an `x` is quantised once, and by its own job if nothing wants the floats."""

        def floats(operand: Floats | Node | None) -> Floats | Step | None:
            return self._made[operand, None] if isinstance(operand, Expression) else operand

        stages, features = node.stages, self._features
        if node.is_quantized or _Q8_0.name not in formats:
            groups = list(_groups(stages, features))
        elif len(formats) == 1:
            groups = list(_groups((*stages, _QUANTIZE), features))
        else:
            groups = [*_groups(stages, features), (_can_follow(_QUANTIZE, features), [_QUANTIZE])]

        w, sums = node.w, floats(node.sums)
        x = self._made[node.x, w.spec.activation.name] if isinstance(node.x, Expression) else node.x
        for number, (on_core, group) in enumerate(groups):
            if number == 1:  # Further stages are jobs with K = 0, which start from the results so far.
                n, m = len(w), node.sizes[0]
                w, x = (QTensor(_Q8_0, np.empty((rows, 0), np.uint8)) for rows in (n, m))
            operands = {"sums": sums} | {stage.feature: floats(stage.operand) for stage in group}
            sums = JobStep(item, on_core, w, x, operands)
            self._append(node, _Q8_0.name if "quantize" in operands else None, sums)
        for format in formats:
            if format not in (None, _Q8_0.name):
                self._append(node, format, QuantizeStep(self._made[node, None], FORMATS[format]))

    def _append(self, node: Node, format: str | None, step: Step) -> None:
        self._made[node, format] = step
        self.steps.append(step)


def in_order(expression: Node, known: Container[Node] = ()) -> list[Node]:
    """The expression's matmuls, each once and after those that it needs, without those that are `known`."""
    needs, unseen = {}, [] if expression in known else [expression]
    while unseen:
        node = unseen.pop()
        if node not in needs:
            needs[node] = [need for need in node.inputs() if need not in known]
            unseen += needs[node]
    return list(needs if len(needs) == 1 else TopologicalSorter(needs).static_order())


def needed_features(w: Weights, sums: object) -> list[str]:
    """What the matmul itself needs. A stage that the core lacks runs on the host, but these cannot."""
    return ["sparse"] * isinstance(w, SparseTensor) + ["sums"] * (sums is not None)


def only_job(expression: Node) -> Job:
    """The job that a whole expression is, on a core with every feature."""
    match Plan([expression], MODES).steps:
        case [JobStep() as step]:
            return step.job({})
    raise ValueError("only an expression that is a single job can be saved")


def on_cpu(expression: Node, run: Callable[[Job], Output] = Job.run_on_cpu) -> Floats | QTensor:
    """The expression's value by the CPU path, or by another way to run its jobs."""
    plan, values = Plan([expression], MODES), Values()
    for step in plan.steps:
        values[step] = run(step.job(values)) if isinstance(step, JobStep) else step.on_host(values)
    return plan.outputs(values)[0]


def _as_result(node: Node) -> tuple[Node, str | None]:
    return node, _Q8_0.name if node.is_quantized else None


def _reads(node: Node) -> Iterator[tuple[Node, str | None]]:
    """Each expression that a node reads, with the format that it needs, or None for floats."""
    if isinstance(node.x, Expression):
        yield node.x, node.w.spec.activation.name
    for operand in (node.sums, *(stage.operand for stage in node.stages)):
        if isinstance(operand, Expression):
            yield operand, None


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
