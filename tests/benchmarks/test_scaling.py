import numpy as np
import pytest

import nnc
from benchmarks.scaling.__main__ import FAMILIES, main
from benchmarks.scaling.models import write_model
from nnc.api import Pipeline
from nnc.emit.network import Network


def loaded(family, size, folder):
    write_model(family, size, folder / "model.onnx")
    return nnc.load(folder / "model.onnx")


@pytest.mark.parametrize("family", ["wide", "unrolled"])
def test_repeated_shapes_share_their_kernels(family, tmp_path):
    small, large = (Network(Pipeline.of().lower(loaded(family, size, tmp_path))) for size in (20, 40))
    assert len(small.calls) < len(large.calls) and len(small.kernels) == len(large.kernels)


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_compiles_correctly(family, tmp_path):
    graph = loaded(family, 1 if family == "dense" else 24, tmp_path)
    assert nnc.verify(graph, [np.random.default_rng(0).standard_normal(graph.inputs[0].shape, np.float32)]).passed


@pytest.mark.slow
def test_the_table_has_a_figure_in_every_cell(capsys):
    assert main(["chain", "--sizes", "50"]) == 0
    model, size, *figures = capsys.readouterr().out.splitlines()[-1].strip("| ").split(" | ")
    assert (model, size, len(figures)) == ("chain", "50 nodes", 8) and all(float(cell) > 0 for cell in figures[-4:])
