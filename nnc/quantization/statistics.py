"""What the calibration samples make of each tensor, and the grids that serve them best."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain

import numpy as np

from nnc.errors import Error
from nnc.ir import FLOAT32, Array, Graph, Value, trace_graph
from nnc.ops.quantizing import Grid
from nnc.quantization.parts import sized_axes
from nnc.quantization.plan import Plan, is_filter
from nnc.size_series import state_grows

_BINS = 4096
_STEPS = 255
# The shares of each end of the observed range that a grid may keep.
_SHARES = np.linspace(1, 0.3, 36)
# How much more an error from clipping may count than one from rounding. In a detector, the outliers are the signal.
CLIPPING_COSTS = (1, 16, 1e12)


class Statistics:
    """Each tensor's range and histogram, and the mean of each filter's input. A tensor is observed only once.

    The mean is also taken along the axes that have sizes.
    """

    def __init__(self, graph: Graph, samples: Sequence[list[Array]]) -> None:
        self._graph, self._samples = graph, samples
        self._ranges: dict[Value, tuple[float, float]] = {}
        self._counts: dict[Value, Array] = {}
        self.means: dict[Value, Array] = {}

    def grids(self, plan: Plan, clipping_cost: float, widest: Plan | None = None) -> dict[Value, Grid]:
        """One for each tensor in `plan`. Later plans will have some of the layers of `widest`."""
        if missing := plan.representatives.keys() - self._ranges.keys():
            later = {x for node in widest.layers for x in node.inputs} if widest else set()
            self._collect(
                missing | {x for x in later if x.data is None and x.dtype == FLOAT32 and x not in self._ranges}
            )
        groups: dict[Value, list[Value]] = {}
        for value, first in plan.representatives.items():
            if not np.isfinite(self._ranges[value]).all():
                layer = value.producer.name if value.producer else value.name
                hint = "check the calibration data, or name the layers that read it with --keep-float"
                raise Error(f"{layer!r} gives an infinity or a NaN on the calibration data", hint)
            groups.setdefault(first, []).append(value)
        grids = {first: best_grid(*self._merged(values), clipping_cost) for first, values in groups.items()}
        return {value: grids[first] for value, first in plan.representatives.items()}

    def _collect(self, values: Collection[Value]) -> None:
        ranges = dict.fromkeys(values, (0.0, 0.0))
        shapes = {x: [n if isinstance(n, int) else 1 for n in x.shape] for x in values if any(map(is_filter, x.users))}
        means = {x: np.zeros(shape, FLOAT32) for x, shape in shapes.items()}
        for value, array in _observe(self._graph, values, self._samples):
            if not np.isfinite(array).all():
                ranges[value] = -np.inf, np.inf
                continue
            low, high = ranges[value]
            ranges[value] = float(array.min(initial=low)), float(array.max(initial=high))
            if value in means and array.size:
                means[value] += array.mean(sized_axes(value), keepdims=True) / len(self._samples)

        counts = {value: np.zeros(_BINS) for value in values}
        for value, array in _observe(self._graph, values, self._samples):
            low, high = ranges[value]
            if 0 < high - low < np.inf:  # Zero lies on every grid, so it has no error.
                counts[value] += _histogram(array[array != 0], low, high)
        self._ranges |= ranges
        self._counts |= counts
        self.means |= means

    def _merged(self, values: list[Value]) -> tuple[float, float, Array]:
        low, high = min(self._ranges[x][0] for x in values), max(self._ranges[x][1] for x in values)
        parts = (
            _histogram(_centres(*self._ranges[x], _BINS), low, high, self._counts[x]) for x in values if high > low
        )
        return low, high, sum(parts, np.zeros(_BINS))


def _histogram(numbers: Array, low: float, high: float, weights: Array | None = None) -> Array:
    bins = ((numbers.astype(np.float64) - low) * (_BINS / (high - low))).astype(np.intp)
    return np.bincount(bins.clip(0, _BINS - 1), weights, minlength=_BINS)


def _centres(low: float, high: float, bins: int) -> Array:
    edges = np.linspace(low, high, bins + 1)
    return (edges[1:] + edges[:-1]) / 2


def best_grid(low: float, high: float, counts: Array, clipping_cost: float = 1) -> Grid:
    """The range that costs a histogram over [low, high] the least squared error, from rounding and from clipping."""
    centres = _centres(low, high, len(counts))
    lows, highs = low * _SHARES, high * _SHARES
    below = np.maximum(lows[:, None] - centres, 0) ** 2 @ counts
    above = np.maximum(centres - highs[:, None], 0) ** 2 @ counts
    rounding = counts.sum() * ((highs - lows[:, None]) / _STEPS) ** 2 / 12
    k, j = np.unravel_index(np.argmin(rounding + clipping_cost * (below[:, None] + above)), rounding.shape)
    scale = max((highs[j] - lows[k]) / _STEPS, 1e-20) if high > low else 1.0
    return Grid(np.array(scale, FLOAT32), np.array(np.rint(-lows[k] / scale) - 128, np.int8))


def _observe(graph: Graph, wanted: Collection[Value], samples: Sequence[list[Array]]) -> Iterator[tuple[Value, Array]]:
    """The samples follow each other as in `run_samples`."""
    grows = state_grows(graph)
    state = dict(zip(graph.roots[len(graph.outputs) :], (variable.initial for variable in graph.state), strict=True))
    for sample in samples:
        arguments = [*sample, *state.values()]
        for value, array in chain(zip(graph.arguments, arguments, strict=True), trace_graph(graph, arguments)):
            if value in state:
                state[value] = state[value] if grows else array
            elif value in wanted:
                yield value, array
