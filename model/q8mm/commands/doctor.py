"""`q8mm doctor`: what is installed, and how to mend what is not."""

import argparse
import os
import platform
import shlex
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import metadata
from typing import Literal

from packaging.requirements import Requirement

from q8mm.commands import options
from q8mm.commands.output import print_json, print_table
from q8mm.errors import Error
from q8mm.tools import cache, conda, process, verilator
from q8mm.tools.outputs import nearest_writable

# What is absent is optional, or comes by itself on first use. Only what is broken fails the command.
Status = Literal["ok", "absent", "broken"]

_EXTRAS = {"tb": "the cocotb benches", "synth": "place and route"}
_LEAST_FREE_BYTES = 200e6


@dataclass(frozen=True)
class Finding:
    name: str
    status: Status
    detail: str
    remedy: str = ""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--install",
        nargs="*",
        choices=conda.names(),
        metavar="TOOL",
        help=f"first install or mend these of {', '.join(conda.names())} (default: verilator)",
    )
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    if args.install is not None:
        for name in args.install or (["verilator"] if verilator.is_pinned() else []):
            conda.environment(name, thorough=True)
    findings = list(_examine())
    healthy = all(finding.status != "broken" for finding in findings)
    if args.json:
        print_json({"ok": healthy, "findings": findings})
    else:
        print_table(["Part", "Status", "Detail"], [(f.name, f.status, f.detail) for f in findings])
        remedies = [f"{finding.name}: {finding.remedy}" for finding in findings if finding.remedy]
        if remedies:
            print("", *remedies, sep="\n")  # Outside the table, so that a command can be copied whole.
    return 0 if healthy else 1


def _examine() -> Iterator[Finding]:
    yield Finding("python", "ok", f"{platform.python_version()}, {sys.executable}")
    yield from (_extra(name, purpose) for name, purpose in _EXTRAS.items())
    yield _libpython()
    yield _cache()
    yield from _verilator()
    yield from (_environment(name) for name in conda.names() if name != "verilator")


def _extra(extra: str, purpose: str) -> Finding:
    found, wanted, clashes = [], [], []
    for requirement in map(Requirement, metadata.requires("q8mm") or []):
        if requirement.marker is None or not requirement.marker.evaluate({"extra": extra}):
            continue
        version = next((each.version for each in metadata.distributions(name=requirement.name)), None)
        if version is not None and requirement.specifier.contains(version, prereleases=True):
            found.append(f"{requirement.name} {version}")
            continue
        wanted.append(f"{requirement.name}{requirement.specifier}")
        if version is not None:
            clashes.append(f"{requirement.name} {version}")
    name = f"extra {extra}"
    if not wanted:
        return Finding(name, "ok", ", ".join(found))
    detail = f"for {purpose}" + (f"; other versions are installed: {', '.join(clashes)}" if clashes else "")
    return Finding(name, "absent", detail, shlex.join([sys.executable, "-m", "pip", "install", *wanted]))


def _libpython() -> Finding:
    try:
        from find_libpython import find_libpython
    except ImportError:
        return Finding("libpython", "absent", "not looked for without the tb extra")
    if library := find_libpython():
        return Finding("libpython", "ok", library)
    return Finding(
        "libpython",
        "broken",
        "this Python has no shared library, which cocotb needs",
        f"install libpython3.{sys.version_info.minor}, or use a Python built with --enable-shared",
    )


def _cache() -> Finding:
    folder, move = cache.cache_dir(), "set Q8MM_CACHE to another folder"
    try:
        nearest = nearest_writable(folder)
    except OSError:
        return Finding("cache", "broken", f"{folder} cannot be written", move)
    free = shutil.disk_usage(nearest).free
    builds = sum(manifest.parent.name != "conda" for manifest in folder.glob("*/*.manifest"))
    detail = f"{folder}, {builds} builds, {free / 1e9:.1f} GB free"
    if free < _LEAST_FREE_BYTES:
        return Finding("cache", "broken", detail, f"make room, or {move}")
    return Finding("cache", "ok", detail)


def _verilator() -> Iterator[Finding]:
    if verilator.is_pinned() and (pinned := _environment("verilator")).status != "ok":
        yield pinned
        yield Finding("compiler", "absent", "comes with verilator")
        return
    try:
        tool = verilator.find_verilator()
        process.run([tool.executable, "--version"], env=tool.env, what="running Verilator")
        compiler = process.run([tool.cxx, "--version"], env=tool.env, what="running the compiler")
    except Error as error:
        yield Finding("verilator", "broken", "cannot be used", str(error))
        return
    yield Finding("verilator", "ok", f"{tool.version}, {tool.executable}")
    yield Finding("compiler", "ok", compiler.splitlines()[0])


def _environment(name: str) -> Finding:
    if not conda.is_supported():
        return Finding(name, "absent", "pinned only for x86-64 Linux")
    lock, folder = conda.read_lock(name), conda.location(name)
    install = f"q8mm doctor --install {name}"
    if cache.is_whole(folder, thorough=True):
        return Finding(name, "ok", f"{lock.version}, {folder}")
    if os.path.lexists(folder):
        return Finding(name, "broken", f"{folder} is unfinished or damaged", install)
    return Finding(name, "absent", f"{lock.version} is fetched on first use ({lock.download_size})", install)
