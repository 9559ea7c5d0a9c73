"""Which copies disappear, and that no two live tensors share memory. test_generated_code.py checks the results."""

from itertools import combinations

import pytest

from nnc import ops
from nnc.api import Pipeline
from nnc.sequence import CallFunction, CreateTemp, DestroyTemp, Storage, Transpose, format_sequence
from tests.support.graphs import conv, graph_of, random_graph, tensor


def lower(graph, **options):
    return Pipeline.of(target="x86-64-v3", **options).lower(graph)


def copies(*results, **options):
    return [call.kernel.method for call in lower(graph_of(*results), **options).calls].count("copy")


def test_concatenation_reshape_and_slice_need_no_copy():
    x = tensor(1, 6, 6, 8)
    joined = ops.concat([conv(x, 8), conv(x, 16, (3, 3), pads=[(1, 1)] * 2)], 3)
    result = ops.reshape(
        conv(ops.slice_axes(ops.MaxPool(ops.Window.of((2, 2)))(joined), {3: slice(4, 20)}), 8), (1, -1)
    )
    assert copies(result) == 0
    assert copies(result, disable=["in-place"]) == 5


def test_a_kernel_that_needs_dense_rows_gets_a_copy():
    x = tensor(4, 32)
    assert copies(ops.concat([ops.Softmax(1)(x), ops.Exp(x)], 1)) == 1
    assert copies(ops.concat([ops.Softmax(1)(x), ops.Exp(x)], 0)) == 0


def test_a_residual_sum_overwrites_its_residual():
    x = conv(tensor(1, 8, 8, 4), 64)
    graph = graph_of(conv(ops.relu(ops.Add(conv(ops.relu(conv(x, 4)), 64), x)), 2))
    assert lower(graph, disable=["overwrite"]).arena.size - lower(graph).arena.size == x.type.nbytes


def test_a_change_of_layout_is_an_action_of_its_own():
    sequence = lower(graph_of(conv(ops.channels_last(tensor(1, 3, 8, 8)), 4, (3, 3))))
    assert [type(action) for action in sequence.actions] == [CreateTemp, Transpose, CallFunction, DestroyTemp]
    assert "Transpose [transpose] (t0) -> (t1)" in format_sequence(sequence)


@pytest.mark.parametrize("seed", range(40))
def test_the_arena_is_safe_and_tight(seed):
    sequence = lower(random_graph(seed, layers=30))
    arena, live = sequence.arena, set()
    for action in sequence.actions:
        if isinstance(action, CreateTemp):
            live.add(action.tensor)
            spans = [(arena.offsets[each], arena.offsets[each] + each.type.nbytes) for each in live]
            assert all(a[1] <= b[0] or b[1] <= a[0] for a, b in combinations(spans, 2))
            assert all(start % 64 == 0 and end <= arena.size for start, end in spans)
        elif isinstance(action, DestroyTemp):
            live.remove(action.tensor)
        else:
            assert all(each.owner in live for each in action.tensors if each.storage is Storage.TEMPORARY)
            assert all(each.storage in (Storage.TEMPORARY, Storage.PERSISTENT) for each in action.outputs)
    assert not live
    assert arena.peak_live_bytes <= arena.size <= 1.1 * arena.peak_live_bytes
