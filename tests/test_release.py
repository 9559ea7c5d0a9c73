"""What users stored with the released nnc, written here by that commit, and used with this one."""

import json
import os
import pickle
import shutil
import subprocess
import sys
from contextlib import ExitStack
from textwrap import dedent

import numpy as np
import pytest

import nnc
from nnc.api import OPTIMISATIONS, Pipeline
from tests.importers.tflite.test_recurrent import integer_lstm
from tests.support import nnfw as device
from tests.support.corpus import Recording, names
from tests.support.environment import ROOT, package, tool
from tests.support.graphs import random_inputs
from tests.support.models import DIGITS, write_rnn
from tests.support.native import run
from tests.support.packages import assert_close

RELEASE = "ca22bac"
MODEL = DIGITS / "digits.onnx"

slow = pytest.mark.slow


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """Runs a Python program on the released nnc. The keywords become its variables, as text."""
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.run([tool("git", "git"), "archive", RELEASE], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"this is no git clone that has the released commit, {RELEASE}")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)

    def run_released(program, **variables):
        lines = [
            "import nnc, numpy as np; from pathlib import Path",
            f"assert Path(nnc.__file__).is_relative_to({str(folder)!r})",
            *(f"{name} = {str(value)!r}" for name, value in variables.items()),
        ]
        environment = os.environ | {"PYTHONPATH": str(folder)}
        return run(sys.executable, "-c", "\n".join([*lines, dedent(program)]), cwd=folder, env=environment, timeout=900)

    return run_released


@pytest.fixture(scope="module")
def digits():
    """Inputs, and what the interpreter makes of them."""
    arrays = random_inputs(graph := nnc.load(MODEL))
    return arrays, nnc.Interpreter(graph).run(arrays)


def outputs_of(artifact, arrays):
    with artifact.session() as session:
        return session.run(arrays)


@pytest.mark.parametrize(
    ("mode", "optimize", "version"),
    [
        ("file", "size", 2),
        pytest.param("file", "speed", 1, marks=slow),
        pytest.param("embedded", "size", 2, marks=slow),
        pytest.param("embedded", "speed", 1, marks=slow),
    ],
)
def test_an_artifact_runs_and_is_compiled_over(release, digits, mode, optimize, version, tmp_path):
    arrays, expected = digits
    options = {"name": "digits", "weights_mode": mode, "optimize": optimize}
    release(f"nnc.compile(nnc.load(model), folder, **{options})", model=MODEL, folder=(folder := tmp_path / "out"))
    assert (folder / "digits_weights.bin").read_bytes()[8] == version
    (got,) = outputs_of(nnc.Artifact.open(folder), arrays)
    np.testing.assert_allclose(got, expected[0], atol=(1e-5, 1e-2)[version - 1] * np.abs(expected[0]).max())
    picture = "--input", DIGITS / "seven.png", "--scale", "1/255", "--labels", DIGITS / "labels.txt", "--top-k", 1
    assert "seven" in run(sys.executable, "-m", "nnc", "run", folder, *picture, cwd=ROOT)

    (folder / "mine.txt").write_text("kept")
    for out in folder, tmp_path / "fresh":
        nnc.compile(nnc.load(MODEL), out, emit="source", **options)
    files = [{x.relative_to(out) for x in out.rglob("*") if x.is_file()} for out in (folder, tmp_path / "fresh")]
    assert list(map(str, files[0] ^ files[1])) == ["mine.txt"]


@slow
def test_sources_build_with_cmake_and_are_compiled_over(release, digits, tmp_path):
    folder = tmp_path / "out"
    release("nnc.compile(nnc.load(model), folder, emit='source', self_test=True)", model=MODEL, folder=folder)
    run(sys.executable, "-m", "cmake", "-S", folder, "-B", tmp_path / "build")
    run(sys.executable, "-m", "cmake", "--build", tmp_path / "build")
    assert "self-test passed" in run(tmp_path / "build" / "model_example", "--self-test")
    assert_close(outputs_of(nnc.compile(nnc.load(MODEL), folder), digits[0]), digits[1])


@pytest.mark.parametrize("artifacts", [[], pytest.param(["host"], marks=slow)], ids=["plain", "with an artifact"])
def test_packages_load_here_and_in_the_device_runtime(release, digits, artifacts, nnfw, tmp_path):
    paths = tmp_path / "folder", tmp_path / "zip.nnpackage"
    program = f"for path in folder, zip: nnc.write_package(nnc.load(model), path, artifacts={artifacts})"
    release(program, model=MODEL, folder=paths[0], zip=paths[1])
    arrays, expected = digits
    for path in paths:
        assert_close(nnc.Interpreter(nnc.load(path)).run(arrays), expected)
        session = device.Session(nnfw, path, FORBID_CODE=0)
        assert_close(session.run(arrays), expected)
        assert bool(session.artifact) == bool(artifacts)
        session.close()
        nnc.write_package(nnc.load(MODEL), path)
        assert_close(nnc.Interpreter(nnc.load(path)).run(arrays), expected)


def test_a_config_file_means_the_same(release, tmp_path):
    shutil.copy(MODEL, tmp_path)
    (config := tmp_path / "nnc.toml").write_text(
        'version = 1\nname = "net"\nout-dir = "out"\ntarget = "Odroid-XU4"\nemit = "source"\nweights_mode = "file"\n'
        'disable = ["winograd"]\nself-test = false\n[bench]\nthreads = 4\n[compile]\noptimize = "memory"\n'
    )

    def choices():
        manifest = json.loads((tmp_path / "out" / "manifest.json").read_text())
        shutil.rmtree(tmp_path / "out")
        return [manifest[key] for key in ("name", "target", "weights_mode", "library")] + [
            manifest["details"][key] for key in ("optimize", "disabled")
        ]

    command = ["-m", "nnc", "compile", str(MODEL), "--config", str(config)]
    release(f"import subprocess, sys; subprocess.check_call([sys.executable, *{command}])")
    released = choices()
    run(sys.executable, *command, cwd=ROOT)
    assert choices() == released == ["net", "odroid-xu4", "file", None, "memory", ["winograd"]]


# Profiles.


def assert_schedules(profile, model=MODEL):
    """Under every choice of passes, each convolution gets the time that was measured for it."""
    stated = {x["layer"]: x["cpu_us"] for x in json.loads(profile.read_text())["operators"] if x["multiply_adds"]}
    for disabled in [(), *([name] for name in OPTIMISATIONS), OPTIMISATIONS]:
        pipeline = Pipeline.of(backend="hetero", profile=profile, disable=disabled)
        graph = pipeline.prepare(nnc.load(model))
        fitted = pipeline.offload.profile.for_graph(graph, pipeline.target.name, "float32")
        times = sorted(x.cpu * 1e6 for x in fitted.operators if x.operator in ("Conv", "MatMul"))
        assert times == pytest.approx(sorted(stated.values())) and times
    assert nnc.compile(nnc.load(model), profile.parent / "out", emit="source", backend="hetero", profile=profile)


def test_a_profile_schedules(release, tmp_path):
    program = """
        from nnc.api import Pipeline
        from nnc.scheduling import Crossing, DeviceProfile, OperatorSize, OperatorTime, fingerprint
        graph = (pipeline := Pipeline.of()).prepare(nnc.load(model))
        times = tuple(OperatorTime(n.name, n.op.kind, k / 1e3, 2e-3) for k, n in enumerate(graph.nodes))
        sizes, target = tuple(map(OperatorSize.of, graph.nodes)), pipeline.target.name
        DeviceProfile(fingerprint(graph), target, "float32", 1, None, Crossing(0, 1e9), times, sizes).write(Path(path))
    """
    release(program, model=MODEL, path=(path := tmp_path / "profile.json"))
    assert_schedules(path)
    with pytest.raises(nnc.Error, match="of another model"):
        nnc.compile(nnc.load(write_rnn(tmp_path)), tmp_path / "other", backend="hetero", profile=path)


@slow
@pytest.mark.usefixtures("pocl")
def test_measured_profiles_schedule_and_give_the_report_its_times(release, digits, nnfw, tmp_path):
    program = """
        import subprocess, sys
        command = [sys.executable, "-m", "nnc", "profile", model, "--runs", "3"]
        subprocess.check_call([*command, "-o", profile])
        Path(times).write_bytes(subprocess.check_output([*command, "--json"]))
        nnc.write_package(nnc.load(model), package, profiles=[profile])
    """
    profile, times, packaged = (tmp_path / name for name in ("profile.json", "times.json", "package"))
    release(program, model=MODEL, profile=profile, times=times, package=packaged)
    assert_schedules(profile)
    for path in profile, times:
        nnc.compile(nnc.load(MODEL), tmp_path / "report", emit="source", report=True, profile=path)
        assert "Times are" in (tmp_path / "report" / "report.html").read_text()
    for config in {"PROFILE": profile}, {"BACKENDS": "cpu;opencl"}:
        assert_close(device.Session(nnfw, packaged, **config).run(digits[0]), digits[1])


@slow
@pytest.mark.usefixtures("pocl")
def test_a_profile_that_the_device_runtime_gathered_fits(release, digits, nnfw, tmp_path):
    program = """
        import ctypes
        from tests.support.nnfw import Session
        library = ctypes.CDLL(str(nnc.build_runtime(Path(folder) / "runtime") / "libnnfw.so"))
        Session(library, nnc.write_package(nnc.load(model), package), PROFILING_MODE=1, PROFILE=profile).prepare()
    """
    profile, packaged = tmp_path / "profile.json", tmp_path / "package"
    release(program, model=MODEL, folder=tmp_path, profile=profile, package=packaged)
    assert_close(device.Session(nnfw, packaged, PROFILE=profile).run(digits[0]), digits[1])


# Saved states.


def keras_lstm(module, name):
    def write(folder):
        keras = package(module, "'.[tensorflow]'")
        x = keras.Input(batch_shape=(1, 2, 3))
        hidden = keras.layers.LSTM(4, stateful=True, return_sequences=True)(x)
        keras.Model(x, keras.layers.LSTM(4, stateful=True)(hidden)).save(folder / name)
        if name.endswith(".h5"):  # The release read only the LSTMs from before this key.
            with package("h5py", "h5py").File(folder / name, "r+") as file:
                file.attrs["model_config"] = file.attrs["model_config"].replace('"time_major": false, ', "")
        return folder / name

    return write


def saved_by_release(release, model, folder, runs):
    """The state after all the runs but the last, and that one's outputs."""
    program = """
        import pickle
        *first, last = pickle.loads(Path(file).read_bytes())
        interpreter = nnc.Interpreter(nnc.load(model))
        for arrays in first:
            interpreter.run(arrays)
        Path(file).write_bytes(pickle.dumps((interpreter.save_state(), interpreter.run(last))))
    """
    (file := folder / "runs.pickle").write_bytes(pickle.dumps(runs))
    release(program, model=model, file=file)
    return pickle.loads(file.read_bytes())


def assert_restores(engine, saved):
    initial = engine.save_state()
    engine.restore_state(saved)
    assert engine.save_state()[32 : len(saved)] == saved[32:] != initial[32 : len(saved)]


@pytest.mark.parametrize(
    ("write", "compiles"),
    [
        pytest.param(write_rnn, False, id="RNN"),
        pytest.param(lambda folder: write_rnn(folder, "GELU", approximate=True), True, id="GELU"),
        pytest.param(lambda folder: integer_lstm().save(folder), False, id="int8 LSTM"),
        pytest.param(write_rnn, True, id="RNN, compiled", marks=slow),
        pytest.param(lambda folder: integer_lstm().save(folder), True, id="int8 LSTM, compiled", marks=slow),
        pytest.param(keras_lstm("tf_keras", "lstm.h5"), False, id="Keras 2", marks=slow),
        pytest.param(keras_lstm("keras", "lstm.keras"), False, id="Keras 3", marks=slow),
    ],
)
def test_a_saved_state_is_restored(release, write, compiles, tmp_path):
    graph = nnc.load(model := write(tmp_path))
    runs = [random_inputs(graph) for _ in range(3)]
    saved, expected = saved_by_release(release, model, tmp_path, runs)
    with ExitStack() as stack:
        sessions = [stack.enter_context(nnc.compile(graph, tmp_path / "out").session())] if compiles else []
        for engine in nnc.Interpreter(graph), *sessions:
            assert_restores(engine, saved)
            outputs = engine.run(runs[-1])
            if expected[0].dtype.kind == "f":  # The integer LSTM rounds otherwise now, as LiteRT does.
                assert_close(outputs, expected)


def test_the_state_of_a_model_with_other_weights_is_refused(release, tmp_path):
    graph = nnc.load(model := write_rnn(tmp_path))
    saved, _ = saved_by_release(release, model, tmp_path, [random_inputs(graph)] * 2)
    with pytest.raises(nnc.Error, match="another model"):
        nnc.Interpreter(nnc.load(write_rnn(tmp_path))).restore_state(saved)


@slow
def test_a_released_library_and_this_interpreter_exchange_state(release, tmp_path):
    release("nnc.compile(nnc.load(model), folder)", model=(model := write_rnn(tmp_path)), folder=tmp_path / "out")
    interpreter = nnc.Interpreter(graph := nnc.load(model))
    with nnc.Artifact.open(tmp_path / "out").session() as session:
        for one, other in (interpreter, session), (session, interpreter):
            one.run(arrays := random_inputs(graph))
            other.restore_state(one.save_state())
            assert_close(other.run(arrays), one.run(arrays))


@slow
@pytest.mark.parametrize("name", names(where=lambda case: "stateful" in case.needs))
def test_the_saved_states_of_the_corpus_are_restored(release, name, tmp_path):
    graph = (case := Recording(name)).load()
    saved, _ = saved_by_release(release, case.model, tmp_path, [case.steps[0][0]] * 2)
    assert_restores(nnc.Interpreter(graph), saved)
