"""Source packages, from an index in a folder."""

import hashlib
import os
import tarfile

import pytest

from q8mm.bridge.source_package import SourcePackage
from q8mm.errors import ToolError


@pytest.fixture
def sha256(tmp_path, monkeypatch):
    """Sets pip to an index that has `demo` 1.0, whose build would leave a mark, and gives the hash."""
    source, page = tmp_path / "demo-1.0", tmp_path / "index" / "demo"
    (source / "src").mkdir(parents=True)
    (source / "src/wanted.h").write_text("wanted")
    (source / "setup.py").write_text(f"open({str(tmp_path / 'built')!r}, 'w')")
    page.mkdir(parents=True)
    with tarfile.open(page / "demo-1.0.tar.gz", "w:gz") as archive:
        archive.add(source, source.name)
    (page / "index.html").write_text('<a href="demo-1.0.tar.gz">demo-1.0.tar.gz</a>')
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_INDEX_URL", page.parent.as_uri())
    monkeypatch.setenv("Q8MM_CACHE", str(tmp_path / "cache"))
    (tmp_path / "out").mkdir()
    return hashlib.sha256((page / "demo-1.0.tar.gz").read_bytes()).hexdigest()


def test_files_come_from_pips_index_and_nothing_is_built(sha256, tmp_path):
    SourcePackage("demo", "1.0", sha256).extract(["src/wanted.h"], tmp_path / "out")
    assert {path.name: path.read_text() for path in (tmp_path / "out").iterdir()} == {"wanted.h": "wanted"}
    assert not (tmp_path / "built").exists()


@pytest.mark.parametrize(("version", "complaint"), [("1.0", "Hash mismatch"), ("2.0", "does not offer it")])
def test_another_file_is_refused(sha256, tmp_path, version, complaint):
    with pytest.raises(ToolError, match=complaint):
        SourcePackage("demo", version, sha256[::-1]).extract(["src/wanted.h"], tmp_path / "out")
    assert not any((tmp_path / "out").iterdir())
