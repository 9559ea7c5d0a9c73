"""What the calibration samples make of each tensor, and the grids that serve them best."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain

import numpy as np

from nnc.errors import Error
from nnc.ir import FLOAT32, Array, Graph, Value, trace_graph
from nnc.ops.quantizing import Grid
from nnc.quantization.plan import Plan, is_filter

_BINS = 4096
_STEPS = 255
# The shares of each end of the observed range that a grid may keep.
_SHARES = np.linspace(1, 0.3, 36)
# How much more an error from clipping may count than one from rounding. In a detector, the outliers are the signal.
_CLIPPING_COSTS = (1, 16, 1e12)


def calibrate(
    graph: Graph, plan: Plan, samples: Sequence[list[Array]]
) -> tuple[list[dict[Value, Grid]], dict[Value, Array]]:
    """Some choices of a grid for each tensor in the plan, and the mean of each filter's input."""
    ranges = dict.fromkeys(plan.leaders.values(), (0.0, 0.0))
    means = {node.inputs[0]: np.zeros(node.inputs[0].shape, FLOAT32) for node in plan.layers if is_filter(node)}
    for value, array in _observe(graph, plan.leaders, samples):
        if not np.isfinite(array).all():
            layer = value.producer.name if value.producer else value.name
            hint = "check the calibration data, or name the layers that read it with --keep-float"
            raise Error(f"{layer!r} gives an infinity or a NaN on the calibration data", hint)
        low, high = ranges[plan.leaders[value]]
        ranges[plan.leaders[value]] = min(low, float(array.min())), max(high, float(array.max()))
        if value in means:
            means[value] += array / len(samples)

    counts = {leader: np.zeros(_BINS) for leader in ranges}
    for value, array in _observe(graph, plan.leaders, samples):
        low, high = ranges[leader := plan.leaders[value]]
        if high > low:  # Zero lies on every grid, so it has no error.
            bins = ((array[array != 0].astype(np.float64) - low) * (_BINS / (high - low))).astype(np.intp)
            counts[leader] += np.bincount(bins.clip(0, _BINS - 1), minlength=_BINS)
    choices = ({x: best_grid(*ranges[x], counts[x], cost) for x in ranges} for cost in _CLIPPING_COSTS)
    return [{value: grids[leader] for value, leader in plan.leaders.items()} for grids in choices], means


def best_grid(low: float, high: float, counts: Array, clipping_cost: float = 1) -> Grid:
    """The range that costs a histogram over [low, high] the least squared error, from rounding and from clipping."""
    edges = np.linspace(low, high, len(counts) + 1)
    centres = (edges[1:] + edges[:-1]) / 2
    lows, highs = low * _SHARES, high * _SHARES
    below = np.maximum(lows[:, None] - centres, 0) ** 2 @ counts
    above = np.maximum(centres - highs[:, None], 0) ** 2 @ counts
    rounding = counts.sum() * ((highs - lows[:, None]) / _STEPS) ** 2 / 12
    k, j = np.unravel_index(np.argmin(rounding + clipping_cost * (below[:, None] + above)), rounding.shape)
    scale = max((highs[j] - lows[k]) / _STEPS, 1e-20) if high > low else 1.0
    return Grid(np.array(scale, FLOAT32), np.array(np.rint(-lows[k] / scale) - 128, np.int8))


def _observe(graph: Graph, wanted: Collection[Value], samples: Sequence[list[Array]]) -> Iterator[tuple[Value, Array]]:
    """The samples are consecutive runs, which matters to a model with state."""
    state = dict(zip(graph.roots[len(graph.outputs) :], (variable.initial for variable in graph.state), strict=True))
    for sample in samples:
        arguments = [*sample, *state.values()]
        for value, array in chain(zip(graph.arguments, arguments, strict=True), trace_graph(graph, arguments)):
            if value in state:
                state[value] = array
            elif value in wanted:
                yield value, array
