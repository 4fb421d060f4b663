"""What a run of the benches found, and how it is told."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from q8mm.errors import RtlError
from q8mm.simulator.config import WEIGHT_FORMATS, Config
from q8mm_tb.run import LOG_FILE, WAVES_FILE, Run

_FORMAT = re.compile(r"\d+×\d+×\d+ (\w+): ")
_NUMBER = re.compile(r"\b(?:0x[0-9a-f]+|\d+)\b")
_JOB = re.compile(r"^.*?\d×\d+ \w+: ")
_WRONG_OUTPUT = re.compile(r"\d+ (?:of \d+ outputs|quantised bytes) ")
_CASE = re.compile(r"(?:/\w+=[^/]*)+$")
_MOST_NAMES = 8


@dataclass(frozen=True)
class Case:
    name: str
    failure: str | None
    skipped: bool = False


@dataclass(frozen=True)
class Report:
    run: Run
    config: Config
    rtl_hash: str
    folder: Path
    cases: tuple[Case, ...]
    wall_seconds: float
    skipped: int = 0
    """Tests of features that the core lacks. They are not among `cases`."""
    never_ran: int = 0
    """Tests that would have come after the simulation ended. They are not among `cases` either."""
    formats: tuple[str, ...] = ()
    """Those of the weights that the RTL says it takes."""
    tested_formats: tuple[str, ...] = ()
    """Those in which an output was compared."""

    @property
    def failures(self) -> list[Case]:
        return [case for case in self.cases if case.failure is not None]

    @property
    def waves(self) -> Path | None:
        return self.folder / WAVES_FILE if self.run.waves else None

    @property
    def log(self) -> Path:
        return self.folder / LOG_FILE

    def gaps(self) -> Iterator[str]:
        """A sentence for each thing that the run leaves untested."""
        if self.never_ran:
            yield f"{_tests(self.never_ran)} never ran, since the simulation ended early."
        if self.skipped:
            yield f"Skipped, for features that this core lacks: {_tests(self.skipped)}."
        if untested := [name for name in self.formats if name not in self.tested_formats]:
            yield f"Untested, since no output was compared in them: {', '.join(untested)}."
        lacking = [name for name in WEIGHT_FORMATS if name not in self.formats]
        if lacking and not self.config.is_unit:
            yield f"Untested, since this core lacks them: {', '.join(lacking)}."

    def check(self) -> None:
        """Raise `RtlError` unless every test passed."""
        if failures := self.failures:
            title = f"{len(failures)} of {len(self.cases)} tests failed on {self.config.name}"
            parts = [f"{title}, RTL {self.rtl_hash} (log: {self.log})"]
            parts += [self._tell(*same) for same in by_kind(failures)]
            raise RtlError("\n\n".join([*parts, "\n".join(self.gaps())]).rstrip())

    def _tell(self, first: Case, *others: Case) -> str:
        lines = [f"{first.name}: {first.failure}", f"replay: {self.run.command(first.name, self.config)}"]
        if others:
            tests = Counter(_CASE.sub("", case.name) for case in others)
            names = [name + f" ({count})" * (count > 1) for name, count in tests.items()]
            listed = ", ".join(names[:_MOST_NAMES]) + ", ..." * (len(names) > _MOST_NAMES)
            lines.append(f"The same failure in {len(others)} more: {listed}")
            formats = {name for case in (first, *others) for name in _FORMAT.findall(_headline(case))}
            lines += [f"Its formats: {', '.join(sorted(formats))}"] if formats else []
        return "\n".join(lines)


def by_kind(failures: Iterable[Case]) -> list[list[Case]]:
    """Failures are of one kind if only the job and the numbers differ. All wrong outputs are of one."""
    kinds = defaultdict[str, list[Case]](list)
    for case in failures:
        what = _JOB.sub("", _headline(case))
        kinds["" if _WRONG_OUTPUT.match(what) else _NUMBER.sub("0", what)].append(case)
    return list(kinds.values())


def _headline(case: Case) -> str:
    return (case.failure or "").partition("\n")[0]


def _tests(count: int) -> str:
    return f"{count} test{'s' * (count != 1)}"
