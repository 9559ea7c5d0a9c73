"""The shapes of inputs at which the Circle graph still computes what its source would.

Importing fixes every shape, and forgets what came of it: a slice that took everything, a size that was read as a
number. So an axis may change only if the imported and the written graph are both free in it, and the file gives the
same graph when it is read at the least and at the greatest size that the package then allows.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import isqrt, lcm
from typing import NamedTuple

import numpy as np

from nnc import ops
from nnc.errors import Error
from nnc.importers import nnpackage
from nnc.importers.tflite.schema import SAME
from nnc.ir import Graph, Node, Op, Shape, Value
from nnc.package.circle.axes import Axis, AxisFlow, full_axis_stride, is_batch
from nnc.package.circle.windows import circle_padding

_LARGEST_GROWTH = 2**20


class ExtentRange(NamedTuple):
    """An extent may change by multiples of `step`, or not at all for 0, as long as it stays within the two bounds."""

    step: int
    least: int
    most: int

    @staticmethod
    def fixed(extent: int) -> "ExtentRange":
        return ExtentRange(0, extent, extent)


class _AxisGroup(NamedTuple):
    """Axes that change together, and by how much they are tried."""

    axes: frozenset[Axis]
    step: int
    down: int
    up: int


def input_ranges(graph: Graph, spelled: Graph) -> list[list[ExtentRange]]:
    """For each axis of each input."""
    axes = [(k, axis) for k, x in enumerate(graph.inputs) for axis in range(x.rank)]
    written = AxisFlow(spelled, axes)
    is_derived = graph.source and graph.source.quantized_by_nnc
    imported = _read_again(graph, {}) if is_derived and written.periods else graph.before_integers or graph
    ranges = [list(map(ExtentRange.fixed, x.shape)) for x in graph.inputs]
    for group in _resizable_groups(imported, spelled, written) if imported else ():
        for k, axis in group.axes:
            extent = graph.inputs[k].shape[axis]
            ranges[k][axis] = ExtentRange(group.step, extent - group.down, extent + group.up)
    return ranges


def _resizable_groups(imported: Graph, spelled: Graph, written: AxisFlow) -> list[_AxisGroup]:
    flow = AxisFlow(imported, written.periods)
    flow.fix([axis for *_, axis in flow.outputs ^ written.outputs])
    if _kernels(imported) != _kernels(spelled):
        flow.fix([axis for axis in flow.periods if not is_batch(axis)])
    # Every way to pad depends only on what the stride leaves of the extent.
    pads_alike = set(_strides(imported, is_written=False)) == set(_strides(spelled, is_written=True))
    if imported.source and imported.source.format == nnpackage.FORMAT:  # Its own source may have padded otherwise.
        pads_alike = False
    flow.fix([axis for axes in flow.tied_axes() if len(set(map(is_batch, axes))) > 1 for axis in axes])
    free: list[_AxisGroup] = []
    for batches in True, False:
        tied = [axes for axes in flow.tied_axes() if is_batch(min(axes)) == batches]
        periods = tuple(lcm(*(each.periods[axis] for each in (flow, written) for axis in axes)) for axes in tied)
        for steps in dict.fromkeys([(1,) * len(tied) if pads_alike else periods, periods]):
            groups = [_axis_group(axes, step, tied, flow) for axes, step in zip(tied, steps, strict=True)]
            if not imported.source or all(_source_is_resizable(imported, changes, flow) for changes in _trials(groups)):
                free += groups
                break
    return free


def _axis_group(axes: frozenset[Axis], step: int, tied: list[frozenset[Axis]], flow: AxisFlow) -> _AxisGroup:
    shrinkage, factor = flow.most_shrinkage(axes), flow.most_growth(axes.union(*tied))
    growth = min(int((factor - 1) * (shrinkage + 1)), _LARGEST_GROWTH)
    return _AxisGroup(axes, step, shrinkage - shrinkage % step, step * _prime_up_to(growth // step))


def _prime_up_to(bound: int) -> int:
    """Or 0. So many steps are no multiple of a larger step, to which the source might pad or crop."""
    return next((n for n in range(bound, 1, -1) if all(n % k for k in range(2, isqrt(n) + 1))), 0)


def _trials(groups: Sequence[_AxisGroup]) -> Iterator[dict[Axis, int]]:
    """Each group goes to both of its bounds, and its neighbour to the other one: a source may pad to a square."""
    for turn in 0, 1:
        changes = {
            axis: group.up if k % 2 == turn else -group.down for k, group in enumerate(groups) for axis in group.axes
        }
        if any(changes.values()):
            yield changes


def _kernels(graph: Graph) -> set[tuple[Shape, Shape]]:
    """Rewrites drop the taps that miss a small image, and swap a pool that covers it for a reduction."""
    windows = (node.op.window for node in graph.nodes if isinstance(node.op, ops.Conv | ops.Pool))
    return {(window.kernel, window.dilations) for window in windows if max(window.kernel, default=1) > 1}


def _strides(graph: Graph, is_written: bool) -> Iterator[tuple[object, ...]]:
    """Each strided layer, with the way in which it pads."""
    for node in graph.nodes:
        op, shape = node.op, node.inputs[0].shape if node.inputs else ()
        if isinstance(op, ops.Slice) and max(map(full_axis_stride, op.spans, shape), default=0) > 1:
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


def _source_is_resizable(imported: Graph, changes: dict[Axis, int], flow: AxisFlow) -> bool:
    shapes = {
        x.name: tuple(extent + changes.get((k, axis), 0) for axis, extent in enumerate(x.shape))
        for k, x in enumerate(imported.inputs)
    }
    other = _read_again(imported, shapes)
    if other is None or len(other.inputs) != len(shapes):
        return False
    again = AxisFlow(other, grown := [axis for axis, change in changes.items() if change > 0])
    if len(again.periods) < len(grown) or again.outputs != {entry for entry in flow.outputs if entry[2] in grown}:
        return False
    first, second = (
        [node for node in each.nodes if not isinstance(node.op, ops.Reshape)] for each in (imported, other)
    )
    if all(map(is_batch, changes)) and _sample_shapes(first) != _sample_shapes(second):
        return False
    return len(first) == len(second) and all(map(_is_same_layer, first, second))


def _sample_shapes(nodes: list[Node]) -> list[Shape]:
    return [y.shape[1:] for node in nodes for y in node.outputs]


def _is_same_layer(a: Node, b: Node) -> bool:
    if isinstance(a.op, ops.Slice) and isinstance(b.op, ops.Slice):
        first, second = (
            [full_axis_stride(kept, n) or kept for kept, n in zip(op.spans, node.inputs[0].shape, strict=True)]
            for op, node in ((a.op, a), (b.op, b))
        )
        return first == second
    is_same_op = _for_any_image(a.op) == _for_any_image(b.op)
    return is_same_op and len(a.inputs) == len(b.inputs) and all(map(_is_same_operand, a.inputs, b.inputs))


def _for_any_image(op: Op) -> object:
    """Without the pads that SAME makes of one image."""
    if isinstance(op, ops.Conv | ops.Pool) and op.window.rule == "same":
        return replace(op, window=replace(op.window, pads=((0, 0),) * op.window.rank)), "same"
    return op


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
