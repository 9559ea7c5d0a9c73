"""`nnc runtime`, and what it builds for the host and for ARM."""

import os
import re
from pathlib import Path

import numpy as np
import pytest

import nnc
from benchmarks.accuracy import nnc_limit, relative_error
from nnc.build.device_runtime import LIBRARIES
from nnc.resources import CPP_RUNTIME
from nnc.targets import TARGETS
from tests.cli.conftest import cli  # noqa: F401
from tests.support.devices import emulator
from tests.support.environment import ROOT, tool
from tests.support.graphs import random_inputs
from tests.support.models import DIGITS
from tests.support.native import WARNINGS, run
from tests.support.packages import assert_close
from tests.support.window_layers import WindowLayers
from tests.test_big_nets import standard_net


class Program:
    """run_package.c, linked with a runtime."""

    def __init__(self, runtime, folder, compiler, launcher=()):
        self.runtime, self.folder, self.launcher = runtime, folder, launcher
        source, headers = Path(__file__).with_name("run_package.c"), CPP_RUNTIME / "device_runtime" / "include"
        linked = f"-I{headers}", f"-L{runtime}", f"-Wl,-rpath,{runtime}", "-lnnfw"
        run(compiler, "-std=c99", "-pedantic", *WARNINGS, source, *linked, cwd=folder)

    def check(self, graph, package, arrays=None, compare=assert_close):
        """Returns what ran: an artifact, or "graph"."""
        arrays = arrays or random_inputs(graph)
        (self.folder / "x").write_bytes(b"".join(x.tobytes() for x in arrays))
        environment = os.environ | {"NUM_THREADS": "2", "NNC_FORBID_CODE": "0"}
        used = run(*self.launcher, "./a.out", package, "x", "y", cwd=self.folder, env=environment)
        with (self.folder / "y").open("rb") as file:
            outputs = [np.fromfile(file, y.dtype, y.size).reshape(y.shape) for y in graph.outputs]
        compare(outputs, nnc.Interpreter(graph).run(arrays))
        return used


def assert_small_and_alone(runtime):
    for name, prefix in zip(LIBRARIES, ("nnfw_", "ANeuralNetworks"), strict=True):
        tables = run(tool("readelf", "binutils"), "--wide", "--dynamic", "--dyn-syms", runtime / name)
        exported = re.findall(r"(?:GLOBAL|WEAK) +\w+ +\d+ (\w+)", tables)
        assert exported and all(symbol.startswith(prefix) for symbol in exported)
        assert set(re.findall(r"NEEDED.*\[([a-z+_]+)", tables)) <= {"libc", "libm", "libdl", "libpthread", "ld"}
        assert (runtime / name).stat().st_size < 1_500_000


def test_the_hosts_libraries_serve_a_c_program(device_runtime, tmp_path):
    graph = nnc.load(DIGITS / "digits.onnx")
    program = Program(device_runtime, tmp_path, tool("gcc", "gcc"))
    assert program.check(graph, nnc.write_package(graph, tmp_path / "m.zip")) == "graph"
    assert_small_and_alone(device_runtime)


@pytest.mark.parametrize("name", ["libnnfw-dev.so", "libonert.so"])
def test_a_program_that_was_linked_with_ones_library_runs(device_runtime, name, tmp_path):
    gcc, graph = tool("gcc", "gcc"), nnc.load(DIGITS / "digits.onnx")
    functions = re.findall(r" (nnfw_\w+)\(", Path(__file__).with_name("run_package.c").read_text().replace("(", "( "))
    stubs = "".join(f"int {function}(void) {{ return 1; }}" for function in set(functions))
    run(gcc, "-shared", f"-Wl,-soname,{name}", "-xc", "-", "-o", tmp_path / "libnnfw.so", input=stubs)
    program = Program(tmp_path, tmp_path, gcc, launcher=("env", f"LD_LIBRARY_PATH={device_runtime}"))
    assert program.check(graph, nnc.write_package(graph, tmp_path / "m.zip")) == "graph"


def test_only_an_earlier_runtime_is_replaced(cli, tmp_path, monkeypatch):  # noqa: F811
    def build_as(content):
        def build(_, sources, name, shared, products, destination):
            for product in products:
                (destination / product).write_bytes(content.ljust(64))

        monkeypatch.setattr("nnc.build.cmake.CMakeBuilder.build", build)

    folder = tmp_path / "out"
    for content in b"first", b"second":
        build_as(content)
        assert "out/libnnfw.so" in cli("runtime", "-o", "out", "--target", "scalar").out
    assert {"nnfw.h", "nnfw_experimental.h", "NeuralNetworks.h", *LIBRARIES} < {x.name for x in folder.iterdir()}
    build_as(b"for no processor")
    assert "another architecture" in cli("runtime", "-o", "out", "--target", "host", status=1).err
    (folder / "runtime.json").write_text("[]")
    assert "not written by this nnc" in cli("runtime", "-o", "out", status=1).err
    (folder / "runtime.json").unlink()
    assert "did not write and would overwrite: libnnfw.so" in cli("runtime", "-o", "out", status=1).err
    assert (folder / "libnnfw.so").read_bytes().strip() == b"second"


@pytest.fixture(scope="module", params=["odroid-xu4", "aarch64-dotprod"])
def arm(request, tmp_path_factory):
    target, folder = TARGETS[request.param], tmp_path_factory.mktemp("arm")
    launcher = emulator(target.name, "-cpu", target.emulated_core)
    runtime = nnc.build_runtime(folder / "runtime", target=target.name)
    return target.name, Program(runtime, folder, f"{target.abi.triple}-gcc", launcher)


@pytest.mark.slow
def test_arm_libraries_suit_an_old_system(arm):
    assert_small_and_alone(runtime := arm[1].runtime)
    for name in LIBRARIES:
        assert max(map(int, re.findall(rb"GLIBC_2\.(\d+)", (runtime / name).read_bytes()))) <= 23


@pytest.mark.slow
def test_arm_runs_mobilenet(arm, tmp_path):
    def compare(outputs, expected):
        assert relative_error(outputs, expected) <= nnc_limit(["winograd"])

    graph = standard_net("mobilenet_v1", "tflite").load()
    assert arm[1].check(graph, nnc.write_package(graph, tmp_path / "net.zip"), compare=compare) == "graph"


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.uint8])
def test_arm_runs_every_shared_kernel(arm, dtype, tmp_path):
    layers = WindowLayers(dtype, 0, count=70)
    arm[1].check(nnc.load(path := layers.save(tmp_path)), path, layers.arrays)


@pytest.mark.slow
def test_arm_finds_its_own_artifact_and_custom_kernels(arm, tmp_path):
    (target, program), custom = arm, ROOT / "examples" / "custom_operator"
    graph = nnc.load(custom / "spots.onnx", plugins=[custom / "plugin.py"])
    package = nnc.write_package(graph, tmp_path / "spots.zip", artifacts=["scalar", target])
    assert program.check(graph, package) == f"artifacts/{target}/cpu/libmodel.so"
    assert program.check(graph, nnc.write_package(graph, package, kernel_targets=["scalar", target])) == "graph"
