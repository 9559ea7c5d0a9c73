"""Recognise layer and instance norm where a framework spelled them out."""

from nnc.ir import Node, Value
from nnc.ops import Add, Div, Mul, Normalize, Reduce, Sqrt, Sub
from nnc.passes.legalize.reductions import has_normalize_kernel
from nnc.passes.matching import either_order, producer, scalar
from nnc.passes.rewrite import rewrite


@rewrite(Div, Mul)
def recognize_centred_form(node: Node) -> Value | None:
    """(x - mean(x)) / deviation(x) == (x - mean(x)) * (1 / deviation(x)) == normalize(x)"""
    for centred, other in either_order(node)[: 1 if node.op == Div else 2]:
        found = _deviation(other) if node.op == Div else _inverse_deviation(other)
        if found and _is_centred(centred, *found):
            x, normalize = found
            return normalize(x)
    return None


@rewrite(Add)
def recognize_batch_norm_form(node: Node) -> Value | None:
    """x * k + (b - mean(x) * k) == normalize(x) * g + b, where k == g * (1 / deviation(x)). TensorFlow writes this."""
    for left, right in either_order(node):
        scaled, offset = producer(left, Mul), producer(right, Sub)
        if scaled is None or offset is None or (scaled_mean := producer(offset.inputs[1], Mul)) is None:
            continue
        for x, factor in either_order(scaled):
            gain = producer(factor, Mul)
            for inverse, gamma in either_order(gain) if gain else [(factor, None)]:
                found = _inverse_deviation(inverse)
                if found and found[0] is x and _is_mean_times(scaled_mean, factor, *found):
                    normalized = found[1](x)
                    return Add(Mul(normalized, gamma) if gamma else normalized, offset.inputs[0])
    return None


def _inverse_deviation(value: Value) -> tuple[Value, Normalize] | None:
    quotient = producer(value, Div)
    is_inverse = quotient and scalar(quotient.inputs[0]) == 1 and value.shape == quotient.inputs[1].shape
    return _deviation(quotient.inputs[1]) if quotient and is_inverse else None


def _deviation(value: Value) -> tuple[Value, Normalize] | None:
    """x and its normalisation, if `value` is sqrt(mean((x - mean(x)) ** 2) + epsilon)."""
    if (root := producer(value, Sqrt)) is None or (total := producer(root.inputs[0], Add)) is None:
        return None
    for variance, small in either_order(total):
        mean, epsilon = producer(variance, Reduce), scalar(small)
        if mean is None or epsilon is None or (square := producer(mean.inputs[0], Mul)) is None:
            continue
        assert isinstance(mean.op, Reduce)
        if mean.op.reduction == "mean" and variance.shape == value.shape and (first := producer(square.inputs[0], Sub)):
            x, normalize = first.inputs[0], Normalize(mean.op.axes, epsilon)
            if all(_is_centred(c, x, normalize) for c in square.inputs) and has_normalize_kernel(x, normalize.axes):
                return x, normalize
    return None


def _is_centred(value: Value, x: Value, normalize: Normalize) -> bool:
    difference = producer(value, Sub)
    return difference is not None and difference.inputs[0] is x and _is_mean(difference.inputs[1], x, normalize)


def _is_mean_times(product: Node, factor: Value, x: Value, normalize: Normalize) -> bool:
    return any(other is factor and _is_mean(mean, x, normalize) for mean, other in either_order(product))


def _is_mean(value: Value, x: Value, normalize: Normalize) -> bool:
    mean = producer(value, Reduce("mean", normalize.axes))
    return mean is not None and mean.inputs[0] is x


RULES = [recognize_centred_form, recognize_batch_norm_form]
