"""The cache under races, kills, damage and a disk that refuses."""

import errno
import os
import random
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from q8mm.errors import BuildError, ToolError
from q8mm.tools import cache
from q8mm.tools.cache import cache_dir, cached, digest, entry_path, is_whole

SLOW_BUILD = """
import sys, time
from q8mm.tools.cache import cached

def build(folder):
    (folder / "first").write_text("1")
    print("building", flush=True)
    time.sleep(float(sys.argv[1]))
    (folder / "second").write_text("2")

assert (cached("kind", "key", build) / "second").read_text() == "2"
"""


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("Q8MM_CACHE", str(tmp_path / "a b"))


def fill(folder):
    assert not any(folder.iterdir())
    (folder / "sub folder").mkdir()
    (folder / "sub folder" / "product").write_text("whole")


def fill_many(folder):
    for size in range(1, 301):
        (folder / str(size)).write_bytes(bytes(size))


def never(folder):
    pytest.fail("built again")


def start_slow_build(seconds):
    return subprocess.Popen(
        [sys.executable, "-c", SLOW_BUILD, str(seconds)], stdout=subprocess.PIPE, text=True
    )


def test_digest_tells_apart_where_parts_end():
    rng = random.Random(0)
    lists = {tuple(rng.choice(["", "a", "aa", "\0", "\udcff"]) for _ in range(n % 5)) for n in range(999)}
    assert len({digest(*parts) for parts in lists}) == len(lists)


def test_relative_cache_is_made_absolute(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("Q8MM_CACHE", "here")
    assert cache_dir() == tmp_path / "here"


def test_warm_hit_neither_builds_nor_locks(monkeypatch):
    folder = cached("kind", "key", fill)
    monkeypatch.setitem(sys.modules, "filelock", None)
    assert cached("kind", "key", never) == folder == cache_dir() / "kind" / "key"


@pytest.mark.parametrize("key", ["", ".", "..", "a/b"])
def test_key_that_names_another_folder_is_refused(key):
    with pytest.raises(ValueError, match="cannot name"):
        cached("kind", key, never)


def test_racing_threads_build_once():
    builds = []

    def build(folder):
        builds.append(folder)
        time.sleep(0.1)
        fill(folder)

    def use(_):
        return (cached("kind", "key", build) / "sub folder" / "product").read_text()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(use, range(4))) == ["whole"] * 4
    assert len(builds) == 1


def test_racing_processes_build_once():
    racers = [start_slow_build(0.5) for _ in range(2)]
    assert sorted(racer.communicate()[0] for racer in racers) == ["", "building\n"]
    assert [racer.returncode for racer in racers] == [0, 0]


def test_killed_build_is_wiped_and_done_again():
    with start_slow_build(600) as victim:
        assert victim.stdout.readline() == "building\n"
        victim.send_signal(signal.SIGKILL)
    assert (entry_path("kind", "key") / "first").exists()
    assert [path.name for path in cached("kind", "key", fill).iterdir()] == ["sub folder"]


@pytest.mark.parametrize("failure", [BuildError, KeyboardInterrupt, FileNotFoundError])
def test_failed_build_leaves_nothing(failure):
    def build(folder):
        fill(folder)
        raise failure

    with pytest.raises(failure):
        cached("kind", "key", build)
    assert not entry_path("kind", "key").exists()


@pytest.mark.parametrize("victim", ["key/sub folder/product", "key.manifest"])
@pytest.mark.parametrize("size", [None, 0, 2, 4])
def test_missing_or_truncated_file_is_mended(victim, size):
    folder = cached("kind", "key", fill)
    if size is None:
        (folder.parent / victim).unlink()
    else:
        os.truncate(folder.parent / victim, size)
    assert not is_whole(folder)
    assert (cached("kind", "key", fill) / "sub folder" / "product").read_text() == "whole"
    assert is_whole(folder)


def test_small_file_of_a_large_entry_is_mended_when_a_build_misses_it():
    header = cached("tool", "key", fill_many) / "1"
    header.unlink()

    def build(folder):
        if not header.exists():
            raise BuildError("no such header")
        fill(folder)

    assert is_whole(cached("kind", "key", build))


def test_thorough_check_finds_any_file():
    (cached("tool", "key", fill_many) / "1").unlink()
    assert (cached("tool", "key", fill_many, thorough=True) / "1").exists()


def test_full_disk_is_named_and_the_next_try_works():
    with pytest.raises(ToolError, match=r"No space left.*Q8MM_CACHE"):
        cached("kind", "key", lambda folder: Path("/dev/full").write_text("x"))
    assert is_whole(cached("kind", "key", fill))


def test_read_only_cache_serves_what_it_has_and_refuses_the_rest(monkeypatch):
    folder = cached("kind", "old", fill)

    def refuse(path, *args, **kwargs):  # Permission bits would not stop root.
        raise OSError(errno.EROFS, os.strerror(errno.EROFS), str(path))

    monkeypatch.setattr(os, "mkdir", refuse)
    assert cached("kind", "old", never) == folder
    with pytest.raises(ToolError, match=r"Read-only.*Q8MM_CACHE"):
        cached("kind", "new", never)


def test_cache_that_is_a_file_is_named():
    cache_dir().write_text("mine")
    with pytest.raises(ToolError, match="cannot write to the cache"):
        cached("kind", "key", never)
    assert cache_dir().read_text() == "mine"


def kept():
    return {path.name.partition(".")[0] for path in (cache_dir() / "kind").iterdir()}


def test_the_entries_used_longest_ago_make_room(monkeypatch):
    monkeypatch.setattr(cache, "_MOST_HELD", 1)
    for key in "abcad":
        cached("kind", key, fill, limit=3 << 20)
        time.sleep(0.02)  # Longer than a tick of the file system's clock.
    assert kept() == set("acd")
    cached("kind", "large", lambda folder: (folder / "file").write_bytes(bytes(4 << 20)), limit=3 << 20)
    assert kept() == {"large"}


def test_an_entry_stays_while_a_process_builds_or_uses_it():
    script = SLOW_BUILD + "print('using', flush=True); sys.stdin.read()"
    with subprocess.Popen(
        [sys.executable, "-c", script, "1"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as user:
        for state in ("building", "using"):
            assert user.stdout.readline().decode().strip() == state
            cached("kind", state, fill, limit=0)
            assert (entry_path("kind", "key") / "first").exists()
    cached("kind", "last", fill, limit=0)
    assert kept() == {"building", "using", "last"}


def test_what_a_killed_build_left_is_removed_by_the_next():
    with start_slow_build(600) as victim:
        victim.stdout.readline()
        victim.kill()
    cached("kind", "other", fill)
    assert kept() == {"other"}
