"""Growing an ONNX model a node at a time, knowing each tensor's value and how far a right answer may be from it.

ONNX Runtime computes each node as it is added. It also computes a few *twins* of each float tensor, in which every node
that rounds has its operands and its result disturbed by a little more than rounding can. The twins' spread is thus the
rounding error as this very graph amplifies it. A node that makes it large is left out, and so is one that may jump.
"""

from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np
import onnx
from hypothesis import strategies as st
from onnx import helper, numpy_helper

from tests.support.onnx_models import onnx_runtime_session

OPSETS = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
TWINS = 4
SAFETY = 4  # The tolerance, in spreads of the twins.
LOOSEST = 2e-4  # No tolerance is a larger share of its tensor's largest value.
MOST_ELEMENTS = 30_000
MOST_MAGNITUDE = 2**22


class Unfit(Exception):
    """The layer does not suit its operand, or its result could not be compared soundly."""


def require(condition):
    if not condition:
        raise Unfit


@dataclass(eq=False)
class Tensor:
    name: str
    value: np.ndarray
    twins: list = field(default_factory=list)  # None of them, if every right implementation gives the same bits.
    node: onnx.NodeProto | None = None
    operands: tuple = ()
    is_constant: bool = False
    grid: tuple | None = None  # The scale and the zero point of a quantized tensor.

    def __post_init__(self):
        self.shape, self.rank, self.size, self.dtype = (
            getattr(self.value, a) for a in ("shape", "ndim", "size", "dtype")
        )

    @cached_property
    def largest(self):
        return float(np.abs(self.value.astype(np.float64)).max(initial=0))

    @cached_property
    def tolerance(self):
        return SAFETY * float(np.abs(np.array(self.twins) - self.value).max(initial=0)) if self.twins else 0

    @property
    def info(self):
        return helper.make_tensor_value_info(self.name, helper.np_dtype_to_tensor_dtype(self.dtype), self.shape)


def ancestry(results, cuts=()):
    """The tensors that `results` depend on, operands first, going no further back than `cuts`."""
    found = {}

    def visit(tensor):
        if tensor not in found:
            for operand in () if tensor in cuts else tensor.operands:
                visit(operand)
            found[tensor] = None

    for result in results:
        visit(result)
    return list(found)


def nodes_of(tensors):
    return list({id(tensor.node): tensor.node for tensor in tensors if tensor.node}.values())


def make_model(nodes, leaves, outputs):
    inputs = [x.info for x in leaves if not x.is_constant]
    stored = [numpy_helper.from_array(x.value, x.name) for x in leaves if x.is_constant]
    graph = helper.make_graph(nodes, "random", inputs, outputs, stored)
    return helper.make_model(graph, ir_version=10, opset_imports=OPSETS)


@cache
def _below(count):
    # Hypothesis mixes larger integers with the constants of whatever code is imported, so they depend on test order.
    assert count <= 100
    return st.integers(0, count - 1)


class Builder:
    """Hypothesis chooses the structure, and the seed of the numbers."""

    def __init__(self, draw, rounds_weights=False):
        self._draw, self._count = draw, 0
        self.rounds_weights = rounds_weights  # The compiler will then move inexact values by more than their tolerance.
        self.is_quantized = False
        self.results = []  # Of whole layers, for later ones to share.
        self.rng = np.random.default_rng(self.between(0, 99))

    def between(self, low, high):
        return low + self._draw(_below(high - low + 1))

    def pick(self, *choices):
        require(choices)
        return choices[self.between(0, len(choices) - 1)]

    def one_in(self, count):
        return self.between(1, count) == count

    def divisor(self, number):
        return self.pick(*[n for n in range(1, min(number, 64) + 1) if number % n == 0])

    def axis(self, x):
        require(x.rank)
        return self.between(0, x.rank - 1) - self.pick(0, x.rank)

    def shuffled(self, items):
        items = list(items)
        return [items.pop(self.between(0, len(items) - 1)) for _ in range(len(items))]

    def array(self, shape, dtype=np.float32):
        dtype = np.dtype(dtype)
        if dtype.kind == "f":
            return np.asarray(self.rng.normal(size=shape), dtype)
        limits = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        reach = 9 if dtype.itemsize > 2 else 2**16  # Narrow types are meant to wrap.
        return np.asarray(self.rng.integers(max(limits[0], -reach), min(limits[1], reach) + 1, shape), dtype)

    def input(self, array):
        return Tensor(self._name("input"), np.asarray(array))

    def constant(self, array):
        array = np.array(array, np.int64) if isinstance(array, list) else np.asarray(array)
        return Tensor(self._name("constant"), array, is_constant=True)

    def partner(self, x, dtype=None):
        """A tensor that broadcasts with x: an earlier one, a new input or a constant."""
        dtype = dtype or x.dtype
        earlier = [y for y in self.results if y.dtype == dtype and _broadcasts(x.shape, y.shape) and y is not x]
        if earlier and not self.one_in(3):
            return self.pick(*earlier[::-1])
        return self.pick(self.constant, self.constant, self.input)(self.array(self.broadcast_shape(x), dtype))

    def broadcast_shape(self, x):
        if x.rank > 1 and not self.one_in(3):
            return self.pick((x.shape[1], *[1] * (x.rank - 2)), x.shape[-1:], (), x.shape)
        return [self.pick(n, 1) if n > 1 else self.pick(1, 1, 3) for n in x.shape[self.between(0, x.rank) :]]

    def apply(self, operator, *operands, outputs=1, rounding=0, floor=0, jumps=False, captures=(), **attributes):
        """The result of a new node, or a list of several. Arrays and lists are constants, and None is omitted.

        `rounding` is its own error, in last places of its largest result or of `floor`. A node that `jumps` is a step
        function of one operand, or of the difference of two.
        """
        operands = [x if x is None or isinstance(x, Tensor) else self.constant(x) for x in operands]
        names = [self._name(operator.lower()) for _ in range(outputs)]
        node = helper.make_node(operator, [x.name if x else "" for x in operands], names, names[0], **attributes)
        read = tuple(dict.fromkeys(filter(None, (*operands, *captures))))
        run = _runner(node, read)
        fed = [x for x in read if not x.is_constant]
        values, is_inexact = run({x: x.value for x in fed}), any(x.tolerance for x in fed)
        require(all(value.size <= MOST_ELEMENTS and value.ndim <= 6 for value in values))
        require(all(np.abs(value.astype(np.float64)).max(initial=0) <= MOST_MAGNITUDE for value in values))
        twins = []
        if jumps and is_inexact:
            require(not self.rounds_weights)
            for sign in 1, -1:
                moved = {x: x.value + sign * (-1) ** k * x.tolerance if x.twins else x.value for k, x in enumerate(fed)}
                require(len(set(operands)) == len(operands) and all(map(np.array_equal, run(moved), values)))
        elif rounding or is_inexact:
            twins = [self._twin(run, fed, k, rounding, floor) for k in range(TWINS)]
        results = [
            Tensor(name, value, [twin[k] for twin in twins if value.dtype.kind == "f"], node, read)
            for k, (name, value) in enumerate(zip(names, values, strict=True))
        ]
        require(all(y.tolerance <= LOOSEST * y.largest for y in results))
        return results if outputs > 1 else results[0]

    def _twin(self, run, fed, number, rounding, floor):
        def disturbed(array, size):
            if array.dtype.kind != "f" or not rounding:
                return array
            noise = self.rng.random(array.shape, np.float32) - np.float32(0.5)
            return array + (noise + np.copysign(np.float32(0.5), noise)) * (np.finfo(array.dtype).eps * size)

        arrays = {x: x.twins[number] if x.twins else x.value for x in fed}
        results = run({x: disturbed(a, 2 * a) for x, a in arrays.items()})
        return [disturbed(y, rounding * max(float(np.abs(y).max(initial=0)), floor)) for y in results]

    def _name(self, stem):
        self._count += 1
        return f"{stem}{self._count}"


def _runner(node, operands):
    """ONNX Runtime is the judge of what is valid."""
    model = make_model([node], operands, [onnx.ValueInfoProto(name=name) for name in node.output])

    def accepted(function, *arguments):
        try:
            return function(*arguments)
        except Exception as error:
            if "[ONNXRuntimeError]" not in str(error):
                raise
            raise Unfit(str(error)) from None

    session = accepted(onnx_runtime_session, model)
    return lambda feed: accepted(session.run, None, {x.name: np.asarray(array, x.dtype) for x, array in feed.items()})


def _broadcasts(first, second):
    return all(m == n or 1 in (m, n) for m, n in zip(first[::-1], second[::-1], strict=False))
