from pathlib import Path

from nnc.resources import CPP_RUNTIME
from tests.support.environment import ROOT, tool
from tests.support.native import WARNINGS, run


def test_a_thread_gets_its_offline_processors_back(tmp_path):
    source, program = Path(__file__).with_name("affinity_test.cpp"), tmp_path / "test"
    includes = f"-I{CPP_RUNTIME}", f"-I{ROOT / 'tests/support'}"
    run(tool("g++", "g++"), "-std=c++17", *WARNINGS, *includes, source, "-o", program)
    assert run(program) == ""
