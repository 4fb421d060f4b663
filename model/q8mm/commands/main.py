"""The frame of the `q8mm` command.

A subcommand is a module of this package with `add_arguments(parser)` and `run(args) -> int`. Only the one
that was chosen is imported.
"""

import argparse
import importlib
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from q8mm.commands.output import prepare_streams, printable
from q8mm.errors import Error
from q8mm.tools import process

COMMANDS = {
    "doctor": "tell what is installed, and how to mend what is not",
    "check": "run a model's matrices through the RTL and compare every bit",
    "soak": "run random jobs with stalls, bus errors and aborts, and compare every bit",
    "timeline": "draw where a job's cycles go",
    "trace": "write the waves of a window of a job's cycles",
    "bench": "measure cycles, utilisation and simulation speed",
    "profile": "project a model's tokens per second on the core",
    "explore": "search the configurations that fit a board for the fastest on a model",
    "run": "run a ggml program with its large matmuls on the RTL",
    "accuracy": "tell what a unit, a core or a Python function does to a model",
    "synth": "synthesise the core and report its area and clock",
    "export": "write a configuration as one plain Verilog file",
}


def main(argv: Sequence[str] | None = None) -> int:
    return exit_status("q8mm", lambda: _run(sys.argv[1:] if argv is None else argv))


def exit_status(program: str, command: Callable[[], int]) -> int:
    """Run a command. What a user can mend ends as a message on stderr, with no traceback."""
    try:
        prepare_streams()
        with _interruptible():
            status = command()
        sys.stdout.flush()
    except KeyboardInterrupt as interrupt:
        return 128 + getattr(interrupt, "number", signal.SIGINT)
    except BrokenPipeError:
        # The reader has left, as in `| head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (Error, ValueError, OSError) as error:
        message = "\n".join(map(printable, str(error).expandtabs().split("\n")))
        print(f"{program}: error: {message}", file=sys.stderr)
        return 1
    return status


class _Signalled(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        self.number = number


@contextmanager
def _interruptible() -> Iterator[None]:
    """Every signal that asks a program to end acts as Ctrl-C does: it prints what is done, and cleans up."""

    def interrupt(number: int, _: object) -> None:
        process.stop_all()  # Other threads hear of no signal, and would wait for their builds.
        raise _Signalled(number)

    with ExitStack() as restore:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            # What the caller ignores, as `nohup` does, stays so.
            if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler):
                with suppress(ValueError):  # Only the main thread takes signals.
                    restore.callback(signal.signal, number, signal.signal(number, interrupt))
        yield


def _run(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="q8mm", description="A matmul core for ggml's quantised weights.")
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND")
    chosen = next((word for word in argv if not word.startswith("-")), None)
    module = None
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
        )
        if name == chosen:
            module = importlib.import_module(f"{__package__}.{name}")
            module.add_arguments(subparser)
    args = parser.parse_args(argv)
    if args.version:
        from importlib.metadata import version  # Slow to import.

        print(f"q8mm {version('q8mm')}")
        return 0
    if module is None:
        parser.error(f"choose a command: {', '.join(COMMANDS)}")
    return int(module.run(args))
