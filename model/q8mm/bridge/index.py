"""Downloading a source package from the index that pip is set to use. It is slow to import."""

import ast
import ssl
import subprocess
import sys
from pathlib import Path
from typing import cast
from urllib.request import getproxies, proxy_bypass

import httpx2
from unearth import PackageFinder, UnpackError
from unearth.auth import MultiDomainBasicAuth
from unearth.fetchers import Fetcher, PyPIClient

from q8mm.errors import ToolError

_TIMEOUT_SECONDS = 120


class _Transport(httpx2.BaseTransport):
    """Opens only the proxy that a request needs. httpx would open all, and fail on one that it lacks."""

    def __init__(self, proxy: str | None, certificates: str | None) -> None:
        self._proxy = proxy
        self._verify = ssl.create_default_context(cafile=certificates)

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        proxies = {} if proxy_bypass(request.url.netloc.decode()) else getproxies()
        proxy = self._proxy or proxies.get(request.url.scheme) or proxies.get("all")
        proxy = f"http://{proxy}" if proxy and "://" not in proxy else proxy
        once = httpx2.Limits(max_keepalive_connections=0)  # So the response is all that there is to close.
        return httpx2.HTTPTransport(verify=self._verify, proxy=proxy, limits=once).handle_request(request)


def download(name: str, version: str, sha256: str | None, folder: Path) -> None:
    """Without `sha256`, the file is checked against the hash that the index gives."""
    wanted = f"the source of {name} {version}"
    print(f"q8mm: downloading {wanted}, for ggml's headers", file=sys.stderr, flush=True)
    settings = _pip_settings()
    default_index = PackageFinder().sources[0]["url"]
    indexes = [settings.get("index-url", default_index), *settings.get("extra-index-url", "").split()]
    if settings.get("no-index", "").lower() in ("1", "true", "yes", "on"):
        indexes = []
    try:
        with PyPIClient(
            trusted_hosts=settings.get("trusted-host", "").split(),
            transport=_Transport(settings.get("proxy"), settings.get("cert")),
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
            found = finder.find_best_match(f"{name}=={version}").best
            if found is None:
                raise UnpackError("pip's index does not offer it, or cannot be reached")
            file = finder.download(found.link, folder, hashes={"sha256": [sha256]} if sha256 else None)
            if file.parent != folder:  # A local file is checked where it lies.
                (folder / file.name).write_bytes(file.read_bytes())
    except (UnpackError, ValueError, httpx2.HTTPError) as error:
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
