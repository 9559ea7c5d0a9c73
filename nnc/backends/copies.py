"""Tasks that only move elements, each with the placement that would make it needless."""

from collections.abc import Callable, Iterator, Sequence
from math import prod

from nnc import ops
from nnc.backends.geometry import Access
from nnc.backends.kernel import Kernel, Pitches, Task, View
from nnc.ir import Extent, Node, Shape, Value

COPIES = (ops.Transpose, ops.Slice, ops.Broadcast, ops.Concat, ops.Reshape)

# Gives the kernel that walks a shape for a node, from the output's access and the source's.
Copier = Callable[[Node, Shape, tuple[Access, Access]], Kernel]


def copy_tasks(node: Node, copier: Copier) -> Iterator[Task]:
    """For one of COPIES, or an Output."""
    op, x, y = node.op, node.inputs[0], node.output
    if isinstance(op, ops.Concat):
        start: Extent = 0
        for part in node.inputs:
            spans = [ops.Span(start if axis == op.axis else 0, n) for axis, n in enumerate(part.shape)]
            yield _region_copy(node, copier, part, y, spans, into_whole=True)
            start += part.shape[op.axis]
    elif isinstance(op, ops.Slice):
        yield _region_copy(node, copier, y, x, op.spans, into_whole=False)
    elif isinstance(op, ops.Transpose):
        order = op.permutation
        yield _copy(
            node,
            copier,
            x,
            y.shape,
            lambda p: (Access.of(y, p), Access(tuple(Access.of(x, p).strides[k] for k in order))),
        )
    elif isinstance(op, ops.Reshape):
        yield _copy(node, copier, x, (x.size,), lambda _: (Access((1,)), Access((1,))), View(y, x), accepts_pitch=False)
    else:
        view = View(x, y) if x.shape == y.shape else None
        yield _copy(node, copier, x, y.shape, lambda p: (Access.of(y, p), Access.of(x, p, y.shape)), view)


def _region_copy(
    node: Node, copier: Copier, part: Value, whole: Value, spans: Sequence[ops.Span], into_whole: bool
) -> Task:
    def region(pitch: Pitches) -> Access:
        axes = list(zip(spans, Access.of(whole, pitch).strides, strict=True))
        return Access(tuple(r.step * stride for r, stride in axes), sum(r.start * stride for r, stride in axes))

    def accesses(pitch: Pitches) -> tuple[Access, Access]:
        return (region(pitch), Access.of(part, pitch)) if into_whole else (Access.of(part, pitch), region(pitch))

    view = None
    cut = [axis for axis, span in enumerate(spans) if span != ops.Span(0, whole.shape[axis])]
    if all(span.step == 1 for span in spans):
        contiguous = prod(part.shape[: max(cut, default=0)]) == 1
        if contiguous or cut == [whole.rank - 1]:
            view = View(part, whole, region(lambda value: value.shape[-1]).start, contiguous)
    return _copy(node, copier, part if into_whole else whole, part.shape, accesses, view)


def _copy(
    node: Node,
    copier: Copier,
    source: Value,
    shape: Shape,
    accesses: Callable[[Pitches], tuple[Access, Access]],
    view: View | None = None,
    accepts_pitch: bool = True,
) -> Task:
    def kernel(pitch: Pitches) -> Kernel:
        return copier(node, shape, accesses(pitch))

    return Task((node,), (source,), (node.output,), kernel, accepts_pitch, view=view)
