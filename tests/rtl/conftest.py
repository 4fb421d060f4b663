"""`--seeds` and `--shard`, and copies of the core with a planted fault."""

import shutil

import pytest

from q8mm.simulator.sources import shipped_rtl
from q8mm_tb.regression import Shard


def pytest_addoption(parser):
    parser.addoption("--seeds", type=int, default=1, help="run each bench on this many seeds")
    parser.addoption("--shard", type=Shard.parse, default=Shard(), metavar="I/N", help="run one part of N")


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(1, metafunc.config.getoption("seeds") + 1))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    items[:] = config.getoption("shard").of(items)


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """A working folder whose name has a space, and which also takes the jobs that fail."""
    folder = tmp_path / "a b"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("Q8MM_FAILURES", str(folder / "failures"))
    return folder


@pytest.fixture
def changed_core(scratch):
    """`changed_core(file, old, new)` edits a copy of the core, and gives its file list."""
    copy = shutil.copytree(shipped_rtl(), scratch / "my core")

    def change(file, old, new):
        text = (copy / file).read_text()
        assert old in text
        (copy / file).write_text(text.replace(old, new, 1))
        return copy / "q8mm.f"

    return change
