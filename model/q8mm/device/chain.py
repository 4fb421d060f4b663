"""Turning expressions into steps: as few jobs as the core's order of stages and its features allow."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import TopologicalSorter
from itertools import zip_longest
from math import prod
from typing import Any

from q8mm.device.expression import Expression, Stage
from q8mm.device.job import OUTPUT_FORMATS, Job, Output, features_of, no_operands
from q8mm.formats import FORMATS, QTensor
from q8mm.formats.blocks import Floats
from q8mm.formats.operands import Weights
from q8mm.formats.sparse import SparseTensor
from q8mm.simulator.config import Config

Node = Expression[Any]
Values = dict["Step", Output]
"""The output of each step so far."""

# A job has at most one stage of each rank, and applies them in this order.
_RANKS = {"add": 0, "scale": 0, "relu": 1, "lookup": 2, "exp": 2, "mul": 3, "quantize": 4, "reduce": 4}
_BETWEEN = ("relu", "lookup", "exp", "mul")  # what can follow a scale, but not a mul
_JOB_FIELDS = {"add": "addend", "scale": "scale", "lookup": "table", "mul": "factor"}
_COMPLETE = Config()


@dataclass(frozen=True, eq=False, repr=False)
class Step:
    """A job whose operands may be the outputs of earlier steps."""

    item: int
    """The first of the plan's expressions that needs it."""
    on_core: bool
    fields: dict[str, Any]
    """Those of the `Job`."""

    @cached_property
    def inputs(self) -> list["Step"]:
        return [value for value in self.fields.values() if isinstance(value, Step)]

    def job(self, values: Values) -> Job:
        """The outputs of its inputs must exist, but need not be computed yet."""
        given: dict[str, Any] = {
            name: values[it] if isinstance(it, Step) else it for name, it in self.fields.items()
        }
        if isinstance(self.fields["x"], Step):
            given["x"] = QTensor(given["w"].spec.activation, given["x"])
        return Job(**given)

    def on_host(self, values: Values) -> Output:
        return self.job(values).run_on_cpu()


@dataclass
class _Group:
    """The stages of one job."""

    on_core: bool
    stream: bool
    stages: list[Stage]


class Plan:
    """The steps of some expressions, each after its inputs. The host runs those that the core cannot."""

    divisible = True
    """Whether its jobs may be cut, and spread over several starts."""

    def __init__(self, expressions: Sequence[Node], config: Config = _COMPLETE) -> None:
        self.steps: list[Step] = []
        self._expressions, self._config = expressions, config
        self._made: dict[tuple[Node, str | None], Step] = {}  # A node's result in a format, or as floats.
        self._own = own = own_work(expressions)
        items: dict[Node, int] = {}
        for item, expression in enumerate(expressions):
            items |= dict.fromkeys(_in_order(expression, own, items), item)
        self.nodes = list(own.values())
        # The formats in which each node's result is read.
        wanted: dict[Node, dict[str | None, None]] = {node: {} for node in items}
        reads = (read for node in items for read in _reads(own[node]))
        for node, format in (*map(_as_result, expressions), *reads):
            wanted[node][format] = None
        for node, item in items.items():
            self._add(node, item, list(wanted[node]))
        self.results = [self._made[_as_result(expression)] for expression in expressions]

    @property
    def macs(self) -> int:
        return sum(prod(node.sizes) for node in self.nodes)

    def outputs(self, values: Values) -> list[Floats | QTensor]:
        """The value of each expression, once all steps have run."""

        def shaped(expression: Node, rows: Output) -> Floats | QTensor:
            if expression.format:
                return QTensor(
                    FORMATS[expression.format], rows.reshape(*expression.shape[:-1], rows.shape[1])
                )
            return rows.reshape(expression.shape)

        return [shaped(it, values[step]) for it, step in zip(self._expressions, self.results, strict=True)]

    def _add(self, whole: Node, item: int, formats: Sequence[str | None]) -> None:
        """A result that is an `x` is quantised once for each format, by its own job if it can be."""
        node = self._own[whole]
        stages, sums = node.stages, self._floats(node.sums)
        quantizers = [Stage("quantize", kind=format) for format in formats if format and not node.format]
        if quantizers and len(formats) == 1:
            stages.append(quantizers.pop())
        if node.w is not None or stages or None in formats:
            x = self._made[node.x, _x_format(node)] if isinstance(node.x, Expression) else node.x
            matmul = {} if node.w is None else {"w": node.w, "x": x}
            sums = self._add_jobs(item, node.sizes[:2], matmul, sums, stages)
            self._made[whole, stages[-1].kind if stages and stages[-1].name == "quantize" else None] = sums
        for stage in quantizers:
            self._made[whole, stage.kind] = self._add_jobs(
                item, (node.sizes[0], node.shape[-1]), {}, sums, [stage]
            )

    def _add_jobs(
        self, item: int, sizes: tuple[int, int], matmul: dict[str, Any], sums: Any, stages: Sequence[Stage]
    ) -> Step:
        """The matmul if there is one, and jobs with a K of 0 for the stages that it cannot take."""
        for group in self._groups(stages, bool(matmul)):
            fields = matmul or dict(zip("wx", no_operands(*sizes), strict=True))
            fields |= {"sums": sums, "stream": group.stream}
            for stage in group.stages:
                fields |= self._fields(stage)
            matmul, sums = {}, Step(item, group.on_core, fields)
            self.steps.append(sums)
        return self.steps[-1]

    def _floats(self, operand: Floats | Node | None) -> Floats | Step | None:
        return self._made[operand, None] if isinstance(operand, Expression) else operand

    def _fields(self, stage: Stage) -> dict[str, Any]:
        if stage.name == "reduce":
            return {"reduce": stage.kind, "epsilon": stage.epsilon}
        if stage.name == "quantize":
            return {"quantize": True, "y_format": stage.kind}
        if stage.operand is None:
            return {stage.name: True}
        return {_JOB_FIELDS[stage.name]: self._floats(stage.operand)}

    def _groups(self, stages: Sequence[Stage], matmul: bool) -> list[_Group]:
        groups = [_Group(on_core=True, stream=False, stages=[])] if matmul else []
        for stage, following in zip_longest(stages, stages[1:]):
            if not (groups and self._joins(groups[-1], stage)):
                groups.append(self._new_group(stage))
            group = groups[-1]
            # A product that comes first can take the place of the addend, and leave room for more.
            if stage.name == "mul" and not group.stages and following and following.name in _BETWEEN:
                early = replace(stage, name="scale")
                stage = early if self._joins(group, early) else stage
            group.stages.append(stage)
        return groups or [self._new_group(None)]

    def _new_group(self, first: Stage | None) -> _Group:
        """Without `floats`, a core can still pass floats through its array, as sums."""
        features = self._config.features
        group = _Group(on_core=True, stream="floats" in features, stages=[])
        if (group.stream or "sums" in features) and (first is None or self._joins(group, first)):
            return group
        return _Group(on_core=False, stream=True, stages=[])

    def _joins(self, group: _Group, stage: Stage) -> bool:
        if group.stages and _RANKS[stage.name] <= _RANKS[group.stages[-1].name]:
            return False
        if not group.on_core:
            return True
        if (stage.name == "reduce" or stage.kind == "q8_K") and not group.stream:
            return False
        mode = [stage.name] + ["addend_column"] * (stage.kind == "column")
        if stage.kind in OUTPUT_FORMATS[1:]:
            if all(FORMATS[name].activation.name != stage.kind for name in self._config.formats):
                return False
            mode.append("y_format")
        return set(features_of(mode)).issubset(self._config.features)


def own_work(expressions: Sequence[Node]) -> dict[Node, Node]:
    """These and all that they read, each with the part of it that none of the others computes."""
    read, seen, unseen = dict.fromkeys(expressions), set[Node](), list(expressions)
    while unseen:
        if (node := unseen.pop()) not in seen:
            seen.add(node)
            operands = (node.last.operand,) if node.last else (node.x, node.sums)
            read |= dict.fromkeys(it for it in operands if isinstance(it, Expression))
            unseen += (it for it in (*operands, node.shorter) if isinstance(it, Expression))
    return {node: node.rest(read) for node in read}


def _in_order(expression: Node, own: Mapping[Node, Node], known: Container[Node]) -> list[Node]:
    """The expression's nodes, each once and after those that it needs, without those that are `known`."""
    needs, unseen = {}, [] if expression in known else [expression]
    while unseen:
        node = unseen.pop()
        if node not in needs:
            needs[node] = [need for need in own[node].inputs() if need not in known]
            unseen += needs[node]
    return list(needs if len(needs) == 1 else TopologicalSorter(needs).static_order())


def needed_features(w: Weights | None, sums: object) -> list[str]:
    """What the matmul itself needs. A stage that the core lacks runs on the host, but these cannot."""
    return ["sparse"] * isinstance(w, SparseTensor) + ["sums"] * (w is not None and sums is not None)


def only_job(expression: Node) -> Job:
    """The job that a whole expression is, on a core with every feature."""
    match Plan([expression]).steps:
        case [step]:
            return step.job({})
    raise ValueError("only an expression that is a single job can be saved")


def on_cpu(expression: Node, run: Callable[[Job], Output] = Job.run_on_cpu) -> Floats | QTensor:
    """The expression's value by the CPU path, or by another way to run its jobs."""
    plan, values = Plan([expression]), Values()
    for step in plan.steps:
        values[step] = run(step.job(values))
    return plan.outputs(values)[0]


def _as_result(node: Node) -> tuple[Node, str | None]:
    return node, node.format


def _reads(node: Node) -> Iterator[tuple[Node, str | None]]:
    """Each expression that a node reads, with the format that it needs, or None for floats."""
    if isinstance(node.x, Expression):
        yield node.x, _x_format(node)
    for operand in (node.sums, *(stage.operand for stage in node.stages)):
        if isinstance(operand, Expression):
            yield operand, None


def _x_format(node: Node) -> str | None:
    return None if node.w is None else node.w.spec.activation.name
