"""RNN, GRU and LSTM. Their parameters and states have a first axis for the directions."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from nnc import ops
from nnc.importers.layers import Activation, clipped, composed, input_projection, reordered, swap_time_and_batch, zeros
from nnc.importers.onnx.operators.common import choose, converts
from nnc.importers.operands import cast, require_integers, require_rank
from nnc.ir import INT32, Extent, Value

# Each with the defaults of the alpha and the beta that it takes.
_ACTIVATIONS: dict[str, tuple[Callable[..., Value], tuple[float, ...]]] = {
    "relu": (ops.relu, ()),
    "tanh": (ops.Tanh, ()),
    "sigmoid": (ops.Sigmoid, ()),
    "softplus": (ops.softplus, ()),
    "softsign": (ops.softsign, ()),
    "elu": (ops.elu, (1,)),
    "leakyrelu": (ops.PRelu, (0.01,)),
    "thresholdedrelu": (lambda x, alpha: ops.Where(ops.Less(alpha, x), x, 0), (1,)),
    "affine": (lambda x, alpha, beta: ops.Add(ops.Mul(x, alpha), beta), (1, 0)),
    "hardsigmoid": (ops.hard_sigmoid, (0.2, 0.5)),
    "scaledtanh": (lambda x, alpha, beta: ops.Mul(ops.Tanh(ops.Mul(x, beta)), alpha), (1, 1)),
}


@dataclass(frozen=True)
class _Direction:
    index: int
    count: int
    reverse: bool
    activations: Sequence[Activation]
    clip: Activation

    def own(self, operand: Value, what: str) -> Value:
        fits = operand.rank > 1 and operand.shape[0] == self.count
        ops.require(fits, f"its {what} {operand.type} must start with an axis of {self.count} direction(s)")
        return ops.squeeze(ops.slice_axes(operand, {0: slice(self.index, self.index + 1)}), [0])

    def biases(self, bias: Value | None, columns: Extent) -> list[Value]:
        """The input's, and the hidden state's."""
        return [zeros(columns)] * 2 if bias is None else ops.split(self.own(bias, "bias"), 0, [columns] * 2)

    def gate(self, number: int) -> ops.Formula:
        return composed(self.clip, self.activations[number])


# Takes a direction, x, its weights for x and for the hidden state, and the operator's other operands.
_Cell = Callable[..., Sequence[Value]]


def _layer(
    cell: _Cell,
    default_activations: Sequence[str],
    x: Value,
    w: Value,
    r: Value,
    lengths: Value | None,
    states: dict[str, Value | None],
    *,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
    clip: float | None = None,
    activations: Sequence[bytes] | None = None,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    output_sequence: int = 0,  # Only says whether the first output may be left out.
) -> list[Value]:
    reverses = choose("direction", direction, {"forward": [False], "reverse": [True], "bidirectional": [False, True]})
    arrange = swap_time_and_batch if layout else lambda tensor: tensor
    for operand, what in (x, "input"), (r, "recurrence weights"), *((s, "state") for s in states.values() if s):
        require_rank(operand, 3, what)
    ops.Recurrent.require_type(x.type)
    x, units, each = arrange(x), r.shape[2], len(default_activations)
    ops.require(hidden_size in (None, units), f"its recurrence weights {r.type} do not have {hidden_size} units")
    ops.require(clip is None or clip > 0, f"its clip {clip} must be positive")
    names = [name.decode(errors="replace") for name in activations or ()] or [*default_activations] * len(reverses)
    # The RNN's own default names two activations, whatever its directions.
    ops.require(len(names) in (each * len(reverses), 2 * each), f"it needs {each} activation(s) for each direction")
    functions = list(_activations(names, activation_alpha, activation_beta))
    if lengths:
        require_integers(lengths, "sequence lengths")
        lengths = cast(lengths, INT32)

    results = []
    for index, reverse in enumerate(reverses):
        way = _Direction(index, len(reverses), reverse, functions[index * each :], clipped(clip))
        start = {k: way.own(arrange(s), "state") if s else zeros(x.shape[1], units) for k, s in states.items()}
        results.append(cell(way, x, way.own(w, "weights"), way.own(r, "recurrence weights"), lengths=lengths, **start))

    sequences, *ends = zip(*results, strict=True)
    # Side by side is how the next layer usually wants the directions, so its transpose cancels this one.
    joined = ops.reshape(ops.concat(sequences, 2), (*x.shape[:2], len(reverses), units))
    last = [ops.concat([ops.unsqueeze(state, [0]) for state in end], 0) for end in ends]
    if lengths:  # The specification is silent; ONNX Runtime gives zeros for an empty sequence.
        last = [ops.Where(ops.Less(0, ops.reshape(lengths, (-1, 1))), state, 0) for state in last]
    return [swap_time_and_batch(joined) if layout else ops.transpose(joined, (0, 2, 1, 3)), *map(arrange, last)]


def _activations(names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]) -> Iterator[Activation]:
    """Each takes the next alpha and beta only if it has any."""
    supplies = iter(alphas), iter(betas)
    for name in names:
        function, defaults = choose("activation", name.lower(), _ACTIVATIONS)
        numbers = [next(supply, default) for supply, default in zip(supplies, defaults, strict=False)]
        yield partial(lambda function, numbers, x: function(x, *numbers), function, numbers)


@converts("RNN")
def rnn(
    x: Value,
    w: Value,
    r: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    hidden: Value | None = None,
    **attributes: Any,
) -> list[Value]:
    def cell(way: _Direction, x: Value, w: Value, r: Value, **operands: Value | None) -> Sequence[Value]:
        shares = input_projection(x, w, ops.Add(*way.biases(bias, w.shape[0])))
        return ops.Rnn(way.reverse, activation=way.gate(0)).over(shares, weights=r, **operands)

    return _layer(cell, ["Tanh"], x, w, r, lengths, {"hidden": hidden}, **attributes)


@converts("GRU")
def gru(
    x: Value,
    w: Value,
    r: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    hidden: Value | None = None,
    *,
    linear_before_reset: int = 0,
    **attributes: Any,
) -> list[Value]:
    def cell(way: _Direction, x: Value, w: Value, r: Value, **operands: Value | None) -> Sequence[Value]:
        input_bias, hidden_bias = way.biases(bias, w.shape[0])
        op = ops.Gru(
            way.reverse, linear_before_reset=bool(linear_before_reset), gate=way.gate(0), candidate=way.gate(1)
        )
        return op.over(input_projection(x, w, input_bias), weights=r, bias=hidden_bias, **operands)

    return _layer(cell, ["Sigmoid", "Tanh"], x, w, r, lengths, {"hidden": hidden}, **attributes)


@converts("LSTM")
def lstm(
    x: Value,
    w: Value,
    r: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    hidden: Value | None = None,
    memory: Value | None = None,
    peepholes: Value | None = None,
    *,
    input_forget: int = 0,
    **attributes: Any,
) -> list[Value]:
    gates = "ioc" if input_forget else "iofc"
    used = partial(reordered, gates="iofc", wanted=gates)

    def cell(way: _Direction, x: Value, w: Value, r: Value, **operands: Value | None) -> Sequence[Value]:
        shares = input_projection(x, used(w), used(ops.Add(*way.biases(bias, w.shape[0]))))
        if peepholes:
            operands["peepholes"] = used(ops.concat([way.own(peepholes, "peepholes"), zeros(r.shape[1])], 0))
        squash = composed(way.activations[2])
        op = ops.Lstm(way.reverse, gates=gates, gate=way.gate(0), candidate=way.gate(1), squash=squash)
        return op.over(shares, weights=used(r), **operands)

    return _layer(cell, ["Sigmoid", "Tanh", "Tanh"], x, w, r, lengths, {"hidden": hidden, "cell": memory}, **attributes)
