"""Branches, loops and recurrent layers."""

import numpy as np
from onnx import helper

from tests.random_graphs.builder import require
from tests.random_graphs.layers import elementwise, spatial
from tests.random_graphs.tensors import ancestry, nodes_of


def _step(b, x, outer):
    """A result of x's shape, which passes x's error on without amplifying it much."""
    y = x
    if x.rank in (3, 4) and b.one_in(2):
        y = spatial.convolve(b, y, x.shape[1], **spatial.same(x, b.pick(1, 3)))
    y = b.apply(b.pick("Add", "Sub", "Max"), b.apply("Tanh", y, **elementwise.SMOOTH), outer, rounding=1)
    require(y.shape == x.shape)
    return y


def _body(inputs, outputs, outer):
    """A subgraph, and the tensors that it captures."""
    tensors = ancestry(outputs, outer)
    inner = [x for x in tensors if x.node and x not in outer]
    graph = helper.make_graph(nodes_of(inner), "body", [x.info for x in inputs], [y.info for y in outputs])
    return graph, [x for x in tensors if x not in inner and x not in inputs]


def _rounding(x, steps):
    """The probes see a body only from outside."""
    return {"rounding": 2 * spatial.WINOGRAD_ROUNDING * steps, "floor": max(x.largest, 1)}


def branch(b, x):
    other = b.partner(x)
    (first, used), (second, also_used) = (_body([], [_step(b, x, other)], [x, other]) for _ in range(2))
    condition = b.pick(b.input, b.input, b.constant)(b.array((), bool))
    sides = {"then_branch": first, "else_branch": second}
    return b.apply("If", condition, captures=used + also_used, **sides, **_rounding(x, 1))


def loop(b, x):
    number, going, carried, other = b.input(np.int64(0)), b.input(np.True_), b.input(x.value), b.partner(x)
    following = _step(b, carried, other)
    results = [b.apply("Identity", going), following, b.apply(b.pick("Neg", "Relu"), b.pick(following, carried))]
    body, used = _body([number, going, carried], results, [other])
    steps = b.pick(2, 1, 3)
    last, rows = b.apply(
        "Loop", np.int64(steps), np.True_, x, body=body, captures=used, outputs=2, **_rounding(x, steps)
    )
    if b.one_in(2):
        b.results.append(rows)
    return last


def recurrent(b, x):
    require(x.rank == 3 and x.shape[0] < 10 and all(x.least_shape))  # ONNX Runtime aborts on an empty batch.
    operator, gates = b.pick(("LSTM", 4), ("GRU", 3), ("RNN", 1))
    direction, hidden = b.pick("forward", "reverse", "bidirectional"), b.pick(4, 1, 7, 16, 20)
    ways = 1 + (direction == "bidirectional")
    weights = [b.array((ways, gates * hidden, n)) / np.float32(n**0.5) for n in (x.shape[2], hidden)]
    attributes = {"linear_before_reset": b.pick(0, 1)} if operator == "GRU" else {}
    results = b.apply(
        *(operator, x, *weights, b.array((ways, 2 * gates * hidden))),
        **{"direction": direction, "hidden_size": hidden, "outputs": 2, **attributes},
        rounding=8 + 2 * x.shape[0],
        floor=max(x.largest, 1),
    )
    return b.pick(*results)
