"""Growing an ONNX model a node at a time, knowing each tensor's value and how far a right answer may be from it.

ONNX Runtime computes each node as it is added. It also computes a few *probes*, in which each element of the operands
is moved by as much as it may be wrong. An element's tolerance is the furthest that a probe moves it, plus the node's
own rounding there. A node that makes the tolerances large is left out, and so is one that may jump.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
import onnx
from hypothesis import strategies as st
from onnx import helper, numpy_helper

from tests.random_graphs.data import KINDS, ORDINARY, WHOLE
from tests.support.onnx_models import onnx_runtime_session

OPSETS = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
RANDOM_PROBES = 4
SAFETY = 4  # The tolerance, in estimates of the rounding error.
LOOSEST = 2e-4  # No tolerance is a larger share of its tensor's largest value.
MOST_ELEMENTS = 30_000
MOST_INTEGER = 2**22
MOST_FLOAT = 1e15  # Its square is far from overflowing.
_MOST_WHOLE = 2**20  # Sums of whole numbers up to here are exact, in any order.

_KEEP_WHOLE = {"Add", "Sub", "Mul", "Sum", "Conv", "ConvTranspose", "MatMul", "Gemm", "ReduceSum", "ReduceL1", "CumSum"}
# The standard leaves these open, and runtimes differ.
_NEED_FINITE = {"QuantizeLinear", "ReduceLogSumExp", "LRN", "LSTM", "GRU", "RNN"}
_UNDEFINED_ON_NAN = {*_NEED_FINITE, "ArgMax", "ArgMin", "TopK", "Sign"}
_UNDEFINED_ON_INFINITY = {*_NEED_FINITE, "Gelu", "HardSwish", "Mish", "Softsign", "Sin", "Cos"}
# ONNX Runtime may drop a NaN that these meet. Each is given with the sign of what wins.
_EXTREMES = {"MaxPool": 1, "GlobalMaxPool": 1, "ReduceMax": 1, "ReduceMin": -1}


class Unfit(Exception):
    """The layer does not suit its operand, or its result could not be compared soundly."""


def require(condition):
    if not condition:
        raise Unfit


@dataclass(eq=False)
class Tensor:
    name: str
    value: np.ndarray
    tolerance: np.ndarray | None = None  # Of each element. None if every right implementation gives the same bits.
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
        return float(magnitudes(self.value).max(initial=0))

    @cached_property
    def is_finite(self):
        return bool(np.isfinite(self.value).all())

    @property
    def is_exact(self):
        return self.tolerance is None

    @property
    def is_whole(self):
        return self.is_exact and self.largest <= _MOST_WHOLE and np.array_equal(np.rint(self.value), self.value)

    @property
    def loosest(self):
        return 0 if self.is_exact else float(self.tolerance.max(initial=0))

    @property
    def info(self):
        return helper.make_tensor_value_info(self.name, helper.np_dtype_to_tensor_dtype(self.dtype), self.shape)


def magnitudes(array):
    """Zero for what is not finite."""
    return np.where(np.isfinite(array), np.abs(array.astype(np.float64)), 0)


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
        self.is_quantized, self.data = False, ORDINARY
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
            normal = self.rng.normal(size=shape)
            return np.asarray(np.rint(normal) if self.data == WHOLE else normal, dtype)
        limits = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        reach = 9 if dtype.itemsize > 2 else 2**16  # Narrow types are meant to wrap.
        return np.asarray(self.rng.integers(max(limits[0], -reach), min(limits[1], reach) + 1, shape), dtype)

    def sample(self, shape, dtype=np.float32):
        """Of the model's kind of data."""
        if np.dtype(dtype).kind != "f":
            return self.array(shape, dtype)
        return np.asarray(KINDS[self.data](self.rng, np.asarray(self.rng.normal(size=shape), dtype)), dtype)

    def weights(self, shape, depth, dtype=np.float32):
        """For sums of `depth` products."""
        array = self.array(shape, dtype)
        if array.dtype.kind != "f":
            return array
        if self.data == WHOLE:
            return np.ones_like(array) if self.one_in(4) else array
        return array / array.dtype.type(depth**0.5)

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
        draw = self.sample if self.one_in(3) else self.array
        return self.pick(self.constant, self.constant, self.input)(draw(self.broadcast_shape(x), dtype))

    def broadcast_shape(self, x):
        if x.rank > 1 and not self.one_in(3):
            return self.pick((x.shape[1], *[1] * (x.rank - 2)), x.shape[-1:], (), x.shape)
        return [self.pick(n, 1) if n > 1 else self.pick(1, 1, 3) for n in x.shape[self.between(0, x.rank) :]]

    def apply(
        self,
        operator,
        *operands,
        outputs=1,
        rounding=0,
        floor=0,
        sums=0,
        mixes_weights=False,
        jumps=False,
        captures=(),
        meaning=None,
        **more,
    ):
        """The result of a new node, or a list of several. Arrays and lists are constants, and None is omitted.

        `rounding` is its own error, in last places of each result, of `floor`, or of `sums` times the sum of the
        magnitudes of that result's terms. In those of a node that `mixes_weights`, no weight counts as less than the
        average one. A node that `jumps` is a step function of one operand, or of the difference of two. `meaning`
        computes it in float64, in place of ONNX Runtime. The rest are its attributes.
        """
        operands = [x if x is None or isinstance(x, Tensor) else self.constant(x) for x in operands]
        names = [self._name(operator.lower()) for _ in range(outputs)]
        node = helper.make_node(operator, [x.name if x else "" for x in operands], names, names[0], **more)
        read = tuple(dict.fromkeys(filter(None, (*operands, *captures))))
        floats, fed = [x for x in read if x.dtype.kind == "f"], [x for x in read if not x.is_constant]
        _require_defined(operator, floats)
        run = _in_float64(meaning, operands) if meaning else _runner(node, read)
        results = [
            Tensor(name, y, None, node, read) for name, y in zip(names, run({x: x.value for x in fed}), strict=True)
        ]
        for y in results:
            require(y.size <= max([MOST_ELEMENTS, *(x.size for x in fed)]) and y.rank <= 6)
            require(y.largest <= (MOST_FLOAT if y.dtype.kind == "f" else MOST_INTEGER))
            require(y.is_finite or not all(x.is_finite for x in floats))

        first, terms = results[0], 0
        if sums and floats:
            terms = _sums_of_magnitudes(node, read, read[1] if mixes_weights else None)
            # No element is judged more loosely than the tensor's largest, however much its terms cancel.
            floor = np.maximum(floor, np.minimum(sums * terms, max(first.largest, *(x.largest for x in fed))))
        if (
            operator in _KEEP_WHOLE
            and all(x.is_whole for x in floats)
            and max(np.max(terms, initial=0), first.largest) <= _MOST_WHOLE
        ):
            rounding = 0
        if rounding or not all(x.is_exact for x in fed):
            probed = [run(probe) for probe in self._probes(fed, bool(rounding))]
            if jumps:
                require(not self.rounds_weights and len(set(operands)) == len(operands))
                require(all(np.array_equal(each, first.value, equal_nan=True) for (each,) in probed))
            else:
                for y, others in zip(results, zip(*probed, strict=True), strict=True):
                    y.tolerance = _tolerance(y.value, others, rounding, floor) if y.dtype.kind == "f" else None
        require(all(y.loosest <= LOOSEST * y.largest for y in results))
        return results if outputs > 1 else first

    def _probes(self, fed, rounds):
        """All up, all down, and against each other. That bounds a node that only picks; one that mixes gets more."""

        def reach(x):
            own = 0 if x.is_exact else x.tolerance
            return own + 2 * SAFETY * np.finfo(x.dtype).eps * magnitudes(x.value) if rounds else own

        def random_shares(x):
            noise = self.rng.random(x.shape, np.float32) - np.float32(0.5)
            return noise + np.copysign(np.float32(0.5), noise)

        reaches = {x: np.asarray(reach(x), x.dtype) for x in fed if x.dtype.kind == "f"}
        directions = [[1] * len(reaches), [-1] * len(reaches)]
        directions += [[sign * (-1) ** k for k in range(len(reaches))] for sign in (1, -1) if len(reaches) > 1]
        directions += [map(random_shares, reaches) for _ in range(RANDOM_PROBES * rounds)]
        for shares in directions:
            moved = {x: x.value + share * most for (x, most), share in zip(reaches.items(), shares, strict=True)}
            yield {x: x.value for x in fed} | moved

    def _name(self, stem):
        self._count += 1
        return f"{stem}{self._count}"


def _require_defined(operator, floats):
    for x in (x for x in floats if not x.is_finite):
        require(operator not in _UNDEFINED_ON_NAN or not np.isnan(x.value).any())
        require(operator not in _UNDEFINED_ON_INFINITY or not np.isinf(x.value).any())


def _tolerance(value, probed, rounding, floor):
    """What is not finite has none, and no probe may change it."""
    finite, probed = np.isfinite(value), np.array(probed)
    with np.errstate(invalid="ignore"):
        moved = np.abs(probed - value).max(axis=0)
    require(
        np.where(finite, np.isfinite(moved), ((probed == value) | (np.isnan(probed) & np.isnan(value))).all(0)).all()
    )
    own = SAFETY * rounding * np.finfo(value.dtype).eps * np.maximum(magnitudes(value), floor)
    return np.where(finite, moved + own, 0).astype(value.dtype)


def _sums_of_magnitudes(node, operands, mixed):
    """A linear node's result, if nothing in it were negative."""
    positive = onnx.NodeProto()
    positive.CopyFrom(node)
    for attribute in (each for each in positive.attribute if each.HasField("f")):
        attribute.f = abs(attribute.f)

    def made_positive(x):
        sizes = magnitudes(x.value)
        return replace(x, value=(np.maximum(sizes, sizes.mean()) if x is mixed else sizes).astype(x.dtype))

    operands = [made_positive(x) if x.dtype.kind == "f" else x for x in operands]
    return _runner(positive, operands)({x: x.value for x in operands if not x.is_constant})[0]


def _in_float64(meaning, operands):
    return lambda feed: [np.float32(meaning(*(np.float64(feed.get(x, x.value)) for x in operands)))]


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

    def run(feed):
        return accepted(session.run, None, {x.name: np.asarray(array, x.dtype) for x, array in feed.items()})

    def run_keeping_nan(feed):
        sign, ((x, array),) = _EXTREMES[node.op_type], feed.items()
        (result,), (reached,) = run(feed), run({x: sign * np.isnan(array)})
        return [np.where(reached == sign, x.dtype.type(np.nan), result)]

    return run_keeping_nan if node.op_type in _EXTREMES and not operands[0].is_finite else run


def _broadcasts(first, second):
    return all(m == n or 1 in (m, n) for m, n in zip(first[::-1], second[::-1], strict=False))
