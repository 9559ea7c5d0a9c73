"""Recurrent layers. Each is one direction of one layer, and holds only the work that depends on the step before.

The product of the input and its weights does not, so it is a dense layer ahead of the operator.
"""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from nnc.errors import Error, Unsupported
from nnc.ir import FLOAT32, INT32, Array, Extent, Op, Operand, Shape, TensorType, Value, placeholder, topological_order
from nnc.ops.checks import require
from nnc.ops.elementwise import Pointwise, Sigmoid, Tanh
from nnc.ops.fused import Formula, Literal, Step
from nnc.ops.reduction import Normalize, matrix_product

T = TypeVar("T")
Activation = Callable[[Value], Value]
Arrays = Mapping[str, Array]

NORM_EPSILON = 1e-8


def activation_formula(activation: Activation) -> Formula:
    """The elementwise operators that `activation` applies to a float32 value."""
    x = placeholder("x", ())
    registers, steps = {x: 0}, []
    for node in topological_order([activation(x)]):
        assert isinstance(node.op, Pointwise)
        steps.append(Step(node.op, tuple(registers[v] if v.data is None else Literal.of(v.data) for v in node.inputs)))
        registers[node.output] = len(steps)
    return Formula(1, tuple(steps))


_IDENTITY, _SIGMOID, _TANH = Formula(1, ()), activation_formula(Sigmoid), activation_formula(Tanh)


@dataclass(frozen=True)
class Recurrent(Op):
    """Gives the hidden state after every step [steps, batch, width], and then each state as it ends up.

    x         [steps, batch, gates * units]  the input's share of each gate, with the bias
    hidden    [batch, width]                 the state to start from
    weights   [gates * units, width]         the hidden state's share of each gate
    lengths   int32 [batch], optional        steps from a row's length on keep its states, and give zeros
    carry     [steps, batch], optional       scales the states before each step; 0 starts a new sequence
    """

    reverse: bool = False  # It starts at the last step. The results stay in the order of x.
    finish: Formula = _IDENTITY  # Of each new hidden state: clipping or rounding.
    operands: tuple[str, ...] = field(default=(), repr=False)  # The name of each input.

    def over(self, x: Value, **operands: Operand | None) -> tuple[Value, ...]:
        """The results on these operands, of which None is left out."""
        given = {"x": x} | {name: operand for name, operand in operands.items() if operand is not None}
        return replace(self, operands=tuple(given)).apply(*given.values())

    @staticmethod
    def require_type(x: TensorType) -> None:
        if x.dtype != FLOAT32:
            raise Unsupported(f"recurrent layers compute in float32, not in {x.dtype}", "export the model in float32")

    def named(self, inputs: Sequence[T]) -> dict[str, T]:
        return dict(zip(self.operands, inputs, strict=True))

    @property
    @abstractmethod
    def gate_count(self) -> int: ...

    @abstractmethod
    def _step(self, x: Array, states: Sequence[Array], given: Arrays) -> Sequence[Array]:
        """The next states, hidden first and before `finish`."""

    def _own_shapes(self, batch: Extent, units: Extent, width: Extent) -> dict[str, Shape]:
        """Of the operands that only this kind of cell has."""
        return {}

    def infer(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        given = self.named(inputs)
        x, hidden = given["x"], given["hidden"]
        self.require_type(x)
        require(x.rank == 3 and x.size != 0, f"the sequence {x} must be [steps, batch, gates], and not empty")
        steps, batch, columns = x.shape
        units = columns // self.gate_count
        width = hidden.shape[-1] if hidden.rank and "projection" in given else units
        shapes = {
            "x": (steps, batch, self.gate_count * units),
            "hidden": (batch, width),
            "weights": (columns, width),
            "lengths": (batch,),
            "carry": (steps, batch),
            **self._own_shapes(batch, units, width),
        }
        for name, operand in given.items():
            wanted = TensorType(shapes[name], INT32 if name == "lengths" else FLOAT32)
            fits = (operand.shape, operand.dtype) == (wanted.shape, wanted.dtype)
            require(fits, f"with {units} units, {self.kind}'s operand {name!r} must be {wanted}, not {operand}")
        return TensorType((steps, batch, width), FLOAT32), TensorType((batch, width), FLOAT32)

    def evaluate(self, *inputs: Array) -> tuple[Array, ...]:
        histories, states = self._scan(self.named(inputs))
        return histories[0], *states

    def _scan(self, given: Arrays) -> tuple[list[Array], list[Array]]:
        """Each state after every step, and in the end."""
        x, states = given["x"], [given[name] for name in ("hidden", "cell") if name in given]
        lengths = given.get("lengths", np.full(x.shape[1], len(x)))
        if (outside := lengths[(lengths < 0) | (lengths > len(x))]).size:
            raise Error(f"the sequence length {outside[0]} is out of range for {len(x)} steps")
        histories = [np.zeros((len(x), *state.shape), FLOAT32) for state in states]
        for step in range(len(x))[:: -1 if self.reverse else 1]:
            carried = [state * given["carry"][step, :, None] for state in states] if "carry" in given else states
            hidden, *others = self._step(x[step], carried, given)
            active = (step < lengths)[:, None]
            for number, state in enumerate((self.finish.evaluate(hidden), *others)):
                states[number] = np.where(active, state, states[number])
                histories[number][step] = np.where(active, state, 0)
        return histories, states

    def flops(self, inputs: Sequence[TensorType], result: TensorType) -> Extent:
        matrices = [operand for name, operand in self.named(inputs).items() if name in ("weights", "projection")]
        return 2 * result.shape[0] * result.shape[1] * sum(matrix.size for matrix in matrices)


@dataclass(frozen=True)
class Rnn(Recurrent):
    """hidden = activation(x + hidden @ weights.T)"""

    activation: Formula = _TANH

    @property
    def gate_count(self) -> int:
        return 1

    def _step(self, x: Array, states: Sequence[Array], given: Arrays) -> Sequence[Array]:
        return [self.activation.evaluate(x + matrix_product(states[0], given["weights"].T))]


@dataclass(frozen=True)
class Gru(Recurrent):
    """The gates are update, reset and candidate, and hidden = (1 - update) * candidate + update * hidden.

    bias   [3 * units], optional   belongs to the hidden state's share
    """

    linear_before_reset: bool = False  # The reset gate scales the candidate's product, not the state that enters it.
    gate: Formula = _SIGMOID
    candidate: Formula = _TANH

    @property
    def gate_count(self) -> int:
        return 3

    def _own_shapes(self, batch: Extent, units: Extent, width: Extent) -> dict[str, Shape]:
        return {"bias": (3 * units,)}

    def _step(self, x: Array, states: Sequence[Array], given: Arrays) -> Sequence[Array]:
        (hidden,), inputs, weights = states, np.split(x, 3, -1), np.split(given["weights"], 3)
        biases = np.split(given.get("bias", np.zeros(x.shape[-1], FLOAT32)), 3)

        def share(gate: int, state: Array) -> Array:
            return np.asarray(matrix_product(state, weights[gate].T) + biases[gate])

        update, reset = (self.gate.evaluate(inputs[gate] + share(gate, hidden)) for gate in (0, 1))
        recalled = reset * share(2, hidden) if self.linear_before_reset else share(2, reset * hidden)
        return [(1 - update) * self.candidate.evaluate(inputs[2] + recalled) + update * hidden]


@dataclass(frozen=True)
class Lstm(Recurrent):
    """cell = forget * cell + input * candidate, and hidden = output * squash(cell). The cell is the third result.

    cell              [batch, units]             the state to start from
    peepholes         [gates * units], optional  the cell's share: the new cell's for the output gate
    gains, shifts     [gates * units], optional  each gate's sum is normalised, then scaled and shifted
    projection        [width, units], optional   maps the hidden state to its width
    projection_bias   [width], optional
    """

    # The order of the input, forget, candidate and output gates. Without i or f, that gate is 1 minus the other.
    gates: str = "ifco"
    gate: Formula = _SIGMOID
    candidate: Formula = _TANH
    squash: Formula = _TANH
    finish_cell: Formula = _IDENTITY
    finish_sum: Formula = _IDENTITY  # Of each gate's sum, and again after its peephole.
    before_projection: Formula = _IDENTITY  # Of the hidden state, if there is a projection.
    every_cell: bool = False  # The third result is the cell after every step, [steps, batch, units].

    @property
    def gate_count(self) -> int:
        return len(self.gates)

    def _own_shapes(self, batch: Extent, units: Extent, width: Extent) -> dict[str, Shape]:
        by_gate = dict.fromkeys(("peepholes", "gains", "shifts"), (self.gate_count * units,))
        return {"cell": (batch, units), "projection": (width, units), "projection_bias": (width,), **by_gate}

    def infer(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        require("".join(sorted(self.gates)) in ("cfio", "cfo", "cio"), f"an LSTM has no gates {self.gates!r}")
        for operand, partner in ("gains", "shifts"), ("shifts", "gains"), ("projection_bias", "projection"):
            require(operand not in self.operands or partner in self.operands, f"it has {operand} without {partner}")
        sequence, hidden = super().infer(*inputs)
        cell = self.named(inputs)["cell"].shape
        return sequence, hidden, hidden.with_shape((sequence.shape[0], *cell) if self.every_cell else cell)

    def evaluate(self, *inputs: Array) -> tuple[Array, ...]:
        histories, (hidden, cell) = self._scan(self.named(inputs))
        return histories[0], hidden, histories[1] if self.every_cell else cell

    def _step(self, x: Array, states: Sequence[Array], given: Arrays) -> Sequence[Array]:
        hidden, cell = states
        sums, units = x + matrix_product(hidden, given["weights"].T), cell.shape[-1]

        def gate(name: str, cell: Array) -> Array:
            if name not in self.gates:
                return 1 - gate("f" if name == "i" else "i", cell)
            own = slice(self.gates.index(name) * units, (self.gates.index(name) + 1) * units)
            total = self.finish_sum.evaluate(sums[:, own])
            if "peepholes" in given and name != "c":
                total = self.finish_sum.evaluate(total + given["peepholes"][own] * cell)
            if "gains" in given:
                total = Normalize((1,), NORM_EPSILON).evaluate(total) * given["gains"][own] + given["shifts"][own]
            return (self.candidate if name == "c" else self.gate).evaluate(total)

        cell = self.finish_cell.evaluate(gate("f", cell) * cell + gate("i", cell) * gate("c", cell))
        hidden = gate("o", cell) * self.squash.evaluate(cell)
        if "projection" in given:
            hidden = self.before_projection.evaluate(hidden)
            hidden = matrix_product(hidden, given["projection"].T) + given.get("projection_bias", np.float32(0))
        return hidden, cell
