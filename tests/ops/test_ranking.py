import numpy as np
import pytest

import nnc
from nnc import ops
from nnc.errors import InvalidModel
from nnc.ir import constant
from tests.support.compiled import assert_compiled_matches
from tests.support.graphs import graph_of, tensor

NAN, INF = np.nan, np.inf
# The second covers half of the first; the third touches it, and the last has no area.
BOXES = np.float32([[[0, 0, 2, 2], [0, 0, 2, 1], [2, 0, 3, 2], [1, 1, 1, 1]]])
TOP_K_CASES = [
    (np.float32([1, 3, NAN, 3, -INF, NAN]), 4, True, [2, 5, 1, 3]),
    (np.float32([NAN, 0.0, -0.0, INF, -1]), 5, False, [4, 1, 2, 3, 0]),
    (np.uint8([0, 255, 7, 255]), 3, True, [1, 3, 2]),
    (np.int64([-(2**63), 5, -(2**63)]), 3, True, [1, 0, 2]),
]
SUPPRESS_CASES = [
    (ops.Suppress(5, 0, 0.49), [0.9, 0.8, 0.9, 0.1], [0, 2, 3, -1, -1], [0.9, 0.9, 0.1, -INF, -INF]),
    (ops.Suppress(4, 0.25, 0.5), [0.9, 0.8, NAN, 0.25], [0, 1, -1, -1], [0.9, 0.8, -INF, -INF]),
    (ops.Suppress(3, 0, 1, decay=4), [0.9, 0.8, 0.5, 0], [0, 2, 1], [0.9, 0.5, 0.8 / np.e]),
]


@pytest.fixture(params=["interpreter", "compiled"])
def run(request, tmp_path):
    """Each operator's results on its arrays."""

    def run(uses):
        operands = [[tensor(*x.shape, dtype=x.dtype, name=f"x{id(x)}") for x in arrays] for _, *arrays in uses]
        results = [y for (op, *_), inputs in zip(uses, operands, strict=True) for y in op.apply(*inputs)]
        graph, arrays = graph_of(*results), [x for _, *arrays in uses for x in arrays]
        if request.param == "interpreter":
            return nnc.Interpreter(graph).run(arrays)
        with nnc.compile(graph, tmp_path).session() as session:
            return session.run(arrays)

    return run


def test_ties_limits_and_values_that_are_no_numbers(run):
    uses = [(ops.TopK(0, k, largest), x) for x, k, largest, _ in TOP_K_CASES]
    uses += [(op, BOXES.copy(), np.float32([[scores]])) for op, scores, _, _ in SUPPRESS_CASES]
    results = iter(run(uses))
    for x, _, _, indices in TOP_K_CASES:
        np.testing.assert_array_equal(next(results), x[indices], strict=True)
        assert next(results).tolist() == indices
    for _, _, indices, scores in SUPPRESS_CASES:
        np.testing.assert_allclose(next(results), [[scores]], rtol=1e-6)
        assert next(results).tolist() == [[indices]]


def test_scatter_applies_updates_in_order_and_skips_those_outside():
    x, places, updates = constant(np.int32([1, 2, 3])), np.int32([2, -1, 2, 3, 0]), np.int32([4, 5, 6, 7, 8])
    assert ops.Scatter()(x, places, updates).data.tolist() == [8, 2, 6]
    assert ops.Scatter(ops.Mul)(x, places, updates).data.tolist() == [8, 2, 72]


def test_k_must_fit():
    with pytest.raises(InvalidModel, match="cannot take 4"):
        ops.TopK(1, 4).apply(tensor(5, 3))


def test_generated_code_matches_the_interpreter(tmp_path):
    graphs = [
        graph_of(*ops.TopK(axis, k, largest).apply(tensor(40, 300, 3, dtype=dtype)))
        for axis, k, largest, dtype in [(1, 17, True, np.float32), (0, 40, False, np.int8), (2, 1, True, np.float64)]
    ]
    for suppress in ops.Suppress(30, 0.5, 0.25), ops.Suppress(20, 0.1, 0.75, decay=2):
        low, sizes = (ops.Cast(np.float32)(tensor(2, 500, 2, dtype=np.int8)) for _ in range(2))
        graphs.append(graph_of(*suppress.apply(ops.concat([low, ops.Add(low, sizes)], 2), tensor(2, 9, 500))))
    for combine, dtype, count in (None, bool, 30), (ops.Add, np.float32, 30), (ops.Max, np.int64, 3), (None, "f", 0):
        places = ops.Sub(tensor(count, 2, dtype=np.int32), 1)
        x, updates = tensor(6, 9000, dtype=dtype), tensor(count, 2, 9000, dtype=dtype)
        graphs.append(graph_of(ops.Scatter(combine)(x, places, updates)))
    assert_compiled_matches(graphs, tmp_path)
