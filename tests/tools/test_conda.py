"""Installing from a lock, against a channel of one small package that is served on loopback."""

import asyncio
import contextlib
import hashlib
import http.server
import io
import json
import os
import signal
import socket
import subprocess
import sys
import tarfile
import threading
import time

import pytest

from q8mm.errors import ToolError
from q8mm.tools import cache, conda

PLACEHOLDER = "/opt/placeholder"
SCRIPT = f"#!/bin/sh\ncat {PLACEHOLDER}/share/greeting\n".encode()
INSTALL = """
import pathlib, sys
from q8mm.tools import conda
conda.LOCKS = pathlib.Path(sys.argv[1])
conda.environment("hello")
"""


def package_archive():
    files = {"bin/hello": SCRIPT, "share/greeting": b"hello\n"}
    paths = [
        {
            "_path": n,
            "path_type": "hardlink",
            "sha256": hashlib.sha256(d).hexdigest(),
            "size_in_bytes": len(d),
        }
        for n, d in files.items()
    ]
    paths[0] |= {"prefix_placeholder": PLACEHOLDER, "file_mode": "text"}
    index = {"name": "hello", "version": "1.0", "build": "0", "build_number": 0, "subdir": "linux-64"}
    files["info/index.json"] = json.dumps(index).encode()
    files["info/paths.json"] = json.dumps({"paths": paths, "paths_version": 1}).encode()
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:bz2") as tar:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(data), 0o755
            tar.addfile(member, io.BytesIO(data))
    return archive.getvalue()


class Channel(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests += 1
        if server.fault == "missing":
            self.send_error(404)
            return
        body = server.archive + (b"\0" if server.fault == "altered" else b"")
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        while server.fault == "slow" and body:
            time.sleep(0.1)
            self.wfile.write(body[:32])
            body = body[32:]
        self.wfile.write(body[: len(body) // 2] if server.fault in ("cut", "stalled") else body)
        if server.fault == "stalled":
            server.stalled.set()
            with contextlib.suppress(ConnectionResetError):
                self.rfile.read()
            server.hung_up.set()

    def log_message(self, *args):
        pass


@pytest.fixture
def channel(tmp_path, monkeypatch):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Channel)
    server.archive, server.fault, server.requests = package_archive(), None, 0
    server.stalled, server.hung_up = threading.Event(), threading.Event()
    package = {"name": "hello", "version": "1.0", "build": "0", "subdir": "linux-64", "extension": ".tar.bz2"}
    package |= {"noarch_python": False, "size": len(server.archive)}
    package["sha256"] = hashlib.sha256(server.archive).hexdigest()
    (tmp_path / "hello.json").write_text(json.dumps({"channel": "conda-forge", "packages": [package]}))
    monkeypatch.setattr(conda, "LOCKS", tmp_path)
    monkeypatch.setenv("Q8MM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("Q8MM_CONDA_MIRROR", f"http://127.0.0.1:{server.server_port}/mirror")
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def greeting():
    return subprocess.check_output([conda.environment("hello") / "bin" / "hello"])


def test_first_use_installs_and_says_so_even_in_an_event_loop(channel, capfd):
    async def in_loop():
        return greeting()

    assert not cache.is_whole(conda.location("hello"))
    assert asyncio.run(in_loop()) == b"hello\n"
    out, err = capfd.readouterr()
    assert not out
    assert "installing hello 1.0" in err
    assert "MB" in err
    assert cache.is_whole(conda.location("hello"))
    assert greeting() == b"hello\n"
    assert (channel.requests, capfd.readouterr().err) == (1, "")


def test_truncated_file_is_mended_though_the_download_shares_it(channel):
    os.truncate(conda.environment("hello") / "share" / "greeting", 2)
    assert not cache.is_whole(conda.location("hello"))
    assert greeting() == b"hello\n"


def test_moved_cache_is_linked_again_without_a_download(channel, tmp_path, monkeypatch):
    conda.environment("hello")
    monkeypatch.setenv("Q8MM_CACHE", str((tmp_path / "cache").rename(tmp_path / "moved")))
    assert greeting() == b"hello\n"
    assert channel.requests == 1


@pytest.mark.parametrize(("fault", "cause"), [("missing", "404"), ("altered", "hash"), ("cut", "hello-1.0")])
def test_bad_download_is_named_and_the_next_try_works(channel, fault, cause):
    channel.fault = fault
    with pytest.raises(ToolError, match=f"cannot install hello: .*{cause}"):
        conda.environment("hello")
    assert not conda.location("hello").exists()
    channel.fault = None
    assert greeting() == b"hello\n"


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_interrupted_download_ends_and_the_next_try_works(channel, stop):
    channel.fault = "stalled"
    with subprocess.Popen(
        [sys.executable, "-c", INSTALL, conda.LOCKS],
    ) as user:
        assert channel.stalled.wait(60)
        user.send_signal(stop)
    assert user.returncode == -stop
    assert channel.hung_up.wait(60)
    channel.fault = None
    assert greeting() == b"hello\n"


@pytest.mark.parametrize(("fault", "status", "reason"), [("stalled", 1, "nothing came"), ("slow", 0, "")])
def test_stalled_download_ends_but_a_slow_one_goes_on(channel, tmp_path, fault, status, reason):
    channel.fault = fault
    impatient = "from q8mm.tools import installer; installer._STALL_SECONDS = 1.2; installer.main()"
    command = [sys.executable, "-c", impatient, tmp_path / "hello.json", tmp_path / "prefix"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as installer:
        assert reason in installer.stdout.read()
    assert installer.returncode == status


def test_other_platform_is_refused(monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    with pytest.raises(ToolError, match="x86-64 Linux"):
        conda.environment("llama")


def test_unknown_environment_lists_the_known():
    with pytest.raises(ValueError, match="llama, verilator, whisper, yosys"):
        conda.environment("../verilator")


@pytest.mark.parametrize("name", conda.names())
def test_lock_has_every_hash_and_no_address(name):
    lock = conda.read_lock(name)
    assert all(len(bytes.fromhex(package.sha256)) == 32 for package in lock.packages)
    assert "/" not in lock.file.read_text()


@pytest.mark.nightly
@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("iverilog", ["iverilog", "-g2012", "top.sv"]),
        ("llama", ["llama-cli", "--version"]),
        ("whisper", ["whisper-cli", "--help"]),
        ("yosys", ["yosys", "-p", "read_slang top.sv; synth"]),
    ],
)
def test_locked_program_runs(name, command, tmp_path):
    (tmp_path / "top.sv").write_text("module top (input logic a, output logic b); assign b = ~a; endmodule")
    subprocess.run([conda.environment(name) / "bin" / command[0], *command[1:]], cwd=tmp_path, check=True)


@pytest.mark.parametrize("scheme", ["socks5", "socks"])
def test_a_socks_proxy_beside_an_http_proxy_is_no_obstacle(channel, monkeypatch, scheme):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("all_proxy", f"{scheme}://127.0.0.1:{deaf.getsockname()[1]}")
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{channel.server_port}")
        assert greeting() == b"hello\n"
