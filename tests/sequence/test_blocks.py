"""Branches and loops around real layers: their arenas, their threads' scratch and their C++."""

import numpy as np
import pytest

import nnc
from nnc import ops
from nnc.ir import Graph, Variable, constant
from nnc.ops import bodies
from nnc.ops.bodies import Carried, stand_in
from nnc.ops.control import PutRow
from tests.support.compiled import assert_compiled_matches
from tests.support.environment import tool
from tests.support.graphs import conv, graph_of, noise, random_graph, tensor
from tests.support.native import WARNINGS, run


def convolutional_recurrence():
    """Large enough for threads, inside a branch inside a loop. Every result is used after the loop."""
    frames, start = tensor(3, 1, 24, 24, 8), tensor(1, 24, 24, 16, name="start")
    frame, hidden = stand_in(ops.Gather(0)(frames, np.int32(0))), stand_in(start)
    joined = ops.concat([frame, hidden], 3)
    inner = stand_in(joined)
    is_positive = ops.Less(0, ops.reshape(ops.slice_axes(frame, dict.fromkeys(range(4), slice(1))), ()))
    sides = [ops.Tanh(conv(inner, 16, (3, 3), pads=[(1, 1), (1, 1)]))], [conv(inner, 16)]
    (new,) = bodies.branch(is_positive, {inner: joined}, *sides)
    last, seen = bodies.loop(3, [Carried(start, hidden, new)], {frame: frames}, [ops.Add(hidden, new)])
    return graph_of(ops.concat([ops.Exp(last), last], 3), ops.Neg(seen))


def collections():
    """Rows that are written twice, left out, or put where the data says."""
    x, kept = tensor(4, 3), tensor(5, 3, name="kept")
    row, place, first, second = tensor(3), stand_in(constant(0)), stand_in(kept), stand_in(kept)
    chosen = ops.reshape(ops.ArgReduce(0, "max")(row), ())
    carried = [Carried(kept, rows, PutRow()(rows, at, row)) for rows, at in ((first, place), (second, chosen))]
    return graph_of(*bodies.loop(4, carried, {row: x, place: constant([3, 0, 3, 1])}, []))


def scanned(graph):
    """The graph as the step of a loop."""
    rows = {stand_in(x): tensor(2, *x.shape, dtype=x.dtype, name=x.name) for x in graph.inputs}
    return graph_of(*bodies.loop(2, [], rows, bodies.inline(graph, list(rows))))


def test_layers_inside_blocks(tmp_path):
    assert_compiled_matches([convolutional_recurrence(), collections()], tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("first", [0, 12])
def test_random_graphs_as_steps(first, tmp_path):
    assert_compiled_matches([scanned(random_graph(seed)) for seed in range(first, first + 12)], tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_the_code_has_no_warnings_and_stays_inside_its_memory(compiler, tmp_path):
    plain, total = convolutional_recurrence(), tensor(1, 24, 24, 16, name="total")
    frames = tensor(3, 1, 24, 24, 8)
    results = bodies.inline(plain, [total if x.name == "start" else frames for x in plain.inputs])
    state = [Variable(total, ops.Tanh(ops.slice_axes(results[0], {3: slice(16)})), noise(1, 24, 24, 16))]
    graph = Graph([frames], {"y": results[1]}, state=state)
    folder = nnc.compile(graph, tmp_path, emit="source", self_test=True).path
    checks = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"] if compiler == "g++" else []
    flags = [tool(compiler, compiler), *WARNINGS, *checks, "-O1", "-I.", "-Iruntime"]
    run(*flags, "-x", "c", "-c", "model_example.c", cwd=folder)
    sources = ["model.cpp", "model_network.cpp", "model_example.o"]
    run(*flags, "-std=c++17", "-march=native", *sources, "-pthread", "-o", "program", cwd=folder)
    assert "self-test passed" in run(folder / "program", "-t", 3, "--self-test")
