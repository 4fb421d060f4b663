"""Which tests a run means: those of our benches, or those in a user's files."""

import pkgutil
import re
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

_FILE = re.compile(r"(.*\.py)(?::+(.*))?")


@dataclass(frozen=True)
class Choice:
    """`BENCH`, `BENCH.TEST`, `FILE.py` or `FILE.py:TEST`."""

    name: str
    module: str
    label: str
    """What the name of each of the module's tests starts with."""
    test: str
    file: Path | None = None

    @property
    def pattern(self) -> str:
        """Matches the start of cocotb's full name of each test that is meant."""
        return re.escape(f"{self.module}.{self.test}") + "($|/)" * bool(self.test)

    def covers(self, case: str) -> bool:
        return case.startswith(self.label) and bool(
            re.match(self.pattern, f"{self.module}.{case[len(self.label) :]}")
        )

    def make_importable(self, folder: Path) -> None:
        """Under a package of its own in `folder`, so that a file named random.py hides no other module."""
        if self.file:
            home = str(self.file.parent)
            text = f"import sys\n__path__ = [{home!a}]\nsys.path += __path__\n"
            (folder / f"{self.module.partition('.')[0]}.py").write_text(text)


def bench_names(benches: ModuleType) -> list[str]:
    return [module.name for module in pkgutil.iter_modules(benches.__path__)]


def choose(tests: str, benches: ModuleType) -> list[Choice]:
    """`tests` has commas between its names. The benches are the modules of the package `benches`."""
    whole = _FILE.fullmatch(tests)
    names = [tests] if whole and Path(whole[1]).is_file() else [name.strip() for name in tests.split(",")]
    choices, files, known = [], list[Path](), bench_names(benches)
    for name in names:
        if match := _FILE.fullmatch(name):
            file = Path(match[1]).expanduser().absolute()
            if not file.is_file():
                raise FileNotFoundError(f"there is no file of tests at {file}")
            if "." in file.stem:
                raise ValueError(f"Python cannot import {file.name}: its name may have one dot only")
            files.append(file)
            module = f"q8mm_file_{files.index(file)}.{file.stem}"
            choices.append(Choice(name, module, f"{match[1]}:", match[2] or "", file))
        else:
            bench, _, test = name.partition(".")
            if bench not in known:
                raise ValueError(f"no bench is named {bench!r}: the benches are {', '.join(known)}")
            choices.append(Choice(name, f"{benches.__name__}.{bench}", f"{bench}.", test))
    return choices


def case_name(full_name: str, choices: list[Choice]) -> str:
    """The name that chooses a test again, from cocotb's."""
    choice = next(choice for choice in choices if full_name.startswith(f"{choice.module}."))
    return choice.label + full_name.removeprefix(f"{choice.module}.")
