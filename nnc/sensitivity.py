"""How far rounding can move each element of a graph's outputs.

An element near zero may be the difference of large terms, so its own size says little. Monte Carlo arithmetic tells:
a twin of the graph disturbs the operands of all that rounds, and an element's *reach* is the most that twins move it.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from nnc import ops
from nnc.errors import Error
from nnc.interpreter import Interpreter
from nnc.ir import (
    Array,
    Count,
    Extents,
    Graph,
    Nested,
    Node,
    Op,
    Output,
    Size,
    TensorType,
    Value,
    most,
    sizes_in,
)
from nnc.ir.size import bounded_by
from nnc.ops.control import PutRow
from nnc.ops.custom import Custom
from nnc.ops.low_bit import QuantizeGroups

# The inputs, or the outputs, of consecutive runs.
Runs = list[list[Array]]

# About a thousand roundings of float32. A sum of n terms makes about sqrt(n), and Winograd up to 35 times as many.
DISTURBANCE = 2.0**-13
FLOAT16_DISTURBANCE = 2.0**-6

_MOVES = (
    Count,
    Extents,
    Output,
    PutRow,
    ops.Broadcast,
    ops.Concat,
    ops.Gather,
    ops.Pad,
    ops.Reshape,
    ops.Slice,
    ops.Transpose,
)
_PICKS = (ops.Abs, ops.Max, ops.Min, ops.Neg, ops.Where)
_STEPS = (ops.Ceil, ops.Equal, ops.Floor, ops.FloorMod, ops.Less, ops.LessEqual, ops.Round, ops.Sign, ops.TruncMod)
# Runtimes compute these to a few roundings of 1.0, however small the result.
_NEAR_ONE = (ops.Erf, ops.Expm1, ops.Log1p, ops.Sigmoid, ops.Tanh)


def jumps(graph: Graph) -> list[Node]:
    """The nodes where the last bit of a computed float can change the result by a whole step."""
    return [node for node in graph.nodes if _is_jump(node.op) and any(x.producer for x in node.inputs if _is_float(x))]


def hides_jumps(node: Node) -> bool:
    """Whether it has jumps inside, in a body or in a formula."""
    if isinstance(node.op, Nested):
        return any(jumps(body) or any(map(hides_jumps, body.nodes)) for body in node.op.bodies)
    formulas = [each for each in vars(node.op).values() if isinstance(each, ops.Formula)]
    return any(_is_jump(step.op) for each in formulas for step in each.steps)


def cut(graph: Graph, fed: Sequence[Value], read: Sequence[Value], computed: Sequence[Value] = ()) -> Graph:
    """A copy that takes `fed` as further inputs, which their users read instead.

    Its outputs are `read`, as users see them, and then `computed`, as their producers give them.
    """
    inputs = [_input_for(value, f"fed {k}") for k, value in enumerate(fed)]
    given = {y: x if x.type == y.type else _Counted(y.type)(x) for x, y in zip(inputs, fed, strict=True)}
    copies: dict[Value, Value] = {}

    def seen(value: Value) -> Value:
        return given.get(value) or copies.get(value, value)

    for node in graph.nodes:
        if isinstance(node.op, Output):
            copies[node.output] = seen(node.inputs[0])
        else:
            copies |= {value: Value(value.type, value.name) for value in node.outputs}
            Node(node.op, tuple(map(seen, node.inputs)), tuple(copies[y] for y in node.outputs), node.name)
    shown = [*map(seen, read), *(copies[value] for value in computed)]
    state = [variable._replace(end=seen(variable.end)) for variable in graph.state]
    counts = {size: seen(number) for size, number in graph.counts.items()}
    part = Graph([*graph.inputs, *inputs], [(f"output {k}", y) for k, y in enumerate(shown)], None, state, counts)
    for output, value in zip(part.outputs, [*read, *computed], strict=True):
        output.type = value.type  # With its quantization.
    return part


def _input_for(value: Value, name: str) -> Value:
    """No input can have a length that the data decides, so there it gets a size of its own."""
    shape = (
        Size(f"{name}, axis {axis}", 0, most(n)).extent if any(size.is_count for size in sizes_in(n)) else n
        for axis, n in enumerate(value.shape)
    )
    return Value(replace(value.type, shape=tuple(shape)), name)


@dataclass(frozen=True)
class _Counted(Op):
    """Gives such an input the extents of the value that it stands for."""

    type: TensorType

    def infer(self, x: TensorType) -> TensorType:
        return self.type

    def evaluate(self, x: Array) -> Array:
        if x.shape != self.type.shape:
            raise Error(f"the data gives it the shape {list(self.type.shape)} here, and {list(x.shape)} elsewhere")
        return x


def interpret(graph: Graph, runs: Runs) -> Runs:
    return list(map(Interpreter(graph).run, runs))


class Reach:
    """For each output of the last run. Twins are run only as they are asked for.

    They come in pairs with opposite disturbances, so that one of them lifts a value that a ReLU has only just cut off.
    Unless `may_jump`, every jump keeps its undisturbed result.
    """

    def __init__(self, graph: Graph, runs: Runs, disturbance: float = DISTURBANCE, may_jump: bool = False) -> None:
        self._graph, self._runs, self._disturbance = graph, runs, disturbance
        self._held = [] if may_jump else [value for node in jumps(graph) for value in node.outputs]
        self._pairs = 0
        self._reach = [np.zeros((), np.float32)] * len(graph.outputs)

    def after(self, pairs: int) -> list[Array]:
        """After at least so many pairs of twins. Each array broadcasts to its output."""
        while self._pairs < pairs:
            for sign in 1, -1:
                self._reach = list(map(np.maximum, self._reach, self._moves(sign)))
            self._pairs += 1
        return self._reach

    def noise(self, position: int, tolerance: float) -> float:
        """What an output that is all cancellation may be off by: at a tolerance of 0.001, about 64 roundings' worth."""
        return largest(self.after(2)[position]) * tolerance / self._disturbance / 128

    @cached_property
    def undisturbed(self) -> Runs:
        """The outputs, and then what the jumps give."""
        return interpret(cut(self._graph, [], [*self._graph.outputs, *self._held]), self._runs)

    def _moves(self, sign: int) -> Iterator[Array]:
        count, noise = len(self._reach), _Noise(np.random.default_rng(self._pairs), sign * self._disturbance)
        twin = _twin(cut(self._graph, self._held, self._graph.outputs), noise)
        runs = [[*inputs, *results[count:]] for inputs, results in zip(self._runs, self.undisturbed, strict=True)]
        try:
            with bounded_by(self._graph):
                moved = interpret(twin, runs)[-1]
        except Error:  # A loop no longer ends, or an index has left its table, so nothing bounds the reach.
            yield from [np.array(np.inf, np.float32)] * count
        else:
            yield from map(gaps, moved, self.undisturbed[-1])


def gaps(got: Array, reference: Array) -> Array:
    """Infinite where only one is NaN, and at least 1 between different integers, which floats may round together."""
    if got.shape != reference.shape:  # The data decides them.
        return np.full(reference.shape, np.inf, np.float32)
    floating = reference.dtype.kind == "f"
    with np.errstate(all="ignore"):
        apart = np.abs(np.subtract(got, reference, dtype=np.result_type(reference, np.float32)))
    apart = np.where(np.isnan(apart), np.inf, apart) if floating else np.maximum(apart, 1)
    return np.where((got == reference) | (np.isnan(got) & np.isnan(reference)), 0, apart)


def largest(array: Array) -> float:
    """The largest finite magnitude."""
    return max(abs(float(end(array, where=np.isfinite(array), initial=0))) for end in (np.min, np.max))


@dataclass(frozen=True)
class _Noise:
    random: np.random.Generator
    share: float

    def added(self, array: Array, scale: Array | float) -> Array:
        """Moves each finite element by up to `share` of its `scale`."""
        noise = np.asarray(self.random.random(array.shape, np.float32))
        noise -= 0.5
        noise *= 2 * self.share
        noise *= scale
        noise[~np.isfinite(noise)] = 0
        return np.asarray(array + noise, array.dtype)


@dataclass(frozen=True)
class _Disturbed(Op):
    op: Op
    operands: Collection[int]  # The positions of those that are not constant.
    noise: _Noise = field(compare=False)

    def infer(self, *inputs: Any) -> TensorType | tuple[TensorType, ...]:
        return self.op.infer(*inputs)

    def evaluate(self, *inputs: Array) -> tuple[Array, ...]:
        arrays = [self.noise.added(x, x) if k in self.operands and self._rounds(x) else x for k, x in enumerate(inputs)]
        if isinstance(self.op, ops.Conv | ops.ConvTranspose) and not self.op.window.reads_one_pixel:
            # Winograd mixes a filter's taps, so even one that is 0 rounds like the others.
            taps = tuple(range(1, arrays[1].ndim - 1))
            arrays[1] = self.noise.added(arrays[1], np.abs(arrays[1]).mean(taps, keepdims=True))
        return tuple(self._with_own_errors(y) if _is_float(y) else y for y in self.op.run(arrays))

    def _rounds(self, x: Array) -> bool:
        """Arithmetic on a mask is exact, and attention multiplies 1 - mask by the largest float."""
        return _is_float(x) and not (isinstance(self.op, ops.Pointwise) and ((x == 0) | (x == 1)).all())

    def _with_own_errors(self, y: Array) -> Array:
        """Adds the errors that disturbed operands do not show."""
        if isinstance(self.op, ops.Recurrent | Custom):
            return self.noise.added(y, largest(y))
        if self.op in _NEAR_ONE or (isinstance(self.op, ops.Softmax) and self.op.log):
            return self.noise.added(y, 2.0**-6)
        return self.noise.added(y, y.astype(np.float32) * 16) if y.dtype == np.float16 else y


def _twin(graph: Graph, noise: _Noise) -> Graph:
    twin = graph.copy()
    for node in twin.nodes:
        node.op = _disturbed(node.op, [k for k, x in enumerate(node.inputs) if x.data is None], noise)
    return twin


def _disturbed(op: Op, operands: Collection[int], noise: _Noise) -> Any:
    if isinstance(op, Nested):
        return replace(op, bodies=tuple(_twin(body, noise) for body in op.bodies))
    if isinstance(op, ops.Fused):
        return ops.Fused(_disturbed(op.core, operands, noise), _disturbed(op.epilogue, (), noise))
    if isinstance(op, ops.Formula):
        steps = (replace(step, op=_disturbed(step.op, range(len(step.arguments)), noise)) for step in op.steps)
        return replace(op, steps=tuple(steps))
    is_exact = isinstance(op, (*_MOVES, _Counted, ops.MaxPool)) or op in _PICKS or _is_jump(op)
    return op if is_exact else _Disturbed(op, operands, noise)


def _is_jump(op: Op) -> bool:
    if isinstance(op, ops.Cast):
        return op.dtype.kind != "f"
    rounds = isinstance(op, ops.Quantize | ops.Requantize | QuantizeGroups)
    return rounds or op in _STEPS or isinstance(op, ops.ArgReduce | ops.Suppress | ops.TopK)


def _is_float(tensor: Value | Array) -> bool:
    return tensor.dtype.kind == "f"
