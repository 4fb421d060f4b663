"""The manual is true: its Python runs, its links lead somewhere, and its commands exist."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from q8mm.commands.main import COMMANDS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NOT_PROGRAMS = {"custom-cores.md", "own-tests.md"}  # tests/bare_unit/ follows these in a clean folder.
SLOW = {"dispatch.md"}  # It calibrates, which simulates a whole grid of shapes.


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.nightly] if page.name in SLOW else [])
        for page in PAGES
        if blocks(page, "python") and page.name not in NOT_PROGRAMS
    ],
)
def test_the_python_examples_run_in_order(page, tmp_path, smollm2):
    program = "\n".join(blocks(page, "python"))
    if "smollm2-q8_0.gguf" in program:
        (tmp_path / "smollm2-q8_0.gguf").symlink_to(smollm2("q8_0"))
    (tmp_path / "example.py").write_text(program, encoding="utf-8")
    done = subprocess.run([sys.executable, "example.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text(encoding="utf-8")):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_shell_examples_use_targets_and_options_that_exist():
    lines = [
        line
        for page in PAGES
        for block in blocks(page, "sh")
        for line in block.replace("\\\n", "").splitlines()
    ]
    commands = [shlex.split(line, comments=True) for line in lines if line.startswith(("q8mm ", "make "))]
    makefiles = "".join(path.read_text() for path in [ROOT / "Makefile", *(ROOT / "mk").glob("*.mk")])
    assert commands
    for name in {words[1] for words in commands if words[0] == "q8mm"}:
        assert name in COMMANDS
        usage = subprocess.check_output([sys.executable, "-m", "q8mm", name, "--help"], text=True)
        for words in (words for words in commands if words[:2] == ["q8mm", name]):
            ours = words[: words.index("--")] if "--" in words else words
            assert [word for word in ours if word.startswith("--") and word not in usage] == []
    for words in (words for words in commands if words[0] == "make"):
        assert re.search(rf"^{words[1]}:", makefiles, re.MULTILINE), words
