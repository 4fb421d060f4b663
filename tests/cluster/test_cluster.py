"""A real Dask scheduler with two worker processes, all on the loopback interface."""

import json
import os
import shutil
import signal
import socket
import sys
import threading
import time
from concurrent.futures import CancelledError

import dask
import numpy as np
import pytest
from distributed import Client, LocalCluster

import q8mm
from q8mm import golden
from q8mm.cluster import open_device
from q8mm.commands.main import main
from q8mm.device import cut
from q8mm.simulator.sources import shipped_rtl
from support.llama_shapes import TINY, write_llama
from support.operands import assert_same_bits, random_operands
from support.planted import plant


@pytest.fixture(scope="module")
def cluster():
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        scheduler_kwargs={"dashboard": False},
        worker_dashboard_address="127.0.0.1:0",
        **loopback,
    ) as local:
        yield local


@pytest.fixture
def client(cluster, monkeypatch):
    monkeypatch.setattr(cut, "_STARTS", 1)
    with Client(cluster, set_as_default=False) as connected:
        connected.wait_for_workers(2, timeout=120)
        connected.run(lambda dask_worker: setattr(dask_worker.state, "log", []))  # Dask's own forgets.
        yield connected


def operands(m, n, k, format="q8_0"):
    return random_operands(np.random.default_rng(0), format, m, n, k)


def parts_run(client):
    """By each worker so far."""

    def count(dask_worker):
        steps = dask_worker.state.log
        return sum(str(s[0]).startswith("run_part") and s[1:3] == ("executing", "memory") for s in steps)

    return client.run(count)


def test_bits_and_cycles_equal_a_local_run(client):
    w, x = operands(300, 1100, 288)
    bias = np.linspace(-1, 1, 1100)

    def results(device):
        with device:
            return [
                device.run(w, x),
                device.submit(device.upload(w), x).result(),
                device.matmul(q8mm.compress(w[:512]), x).add(bias[:512]).silu().quantize().run(),
                device.run(*operands(3, 0, 32, "q4_1")),
                device.matmul(w[:8], device.matmul(w[:288], x[:4])).run(),
            ]

    before = parts_run(client)
    spread, local = results(open_device("default", cluster=client)), results(q8mm.Device("default"))
    assert spread[0].jobs > 4
    assert all(count > before[address] for address, count in parts_run(client).items())
    assert_same_bits(spread[0].output, golden.matmul(w, x))
    for there, here in zip(spread, local, strict=True):
        assert there.output.tobytes() == here.output.tobytes()
        assert (there.counters, there.jobs, there.rtl_hash) == (here.counters, here.jobs, here.rtl_hash)
    assert client.status == "running"


def test_run_many_equals_a_local_run(client):
    w, x = operands(9, 640, 288)

    def result(device):
        with device:
            resident = device.upload(w)
            pairs = [(resident if row % 3 else w[row:], x[row:]) for row in range(9)]
            pairs += [operands(3, 40, 512, format) for format in device.config.formats[-3:]]
            chain = device.matmul(w[:8], device.matmul(w[:288], x))
            return device.run_many([*pairs, device.matmul(w, x).gelu(), chain, device.matmul(w, x).silu()])

    before = sum(parts_run(client).values())
    there, here = result(open_device("default", cluster=client)), result(q8mm.Device("default"))
    assert 1 < sum(parts_run(client).values()) - before < there.jobs - 2  # The chain's two run here.
    assert [y.tobytes() for y in there.output] == [y.tobytes() for y in here.output]
    assert (there.counters, there.jobs) == (here.counters, here.jobs)


def test_weights_are_sent_once(client, monkeypatch):
    sent, submit = [], client.submit

    def counting(function, *arguments, **options):
        sent.extend(len(argument) for argument in arguments if isinstance(argument, bytes))
        return submit(function, *arguments, **options)

    monkeypatch.setattr(client, "submit", counting)
    w, x = operands(256, 512, 512)
    with open_device("default", cluster=client) as device:
        assert device.run(w, x).jobs == 4
        assert sum(sent) == pytest.approx(w.nbytes + x.nbytes, rel=0.02)
        sent.clear()
        w, x = operands(1, 4096, 1024)  # Large enough to travel in pieces.
        resident = device.upload(w)
        for _ in range(3):
            assert_same_bits(device.run(resident, x).output, golden.matmul(w, x))
        assert sum(sent) == pytest.approx(w.nbytes, rel=0.02)


def test_killed_workers_lose_nothing(client):
    w, x = operands(512, 512, 512)
    victims = list(client.run(os.getpid).values())  # Both, so that no copy of the operands is left.

    def kill(_):
        while victims:
            os.kill(victims.pop(), signal.SIGKILL)

    with open_device("default", cluster=client) as device:
        result = device.run(device.upload(w), x, advance=kill)
    assert not victims
    assert_same_bits(result.output, golden.matmul(w, x))
    with q8mm.Device("default") as device:
        assert result.counters == device.run(device.upload(w), x).counters


def test_a_worker_with_other_rtl_is_refused_even_if_it_comes_late(client, tmp_path):
    other = shutil.copytree(shipped_rtl(), tmp_path / "rtl")
    with (other / "q8mm_pkg.sv").open("a") as file:
        file.write("// changed\n")
    variables = {"Q8MM_RTL": str(other / "q8mm.f")}
    with open_device("tiny,read_latency=7", cluster=client) as early:
        try:
            client.run(lambda: os.environ.update(variables), workers=list(client.nthreads())[:1])
            with pytest.raises(q8mm.Error, match=f"refused: it has RTL .* client has RTL {early.rtl_hash}"):
                open_device("tiny", cluster=client)
            client.run(lambda: os.environ.update(variables))
            with pytest.raises(q8mm.Error, match="refused"):
                early.run(*operands(2, 2, 32))
        finally:
            client.run(lambda: os.environ.pop("Q8MM_RTL", None))


def test_a_fault_on_a_worker_raises_and_is_saved_here(client, tmp_path):
    with open_device("tiny", rtl=plant(tmp_path), cluster=client) as device:
        with pytest.raises(q8mm.RtlError, match=r"(?s)hang: .*The job is saved"):
            device.run(*operands(2, 2, 0))
        w, x = operands(3, 5, 64)
        assert_same_bits(device.run(w, x).output, golden.matmul(w, x))


def test_a_cancelled_matmul_leaves_no_task(client, cluster, monkeypatch):
    monkeypatch.setattr(cut, "_STARTS", 16)
    begun = threading.Event()
    device = open_device("default", cluster=client)
    future = device.submit(*operands(2048, 2048, 512), advance=lambda _: begun.set())
    assert begun.wait(120)
    device.close(cancel=True)
    with pytest.raises(CancelledError):
        future.result(0)
    for _ in range(1200):
        if not (left := [key for key in list(cluster.scheduler.tasks) if key.startswith("run_part")]):
            break
        time.sleep(0.05)
    assert not left


@pytest.mark.parametrize(
    "command",
    [
        "check --config=default",
        "profile --config=default --context=4",
        f"explore --budget=dsps=500 --context=4 --fix={TINY}",
    ],
    ids=lambda command: command.split()[0],
)
def test_commands_report_the_same_as_here(client, cluster, tmp_path, capsys, command):
    model = write_llama(tmp_path / "m.gguf")

    def report(*options):
        assert main([*command.split(), str(model), "--json", *options]) == 0
        return json.loads(capsys.readouterr().out) | {"wall_seconds": 0}

    before = sum(parts_run(client).values())
    assert report("--cluster", cluster.scheduler_address) == report()
    assert sum(parts_run(client).values()) >= before + 2


def test_a_cluster_that_cannot_be_had_is_named(monkeypatch):
    with socket.socket() as deaf, dask.config.set({"distributed.comm.timeouts.connect": "0.3s"}):
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(q8mm.Error, match=f"the cluster failed: .*{address}"):
            open_device("tiny", cluster=address)
    with pytest.raises(ValueError, match="empty"):
        open_device("tiny", cluster="")
    with pytest.raises(TypeError, match="int"):
        open_device("tiny", cluster=8786)
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(q8mm.ToolError, match=r"q8mm\[cluster\]"):
        open_device("tiny", cluster=address)
