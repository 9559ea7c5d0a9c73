"""RNN, LSTM and SVDF. After its own results, each gives the new value of every state among its inputs.

A quantized layer computes in floats, and rounds its states at every step as their tensors say.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from nnc import ops
from nnc.errors import InvalidModel, Unsupported
from nnc.importers.layers import Activation, clipped, composed, dense, input_projection, swap_time_and_batch, zeros
from nnc.importers.operands import require_rank
from nnc.importers.source import Converter, Layer
from nnc.importers.tflite.operators.integer_lstm import IntegerLstm, Steps
from nnc.importers.tflite.schema import activate, circle
from nnc.ir import FLOAT32, Dim, Extent, Undecided, Value, fixed, is_sized
from nnc.ops.quantizing import stored_form

_TANH: int = circle.ActivationFunctionType.ActivationFunctionType.TANH
_FULL_KERNEL: int = circle.LSTMKernelType.LSTMKernelType.FULL

_Optional = Sequence[Value | None]
# Runs one direction on a sequence. Gives its results at every step, and then its states.
_Direction = Callable[[Value], Sequence[Value]]


def _activation(code: int) -> Activation:
    """Unlike the other kernels, LiteRT's recurrent ones have tanh."""
    return ops.Tanh if code == _TANH else partial(activate, fused_activation_function=code)


def _rounding(state: Value) -> Activation:
    """To the nearest number that the state's tensor can hold."""
    return Steps.of(state).round if stored_form(state) else lambda x: x


def _required(operand: Value | None, what: str) -> Value:
    if operand is None:
        raise InvalidModel(f"its {what} is missing")
    return operand


def _padded(operands: _Optional, count: int) -> tuple[Value | None, ...]:
    ops.require(len(operands) <= count, f"it has more than {count + 1} inputs")
    return (*operands, *[None] * (count - len(operands)))


def _batch(batch: Extent, state: Value) -> Extent:
    if isinstance(batch, Dim) and not is_sized(state.shape):
        raise Undecided.of(f"its state is {state.type}, so its batch size", batch)
    return batch


def _gate_inputs(x: Value, weights: Value, bias: Value | None, aux: Value | None, aux_weights: Value | None) -> Value:
    gate_inputs = input_projection(x, weights, bias)
    if aux_weights is None:
        return gate_inputs
    return ops.Add(gate_inputs, input_projection(_required(aux, "auxiliary input"), aux_weights, None))


def _run_rnn(
    x: Value,
    operands: _Optional,
    activation: int,
    reverse: bool = False,
    aux: Value | None = None,
    aux_weights: Value | None = None,
) -> Sequence[Value]:
    weights, recurrent, bias, state = map(_required, _padded(operands, 4), ("matrix", "recurrence", "bias", "state"))
    _batch(x.shape[1], state)
    op = ops.Rnn(reverse, composed(_rounding(state)), activation=composed(_activation(activation)))
    return op.over(_gate_inputs(x, weights, bias, aux, aux_weights), hidden=state, weights=recurrent)


@dataclass(frozen=True)
class _Lstm:
    activation: int
    cell_clip: float
    projection_clip: float
    layer: Layer | None = None

    def run(
        self,
        x: Value,
        operands: _Optional,
        reverse: bool = False,
        aux: Value | None = None,
        aux_weights: _Optional = (None,) * 4,
    ) -> Sequence[Value]:
        """The operands are those of LSTM after its input. Without input weights, the input gate is coupled."""
        operands, integer = _padded(operands, 23), self.layer if isinstance(self.layer, IntegerLstm) else None
        if integer:
            operands = integer.with_implied_biases(operands)
        weights, recurrent, peepholes, biases = operands[:4], operands[4:8], operands[8:11], operands[11:15]
        (projection, projection_bias, *states), gains = operands[15:19], operands[19:]
        hidden, cell = map(_required, states, ("hidden state", "cell state"))
        gates = "fco" if weights[0] is None else "ifco"

        def joined(parts: _Optional, what: str) -> Value:
            return ops.concat([_required(part, what) for part in parts[-len(gates) :]], 0)

        def optional(parts: _Optional, what: str) -> Value | None:
            return parts[-1] and joined(parts, what)

        bias, gain = joined(biases, "bias of a gate"), optional(gains, "layer norm of a gate")
        batch, units = _batch(x.shape[1], hidden), fixed(bias.shape[0]) // len(gates)
        activation = composed(_activation(self.activation))
        op = ops.Lstm(
            reverse,
            composed(clipped(self.projection_clip if projection else 0), _rounding(hidden)),
            gates=gates,
            candidate=activation,
            squash=activation,
            finish_cell=composed(clipped(self.cell_clip), _rounding(cell)),
        )
        own_weights, others = joined(weights, "matrix of a gate"), optional(aux_weights, "auxiliary matrix of a gate")
        gate_inputs = _gate_inputs(x, own_weights, None if gain else bias, aux, others)
        given = {
            "hidden": ops.reshape(hidden, (batch, -1)),
            "cell": ops.reshape(cell, (batch, -1)),
            "weights": joined([part and _as_matrix(part) for part in recurrent], "recurrence of a gate"),
            "peepholes": optional([*peepholes[:2], zeros(units), peepholes[2]], "peephole of a gate"),
            "gains": gain,
            "shifts": gain and bias,
            "projection": projection,
            "projection_bias": projection_bias,
        }
        if integer:
            sequence, *ends = integer.over(op, Steps.of(hidden), self.projection_clip, gate_inputs, given)
        else:
            sequence, *ends = op.over(gate_inputs, **given)
        return sequence, *(ops.reshape(end, state.shape) for end, state in zip(ends, (hidden, cell), strict=True))


def _as_matrix(weights: Value) -> Value:
    """Where units do not see one another, the file holds only the diagonal."""
    return ops.Mul(np.eye(fixed(weights.size), dtype=FLOAT32), weights) if weights.rank == 1 else weights


def _one_step(x: Value, direction: _Direction) -> list[Value]:
    require_rank(x, 2)
    sequence, *states = direction(ops.unsqueeze(x, [0]))
    return [ops.squeeze(sequence, [0]), *states]


def _time_major(x: Value, time_major: bool) -> Value:
    """From the file's layout to [steps, batch, features], or back."""
    require_rank(x, 3)
    return x if time_major else swap_time_and_batch(x)


def _all_steps(x: Value, time_major: bool, direction: _Direction) -> list[Value]:
    sequence, *states = direction(_time_major(x, time_major))
    return [_time_major(sequence, time_major), *states]


def _join_directions(forward: Sequence[Value], backward: Sequence[Value], merge_outputs: bool) -> list[Value]:
    sequences = [forward[0], backward[0]]
    return [*([ops.concat(sequences, 2)] if merge_outputs else sequences), *forward[1:], *backward[1:]]


def _rnn(x: Value, *operands: Value, fused_activation_function: int = 0) -> list[Value]:
    return _one_step(x, lambda steps: _run_rnn(steps, operands, fused_activation_function))


def _sequence_rnn(
    x: Value, *operands: Value, time_major: bool = False, fused_activation_function: int = 0
) -> list[Value]:
    return _all_steps(x, time_major, lambda steps: _run_rnn(steps, operands, fused_activation_function))


def _bidirectional_rnn(
    x: Value,
    *operands: Value | None,
    time_major: bool = False,
    fused_activation_function: int = 0,
    merge_outputs: bool = False,
) -> list[Value]:
    """An auxiliary input without weights is the backward direction's input. LiteRT heeds that only if time is first."""
    *own, aux, forward_aux, backward_aux = _padded(operands, 11)
    run = partial(_run_rnn, activation=fused_activation_function, aux=aux and _time_major(aux, time_major))
    forward = partial(run, operands=own[:4], aux_weights=forward_aux)
    backward = partial(run, operands=own[4:], aux_weights=backward_aux, reverse=True)
    backward_x = aux if aux and time_major and not forward_aux else x
    return _join_directions(
        _all_steps(x, time_major, forward), _all_steps(backward_x, time_major, backward), merge_outputs
    )


def _lstm(
    x: Value,
    *operands: Value | None,
    layer: Layer,
    fused_activation_function: int = 0,
    cell_clip: float = 0,
    proj_clip: float = 0,
    kernel_type: int = _FULL_KERNEL,
) -> list[Value]:
    if kernel_type == _FULL_KERNEL:
        lstm = _Lstm(fused_activation_function, cell_clip, proj_clip, layer)
        return _one_step(x, partial(lstm.run, operands=operands))
    if (fused_activation_function, cell_clip, proj_clip) != (_TANH, 0, 0):
        raise Unsupported("the basic kernel has only tanh, and no clipping")
    return _basic_lstm(x, *map(_required, _padded(operands, 4), ("hidden state", "matrix", "bias", "cell state")))


def _basic_lstm(x: Value, hidden: Value, weights: Value, bias: Value, cell: Value) -> list[Value]:
    """Its third and fourth results are its workspace."""
    both = ops.concat([x, hidden], -1)
    sums = dense(both, both.rank - 1, weights, bias)
    admitted, proposed, kept, shown = ops.split(sums, -1, [cell.shape[-1]] * 4)
    cell = ops.Add(ops.Mul(ops.Sigmoid(admitted), ops.Tanh(proposed)), ops.Mul(ops.Sigmoid(kept), cell))
    hidden = ops.Mul(ops.Sigmoid(shown), ops.Tanh(cell))
    return [hidden, cell, both, sums, hidden, cell]


def _sequence_lstm(
    x: Value,
    *operands: Value | None,
    layer: Layer,
    fused_activation_function: int = 0,
    cell_clip: float = 0,
    proj_clip: float = 0,
    time_major: bool = False,
    diagonal_recurrent_tensors: bool = False,  # The tensors' ranks say so too.
) -> list[Value]:
    lstm = _Lstm(fused_activation_function, cell_clip, proj_clip, layer)
    return _all_steps(x, time_major, partial(lstm.run, operands=operands))


def _bidirectional_lstm(
    x: Value,
    *operands: Value | None,
    fused_activation_function: int = 0,
    cell_clip: float = 0,
    proj_clip: float = 0,
    merge_outputs: bool = False,
    time_major: bool = True,
) -> list[Value]:
    """Its inputs are each direction's parameters, each one's states, the auxiliary input and each one's weights."""
    operands = _padded(operands, 47)
    lstm, aux = _Lstm(fused_activation_function, cell_clip, proj_clip), operands[38]
    run = partial(lstm.run, aux=aux and _time_major(aux, time_major))
    forward = partial(run, operands=[*operands[:17], *operands[34:36]], aux_weights=operands[39:43])
    backward = partial(run, operands=[*operands[17:34], *operands[36:38]], aux_weights=operands[43:], reverse=True)
    backward_x = aux if aux and not any(operands[39:]) else x
    return _join_directions(
        _all_steps(x, time_major, forward), _all_steps(backward_x, time_major, backward), merge_outputs
    )


def _svdf(x: Value, *operands: Value | None, rank: int = 0, fused_activation_function: int = 0) -> list[Value]:
    """Each filter remembers its latest responses, the newest last. `rank` filters make one unit."""
    features, times, bias, state = _padded(operands, 4)
    features, times, state = map(_required, (features, times, state), ("feature matrix", "time matrix", "state"))
    require_rank(x, 2)
    require_rank(times, 2, "time weights")
    batch, (filters, memory) = _batch(x.shape[0], state), times.shape
    ops.require(rank > 0 and filters % rank == 0, f"its rank {rank} does not divide its {filters} filters")
    older = ops.slice_axes(ops.reshape(state, (batch, filters, memory)), {2: slice(1, None)})
    history = ops.concat([older, ops.unsqueeze(_rounding(state)(dense(x, 1, features, None)), [2])], 2)
    terms = ops.reshape(ops.Mul(history, times), (batch, filters // rank, rank * memory))
    y = ops.squeeze(ops.Reduce("sum", (2,))(terms), [2])
    y = ops.Add(y, bias) if bias else y
    if stored_form(state) is None:  # LiteRT's integer kernel leaves the activation to the range of its result.
        y = _activation(fused_activation_function)(y)
    return [y, ops.reshape(history, state.shape)]


CONVERTERS: dict[str, Converter] = {
    "BIDIRECTIONAL_SEQUENCE_LSTM": _bidirectional_lstm,
    "BIDIRECTIONAL_SEQUENCE_RNN": _bidirectional_rnn,
    "LSTM": _lstm,
    "RNN": _rnn,
    "SVDF": _svdf,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": _sequence_lstm,
    "UNIDIRECTIONAL_SEQUENCE_RNN": _sequence_rnn,
}
