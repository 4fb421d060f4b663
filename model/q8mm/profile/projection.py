"""What a configuration would deliver on a model. The fields of these classes are the keys of the JSON."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from q8mm.bridge.op import Op
from q8mm.cluster import Cluster, open_device
from q8mm.device.device import Device
from q8mm.device.driver import Counters
from q8mm.formats import GgufModel
from q8mm.profile.llama import Node
from q8mm.profile.pipeline import Pipeline, pipeline
from q8mm.profile.simulate import counted, simulate_all, starts
from q8mm.profile.system import ENERGIES, HOSTS, Cost, Energy, Host, System, parse
from q8mm.profile.workload import MICRO_BATCH, Footprint, Use, Workload, read_workload, zeros_by_tensor
from q8mm.reference import GGML, Reference
from q8mm.simulator.config import Config, get_config
from q8mm.simulator.sources import RtlPath, users_list
from q8mm.synth import area
from q8mm.synth.boards import Resources

Count = Callable[[Config, Node], Counters]
"""What a configuration counts for one op that it takes."""

SIMULATED_ONCE = (
    "Jobs of one shape and format take the same cycles, so each distinct job is simulated once, "
    "on random values, and its result is checked."
)

_BUSY = 0.5  # With array and bus both below this share of the cycles, the core mostly waits for memory.
_NOT_OF_KIND = re.compile(r"blk\.\d+\.|\.weight$")


@dataclass(frozen=True)
class Load:
    """Some matmuls on the core."""

    ops: int
    macs: int
    cycles: int
    utilization: float
    bus_busy: float
    """The share of the bandwidth that is used: the port's in the busier direction, or if more, the DRAM's."""
    macs_per_byte: float | None
    """In that direction. A bare unit has no bus."""
    limit: str
    """`array`, `bus` or `latency`."""


@dataclass(frozen=True)
class Declined:
    format: str
    reason: str
    macs: int
    share: float


@dataclass(frozen=True)
class Phase:
    tokens: int
    tokens_per_second: float
    """Projected, for the whole model."""
    core_tokens_per_second: float | None
    """From the core's cycles alone. None if it takes nothing."""
    seconds: float
    time: dict[str, float]
    """The seconds of the core, and of each kind of the host's work."""
    limit: str
    """The largest of those."""
    bytes_per_token: float
    joules_per_token: float
    total: Load | None
    kinds: dict[str, Load]
    declined_share: float
    """Of all MACs, attention's too."""
    declined: list[Declined]
    sparse_share: float
    """Of the MACs, those by compressed weights."""
    pipeline: Pipeline | None
    """If there are several cores: each with layers of its own, in place of a share of every matmul."""


@dataclass(frozen=True)
class CoreProfile:
    config: str
    rtl_hash: str
    cores: int
    clock_mhz: float
    macs_per_cycle: int
    memory: str
    bytes_per_cycle: float
    """The most that the memory gives one core."""
    read_latency: int | None
    """Of the ideal memory."""
    area: Resources | None
    """Of all cores, estimated for UltraScale+. None unless the RTL is the shipped core."""
    jobs: int
    jobs_simulated: int
    first_token_seconds: float | None
    """None if the model does not generate."""
    phases: dict[str, Phase]
    """`prefill`, and `decode` if it does."""


@dataclass(frozen=True)
class Profile:
    model: str
    context: int
    batch: int
    footprint: Footprint
    host: Host
    energy: Energy
    assumptions: list[str]
    cores: list[CoreProfile]


def profile(
    model: GgufModel,
    configs: Sequence[str | Config | None] = (None,),
    *,
    rtl: RtlPath = None,
    clock_mhz: float | None = None,
    prompt_tokens: int | None = None,
    context: int | None = None,
    batch: int = 1,
    micro_batch: int = MICRO_BATCH,
    all_logits: bool = False,
    requantize: str | None = None,
    host: str | Host | None = None,
    energy: str | Energy | None = None,
    sparse: bool = False,
    workers: int | None = None,
    cluster: "Cluster | None" = None,
    reference: Reference = GGML,
    on_core: Callable[[Profile], object] = lambda _: None,
) -> Profile:
    """Simulate what `model` needs on each configuration. `on_core` is given the profile so far after each."""
    use = Use(prompt_tokens, context, batch, micro_batch, all_logits, requantize)
    system = System(parse(host, HOSTS), parse(energy, ENERGIES))
    clock = {} if clock_mhz is None else {"clock_mhz": clock_mhz}
    clocked = {config: replace(config, **clock) for config in map(get_config, configs)}  # type: ignore[arg-type]
    if sparse and requantize:
        raise ValueError("the zeros of a requantised model are not known, so it cannot be profiled as sparse")
    workload = read_workload(model, use)
    zeros = zeros_by_tensor(model, workload) if sparse else {}
    said = [f"The core's cycles are simulated. {SIMULATED_ONCE}"]
    said += assumptions(workload, system, list(clocked.values()))
    if sparse:
        said.append(
            f"{len(zeros)} tensors gain by being compressed, and are so on each core that has the feature "
            "sparse. Their cycles are approximate: each is simulated with its share of zeros, rounded to 1%, "
            "at random places. The command q8mm run --sparse is exact."
        )
    result = Profile(
        workload.name, use.tokens, batch, workload.footprint, system.host, system.energy, said, []
    )
    for given, config in clocked.items():
        with open_device(replace(config, cores=1), workers, rtl=rtl, cluster=cluster) as device:
            config = replace(device.config, cores=config.cores, clock_mhz=config.clock_mhz)
            core = simulate(device, config, workload, system, zeros, reference, shipped=not users_list(rtl))
        name = replace(config, clock_mhz=(device.config if config.is_unit else given).clock_mhz).name
        result = replace(result, cores=[*result.cores, replace(core, config=name)])
        on_core(result)
    return result


def simulate(
    device: Device,
    config: Config,
    workload: Workload,
    system: System,
    zeros: Mapping[str, float],
    reference: Reference = GGML,
    *,
    shipped: bool = True,
) -> CoreProfile:
    """`device` is one of the configuration's cores, and `shipped` tells whether its RTL is ours."""
    zeros = zeros if "sparse" in config.features else {}
    taken: Counter[tuple[Op, float | None]] = Counter()
    for nodes in workload.phases.values():
        for node, count in nodes.items():
            if not node.op.obstacle(config.formats):
                taken[node.op, zeros.get(node.weights)] += count
    planned = {
        (each, *key): starts(each, *key) for each in {config, replace(config, cores=1)} for key in taken
    }
    simulated = simulate_all(device, {start for plan in planned.values() for _, start in plan}, reference)
    counters = {key: counted(plan, simulated.__getitem__) for key, plan in planned.items()}

    def count_of(config: Config, node: Node) -> Counters:
        return counters[config, node.op, zeros.get(node.weights)]

    phases = {name: _phase(config, workload, name, system, count_of, zeros) for name in workload.phases}
    jobs = (
        len(start.works) * starts * count
        for key, count in taken.items()
        for (_, start), starts in planned[config, *key].items()
    )
    first_token = None
    if decode := phases.get("decode"):
        first_token = phases["prefill"].seconds + decode.seconds * workload.encodes
    return CoreProfile(
        config=config.name,
        rtl_hash=device.rtl_hash,
        cores=config.cores,
        clock_mhz=config.clock_mhz,
        macs_per_cycle=config.macs_per_cycle,
        memory=config.memory,
        bytes_per_cycle=min(config.bus_bytes * config.bandwidth, _dram_bytes_per_cycle(config)),
        read_latency=None if config.dram or config.is_unit else config.read_latency,
        area=area.estimate(config) if shipped else None,
        jobs=sum(jobs),
        jobs_simulated=sum(len(start.works) for start in simulated),
        first_token_seconds=first_token,
        phases=phases,
    )


def cost(config: Config, nodes: Mapping[Node, int], system: System, count_of: Count) -> Cost:
    on_core, on_host, counters = Counter[Op](), Counter[Op](), Counters()
    for node, count in nodes.items():
        if node.op.obstacle(config.formats):
            on_host[node.op] += count
        else:
            on_core[node.op] += count
            counters += count_of(config, node) * count
    return system.cost(config, on_core, counters, on_host)


def _phase(
    config: Config, workload: Workload, name: str, system: System, count_of: Count, zeros: Mapping[str, float]
) -> Phase:
    nodes, tokens = workload.phases[name], workload.tokens(name)
    kinds: defaultdict[str, Counter[Node]] = defaultdict(Counter)
    declined: Counter[tuple[str, str]] = Counter()
    for node, count in nodes.items():
        if not (reason := node.op.obstacle(config.formats)):
            kind = "output" if node.weights == "token_embd.weight" else _NOT_OF_KIND.sub("", node.weights)
            kinds[kind or "activations"][node] = count
        elif node.op.macs:
            declined[node.op.stored_type, reason] += node.op.macs * count
    taken = sum(kinds.values(), Counter[Node]())
    total = _load(config, taken, count_of) if taken else None
    macs = max(declined.total() + (total.macs if total else 0), 1)
    whole, one = cost(config, nodes, system, count_of), replace(config, cores=1)
    return Phase(
        tokens=tokens,
        tokens_per_second=tokens / whole.seconds,
        core_tokens_per_second=tokens / whole.time["core"] if total else None,
        seconds=whole.seconds,
        time=whole.time,
        limit=max(whole.time, key=whole.time.__getitem__),
        bytes_per_token=whole.bytes / tokens,
        joules_per_token=whole.joules / tokens,
        total=total,
        kinds={name: _load(config, kind, count_of) for name, kind in kinds.items()},
        declined_share=declined.total() / macs,
        declined=[Declined(*why, lost, lost / macs) for why, lost in declined.most_common()],
        sparse_share=sum(node.op.macs * count for node, count in taken.items() if node.weights in zeros)
        / macs,
        pipeline=pipeline(nodes, tokens, config.cores, lambda layer: cost(one, layer, system, count_of)),
    )


def _dram_bytes_per_cycle(config: Config) -> float:
    return config.dram.gb_s * 1e3 / config.clock_mhz if config.dram else float("inf")


def _load(config: Config, nodes: Counter[Node], count_of: Count) -> Load:
    counters = sum((count_of(config, node) * count for node, count in nodes.items()), Counters())
    macs = sum(node.op.macs * count for node, count in nodes.items())
    beats = max(counters.read_beats, counters.write_beats)
    shared = (counters.read_beats + counters.write_beats) * config.bus_bytes / _dram_bytes_per_cycle(config)
    # A step with idle lanes still occupies the array, so its share is not the utilisation.
    array = counters.compute_cycles / counters.cycles
    bus = max(beats / config.bandwidth, shared) / config.cores / counters.cycles
    return Load(
        ops=nodes.total(),
        macs=macs,
        cycles=counters.cycles,
        utilization=macs / (counters.cycles * config.peak_macs),
        bus_busy=bus,
        macs_per_byte=macs / (beats * config.bus_bytes) if beats else None,
        limit="latency" if max(array, bus) < _BUSY else "array" if array >= bus else "bus",
    )


def assumptions(workload: Workload, system: System, configs: list[Config]) -> list[str]:
    use, ops = workload.use, {node.op for nodes in workload.phases.values() for node in nodes}
    clocks = " or ".join(dict.fromkeys(f"{config.clock_mhz:g}" for config in configs))
    said = [
        f"Times are projected from the core's cycles at an assumed {clocks} MHz.",
        "The ops are those of llama.cpp's own graph, run one after another. The core takes each matmul whose "
        "format it has, and none of its fused stages is used. Sampling is not counted.",
        *system.assumptions(configs),
    ]
    if not workload.encodes:
        said.append(
            f"The prompt is the last {use.prompt:,} of {use.tokens:,} tokens, in micro-batches of at most "
            f"{use.micro_batch:,}. Keys and values are kept as F16."
        )
    if use.requantize:
        said.append(f"Each tensor has the type that llama-quantize would give it for {use.requantize}.")
    if any(op.has_experts for op in ops):
        said.append(
            "Each token picks its experts at random, and favours some as ordinary text does. "
            "The cycles of a short prompt depend on its own picks."
        )
    if any(config.cores > 1 for config in configs):
        said.append("Each core has a memory channel of its own, and reads a copy of the activations from it.")
    return said
