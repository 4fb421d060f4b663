"""The best configurations for a model within a budget. The fields of these classes are the JSON's keys."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations

from q8mm.cluster import Cluster, open_device
from q8mm.explore import cycles
from q8mm.explore.search import Choices, Point, front, search
from q8mm.profile import projection
from q8mm.profile.llama import Node
from q8mm.profile.system import Energy, Host, System
from q8mm.profile.workload import Footprint, Workload
from q8mm.simulator.config import GEOMETRY, WEIGHT_FORMATS, Config, settings_in
from q8mm.simulator.sources import read_sources, users_list
from q8mm.synth import area
from q8mm.synth.boards import MOST_SHARE, Board, Resources
from q8mm.synth.synthesis import synthesize
from q8mm.synth.targets import TARGETS

GOALS = ("request", "prefill", "decode")
GENERATED = 128
"""The tokens that a request generates after its prompt."""

_WORTHWHILE = 1.02  # A larger core is on the front if it is this much faster.
_MOST_FORMATS = 4  # Of a model's formats, those with most MACs are searched.
_WITHOUT_BOARD = "memory=ddr4-2400"


@dataclass(frozen=True)
class Rates:
    """Projected tokens a second."""

    goal: float
    prefill: float
    decode: float | None


@dataclass(frozen=True)
class Candidate:
    config: str
    area: Resources
    """From the area model."""
    share: float
    """Of the budget, in the resource of which it takes most."""
    scarcest: str
    estimated: Rates
    """With cycles from a formula."""
    simulated: Rates | None = None
    """With cycles from the RTL, for a finalist."""


@dataclass(frozen=True)
class Exploration:
    model: str
    board: str | None
    target: str
    budget: dict[str, int]
    goal: str
    context: int
    batch: int
    footprint: Footprint
    memory_bytes: int | None
    """The board's."""
    host: Host
    energy: Energy
    judged: int
    front: list[Candidate]
    winner: Candidate
    profile: projection.CoreProfile | None
    """The winner's, if finalists were simulated."""
    synthesized: Resources | None
    assumptions: list[str]


def explore(
    workload: Workload,
    board: Board | None = None,
    budget: Mapping[str, int] | None = None,
    *,
    fixed: str = "",
    goal: str = "request",
    system: System | None = None,
    finalists: int = 3,
    synthesize_winner: bool = False,
    workers: int | None = None,
    cluster: "Cluster | None" = None,
) -> Exploration:
    """`budget` limits resources, in place of the board. `fixed` has the settings that are not searched."""
    system, target = system or System(), board.target if board else area.FITTED_TARGET
    limits = {name: int(MOST_SHARE * n) for name, n in vars(board.resources).items()} if board else {}
    limits |= budget or {}
    if not limits:
        raise ValueError("name a board, or state a budget")
    if goal not in ("request", *workload.phases):
        raise ValueError(f"the goal for {workload.name} is one of request, {', '.join(workload.phases)}")
    if users_list():
        raise ValueError("the area model is that of the shipped core, so unset Q8MM_RTL")
    ops = {name: Counter[Node]() for name in workload.phases}
    for name, nodes in workload.phases.items():
        for node, count in nodes.items():
            ops[name][Node(node.op, "", 0)] += count

    def rates(seconds: Mapping[str, float]) -> Rates:
        each = {name: workload.tokens(name) / seconds[name] for name in seconds}
        tokens = {"prefill": workload.use.prompt, "decode": GENERATED}
        each["request"] = sum(tokens[name] for name in seconds) / sum(tokens[n] / each[n] for n in seconds)
        return Rates(each[goal], each["prefill"], each.get("decode"))

    def estimated(config: Config) -> Rates:
        return rates(
            {name: projection.cost(config, ops[name], system, cycles.estimate).seconds for name in ops}
        )

    def shares(config: Config) -> dict[str, float]:
        needed = area.estimate(config, target)
        return {name: getattr(needed, name) / most for name, most in limits.items()}

    def judge(config: Config) -> Point | None:
        taken = tuple(sorted(shares(config).values(), reverse=True))
        return Point(config, taken, estimated(config).goal) if taken[0] <= 1 else None

    def candidate(config: Config) -> Candidate:
        scarcest, share = max(shares(config).items(), key=lambda item: item[1])
        return Candidate(config.name, area.estimate(config, target), share, scarcest, estimated(config))

    # Each set of formats has its own walk: a small core can be slower than the host that it relieves.
    bases, choices = _space(workload, board, fixed)
    walks = [search(base, choices, judge) for base in bases]
    points = [point for found, _ in walks for point in found]
    if not points:
        least = candidate(replace(bases[0], **{name: values[0] for name, values in choices.items()}))
        raise ValueError(
            f"no core fits: the least, {least.config}, takes {least.share:.0%} of the {least.scarcest}"
        )
    candidates = {point.config: candidate(point.config) for point in front(points, _WORTHWHILE)}
    best, profiles = list(candidates)[-1], {}
    for config in list(candidates)[::-1][:finalists]:
        with open_device(replace(config, cores=1), workers, cluster=cluster) as device:
            profiles[config] = projection.simulate(device, config, workload, system, {})
        found = rates({name: phase.seconds for name, phase in profiles[config].phases.items()})
        candidates[config] = replace(candidates[config], simulated=found)
        if found.goal >= (candidates[best].simulated or found).goal:
            best = config
    synthesized = None
    if synthesize_winner:
        one = synthesize(best, read_sources(), TARGETS[target]).area
        synthesized = Resources(*(getattr(one, name) * best.cores for name in area.RESOURCES))
    return Exploration(
        model=workload.name,
        board=board.title if board else None,
        target=target,
        budget=limits,
        goal=goal,
        context=workload.use.tokens,
        batch=workload.use.batch,
        footprint=workload.footprint,
        memory_bytes=board.memory_bytes if board else None,
        host=system.host,
        energy=system.energy,
        judged=sum(judged for _, judged in walks),
        front=list(candidates.values()),
        winner=candidates[best],
        profile=profiles.get(best),
        synthesized=synthesized,
        assumptions=_assumptions(workload, system, best, board, target, goal, bool(profiles)),
    )


def _space(workload: Workload, board: Board | None, fixed: str) -> tuple[list[Config], Choices]:
    """A configuration for each set of formats, and the settings to search in each."""
    macs: Counter[str] = Counter()
    for node, count in sum(workload.phases.values(), Counter[Node]()).items():
        if node.op.w_type != "q8_0" and not node.op.obstacle(WEIGHT_FORMATS):
            macs[node.op.w_type] += node.op.macs * count
    formats = [name for name, _ in macs.most_common(_MOST_FORMATS)]
    has_experts = any(node.op.has_experts for node in workload.phases["prefill"])
    sets = [("q8_0", *some) for count in range(len(formats) + 1) for some in combinations(formats, count)]
    choices = {name: _doublings(least, most) for name, (_, least, most) in GEOMETRY.items()}
    choices["cores"] = _doublings(1, board.channels if board else 1)
    stated = settings_in(board.settings if board else _WITHOUT_BOARD) | settings_in(fixed)
    features = ("queue",) if has_experts else ()
    bases = dict.fromkeys(Config(**{"formats": each, "features": features, **stated}) for each in sets)
    return list(bases), {name: values for name, values in choices.items() if name not in stated}


def _doublings(least: int, most: int) -> list[int]:
    return [least << shift for shift in range((most // least).bit_length())]


def _assumptions(
    workload: Workload,
    system: System,
    winner: Config,
    board: Board | None,
    target: str,
    goal: str,
    simulated: bool,
) -> list[str]:
    said = [
        f"Area is estimated for Yosys's {target} cells, and is that of the cores alone. Nothing is placed or "
        "routed, so no configuration is known to reach the clock.",
        f"Each core has one port to one channel of the memory {winner.memory}, with no other traffic.",
        "Estimated rates take the core's cycles from a formula. "
        + (
            f"Only the finalists' are simulated. {projection.SIMULATED_ONCE}"
            if simulated
            else "Nothing is simulated."
        ),
    ]
    if board:
        said.append(
            f"The cores may take {MOST_SHARE:.0%} of each resource of the board that no budget limits."
        )
    if goal == "request" and "decode" in workload.phases:
        said.append(f"A request is the prompt and {GENERATED} generated tokens. Its rate counts them all.")
    return said + projection.assumptions(workload, system, [winner])
