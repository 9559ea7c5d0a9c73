"""The CPU and OpenCL in one session of the device runtime: by assignment, and scheduled from profiles."""

import json
import os
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random

import numpy as np
import pytest

import nnc
from nnc import ops
from nnc.api import Pipeline
from nnc.ir import Graph
from nnc.scheduling import DeviceProfile, Offload, OperatorSize, OperatorTime, TransferCost, fingerprint
from tests.importers.tflite.writer import fed, floats, model_of, weights
from tests.support.caffe_models import seeded_caffemodel
from tests.support.compiled import merged
from tests.support.environment import ROOT, shared, tool
from tests.support.graphs import conv, random_graph, random_inputs, tensor
from tests.support.native import run
from tests.support.nnfw import Refused, Session
from tests.support.opencl import assert_close
from tests.support.packages import MANIFEST, entries, zipped
from tests.support.placement import on_opencl, placement, run_apart

pytestmark = pytest.mark.usefixtures("pocl")


@pytest.fixture
def log(capfd, monkeypatch):
    """What the runtime has said since the last call."""
    monkeypatch.setenv("NNC_LOG_LEVEL", "2")
    return lambda: capfd.readouterr().err


def branches(side=6, groups=1):
    """The right branch has a residual and an activation to fuse, and no backend but the CPU has the last layer."""
    stem = conv(x := tensor(1, side, side, 4), 8, name="stem")
    left = conv(stem, 8, (1, 3), groups, pads=[(0, 0), (1, 1)], name="left")
    right = ops.Max(ops.Add(conv(stem, 8, (3, 3), pads=[(1, 1), (1, 1)], name="right"), stem), 0, name="relu")
    return Graph([x], {"both": (both := ops.Mul(left, right)), "best": ops.ArgReduce(3, "max")(both)})


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    return nnc.write_package(branches(), tmp_path_factory.mktemp("net") / "net.nnpackage")


def assert_right(session, graph=None, tolerance=2e-5):
    """On two inputs, so that stale memory is wrong."""
    graph = graph or branches()
    for seed in range(2):
        arrays = random_inputs(graph, seed)
        assert_close(session.run(arrays), graph, arrays, tolerance)


def write_profile(path, graph=None, gpu=lambda _: 5.0, sized=True, **changes):
    """As the compiler does. A multiply-add takes a microsecond on the CPU, and `gpu(layer)` times that on the GPU."""
    pipeline = Pipeline.of()
    graph = pipeline.prepare(graph or branches())
    sizes = tuple(map(OperatorSize.of, graph.nodes))
    times = tuple(
        OperatorTime(node.name, node.op.kind, cpu := size.multiply_adds / 1e6, cpu * gpu(node.name))
        for node, size in zip(graph.nodes, sizes, strict=True)
    )
    profile = DeviceProfile(
        fingerprint(graph), pipeline.target.name, "float32", 1, None, TransferCost(1e-6, 1e9), times
    )
    replace(profile, sizes=sizes * sized).write(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    return path


def favour_right(layer):
    return 0.4 if layer == "right" else 5


def predictions(log):
    """Scheduled, on the CPU and on the GPU."""
    return tuple(map(int, re.search(r"predicted (\d+) us; (\d+) us on cpu, (\d+) us on opencl", log).groups()))


@pytest.mark.parametrize(
    ("available", "pins", "expected"),
    [
        ("cpu;acl_cl", {}, ""),
        ("acl_cl;cpu", {"Conv2D": "cpu"}, "MUL"),
        (None, {"MUL": "opencl", "ARG_MAX": "opencl"}, "MUL"),
        ("bcq;acl_neon;gpu_cl", {"BinaryArithmetic": "acl_cl"}, "MUL"),
        pytest.param("opencl", {}, "CONV_2D MUL", marks=pytest.mark.slow),
    ],
)
def test_the_first_backend_takes_what_is_not_pinned(available, pins, expected, nnfw, net, log):
    session = Session(nnfw, net)
    if available:
        session.call("set_available_backends", available)
    for pin in pins.items():
        session.call("set_op_backend", *pin)
    assert_right(session)
    assert {kind for backend, kind, _ in placement(log()) if backend == "opencl"} == set(expected.split())


def test_settings_come_from_the_environment_unless_the_program_overrides_them(nnfw, net, log, monkeypatch):
    monkeypatch.setenv("BACKENDS", "cpu")
    monkeypatch.setenv("NNC_BACKENDS", "opencl;cpu")
    monkeypatch.setenv("OP_BACKEND_Conv2D", "cpu")
    Session(nnfw, net).prepare()
    assert on_opencl(log()) == {"both"}
    Session(nnfw, net, BACKENDS="cpu").prepare()
    assert not on_opencl(log())


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"BACKENDS": "cpu;opnecl"}, "there is no backend 'opnecl'"),
        ({"BACKENDS": ";"}, "names neither cpu nor opencl"),
        ({"OP_BACKEND_CONV": "cpu"}, "there is no operator 'CONV'"),
        ({"BACKENDS": "cpu", "OP_BACKEND_ADD": "opencl"}, "opencl, which is not among the available"),
        ({"BACKENDS": "opencl", "USE_SCHEDULER": 1}, "scheduling needs both"),
        ({"PROFILING_MODE": "yes"}, "must be 0 or 1"),
        ({"PROFILE": "absent.json"}, "cannot use the profile absent.json.*No such file"),
    ],
)
def test_wrong_settings(config, message, nnfw, net):
    with pytest.raises(Refused, match=message):
        Session(nnfw, net, **config).prepare()


def with_settings(net, text, folder, name="config.cfg"):
    files = entries(net)
    manifest = json.dumps(json.loads(files[MANIFEST]) | {"configs": [name]})
    return zipped(folder / "configured.zip", files | {MANIFEST: manifest, "metadata/config.cfg": text})


def test_a_packages_settings_count_unless_the_application_has_its_own(nnfw, net, log, tmp_path, monkeypatch):
    def prepared(**config):
        """How many threads it adds, and the layers on the GPU."""
        before, session = set(tasks.iterdir()), Session(nnfw, path, **config).prepare()
        added = len(set(tasks.iterdir()) - before)
        session.close()
        return added, on_opencl(log())

    text = "\ufeffNUM_THREADS=3\r\n# BACKENDS=cpu\n\tBACKENDS = acl_cl;cpu # first\nEXECUTOR=Linear\nOP_BACKEND_MUL=cpu"
    path, tasks = with_settings(net, text, tmp_path), Path("/proc/self/task")
    prepared()  # The driver starts threads too.
    assert prepared() == (2, {"stem", "left", "relu"})
    assert prepared(NUM_THREADS=1, OP_BACKEND_CONV_2D="cpu") == (0, set())
    monkeypatch.setenv("BACKENDS", "cpu")
    monkeypatch.setenv("NUM_THREADS", "2")
    assert prepared() == (1, set())


def test_a_package_cannot_have_a_file_written(nnfw, net, log, tmp_path):
    profile = write_profile(tmp_path / "mine.json")
    before, path = profile.read_bytes(), with_settings(net, f"PROFILING_MODE=1\nPROFILE={tmp_path}/new", tmp_path)
    for config in {}, {"PROFILE": profile}:
        assert_right(Session(nnfw, path, **config))
        assert "ignoring PROFILE in metadata/config.cfg" in log()
    assert profile.read_bytes() == before and not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("absent", "", "no such file"),
        ("../../config.cfg", "", "lies outside"),
        ("config.cfg", "NUM_THREADS=many", "not a number"),
        ("config.cfg", "NUM_THREADS=2".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_packages_faulty_settings_are_reported_and_ignored(name, text, message, nnfw, net, capfd, tmp_path):
    assert_right(Session(nnfw, with_settings(net, text, tmp_path, name)))
    assert message in capfd.readouterr().err


def test_the_gpus_gelu_of_a_large_negative_number_is_zero(nnfw, tmp_path):
    writer = model_of("GELU", fed([-1e10, -1e3, 0, 1e10], np.float32), approximate=True)
    assert Session(nnfw, writer.save(tmp_path), BACKENDS="opencl").run(writer.arrays)[0].tolist() == [0, 0, 0, 1e10]


def test_a_relative_profile_lies_in_the_workspace(nnfw, net, log, tmp_path):
    write_profile(tmp_path / "p.json", gpu=favour_right)
    session = Session(nnfw, PROFILE="p.json")
    session.call("set_workspace", tmp_path)
    session.call("load_model_from_file", net)
    assert_right(session)
    assert on_opencl(log()) == {"relu"}


def test_without_a_device_the_cpu_steps_in_only_if_it_is_available(nnfw, net, log, monkeypatch):
    monkeypatch.setenv("NNC_OPENCL_DEVICE", "no such thing")
    for config in {"BACKENDS": "opencl"}, {"PROFILING_MODE": 1}:
        with pytest.raises(Refused, match="no OpenCL device matches 'no such thing'"):
            Session(nnfw, net, **config).prepare()
    for config in {"BACKENDS": "opencl;cpu"}, {"USE_SCHEDULER": 1}:
        assert_right(Session(nnfw, net, **config))
        assert "running on the CPU alone: no OpenCL device matches" in log()


@pytest.mark.parametrize("sized", [True, False], ids=["today's", "without sizes"])
def test_the_compilers_profile_shares_out_the_layers(sized, nnfw, net, log, tmp_path):
    profile = write_profile(tmp_path / "p.json", gpu=favour_right, sized=sized)
    assert_right(Session(nnfw, net, PROFILE=profile))
    assert on_opencl(said := log()) == {"relu"}
    stem, left, right = (36 * 8 * depth for depth in (4, 3 * 8, 9 * 8))
    expected = stem + 0.4 * right, stem + left + right, 5 * (stem + left) + 0.4 * right
    assert predictions(said) == pytest.approx(expected, abs=5)  # Two transfers.

    Session(nnfw, net, PROFILE=profile, OP_BACKEND_CONV_2D="cpu", NUM_THREADS=2).prepare()
    assert not on_opencl(said := log()) and "measured with 1 thread(s), but the model runs with 2" in said


def test_the_groups_of_a_convolution_share_its_time(nnfw, log, tmp_path):
    package = nnc.write_package(graph := branches(groups=2), tmp_path / "net")
    Session(nnfw, package, PROFILE=write_profile(tmp_path / "p.json", graph, lambda _: 100)).prepare()
    assert (said := log()).count("cpu CONV_2D") == 4
    assert predictions(said)[1] == 36 * 8 * (4 + 3 * 4 + 9 * 8)


def test_a_transposed_convolution_takes_the_time_of_the_compilers_phases(nnfw, log, tmp_path):
    strides = {"strideH": 2, "strideW": 2, "padding": 1}
    writer = model_of("TRANSPOSE_CONV", [1, 6, 6, 5], weights(5, 2, 2, 4), floats(1, 3, 3, 4), **strides)
    writer.apply("NEG", floats(3))
    model = writer.save(tmp_path)
    Session(nnfw, model, PROFILE=write_profile(tmp_path / "p.json", nnc.load(model))).prepare()
    assert predictions(log())[1] == 36 * 5 * 4


@pytest.mark.slow
def test_artifacts_are_used_where_they_do_what_is_asked(nnfw, tmp_path, monkeypatch):
    monkeypatch.setenv("NNC_FORBID_CODE", "0")
    package = nnc.write_package(branches(), tmp_path / "net", artifacts="host:opencl")
    for config in {}, {"BACKENDS": "acl_cl"}, {"BACKENDS": "opencl;cpu"}:
        assert_right(session := Session(nnfw, package, **config))
        assert "/opencl/" in session.artifact
    for config in {"BACKENDS": "cpu;opencl"}, {"BACKENDS": "opencl;cpu", "OP_BACKEND_CONV_2D": "cpu"}:
        assert Session(nnfw, package, **config).prepare().artifact is None


def test_the_package_has_profiles_for_several_devices(nnfw, log, tmp_path):
    other = write_profile(tmp_path / "mali.json", opencl_device="Mali-T628")
    ours = write_profile(tmp_path / "ours.json", gpu=favour_right)
    package = nnc.write_package(branches(), tmp_path / "net.nnpackage", profiles=[other, ours])
    for config, is_scheduled in ({}, False), ({"BACKENDS": "cpu;opencl"}, True), ({"USE_SCHEDULER": 1}, True):
        assert_right(Session(nnfw, package, **config))
        assert ("relu" in on_opencl(log())) == is_scheduled
    assert_right(Session(nnfw, nnc.write_package(branches(), package, profiles=other), BACKENDS="cpu;opencl"))
    assert "not using the package's profiles/0.json: it was measured on another device: Mali-T628" in log()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"graph": branches(side=7)}, "another model, or of other shapes"),
        ({"graph": random_graph(0), "sized": False}, "another model"),
        ({"model": "runtime:0123456789abcdef"}, "another model"),
        ({"target": "tizen-tm2"}, "another device: tizen-tm2"),
        ({"opencl_device": "Mali-T628"}, "another device: Mali-T628"),
        ({"gpu_precision": "float16"}, "not measured in float32"),
        ({"format_version": 2}, "version is not 1"),
        ({"format": None}, "not a profile of nnc's"),
        ({"operators": 3}, "no list of operators"),
        ({"operators": [{"cpu_us": -1}]}, "cpu_us is not a number from 0 up"),
        ({"transfer": {"latency_us": 0, "bytes_per_us": 0}}, "transfers move no bytes"),
    ],
)
def test_a_profile_that_does_not_fit(changes, message, nnfw, net, tmp_path):
    with pytest.raises(Refused, match=f"cannot use the profile .*{message}"):
        Session(nnfw, net, PROFILE=write_profile(tmp_path / "p.json", **changes)).prepare()


def read_profile(path):
    return Offload.of("hetero", "float32", path, None).profile


def gather(nnfw, package, graph, path, log, tolerance=2e-5):
    """And run from it."""
    assert_right(Session(nnfw, package, PROFILING_MODE=1, PROFILE=path), graph, tolerance)
    scheduled, *single = predictions(said := log())
    assert 0 < scheduled <= min(single)
    profile = read_profile(path)
    assert sorted((time.operator, time.layer) for time in profile.operators) == sorted(x[1:] for x in placement(said))
    assert all(time.cpu > 0 and time.opencl > 0 for time in profile.operators if time.operator == "CONV_2D")
    return profile


def test_the_runtime_gathers_a_profile_that_python_reads(nnfw, net, log, tmp_path):
    profile = gather(nnfw, net, branches(), path := tmp_path / "p.json", log)
    assert [time.operator for time in profile.operators if time.opencl is None] == ["ARG_MAX", "RESHAPE"]
    with pytest.raises(Refused, match="under other shapes"):
        Session(nnfw, nnc.write_package(branches(side=7), tmp_path / "other"), PROFILE=path).prepare()
    Session(nnfw, net, PROFILE=path).prepare()
    assert "predicted" in log()
    with pytest.raises(Refused, match="cannot write the profile"):
        Session(nnfw, net, PROFILING_MODE=1, PROFILE=tmp_path).prepare()
    assert not list(tmp_path.parent.glob(f"{tmp_path.name}.*"))


@pytest.mark.slow
def test_inception_v3_from_a_gathered_profile_and_on_both_backends(nnfw, log, tmp_path):
    prototxt = shared("topologies/inception_v3.prototxt")
    graph = nnc.load(prototxt, weights=seeded_caffemodel(prototxt, tmp_path / "net.caffemodel"))
    package = nnc.write_package(graph, tmp_path / "net.nnpackage")
    profile = gather(nnfw, package, graph, path := tmp_path / "p.json", log, tolerance=2e-4)

    equal = tuple(time._replace(opencl=time.opencl and time.cpu) for time in profile.operators)
    replace(profile, operators=equal, transfer=TransferCost(0, 1e12)).write(path)
    assert_right(session := Session(nnfw, package, PROFILE=path), graph, tolerance=2e-4)
    assert {backend for backend, kind, _ in placement(log()) if kind == "CONV_2D"} == {"cpu", "opencl"}
    inputs = [random_inputs(graph, seed) for seed in range(2)]
    first = list(map(session.run, inputs))
    for turn in range(10):
        np.testing.assert_array_equal(session.run(inputs[turn % 2]), first[turn % 2])

    Session(nnfw, package, PROFILE=write_profile(tmp_path / "compiler's.json", graph, lambda _: 1000)).prepare()
    assert predictions(log())[1] == sum(OperatorSize.of(n).multiply_adds for n in Pipeline.of().prepare(graph).nodes)


@pytest.mark.slow
def test_what_nnc_profile_writes_for_the_model_fits_its_package(nnfw, net, log, tmp_path):
    run("nnc", "profile", net, "-o", path := tmp_path / "p.json")
    assert_right(Session(nnfw, net, PROFILE=path))
    times = [time.cpu for time in read_profile(path).operators if time.operator == "Conv"]
    assert predictions(log())[1] >= int(1e6 * sum(times))


@pytest.mark.slow
def test_random_schedules_compute_the_same(nnfw, log, tmp_path):
    graph = merged([random_graph(seed) for seed in range(4)])
    package, path = nnc.write_package(graph, tmp_path / "net"), tmp_path / "p.json"
    Session(nnfw, package, PROFILING_MODE=1, PROFILE=path).prepare()
    profile = read_profile(path)
    for random in map(Random, range(2)):
        times = (
            t._replace(cpu=random.random(), opencl=None if t.opencl is None else random.random())
            for t in profile.operators
        )
        replace(profile, operators=tuple(times)).write(path)
        log()
        session = Session(nnfw, package, PROFILE=path, NUM_THREADS=2)
        for _ in range(10):
            assert_right(session, graph)
        assert 0.25 < len(on_opencl(said := log())) / len(placement(said)) < 0.75


@pytest.fixture
def spied(device_runtime, tmp_path, monkeypatch):
    """Runs a session whose calls of OpenCL are printed, and fail if $FAIL names them."""
    spy = tmp_path / "spy.so"
    run(tool("gcc", "gcc"), "-shared", "-fPIC", ROOT / "tests/backends/opencl/spy.c", "-o", spy, "-ldl")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))

    def launch(*command):
        return run(*command, env=os.environ | {"LD_PRELOAD": f"{spy} libOpenCL.so.1"})

    return partial(run_apart, launch, tmp_path, device_runtime)


@pytest.mark.slow
def test_every_failure_of_the_driver_is_reported(spied, net, monkeypatch):
    arrays = random_inputs(branches())
    copies = "EnqueueWriteBuffer", "EnqueueReadBuffer", "Flush", "WaitForEvents"
    mappings = "EnqueueMapBuffer", "EnqueueUnmapMemObject"
    for call in "CreateBuffer", "BuildProgram", "SetKernelArg", "EnqueueNDRangeKernel", *mappings, *copies:
        monkeypatch.setenv("FAIL", f"cl{call}")
        if call in copies:
            monkeypatch.setenv("APART", "1")
        assert "failed with OpenCL status -5" in spied(net, arrays, BACKENDS="opencl")[0], call
    monkeypatch.setenv("FAIL", "clBuildProgram")
    assert_close(spied(net, arrays, BACKENDS="opencl;cpu")[0], branches(), arrays)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("is_apart", "download", "end"),
    [(True, "clEnqueueReadBuffer", "clFinish"), (False, "clEnqueueMapBuffer", "clEnqueueUnmapMemObject")],
)
def test_a_failure_on_the_cpu_waits_for_the_transfers_in_flight(spied, tmp_path, monkeypatch, is_apart, download, end):
    if is_apart:
        monkeypatch.setenv("APART", "1")
    x, index = tensor(1, 8), tensor(1, dtype=np.int32, name="index")
    package = nnc.write_package(Graph([x, index], {"a": ops.Neg(x), "b": ops.Gather(1)(x, index)}), tmp_path / "net")
    message, calls = spied(package, [np.zeros((1, 8), np.float32), np.int32([8])], BACKENDS="opencl")
    assert "GATHER" in message
    assert end in calls[calls.index(download, calls.index("clEnqueueNDRangeKernel")) :]
