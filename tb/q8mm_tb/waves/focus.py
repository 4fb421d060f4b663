"""Where to look in the waves, read from the text of a failure."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from q8mm_tb.run import PERIOD_NS

FAILED_INSTANCE = "assertion"
"""The group of the instance whose assertion failed."""

# The groups to unfold, by the first pattern that a failure has. Those that the waves lack are passed over.
_GROUPS = {
    "sum was already wrong": ("compute", "accumulate", "sequencer"),
    "look in the fused stages": ("fused", "store", "memory_write"),
    "sum was still right": ("memory_write", "writer", "drain", "compute"),
    r"(?m)^taken: |handshake: |(in_ready|out_valid)_o": ("blocks", "results"),
    "hang: .*register|AXI-Lite|(the|last) register": ("register_port",),
    "hang: |the interrupt": ("memory_read", "memory_write", "sequencer"),
    r"\bthe read\b|\bread (the )?beat|m_axi_a?r": ("memory_read", "reader"),
    r"\bthe write\b|\bwrote\b|\bwritten\b|m_axi_(a?w|b)": ("memory_write", "writer"),
}


@dataclass(frozen=True)
class Focus:
    groups: tuple[str, ...] = ("memory_read", "accumulate", "blocks", "results")
    markers: Mapping[str, int] = field(default_factory=dict)
    """Times in ns, by name. The viewer opens at the first."""
    instance: str | None = None
    """The path of the one whose assertion failed."""
    lane: tuple[int, int] = (0, 0)
    """Of the array. Its neighbours are shown too."""

    def unfolds(self, group: str) -> bool:
        return group in ("clock", *self.groups)


NO_FAILURE = Focus()


def focus_on(failure: str) -> Focus:
    if not (time := re.search(r"\bat (\d+) ns", failure)):
        return NO_FAILURE
    # Half a cycle before the clock's edge, the signals show what that edge takes. An assertion ends the
    # waves there.
    moment = max(int(time[1]) - PERIOD_NS // 2, 0)
    markers = {"failure": moment}
    if lead := re.search(r"sum was (already wrong|still right) in \S+, (\d+) cycles before", failure):
        of_sum = {"sum": moment - int(lead[2]) * PERIOD_NS}
        markers = of_sum | markers if lead[1] == "already wrong" else markers | of_sum
    assertion = re.search(r"Assertion failed in (\S+):", failure)
    if assertion and "u_axi_check" not in assertion[1]:
        return Focus((FAILED_INSTANCE,), markers, assertion[1])
    groups = next((names for pattern, names in _GROUPS.items() if re.search(pattern, failure)), Focus.groups)
    lane = re.search(r" in sum_o\[(\d+)\]\[(\d+)\]", failure)
    return Focus(groups, markers, lane=(int(lane[1]), int(lane[2])) if lane else Focus.lane)
