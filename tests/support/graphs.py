"""Graphs for tests: short ways to build layers, checks on a pass's result, and a seeded random graph."""

import contextlib

import numpy as np

from nnc import ops
from nnc.errors import InvalidModel
from nnc.interpreter import Interpreter
from nnc.ir import (
    FLOAT32,
    INT32,
    Graph,
    Output,
    constant,
    format_graph,
    is_sized,
    placeholder,
    topological_order,
    verify_graph,
)


def noise(*shape, dtype=np.float32):
    """Values around 0 that differ from call to call only with the shape."""
    return np.asarray(np.random.default_rng(shape).normal(size=shape), dtype)


def tensor(*shape, dtype=np.float32, name="x"):
    return placeholder(name, shape, dtype)


def conv(x, channels, kernel=None, groups=1, name="", **window):
    """A convolution of the channels-last `x`, pointwise unless told otherwise."""
    kernel = kernel or (1,) * (x.rank - 2)
    weights = noise(channels, *kernel, x.shape[-1] // groups, dtype=x.dtype)
    weights /= np.sqrt(weights[0].size)
    return ops.Conv(ops.Window.of(kernel, **window), groups)(x, weights, noise(channels, dtype=x.dtype), name=name)


def graph_of(*results):
    """The graph that computes `results` from the inputs that they depend on."""
    values = [*(value for node in topological_order(results) for value in node.inputs), *results]
    inputs = dict.fromkeys(value for value in values if value.producer is None and value.data is None)
    return Graph(list(inputs), {f"y{number}": value for number, value in enumerate(results)})


def kinds(graph):
    """The operators in execution order, as words. An epilogue shows as a plus."""

    def word(op):
        return f"{op.kind}+" if isinstance(op, ops.Fused) else op.kind

    return " ".join(word(node.op) for node in graph.nodes if not isinstance(node.op, Output))


def random_inputs(graph, seed=0):
    rng = np.random.default_rng(seed)
    return [
        np.asarray(
            rng.normal(size=x.shape) if x.dtype.kind == "f" else rng.integers(0, 2 + 7 * (x.dtype != bool), x.shape),
            x.dtype,
        )
        for x in graph.inputs
    ]


def assert_equivalent(before, after, arrays=None):
    arrays = random_inputs(before) if arrays is None else arrays
    for ports in "inputs", "outputs":
        assert [(x.name, x.type) for x in getattr(after, ports)] == [(x.name, x.type) for x in getattr(before, ports)]
    for expected, actual in zip(Interpreter(before).run(arrays), Interpreter(after).run(arrays), strict=True):
        largest = np.abs(expected[np.isfinite(expected)]).max(initial=1) if expected.dtype.kind == "f" else 0
        np.testing.assert_allclose(actual, expected, rtol=0, atol=2e-5 * largest, err_msg=format_graph(after))


def checked(run_pass, *results, arrays=None):
    """The pass's result on the graph of `results`, checked to be equivalent.

    The pass must also be right when any one intermediate has a further user, and must leave its argument alone.
    """
    intermediates = [node.output for node in topological_order(results)]
    for extra in [*([value] for value in intermediates), []]:
        before = graph_of(*results, *extra)
        text = format_graph(before)
        after = run_pass(before)
        verify_graph(after)
        assert format_graph(before) == text
        assert_equivalent(before, after, arrays)
    return after


def random_graph(seed, layers=12):
    """A float32 network of random layers, well enough conditioned to compare two ways of computing it."""
    return _RandomGraph(seed).build(layers)


class _RandomGraph:
    _MAX_SIZE = 4000

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        spatial = [self.pick(1, 4, 5, 6, 8) for _ in range(self.pick(1, 2, 2, 2, 3))]
        self.values = [tensor(self.pick(1, 1, 2), *spatial, self.pick(1, 3, 4, 6))]

    def build(self, count):
        layers = [self.spatial, self.spatial, self.activation, self.affine, self.join, self.move, self.reduction]
        while len(self.values) <= count:
            x = self.values[-1] if self.rng.random() < 0.75 else self.pick(*self.values)
            with contextlib.suppress(InvalidModel):  # The layer does not fit x.
                y = self.pick(*layers if x.rank >= 2 else [self.activation, self.join, self.unsqueeze])(x)
                if 0 < y.size <= self._MAX_SIZE and y.rank <= 5:
                    self.values.append(y)
        read = {value for y in self.values for node in topological_order([y]) for value in node.inputs}
        results = [y for y in self.values[1:] if y not in read or self.rng.random() < 0.1]
        graph = graph_of(*results)
        arrays = Interpreter(graph).run(random_inputs(graph))
        return graph_of(*(y for y, array in zip(results, arrays, strict=True) if not self.is_rounding_noise(array)))

    @staticmethod
    def is_rounding_noise(array):
        """As the mean of normalized values is. It has no right bits."""
        return 0 < np.abs(array).max() < 1e-6

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def array(self, *shape):
        return np.asarray(self.rng.normal(size=shape), FLOAT32)

    def axes(self, x):
        return tuple(map(int, self.rng.permutation(x.rank)[: self.pick(1, 1, 2, 3)]))

    def divisor(self, number):
        return self.pick(*(n for n in range(1, number + 1) if number % n == 0))

    def spatial(self, x):
        layer = self.pick(self.conv, self.conv, self.pool, self.resize)
        return ops.channels_first(layer(ops.channels_last(x))) if self.pick(True, False) else layer(x)

    def window(self, rank):
        if self.rng.random() < 0.35:
            return ops.Window.of([1] * rank, [self.pick(1, 1, 2)] * rank)
        kernel = [self.pick(1, 2, 3) for _ in range(rank)]
        strides, dilations = ([self.pick(1, 1, 1, 2, 2, 3) for _ in kernel] for _ in range(2))
        return ops.Window.of(kernel, strides, dilations, [self.rng.integers(k, size=2) for k in kernel])

    def conv(self, x):
        window, groups = self.window(x.rank - 2), self.pick(1, 1, x.shape[-1], self.divisor(x.shape[-1]))
        weights = self.array(groups * self.pick(1, 2, 3), *window.kernel, x.shape[-1] // groups)
        weights /= np.sqrt(weights[0].size)
        if self.rng.random() < 0.25:
            op = ops.ConvTranspose(window, groups, tuple(int(self.rng.integers(n)) for n in window.strides))
        else:
            op = ops.Conv(window, groups)
            x = ops.pad(x, [(0, 0), *[(self.pick(0, 0, 1), self.pick(0, 0, 1))] * window.rank, (0, 0)])
        return op(x, weights, self.array(len(weights)))

    def pool(self, x):
        window = self.pick(self.window(x.rank - 2), self.window(x.rank - 2), ops.Window.of(x.shape[1:-1]))
        always_meets_input = all(counts.all() for counts in ops.AveragePool(window).counts(x.shape[1:-1]))
        ops.require(always_meets_input, "the maximum of nothing is infinite")
        return self.pick(ops.MaxPool(window), ops.AveragePool(window), ops.AveragePool(window, window.pads))(x)

    def resize(self, x):
        taps = self.pick(ops.Taps.linear, lambda coordinates: ops.Taps.nearest(np.floor(coordinates)))
        axes = self.pick(range(1, x.rank - 1), self.axes(x))
        return ops.resize(x, {axis: taps(np.arange(0, x.shape[axis], self.pick(0.5, 0.5, 1.5))) for axis in axes})

    def activation(self, x):
        simple = [ops.relu, ops.relu, ops.Sigmoid, ops.Tanh, ops.Abs, ops.Neg, ops.swish, ops.hard_swish, ops.elu]
        return self.pick(*simple, ops.gelu, lambda x: ops.Pow(ops.Tanh(x), self.pick(1, 2, 3)))(x)

    def affine(self, x):
        axis = self.pick(1, x.rank - 1, x.rank - 1)
        shape = self.pick((), (x.shape[axis], *[1] * (x.rank - 1 - axis)), x.shape[axis:])
        operand = constant(np.abs(self.array(*shape)) + 0.5, FLOAT32)
        op = self.pick(ops.Add, ops.Sub, ops.Mul, ops.Div, ops.PRelu)
        return op(operand, x) if op != ops.Div and self.rng.random() < 0.3 else op(x, operand)

    def join(self, x):
        other = self.pick(*(y for y in self.values if self.pick(y.shape == x.shape, y.rank <= x.rank) or y is x))
        if self.rng.random() < 0.4:
            return ops.concat([x, other], self.pick(1, -1))
        return self.pick(ops.Add, ops.Add, ops.Max, lambda a, b: ops.Mul(a, ops.Sigmoid(b)))(x, other)

    def unsqueeze(self, x):
        return ops.unsqueeze(x, [self.pick(0, -1)])

    def move(self, x):
        axis = self.axes(x)[0]
        before, extent, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
        return self.pick(
            lambda: ops.squeeze(x, [axis for axis, n in enumerate(x.shape) if n == 1]),
            lambda: ops.transpose(x, self.rng.permutation(x.rank)),
            lambda: ops.reshape(x, (*before, self.divisor(extent), -1, *after)),
            lambda: ops.reshape(x, (*before, -1, *after[self.pick(1, 5) :])),
            lambda: ops.slice_axes(x, {axis: slice(self.pick(None, 1), None, self.pick(1, 2, -1))}),
            lambda: ops.pad(x, self.rng.integers(2, size=(x.rank, 2)), self.pick("constant", "edge")),
            lambda: ops.Gather(axis)(x, self.rng.integers(-extent, extent, self.pick((), (2,), (3,), (2, 2)))),
            lambda: ops.broadcast_to(x, [self.pick(1, 2) if n == 1 else n for n in x.shape]),
        )()

    def reduction(self, x):
        axes, features = self.axes(x), x.shape[-1]
        return self.pick(
            lambda: ops.Reduce(self.pick("mean", "max", "min"), axes)(x),
            lambda: ops.Softmax(axes[0], self.pick(True, False))(x),
            lambda: ops.Normalize(axes, 0.1)(x),
            lambda: ops.MatMul()(x, self.array(features, self.pick(1, 4, 5)) / features**0.5),
            lambda: ops.MatMul()(ops.Tanh(x), ops.Softmax(x.rank - 2)(ops.transpose(x, (*range(x.rank - 2), -1, -2)))),
        )()


def assert_legal(graph):
    """The contract between the passes and the CPU backend, stated without the passes' help."""
    for node in graph.nodes:
        op, inputs = node.op, node.inputs
        if isinstance(op, ops.Fused):
            op, inputs = op.core, op.split(inputs)[0]
            assert isinstance(op, ops.Filter | ops.Pool | ops.Resize | ops.Normalize | ops.MatMul), node
            assert node.output.dtype == FLOAT32 or (inputs[0].dtype.kind != "f" and not isinstance(op, ops.MatMul)), (
                node
            )
        if not inputs:
            continue
        x, is_free = inputs[0], is_sized(*(value.shape for value in (*node.inputs, *node.outputs)))
        assert isinstance(op, Output) or is_free or all(value.size for value in (*node.inputs, *node.outputs)), node
        assert not isinstance(op, ops.ConvTranspose), node
        if isinstance(op, ops.Filter | ops.Pool | ops.Resize | ops.Normalize | ops.Softmax):
            sums = [INT32] * isinstance(op, ops.Resize)  # Axes that lie apart are resized in turns.
            assert x.dtype in (FLOAT32, *ops.BYTES, *sums), node
            assert isinstance(op, ops.Resize) or all(value.data is not None for value in inputs[1:]), node
        if isinstance(op, ops.Filter | ops.Pool):
            assert op.window.rank <= 2 or (isinstance(op, ops.Filter) and op.window.is_pointwise), node
        if isinstance(op, ops.Filter):
            assert not 1 < op.groups == x.shape[-1] < node.output.shape[-1], node
        if isinstance(op, ops.Reduce | ops.Normalize) and (long := [a for a in op.axes if x.shape[a] != 1]):
            assert all(a in long or x.shape[a] == 1 for a in range(long[0], long[-1])), node
        if isinstance(op, ops.Resize):
            assert op.axes in ((op.axes[0],), (op.axes[0], op.axes[0] + 1)), node
