import pytest

from tests.support.devices import write_sysfs
from tests.support.environment import tool
from tests.support.native import RUNTIME_FLAGS, WARNINGS, run

PROGRAM = """
#include "platform/linux.h"
int main(int, char** argv) { printf("%d", int(nnc::big_cores(atoi(argv[1]), atoi(argv[2]), argv[3]))); }
"""
XU4 = {"frequencies": [1_400_000] * 4 + [2_000_000] * 4}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("big_cores") / "program"
    run(tool("g++", "g++"), "-std=c++17", *WARNINGS, *RUNTIME_FLAGS, "-xc++", "-", "-o", path, input=PROGRAM)
    return path


@pytest.mark.parametrize(
    ("chip", "allowed", "threads", "expected"),
    [
        (XU4, 0xFF, 4, 0xF0),
        (XU4, 0xFF, 5, 0),
        (XU4, 0x3F, 2, 0x30),
        (XU4, 0x0F, 1, 0),
        ({**XU4, "capacities": [1024] * 8}, 0xFF, 1, 0xF0),
        ({"capacities": [1024, 1024, 400, 400], "frequencies": [1, 1, 2, 2]}, 0x0F, 2, 0x03),
        ({"capacities": [380] * 4 + [870] * 3 + [1024]}, 0xFF, 1, 0xF0),
        ({"capacities": [1000, 1024, 1010, 1024]}, 0x0F, 1, 0),
        ({"capacities": [None, 400, 1024, 1024]}, 0x0F, 1, 0),
        ({"capacities": ["<unknown>", 400, 1024, 1024]}, 0x0F, 1, 0),
        ({}, 0xFF, 1, 0),
    ],
)
def test_big_cores(program, tmp_path, chip, allowed, threads, expected):
    assert int(run(program, allowed, threads, write_sysfs(tmp_path, **chip))) == expected
