"""The numpy interpreter: the oracle for importers, passes and generated code."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from nnc.ir import (
    GENERATOR,
    Array,
    Arrays,
    Graph,
    StateFormat,
    Value,
    bind_inputs,
    checked_seed,
    evaluate_graph,
    saved_bytes,
    trace_graph,
)


class Interpreter:
    def __init__(self, graph: Graph, *, seed: int = 0) -> None:
        """Random operators draw the same numbers as in a session with this `seed`."""
        self.graph = graph
        self._generator = np.array([checked_seed(seed), 0], np.uint64)
        self.reset()

    def run(self, arrays: Arrays) -> list[Array]:
        """The outputs, in order, for inputs given as a list in order or as a dict by name."""
        roots, count = evaluate_graph(self.graph, self._arguments(arrays)), len(self.graph.outputs)
        self._state = roots[count:]
        return roots[:count]

    def trace(self, arrays: Arrays) -> Iterator[tuple[Value, Array]]:
        """Every tensor that a run computes, in execution order. At its end the state has moved on, as after `run`."""
        ends = dict(zip(self.graph.roots[len(self.graph.outputs) :], self._state, strict=True))
        for value, array in trace_graph(self.graph, self._arguments(arrays)):
            if value in ends:
                ends[value] = array
            else:
                yield value, array
        self._state = list(ends.values())

    def reset(self) -> None:
        """Put recurrent state back to its start."""
        self._state = [self._generator if x.start.name == GENERATOR else x.initial for x in self.graph.state]

    def save_state(self) -> bytes:
        """The recurrent state, for `restore_state` of any interpreter, session or library of the same model."""
        return self._state_format.save(self._state)

    def restore_state(self, saved: bytes) -> None:
        self._state = self._state_format.restore(saved_bytes(saved))

    @cached_property
    def _state_format(self) -> StateFormat:
        return StateFormat.of(self.graph)

    def _arguments(self, arrays: Arrays) -> list[Array]:
        kept = list(zip(self.graph.arguments[len(self.graph.inputs) :], self._state, strict=True))
        return [*bind_inputs(self.graph.inputs, arrays, kept), *self._state]
