"""Putting a finished file in its place harms nothing that was there."""

import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import pytest

from kconform import InputError
from kconform.own_model.files import outs

#: An OpenVINO model with three bytes of weights.
XML = '<net name="{}"><layer type="Const"><data offset="0" size="3"/></layer></net>'


def write(folder, name, mode=None):
    """Write a model with the folder's name, of three letters, for its content."""
    path = folder / name
    files = {path: folder.name}
    if path.suffix == ".xml":
        files = {path: XML.format(folder.name), path.with_suffix(".bin"): folder.name}
    if path.suffix == ".mlpackage":
        files = {path / "Manifest.json": folder.name, path / "Data" / "weight.bin": folder.name}
    for file, text in files.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        file.chmod(mode or 0o644)
    return path


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_text() for path in files}


def modes(folder):
    return {path: stat.S_IMODE(path.stat().st_mode) for path in folder.rglob("*")}


def out_at(path):
    return outs.outs_from([path], [])[0]


@pytest.mark.parametrize("name", ["m.onnx", "m.xml", "m.mlpackage"])
def test_a_replaced_file_keeps_its_permissions(tmp_path, name):
    old, new = write(tmp_path / "old", name, 0o600), write(tmp_path / "new", name)
    if old.is_dir():
        old.chmod(0o700)
    before = modes(old.parent)
    outs.place(new, out_at(old))
    assert (contents(old.parent), modes(old.parent)) == (contents(new.parent), before)


def test_new_weights_are_as_private_as_the_file_that_they_go_with(tmp_path):
    old = write(tmp_path / "old", "m.xml", 0o600)
    old.with_suffix(".bin").unlink()
    outs.place(write(tmp_path / "new", "m.xml"), out_at(old))
    assert modes(old.parent) == {old: 0o600, old.with_suffix(".bin"): 0o600}


def test_a_group_that_cannot_be_kept_passes_its_rights_to_no_other(tmp_path, monkeypatch):
    def refuse(*args):
        raise PermissionError

    old = write(tmp_path / "old", "m.onnx", 0o640)
    monkeypatch.setattr("os.chown", refuse)
    outs.place(write(tmp_path / "new", "m.onnx"), out_at(old))
    assert modes(old.parent) == {old: 0o600}


@pytest.mark.parametrize("xml", [None, "", "<notes/>", XML, "<net><layer"])
def test_a_bin_that_is_no_part_of_the_named_file_is_never_replaced(tmp_path, xml):
    out = out_at(tmp_path / "m.xml")
    (tmp_path / "m.bin").write_text("trained weights")
    if xml is not None:
        (tmp_path / "m.xml").write_text(xml)
    with pytest.raises(InputError, match=r"would replace .*m\.bin, which is no part of"):
        out_at(tmp_path / "m.xml")
    # It may also turn up while the model is converted.
    with pytest.raises(FileExistsError):
        outs.place(write(tmp_path / "new", "m.xml"), out)
    assert (tmp_path / "m.bin").read_text() == "trained weights"


@pytest.mark.parametrize("failing", range(4))
def test_an_interrupted_swap_leaves_the_old_pair(tmp_path, monkeypatch, failing):
    old, new = write(tmp_path / "old", "m.xml"), write(tmp_path / "new", "m.xml")
    before, rename, calls = contents(old.parent), Path.rename, []

    def interrupted(source, target):
        calls.append(source)
        if len(calls) == failing + 1:
            raise KeyboardInterrupt
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        outs.place(new, out_at(old))
    assert contents(old.parent) == before and len(list(old.parent.iterdir())) == 2


KILLED = """
import os, sys
from pathlib import Path
from kconform.own_model.files import outs

def dying(*args):
    work(*args)
    os.kill(os.getpid(), 9)

owner = {"fsync": os, "rename": Path}[sys.argv[1]]
work = getattr(owner, sys.argv[1])
setattr(owner, sys.argv[1], dying)
outs.place(Path(sys.argv[2]), outs.outs_from([Path(sys.argv[3])], [])[0])
"""


@pytest.mark.parametrize("after", ["fsync", "rename"])
def test_a_kill_leaves_no_hidden_copy_and_loses_no_earlier_file(tmp_path, after):
    old, new = write(tmp_path / "old", "m.xml"), write(tmp_path / "new", "m.xml")
    before = contents(old.parent)
    done = subprocess.run([sys.executable, "-c", KILLED, after, new, old])
    assert done.returncode == -signal.SIGKILL
    deadline = time.monotonic() + 60
    while list(old.parent.glob(".*")):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    assert {Path(name).name: text for name, text in contents(old.parent).items()} == before
