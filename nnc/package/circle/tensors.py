"""Moves, reductions, matrix products and custom operators."""

from dataclasses import replace
from itertools import groupby
from math import prod

import numpy as np
from flatbuffers import flexbuffers

from nnc import ops
from nnc.importers.tflite.model import DOMAIN_MARK
from nnc.importers.tflite.tensors import type_code
from nnc.ir import BOOL, FLOAT32, INT32, INT64, Array, Node, Shape, TensorType, Value
from nnc.ops.checks import replaced
from nnc.ops.custom import Custom, CustomOperator
from nnc.ops.fourier import Fourier
from nnc.package.circle.builtin import Builtin, builtin, int32s
from nnc.package.circle.dependence import full_axis_stride
from nnc.passes.legalize.fourier import LONGEST_MATRIX, matrix_product
from nnc.passes.legalize.reductions import normalized
from nnc.passes.matching import scalar, sole_producer
from nnc.passes.rewrite import Replacement, rewrite

_REDUCTIONS = {"sum": "SUM", "mean": "MEAN", "product": "REDUCE_PROD", "max": "REDUCE_MAX", "min": "REDUCE_MIN"}
_BOOLEAN_REDUCTIONS = {"max": "REDUCE_ANY", "min": "REDUCE_ALL"}
_PORTABLE_RANK = 4  # onert transposes no more axes.


@rewrite(ops.Transpose)
def merge_axes(node: Node) -> Value | None:
    """Axes that stay neighbours move as one, and an axis of extent 1 need not move."""
    assert isinstance(node.op, ops.Transpose)
    (x,) = node.inputs
    moved = [axis for axis in node.op.permutation if x.shape[axis] != 1]
    offsets = groupby(enumerate(moved), lambda pair: sorted(moved).index(pair[1]) - pair[0])
    runs = [[axis for _, axis in run] for _, run in offsets]
    if x.rank <= _PORTABLE_RANK or len(runs) == x.rank:
        return None
    merged = ops.reshape(x, [prod(x.shape[axis] for axis in run) for run in sorted(runs)])
    return ops.reshape(ops.transpose(merged, map(sorted(runs).index, runs)), node.output.shape)


@rewrite(ops.Softmax, ops.TopK)
def work_along_last_axis(node: Node) -> Replacement:
    op, (x,) = node.op, node.inputs
    assert isinstance(op, ops.Softmax | ops.TopK)
    if op.axis == (last := x.rank - 1):
        return None
    order = [last if axis == op.axis else op.axis if axis == last else axis for axis in range(x.rank)]
    return [ops.transpose(y, order) for y in replace(op, axis=last).apply(ops.transpose(x, order))]


@rewrite(ops.Normalize)
def spell_out_normalize(node: Node) -> Value:
    assert isinstance(node.op, ops.Normalize)
    return normalized(node.inputs[0], node.op)


@rewrite(Fourier)
def transform_by_matrix(node: Node) -> Value | None:
    """Circle has only a forward transform of real signals, and only into a complex type."""
    assert isinstance(node.op, Fourier)
    return matrix_product(node) if node.op.length <= LONGEST_MATRIX else None


@rewrite(ops.ArgReduce)
def search_backwards(node: Node) -> Value | None:
    """The last extreme is the first one of the reversed line."""
    op, (x,) = node.op, node.inputs
    assert isinstance(op, ops.ArgReduce)
    if not op.last:
        return None
    first = replace(op, last=False)(ops.slice_axes(x, {op.axis: slice(None, None, -1)}))
    return ops.Sub(x.shape[op.axis] - 1, first)


@rewrite(ops.Broadcast)
def write_broadcast(node: Node) -> Value:
    return builtin("BROADCAST_TO", node.output, *node.inputs, int32s(node.output.shape))


@rewrite(ops.Reshape)
def write_reshape(node: Node) -> Value:
    return builtin("RESHAPE", node.output, *node.inputs, int32s(node.output.shape))


def with_free_batch(shape: Shape) -> Array:
    """The operand of a RESHAPE, which leaves the first extent to the runtime if it can."""
    return int32s((-1, *shape[1:]) if shape and all(shape) else shape)


@rewrite(ops.Reshape)
def write_free_reshape(node: Node) -> Value:
    return builtin("RESHAPE", node.output, *node.inputs, with_free_batch(node.output.shape))


@rewrite(ops.Transpose)
def write_transpose(node: Node) -> Value:
    assert isinstance(node.op, ops.Transpose)
    return builtin("TRANSPOSE", node.output, *node.inputs, int32s(node.op.permutation))


@rewrite(ops.Slice)
def write_slice(node: Node) -> Value:
    assert isinstance(node.op, ops.Slice)
    ranges = node.op.spans
    starts, steps = [r.start for r in ranges], [r.step for r in ranges]
    is_whole = [bool(r.length and full_axis_stride(r, n)) for r, n in zip(ranges, node.inputs[0].shape, strict=True)]
    if all(step == 1 for step in steps):
        sizes = [-1 if whole else r.length for r, whole in zip(ranges, is_whole, strict=True)]
        return builtin("SLICE", node.output, *node.inputs, int32s(starts), int32s(sizes))
    stops = [r.last + (1 if step > 0 else -1) for r, step in zip(ranges, steps, strict=True)]
    open_ends = sum(1 << axis for axis, stop in enumerate(stops) if stop < 0 or is_whole[axis])
    return builtin(
        "STRIDED_SLICE", node.output, *node.inputs, int32s(starts), int32s(stops), int32s(steps), endMask=open_ends
    )


@rewrite(ops.Concat)
def write_concat(node: Node) -> Value:
    assert isinstance(node.op, ops.Concat)
    return builtin("CONCATENATION", node.output, *node.inputs, axis=node.op.axis)


@rewrite(ops.Pad)
def write_pad(node: Node) -> Value:
    assert isinstance(node.op, ops.Pad)
    x, fill = node.inputs
    if x.dtype.kind == "f" and scalar(fill) == 0:
        return builtin("PAD", node.output, x, int32s(node.op.pads))
    return builtin("PADV2", node.output, x, int32s(node.op.pads), fill)


@rewrite(ops.Gather)
def write_gather(node: Node) -> Value:
    assert isinstance(node.op, ops.Gather)
    (x, indices), extent = node.inputs, node.inputs[0].shape[node.op.axis]
    if indices.dtype not in (INT32, INT64):
        indices = ops.Cast(INT64)(indices)
    if indices.data is not None and (indices.data >= -extent).all():
        indices = ops.Where(ops.Less(indices, 0), ops.Add(indices, extent), indices)
    return builtin("GATHER", node.output, x, indices, axis=node.op.axis)


@rewrite(ops.Reduce)
def write_reduce(node: Node) -> Value:
    assert isinstance(node.op, ops.Reduce)
    code = (_BOOLEAN_REDUCTIONS if node.output.dtype == BOOL else _REDUCTIONS)[node.op.reduction]
    return builtin(code, node.output, *node.inputs, int32s(node.op.axes), keepDims=True)


@rewrite(ops.ArgReduce)
def write_arg_reduce(node: Node) -> Value:
    assert isinstance(node.op, ops.ArgReduce)
    (x,), axis = node.inputs, node.op.axis
    result = TensorType(replaced(x.shape, axis), INT64)
    found = builtin(f"ARG_{node.op.reduction.upper()}", result, x, int32s([axis]), outputType=type_code(INT64))
    return ops.reshape(found, node.output.shape)


@rewrite(ops.Softmax)
def recognise_softmax(node: Node) -> Value:
    assert isinstance(node.op, ops.Softmax)
    (x,), beta = node.inputs, 1.0
    if node.op.log:
        return builtin("LOG_SOFTMAX", x, x)
    scaling = sole_producer(x, ops.Mul)
    factor = scalar(scaling.inputs[1]) if scaling and scaling.inputs[0].shape == x.shape else None
    if scaling and factor and 0 < factor < np.inf and x.dtype == FLOAT32:
        x, beta = scaling.inputs[0], factor
    return builtin("SOFTMAX", x, x, beta=beta)


@rewrite(ops.TopK)
def write_top_k(node: Node) -> Replacement:
    assert isinstance(node.op, ops.TopK)
    op = Builtin("TOPK_V2", tuple(y.type for y in node.outputs))
    return op.apply(*node.inputs, np.int32(node.op.k)) if node.op.largest else None


@rewrite(ops.MatMul)
def write_matmul(node: Node) -> Value:
    return builtin("BATCH_MATMUL", node.output, *node.inputs)


@rewrite(Custom)
def write_custom(node: Node) -> Replacement:
    op = node.op
    assert isinstance(op, Custom)
    omitted = tuple(k for k, operand in enumerate(op.operands) if operand is None)
    named = (("customCode", custom_code(op.operator)), ("customOptions", custom_options(op)))
    return Builtin("CUSTOM", op.results, named, omitted=omitted).apply(*node.inputs)


def custom_options(op: Custom) -> bytes:
    """Attributes become a FlexBuffers map, unless the plugin reads the options' bytes itself."""
    attributes = {name: list(x) if isinstance(x, tuple) else x for name, x in op.attributes}
    given = attributes.get("custom_options")
    return given if isinstance(given, bytes) else bytes(flexbuffers.Dumps(attributes))


def custom_code(operator: CustomOperator) -> str:
    return f"{operator.name}{DOMAIN_MARK}{operator.domain}" if operator.domain else operator.name


SPELLING = [merge_axes, work_along_last_axis, spell_out_normalize, transform_by_matrix, search_backwards]
WRITING = [
    write_broadcast,
    write_reshape,
    write_transpose,
    write_slice,
    write_concat,
    write_pad,
    write_gather,
    write_reduce,
    write_arg_reduce,
    write_top_k,
    write_matmul,
    write_custom,
]
