"""The program that downloads and links a lock's packages: `python -m q8mm.tools.installer LOCK FOLDER`.

It is a process of its own because py-rattler's threads can neither be stopped nor survive a fork, and
because it needs an event loop. It ends when its standard input closes, so it never outlives the process that
holds the cache entry's lock. Why it failed goes to standard output.
"""

import asyncio
import os
import sys
import threading
from pathlib import Path

import rattler
from rattler.package_cache import PackageCache, ValidationMode

from q8mm.tools.cache import cache_dir
from q8mm.tools.conda import Lock, Package
from q8mm.tools.paths import plain_name

_STALL_SECONDS = 120


async def install(lock: Lock, folder: Path) -> None:
    channel = rattler.Channel(os.environ.get("Q8MM_CONDA_MIRROR") or lock.channel)
    # Installed files are hard links to downloaded ones, so damage to one is damage to both.
    downloads = PackageCache.new_layered([cache_dir() / "downloads"], validation_mode=ValidationMode.full())
    await rattler.install(
        [_record(channel.base_url, package) for package in lock.packages],
        folder,
        alternative_target_prefix=plain_name(folder),
        package_cache=downloads,
        client=rattler.Client(timeout=_STALL_SECONDS),
    )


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
