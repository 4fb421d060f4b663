"""Source packages, from an index in a folder."""

import hashlib
import os
import tarfile
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler
from urllib.parse import urlsplit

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
    assert [path.name for path in (tmp_path / "out").rglob("*")] == ["src", "wanted.h"]
    assert (tmp_path / "out/src/wanted.h").read_text() == "wanted"
    assert not (tmp_path / "built").exists()


@pytest.mark.parametrize(("version", "complaint"), [("1.0", "Hash mismatch"), ("2.0", "does not offer it")])
def test_another_file_is_refused(sha256, tmp_path, version, complaint):
    with pytest.raises(ToolError, match=complaint):
        SourcePackage("demo", version, sha256[::-1]).extract(["src/wanted.h"], tmp_path / "out")
    assert not any((tmp_path / "out").iterdir())


def test_a_package_that_we_do_not_pin_is_checked_against_the_index(sha256, tmp_path):
    page = tmp_path / "index/demo/index.html"
    page.write_text(f'<a href="demo-1.0.tar.gz#sha256={sha256[::-1]}">demo-1.0.tar.gz</a>')
    with pytest.raises(ToolError, match="Hash mismatch"):
        SourcePackage("demo", "1.0").extract(["src/wanted.h"], tmp_path / "out")
    page.write_text(page.read_text().replace(sha256[::-1], sha256))
    SourcePackage("demo", "1.0").extract(["src/wanted.h"], tmp_path / "out")
    assert (tmp_path / "out/src/wanted.h").exists()


@pytest.mark.parametrize("scheme", ["socks5", "socks5h", "socks4", "socks"])
def test_an_http_proxy_is_used_whatever_all_proxy_says(sha256, tmp_path, monkeypatch, scheme):
    asked = []

    class Proxy(SimpleHTTPRequestHandler):
        def translate_path(self, path):
            asked.append(path)
            return f"{tmp_path}{urlsplit(path).path}"

    with HTTPServer(("127.0.0.1", 0), Proxy) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"127.0.0.1:{server.server_port}"
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("http_proxy", f"http://{address}")
        monkeypatch.setenv("all_proxy", f"{scheme}://{address}")
        monkeypatch.setenv("PIP_INDEX_URL", f"http://{address}/index")
        try:
            SourcePackage("demo", "1.0", sha256).extract(["src/wanted.h"], tmp_path / "out")
        finally:
            server.shutdown()
    assert f"http://{address}/index/demo/demo-1.0.tar.gz" in asked  # Only a proxy is asked for a whole URL.
