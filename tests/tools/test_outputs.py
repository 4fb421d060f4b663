"""The rule for output files."""

import os
import threading

import pytest
from matplotlib.figure import Figure

from q8mm.tools.outputs import OutputKind, marked
from q8mm.tools.pictures import PictureKind

NOTE = OutputKind("a note", marked(b"note", b"ours"))


def test_only_an_empty_file_or_one_of_the_kind_is_replaced(tmp_path):
    path = tmp_path / "new" / "note"
    assert NOTE.check(path) == path
    assert not list(tmp_path.iterdir())
    for content in ("", "note: ours", "note: theirs"):
        NOTE.write(path, content)
        assert path.read_text() == content
    for taken in (path, path.parent):
        with pytest.raises(FileExistsError, match="exists and is not a note"):
            NOTE.write(taken, "note: ours")
    with pytest.raises(NotADirectoryError, match="cannot write"):
        NOTE.check(path / "below")
    assert [each.read_text() for each in path.parent.iterdir()] == ["note: theirs"]


def test_an_interrupted_write_leaves_the_earlier_file(tmp_path):
    NOTE.write(tmp_path / "note", "note: ours")

    def interrupted():
        with NOTE.writing(tmp_path / "note") as draft:
            draft.write_text("no")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert [each.read_text() for each in tmp_path.iterdir()] == ["note: ours"]


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    with pytest.raises(FileExistsError), NOTE.writing(tmp_path / "note"):
        (tmp_path / "note").write_text("theirs")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["theirs"]


def test_links_and_permissions_stay(tmp_path):
    (tmp_path / "note").touch(0o600)
    (tmp_path / "link").symlink_to("note")
    NOTE.write(tmp_path / "link", "note: ours")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "note").read_text() == "note: ours"
    assert (tmp_path / "note").stat().st_mode & 0o777 == 0o600


def test_pipes_and_standard_output_are_written_through(tmp_path, capfd):
    os.mkfifo(tmp_path / "pipe")
    writer = threading.Thread(target=NOTE.write, args=(tmp_path / "pipe", "piped"))
    writer.start()
    assert (tmp_path / "pipe").read_text() == "piped"
    writer.join()
    print("before", flush=True)
    NOTE.write("/dev/stdout", "after")
    assert capfd.readouterr().out == "before\nafter"
    with pytest.raises(OSError, match="cannot write /dev/full: No space left"):
        NOTE.write("/dev/full", "note")


@pytest.mark.parametrize("name", ["p.png", "p.SVG", "p.pdf"])
def test_a_picture_is_replaced_only_by_the_command_that_drew_it(tmp_path, name):
    path, figure, ours = tmp_path / name, Figure((1, 1)), PictureKind("q8mm one")
    ours.save(figure, path)
    ours.save(figure, path)
    with pytest.raises(FileExistsError, match="not a picture from `q8mm other`"):
        PictureKind("q8mm other").check(path)
    figure.savefig(path)
    with pytest.raises(FileExistsError):
        ours.check(path)
