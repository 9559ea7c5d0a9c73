"""The kernels of attention, rotary embeddings and caches, against the interpreter."""

import numpy as np
import pytest

from nnc import ops
from nnc.backends.cpu import select_tasks
from nnc.ir import constant
from nnc.ir.graph import evaluate_graph
from nnc.ops import Guard
from nnc.passes.attention import follow_moves
from tests.support.compiled import assert_compiled_matches
from tests.support.graphs import graph_of, random_inputs, tensor
from tests.support.kernel_runner import Case, run_cases
from tests.support.toolchains import builds, toolchain


def heads_of(batch, heads, positions, depth, is_moved):
    """Dense, or else a part of a wider tensor with the positions first."""
    if not is_moved:
        return tensor(batch, heads, positions, depth)
    whole = ops.slice_axes(tensor(batch, positions, 3 + heads * depth), {2: slice(3, None)})
    return ops.transpose(ops.reshape(whole, (batch, positions, heads, depth)), (0, 2, 1, 3))


def random_attention(rng):
    def some_of(*shape):
        return [extent if rng.random() < 0.6 else 1 for extent in shape]

    batch, heads, group = (int(n) for n in rng.integers(1, 4, 3))
    queries, keys = (int(rng.choice(counts)) for counts in ([1, 1, 2, 3, 9, 17, 50], [1, 2, 15, 96, 97, 205]))
    depth, value_depth = (int(n) for n in rng.choice([1, 5, 16, 27, 70], 2))
    shapes = (heads * group, queries, depth), (heads, keys, depth), (heads, keys, value_depth)
    operands = [heads_of(batch, *shape, rng.random() < 0.5) for shape in shapes]
    fills = tuple([None, -np.inf, -2.0][k] for k in rng.integers(0, 3, rng.integers(3)))
    has_spans, has_sinks = (bool(x) for x in rng.random(2) < (0.5, 0.2))
    for fill in fills:
        operands.append(
            tensor(*some_of(batch, heads * group, queries, keys), dtype=np.float32 if fill is None else bool)
        )
    for low, high in [(-keys, keys // 2 + 1), (keys // 3, keys + 9)] * has_spans:
        operands.append(constant(rng.integers(low, high, some_of(batch, heads * group, queries, 1)), np.int32))
    operands += [tensor(1, heads * group, 1, 1)] * has_sinks
    softcap, guard = float(rng.choice([0, 0, 2])), Guard(rng.integers(3))
    result = ops.Attention(depth**-0.5, softcap, fills, has_spans, has_sinks, guard)(*operands)
    return ops.transpose(result, (0, 2, 1, 3)) if rng.random() < 0.5 else result


def random_rotary(rng):
    batch, heads, positions, pairs, rest = (int(n) for n in rng.integers((1, 1, 1, 1, 0), (3, 4, 6, 22, 3)))
    cos, sin = (tensor(1, 1, positions, 2 * pairs) for _ in range(2))
    x = heads_of(batch, heads, positions, 2 * pairs + rest, rng.random() < 0.5)
    return ops.Rotary(bool(rng.integers(2)))(x, cos, sin)


def sweep(tools, count, folder):
    rng, isa, cases, expected = np.random.default_rng(0), tools.instruction_set, [], []
    for number in range(count):
        graph = follow_moves(graph_of((random_attention if number % 10 else random_rotary)(rng)))
        arrays = random_inputs(graph, number)
        task, _output = select_tasks(graph, isa)
        cases.append(Case(task, dict(zip(graph.inputs, arrays, strict=True))))
        expected += evaluate_graph(graph, arrays)
    for case, got, want in zip(cases, run_cases(cases, tools, folder), expected, strict=True):
        np.testing.assert_allclose(got, want, 0, 2e-5, err_msg=str(case))


def test_random_shapes(tmp_path):
    sweep(toolchain("scalar"), 60, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(("platform", "compiler"), builds())
def test_random_shapes_on_each_platform(platform, compiler, tmp_path):
    sweep(toolchain(platform, compiler), 200, tmp_path)


def extremes(queries, guard):
    """Masks that hide all, swamp all, or poison a row; and values beyond the length that are not numbers."""
    q, k, v = tensor(1, 1, queries, 8), tensor(1, 1, 110, 8), tensor(1, 1, 103, 8)
    mask = np.zeros((1, 1, queries, 110), np.float32)
    mask[0, 0, 0], mask[0, 0, 1], mask[0, 0, 2, 100] = -np.inf, np.finfo(np.float32).min, np.nan
    mask[0, 0, 3, :97] = -np.inf
    span = (np.full((1, 1, 1, 1), bound, np.int32) for bound in (0, 103))
    spoiled = ops.pad(v, [(0, 0), (0, 0), (0, 7), (0, 0)], fill=np.nan)
    return graph_of(ops.Attention(1.0, fills=(None,), has_spans=True, guard=guard)(q, k, spoiled, mask, *span))


def test_compiled_layers(tmp_path):
    decoding = ops.Attention(0.2)(tensor(1, 6, 1, 32), tensor(1, 2, 700, 32), tensor(1, 2, 700, 32))
    wide = ops.Attention(0.2)(*(heads_of(1, 2, 150, 32, True) for _ in "qkv"))
    appended = ops.Append(2, 14)(tensor(2, 3, 9, 5), tensor(2, 3, 2, 5), tensor(2, dtype=np.int32))
    in_double = ops.Attention(0.2)(*(tensor(1, 2, 3, 4, dtype=np.float64) for _ in "qkv"))
    first = ops.Append(2, 3)(tensor(1, 3, 0, 5), tensor(1, 3, 2, 5), ops.Mul(tensor(1, dtype=np.int32), 0))
    norm = ops.Normalize((1,), 1e-5, centres=False)(ops.Add(tensor(3, 37), 2))
    graphs = [graph_of(decoding, wide, appended, first, in_double, norm)]
    assert_compiled_matches(
        [*graphs, extremes(4, Guard.EMPTY), extremes(20, Guard.NAN), extremes(20, Guard.NONE)], tmp_path
    )
