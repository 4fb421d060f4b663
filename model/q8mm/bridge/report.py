"""What a run offloaded and what it did not."""

import threading
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from q8mm.bridge.op import Op
from q8mm.device.driver import Counters
from q8mm.device.job import Job
from q8mm.device.result import Result


@dataclass(frozen=True)
class Shape:
    """The jobs of one op, format and shape, summed. The experts' M is that of rows spread evenly."""

    op: str
    format: str
    m: int
    n: int
    k: int
    jobs: int
    macs: int
    cycles: int
    utilization: float
    bytes_read: int
    bytes_written: int


@dataclass(frozen=True)
class Declined:
    ops: int
    macs: int


@dataclass(frozen=True)
class Report:
    """Cycles are simulated. Seconds are wall time, and say nothing of the hardware's speed."""

    command: list[str]
    exit_code: int
    """Negative for the signal that ended the program."""
    error: str | None
    """Why the bridge ended the program, if it did."""
    advice: str | None
    """Why nothing was offloaded, and what would change that."""
    ggml_versions: list[str]
    """Empty if no process loaded the plug-in."""
    backend: str
    config: str | None
    """None, like the hash, for a backend that is not the RTL."""
    rtl_hash: str | None
    rtl_ops: int
    rtl_macs: int
    cycles: int
    utilization: float
    function_ops: int
    """Those that a Python function or the exact sum computed in place of the RTL."""
    function_macs: int
    verified_ops: int
    reference: str | None
    """What holds of the verified ops."""
    sparse_jobs: int
    compressions: int
    """How often a matrix was compressed for them."""
    cpu_ops: int
    cpu_macs: int
    declined: dict[str, Declined]
    shapes: list[Shape]
    simulation_seconds: float
    wall_seconds: float


@dataclass
class Ran:
    """All ops of some passes through a model."""

    tokens: int = 0
    on_core: Counter[Op] = field(default_factory=Counter)
    counters: Counters = field(default_factory=Counters)
    on_cpu: Counter[Op] = field(default_factory=Counter)


class Tally:
    """Sums that the threads of several processes' connections add to."""

    def __init__(self, macs_per_cycle: int) -> None:
        self._macs_per_cycle = macs_per_cycle
        self.rtl_ops = 0
        self.function_ops = 0
        self.function_macs = 0
        self.sparse_jobs = 0
        self.left_by_policy = 0
        """The MACs that went to the CPU although the core could have taken them."""
        self.seconds = 0.0
        self.phases: dict[str, Ran] = defaultdict(Ran)
        """`prefill` for passes of several tokens, `decode` for those of one, and `all` for other programs."""
        self._process = threading.local()  # Each has a thread of its own.
        self._lock = threading.Lock()
        self._shapes: dict[tuple[str, str, int, int, int], Counter[str]] = defaultdict(Counter)
        self._declined: dict[str, Counter[str]] = defaultdict(Counter)

    def add_taken(self, op: Op, jobs: Sequence[Job], result: Result | None) -> None:
        """There is no result if the RTL did not run them."""
        with self._lock:
            if result is None:
                self.function_ops += 1
                self.function_macs += sum(job.macs for job in jobs)
                return
            self.rtl_ops += 1
            self._phase().on_core[op] += 1
            self._phase().counters += result.counters
            self.sparse_jobs += sum("sparse" in job.features for job in jobs)
            self._shapes[op.operation, op.w_type, *op.job_shape].update(
                jobs=len(jobs),
                macs=result.macs,
                cycles=result.cycles,
                bytes_read=result.bytes_read,
                bytes_written=result.bytes_written,
            )

    def add_seconds(self, seconds: float) -> None:
        with self._lock:
            self.seconds += seconds

    def add_on_cpu(self, op: Op, name: str) -> None:
        """A pass of llama.cpp begins by looking up its tokens."""
        with self._lock:
            if op.operation == "GET_ROWS" and name == "token_embd.weight":
                self._process.phase = "decode" if op.y_shape[2] == 1 else "prefill"
                self._phase().tokens += op.y_shape[2]
            self._phase().on_cpu[op] += 1

    def _phase(self) -> Ran:
        return self.phases[getattr(self._process, "phase", "all")]

    def add_declined(self, op: Op, cause: str, by_policy: bool) -> None:
        with self._lock:
            self._declined[cause].update(ops=1, macs=op.macs)
            self.left_by_policy += op.macs if by_policy else 0

    def shapes(self) -> list[Shape]:
        """The one with most cycles comes first."""
        shapes = [
            Shape(op, format, m, n, k, utilization=self.utilization(sums["macs"], sums["cycles"]), **sums)
            for (op, format, m, n, k), sums in self._shapes.items()
        ]
        return sorted(shapes, key=lambda shape: -shape.cycles)

    def declined(self) -> dict[str, Declined]:
        """By cause. The one with most MACs comes first."""
        rows = sorted(self._declined.items(), key=lambda row: -row[1]["macs"])
        return {cause: Declined(**sums) for cause, sums in rows}

    def utilization(self, macs: int, cycles: int) -> float:
        return macs / (cycles * self._macs_per_cycle) if cycles else 0.0
