"""A job in a file, with all that it takes to run it again.

The file is an uncompressed ZIP archive: `job.json`, and the raw bytes of each array among the fields of
`Job`. So reading executes nothing, takes no more memory than the file's size, and checks every byte's CRC.
A new field of `Job` is stored with no change here if it is a QTensor, an array or a JSON scalar, and older
files leave it at its default. Once a version is released, a new field needs a new version.
"""

import json
import os
import struct
import zipfile
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import IO, Any, TypedDict, Unpack

import numpy as np

from q8mm.device.driver import Matrix
from q8mm.device.job import MAX_SIZE, Job
from q8mm.errors import Error
from q8mm.formats import QTensor, from_bytes
from q8mm.formats.sparse import SparseTensor
from q8mm.simulator.config import CONFIGS, Config, get_config
from q8mm.tools.outputs import OutputKind

VERSION = 2
"""Version 2 adds formats, the feature `queue` and settings, which the first release would call damage."""
SUFFIX = ".q8job"
MAX_OUTPUTS = 1 << 30
"""The most that M·N may be. A small file could otherwise ask for terabytes."""

_KIND = "q8mm job"
_MANIFEST = "job.json"
_MAX_MANIFEST_BYTES = 1 << 20
_MAX_REASON = 1 << 15
_MAX_ADDRESS = 1 << 64
_MAX_STRIDE = 1 << 32
_FIRST_SETTINGS = {
    *("rows", "cols", "bus_bytes", "tile_m", "tile_n", "chunk_blocks", "formats", "features"),
    *("read_latency", "write_latency", "outstanding", "bandwidth"),
}
_DTYPES = ("|b1", "|i1", "|u1", "<i2", "<u2", "<i4", "<u4", "<f2", "<f4")
# What zipfile, json and our own constructors raise over bad content. RuntimeError covers deep nesting.
_DAMAGE = (zipfile.BadZipFile, struct.error, EOFError, OSError, OverflowError, RuntimeError, TypeError)

Scalar = bool | int | float | str
JobPath = str | os.PathLike[str]


class JobFileError(Error):
    """A saved job cannot be read."""


class Details(TypedDict, total=False):
    """The optional fields of `SavedJob`."""

    rtl_hash: str | None
    placement: Mapping[str, Matrix]
    seed: int | None
    bench: Mapping[str, Scalar]
    reason: str


@dataclass(frozen=True)
class SavedJob:
    job: Job
    config: Config
    rtl_hash: str | None = None
    placement: Mapping[str, Matrix] = field(default_factory=dict)
    """Where a bench had each matrix, by its name in `Descriptor`."""
    seed: int | None = None
    bench: Mapping[str, Scalar] = field(default_factory=dict)
    """A bench's other settings, such as its stalls."""
    reason: str = ""
    """Why it was saved."""

    def __post_init__(self) -> None:
        m, n, k = self.job.shape
        if max(m, n, k) > MAX_SIZE or m * n > MAX_OUTPUTS:
            raise ValueError(
                f"{m}×{n}×{k} is over the limits: {MAX_SIZE} for each size, and {MAX_OUTPUTS} for M·N"
            )
        for name, matrix in self.placement.items():
            address, stride = _typed(matrix.address, int), _typed(matrix.stride, int)
            if not (0 <= address < _MAX_ADDRESS and 0 <= stride < _MAX_STRIDE):
                raise ValueError(f"the place of {name!r} does not fit the registers: {matrix}")
        for value in self.bench.values():
            _typed(value, Scalar)
        _typed(self.rtl_hash, str | None)
        _typed(self.seed, int | None)
        _typed(self.reason, str)


def save(path: JobPath, job: Job, config: str | Config | None = None, **details: Unpack[Details]) -> Path:
    """Write the file whole or not at all, for its owner's eyes. It replaces nothing but another saved job."""
    saved = SavedJob(job, get_config(config), **details)
    with JOB_FILE.writing(path) as draft, draft.open("wb") as file:
        _write(file, saved)
    return Path(path).expanduser()


def load(path: JobPath) -> SavedJob:
    """Read a saved job, or raise `JobFileError`."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise JobFileError(f"{path} is not a file" if path.exists() else f"there is no file {path}")
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return _read(archive, path)
        except KeyError as error:
            raise JobFileError(f"{path} is damaged, or is no saved job: missing: {error}") from error
        except (*_DAMAGE, ValueError) as error:
            raise JobFileError(f"{path} is damaged, or is no saved job: {error}") from error


def _job_fields() -> list[str]:
    return [field.name for field in fields(Job)]


def _is_saved_job(path: Path) -> bool:
    try:
        return bool(load(path))
    except JobFileError:
        return False


JOB_FILE = OutputKind("a saved job", _is_saved_job, mode=0o600)


def _write(file: IO[bytes], saved: SavedJob) -> None:
    entries: dict[str, object] = {}
    arrays = {}
    for name in _job_fields():
        value = getattr(saved.job, name)
        if isinstance(value, QTensor):
            entries[name], arrays[name] = {"format": value.format, "shape": value.shape}, value.data
        elif isinstance(value, SparseTensor):
            entries[name], arrays[name] = {"layout": "bitmap", "shape": value.shape}, value.data
        elif isinstance(value, np.ndarray) and value.dtype.str in _DTYPES:
            entries[name], arrays[name] = {"dtype": value.dtype.str, "shape": value.shape}, value
        elif value is not None:
            entries[name] = _typed(value, Scalar)
    manifest = {
        "kind": _KIND,
        "version": VERSION,
        "job": entries,
        "config": asdict(saved.config),
        "rtl_hash": saved.rtl_hash,
        "placement": {name: asdict(matrix) for name, matrix in saved.placement.items()},
        "seed": saved.seed,
        "bench": dict(saved.bench),
        "reason": saved.reason[:_MAX_REASON],
    }
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, indent=2) + "\n")
        for name, array in arrays.items():
            archive.writestr(zipfile.ZipInfo(name), np.ravel(array).view(np.uint8).data)


def _read(archive: zipfile.ZipFile, path: Path) -> SavedJob:
    file_bytes = path.stat().st_size
    manifest = _typed(json.loads(_member(archive, _MANIFEST, min(file_bytes, _MAX_MANIFEST_BYTES))), dict)
    if manifest["kind"] != _KIND or _typed(manifest["version"], int) < 1:
        raise ValueError(f"its {_MANIFEST} is of another kind")
    if manifest["version"] > VERSION:
        raise JobFileError(
            f"{path} has format version {manifest['version']}, and this q8mm reads {VERSION}: upgrade it"
        )
    entries, config = _typed(manifest["job"], dict), _typed(manifest["config"], dict)
    if unknown := entries.keys() - _job_fields():
        raise ValueError(f"a job has no field {min(unknown)!r}")
    # A default may change, so none stands in for a setting of the first version.
    if missing := _FIRST_SETTINGS - config.keys():
        raise KeyError(min(missing))
    if any(isinstance(value, bool) for value in config.values()):
        raise TypeError("a setting is a number, not true or false")
    # The first version has no clock, and its named configurations keep their names.
    named = (each for each in CONFIGS.values() if Config(**{"clock_mhz": each.clock_mhz, **config}) == each)
    return SavedJob(
        job=Job(**{name: _field(archive, name, entry, file_bytes) for name, entry in entries.items()}),
        config=next(named, Config(**config)),
        rtl_hash=manifest["rtl_hash"],
        placement={name: Matrix(**place) for name, place in _typed(manifest["placement"], dict).items()},
        seed=manifest["seed"],
        bench=_typed(manifest["bench"], dict),
        reason=manifest["reason"],
    )


def _field(archive: zipfile.ZipFile, name: str, entry: object, most_bytes: int) -> Any:
    if not isinstance(entry, dict):
        return _typed(entry, Scalar)
    raw, shape = _member(archive, name, most_bytes), _typed(entry["shape"], list)
    if "format" in entry:
        return from_bytes(raw, entry["format"], shape)
    if entry.get("layout") == "bitmap":
        n, k = (_typed(size, int) for size in shape)
        return SparseTensor(np.frombuffer(raw, np.uint8), (n, k))
    if entry["dtype"] not in _DTYPES:
        raise ValueError(f"{name} has the unknown type {entry['dtype']!r}")
    return np.frombuffer(raw, entry["dtype"]).reshape(shape)


def _member(archive: zipfile.ZipFile, name: str, most_bytes: int) -> bytes:
    info = archive.getinfo(name)
    if info.compress_type != zipfile.ZIP_STORED:
        raise ValueError(f"{name} is compressed (`zip -0` stores a file as it is)")
    if max(info.file_size, info.compress_size) > most_bytes:
        raise ValueError(f"{name} claims more than {most_bytes} bytes")
    return archive.read(info)


def _typed(value: Any, kind: Any) -> Any:
    if not isinstance(value, kind):
        raise TypeError(f"expected {getattr(kind, '__name__', kind)}, not {type(value).__name__}")
    return value
