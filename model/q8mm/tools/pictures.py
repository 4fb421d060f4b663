"""Pictures as output files. Each names the command that drew it, so that only that command replaces it."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from q8mm.tools.outputs import OutputKind, OutputPath, marked

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# How matplotlib starts each format, and how it writes the creator. Other formats have no place for one.
_STARTS = {".png": b"\x89PNG", ".svg": b"<?xml", ".pdf": b"%PDF-1.4\n%\xac\xdc \xab\xba\n"}
_CREATORS = {".png": b"Creator\0%s", ".svg": b"<dc:title>%s</dc:title>", ".pdf": b"/Creator (%s)"}


@dataclass(frozen=True)
class PictureKind:
    creator: str
    """As in "q8mm timeline"."""

    def check(self, path: OutputPath) -> Path:
        return self._kind.check(path)

    def save(self, figure: "Figure", path: OutputPath) -> None:
        with self._kind.writing(path) as draft:
            figure.savefig(draft, metadata={"Creator": self.creator})

    @property
    def _kind(self) -> OutputKind:
        return OutputKind(f"a picture from `{self.creator}`", self._wrote, tuple(_STARTS))

    def _wrote(self, path: Path) -> bool:
        suffix = path.suffix.lower()
        creator = _CREATORS[suffix] % self.creator.encode()
        return marked(_STARTS[suffix])(path) and creator in path.read_bytes()
