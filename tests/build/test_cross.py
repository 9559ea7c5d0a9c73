"""Cross-built libraries, as a board meets them."""

import re
from pathlib import Path

import pytest

from nnc import Error
from nnc.targets import ToolchainChoice
from nnc.targets.toolchains import find_zig
from tests.support.devices import emulator, write_sysfs
from tests.support.environment import ROOT, package, tool
from tests.support.native import WARNINGS, build_project, run
from tests.support.toy import assert_toy_outputs, build_toy, toy_inputs

GCC = "arm-linux-gnueabihf-gcc"


def test_the_xu4_s_files_start_on_ubuntu_16_04(xu4_toy):
    for file in (xu4_toy.library, xu4_toy.example_program):
        tables = run(tool("readelf", "binutils"), "--dynamic", "--version-info", file)
        assert set(re.findall(r"NEEDED.*\[(\w+)", tables)) <= {"libc", "libm", "libpthread", "ld", "libtoy"}
        assert 4 <= max(map(int, re.findall(r"GLIBC_2\.(\d+)", tables))) <= 23


def test_the_c_library_s_memory_functions_are_used_and_not_zig_s(xu4_toy):
    symbols = run(tool("readelf", "binutils"), "--wide", "--dyn-syms", xu4_toy.library)
    assert {"memcpy", "memset"} <= set(re.findall(r"UND (\w+)@GLIBC", symbols))


@pytest.mark.slow
def test_zig_builds_without_a_writable_home(tmp_path, monkeypatch, caplog):
    emulator("armv7")
    (tmp_path / "file").touch()  # Not even root can make a folder in it.
    monkeypatch.setenv("HOME", str(tmp_path / "file"))
    for variable in "XDG_CACHE_HOME", "ZIG_GLOBAL_CACHE_DIR":
        monkeypatch.delenv(variable, raising=False)
    assert build_toy(tmp_path / "out", target="armv7").library.exists()
    assert "ZIG_GLOBAL_CACHE_DIR" in caplog.text


def test_a_processor_without_the_instructions_is_refused(xu4_toy):
    def example_on(core, status):
        return run(*emulator("odroid-xu4", "-cpu", core), xu4_toy.example_program, status=status)

    assert "lacks neon" in example_on("cortex-a15,neon=off", 1)
    assert "lacks vfpv4, idiva" in example_on("cortex-a9", 1)
    assert "echo: 0" in example_on("cortex-a7", 0)  # The XU4's little cores.


def test_threads_go_to_the_big_cores_and_the_caller_comes_back(xu4_toy, tmp_path):
    write_sysfs(tmp_path / "sys/devices/system/cpu", capacities=[539] * 4 + [1024] * 4)
    (tmp_path / "lib").symlink_to("/usr/arm-linux-gnueabihf/lib")
    source, program = Path(__file__).with_name("big_little_test.c"), tmp_path / "test"
    includes = [f"-I{xu4_toy.path}", f"-I{ROOT / 'tests/support'}"]
    run(GCC, *WARNINGS, *includes, source, xu4_toy.library, "-o", program)
    assert run(*emulator("odroid-xu4", "-E", "LD_LIBRARY_PATH=.", root=tmp_path), program, cwd=xu4_toy.path) == ""


@pytest.mark.parametrize("toolchain", ["gnu", pytest.param("zig", marks=pytest.mark.slow)])
def test_the_folder_cross_builds_without_nnc(tmp_path, toolchain):
    qemu, sources = emulator("armv7"), build_toy(tmp_path / "toy", target="armv7", emit="source").path
    settings = f"-DNNC_TOOLCHAIN={toolchain}", f"-DNNC_ZIG={find_zig()}"
    build_project(sources, tmp_path / "build", "-DCMAKE_TOOLCHAIN_FILE=toolchains/armv7.cmake", *settings)
    assert "echo: 0" in run(*qemu, tmp_path / "build/toy_example", "-t", 2)


def test_the_user_s_own_compiler(tmp_path, caplog):
    emulator("tizen-armv7l")
    choice = ToolchainChoice.of(tool("clang++", "clang"), None)
    with build_toy(tmp_path, target="tizen-armv7l", emit="static", choice=choice).session() as session:
        assert_toy_outputs(session.run(toy_inputs()))
    assert "needs glibc 2.3" in caplog.text


def test_a_toolchain_file_for_another_abi_is_refused(tmp_path):
    emulator("armv7")
    file = tmp_path / "mine.cmake"
    file.write_text(f"set(CMAKE_SYSTEM_NAME Linux)\nset(CMAKE_C_COMPILER {GCC})\nset(CMAKE_CXX_COMPILER {GCC})")
    with pytest.raises(Error, match="does not build for the softfp ABI"):
        build_toy(tmp_path / "out", target="tizen-armv7l", choice=ToolchainChoice.of(file, None))
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("target", ["x86-64-v3", pytest.param("cortex-m55", marks=pytest.mark.slow)])
def test_a_compiler_for_another_processor_is_refused(tmp_path, target):
    compiler = tool("aarch64-linux-gnu-g++", "g++-aarch64-linux-gnu")
    with pytest.raises(Error, match=r"for another architecture .*-m.*\nhint: choose a --toolchain"):
        build_toy(tmp_path, target=target, emit="static", choice=ToolchainChoice.of(compiler, None))


@pytest.mark.slow
@pytest.mark.parametrize("emit", ["shared", "static"])
def test_a_toolchain_file_for_windows_is_refused(tmp_path, emit):
    package("ziglang", "ziglang")
    file = tmp_path / "mine.cmake"
    file.write_text(f'set(NNC_ZIG "{find_zig()}")\ninclude("{ROOT}/toolchains/windows.cmake")')
    with pytest.raises(Error, match=r"another operating system.*\nhint: .*--emit source"):
        build_toy(tmp_path / "out", target="scalar", emit=emit, choice=ToolchainChoice.of(file, None))


@pytest.mark.parametrize("file", ["usr/include/stdio.h", pytest.param("usr/lib/libc.so", marks=pytest.mark.slow)])
def test_a_sysroot_comes_before_the_compiler_s_own_c_library(tmp_path, file):
    emulator("tizen-armv7l")
    for folder in ("usr/include", "usr/lib"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / file).write_text("#error broken\nbroken(")
    with pytest.raises(Error, match=str(tmp_path / file)):
        build_toy(tmp_path / "out", target="tizen-armv7l", choice=ToolchainChoice.of(None, tmp_path))
