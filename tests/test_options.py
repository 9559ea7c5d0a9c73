import inspect
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import nnc
from nnc import api
from nnc.option_types import options_of, select
from nnc.options import SessionOptions, TargetOptions
from nnc.passes.quantized import is_quantized
from tests.support.environment import ROOT
from tests.support.models import DIGITS, write_onnx

MODEL = DIGITS / "digits.onnx"

DECLARATION = """    headroom: Annotated[int, Option(types.number("BYTES", int, least=1), "Memory to spare.", 7)]\n"""
USE = """        raise SystemExit(self.options["headroom"])\n"""
CALLERS = """
import inspect, json, os, sys
from pathlib import Path
import nnc
from nnc.cli import main

def seen(function, *arguments, **options):
    try:
        function(*arguments, **options)
    except SystemExit as exit:
        return exit.code

model = sys.argv[1]
graph = nnc.load(model)
found = {
    "default": seen(nnc.compile, graph, "out"),
    "python": [
        seen(nnc.compile, graph, "out", headroom=10),
        seen(nnc.verify, graph, headroom=10),
        seen(nnc.write_package, graph, "out", artifacts="host", headroom=10),
    ],
    "signature": inspect.signature(nnc.write_package).parameters["headroom"].default,
    "help": "headroom: Memory to spare." in nnc.verify.__doc__,
}
commands = [[name, model] for name in ("compile", "verify", "inspect", "bench", "profile")]
commands.append(["package", model, "--artifact", "host"])
found["flag"] = [seen(main, [*command, "--headroom", "20"]) for command in commands]
Path("nnc.toml").write_text("headroom = 30")
found["config"] = [seen(main, [*command, "--config", "nnc.toml"]) for command in commands]
os.environ["NNC_HEADROOM"] = "40"
found["variable"] = [seen(main, command) for command in commands]
print(json.dumps(found))
"""


def test_a_new_option_costs_its_declaration_and_its_use(tmp_path):
    shutil.copytree(ROOT / "nnc", tmp_path / "nnc")
    for file, before, line in (
        ("options.py", "    optimize: Annotated[", DECLARATION),
        ("api/pipeline.py", "        return passes.run_passes(", USE),
    ):
        text = (tmp_path / "nnc" / file).read_text()
        assert text.count(before) == 1
        (tmp_path / "nnc" / file).write_text(text.replace(before, line + before))
    for folder in "cpp_runtime", "templates", "toolchains":
        (tmp_path / folder).symlink_to(ROOT / folder)

    command, environment = [sys.executable, "-c", CALLERS, MODEL], os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {
        "default": 7,
        "python": [10] * 3,
        "signature": 7,
        "help": True,
        "flag": [20] * 6,
        "config": [30] * 6,
        "variable": [40] * 6,
    }


@pytest.mark.parametrize(
    ("function", "typed", "meant"),
    [
        (nnc.load, "input_shape", "input_shapes"),
        (nnc.compile, "taget", "target"),
        (nnc.verify, "tolerence", "tolerance"),
        (nnc.write_package, "artifact", "artifacts"),
    ],
)
def test_an_unknown_keyword_is_named_with_the_nearest(function, typed, meant):
    with pytest.raises(nnc.Error, match=rf"{function.__name__}\(\): '{typed}'\nhint: did you mean '{meant}'") as raised:
        function(MODEL, **{typed: None})
    assert isinstance(raised.value, TypeError)


def test_a_signature_lists_each_option_with_its_type_and_default():
    assert "*, toolchain: str | os.PathLike[str] | None = None" in str(inspect.signature(nnc.verify))
    assert list(inspect.signature(nnc.compile).parameters)[:2] == ["graph", "out_dir"]


@pytest.mark.parametrize(
    ("function", "group"), [(nnc.Artifact.session, SessionOptions), (nnc.build_runtime, TargetOptions)]
)
def test_functions_with_their_own_keywords_agree_with_the_declarations(function, group):
    defaults = {name: parameter.default for name, parameter in inspect.signature(function).parameters.items()}
    assert select(group, defaults) == {name: option.default for name, option in options_of(group).items()}


def test_a_constant_may_be_a_file(tmp_path):
    np.save(tmp_path / "b.npy", np.float32([1, 2]))
    model = write_onnx(tmp_path / "m.onnx", "(float[2] a, float[2] b) => (float[2] y) { y = Sub(a, b) }")
    graph = nnc.load(model, constants={"b": tmp_path / "b.npy"})
    assert nnc.Interpreter(graph).run([np.float32([5, 7])])[0].tolist() == [4, 5]


def test_a_package_is_quantized_and_its_artifacts_get_the_options_of_their_backend(tmp_path, monkeypatch):
    graph, compiled = nnc.load(MODEL), []
    monkeypatch.setattr(api, "compile", lambda graph, _, **options: compiled.append(options))
    monkeypatch.setattr("nnc.package.contents.Contents.add_artifact", lambda *_: None)
    path = nnc.write_package(
        graph,
        tmp_path / "a.nnpackage",
        artifacts=["host", "host:opencl"],
        disable=iter(["winograd"]),
        gpu_precision="float16",
        quantize="int8",
        calibration=np.random.default_rng(0).random((4, *graph.inputs[0].shape), np.float32),
    )
    assert [(each["disable"], each.get("gpu_precision")) for each in compiled] == [
        (["winograd"], None),
        (["winograd"], "float16"),
    ]
    assert is_quantized(nnc.load(path))
