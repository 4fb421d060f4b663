"""Reading what runs have covered, and applying the waivers."""

import re
import tomllib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from xml.etree import ElementTree

from q8mm.simulator.sources import Sources
from q8mm_tb.run import FUNCTIONAL_FILE

KINDS = ("line", "branch", "toggle", "functional")

_VERILATOR_FILE = "coverage.dat"
_RECORD = re.compile(r"^C '(.*)' (\d+)$", re.MULTILINE)


@dataclass(frozen=True, order=True)
class Point:
    kind: str
    file: str
    """For a functional bin, the name of its group."""
    line: int
    column: int
    name: str
    """A toggle's bit and direction, a branch's arm, or a bin."""
    hits: int = 0
    waiver: str | None = None


@dataclass(frozen=True)
class Waiver:
    """`file` and `text` are regular expressions. `text` is sought in the source line, or a point's name.

    With `functions` given, the point must also lie in one of those. With `bits`, it must be one of those:
    each key is a regular expression for the last words of a signal's name, and its value reads like "0, 4-7".
    """

    kinds: Sequence[str]
    reason: str
    file: str = ""
    text: str = ""
    functions: Sequence[str] = ()
    bits: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Score:
    hit: int
    missed: int
    waived: int

    @classmethod
    def of(cls, points: Iterable[Point], kind: str) -> "Score":
        states = Counter(
            "hit" if p.hits else "waived" if p.waiver else "missed" for p in points if p.kind == kind
        )
        return cls(states["hit"], states["missed"], states["waived"])

    @property
    def share(self) -> float:
        return self.hit / (self.hit + self.missed) if self.hit else 0.0

    @property
    def share_without_waivers(self) -> float:
        return self.hit / (self.hit + self.missed + self.waived) if self.hit else 0.0


def read_points(folders: Iterable[Path]) -> list[Point]:
    """Hits add up over the runs, and over the instances of a module."""
    hits, records = Counter[Point](), Counter[str]()
    for folder in folders:
        for point, count in _functional_points(folder):
            hits[point] += count
        for record, text in _RECORD.findall((folder / _VERILATOR_FILE).read_text(errors="replace")):
            records[record] += int(text)
    for record, count in records.items():
        hits[_code_point(record)] += count
    return sorted(replace(point, hits=count) for point, count in hits.items())


def read_waivers(path: Path) -> list[Waiver]:
    try:
        waivers = [Waiver(**entry) for entry in tomllib.loads(path.read_text()).get("waiver", [])]
    except TypeError as error:
        raise ValueError(f"{path}: a waiver has kinds and a reason: {error}") from None
    if not all(waiver.reason.strip() for waiver in waivers):
        raise ValueError(f"{path}: every waiver needs a reason")
    return waivers


def waive(points: Iterable[Point], waivers: Sequence[Waiver], sources: Sources) -> list[Point]:
    lines = {file: text.decode(errors="replace").split("\n") for file, text in sources.contents.items()}

    def reason(point: Point) -> str | None:
        text = lines[point.file][point.line - 1] if point.kind in ("line", "branch") else point.name
        fitting = (w for w in waivers if point.kind in w.kinds and re.search(w.file, point.file))
        fitting = (
            w for w in fitting if not w.functions or _function(lines[point.file], point.line) in w.functions
        )
        fitting = (w for w in fitting if re.search(w.text, text) and (not w.bits or _is_among(point, w.bits)))
        return next((waiver.reason for waiver in fitting), None)

    return [point if point.hits else replace(point, waiver=reason(point)) for point in points]


def _is_among(toggle: Point, bits: Mapping[str, str]) -> bool:
    """Its signal is named with its module, and without indices or the endings of ports and registers."""
    name = toggle.name.partition(":")[0]
    signal = re.sub(r"\[\d+\]|_[ioqd]\b", "", f"{Path(toggle.file).stem}.{name}")
    bit = int(index[1]) if (index := re.search(r"\[(\d+)\]$", name)) else 0
    listed = (spans for pattern, spans in bits.items() if re.search(f"(^|[._])({pattern})$", signal))
    return any(
        not spans
        or any(int(low) <= bit <= int(high or low) for low, high in re.findall(r"(\d+)-?(\d*)", spans))
        for spans in listed
    )


def _function(lines: Sequence[str], line: int) -> str | None:
    """The name of the function that holds this line."""
    names = re.findall(r"\bendfunction\b|\bfunction\b[^(]*?(\w+)\s*\(", "\n".join(lines[:line]))
    return names[-1] or None if names else None


def _code_point(record: str) -> Point:
    fields = dict(part.split("\2", 1) for part in record.split("\1")[1:])
    kind = fields["page"].partition("/")[0].removeprefix("v_")
    return Point(kind, fields["f"], int(fields["l"]), int(fields.get("n", 0)), fields["o"])


def _functional_points(folder: Path) -> Iterator[tuple[Point, int]]:
    if (folder / FUNCTIONAL_FILE).exists():  # The unit benches have no bins.
        for group in ElementTree.parse(folder / FUNCTIONAL_FILE).iter():
            for element in group.iterfind("*[@bin]"):
                yield Point("functional", group.tag, 0, 0, element.attrib["bin"]), int(element.attrib["hits"])
