"""Where LiteRT's int8 LSTM departs from the float one: what it saturates, and which scales it takes for granted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nnc import ops
from nnc.errors import InvalidModel, Unsupported
from nnc.importers.layers import clipped, composed
from nnc.importers.operands import cast
from nnc.importers.source import Layer
from nnc.importers.tflite.quantization import quantization_of
from nnc.ir import FLOAT32, Value, fixed, most
from nnc.ops.quantizing import stored_form

_SUM_STEP = 2**-12  # A gate's sum has 16 bits. Without a layer norm, 12 of them are the fraction.
_SUM_BOUND = 2**15 * _SUM_STEP
_SHIFT_STEPS_PER_GAIN_STEP = 2**10
_HIDDEN = 4  # The intermediates are each gate's sum, and then the hidden state ahead of any projection.
_INTERMEDIATES_OF_8_BIT_GATES = 12


@dataclass(frozen=True)
class Steps:
    """A grid with one scale. Its numbers are from `low` to `high` times that."""

    scale: float
    low: int
    high: int

    @staticmethod
    def of(x: Value | None) -> "Steps":
        """The grid that an operand is stored on."""
        if x is None or (form := stored_form(x)) is None or not form[1].is_uniform:
            raise InvalidModel("each of its states and matrices must be quantized with one scale")
        limits, zero_point = np.iinfo(form[1].dtype), int(form[1].zero_point)
        return Steps(float(form[1].scale), limits.min - zero_point, limits.max - zero_point)

    def round(self, x: Value) -> Value:
        return self.stored_and_read_as(self, x)

    def stored_and_read_as(self, other: "Steps", x: Value) -> Value:
        steps = ops.Round(ops.clip(ops.Mul(x, 1 / self.scale), self.low, self.high))
        return ops.Mul(steps if other.low == self.low else ops.Add(steps, other.low - self.low), other.scale)


@dataclass(frozen=True, eq=False)
class IntegerLstm(Layer):
    """The layer, with the tables of its input, its result and its intermediate tensors."""

    source: Any = None
    result: Any = None
    intermediates: Sequence[Any] = ()

    def with_implied_biases(self, operands: Sequence[Value | None]) -> list[Value | None]:
        """LiteRT never reads a bias's own scale. The operands are all 23 of those after the input."""
        if len(self.intermediates) == _INTERMEDIATES_OF_8_BIT_GATES:
            raise Unsupported("its gates have 8 bits", "quantize it with 16-bit gates, as the TFLite converter does")
        result = list(operands)
        for gate, (weights, bias, gain) in enumerate(zip(operands[:4], operands[11:15], operands[19:], strict=True)):
            if bias and gain:
                result[11 + gate] = _in_steps_of(bias, Steps.of(gain).scale / _SHIFT_STEPS_PER_GAIN_STEP)
            elif bias and weights:
                result[11 + gate] = _in_steps_of(bias, _steps_of(self.source, "input").scale * Steps.of(weights).scale)
        if (projection := operands[15]) and (bias := operands[16]):
            result[16] = _in_steps_of(bias, self._intermediate(_HIDDEN).scale * Steps.of(projection).scale)
        return result

    def over(
        self, op: ops.Lstm, state: Steps, projection_clip: float, gate_inputs: Value, given: dict[str, Value | None]
    ) -> Sequence[Value]:
        """The results of `op`, which is the float layer."""
        output, projects = _steps_of(self.result, "result"), given["projection"] is not None
        hidden = self._intermediate(_HIDDEN) if self.intermediates or projects else state
        op = replace(
            op, candidate=composed(ops.Tanh), squash=composed(ops.Tanh), finish_sum=composed(clipped(_SUM_BOUND))
        )
        if projects:
            # The zero point enters the projection with the opposite sign, and the clip bounds the stored integers.
            mirrored = replace(hidden, low=-1 - hidden.high, high=-1 - hidden.low)
            bound, zero = min(int(projection_clip / output.scale), 127), state.low + 128
            kept = replace(state, low=zero - bound, high=zero + bound) if bound > 0 else state
            op = replace(op, before_projection=composed(mirrored.round), finish=composed(kept.round))
        else:
            op = replace(op, finish=composed(lambda x: hidden.stored_and_read_as(state, x)))
        batch, units = gate_inputs.shape[1], fixed(gate_inputs.shape[2]) // op.gate_count
        if given["gains"]:  # The norm undoes any factor, so this one gives every gate the same bound.
            scales = [self._intermediate("ifco".index(gate)).scale for gate in op.gates]
            factors = np.repeat(_SUM_STEP / np.array(scales, FLOAT32), units)
            gate_inputs = ops.Mul(gate_inputs, factors)
            given = _scaled(given, weights=factors[:, None], peepholes=factors)
        if given["peepholes"] and (states := given["hidden"]) and (width := fixed(states.shape[1])) != units:
            if width > units or (most(batch) > 1 and self.attributes.get("time_major", self.kind == "LSTM")):
                raise Unsupported("LiteRT mixes up the peepholes of an int8 LSTM of this shape", "use the float model")
            # It gives peepholes to only as many cells as the projection has results.
            given = _scaled(given, peepholes=np.tile(np.arange(units) < width, op.gate_count).astype(FLOAT32))
        sequence, *ends = op.over(clipped(_SUM_BOUND)(gate_inputs), **given)
        return [sequence if output == state else state.stored_and_read_as(output, sequence), *ends]

    def _intermediate(self, index: int) -> Steps:
        return _steps_of(
            self.intermediates[index] if index < len(self.intermediates) else None, f"intermediate {index}"
        )


def _steps_of(tensor: Any, what: str) -> Steps:
    """For a tensor of 8 bits. Of a wider one, only the scale counts."""
    if tensor is None or (grid := quantization_of(tensor)) is None or grid.axis is not None:
        raise InvalidModel(f"its {what} must be quantized with one scale")
    return Steps(grid.scale[0], -128 - grid.zero_point[0], 127 - grid.zero_point[0])


def _in_steps_of(bias: Value, scale: float) -> Value:
    stored = form[0] if (form := stored_form(bias)) else bias
    return bias if stored.dtype == FLOAT32 else ops.Mul(cast(stored, FLOAT32), scale)


def _scaled(given: dict[str, Value | None], **factors: Any) -> dict[str, Value | None]:
    return {name: ops.Mul(x, factors[name]) if x and name in factors else x for name, x in given.items()}
