"""Matrix products, reductions, normalisations and ranking."""

from math import prod

import numpy as np

from tests.random_graphs.builder import require
from tests.random_graphs.layers.spatial import channels, image_extents


def _sum_of(count, x):
    """The rounding of a sum of so many of x's elements."""
    return {"rounding": 2 + count**0.5, "sums": 1} if x.dtype.kind == "f" else {}


def _matrix(b, shape, depth, dtype):
    return b.pick(b.constant, b.constant, b.input)(b.weights(shape, depth, dtype))


def matmul(b, x):
    require(x.rank and x.shape[-1] < 600)
    depth = x.shape[-1]
    if x.rank > 1 and b.one_in(5):
        require(x.shape[-2] < 600)
        return b.apply(
            "MatMul", _matrix(b, (channels(b), x.shape[-2]), x.shape[-2], x.dtype), x, **_sum_of(x.shape[-2], x)
        )
    batch = [b.pick(n, 1) for n in x.shape[:-2]] if b.one_in(3) else []
    shape = (depth,) if b.one_in(10) else (*batch, depth, channels(b))
    return b.apply("MatMul", x, _matrix(b, shape, depth, x.dtype), **_sum_of(depth, x))


def gemm(b, x):
    x = x if x.rank == 2 else b.apply("Flatten", x, axis=b.between(0, x.rank))
    flip_x, flip_weights, columns = b.pick(0, 0, 1), b.pick(1, 0), channels(b)
    rows, depth = x.shape[:: -1 if flip_x else 1]
    require(depth < 3000)
    weights = _matrix(b, (depth, columns)[:: -1 if flip_weights else 1], depth, x.dtype)
    bias = None if b.one_in(4) else b.array(b.pick((columns,), (), (rows, 1), (rows, columns)))
    factors = {"alpha": b.pick(1.0, 0.5), "beta": b.pick(1.0, -2.0)}
    return b.apply("Gemm", x, weights, bias, transA=flip_x, transB=flip_weights, **factors, **_sum_of(depth, x))


def attention(b, x):
    require(x.rank > 1 and x.shape[-2] < 40)
    keys = b.apply("Transpose", x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])
    scores = b.apply("MatMul", x, keys, **_sum_of(x.shape[-1], x))
    scores = b.apply("Div", scores, np.float32(x.shape[-1]), rounding=1)
    return b.apply("MatMul", softmax(b, scores, -1, "Softmax"), x, **_sum_of(x.shape[-2], x))


def softmax(b, x, axis=None, operator=None):
    axis, operator = axis or b.axis(x), operator or b.pick("Softmax", "Softmax", "LogSoftmax")
    return b.apply(operator, x, axis=axis, rounding=4 + x.shape[axis] ** 0.5, floor=int(operator != "Softmax"))


def reduce(b, x):
    axes, keep = b.shuffled(range(x.rank))[: b.pick(1, 1, 2, 3)], b.pick(1, 0)
    require(axes)
    if x.dtype.kind == "b" or b.one_in(3):
        return b.apply(b.pick("ReduceMax", "ReduceMin"), x, axes, keepdims=keep)
    of_floats = ("ReduceMean", "ReduceMean", "ReduceL2", "ReduceSumSquare", "ReduceLogSumExp") * (x.dtype.kind == "f")
    count = prod(x.shape[axis] for axis in axes)
    operator = b.pick("ReduceSum", "ReduceL1", *of_floats, *["ReduceProd"] * (count < 5))
    rounding = _sum_of(count, x) | ({"floor": 1, "sums": 0} if operator == "ReduceLogSumExp" else {})
    return b.apply(operator, x, axes, keepdims=keep, **rounding)


def running_sum(b, x):
    axis = b.axis(x)
    require(x.shape[axis] < 40)
    options = {"exclusive": b.pick(0, 1), "reverse": b.pick(0, 1)}
    return b.apply("CumSum", x, np.int64(axis), **options, **_sum_of(x.shape[axis], x))


def normalize(b, x):
    def norm(operator, lines, shape, **attributes):
        """A runtime may take the variance as a difference of two means, and lose what they have in common."""
        lines, epsilon = x.value.reshape(lines, -1).astype(np.float64), b.pick(1e-5, 1e-2)
        lines = lines[np.isfinite(lines).all(axis=1)]
        cancelled = float(np.max((lines**2).mean(axis=1) / (lines.var(axis=1) + epsilon), initial=1))
        rounding = (2 + lines.shape[1] ** 0.5) * cancelled
        return b.apply(
            operator, x, b.array(shape), b.array(shape), epsilon=epsilon, rounding=rounding, floor=2, **attributes
        )

    def local():
        """ONNX Runtime keeps a running sum of the squares, so a large one spoils those after it."""
        require(x.largest < 20)
        return b.apply("LRN", x, size=b.pick(3, 5), alpha=0.1, rounding=8)

    def layer():
        axis = b.pick(-1, b.axis(x))
        return norm("LayerNormalization", prod(x.shape[:axis]), x.shape[axis:], axis=axis)

    def group():
        groups = b.divisor(x.shape[1] if image_extents(x) else 0)
        return norm("GroupNormalization", x.shape[0] * groups, x.shape[1], num_groups=groups)

    return b.pick(
        layer,
        layer,
        group,
        lambda: norm("InstanceNormalization", x.size // prod(image_extents(x)), x.shape[1]),
        local,
    )()


def rank(b, x):
    """Ties are welcome where they are exact."""
    axis = b.axis(x)
    require(x.least_shape[axis])
    if not x.is_exact:
        require(not b.rounds_weights and x.is_finite)
        require(all((np.diff(np.sort(each.value, axis), axis=axis) > 2 * x.loosest).all() for each in x.runs))
    if not b.one_in(3):
        return b.apply(b.pick("ArgMax", "ArgMin"), x, axis=axis, keepdims=b.pick(0, 1), select_last_index=b.pick(0, 1))
    count = min(b.pick(1, 2, 5), x.least_shape[axis])
    values, indices = b.shuffled(b.apply("TopK", x, [count], axis=axis, largest=b.pick(1, 0), outputs=2))
    b.results.append(indices)
    return values
