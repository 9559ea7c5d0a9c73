"""Tasks for the operators whose kernels take dense tensors of a fixed rank."""

from collections.abc import Iterator, Sequence
from math import prod

import numpy as np

from nnc import ops
from nnc.backends.cpp import Constant, Instance, Method, element_type, literal, struct
from nnc.backends.cpu.formulas import as_formula, scalar_formula, vector_formula
from nnc.backends.cpu.layer import Layer
from nnc.backends.cpu.tiling import best_tile, claims_for, divide_up, even_block
from nnc.backends.kernel import Kernel, Pitches, Task
from nnc.ir import FLOAT32, Array, Shape, Value
from nnc.targets import InstructionSet


def _task(layer: Layer, kernel: Kernel) -> Task:
    return Task((layer.node,), (*layer.inputs, *layer.operands), (layer.output,), lambda _: kernel)


def _dense(value: Value) -> int:
    return value.shape[-1]


def as_lines(shape: Shape, axes: Sequence[int]) -> dict[str, Constant]:
    """`shape` as [outer, extent, inner], where `axes` are the extent."""
    axes = [axis for axis in axes if shape[axis] > 1] or [len(shape)]
    outer, extent, inner = prod(shape[: axes[0]]), prod(shape[axes[0] : axes[-1] + 1]), prod(shape[axes[-1] + 1 :])
    return {"outer": outer, "extent": extent, "inner": inner}


def reduce_tasks(layer: Layer, op: ops.Reduce, isa: InstructionSet) -> Iterator[Task]:
    (x,) = layer.inputs
    is_bool = x.dtype.kind == "b"
    function, identity = {
        "sum": (ops.Add, 0),
        "mean": (ops.Add, 0),
        "product": (ops.Mul, 1),
        "max": (ops.Or if is_bool else ops.Max, ops.lowest(x.dtype)),
        "min": (ops.And if is_bool else ops.Min, ops.highest(x.dtype)),
    }[op.reduction]
    combine = as_formula(function, 2)
    start = Method(
        f"NNC_INLINE {element_type(x.dtype)} identity()", (f"return {literal(np.array(identity, x.dtype))};",)
    )
    divisor = x.size // layer.output.size if op.reduction == "mean" else 1
    geometry = struct("Geometry", **as_lines(x.shape, op.axes), divisor=divisor)
    if x.dtype == FLOAT32:
        type_ = Instance("Reduce", "kernels/lines.h", (geometry, vector_formula(combine, start)))
    else:
        arguments = (geometry, scalar_formula(combine, [x.dtype] * 2, start), element_type(x.dtype))
        type_ = Instance("PlainReduce", "kernels/plain.h", arguments)
    yield _task(layer, Kernel(type_, op.reduction, claims=claims_for(3 * x.size / isa.lanes)))


def arg_reduce_tasks(layer: Layer, op: ops.ArgReduce, isa: InstructionSet) -> Iterator[Task]:
    (x,) = layer.inputs
    geometry = struct("Geometry", **as_lines(x.shape, [op.axis]), largest=op.reduction == "max", last=op.last)
    type_ = Instance("ArgReduce", "kernels/plain.h", (geometry, element_type(x.dtype)))
    yield _task(layer, Kernel(type_, f"arg{op.reduction}", claims=claims_for(2 * x.size)))


def softmax_tasks(layer: Layer, op: ops.Softmax, isa: InstructionSet) -> Iterator[Task]:
    (x,) = layer.inputs
    type_ = Instance("Softmax", "kernels/lines.h", (struct("Geometry", **as_lines(x.shape, [op.axis])), op.log))
    cycles = 20 * x.size / min(isa.lanes, x.shape[-1])
    yield _task(layer, Kernel(type_, "log softmax" if op.log else "softmax", claims=claims_for(cycles)))


def normalize_tasks(layer: Layer, op: ops.Normalize, isa: InstructionSet) -> Iterator[Task]:
    (x,) = layer.inputs
    lines, channels = as_lines(x.shape, op.axes), x.shape[-1] if x.rank else 1
    pitches = layer.epilogue_geometry(lambda _: channels)
    geometry = struct("Geometry", **lines, **pitches, channels=channels, epsilon=float(op.epsilon))
    type_ = Instance("Normalize", "kernels/lines.h", (geometry, layer.formula_type))
    yield _task(layer, Kernel(type_, "normalize", claims=claims_for(8 * x.size / isa.lanes)))


def matrix_numbers(layer: Layer) -> Array:
    """For each matrix of a product, which matrices of its two factors it takes."""
    leading = layer.output.shape[:-2]
    numbers = [np.broadcast_to(np.arange(prod(x.shape[:-2])).reshape(x.shape[:-2]), leading) for x in layer.inputs]
    return np.stack(numbers, axis=-1).astype(np.int32)


def matmul_tasks(layer: Layer, op: ops.MatMul, isa: InstructionSet) -> Iterator[Task]:
    a = layer.inputs[0]
    *leading, rows, columns = layer.output.shape
    batch, depth = prod(leading), a.shape[-1]
    matrices = matrix_numbers(layer)
    sizes: dict[str, Constant] = {"batch": batch, "rows": rows, "depth": depth, "columns": columns}
    if a.dtype != FLOAT32:
        type_ = Instance("PlainMatMul", "kernels/plain.h", (struct("Geometry", **sizes), element_type(a.dtype)))
        yield _task(layer, Kernel(type_, "plain matrix product", matrices, claims=claims_for(layer.node.flops)))
        return
    tile, cycles = best_tile(isa, rows, depth, columns)
    block_tiles = even_block(divide_up(rows, tile.rows), min(isa.cache_bytes // 4 // (4 * depth), 256) // tile.rows)
    geometry = struct("Geometry", **sizes, **layer.epilogue_geometry(_dense), block_tiles=block_tiles)
    type_ = Instance("MatMul", "kernels/matmul.h", (geometry, tile.type, layer.formula_type))
    yield _task(
        layer, Kernel(type_, f"matrix product, {tile}", matrices, 4 * depth * tile.width, claims_for(batch * cycles))
    )


def resize_tasks(layer: Layer, op: ops.Resize, isa: InstructionSet) -> Iterator[Task]:
    x, *tables = layer.inputs
    dtype = tables[1].dtype
    taps = [pack_taps(indices.data, weights.data) for indices, weights in zip(tables[::2], tables[1::2], strict=True)]
    if len(taps) == 1:
        taps.insert(0, pack_taps(np.zeros((1, 1)), np.ones((1, 1), dtype)))
    (out_h, taps_h), (out_w, taps_w) = (table.shape for table in taps)
    first, last = op.axes[0], op.axes[-1]
    in_w, channels = x.shape[last], prod(x.shape[last + 1 :])
    in_pixels = last == x.rank - 2  # Whether the kernel's pixels are the tensor's own rows, as an epilogue's are.

    def kernel(pitch: Pitches) -> Kernel:
        pixel_pitch = pitch if in_pixels else lambda _: channels
        geometry = struct(
            "Geometry",
            batch=prod(x.shape[:first]),
            in_h=prod(x.shape[first:last]),
            in_w=in_w,
            in_pitch=pixel_pitch(x),
            out_h=out_h,
            out_w=out_w,
            channels=channels,
            taps_h=taps_h,
            taps_w=taps_w,
            **layer.epilogue_geometry(pixel_pitch),
        )
        return Kernel(
            Instance(
                "Resize", "kernels/resize.h", (geometry, layer.formula_type, element_type(x.dtype), element_type(dtype))
            ),
            f"resize, {taps_h}x{taps_w} taps",
            np.concatenate([table.reshape(-1) for table in taps]),
            scratch_bytes=4 * in_w * channels,
            claims=claims_for(layer.output.size / min(channels, isa.lanes) * (taps_w + 3)),
        )

    yield Task((layer.node,), (x, *layer.operands), (layer.output,), kernel, in_pixels, layer.overwritable)


def pack_taps(indices: Array | None, weights: Array | None) -> Array:
    assert indices is not None and weights is not None
    taps = np.empty(
        indices.shape, [("index", np.int32), ("weight", np.float32 if weights.dtype.kind == "f" else np.int32)]
    )
    taps["index"], taps["weight"] = indices, weights
    return taps


def pad_tasks(layer: Layer, op: ops.Pad, isa: InstructionSet) -> Iterator[Task]:
    x, y = layer.inputs[0], layer.output
    # The axes after the last padded one merge into it, to make the rows long.
    last = max((axis for axis, pad in enumerate(op.pads) if any(pad)), default=0)

    def merged(values: Sequence[int]) -> Shape:
        return (*values[:last], prod(values[last : last + 1]) * prod(x.shape[last + 1 :]))

    before = merged([before for before, _ in op.pads] or [0])
    geometry = struct("Geometry", rank=last + 1, in_shape=merged(x.shape), out_shape=merged(y.shape), before=before)
    type_ = Instance("Pad", "kernels/copy.h", (geometry, element_type(x.dtype)))
    yield _task(layer, Kernel(type_, "pad", claims=claims_for(y.size / 2)))


def gather_tasks(layer: Layer, op: ops.Gather, isa: InstructionSet) -> Iterator[Task]:
    x, indices = layer.inputs
    outer, extent, inner = prod(x.shape[: op.axis]), x.shape[op.axis], prod(x.shape[op.axis + 1 :])
    geometry = struct("Geometry", outer=outer, extent=extent, inner=inner, count=indices.size)
    if indices.data is None or indices.data.min() < -extent or indices.data.max() >= extent:
        type_ = Instance("IndicesInRange", "kernels/copy.h", (geometry, element_type(indices.dtype)))
        failure = f"layer {layer.node.name!r}: an index is out of range for an axis of {extent}"
        yield Task((layer.node,), (indices,), (), lambda _: Kernel(type_, "check indices", failure=failure))
    gather = Instance("Gather", "kernels/copy.h", (geometry, element_type(x.dtype), element_type(indices.dtype)))
    yield _task(layer, Kernel(gather, "gather", claims=claims_for(layer.output.size)))
