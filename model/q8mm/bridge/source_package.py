"""Python source packages, for the files of ggml in them. They are only read: none of their code runs."""

import tarfile
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from q8mm.tools.cache import cached


@dataclass(frozen=True)
class SourcePackage:
    name: str
    version: str
    sha256: str | None = None

    @property
    def key(self) -> str:
        return f"{self.name}-{self.sha256[:12] if self.sha256 else self.version}"

    def extract(self, paths: Collection[str], folder: Path) -> None:
        """Copy files, named from the package's top, to the same paths in `folder`."""
        (file,) = cached("source-packages", self.key, self._download).iterdir()
        with tarfile.open(file) as archive:
            for member in archive:
                path = member.name.partition("/")[2]
                if path in paths and (content := archive.extractfile(member)):
                    (folder / path).parent.mkdir(parents=True, exist_ok=True)
                    (folder / path).write_bytes(content.read())

    def _download(self, folder: Path) -> None:
        from q8mm.bridge.index import download  # Slow to import.

        download(self.name, self.version, self.sha256, folder)
