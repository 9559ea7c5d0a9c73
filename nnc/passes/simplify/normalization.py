"""Recognise layer, instance and RMS norm where a framework spelled them out."""

from nnc.ir import Node, Value
from nnc.ops import Add, Mul, Normalize, Reduce, Sqrt, broadcast_to
from nnc.passes.legalize.reductions import has_normalize_kernel
from nnc.passes.matching import Number, Var, X, is_op
from nnc.passes.rewrite import Declined, rewrite

_MEAN = is_op(Reduce, op="mean")(X)
_CENTRED = X - _MEAN
_DEVIATION = is_op(Sqrt)(is_op(Reduce, op="variance")(_CENTRED * _CENTRED) + Number("epsilon"))
_FACTOR = Var("factor", (1 / _DEVIATION * Var("gain"), 1 / _DEVIATION))
_ROOT_MEAN_SQUARE = is_op(Sqrt)(is_op(Reduce, op="mean")(X * X) + Number("epsilon"))


@rewrite(
    _CENTRED / _DEVIATION,
    _CENTRED * (1 / _DEVIATION),
    X * _FACTOR + (Var("bias") - _MEAN * Var("factor")),  # TensorFlow writes this.
)
def recognize_normalization(
    node: Node,
    x: Value,
    mean: Reduce,
    variance: Reduce,
    epsilon: float,
    gain: Value | None = None,
    bias: Value | None = None,
) -> Value | Declined | None:
    """(x - mean(x)) / deviation(x) * gain + bias == normalize(x) * gain + bias"""
    if not mean.reduction == variance.reduction == "mean":
        return None
    if mean.axes != variance.axes:
        return Declined("the mean and the variance are taken over different axes")
    if not has_normalize_kernel(x, mean.axes):
        return Declined("the kernel takes only float32 and adjacent axes")
    y = Normalize(mean.axes, epsilon)(x)
    y = Mul(y, gain) if gain else y
    return broadcast_to(Add(y, bias) if bias else y, node.output.shape)


@rewrite(X / _ROOT_MEAN_SQUARE, X * (1 / _ROOT_MEAN_SQUARE))
def recognize_rms_norm(node: Node, x: Value, mean: Reduce, epsilon: float) -> Value | None:
    """x / sqrt(mean(x * x) + epsilon) == normalize(x), without centring."""
    if mean.reduction != "mean" or not has_normalize_kernel(x, mean.axes):
        return None
    return broadcast_to(Normalize(mean.axes, epsilon, centres=False)(x), node.output.shape)
