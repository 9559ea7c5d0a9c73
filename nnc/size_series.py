"""The sizes at which checks run a model: the most, the least and some between, each as its state allows."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from nnc.ir import Array, Extent, Graph, Size, Sizes, at_sizes, check_sizes, fixed, is_sized, sizes_in
from nnc.ir.sizing import read_sizes, readings

# The sizes of consecutive runs of a new instance.
Series = list[dict[Size, int]]

_MOST_FILLING_RUNS = 8
_MODEST = 16
_SMALL = 8  # Among so many of the least sizes lie those that do not fill a vector or a tile.


def runs_to_check(graph: Graph) -> int:
    """Consecutive runs that a check needs: by the third, each of an instance's two blocks of state has been reused."""
    return 3 if graph.state else 1


def state_grows(graph: Graph) -> bool:
    return any(is_sized(variable.start.shape) for variable in graph.state)


def series_to_check(graph: Graph, seed: int) -> list[Series]:
    """The largest comes first, so that the others run on what it left in the arena."""
    random, runs = np.random.default_rng(seed), runs_to_check(graph)

    def between(count: int | None = None) -> dict[Size, int]:
        choices = {size: (size.values[1:-1] or size.values)[:count] for size in graph.sizes}
        return {size: values[int(random.integers(len(values)))] for size, values in choices.items()}

    most, least = {size: size.most for size in graph.sizes}, {size: size.least for size in graph.sizes}
    if state_grows(graph):
        wishes = [between(), least, least], [between()], [least, between(_SMALL), between()]
        found = [_filling(graph, most, runs), *(_consecutive(graph, each) for each in wishes)]
    else:
        found = [[sizes] * runs for sizes in (most, least, between(), between(_SMALL))]
    return [series for k, series in enumerate(found) if series not in found[:k]]


def series_of(graph: Graph, arrays: Sequence[Array]) -> Series:
    """The runs that a check makes on the same inputs, for as long as their shapes fit the state."""
    declared = [value.shape for value in graph.arguments]
    kept: list[tuple[Extent, ...]] = [variable.initial.shape for variable in graph.state]
    series: Series = []
    while len(series) < runs_to_check(graph) and not is_sized(kept):
        shapes = [*(array.shape for array in arrays), *(tuple(map(fixed, shape)) for shape in kept)]
        if series and check_sizes([("", *pair) for pair in zip(declared, shapes, strict=True)]):
            break
        series.append(read_sizes(declared, shapes))
        kept = [at_sizes(variable.end.shape, series[-1]) for variable in graph.state]
    return series


def modest_sizes(graph: Graph) -> Sizes:
    """For a first run that is quick, and still long enough to be typical."""
    wish = {size: size.values[bisect_left(size.values, min(_MODEST, size.most))] for size in graph.sizes}
    return _consecutive(graph, [wish])[0]


def sizes_text(sizes: Sizes) -> str:
    return ", ".join(f"{size.name}={number}" for size, number in sizes.items())


def _filling(graph: Graph, most: Sizes, runs: int) -> Series:
    """Up to the state's own most, if a few runs reach that."""
    series = _consecutive(graph, [most] * _MOST_FILLING_RUNS)
    full = next((k for k, sizes in enumerate(series) if sizes == most), 0)
    return series[: max(full + 2, runs)]


def _consecutive(graph: Graph, wishes: Sequence[Sizes]) -> Series:
    """The state decides its own sizes. The others shrink where the next run could not start from what they leave."""
    series: Series = []
    held = _state_sizes(graph, [variable.initial.shape for variable in graph.state])
    for wish in wishes:
        if held is None:
            break
        sizes = fitted = {**wish, **held}
        for size in sizes_in([variable.end.shape for variable in graph.state]) if len(series) + 1 < len(wishes) else ():
            if size in wish and size not in held and _left_by(graph, fitted) is None:
                fitted = _shrunk(graph, fitted, size)
        series.append(sizes if _left_by(graph, fitted) is None else fitted)
        held = _left_by(graph, series[-1])
    return series


def _shrunk(graph: Graph, sizes: Sizes, size: Size) -> dict[Size, int]:
    fitting = bisect_left(size.values, True, key=lambda n: _left_by(graph, {**sizes, size: n}) is None)
    return {**sizes, size: size.values[max(fitting - 1, 0)]}


def _left_by(graph: Graph, sizes: Sizes) -> dict[Size, int] | None:
    return _state_sizes(graph, [at_sizes(variable.end.shape, sizes) for variable in graph.state])


def _state_sizes(graph: Graph, shapes: Sequence[Sequence[Extent]]) -> dict[Size, int] | None:
    """None if no run can start from a state of these shapes, or the data decides them."""
    if is_sized(shapes):
        return None
    sizes: dict[Size, int] = {}
    for size, tensor, axis, rest, factor in readings([variable.start.shape for variable in graph.state], partial=True):
        sizes[size] = fixed(shapes[tensor][axis] - at_sizes(rest, sizes)) // factor
    return sizes if all(number in size.values for size, number in sizes.items()) else None
