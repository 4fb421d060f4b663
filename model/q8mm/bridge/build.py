"""Building the plug-in's libraries: one loader for all programs, and a backend for each ggml."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from q8mm.tools.cache import cached, digest
from q8mm.tools.paths import build_folder, plain_path
from q8mm.tools.process import run
from q8mm.tools.verilator import find_verilator

_NATIVE = Path(__file__).with_name("native")
# Plain C, so that no C++ library of ours gets into the program ahead of its own.
_FLAGS = ("-x", "c", "-std=gnu11", "-O2", "-fPIC", "-fvisibility=hidden", "-shared", "-pthread")
# A ggml whose functions have changed must not build.
_CHECKS = ("-Werror=incompatible-pointer-types", "-Werror=implicit-function-declaration")
_LINK_FLAGS = ("-static-libgcc", "-Wl,--as-needed", "-ldl")


def build_loader(cflags: Sequence[str] = ()) -> Path:
    return _build("loader", {}, cflags)


def build_log_flusher() -> Path:
    return _build("flush", {}, ())


def build_backend(headers: Mapping[str, bytes], cflags: Sequence[str] = ()) -> Path:
    features = ["-DHAS_COMPUTE_FLAG"] if b"GGML_TENSOR_FLAG_COMPUTE" in headers["ggml.h"] else []
    return _build("backend", headers, [*features, *cflags])


def _build(name: str, headers: Mapping[str, bytes], cflags: Sequence[str]) -> Path:
    """The library's path, which has no space or colon for LD_PRELOAD to split at."""
    tools = find_verilator()
    library = f"libq8mm-{name}.so"
    ours = ("channel.h", "fit.h", f"{name}.c")
    files = {**headers, **{file: (_NATIVE / file).read_bytes() for file in ours}}
    arguments = [*_FLAGS, *_CHECKS, *cflags, f"{name}.c", "-o", library, *_LINK_FLAGS]

    def build(entry: Path) -> None:
        with build_folder() as folder:
            for file, content in files.items():
                (folder / file).write_bytes(content)
            run([tools.cxx, *arguments], cwd=folder, env=tools.env, what=f"building the plug-in's {name}")
            shutil.copy(folder / library, entry)

    return plain_path(cached("plug-in", digest(tools.identity, *arguments, *files.values()), build)) / library
