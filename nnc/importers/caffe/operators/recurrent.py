"""LSTM and RNN. Their inputs are x [steps, streams, ...], the flags that say where a stream goes on, an optional
input that is the same at every step, and with `expose_hidden` the states. Otherwise a layer keeps its states itself.
"""

from collections.abc import Sequence
from math import prod

import numpy as np

from nnc import ops
from nnc.importers.caffe.caffemodel import Blobs
from nnc.importers.layers import dense
from nnc.importers.source import Converter
from nnc.ir import FLOAT32, Shape, Value, Variable, fixed, placeholder


class Memory:
    """One layer's states, which it enters in `variables`."""

    def __init__(self, layer_name: str, variables: list[Variable]) -> None:
        self._layer_name, self._variables = layer_name, variables

    def start(self, state: str, shape: Shape) -> Value:
        return placeholder(f"{self._layer_name}/{state}", shape)

    def keep(self, start: Value, end: Value) -> None:
        self._variables.append(Variable(start, end, np.zeros(tuple(map(fixed, start.shape)), FLOAT32)))


def _recurrent(op: ops.Recurrent, states: Sequence[str]) -> Converter:
    def convert(
        x: Value,
        goes_on: Value,
        *others: Value,
        blobs: Blobs,
        memory: Memory,
        num_output: int,
        expose_hidden: bool = False,
        debug_info: bool = False,
    ) -> list[Value]:
        ops.require(x.rank >= 2, f"its input {x.type} must be [steps, streams, ...]")
        static_count, shape = len(others) - len(states) * expose_hidden, (x.shape[1], num_output)
        ops.require(static_count in (0, 1), f"it cannot have {2 + len(others)} inputs")
        statics, exposed = others[:static_count], others[static_count:]
        starts = [ops.reshape(state, shape) for state in exposed] or [memory.start(name, shape) for name in states]

        columns, has_output_layer = op.gate_count * num_output, isinstance(op, ops.Rnn)
        weights, bias, *rest = blobs.shaped(
            (columns, prod(x.shape[2:])),
            (columns,),
            *((columns, prod(static.shape[1:])) for static in statics),
            (columns, num_output),
            *[(num_output, num_output), (num_output,)] * has_output_layer,
        )
        shares = dense(x, 2, weights, bias)
        for static in statics:
            shares = ops.Add(shares, dense(static, 1, rest.pop(0), None))
        y, *ends = op.over(shares, weights=rest[0], carry=goes_on, **dict(zip(states, starts, strict=True)))
        y = ops.Tanh(dense(y, 2, *rest[1:])) if has_output_layer else y
        if expose_hidden:
            return [y, *(ops.unsqueeze(end, [0]) for end in ends)]
        for start, end in zip(starts, ends, strict=True):
            memory.keep(start, end)
        return [y]

    return convert


CONVERTERS: dict[str, Converter] = {
    "LSTM": _recurrent(ops.Lstm(gates="ifoc"), ("hidden", "cell")),
    "RNN": _recurrent(ops.Rnn(), ("hidden",)),
}
