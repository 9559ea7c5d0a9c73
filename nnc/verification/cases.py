"""The inputs that a verification runs on, with the interpreter's outputs."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from nnc.errors import Error
from nnc.ir import Array, Arrays, Graph, Sizes, bind_inputs
from nnc.samples import safe_inputs, varied_inputs
from nnc.sensitivity import Runs, interpret
from nnc.size_series import Series, series_of, series_to_check, sizes_text


class Case(NamedTuple):
    runs: Runs  # The inputs of consecutive runs of a new instance.
    expected: list[Array]  # Of the last run, as are the sizes.
    sizes: Sizes


def given_case(graph: Graph, arrays: Arrays) -> Case:
    inputs = bind_inputs(graph.inputs, arrays, [(variable.start, variable.initial) for variable in graph.state])
    series = series_of(graph, inputs)
    runs = [inputs] * len(series)
    return Case(runs, interpret(graph, runs)[-1], series[-1])


def drawn_cases(graph: Graph, seed: int) -> tuple[list[Case], list[str]]:
    """With a note for each that is left out, because drawn data is free to exceed the bounds that the user gave."""
    cases, notes, errors = [], [], []
    for series in series_to_check(graph, seed):
        try:
            cases.append(_drawn(graph, series, seed))
        except Error as error:
            errors.append(Error(f"at {sizes_text(series[-1])}: {error.message}", error.hint) if graph.sizes else error)
            if not any(f"the size {size.name!r} leave" in error.message for size in graph.counts):
                raise errors[-1] from None
            notes.append(f"nothing was checked {errors[-1].message}")
    if not cases:
        raise Error(errors[0].message, "give inputs that the model is meant for, with --input")
    return cases, notes


def without_finite_values(graph: Graph, outputs: list[Array]) -> tuple[str, ...]:
    """NaN agrees with NaN whatever the code computes. A constant output has nothing to compute."""
    rows = zip(graph.results, outputs, strict=True)
    return tuple(name for (name, value), y in rows if value.data is None and y.size and not np.isfinite(y).any())


def _drawn(graph: Graph, series: Series, seed: int) -> Case:
    """Inputs that lie outside the model's domain are redrawn."""
    with suppress(Error):
        runs = [varied_inputs(graph, seed, sizes) for sizes in series]
        outputs = interpret(graph, runs)[-1]
        if not any(np.isnan(output).any() for output in outputs) and not without_finite_values(graph, outputs):
            return Case(runs, outputs, series[-1])
    runs = [safe_inputs(graph.inputs, seed, sizes) for sizes in series]
    return Case(runs, interpret(graph, runs)[-1], series[-1])
