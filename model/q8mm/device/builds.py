"""Which build of a simulator opens new cores: the plain one, and the guided one once that pays."""

import atexit
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from q8mm.device.unit import AnyDriver, drive
from q8mm.errors import BuildError, Error
from q8mm.simulator.build import Recipe
from q8mm.simulator.config import Config, get_config
from q8mm.simulator.simulator import Simulator
from q8mm.simulator.sources import RtlPath, read_sources, users_list
from q8mm.tools.process import run, stop_all
from q8mm.tools.progress import progress

logger = logging.getLogger(__name__)

CHOICES = ("auto", "plain", "guided")
"""Of `Q8MM_BUILD`."""

# CPU-seconds that a plain build has simulated for, over all processes. From the first on, the guided one is
# made on the side. If processes keep ending before it is done, a new device waits for it from the second on.
_START_AFTER, _WAIT_AFTER = 20, 200
_BACKGROUND_NICENESS = 10
_EXIT_SECONDS = 3


def build_choice() -> str:
    choice = os.environ.get("Q8MM_BUILD", "").strip().lower() or "auto"
    if choice not in CHOICES:
        raise ValueError(f"Q8MM_BUILD must be one of {', '.join(CHOICES)}, not {choice!r}")
    return choice


class Builds:
    """Any thread may use it. `library` changes once at most, from the plain build to the guided one."""

    def __init__(self, config: Config, rtl: RtlPath) -> None:
        choice, self.sources = build_choice(), read_sources(rtl)
        self._config, self._rtl, self._recipe = config, users_list(rtl), Recipe(config, self.sources)
        guided = None if choice == "plain" else self._recipe.find_guided()
        self.library = guided or self._recipe.plain()
        self.kind = "guided" if guided else "plain"
        self._ledger = self.library.with_name("seconds")  # A byte for each, since appending needs no lock.
        self._unrecorded = 0.0
        self._lock = threading.Lock()
        self._may_start = choice != "plain" and not guided
        if self._may_start and (choice == "guided" or self._record(0) >= _WAIT_AFTER):
            self._may_start = False
            with progress(f"optimising the simulator of {config.name}", None):
                self._guide(0)

    def open_core(self) -> AnyDriver:
        return drive(Simulator(self.library, self._config), self._config)

    @contextmanager
    def simulating(self) -> Iterator[None]:
        """Counts this thread's time in the block."""
        started = time.thread_time()
        yield
        if self._may_start and self._lock.acquire(blocking=False):
            try:
                seconds, self._unrecorded = divmod(self._unrecorded + time.thread_time() - started, 1)
                if self._may_start and seconds and self._record(int(seconds)) >= _START_AFTER:
                    self._may_start = False
                    thread = threading.Thread(target=self._guide, args=[_BACKGROUND_NICENESS], daemon=True)
                    thread.start()
                    atexit.register(_give_up, thread)
            finally:
                self._lock.release()

    def _record(self, seconds: int) -> int:
        """Add to the ledger, and give its total. A cache that cannot be written to gets no guided build."""
        with suppress(OSError), self._ledger.open("ab", buffering=0) as ledger:
            ledger.write(bytes(seconds))
            return ledger.tell()
        return 0

    def _guide(self, niceness: int) -> None:
        """In a process of its own, which cleans up after itself however this one ends."""
        try:
            _python(__name__, self._config.name, self._rtl, self._recipe.key, str(niceness))
        except Error as error:
            if threading.main_thread().is_alive():  # Otherwise it was given up.
                level = logging.INFO if niceness else logging.WARNING
                logger.log(level, "the simulator stays as it is: %s", error)
                with suppress(OSError):
                    self._ledger.unlink()
        if guided := self._recipe.find_guided():
            self.library, self.kind = guided, "guided"


def _give_up(thread: threading.Thread) -> None:
    if thread.is_alive():
        stop_all()
        thread.join(_EXIT_SECONDS)


def _python(module: str, *arguments: str, cwd: Path | None = None) -> str:
    env = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    code = f"import sys, {module} as it; it.main(*sys.argv[1:])"
    return run([sys.executable, "-P", "-c", code, *arguments], what="guiding its build", cwd=cwd, env=env)


def main(config: str, rtl: str, key: str, niceness: str) -> None:
    """The process that makes the guided build."""

    def end(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_IGN)
        sys.exit(1)

    def train(library: Path, folder: Path) -> str:
        return _python("q8mm.device.training", str(library), config, cwd=folder).splitlines()[-1]

    signal.signal(signal.SIGTERM, end)
    os.nice(int(niceness))
    try:
        recipe = Recipe(get_config(config), read_sources(rtl))
        if recipe.key != key:
            raise BuildError("the RTL has changed")
        recipe.guided(train)
    except Error as error:
        sys.exit(f"error: {error}")
