"""Never compute pixels that every user skips.

subsample(f(x)) == f(subsample(x)) for an elementwise f or a 1x1 window, and any window subsamples by its stride.
"""

from dataclasses import replace

from nnc.ir import Graph, Node, Shape, Value
from nnc.ops import Conv, IntegerConv, Pointwise, Pool, Slice, Window, slice_axes
from nnc.passes.rewrite import replace_node


def hoist_strides(graph: Graph) -> Graph:
    graph = graph.copy()
    steps = _wanted_steps(graph)
    thinned: dict[Value, Value] = {}
    slices: dict[tuple[Value, Shape], Value] = {}

    def subsampled(value: Value, by: Shape) -> Value:
        if value not in thinned and (value, by) not in slices:
            aligned = enumerate(by[len(by) - value.rank :])
            slices[value, by] = slice_axes(value, {axis: slice(None, None, step) for axis, step in aligned})
        return thinned.get(value) or slices[value, by]

    for node in graph.nodes:
        op, (x, *rest), by = node.op, node.inputs, steps.get(node)
        if isinstance(op, Conv | IntegerConv | Pool) and (by or x in thinned):
            strides = (1,) * op.window.rank if x in thinned else _times(op.window, by)
            result = node.rebuilt(thinned.get(x, x), *rest, op=replace(op, window=replace(op.window, strides=strides)))
        elif isinstance(op, Slice) and x in thinned:
            result = thinned[x]
        elif by and any(value in thinned for value in node.inputs):  # Otherwise, no window would be spared any work.
            result = node.rebuilt(*(subsampled(value, by) for value in node.inputs))
        else:
            continue
        if by:
            thinned[node.output] = result
        else:
            replace_node(graph, node, result)
    return graph


def _wanted_steps(graph: Graph) -> dict[Node, Shape]:
    """The nodes whose users all read only every n-th pixel, with that n for each axis."""
    steps: dict[Node, Shape] = {}
    for node in reversed(graph.nodes):
        if isinstance(node.op, Conv | IntegerConv | Pool | Pointwise):
            wanted, *others = {_steps_read(user, node.output, steps.get(user)) for user in node.output.users}
            if wanted and not others and wanted[0] == wanted[-1] == 1 < max(wanted):
                steps[node] = wanted
    return steps


def _steps_read(user: Node, value: Value, own_steps: Shape | None) -> Shape | None:
    op = user.op
    if isinstance(op, Pointwise) and value.shape == user.output.shape:
        return own_steps
    if isinstance(op, Conv | IntegerConv | Pool) and value not in user.inputs[1:]:
        return (1, *_times(op.window, own_steps), 1) if op.window.reads_one_pixel else None
    if isinstance(op, Slice) and all(
        r == range(0, n, abs(r.step)) for r, n in zip(op.ranges, value.shape, strict=True)
    ):
        return tuple(abs(r.step) for r in op.ranges)
    return None


def _times(window: Window, steps: Shape | None) -> Shape:
    return tuple(a * b for a, b in zip(window.strides, steps[1:-1], strict=True)) if steps else window.strides
