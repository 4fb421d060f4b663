"""The program that downloads and links a lock's packages: `python -m q8mm.tools.installer LOCK FOLDER`.

It is a process of its own because py-rattler's threads can neither be stopped nor survive a fork, and
because it needs an event loop. It ends when its standard input closes, so it never outlives the process that
holds the cache entry's lock. Why it failed goes to standard output.
"""

import asyncio
import itertools
import os
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

import rattler
from rattler.install import InstallerReporter
from rattler.package_cache import PackageCache, ValidationMode

from q8mm.tools.cache import cache_dir
from q8mm.tools.conda import Lock, Package
from q8mm.tools.paths import plain_name
from q8mm.tools.progress import progress

_STALL_SECONDS = 120


class _Downloads(InstallerReporter):
    """Moves the bar, and notices a stall. The client's own timeout would also end a slow download."""

    def __init__(self, advance: Callable[[float], None]) -> None:
        self._advance = advance
        self._tokens = itertools.count()
        self._received: dict[int, int] = {}
        self._last_news = time.monotonic()

    def on_download_start(self, cache_entry: int) -> int:
        self._last_news = time.monotonic()
        token = next(self._tokens)
        self._received[token] = 0
        return token

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self._last_news = time.monotonic()
        self._advance(progress - self._received[download_idx])
        self._received[download_idx] = progress

    def on_download_completed(self, download_idx: int) -> None:
        self._received.pop(download_idx, None)

    def is_stalled(self) -> bool:
        return bool(self._received) and time.monotonic() - self._last_news > _STALL_SECONDS


async def install(lock: Lock, folder: Path) -> None:
    channel = rattler.Channel(os.environ.get("Q8MM_CONDA_MIRROR") or lock.channel)
    # Installed files are hard links to downloaded ones, so damage to one is damage to both.
    packages = PackageCache.new_layered([cache_dir() / "downloads"], validation_mode=ValidationMode.full())
    with progress(lock.name, sum(package.size for package in lock.packages)) as advance:
        downloads = _Downloads(advance)  # type: ignore[abstract]  # The other callbacks may do nothing.
        work = asyncio.create_task(
            rattler.install(
                [_record(channel.base_url, package) for package in lock.packages],
                folder,
                alternative_target_prefix=plain_name(folder),
                package_cache=packages,
                reporter=downloads,
            )
        )
        while not work.done():
            if downloads.is_stalled():
                raise TimeoutError(f"nothing came from {channel.base_url} for {_STALL_SECONDS} s")
            await asyncio.wait([work], timeout=0.2)
        work.result()


def _record(channel: str, package: Package) -> rattler.RepoDataRecord:
    record = rattler.PackageRecord(
        package.name,
        package.version,
        rattler.BuildString(package.build),
        build_number=0,
        subdir=package.subdir,
        noarch="python" if package.noarch_python else None,
        sha256=bytes.fromhex(package.sha256),
        size=package.size,
    )
    file_name = f"{package.name}-{package.version}-{package.build}{package.extension}"
    return rattler.RepoDataRecord(record, file_name, f"{channel}{package.subdir}/{file_name}", channel)


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def main() -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    lock_file, folder = map(Path, sys.argv[1:])
    status = 1
    try:
        asyncio.run(install(Lock.read(lock_file), folder))
        status = 0
    except (Exception, KeyboardInterrupt) as error:
        print(error, flush=True)
    os._exit(status)  # An orderly exit would race with py-rattler's threads.


if __name__ == "__main__":
    main()
