from pathlib import Path

import nnc
from tests.support.native import run, without_address_randomisation
from tests.support.programs import ADDRESSES_AND_UB, UNOPTIMISED, build_program
from tests.support.sized_model import sized_model
from tests.support.toolchains import MAIN_PLATFORMS, toolchain


def test_the_c_api_checks_sizes_and_stays_inside_exact_buffers(tmp_path):
    tools = toolchain(MAIN_PLATFORMS[0])
    artifact = nnc.compile(sized_model(), tmp_path, name="model", emit="source", target=MAIN_PLATFORMS[0])
    program = build_program(artifact, Path(__file__).with_name("sizes_test.c"), tools, *UNOPTIMISED, *ADDRESSES_AND_UB)
    assert run(*without_address_randomisation(), program) == ""
