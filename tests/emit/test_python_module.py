"""N.py, in a Python that has numpy and nothing else."""

import ast
import pickle
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import nnc
from nnc.emit.interface import python_module_name
from tests.support.native import run
from tests.support.sized_model import feed, sized_model
from tests.support.toy import HOSTILE, assert_toy_outputs, build_toy, toy_inputs


def on_a_board(artifact, folder, code, **given):
    """The value of `result` after `code`. The board has the module, its library and any weights file."""
    folder.mkdir()
    for file in (f"{artifact.name}.py", artifact.library.name, artifact.manifest["weights_file"]):
        shutil.copy(artifact.path / file, folder)
    for installed in Path(np.__file__).parents[1].glob("numpy*"):
        (folder / installed.name).symlink_to(installed)
    (folder / "given").write_bytes(pickle.dumps(given))
    script = f"""import pickle, sys; sys.path.insert(0, {str(folder)!r}); import {artifact.name} as N
globals().update(pickle.load(open(sys.path[0] + "/given", "rb")))
def refusal(call, *arguments):
    try:
        call(*arguments)
    except N.Error as error:
        return str(error)
{code}
pickle.dump(result, open(sys.path[0] + "/result", "wb"))"""
    run(sys.executable, "-I", "-S", "-c", script, cwd="/")
    return pickle.loads((folder / "result").read_bytes())


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    return build_toy(tmp_path_factory.mktemp("toy"), weights_mode="file")


def test_it_runs_by_order_and_by_name_and_refuses_the_rest(toy, tmp_path):
    code = """
with N.Model(threads=2) as model:
    names = [port.name for port in model.inputs]
    wrong = [x[:1], index], [x.astype(int), index], [x, 300], [x, -1], [x], {"x": x}, x
    result = names, model.inputs[1].quantization.zero_point, [refusal(model.run, each) for each in wrong]
    result += model.run([x, index]), model.run(dict(zip(names, [x.astype(float).copy("F"), 5])))
result += (refusal(model.run, [x, index]),)"""
    x, index = toy_inputs()
    names, zero_point, refusals, by_order, by_name, closed = on_a_board(toy, tmp_path / "board", code, x=x, index=index)
    assert (names, zero_point, closed) == (["x", HOSTILE], (-3,), "this model is closed")
    assert_toy_outputs(by_order)
    assert_toy_outputs(by_name)
    causes = "shape", "the type is int64", "do not fit in int8", "is negative", *["a list, or a dict"] * 3
    assert all(cause in said for cause, said in zip(causes, refusals, strict=True)), refusals


@pytest.mark.parametrize(("system", "file"), [("win32", "libtoy.dll"), ("darwin", "libtoy.dylib")])
def test_it_looks_for_the_library_under_its_system_s_name(toy, tmp_path, system, file):
    code = f"sys.platform = {system!r}; result = refusal(N.Model)"
    assert f"board/{file}" in on_a_board(toy, tmp_path / "board", code)


def test_it_takes_a_session_s_options(toy, tmp_path):
    code = """
N.Model(affinity=None, cpu_fallback=None, opencl_device=None).close()
result = refusal(lambda: N.Model(affinity=iter([64])))"""
    assert "a processor is 0 to 63" in on_a_board(toy, tmp_path / "board", code)


@pytest.mark.parametrize("name", ["json", "numpy", "nnc", "lambda"])
def test_a_name_that_python_has_taken_gets_a_suffix(name):
    assert (python_module_name(name), python_module_name(f"my_{name}")) == (f"{name}_model", f"my_{name}")


@pytest.mark.slow
def test_a_model_named_like_a_standard_module_does_not_hide_it(tmp_path):
    artifact = build_toy(tmp_path, name="threading")
    code = """import numpy as np, threading_model
with threading_model.Model() as model:
    print(len(model.run([np.zeros(port.shape, port.dtype) for port in model.inputs])))"""
    assert run(sys.executable, "-c", code, cwd=artifact.path) == "3\n"


def test_it_is_python_3_7(toy):
    assert ast.parse((toy.path / "toy.py").read_text(), feature_version=(3, 7)).body


def test_running_an_artifact_imports_neither_cmake_nor_jinja(toy):
    code = f"""import sys, numpy as np, nnc
artifact = nnc.Artifact.open({str(toy.path)!r})
artifact.session().run([np.zeros(port.shape, port.dtype) for port in artifact.inputs])
print(sorted({{"cmake", "jinja2", "ninja"}} & sys.modules.keys()))"""
    assert run(sys.executable, "-c", code) == "[]\n"


@pytest.mark.slow
def test_sizes_and_growing_state_behave_as_in_a_session(tmp_path):
    artifact = nnc.compile(sized_model(), tmp_path / "out", self_test=False)
    steps = [feed(2), feed(3, past=2, k=0, h=8)]
    code = """
first, second = N.Model(seed=7), N.Model()
result = [first.run(steps[0])]
second.restore_state(first.save_state())
result += [second.run(steps[1]), refusal(first.run, steps[0]), first.inputs[0].shape]
first.reset()
result.append(first.run(steps[0]))"""
    *results, refused, shape, again = on_a_board(artifact, tmp_path / "board", code, steps=steps)
    with artifact.session(seed=7) as session:
        np.testing.assert_equal(results, [session.run(step) for step in steps])
    np.testing.assert_equal(again, results[0])
    assert "mask" in refused and shape == (2, "n")
