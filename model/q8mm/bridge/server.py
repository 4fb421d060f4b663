"""The socket that a run's processes connect to, and a thread for each of them."""

import errno
import os
import secrets
import socket
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from q8mm.bridge.headers import ADVICE, Ggml
from q8mm.bridge.offload import Offloader
from q8mm.bridge.protocol import LAYOUT, Kind, Message, ProtocolError, SharedMemory, decode
from q8mm.errors import ToolError

_GREETING_BYTES = 1 << 13


class Server:
    """Serves from `__enter__` to `__exit__`. The folder keeps other users out, and the secret other runs.

    `backend_for` gives the backend library for a process's ggml.
    """

    def __init__(self, offloader: Offloader, backend_for: Callable[[Ggml], Path]) -> None:
        self.versions: set[str] = set()
        self.failure: Exception | None = None
        """The first thing that went wrong. The process that met it has been cut off, and so ends."""
        self._offloader = offloader
        self._backend_for = backend_for
        self._secret = secrets.token_hex()
        self._served: dict[socket.socket, threading.Thread] = {}
        self._acceptor = threading.Thread(target=self._accept, name="q8mm-bridge", daemon=True)

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            # Not in TMPDIR, which may be too long for a socket's address.
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="q8mm-", dir="/tmp"))
            self.environment = {"Q8MM_BRIDGE": f"{folder}/bridge", "Q8MM_BRIDGE_SECRET": self._secret}
            self._listener = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
            self._listener.bind(self.environment["Q8MM_BRIDGE"])
            self._listener.listen()
            self._acceptor.start()
            self._resources = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._resources:
            self._offloader.cancel()
            self._listener.shutdown(socket.SHUT_RDWR)
            self._acceptor.join()
            for connection, thread in self._served.copy().items():
                with suppress(OSError):  # Its thread has closed it.
                    connection.shutdown(socket.SHUT_RD)  # What has arrived is still read and counted.
                thread.join()

    def _accept(self) -> None:
        while True:
            try:
                connection, _ = self._listener.accept()
            except OSError as error:
                if error.errno != errno.EINVAL:  # That is the listener's shutdown.
                    self.failure = self.failure or error
                return
            thread = threading.Thread(target=self._serve, args=[connection], daemon=True)
            self._served[connection] = thread
            thread.start()

    def _serve(self, connection: socket.socket) -> None:
        with connection, ExitStack() as stack:
            try:
                greeting, descriptors, _, _ = socket.recv_fds(connection, _GREETING_BYTES, 1)
                for descriptor in descriptors:
                    stack.callback(os.close, descriptor)
                secret, _, rest = greeting.partition(b" ")
                version, _, library = os.fsdecode(rest).partition(" ")
                if secrets.compare_digest(secret, self._secret.encode()):
                    if not descriptors:
                        raise ProtocolError("it shares no memory")
                    self._converse(connection, Ggml(version, Path(library)), SharedMemory(descriptors[0]))
            except (ConnectionError, CancelledError):
                pass  # The process has ended, and its exit code tells how.
            except Exception as error:
                self.failure = self.failure or error
        del self._served[connection]

    def _converse(self, connection: socket.socket, ggml: Ggml, memory: SharedMemory) -> None:
        self.versions.add(ggml.version)
        connection.send(os.fsencode(self._backend_for(ggml)))
        along: list[Message] = []
        while packet := connection.recv(LAYOUT.size + 1):
            message = decode(packet)
            match message.kind:
                case Kind.ASK:
                    connection.send(bytes([self._offloader.takes(message.op)]))
                case Kind.ALONG:
                    along.append(message)
                case Kind.COMPUTE:
                    connection.send(bytes([self._offloader.compute([*along, message], memory)]))
                    along.clear()
                case Kind.RAN_ON_CPU:
                    self._offloader.count_on_cpu(message)
                case Kind.WRONG_ABI:
                    raise ToolError(f"the headers do not fit the program's ggml {ggml.version}. {ADVICE}")
