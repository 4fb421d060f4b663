"""A way to multiply quantised matrices on the host: ggml's, the exact sum, or a user's function."""

import importlib.util
import inspect
import sys
import threading
import traceback
from collections.abc import Callable
from functools import cache
from importlib.machinery import SourceFileLoader
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from q8mm.device.job import Job, Output
from q8mm.errors import Error
from q8mm.formats import QTensor
from q8mm.formats.arrays import as_array
from q8mm.formats.blocks import Floats
from q8mm.reference import exact
from q8mm.tools.cache import digest

Function = Callable[[QTensor, QTensor], ArrayLike]
"""Takes (N, K) weights and (M, K) activations, and gives float32 of shape (M, N)."""

SPELLINGS = "ggml, exact or FILE.py:FUNCTION"

_TITLES = {"ggml": "ggml", "exact": "the exact sum"}
_one_at_a_time = threading.RLock()  # A user's function need not be safe for threads.


class Arithmetic:
    name: str
    """As a command line spells it, in any folder."""
    title: str
    """As a sentence names it."""

    def __init__(self, chosen: "str | Function | Arithmetic" = "ggml") -> None:
        self._function: Function | None = None
        if isinstance(chosen, Arithmetic):
            vars(self).update(vars(chosen))
        elif callable(chosen):
            self._function, self.name = chosen, _spelling(chosen)
            self.title = getattr(chosen, "__name__", type(chosen).__name__)
        elif not isinstance(chosen, str):
            raise TypeError(f"arithmetic is a function or a name ({SPELLINGS}), not {type(chosen).__name__}")
        elif (name := chosen.strip().lower()) in _TITLES:
            self.name, self.title = name, _TITLES[name]
        else:
            file, _, self.title = chosen.rpartition(":")
            if not file or not self.title.isidentifier():
                raise ValueError(f"{chosen!r} names no arithmetic: write {SPELLINGS}")
            path = Path(file).expanduser().resolve()
            self._function, self.name = _load(path, self.title), f"{path}:{self.title}"

    def __repr__(self) -> str:
        return f"Arithmetic({self.name!r})"

    def __call__(self, w: QTensor, xq: QTensor, sums: Floats | None = None) -> Floats:
        """`sums + xq @ w.T` for matrices. A user's function sees no `sums`: they are added to its result."""
        job = Job(w, xq, sums)  # This checks the operands.
        if self._function is None or not job.macs:
            return exact.matmul(w, xq, sums) if self.name == "exact" else job.expected()
        try:
            with _one_at_a_time:
                y = as_array(self._function(w, xq)).copy()
        except Exception as error:
            raise Error(f"{self.title} failed{_where_and_why(error)}") from error
        if y.shape != job.shape[:2] or y.dtype.kind not in "fiu":
            raise ValueError(
                f"{self.title} must return float32 of shape (M, N) = {job.shape[:2]}, "
                f"not {y.dtype} of shape {y.shape}"
            )
        with np.errstate(all="ignore"):
            y = y.astype(np.float32, order="C", copy=False)
            return y if sums is None else sums + y

    def output(self, job: Job) -> Output:
        """The job's output, if its sums come from this arithmetic. The stages are always the core's."""
        return job.apply_stages(self(job.dense_w(), job.x, job.sums))


def _load(path: Path, name: str) -> Function:
    if not path.is_file():
        raise ValueError(f"there is no file {path}, in which to find the function {name}")
    with _one_at_a_time:
        names = _import(path, path.stat().st_mtime_ns)
    if not callable(function := names.get(name)):
        raise ValueError(f"{path} has no function {name}")
    return function


@cache
def _import(path: Path, _changed: int) -> dict[str, object]:
    """As a module of its own, which can import the files beside it."""
    loader = SourceFileLoader(f"_q8mm_arithmetic_{digest(str(path))}", str(path))
    spec = importlib.util.spec_from_file_location(loader.name, path, loader=loader)
    assert spec is not None
    sys.modules[loader.name] = module = importlib.util.module_from_spec(spec)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    try:
        exec(loader.source_to_code(path.read_bytes(), path), vars(module))  # This leaves no __pycache__.
    except (Exception, SystemExit) as error:
        raise Error(f"{path} cannot be imported{_where_and_why(error)}") from error
    return vars(module)


def _spelling(function: Function) -> str:
    """A function that no command line can name, such as a lambda, leaves the user a blank to fill."""
    if inspect.isfunction(function) and function.__globals__.get(function.__name__) is function:
        return f"{Path(inspect.getfile(function)).absolute()}:{function.__name__}"
    return "FILE.py:FUNCTION"


def _where_and_why(error: BaseException) -> str:
    """The user's own frames, since a command shows no traceback."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    return f":\n{''.join(traceback.format_list(frames) + traceback.format_exception_only(error))}".rstrip()
