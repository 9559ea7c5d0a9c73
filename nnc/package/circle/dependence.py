"""How a graph with run-time sizes depends on them.

Most layers treat every position along a sized axis alike, whatever the size. The others are windows, padding and
reductions, which a few extents describe. A rewrite that holds at only one size has to change one of those.
"""

from collections import Counter
from collections.abc import Hashable, Iterator
from math import prod

from nnc import ops
from nnc.ir import Extent, Graph, Node, Output, Shape, Size, is_sized, maximum, sizes_in
from nnc.package.circle.builtin import Builtin

_EVERYWHERE_ALIKE = (ops.Pointwise, ops.Transpose, ops.Broadcast, Output)
_POINTWISE_BUILTINS = ("ELU", "GELU", "RSQRT")


def dependence(graph: Graph) -> Counter[Hashable] | None:
    """The outputs' shapes, and what the layers do along sized axes. None if the sizes matter in any other way."""
    if graph.counts or any(is_sized(variable.end.shape) for variable in graph.state):
        return None
    found = Counter[Hashable]([tuple(y.shape for y in graph.outputs)])
    for node in graph.nodes:
        if is_sized(node.op, *(x.shape for x in node.inputs)):
            if not (_is_regular(node) and all(_keeps_sizes_apart(y.shape) for y in node.outputs)):
                return None
            found.update(_along_sized_axes(node))
    return found


def full_axis_stride(kept: ops.Span, extent: Extent) -> int:
    """The n for which `kept` is every n-th index of the whole axis, or 0."""
    return kept.step if kept.step > 0 and kept == ops.Span.of(slice(0, None, kept.step), extent) else 0


def _keeps_sizes_apart(shape: Shape) -> bool:
    each = [sizes_in(extent) for extent in shape]
    return max(map(len, each), default=0) <= 1 and sum(map(len, each)) == len(sizes_in(shape))


def _is_regular(node: Node) -> bool:
    op, shapes = node.op, [x.shape for x in node.inputs]
    if isinstance(op, _EVERYWHERE_ALIKE) or (isinstance(op, Builtin) and op.code in _POINTWISE_BUILTINS):
        return True
    if isinstance(op, ops.Concat | ops.Gather):
        return not is_sized(node.output.shape[op.axis] if isinstance(op, ops.Concat) else shapes[0][op.axis])
    if isinstance(op, ops.MatMul):
        return not is_sized(shapes[0][-1])
    if not shapes or is_sized(shapes[1:]):
        return False
    x = shapes[0]
    if isinstance(op, ops.Reshape):
        return all(_keeps_positions(size, x, op.shape) for size in sizes_in(x, op.shape))
    if isinstance(op, ops.Slice):
        return all(full_axis_stride(kept, n) for kept, n in zip(op.spans, x, strict=True) if is_sized(kept, n))
    if isinstance(op, ops.Conv | ops.IntegerConv | ops.Pool):
        return not is_sized(x[-1])
    if isinstance(op, ops.Filter):
        return not is_sized(op, x[1:])
    if isinstance(op, ops.Resize):
        return not is_sized([x[axis] for axis in op.axes])
    if isinstance(op, ops.ArgReduce | ops.TopK):
        return not is_sized(op, x[op.axis])
    return isinstance(op, ops.Pad | ops.Softmax | ops.Normalize | ops.Reduce)


def _keeps_positions(size: Size, old: Shape, new: Shape) -> bool:
    """Whether a reshape leaves the elements at each position along the size together, as it does a batch's samples."""
    axes = [next((k for k, extent in enumerate(shape) if size in sizes_in(extent)), None) for shape in (old, new)]
    if axes[0] is None or axes[1] is None or prod(old[: axes[0]]) != prod(new[: axes[1]]):
        return False
    before, after = old[axes[0]], new[axes[1]]
    return before == after or before % size.extent == after % size.extent == 0


def _along_sized_axes(node: Node) -> Iterator[Hashable]:
    op, shape = node.op, node.inputs[0].shape
    if isinstance(op, ops.Conv | ops.IntegerConv | ops.Pool):
        window, positions = op.window, node.output.shape[1:-1]
        for k, n in enumerate(shape[1:-1]):
            (before, after), span, stride = window.pads[k], window.spans[k], window.strides[k]
            yield from _padding(n, before, after)
            yield from _window(before + n + after, window.kernel[k], span, stride)
            if isinstance(op, ops.AveragePool) and is_sized(n):
                counted = op.counted_pads[k] if op.counted_pads else (0, 0)
                beyond = (positions[k] - 1) * stride + span - before - n
                if (left_out := (before - counted[0], maximum(beyond - counted[1], 0))) != (0, 0):
                    yield "padding that an average leaves out", n, left_out
    elif isinstance(op, ops.Pad):
        yield from (each for n, pad in zip(shape, op.pads, strict=True) for each in _padding(n, *pad))
    elif isinstance(op, ops.Slice):
        yield from (each for n, kept in zip(shape, op.spans, strict=True) for each in _window(n, 1, 1, kept.step))
    elif isinstance(op, ops.Softmax | ops.Normalize | ops.Reduce):
        axes = (op.axis,) if isinstance(op, ops.Softmax) else op.axes
        kind = op.reduction if isinstance(op, ops.Reduce) else op.kind
        yield from ((kind, shape[axis]) for axis in axes if is_sized(shape[axis]))


def _padding(extent: Extent, before: Extent, after: Extent) -> Iterator[Hashable]:
    if is_sized(extent, before, after) and (before, after) != (0, 0):
        yield "padding", extent, before, after


def _window(extent: Extent, kernel: int, span: int, stride: int) -> Iterator[Hashable]:
    if is_sized(extent) and (span, stride) != (1, 1):
        yield "window", extent, kernel, span, stride
