"""The shapes of inputs at which the Circle graph still computes what its source would.

Importing fixes every shape, and forgets what came of it: a slice that took everything, a size that was read as a
number. So an axis may change only if the imported and the written graph are both free in it, and the file gives the
same graph when it is read at another size.
"""

import logging
from collections.abc import Collection, Iterator
from math import lcm

import numpy as np

from nnc import ops
from nnc.errors import Error
from nnc.importers import nnpackage
from nnc.importers.tflite.operators.common import SAME
from nnc.ir import Graph, Node, Shape, Value, round_up
from nnc.package.circle.axes import Axis, AxisFlow, is_batch, whole_step
from nnc.package.circle.windows import circle_padding


def input_steps(graph: Graph, spelled: Graph) -> list[list[int]]:
    """For each axis of each input: its extent may change by multiples of this, or not at all for 0."""
    axes = [(k, axis) for k, x in enumerate(graph.inputs) for axis in range(x.rank)]
    written = AxisFlow(spelled, axes)
    is_derived = graph.source and graph.source.quantized_by_nnc
    imported = _read_again(graph, {}) if is_derived and written.periods else graph.before_integers or graph
    steps = _agreed_steps(imported, spelled, written) if imported else {}
    return [[steps.get((k, axis), 0) for axis in range(x.rank)] for k, x in enumerate(graph.inputs)]


def _agreed_steps(imported: Graph, spelled: Graph, written: AxisFlow) -> dict[Axis, int]:
    flow = AxisFlow(imported, written.periods)
    flow.fix([axis for *_, axis in flow.outputs ^ written.outputs])
    if _kernels(imported) != _kernels(spelled):
        flow.fix([axis for axis in flow.periods if not is_batch(axis)])
    periods = {axis: lcm(period, written.periods[axis]) for axis, period in flow.periods.items()}
    for batches in (True, False) if imported.source else ():
        group = [axis for axis in flow.periods if is_batch(axis) == batches]
        if group and not _source_is_free(imported, group, lcm(*map(periods.__getitem__, group)), flow):
            flow.fix(group)
    # Every way to pad depends only on what the stride leaves of the extent.
    pads_alike = set(_strides(imported, is_written=False)) == set(_strides(spelled, is_written=True))
    if imported.source and imported.source.format == nnpackage.FORMAT:  # Its own source may have padded otherwise.
        pads_alike = False
    return {axis: 1 if pads_alike else periods[axis] for axis in flow.periods}


def _kernels(graph: Graph) -> set[tuple[Shape, Shape]]:
    """Rewrites drop the taps that miss a small image, and swap a pool that covers it for a reduction."""
    windows = (node.op.window for node in graph.nodes if isinstance(node.op, ops.Conv | ops.Pool))
    return {(window.kernel, window.dilations) for window in windows if max(window.kernel, default=1) > 1}


def _strides(graph: Graph, is_written: bool) -> Iterator[tuple[object, ...]]:
    """Each strided layer, with the way in which it pads."""
    for node in graph.nodes:
        op, shape = node.op, node.inputs[0].shape if node.inputs else ()
        if isinstance(op, ops.Slice) and max(map(whole_step, op.ranges, shape), default=0) > 1:
            yield node.name, is_written  # The source may stop short of the end.
        elif isinstance(op, ops.Conv | ops.Pool) and max((window := op.window).strides, default=1) > 1:
            rule = window.rule if not is_written else "same" if circle_padding(window, shape) == SAME else "fixed"
            if isinstance(op, ops.AveragePool) and not is_written and not _counts_like_circle(op):
                rule = "other"
            yield node.name, window.kernel, window.strides, rule, shape[1:-1] if rule == "same" else ()


def _counts_like_circle(op: ops.AveragePool) -> bool:
    """Circle counts none of SAME's padding, and all that a PAD before the pool adds."""
    if op.window.rule == "same":
        return not op.counted_pads
    return not op.window.is_padded or op.counted_pads == op.window.pads


def _source_is_free(imported: Graph, axes: Collection[Axis], period: int, flow: AxisFlow) -> bool:
    shapes = [list(x.shape) for x in imported.inputs]
    for k, axis in axes:
        shapes[k][axis] += round_up(2 * shapes[k][axis] + 5, period)
    larger = _read_again(imported, {x.name: tuple(shape) for x, shape in zip(imported.inputs, shapes, strict=True)})
    if larger is None or len(larger.inputs) != len(shapes):
        return False
    again = AxisFlow(larger, axes)
    if len(again.periods) < len(axes) or again.outputs != {entry for entry in flow.outputs if entry[2] in axes}:
        return False
    first, second = (
        [node for node in each.nodes if not isinstance(node.op, ops.Reshape)] for each in (imported, larger)
    )
    if all(map(is_batch, axes)) and _sample_shapes(first) != _sample_shapes(second):
        return False
    return len(first) == len(second) and all(map(_is_same_layer, first, second))


def _sample_shapes(nodes: list[Node]) -> list[Shape]:
    return [y.shape[1:] for node in nodes for y in node.outputs]


def _is_same_layer(a: Node, b: Node) -> bool:
    if isinstance(a.op, ops.Slice) and isinstance(b.op, ops.Slice):
        first, second = (
            [whole_step(kept, n) or kept for kept, n in zip(op.ranges, node.inputs[0].shape, strict=True)]
            for op, node in ((a.op, a), (b.op, b))
        )
        return first == second
    return a.op == b.op and len(a.inputs) == len(b.inputs) and all(map(_is_same_operand, a.inputs, b.inputs))


def _is_same_operand(a: Value, b: Value) -> bool:
    if a.data is None or b.data is None:
        return a.data is b.data and a.rank == b.rank
    return a.type == b.type and (np.array_equal(a.data, b.data) or a.data.tobytes() == b.data.tobytes())


def _read_again(graph: Graph, shapes: dict[str, Shape]) -> Graph | None:
    """None if the file refuses these shapes. Its warnings have been given once already."""
    if not (graph.source and graph.source.read_at):
        return None
    log = logging.getLogger("nnc")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        return graph.source.read_at(shapes)
    except Error:
        return None
    finally:
        log.setLevel(level)
