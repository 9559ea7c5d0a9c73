"""What the recurrent layers of every format share. Sequences are [steps, batch, features]."""

from collections.abc import Callable

from nnc import ops
from nnc.importers.layers import dense
from nnc.importers.operands import require_rank
from nnc.ir import Value, constant

Activation = Callable[[Value], Value]


def input_shares(x: Value, weights: Value, bias: Value | None) -> Value:
    """The input's share of the gates, for all steps in one dense layer. The weights are [gates * units, features]."""
    require_rank(x, 3)
    require_rank(weights, 2, "input weights")
    return dense(x, 2, weights, bias)


def zeros(*shape: int) -> Value:
    return ops.broadcast_to(constant(0, "float32"), shape)


def swap_time_and_batch(x: Value) -> Value:
    return ops.transpose(x, (1, 0, *range(2, x.rank)))


def clipped(bound: float | None) -> Activation:
    """To [-bound, bound]. Formats say 0, or less, for no bound."""
    return (lambda x: ops.clip(x, -bound, bound)) if bound and bound > 0 else (lambda x: x)


def in_turn(*activations: Activation) -> ops.Formula:
    def apply(x: Value) -> Value:
        for activation in activations:
            x = activation(x)
        return x

    return ops.activation_formula(apply)


def reordered(x: Value, gates: str, wanted: str) -> Value:
    """The first axis has one equal part for each letter of `gates`; the result has those of `wanted`."""
    ops.require(x.rank > 0 and x.shape[0] % len(gates) == 0, f"{x.type} does not hold {len(gates)} gates")
    parts = dict(zip(gates, ops.split(x, 0, [x.shape[0] // len(gates)] * len(gates)), strict=True))
    return x if gates == wanted else ops.concat([parts[gate] for gate in wanted], 0)
