from pathlib import Path

import numpy as np

import nnc
from nnc.ir import Graph, placeholder
from nnc.passes.preprocess import add_preprocessing
from tests.support.environment import ROOT, tool
from tests.support.native import WARNINGS, run


def test_the_caller_gives_the_row_stride(tmp_path):
    gain, x = placeholder("gain", (1,)), placeholder("x", (2, 3, 40, 3), np.uint8)
    graph = add_preprocessing(Graph([gain, x], {"rgb": x, "echo": gain}), nnc.Pixels("bgra", scale=1, layout="nhwc"))
    artifact = nnc.compile(graph, tmp_path, name="camera", emit="static")
    assert [port.pixel_format for port in artifact.inputs] == [None, "bgra"]
    source, program = Path(__file__).with_name("pixels_test.c"), tmp_path / "test"
    run(
        tool("gcc", "gcc"),
        "-std=c99",
        *WARNINGS,
        f"-I{tmp_path}",
        f"-I{ROOT}",
        source,
        artifact.library,
        "-pthread",
        "-o",
        program,
    )
    run(program)
