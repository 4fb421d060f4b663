"""Running a program as if we were not there: it has our streams and terminal, and gets our signals."""

import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress

from q8mm.errors import ToolError

_POLL_SECONDS = 0.05
_GRACE_SECONDS = 2


def supervise(
    command: Sequence[str], env: Mapping[str, str], failed: Callable[[], object], output: int | None = None
) -> int:
    """The exit code, negative for a signal. The program is ended once `failed()`. Main thread only."""
    keys = {signal.SIGINT, signal.SIGQUIT}
    others = {signal.SIGHUP, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM}
    # What we ignore, as under nohup, the program inherits as ignored.
    forwarded = {number for number in keys | others if signal.getsignal(number) != signal.SIG_IGN}
    pending: list[int] = []
    with ExitStack() as stack:
        # The handlers catch what comes between two waits.
        for number in forwarded:
            before = signal.signal(number, lambda number, _: pending.append(number))
            stack.callback(signal.signal, number, before)
        try:
            program = subprocess.Popen(command, env=env, stdout=output, stderr=output, close_fds=False)
        except OSError as error:
            raise ToolError(f"cannot run {command[0]}: {error.strerror}") from error
        stack.callback(_end, program)
        awaited = forwarded | {signal.SIGCHLD}
        stack.callback(
            signal.pthread_sigmask, signal.SIG_SETMASK, signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
        )
        while program.poll() is None and not failed():
            caught = signal.sigtimedwait(awaited, _POLL_SECONDS)
            # A terminal sends its keys' signals to the program too, and llama.cpp quits on a second Ctrl-C.
            if caught and caught.si_signo in (others if caught.si_code > 0 else forwarded):
                pending.append(caught.si_signo)
            while pending:
                program.send_signal(pending.pop(0))
    return program.returncode


def _end(program: subprocess.Popen[bytes]) -> None:
    program.terminate()
    with suppress(subprocess.TimeoutExpired):
        program.wait(_GRACE_SECONDS)
    program.kill()
    program.wait()
