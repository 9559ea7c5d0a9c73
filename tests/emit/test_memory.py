"""Generated code stays inside its memory, shares none by mistake, allocates none and needs little stack."""

from pathlib import Path

import numpy as np
import pytest

import nnc
from nnc.api import Pipeline
from tests.support.every_kernel import every_kernel
from tests.support.graphs import random_inputs
from tests.support.native import without_address_randomisation
from tests.support.programs import ADDRESSES_AND_UB, INSTANCES, THREADS, UNOPTIMISED, build_program, run_program
from tests.support.toolchains import MAIN_PLATFORMS, PLATFORMS, toolchain

HERE = MAIN_PLATFORMS[0]
RUNS = 2
SANITIZERS = {"address and undefined": ADDRESSES_AND_UB, "thread": THREADS}


def quick_here(platforms):
    return [pytest.param(name, marks=() if name == HERE else pytest.mark.slow) for name in platforms]


@pytest.fixture(scope="module")
def graph():
    return every_kernel()


def assert_runs_right(graph, artifact, command, threads):
    arrays, interpreter = random_inputs(graph), nnc.Interpreter(graph)
    *_, expected = (interpreter.run(arrays) for _ in range(RUNS))
    instances = run_program(artifact, command, arrays, RUNS, *threads)
    assert len(instances) == len(threads)
    for actual, wanted in zip(instances[0][1], expected, strict=True):
        np.testing.assert_allclose(actual, wanted, 0, 2e-5 * np.abs(wanted).max(), strict=True)
    for inputs, outputs in instances:
        assert [x.tobytes() for x in (*inputs, *outputs)] == [x.tobytes() for x in (*arrays, *instances[0][1])]


def assert_clean(graph, artifact, platform, sanitizer):
    program = build_program(artifact, INSTANCES, toolchain(platform), *UNOPTIMISED, *SANITIZERS[sanitizer])
    assert_runs_right(graph, artifact, [*without_address_randomisation(), program], threads=(1, 2, 3))


def test_the_model_has_the_kernels_that_these_tests_are_about(graph):
    calls = Pipeline.of(target=HERE).lower(graph).calls
    shared = [call.kernel for call in calls if call.kernel.chunks]
    assert {"Conv", "Winograd", "RowPipeline"} <= {kernel.type.template for kernel in shared}
    assert any("int8" in kernel.method for kernel in shared)
    assert {
        *("Depthwise", "Pool", "Resize", "MatMul", "Reduce", "Softmax", "Normalize", "Map", "Copy", "Pad", "Gather"),
        *("RealFFT", "TopK", "ArgReduce", "Scatter", "Lstm"),
    } <= {call.kernel.type.template for call in calls}


@pytest.mark.parametrize("sanitizer", SANITIZERS)
@pytest.mark.parametrize("platform", quick_here(dict.fromkeys([HERE, "scalar", "x86-64", "x86-64-v4"])))
def test_instances_on_several_threads_are_clean(graph, platform, sanitizer, tmp_path):
    assert_clean(graph, nnc.compile(graph, tmp_path, target=platform, emit="source"), platform, sanitizer)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sanitizer", "file", "right", "wrong", "complaint"),
    [
        ("thread", "runtime/model/call.h", "if (thread) args.scratch", "if (false) args.scratch", "data race"),
        (
            "address and undefined",
            "model.h",
            "ARENA_SIZE(threads) (",
            "ARENA_SIZE(threads) (-4096 + ",
            "heap-buffer-overflow",
        ),
    ],
)
def test_a_planted_fault_is_found(graph, sanitizer, file, right, wrong, complaint, tmp_path):
    artifact = nnc.compile(graph, tmp_path, target=HERE, emit="source")
    (tmp_path / file).write_text((tmp_path / file).read_text().replace(right, wrong))
    with pytest.raises(AssertionError, match=complaint):
        assert_clean(graph, artifact, HERE, sanitizer)


@pytest.mark.parametrize("platform", quick_here(PLATFORMS))
def test_a_run_allocates_nothing_and_fits_a_stack_of_64_kb(graph, platform, tmp_path):
    tools, source = toolchain(platform), Path(__file__).with_name("small_stack_test.c")
    artifact = nnc.compile(graph, tmp_path, target=platform.removesuffix("-softfp"), emit="source")
    program = build_program(artifact, source, tools, "-O2", "-Wl,--wrap=mmap,--wrap=mmap64")
    assert_runs_right(graph, artifact, [*tools.emulator, program], threads=(1, 3))
