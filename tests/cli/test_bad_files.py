"""The files around a model: damaged, in the way, or under awkward names."""

import io
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import zipfile

import numpy as np
import onnx
import pytest

import nnc
from tests.support.environment import ROOT
from tests.support.models import DIGITS
from tests.support.onnx_models import single_node
from tests.support.toy import HOSTILE


def npy(old, new):
    np.save(file := io.BytesIO(), np.float32([[5, 7]]))
    return file.getvalue().replace(old + b" " * (len(new) - len(old)), new)


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (npy(b"), }", b", }  "), "header is damaged"),
        (npy(b"(1, 2), }", b"(999999999, 99999), }"), "its shape [999999999, 99999] is wrong"),
        (npy(b"<f4", b"<U1"), "it holds <U1"),
    ],
    ids=["header", "shape", "type"],
)
def test_a_damaged_array_is_explained(cli, subtract, tmp_path, content, message, zipped):
    (tmp_path / "a.npy").write_bytes(content)
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.write(tmp_path / "a.npy", "a.npy")
    assert message in cli("run", subtract, "--interpreter", "-i", "a.npz" if zipped else "a.npy", "b.npy", status=1).err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"target": 7}, "target cannot be 7"),
        ({"saved_state_bytes": -1}, "saved_state_bytes cannot be -1"),
        ({"calls": [{}]}, r"calls\[0\] lacks device, flops"),
        ({"library": "../libother.so"}, "inside the folder"),
        ({"inputs": [{"name": "x", "shape": [2**40], "dtype": "float32", "quantization": None}]}, "elements"),
        ({"inputs": [{"name": "x", "shape": [1], "dtype": "object", "quantization": None}]}, "object"),
    ],
)
def test_a_damaged_manifest_is_explained(digits_artifact, tmp_path, change, message):
    manifest = json.loads((digits_artifact / "manifest.json").read_text())
    (tmp_path / "manifest.json").write_text(json.dumps(manifest | change))
    with pytest.raises(nnc.Error, match=f"is damaged: .*{message}"):
        nnc.Artifact.open(tmp_path)


def test_a_library_that_was_cut_short_is_not_loaded(cli, digits_artifact, tmp_path):
    os.truncate(shutil.copytree(digits_artifact, tmp_path / "copy") / "libdigits.so", 9000)
    assert "cut short" in cli("run", "copy", "--input", DIGITS / "seven.png", "--scale", "1/255", status=1).err


@pytest.mark.parametrize("command", [("package", "-o"), ("profile", "-o"), ("profile", "--trace")])
def test_an_output_never_replaces_a_file_of_another_kind(cli, subtract, tmp_path, command):
    (tmp_path / "notes.txt").write_text("mine")
    assert "notes.txt exists, and is not" in cli(command[0], subtract, command[1], "notes.txt", status=1).err
    assert (tmp_path / "notes.txt").read_text() == "mine"


def renamed(model, old, new):
    (node,), graph = model.graph.node, model.graph
    for names in node.input, node.output:
        names[:] = [new if name == old else name for name in names]
    for info in (*graph.input, *graph.output):
        info.name = new if info.name == old else info.name
    return model


def test_names_cannot_steer_a_terminal_or_an_archive(cli, tmp_path):
    name = f"../{HOSTILE}\x1b[2J\u2066\u2028"
    model, feed = single_node("Neg", np.float32([1]))
    onnx.save(renamed(model, "y0", name), "m.onnx")
    np.save("x.npy", feed["x0"])
    for command in ("inspect", "--ir"), ("inspect",), ("run", "--interpreter", "-i", "x.npy", "--save", "y.npz"):
        assert all(line.isprintable() for line in cli(command[0], "m.onnx", *command[1:]).out.split("\n"))
    assert json.loads(cli("inspect", "m.onnx", "--json").out)["outputs"][0]["name"] == name
    with np.load("y.npz") as saved:
        assert [(key[:5], array.tolist()) for key, array in saved.items()] == [("..%2F", [-1])]


def test_a_hint_can_be_pasted_into_a_shell(cli):
    name = "a b;'$(echo c)"
    model = renamed(single_node("Neg", np.float32([[1]]))[0], "x0", name)
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_param = ""
    onnx.save(model, "m.onnx")
    argument = cli("inspect", "m.onnx", status=1).err.rpartition("--input-shape ")[2].partition(" --size")[0]
    assert subprocess.check_output(f"printf %s {argument}", shell=True, text=True) == f"{name}=1,length"


def test_a_terminated_compile_stops_the_compiler_and_leaves_nothing(cli, subtract, tmp_path, monkeypatch):
    (compiler := tmp_path / "c++").write_text(f"#!/bin/sh\nkill -TERM {os.getpid()}\nexec sleep 60")
    compiler.chmod(0o755)
    monkeypatch.setenv("CXX", str(compiler))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    before = set(tmp_path.iterdir())
    cli("compile", subtract, status=128 + signal.SIGTERM)
    assert set(tmp_path.iterdir()) == before


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], ["--target", "odroid-xu4"]])
def test_paths_with_spaces_and_accents(tmp_path, options):
    (folder := tmp_path / "Zoë's 模型 (2)").mkdir()
    example = shutil.copytree(ROOT / "examples" / "custom_operator", folder / "mon modèle")
    for driver in () if options else ("gcc", "g++"):
        (folder / driver).symlink_to(shutil.which(driver))
    arguments = [
        example / "spots.onnx",
        "--plugin",
        example / "plugin.py",
        *(options or ["--toolchain", folder / "g++"]),
    ]
    for command in ["compile", *arguments, "-o", folder / "é out"], ["bench", folder / "é out", "--runs", "1"]:
        subprocess.run([sys.executable, "-m", "nnc", *command], env=os.environ | {"TMPDIR": str(folder)}, check=True)
