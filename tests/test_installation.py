"""nnc must work without its checkout, and with the oldest tools that it names. These tests need a package index."""

import os
import re
import sys
import tomllib
from functools import partial

import ninja
import pytest

from nnc.build.device_runtime import write_project
from nnc.targets import find_target
from tests.support import native
from tests.support.devices import emulator
from tests.support.environment import ROOT, tool
from tests.support.models import DIGITS
from tests.support.toy import build_toy

pytestmark = pytest.mark.slow

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
MODEL = DIGITS / "digits.onnx"
PICTURE = ("--input", DIGITS / "seven.png", "--scale", "1/255", "--labels", DIGITS / "labels.txt", "--top-k", "1")
SAVE_KERAS_MODELS = """
import keras, tf_keras
for name, k in {"new.keras": keras, "old.h5": tf_keras}.items():
    k.Sequential([k.Input([4], batch_size=1), k.layers.Dense(3, activation="hard_sigmoid")]).save(name)
"""

on_the_oldest_python = pytest.mark.skipif(
    PROJECT["requires-python"] != ">={}.{}".format(*sys.version_info), reason="old releases lack wheels for this Python"
)


@pytest.fixture
def run(tmp_path):
    """Runs a command with a new virtual environment first on the PATH."""
    native.run(sys.executable, "-m", "venv", tmp_path / "venv")
    environment = {**os.environ, "PATH": f"{tmp_path}/venv/bin:{os.environ['PATH']}", "PYTHONPATH": ""}
    return partial(native.run, cwd=tmp_path, env=environment, timeout=1200)


def floors(requirements):
    return ["{}=={}".format(*re.match(r"([\w-]+)>=([\d.]+)", requirement).groups()) for requirement in requirements]


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_compiles(origin, run, tmp_path):
    if origin == "wheel":
        run("pip", "wheel", "--no-deps", "--wheel-dir", "dist", ROOT)
        (requirement,) = (tmp_path / "dist").glob("*.whl")
    else:
        tool("git", "git")
        requirement = f"git+{ROOT.as_uri()}"
    run("pip", "install", "--no-compile", requirement)

    emulator("odroid-xu4")  # Skips without the cross compiler or QEMU.
    tool("qemu-system-arm", "qemu-system-arm"), tool("arm-none-eabi-g++", "gcc-arm-none-eabi")
    for target in "host", "odroid-xu4", "cortex-m4":
        run("nnc", "compile", MODEL, "--target", target, "-o", target)
        assert run("nnc", "run", target, *PICTURE).split()[-1] == "seven"


@on_the_oldest_python
def test_every_dependency_at_its_floor(run):
    emulator("raspberry-pi-3")
    requirements = [*PROJECT["dependencies"], *PROJECT["optional-dependencies"]["cross"]]
    run("pip", "install", "--no-compile", ROOT, *floors(requirements))
    run("nnc", "package", MODEL, "-o", "digits.nnpkg")
    for model, target in (MODEL, "raspberry-pi-3"), ("digits.nnpkg", "host"):
        run("nnc", "compile", model, "--target", target, "--report", "-o", target)
        assert run("nnc", "run", target, *PICTURE).split()[-1] == "seven"
    run("nnc", "verify", MODEL)
    assert "--threads" in run("nnc", "run", "--help")


@on_the_oldest_python
def test_the_tensorflow_extra_at_its_floors(run):
    run("pip", "install", "--no-compile", ROOT, *floors(PROJECT["optional-dependencies"]["tensorflow"]))
    run("python", "-c", SAVE_KERAS_MODELS)
    for model in "new.keras", "old.h5":
        run("nnc", "verify", model)


def test_the_projects_work_with_the_cmake_that_they_ask_for(run, tmp_path):
    def configure(folder, *settings):
        assert "cmake_minimum_required(VERSION 3.18)" in (tmp_path / folder / "CMakeLists.txt").read_text()
        run("cmake", "-S", folder, "-B", f"{folder}/build", "-GNinja", make_program, *settings)

    make_program = f"-DCMAKE_MAKE_PROGRAM={ninja.BIN_DIR}/ninja"
    run("pip", "install", "cmake==3.18.*")
    assert "version 3.18" in run("cmake", "--version")
    for mode in "embedded", "file":
        build_toy(tmp_path / mode, emit="source", weights_mode=mode)
        configure(mode, "-DCMAKE_INSTALL_LIBDIR=lib")
        run("cmake", "--build", f"{mode}/build")
        run("cmake", "--install", f"{mode}/build", "--prefix", f"{mode}/prefix")
        assert "echo: 0" in run(f"{mode}/build/toy_example")
        lines = (tmp_path / mode / "prefix/lib/pkgconfig/toy.pc").read_text().splitlines()
        assert "Cflags: -I${pcfiledir}/../../include" in lines  # Unless it is told, this CMake drops the line ends.

    emulator("aarch64")
    build_toy(tmp_path / "cross", emit="source", target="aarch64")
    configure("cross", "-DCMAKE_TOOLCHAIN_FILE=toolchains/aarch64.cmake")
    run("cmake", "--build", "cross/build")

    write_project(find_target("host"), tmp_path / "runtime")
    configure("runtime")
    run("cmake", "--build", "runtime/build", "--target", "gpu")
