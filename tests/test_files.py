"""What a failed download leaves, in the place of each file that nnc reads."""

import errno
import os
from pathlib import Path

import numpy as np
import onnx
import pytest

import nnc
from nnc.files import read_text, replacing
from tests.damage.harm import LFS_POINTER, WEB_PAGE
from tests.support.models import DIGITS
from tests.support.toy import build_toy

STAND_INS = [
    pytest.param(content, message, id=message)
    for content, message in ((b"", "is empty"), (LFS_POINTER, "git lfs pull"), (WEB_PAGE, "is a web page"))
]


@pytest.mark.parametrize(("content", "message"), STAND_INS)
def test_a_stand_in_is_named_wherever_it_comes(tmp_path, content, message):
    """Raw weights have no signature, so a long page would pass for them."""
    model, graph = tmp_path / "model.onnx", nnc.load(DIGITS / "digits.onnx")
    onnx.save(onnx.load(DIGITS / "digits.onnx"), model, save_as_external_data=True, location="file")
    for name in "file", "file.npy", "file.npz", "file.png":
        (tmp_path / name).write_bytes(content)
    (tmp_path / "net").write_text('input: "x" input_shape { dim: 1 }')
    for use in (
        lambda: nnc.load(model),
        lambda: nnc.load(tmp_path / "file", format="tflite"),
        lambda: nnc.load(tmp_path / "net", weights=tmp_path / "file"),
        lambda: nnc.compile(graph, tmp_path / "out", backend="hetero", profile=tmp_path / "file"),
        *(lambda kind=kind: nnc.quantize(graph, tmp_path / f"file.{kind}") for kind in ("npy", "npz", "png")),
    ):
        with pytest.raises(nnc.Error, match=message):
            use()


def test_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(nnc.Error, match="not a regular file"):
        nnc.load(tmp_path / "pipe")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_as_editors_save_it(tmp_path, encoding):
    (tmp_path / "text").write_bytes("é\r\nb\rc\n".encode(encoding))
    assert read_text(tmp_path / "text", "a list") == "é\nb\nc\n"


@pytest.mark.parametrize(("content", "message"), [(LFS_POINTER, "git lfs pull"), (np.int32(7).tobytes(), "not UTF-8")])
def test_other_content_is_not_text(tmp_path, content, message):
    (tmp_path / "text").write_bytes(content)
    with pytest.raises(nnc.Error, match=message):
        read_text(tmp_path / "text", "a list")


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_a_replaced_file_stays_private(tmp_path):
    (path := tmp_path / "file").touch(0o600)
    with replacing(path) as file:
        file.write(b"new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


@pytest.mark.parametrize(("step", "code"), [("mkdir", errno.EACCES), ("replace", errno.EBUSY)])
def test_a_file_that_cannot_be_renamed_is_written_in_place(tmp_path, monkeypatch, step, code):
    """Its folder is read-only, or it is mounted into a container."""

    def refuse(path, *arguments):
        if str(tmp_path) in str(path):
            raise OSError(code, os.strerror(code))
        return allowed(path, *arguments)

    (path := tmp_path / "file").write_text("old")
    allowed = getattr(os, step)
    monkeypatch.setattr(os, step, refuse)
    with replacing(path) as file:
        file.write(b"new")
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "new")


@pytest.fixture
def disk(monkeypatch):
    """Lists what is flushed, by its inode, and what is renamed to, by its path."""
    events, fsync, replace = [], os.fsync, os.replace
    monkeypatch.setattr(os, "fsync", lambda descriptor: (fsync(descriptor), events.append(os.fstat(descriptor).st_ino)))
    monkeypatch.setattr(os, "replace", lambda old, new: (replace(old, new), events.append(new)))
    return events


def save_a_file(path):
    with replacing(path) as file:
        file.write(b"new")


@pytest.mark.parametrize("write", [save_a_file, lambda path: build_toy(path, emit="source")], ids=["file", "artifact"])
def test_content_is_flushed_before_it_is_renamed_and_the_folder_after(tmp_path, disk, write):
    write(tmp_path / "new/out")
    assert tmp_path.stat().st_ino in disk
    for file in filter(Path.is_file, tmp_path.rglob("*")):
        renames = [index for index, event in enumerate(disk) if event == file]
        assert file.stat().st_ino in disk[: renames[0]]
        assert file.parent.stat().st_ino in disk[renames[-1] :]


def test_a_failed_flush_leaves_the_old_file_unless_the_file_system_has_none(tmp_path, monkeypatch):
    def fail(_):
        raise OSError(code, os.strerror(code))

    (path := tmp_path / "file").write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    code = errno.EIO
    with pytest.raises(OSError, match="Input/output"):
        save_a_file(path)
    assert path.read_text() == "old"
    code = errno.EINVAL
    save_a_file(path)
    assert path.read_text() == "new"
