"""The questions that rules ask about values."""

import numpy as np

from nnc.ir import Array, Node, Op, Shape, Value
from nnc.ops import Conv

# An operator class matches all of its instances; an instance, such as `Mul`, matches only itself.
Kind = type[Op] | Op


def is_kind(op: Op, *kinds: Kind) -> bool:
    return any(isinstance(op, kind) if isinstance(kind, type) else op == kind for kind in kinds)


def producer(value: Value, *kinds: Kind) -> Node | None:
    """The node that computes `value`, if it is of one of these kinds."""
    return value.producer if value.producer and is_kind(value.producer.op, *kinds) else None


def sole_producer(value: Value, *kinds: Kind) -> Node | None:
    """The same, if only one node reads `value`: only then does rewriting that reader remove the producer."""
    return producer(value, *kinds) if value.sole_user else None


def either_order(node: Node) -> tuple[tuple[Value, Value], tuple[Value, Value]]:
    a, b = node.inputs
    return (a, b), (b, a)


def compact(array: Array) -> Array:
    """The smallest array of the same rank that broadcasts to `array`, bit for bit."""
    for axis in range(array.ndim):
        bits = np.moveaxis(array.view(f"u{array.itemsize}"), axis, 0)
        if len(bits) > 1 and np.array_equal(bits[0], bits[-1]) and (bits == bits[0]).all():
            array = array.take([0], axis)
    return array


def compact_or_scalar(array: Array) -> Array:
    """The same, but without any axis if one element is left."""
    array = compact(np.asarray(array))
    return array.reshape(()) if array.size == 1 else array


def scalar(value: Value) -> float | None:
    """The number in a constant of one element."""
    return value.data.item() if value.data is not None and value.size == 1 else None


def per_channel_constant(value: Value, shape: Shape) -> Array | None:
    """A constant that varies only along the last axis of a tensor of `shape`, as a vector."""
    if value.data is None or value.rank > len(shape) or value.shape[-1:] not in ((), (value.size,)):
        return None
    return np.broadcast_to(value.data.reshape(-1), shape[-1:]) if value.size in (1, shape[-1]) else None


def is_dense(node: Node) -> bool:
    """Whether the node is a product with a constant matrix, along the last axis."""
    op = node.op
    return isinstance(op, Conv) and op.window.is_pointwise and op.groups == 1 and has_constant_parameters(node)


def is_whole(array: Array) -> bool:
    return np.array_equal(np.rint(array), array)


def has_whole_weights(node: Node) -> bool:
    """Such a product may be counting, as of the pixels in a mask. No rewrite may make its sums inexact."""
    weights = node.inputs[1].data
    return weights is not None and is_whole(weights.flat[:64]) and is_whole(weights)  # The first few mostly tell.


def has_constant_parameters(node: Node) -> bool:
    return all(value.data is not None for value in node.inputs[1:])
