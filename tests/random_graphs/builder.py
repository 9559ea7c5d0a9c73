"""Growing an ONNX model a node at a time, knowing each tensor's value and how far a right answer may be from it.

ONNX Runtime computes each node as it is added. It also computes a few *probes*, in which each element of the operands
is moved by as much as it may be wrong. An element's tolerance is the furthest that a probe moves it, plus the node's
own rounding there. A node that makes the tolerances large is left out, and so is one that may jump.

A model with free sizes is grown for several runs at once, each at other sizes. A node must suit them all.
"""

from dataclasses import replace
from functools import cache

import numpy as np
import onnx
from hypothesis import strategies as st
from onnx import helper

from tests.random_graphs.data import KINDS, ORDINARY, WHOLE
from tests.random_graphs.tensors import MOST_WHOLE, Tensor, magnitudes, make_model
from tests.support.onnx_models import onnx_runtime_session

RANDOM_PROBES = 4
SAFETY = 4  # The tolerance, in estimates of the rounding error.
LOOSEST = 2e-4  # No tolerance is a larger share of its tensor's largest value.
MOST_ELEMENTS = 30_000
MOST_INTEGER = 2**22
MOST_FLOAT = 1e15  # Its square is far from overflowing.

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


@cache
def _below(count):
    # Hypothesis mixes larger integers with the constants of whatever code is imported, so they depend on test order.
    assert count <= 100
    return st.integers(0, count - 1)


class Builder:
    """Hypothesis chooses the structure, and the seed of the numbers."""

    def __init__(self, draw, rounds_weights=False, suffix=""):
        self._draw, self._count, self._suffix = draw, 0, suffix
        self.rounds_weights = rounds_weights  # The compiler will then move inexact values by more than their tolerance.
        self.is_quantized, self.data = False, ORDINARY
        self.results = []  # Of whole layers, for later ones to share.
        self.runs, self.sizes = 1, []  # The `FreeSize`s of the inputs.
        self.free_extents = {}  # Where a new input has one of these extents, it gets that size.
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

    def input(self, array, sizes=None):
        """`sizes` has one, or None, for each axis. A smaller run gets the end of each axis."""
        name, array = self.name("input"), np.asarray(array)
        sizes = sizes or [self.free_extents.get(n) for n in array.shape]
        ends = ([slice(size.most - size.runs[k] if size else 0, None) for size in sizes] for k in range(1, self.runs))
        later = tuple(Tensor(name, array[*kept, ...].copy()) for kept in ends)
        return Tensor(name, array, later=later, dimensions=tuple(size and size.name for size in sizes))

    def follow(self, x):
        """Lets the inputs that are made for x have its sizes."""
        by_extents = {size.runs: size for size in self.sizes}
        found = [(n, by_extents.get(x.extents(axis))) for axis, n in enumerate(x.shape)]
        self.free_extents = {n: size for n, size in found if all(other is size for m, other in found if m == n)}

    def constant(self, array):
        array = np.array(array, np.int64) if isinstance(array, list) else np.asarray(array)
        return Tensor(self.name("constant"), array, is_constant=True)

    def partner(self, x, dtype=None):
        """A tensor that broadcasts with x: an earlier one, a new input or a constant."""
        dtype = dtype or x.dtype
        earlier = [y for y in self.results if y.dtype == dtype and _broadcasts(x.shape, y.shape) and y is not x]
        if earlier and not self.one_in(3):
            return self.pick(*earlier[::-1])
        draw = self.sample if self.one_in(3) else self.array
        make = self.pick(self.constant, self.constant, self.input)
        return make(draw(self.broadcast_shape(x, is_input=make == self.input), dtype))

    def broadcast_shape(self, x, is_input=False):
        """Only an input can have a free size."""
        shape = [n if x.is_fixed(k) or (is_input and self.free_extents.get(n)) else 0 for k, n in enumerate(x.shape)]
        if x.rank > 1 and not self.one_in(3):
            return [n or 1 for n in self.pick((shape[1], *[1] * (x.rank - 2)), shape[-1:], (), shape)]
        kept = shape[self.between(0, x.rank) :]
        return [self.pick(n, 1) if n > 1 else self.pick(1, 1, 3) if n else 1 for n in kept]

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
        names = [self.name(operator.lower()) for _ in range(outputs)]
        node = helper.make_node(operator, [x.name if x else "" for x in operands], names, names[0], **more)
        read = tuple(dict.fromkeys(filter(None, (*operands, *captures))))
        run = _in_float64(meaning, operands) if meaning else _runner(node, read)
        on_magnitudes = _on_magnitudes(node, read, read[1] if mixes_weights else None) if sums else None

        def in_run(k):
            given = [x.in_run(k) for x in read]
            floats, fed = [x for x in given if x.dtype.kind == "f"], [x for x in given if not x.is_constant]
            _require_defined(operator, floats)
            arrays = run({x: x.value for x in fed})
            results = [Tensor(name, y, None, node, read) for name, y in zip(names, arrays, strict=True)]
            for y in results:
                require(y.size <= max([MOST_ELEMENTS, *(x.size for x in fed)]) and y.rank <= 6)
                require(y.largest <= (MOST_FLOAT if y.dtype.kind == "f" else MOST_INTEGER))
                require(y.is_finite or not all(x.is_finite for x in floats))

            first, terms, least = results[0], 0, np.max(floor, initial=0) if k else floor
            if sums and floats:
                terms = on_magnitudes(fed)
                # No element is judged more loosely than the tensor's largest, however much its terms cancel.
                least = np.maximum(least, np.minimum(sums * terms, max(first.largest, *(x.largest for x in fed))))
            is_whole = operator in _KEEP_WHOLE and all(x.is_whole for x in floats)
            own = 0 if is_whole and max(np.max(terms, initial=0), first.largest) <= MOST_WHOLE else rounding
            if own or not all(x.is_exact for x in fed):
                probed = [run(probe) for probe in self._probes(fed, bool(own))]
                if jumps:
                    require(not self.rounds_weights and len(set(operands)) == len(operands))
                    require(all(np.array_equal(each, first.value, equal_nan=True) for (each,) in probed))
                else:
                    for y, others in zip(results, zip(*probed, strict=True), strict=True):
                        y.tolerance = _tolerance(y.value, others, own, least) if y.dtype.kind == "f" else None
            return results

        results = []
        for y, *later in zip(*map(in_run, range(self.runs)), strict=True):
            require(all(each.rank == y.rank and each.loosest <= LOOSEST * y.largest for each in (y, *later)))
            results.append(replace(y, later=tuple(later)))
        return results if outputs > 1 else results[0]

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

    def name(self, stem):
        self._count += 1
        return f"{stem}{self._count}{self._suffix}"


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


def _on_magnitudes(node, operands, mixed):
    """A function that gives a linear node's result, if nothing in it were negative."""
    positive = onnx.NodeProto()
    positive.CopyFrom(node)
    for attribute in (each for each in positive.attribute if each.HasField("f")):
        attribute.f = abs(attribute.f)

    def made_positive(x):
        if x.dtype.kind != "f":
            return x.value
        sizes = magnitudes(x.value)
        return (np.maximum(sizes, sizes.mean()) if mixed and x.name == mixed.name else sizes).astype(x.dtype)

    run = _runner(positive, [replace(x, value=made_positive(x)) for x in operands])
    return lambda fed: run({x: made_positive(x) for x in fed})[0]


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
