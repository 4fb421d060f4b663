"""Source packages from the index that pip is set to use. They are only read: none of their code runs."""

import ast
import ssl
import subprocess
import sys
import tarfile
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from q8mm.errors import ToolError
from q8mm.tools.cache import cached

_TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class SourcePackage:
    name: str
    version: str
    sha256: str

    def extract(self, paths: Collection[str], folder: Path) -> None:
        """Copy files, named from the package's top, side by side into `folder`."""
        (file,) = cached("source-packages", f"{self.name}-{self.sha256[:12]}", self._download).iterdir()
        with tarfile.open(file) as archive:
            for member in archive:
                if member.name.partition("/")[2] in paths and (content := archive.extractfile(member)):
                    (folder / Path(member.name).name).write_bytes(content.read())

    def _download(self, folder: Path) -> None:
        import httpx2  # Slow to import.
        from unearth import PackageFinder, UnpackError
        from unearth.auth import MultiDomainBasicAuth
        from unearth.fetchers import Fetcher, PyPIClient

        wanted = f"the source of {self.name} {self.version}"
        print(f"q8mm: downloading {wanted}, for ggml's headers", file=sys.stderr, flush=True)
        settings = _pip_settings()
        default_index = PackageFinder().sources[0]["url"]
        indexes = [settings.get("index-url", default_index), *settings.get("extra-index-url", "").split()]
        if settings.get("no-index", "").lower() in ("1", "true", "yes", "on"):
            indexes = []
        try:
            with PyPIClient(
                trusted_hosts=settings.get("trusted-host", "").split(),
                verify=ssl.create_default_context(cafile=settings.get("cert")),
                proxy=settings.get("proxy"),
                timeout=_TIMEOUT_SECONDS,
                follow_redirects=True,
            ) as client:
                client.auth = MultiDomainBasicAuth(index_urls=indexes, prompting=False)
                finder = PackageFinder(cast(Fetcher, client), no_binary=[":all:"], ignore_compatibility=True)
                finder.sources.clear()
                for place in settings.get("find-links", "").split():
                    finder.add_find_links(place)
                for index in indexes:
                    finder.add_index_url(index)
                found = finder.find_best_match(f"{self.name}=={self.version}").best
                if found is None:
                    raise UnpackError("pip's index does not offer it, or cannot be reached")
                file = finder.download(found.link, folder, hashes={"sha256": [self.sha256]})
                if file.parent != folder:  # A local file is checked where it lies.
                    (folder / file.name).write_bytes(file.read_bytes())
        except (UnpackError, httpx2.HTTPError) as error:
            raise ToolError(
                f"cannot download {wanted}: {error}. --ggml-source takes the headers from a folder instead."
            ) from error


def _pip_settings() -> dict[str, str]:
    """What `pip download` would go by, from its files and its environment variables."""
    listing = subprocess.run(
        [sys.executable, "-P", "-m", "pip", "config", "list"],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    rows = [line.split("=", 1) for line in listing.stdout.splitlines() if "=" in line]
    return {
        key.removeprefix(section): ast.literal_eval(value)
        for section in ("global.", "download.", ":env:.")
        for key, value in rows
        if key.startswith(section)
    }
