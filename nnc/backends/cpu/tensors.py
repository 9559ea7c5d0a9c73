"""Tasks for the operators whose kernels take dense tensors of a fixed rank."""

from collections.abc import Iterator, Sequence
from math import prod

import numpy as np

from nnc import ops
from nnc.backends.cpp import Constant, Instance, Method, element_type, literal, struct
from nnc.backends.cpu.formulas import epilogue_geometry, epilogue_type, scalar_formula, vector_formula
from nnc.backends.cpu.tiling import best_tile, chunks_for, even_block
from nnc.backends.geometry import Lines
from nnc.backends.kernel import Kernel, Pitches, Task
from nnc.backends.layer import Layer
from nnc.backends.tables import matrix_numbers, resize_taps
from nnc.ir import FLOAT32, Shape, Value, divide_up
from nnc.ops.custom import Custom
from nnc.ops.pixels import LUMA, ReadPixels
from nnc.targets import InstructionSet

_MESSAGE_BYTES = 1024  # As in cpp_runtime/model/custom.h.


def _dense(value: Value) -> int:
    return value.shape[-1]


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
    combine = ops.Formula.of(function, 2)
    start = Method(
        f"NNC_INLINE {element_type(x.dtype)} identity()", (f"return {literal(np.array(identity, x.dtype))};",)
    )
    divisor = x.size // layer.output.size if op.reduction == "mean" else 1
    geometry = struct("Geometry", **Lines.of(x.shape, op.axes)._asdict(), divisor=divisor)
    if x.dtype == FLOAT32:
        type_ = Instance("Reduce", "kernels/lines.h", (geometry, vector_formula(combine, start)))
    else:
        arguments = (geometry, scalar_formula(combine, [x.dtype] * 2, start), element_type(x.dtype))
        type_ = Instance("PlainReduce", "kernels/plain.h", arguments)
    yield layer.dense_task(Kernel(type_, op.reduction, chunks=chunks_for(3 * x.size / isa.lanes)))


def arg_reduce_tasks(layer: Layer, op: ops.ArgReduce, isa: InstructionSet) -> Iterator[Task]:
    (x,) = layer.inputs
    geometry = struct("Geometry", **Lines.of(x.shape, [op.axis])._asdict(), largest=op.reduction == "max", last=op.last)
    type_ = Instance("ArgReduce", "kernels/plain.h", (geometry, element_type(x.dtype)))
    yield layer.dense_task(Kernel(type_, f"arg{op.reduction}", chunks=chunks_for(2 * x.size)))


def softmax_tasks(layer: Layer, op: ops.Softmax, isa: InstructionSet) -> Iterator[Task]:
    (x,) = layer.inputs
    type_ = Instance(
        "Softmax", "kernels/lines.h", (struct("Geometry", **Lines.of(x.shape, [op.axis])._asdict()), op.log)
    )
    cycles = 20 * x.size / min(isa.lanes, x.shape[-1])
    yield layer.dense_task(Kernel(type_, "log softmax" if op.log else "softmax", chunks=chunks_for(cycles)))


def normalize_tasks(layer: Layer, op: ops.Normalize, isa: InstructionSet) -> Iterator[Task]:
    (x,) = layer.inputs
    lines, channels = Lines.of(x.shape, op.axes)._asdict(), x.shape[-1] if x.rank else 1
    pitches = epilogue_geometry(layer, lambda _: channels)
    geometry = struct("Geometry", **lines, **pitches, channels=channels, epsilon=float(op.epsilon))
    type_ = Instance("Normalize", "kernels/lines.h", (geometry, epilogue_type(layer)))
    yield layer.dense_task(Kernel(type_, "normalize", chunks=chunks_for(8 * x.size / isa.lanes)))


def matmul_tasks(layer: Layer, op: ops.MatMul, isa: InstructionSet) -> Iterator[Task]:
    a = layer.inputs[0]
    *leading, rows, columns = layer.output.shape
    batch, depth = prod(leading), a.shape[-1]
    matrices = matrix_numbers(layer)
    sizes: dict[str, Constant] = {"batch": batch, "rows": rows, "depth": depth, "columns": columns}
    if a.dtype != FLOAT32:
        type_ = Instance("PlainMatMul", "kernels/plain.h", (struct("Geometry", **sizes), element_type(a.dtype)))
        yield layer.dense_task(Kernel(type_, "plain matrix product", matrices, chunks=chunks_for(layer.node.flops)))
        return
    tile, cycles = best_tile(isa, rows, depth, columns)
    block_tiles = even_block(divide_up(rows, tile.rows), min(isa.cache_bytes // 4 // (4 * depth), 256) // tile.rows)
    geometry = struct("Geometry", **sizes, **epilogue_geometry(layer, _dense), block_tiles=block_tiles)
    type_ = Instance("MatMul", "kernels/matmul.h", (geometry, tile.type, epilogue_type(layer)))
    scratch_bytes = 4 * depth * tile.width
    yield layer.dense_task(
        Kernel(type_, f"matrix product, {tile}", matrices, scratch_bytes, chunks_for(batch * cycles))
    )


def resize_tasks(layer: Layer, op: ops.Resize, isa: InstructionSet) -> Iterator[Task]:
    x, *tables = layer.inputs
    dtype = tables[1].dtype
    taps = resize_taps([table.data for table in tables])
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
            **epilogue_geometry(layer, pixel_pitch),
        )
        return Kernel(
            Instance(
                "Resize",
                "kernels/resize.h",
                (geometry, epilogue_type(layer), element_type(x.dtype), element_type(dtype)),
            ),
            f"resize, {taps_h}x{taps_w} taps",
            np.concatenate([table.reshape(-1) for table in taps]),
            scratch_bytes=4 * in_w * channels,
            chunks=chunks_for(layer.output.size / min(channels, isa.lanes) * (taps_w + 3)),
        )

    yield layer.pitched_task(kernel, accepts_pitch=in_pixels)


def pad_tasks(layer: Layer, op: ops.Pad, isa: InstructionSet) -> Iterator[Task]:
    x, y = layer.inputs[0], layer.output
    # The axes after the last padded one merge into it, to make the rows long.
    last = max((axis for axis, pad in enumerate(op.pads) if any(pad)), default=0)

    def merged(values: Sequence[int]) -> Shape:
        return (*values[:last], prod(values[last : last + 1]) * prod(x.shape[last + 1 :]))

    before = merged([before for before, _ in op.pads] or [0])
    geometry = struct("Geometry", rank=last + 1, in_shape=merged(x.shape), out_shape=merged(y.shape), before=before)
    type_ = Instance("Pad", "kernels/copy.h", (geometry, element_type(x.dtype)))
    yield layer.dense_task(Kernel(type_, "pad", chunks=chunks_for(y.size / 2)))


def gather_tasks(layer: Layer, op: ops.Gather, isa: InstructionSet) -> Iterator[Task]:
    x, indices = layer.inputs
    outer, extent, inner = Lines.around(x.shape, op.axis, op.axis)
    geometry = struct("Geometry", outer=outer, extent=extent, inner=inner, count=indices.size)
    if not op.is_in_range(x, indices):
        type_ = Instance("IndicesInRange", "kernels/copy.h", (geometry, element_type(indices.dtype)))
        failure = f"layer {layer.node.name!r}: an index is out of range for an axis of {extent}"
        yield Task((layer.node,), (indices,), (), lambda _: Kernel(type_, "check indices", failure=failure))
    gather = Instance("Gather", "kernels/copy.h", (geometry, element_type(x.dtype), element_type(indices.dtype)))
    yield layer.dense_task(Kernel(gather, "gather", chunks=chunks_for(layer.output.size)))


def custom_tasks(layer: Layer, op: Custom, isa: InstructionSet) -> Iterator[Task]:
    type_ = Instance("Custom", "model/custom.h", ())
    kernel = Kernel(type_, f"custom operator {op.kind}", scratch_bytes=_MESSAGE_BYTES + op.scratch_bytes)
    yield layer.dense_task(kernel)


def pixel_tasks(layer: Layer, op: ReadPixels, isa: InstructionSet) -> Iterator[Task]:
    (x,) = layer.inputs
    *rows, width, in_bytes = x.shape
    positions = struct("Pixel", in_bytes=in_bytes, count=len(op.positions), positions=op.positions, luma=LUMA)
    type_ = Instance(
        "ReadPixels", "kernels/pixels.h", (struct("Geometry", rows=prod(rows), width=width), positions, op.is_luma)
    )
    kernel = Kernel(type_, f"pixels, {op.source} to {op.result}", chunks=chunks_for(x.size / 4), takes_row_stride=True)
    yield layer.dense_task(kernel)
