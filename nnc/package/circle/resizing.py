"""The shapes of inputs at which a Circle file still computes what its source would.

The two agree at the shapes that were packaged. Both are imported with run-time sizes on the axes in question, and if
they depend on those in the same way, they agree at all of them. Bounds and steps are guessed first, and then proved.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from math import lcm
from pathlib import Path
from typing import NamedTuple

from nnc.errors import Error
from nnc.importers import nnpackage
from nnc.importers.assembly import translate
from nnc.importers.boundary import Boundary
from nnc.importers.tflite.file import ModelFile
from nnc.importers.tflite.program import Program
from nnc.ir import Dim, Graph, Shape, Size, Value, fixed, is_sized, least, most
from nnc.ir.types import MAX_ELEMENTS, without_size_limit
from nnc.package.circle.dependence import dependence
from nnc.package.circle.selection import optimise, spell_out

_FILE = Path("model.circle")
_LARGEST_GROWTH = 2**20
_MANY_STRIDES = 2**12 * 3**3 * 5**2 * 7**2  # A change of an extent that the usual strides divide.

# An input's index, and one of its axes.
_Axis = tuple[int, int]


class ExtentRange(NamedTuple):
    """An extent may change by multiples of `step`, or not at all for 0, as long as it stays within the two bounds."""

    step: int
    least: int
    most: int


# Axes that change together, with their range.
_Choice = dict[tuple[_Axis, ...], ExtentRange]


class _Candidate(NamedTuple):
    """Axes that the Circle file lets change together."""

    axes: tuple[_Axis, ...]
    period: int  # The product of the strides along them. Every way to pad depends only on what that leaves over.
    shrinkage: int  # How far they can shrink before a tensor might be empty.
    largest_tensor: int


def fixed_ranges(graph: Graph) -> list[list[ExtentRange]]:
    return [[ExtentRange(0, extent, extent) for extent in x.type.largest_shape] for x in graph.inputs]


def input_ranges(graph: Graph, circle: bytes) -> list[list[ExtentRange]]:
    """For each axis of each input."""
    with _quietly(), without_size_limit():
        proof = _Proof(graph, circle)
        candidates = list(proof.candidates())
        proved = {each.axes: _range(graph, each, 1, candidates) for each in candidates}
        if proved and not proof.holds(proved):
            proved = {}
            for each in candidates:
                for step in dict.fromkeys([1, each.period]):
                    if proof.holds(more := proved | {each.axes: _range(graph, each, step, candidates)}):
                        proved = more
                        break
    ranges = fixed_ranges(graph)
    for axes, allowed in proved.items():
        for k, axis in axes:
            ranges[k][axis] = allowed
    return ranges


def _range(graph: Graph, candidate: _Candidate, step: int, all_of_them: Sequence[_Candidate]) -> ExtentRange:
    """An axis may grow until a tensor nears the limit on elements. The sides of an image share that room."""
    k, axis = candidate.axes[0]
    sides = sum(j == k and a > 0 for each in all_of_them for j, a in each.axes)
    extent, sharing = fixed(graph.inputs[k].shape[axis]), min(sides, 2) if axis else 1
    factor = max(MAX_ELEMENTS / 2 / candidate.largest_tensor, 1) ** (1 / sharing)
    down, up = candidate.shrinkage, min(int((factor - 1) * extent), _LARGEST_GROWTH)
    if graph.source and graph.source.format == nnpackage.FORMAT:
        with suppress(Error):
            low, high = nnpackage.stated_bounds(graph.source.path, k, axis)
            down, up = (max(min(down, extent - low), 0), max(min(up, high - extent), 0)) if high else (down, up)
    return ExtentRange(step, extent - down // step * step, extent + up // step * step)


class _Proof:
    def __init__(self, graph: Graph, circle: bytes) -> None:
        self._graph, self._circle = graph, Program(ModelFile(_FILE, circle))

    def holds(self, choice: _Choice) -> bool:
        """A graph that was built in Python has no source that the file could differ from."""
        if (written := self._written(choice)) is None or (wanted := dependence(written)) is None:
            return False
        if not (source := self._graph.source):
            return True
        if not source.read_at:
            return False
        try:
            imported = source.read_at(self._shapes(choice, [x.name for x in self._graph.inputs]))
            # Passes do to a sized graph only what holds at all sizes.
            return dependence(imported) == wanted or dependence(spell_out(optimise(imported))) == wanted
        except Error:
            return False

    def candidates(self) -> Iterator[_Candidate]:
        shapes = [x.type.largest_shape for x in self._graph.inputs]
        left = [(k, axis) for k, shape in enumerate(shapes) for axis, extent in enumerate(shape) if extent]
        for k, axis in sorted(left, key=lambda place: place[1] > 0):
            extent, rank = shapes[k][axis], len(shapes[k])
            alike = [(j, a) for j, a in left if shapes[j][a] == extent]
            from_end = tuple((j, a) for j, a in alike if a - len(shapes[j]) == axis - rank)
            tried = tuple(place for place in alike if place[1] == axis), from_end, ((k, axis),)
            for axes in dict.fromkeys(tried) if (k, axis) in left else ():
                probe = self._written({axes: ExtentRange(_MANY_STRIDES, extent, extent + _MANY_STRIDES)})
                if probe and dependence(probe):
                    yield from map(partial(_candidate, probe), _meeting(probe, axes))
                    left = [place for place in left if place not in axes]
                    break

    def _written(self, choice: _Choice) -> Graph | None:
        try:
            return translate(self._circle, Boundary(self._shapes(choice, self._circle.inputs)), _FILE, "tflite")
        except Error:
            return None

    def _shapes(self, choice: _Choice, names: Sequence[str]) -> dict[str, Shape]:
        shapes = [list(x.shape) for x in self._graph.inputs]
        for axes, allowed in choice.items():
            size = Size("input{}_axis{}".format(*axes[0]), allowed.least, allowed.most, allowed.step)
            for k, axis in axes:
                shapes[k][axis] = size.extent
        return dict(zip(names, map(tuple, shapes), strict=True))


def _meeting(probe: Graph, axes: Sequence[_Axis]) -> list[tuple[_Axis, ...]]:
    """The sets of axes that meet in some layer. A run makes only those agree, so the others need sizes of their own."""
    reached: dict[Value, set[_Axis]] = {probe.inputs[k]: {(k, axis)} for k, axis in axes}
    groups = list(reached.values())
    for node in probe.nodes:
        met = set[_Axis]().union(*(reached.get(x, ()) for x in node.inputs))
        reached |= {y: met for y in node.outputs if is_sized(y.shape)}
        if len(joined := [group for group in groups if group & met]) > 1:
            groups = [set[_Axis]().union(*joined), *(group for group in groups if not group & met)]
    return sorted(tuple(sorted(group)) for group in groups)


def _candidate(probe: Graph, axes: tuple[_Axis, ...]) -> _Candidate:
    behind = dict.fromkeys(probe.inputs[k] for k, _ in axes)
    for node in probe.nodes:
        if any(x in behind for x in node.inputs):
            behind |= dict.fromkeys(y for y in node.outputs if is_sized(y.shape))
    extents = [(least(n), most(n) - least(n)) for y in behind for n in y.shape if isinstance(n, Dim)]
    return _Candidate(
        axes,
        period=lcm(*(max(round(_MANY_STRIDES / growth), 1) for _, growth in extents)),
        shrinkage=max(min((extent - 1) * _MANY_STRIDES // growth for extent, growth in extents), 0),
        largest_tensor=max(1, *(least(y.size) for y in behind)),
    )


@contextmanager
def _quietly() -> Iterator[None]:
    """The model's warnings have been given once already."""
    log = logging.getLogger("nnc")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)
