"""The numpy interpreter: the oracle for importers, passes and generated code."""

from collections.abc import Iterator

from nnc.errors import Error
from nnc.ir import Array, Arrays, Graph, Value, bind_inputs


class Interpreter:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def run(self, arrays: Arrays) -> list[Array]:
        """The outputs, in order, for inputs given as a list in order or as a dict by name."""
        outputs = set(self.graph.outputs)
        results = {value: array for value, array in self.trace(arrays) if value in outputs}
        return [results[value] for value in self.graph.outputs]

    def reset(self) -> None:
        """Put recurrent state back to its start. No operator keeps any, so every run is already a first run."""

    def trace(self, arrays: Arrays) -> Iterator[tuple[Value, Array]]:
        """Every computed tensor, in execution order. Only those that are still needed are kept in memory."""
        live = dict(zip(self.graph.inputs, bind_inputs(self.graph.inputs, arrays), strict=True))
        last_user = {value: node for node in self.graph.nodes for value in node.inputs}
        for node in self.graph.nodes:
            try:
                results = node.op.run([live[value] if value.data is None else value.data for value in node.inputs])
            except Error as error:
                raise Error(f"layer {node.name!r}: {error.message}", error.hint) from None
            for value, array in zip(node.outputs, results, strict=True):
                assert (array.shape, array.dtype) == (value.shape, value.dtype), f"{node} broke its own shape rule"
                live[value] = array
                yield value, array
            for value in node.inputs:
                if last_user[value] is node:
                    live.pop(value, None)
