from pathlib import Path

import pytest

from tests.support.environment import ROOT, tool
from tests.support.native import RUNTIME_FLAGS, WARNINGS, run, without_address_randomisation
from tests.support.toolchains import toolchain


def test_the_pool_under_the_thread_sanitizer(tmp_path):
    source, program = Path(__file__).with_name("thread_pool_test.cpp"), tmp_path / "test"
    includes = [*RUNTIME_FLAGS, f"-I{ROOT / 'tests/support'}"]
    run(tool("g++", "g++"), "-std=c++17", "-O1", "-fsanitize=thread", *WARNINGS, *includes, source, "-o", program)
    assert run(*without_address_randomisation(), program) == ""


@pytest.mark.parametrize("platform", ["armv7", pytest.param("armv7-softfp", marks=pytest.mark.slow)])
def test_the_pool_on_32_bits(tmp_path, platform):
    cross, source = toolchain(platform), Path(__file__).with_name("thread_pool_test.cpp")
    assert run(*cross.emulator, cross.compile(source, tmp_path / "test", f"-I{ROOT / 'tests/support'}")) == ""
