"""What one core would deliver on a model. The fields of these classes are the keys of the JSON."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, dataclass, replace

from q8mm.cluster import Cluster, open_device
from q8mm.device.device import Device
from q8mm.device.driver import Counters
from q8mm.device.job import refusal
from q8mm.dispatch.adaptive import Hardware
from q8mm.formats import GgufModel
from q8mm.profile.simulate import Part, parts_of, simulate_all
from q8mm.profile.workload import MICRO_BATCH, Matmul, Workload, read_workload, zeros_by_tensor
from q8mm.reference import GGML, Reference
from q8mm.simulator.config import Config, get_config
from q8mm.simulator.sources import RtlPath

_Phases = Mapping[str, tuple[int, list[Matmul]]]  # Each has its tokens and its matmuls.
_BUSY = 0.5  # With array and bus both below this share of the cycles, the core mostly waits for memory.


@dataclass(frozen=True)
class Load:
    """Some matmuls on the core."""

    ops: int
    macs: int
    cycles: int
    utilization: float
    bus_busy: float
    """The share of the memory's bandwidth that is used, in the busier direction."""
    macs_per_byte: float
    """In that direction."""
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
    tokens_per_second: float | None
    """Projected, from the core's cycles alone. None if the core takes nothing."""
    total: Load | None
    kinds: dict[str, Load]
    declined_share: float
    """Of the MACs."""
    declined: list[Declined]
    sparse_share: float
    """Of the MACs, those by compressed weights."""


@dataclass(frozen=True)
class Core:
    config: str
    rtl_hash: str
    macs_per_cycle: int
    bytes_per_cycle: float
    read_latency: int
    jobs: int
    jobs_simulated: int
    phases: dict[str, Phase]
    """`prefill`, and `decode` if the model generates."""


@dataclass(frozen=True)
class Profile:
    model: str
    clock_mhz: float
    assumptions: list[str]
    cores: list[Core]


def profile(
    model: GgufModel,
    configs: Sequence[str | Config | None] = (None,),
    *,
    rtl: RtlPath = None,
    clock_mhz: float = Config.clock_mhz,
    prompt_tokens: int = MICRO_BATCH,
    micro_batch: int = MICRO_BATCH,
    all_logits: bool = False,
    sparse: bool = False,
    workers: int | None = None,
    cluster: "Cluster | None" = None,
    reference: Reference = GGML,
    on_core: Callable[[Profile], object] = lambda _: None,
) -> Profile:
    """Simulate what `model` needs on each configuration. `on_core` is given the profile so far after each."""
    Hardware(clock_mhz)  # Like all that follows, refused before the first build.
    workload = read_workload(model)
    phases = {"prefill": (prompt_tokens, workload.matmuls(prompt_tokens, micro_batch, all_logits=all_logits))}
    if workload.generates:
        phases["decode"] = 1, workload.matmuls(1)
    zeros = zeros_by_tensor(model, workload) if sparse else {}
    assumptions = _assumptions(workload, clock_mhz, micro_batch, all_logits)
    if sparse:
        assumptions.append(
            f"{len(zeros)} of {len(workload.weights)} tensors gain by being compressed, and are so on each "
            "core that has the feature sparse. Their cycles are approximate: each is simulated with its "
            "share of zeros, rounded to 1%, at random places. The command q8mm run --sparse is exact."
        )
    result = Profile(workload.name, clock_mhz, assumptions, [])
    for config in dict.fromkeys([get_config(config) for config in configs]):
        with open_device(config, workers, rtl=rtl, cluster=cluster) as device:
            taken = _compressed(phases, zeros) if "sparse" in device.config.features else phases
            result = replace(result, cores=[*result.cores, _core(device, taken, clock_mhz, reference)])
        on_core(result)
    return result


def _compressed(phases: _Phases, zeros: Mapping[str, float]) -> _Phases:
    return {
        name: (tokens, [replace(matmul, zeros=zeros.get(matmul.tensor)) for matmul in matmuls])
        for name, (tokens, matmuls) in phases.items()
    }


def _core(device: Device, phases: _Phases, clock_mhz: float, reference: Reference) -> Core:
    config = device.config
    jobs: Counter[Part] = Counter()
    for _, matmuls in phases.values():
        for matmul in matmuls:
            if not refusal(config, matmul.format, matmul.shape):
                jobs.update(parts_of(matmul))
    simulated = simulate_all(device, jobs, reference)
    return Core(
        config=config.name,
        rtl_hash=device.rtl_hash,
        macs_per_cycle=config.macs_per_cycle,
        bytes_per_cycle=config.bus_bytes * config.bandwidth,
        read_latency=config.read_latency,
        jobs=jobs.total(),
        jobs_simulated=len(simulated),
        phases={name: _phase(config, simulated, *phase, clock_mhz) for name, phase in phases.items()},
    )


def _phase(
    config: Config, simulated: Mapping[Part, Counters], tokens: int, matmuls: list[Matmul], clock_mhz: float
) -> Phase:
    kinds: defaultdict[str, list[Matmul]] = defaultdict(list)
    declined: Counter[tuple[str, str]] = Counter()
    for matmul in matmuls:
        if reason := refusal(config, matmul.format, matmul.shape):
            declined[matmul.format, reason] += matmul.macs
        else:
            kinds[matmul.kind].append(matmul)
    total = _load(config, simulated, [each for kind in kinds.values() for each in kind]) if kinds else None
    macs = sum(matmul.macs for matmul in matmuls)
    return Phase(
        tokens=tokens,
        tokens_per_second=tokens * clock_mhz * 1e6 / total.cycles if total else None,
        total=total,
        kinds={name: _load(config, simulated, kind) for name, kind in kinds.items()},
        declined_share=declined.total() / macs,
        declined=[Declined(*why, lost, lost / macs) for why, lost in declined.most_common()],
        sparse_share=sum(each.macs for kind in kinds.values() for each in kind if each.zeros) / macs,
    )


def _load(config: Config, simulated: Mapping[Part, Counters], matmuls: list[Matmul]) -> Load:
    counters = Counters()
    for matmul in matmuls:
        for part, count in parts_of(matmul).items():
            counters += Counters(*(count * value for value in astuple(simulated[part])))
    macs = sum(matmul.macs for matmul in matmuls)
    beats = max(counters.read_beats, counters.write_beats)
    # A step with idle lanes still occupies the array, so its share is not the utilisation.
    array, bus = counters.compute_cycles / counters.cycles, beats / config.bandwidth / counters.cycles
    return Load(
        ops=sum(matmul.count for matmul in matmuls),
        macs=macs,
        cycles=counters.cycles,
        utilization=macs / (counters.cycles * config.macs_per_cycle),
        bus_busy=bus,
        macs_per_byte=macs / (beats * config.bus_bytes),
        limit="latency" if max(array, bus) < _BUSY else "array" if array >= bus else "bus",
    )


def _assumptions(workload: Workload, clock_mhz: float, micro_batch: int, all_logits: bool) -> list[str]:
    said = [
        f"Cycles are simulated. Tokens/s are projected from them at an assumed {clock_mhz:g} MHz.",
        "The figures cover only the matmuls by weights that the core takes, run one after another. "
        "Attention's own products, norms and what the core cannot take count as free, "
        "so a whole system is slower.",
        "The host's time is not counted: neither its quantising of activations, nor launches, nor transfers.",
        "Jobs of one shape and format take the same cycles, so each distinct job is simulated once, "
        "on random values, and its result is checked.",
        f"The prompt runs in micro-batches of at most {micro_batch} tokens.",
    ]
    if workload.generates and not all_logits:
        said.append(
            "As in llama.cpp, the output head and the last layer's feed-forward part meet only "
            "the token whose logits are asked for."
        )
    if any(weight.experts_used for weight in workload.weights):
        said.append(
            "Tokens are spread evenly over the experts, with one job for each expert in use. "
            "Each is simulated alone. The command q8mm run queues them, which saves some cycles."
        )
    return said
