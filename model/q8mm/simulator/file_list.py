"""What Verilator makes of a file list: the files that it used, the options that shape them, and the top.

Its answer is cached under the contents of those files, so a warm start runs no program.
"""

import json
import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from q8mm.errors import BuildError
from q8mm.simulator.top import CORE_TOP, UNIT_TOP, Top, as_text, constants, nodes, read_top, unescaped
from q8mm.tools.cache import cached, digest
from q8mm.tools.paths import build_folder
from q8mm.tools.process import run
from q8mm.tools.verilator import Verilator, find_verilator

# Lint is for `make lint`. Here it would bury the errors of a failed build.
QUIET_FLAGS = ("-Wno-fatal", "-Wno-lint", "-Wno-style", "-Wno-MULTIDRIVEN")

_SINGLE_QUOTES = re.compile(r"""(?<![^\s=])'([^'"\n]*)'(?!\S)""")  # Not the quote of 8'h10.
_COMMENT_OR_WORD = re.compile(r'(?://|#).*|/\*[\s\S]*?\*/|((?:"[^"\n]*"|\\.|(?!/\*)\S)+)')
_MODES = ("--binary", "--build", "--lint-only", "-E")  # Verilator takes none of them beside --json-only.
# Options that change what the RTL means. The others say how to build it, which is for us to choose.
_MEANING = re.compile(r"-U|-Wno-|--?bbox-|\+[\w-]+ext\+")
_MEANING_WITH_VALUE = re.compile(r"--?((default-)?language|max-num-width)$")
_ECHO_OPTIONS = ("--debugi-V3Options", "9")
_NOT_RTL = (".c", ".cc", ".cpp", ".cxx", ".a", ".o", ".so")


@dataclass(frozen=True)
class Reading:
    """All paths are absolute."""

    top: Top
    used: list[str]
    """Every file that was opened: listed, included, or found in a library."""
    files: list[str]
    include_dirs: list[str]
    library_dirs: list[str]
    library_files: list[str]
    defines: list[str]
    overrides: list[str]
    """NAME=VALUE, for parameters of the top."""
    options: list[str]
    memory_files: list[str]
    """The names that `$readmemh` and `$readmemb` are given."""


def read_list(path: Path) -> tuple[Reading, dict[str, bytes]]:
    """The reading, and the contents of the files that it holds for."""
    words = list(_anchored(path.resolve(), ()))
    if not words:
        raise BuildError(f"{path} lists no RTL file")
    # An include may be written from either folder too, but neither is part of the RTL unless it must be.
    for folder in (path.resolve().parent, Path.cwd()):
        try:
            return _read_words(words, path)
        except BuildError as error:
            if "Cannot find include file" not in str(error):
                raise
        words.append(_quoted(f"-I{folder}"))
    return _read_words(words, path)


def _read_words(words: list[str], path: Path) -> tuple[Reading, dict[str, bytes]]:
    verilator = find_verilator()
    ours = (Path(__file__).with_name(name).read_bytes() for name in ("file_list.py", "top.py"))
    asked = digest(verilator.identity, *ours, *words, *map(_expanded, words))
    # The first answer, however old, says which files to watch. It is then asked again under their contents.
    watched: set[str] = set()
    folders: set[str] = set()
    while True:
        contents, state = _snapshot(watched, folders)

        def fill(entry: Path, state: str = state) -> None:
            reading = _ask(verilator, words, path)
            if _snapshot(watched, folders)[1] != state:
                raise BuildError(f"the RTL of {path} changed while it was read: try again")
            (entry / "reading.json").write_text(json.dumps(asdict(reading)))

        found = json.loads((cached("sources", digest(asked, state), fill) / "reading.json").read_bytes())
        reading = Reading(**found | {"top": Top(**found["top"])})
        if watched.issuperset(reading.used):
            return reading, {name: contents[name] for name in reading.used}
        watched.update(reading.used)
        folders.update(reading.include_dirs, (str(Path(name).parent) for name in reading.used))


def _snapshot(files: Collection[str], folders: Collection[str]) -> tuple[dict[str, bytes], str]:
    """The files' contents, and a key that also changes when a search could find a namesake in their place."""
    contents, namesakes = {}, []
    for name in sorted(files):
        with suppress(OSError):
            contents[name] = Path(name).read_bytes()
    stems = {part.partition(".")[0] for name in files for part in name.split("/")} - {""}
    for folder in sorted(folders):
        with suppress(OSError):
            names = os.listdir(folder)  # noqa: PTH208
            namesakes += sorted(f"{folder}/{name}" for name in names if name.partition(".")[0] in stems)
    return contents, digest(*namesakes, *(part for item in contents.items() for part in item))


def _anchored(path: Path, parents: tuple[Path, ...]) -> Iterator[str]:
    """A list's words and those of the lists in it, with each path made absolute.

    Verilator would look only beside the list (-F) or only in the working folder (-f). We try one, then the
    other, so that a list need not say which kind it is. All other words are left for Verilator.
    """
    if path in parents:
        raise BuildError(f"{path} includes itself")
    text = _SINGLE_QUOTES.sub(r'"\1"', path.read_text(encoding="utf-8-sig", errors="replace"))

    def found(name: str, *, folder: bool = False) -> str | None:
        places = (os.path.normpath(base / _expanded(name)) for base in (path.parent, Path.cwd()))
        return next(filter(os.path.isdir if folder else os.path.isfile, places), None)

    words = [word for word in _COMMENT_OR_WORD.findall(text) if word and word not in _MODES]
    for before, word in pairwise(["", *words]):
        plain = _unquoted(word)
        if before in ("-f", "-F"):
            yield from _anchored(Path(found(plain) or path.parent / plain), (*parents, path))
        elif plain.startswith(("+incdir+", "-I")):
            names = plain.split("+")[2:] if plain[0] == "+" else [plain[2:]]
            folders = (found(name, folder=True) for name in names if name)
            yield from (_quoted(f"-I{folder}") for folder in folders if folder)
        elif word not in ("-f", "-F"):
            place = found(plain, folder=before == "-y")
            yield _quoted(place) if place else word


def _expanded(word: str) -> str:
    return os.path.expandvars(re.sub(r"\$\((\w+)\)", r"${\1}", word))


def _quoted(word: str) -> str:
    return re.sub(r"""([\s"'\\])""", r"\\\1", word)


def _unquoted(word: str) -> str:
    return re.sub(r'\\(.)|"', r"\1", word)


def _ask(verilator: Verilator, words: list[str], path: Path) -> Reading:
    with build_folder() as folder:
        (folder / "list.f").write_bytes(os.fsencode("\n".join(words)))
        command = [str(verilator.executable), *_ECHO_OPTIONS, "-f", "list.f", "--relative-includes"]
        step = partial(run, cwd=folder, env=verilator.env, what=f"reading {path}")
        elaborate = [*command, "--json-only", "--no-timing", "--Mdir", ".", "--prefix", "V", *QUIET_FLAGS]
        # A core may be built round a unit, so it comes first, unless the list names the unit as its top.
        for top in (UNIT_TOP,) if UNIT_TOP in words else (CORE_TOP, UNIT_TOP):
            try:
                said = step([*elaborate, "--top-module", top])
                break
            except BuildError as error:
                if not re.search(rf"--top-module '{top}' was not found|No top level module", str(error)):
                    raise
        else:
            raise BuildError(f"no file of {path} holds the module {CORE_TOP} (a core) or {UNIT_TOP} (a unit)")
        tree = _json(folder / "V.tree.json")
        opened = [file["filename"] for file in _json(folder / "V.tree.meta.json")["files"].values()]
        with suppress(BuildError):  # What only synthesis includes is part of the RTL too.
            text = step([*command, "-E", "-UVERILATOR", "-DSYNTHESIS", *QUIET_FLAGS])
            opened += re.findall(r'^`line \d+ "(.*)" 1$', unescaped(text), re.MULTILINE)

    used = sorted(
        {os.path.normpath(name) for name in opened if Path(name).is_absolute() and Path(name).is_file()}
    )
    heard = re.findall(r"^- V3Options\.cpp:\d+: +Option: (.*)", said, re.MULTILINE)
    heard = heard[: heard.index("--relative-includes")]
    pairs = list(pairwise(map(_unquoted, words)))

    def after(*prefixes: str) -> list[str]:
        return [word.removeprefix(start) for word in heard for start in prefixes if word.startswith(start)]

    def listed(word: str) -> str:
        """Verilator also looks for a listed name along its search path, and with its endings."""
        tail = f"/{os.path.normpath(word).lstrip('./')}"
        return word if word in used else min((name for name in used if tail in name), key=len, default=word)

    library_dirs = [name for option, name in pairs if option == "-y" and Path(name).is_absolute()]
    return Reading(
        top=read_top(tree, top),
        used=used,
        files=[listed(word) for word in heard if word[0] not in "-+" and not word.endswith(_NOT_RTL)],
        include_dirs=[*after("-I"), *library_dirs],
        library_dirs=library_dirs,
        library_files=[listed(name) for option, name in pairs if option == "-v"],
        defines=[
            define
            for word in heard
            if word.startswith(("+define+", "-D"))
            for define in (filter(None, word.split("+")[2:]) if word[0] == "+" else [word[2:]])
        ],
        overrides=after("-G", "-pvalue+"),
        options=[
            *filter(_MEANING.match, heard),
            *(word for pair in pairs if _MEANING_WITH_VALUE.match(pair[0]) for word in pair),
        ],
        memory_files=[
            as_text(name)
            for node in nodes(tree)
            if node["type"] == "READMEM"
            for name in constants(node["filenamep"])
        ],
    )


def _json(path: Path) -> Mapping[str, Any]:
    """Without the depths of long chains of logic, which would overflow the parser's stack."""
    text = re.sub(r"\n {200}.*", "", os.fsdecode(path.read_bytes()))
    found: Mapping[str, Any] = json.loads(unescaped(text), strict=False)
    return found
