"""The server against a stand-in for the plug-in: who may connect, and damaged messages."""

import fcntl
import os
import random
import socket
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest

from q8mm import Device
from q8mm.bridge.offload import Offloader, Settings
from q8mm.bridge.protocol import LAYOUT, Kind, ProtocolError
from q8mm.bridge.server import Server
from q8mm.reference import GGML

MEMORY_BYTES = 1 << 13
SIZES = (64, 3, 2, 1), (64, 2, 4, 1), (3, 2, 4, 1)
X, Y, IDS = 1024, 4096, 6144
GOOD = (Kind.COMPUTE, 1, b"MUL_MAT", b"q8_0", b"f32", *sum(SIZES, ()), X, Y, IDS, 0, b"name")


@pytest.fixture(scope="module")
def device():
    with Device("tiny") as device:
        yield device


def serve(device):
    return Server(Offloader(device, Settings("rtl", reference=GGML)), lambda ggml: Path("backend.so"))


@contextmanager
def connect(server, *, secret=None, seals=fcntl.F_SEAL_SHRINK, share=True, ids=(0, 1) * 4):
    """Yields the connection, and the answer to its greeting."""
    secret = server.environment["Q8MM_BRIDGE_SECRET"] if secret is None else secret
    with (
        socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as client,
        os.fdopen(os.memfd_create("test", os.MFD_ALLOW_SEALING), "r+b", buffering=0) as memory,
    ):
        memory.write(random.Random(0).randbytes(MEMORY_BYTES))
        memory.seek(IDS)
        memory.write(np.int32(ids).tobytes())
        fcntl.fcntl(memory, fcntl.F_ADD_SEALS, seals)
        client.settimeout(60)
        client.connect(server.environment["Q8MM_BRIDGE"])
        socket.send_fds(client, [f"{secret} 1.2.3".encode()], [memory.fileno()] if share else [])
        yield client, client.recv(100), memory


def test_only_this_run_can_connect(device):
    with serve(device) as server, serve(device) as other:
        folder = Path(server.environment["Q8MM_BRIDGE"]).parent
        assert folder.stat().st_mode & 0o777 == 0o700
        for secret in ("", other.environment["Q8MM_BRIDGE_SECRET"]):
            with connect(server, secret=secret) as (_, answer, _):
                assert answer == b""
        assert not server.versions
        with connect(server) as (client, answer, _):
            assert answer == b"backend.so"
            client.send(LAYOUT.pack(*GOOD))
            assert client.recv(1) == b"\1"
    assert server.failure is None
    assert not folder.exists()


@pytest.mark.parametrize("fault", [{"seals": 0}, {"share": False}])
def test_memory_that_could_vanish_is_refused(device, fault):
    with serve(device) as server, connect(server, **fault) as (_, answer, _):
        assert answer == b""
    assert isinstance(server.failure, ProtocolError)


def test_the_expert_minus_one_gives_zeros_and_other_strays_are_refused(device):
    packet = LAYOUT.pack(*GOOD[:2], b"MUL_MAT_ID", *GOOD[3:])
    for ids in ([0, -1, 1, 1, -1, -1, 0, 1], [-1] * 8):
        with serve(device) as server, connect(server, ids=ids) as (client, _, memory):
            client.send(packet)
            assert client.recv(1) == b"\1"
            y = np.frombuffer(os.pread(memory.fileno(), 8 * 3 * 4, Y), np.uint32).reshape(8, 3)
        assert (~y.any(axis=1)).tolist() == [expert == -1 for expert in ids]
    for stray in (2, -2):
        with serve(device) as server, connect(server, ids=[0] * 7 + [stray]) as (client, _, _):
            client.send(packet)
            assert client.recv(1) == b""
        assert f"expert {stray} of 2" in str(server.failure)


def damaged(rng):
    fields = list(GOOD)
    for index in rng.sample(range(len(fields)), rng.randint(1, 3)):
        if isinstance(fields[index], bytes):
            names = [b"", b"q8_0", b"q8_1", b"q4_1", b"f32", b"f16", b"MUL_MAT_ID", rng.randbytes(64)]
            fields[index] = rng.choice(names)
        elif index < 2:
            fields[index] = rng.randrange(7)
        else:
            sizes = [0, 1, 2, 3, 6, 31, 32, 96, MEMORY_BYTES - 1, 1 << 20, 1 << 32, (1 << 63) - 1]
            fields[index] = rng.choice([*sizes, -1 if index < 17 else (1 << 64) - 1])
    packet = LAYOUT.pack(*fields)
    return rng.choices([packet, packet[:77], packet + b"x", rng.randbytes(len(packet))], [20, 1, 1, 1])[0]


def test_a_damaged_message_is_served_or_refused_by_name(device):
    rng = random.Random(1)
    outcomes = Counter()
    open_files = len(list(Path("/proc/self/fd").iterdir()))
    with serve(device) as server:
        for _ in range(3000):
            packet = damaged(rng)
            with connect(server) as (client, _, _), suppress(ConnectionError):
                client.send(packet)
                client.shutdown(socket.SHUT_WR)
                outcomes[b"".join(iter(lambda client=client: client.recv(1), b""))] += 1
            failure, server.failure = server.failure, None
            assert failure is None or "do not fit" in str(failure) or isinstance(failure, ProtocolError), (
                packet
            )
            outcomes["refused"] += failure is not None
    assert min(outcomes[each] for each in (b"\0", b"\1", "refused")) > 100
    assert len(list(Path("/proc/self/fd").iterdir())) <= open_files
