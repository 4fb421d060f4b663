"""Downloading and linking the packages of a lock, with py-rattler."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import rattler

from q8mm.errors import ToolError
from q8mm.tools.cache import cache_dir
from q8mm.tools.conda import Lock, Package
from q8mm.tools.paths import plain_path


def install(lock: Lock, folder: Path) -> None:
    import sys

    print(f"q8mm: installing {lock.name} ({lock.download_bytes / 1e6:.0f} MB) in {folder}", file=sys.stderr)
    records = [_record(lock.channel, package) for package in lock.packages]
    work = rattler.install(
        records, folder, cache_dir=cache_dir() / "downloads", alternative_target_prefix=plain_path(folder)
    )
    try:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(asyncio.run, work).result()
    except Exception as error:
        raise ToolError(f"cannot install {lock.name}: {error}") from error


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
    base = rattler.Channel(channel).base_url
    file_name = f"{package.name}-{package.version}-{package.build}{package.extension}"
    return rattler.RepoDataRecord(record, file_name, f"{base}{package.subdir}/{file_name}", base)
