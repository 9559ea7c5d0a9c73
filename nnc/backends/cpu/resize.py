"""The task of a resize. Constant tables are its parameters; those that a run computes are further inputs."""

from collections.abc import Iterator
from dataclasses import replace
from math import prod

from nnc import ops
from nnc.backends.cpp import Constant, Instance, element_type, struct
from nnc.backends.cpu.formulas import epilogue_geometry, epilogue_type
from nnc.backends.cpu.tiling import chunks_for
from nnc.backends.kernel import Kernel, Pitches, Task
from nnc.backends.layer import Layer, packed_taps, resampling_sizes
from nnc.ir import most
from nnc.targets import InstructionSet


def resize_tasks(layer: Layer, op: ops.Resize, isa: InstructionSet) -> Iterator[Task]:
    x, *tables = layer.inputs
    computed = tables if any(table.data is None for table in tables) else []
    sizes = resampling_sizes(x, op.axes, [table.shape for table in tables[::2]])
    taps = None if computed else packed_taps([table.data for table in tables])
    batch, channels = prod(x.shape[: op.axes[0]]), sizes["channels"]
    in_pixels = op.axes[-1] == x.rank - 2  # Whether its pixels are the tensor's own rows, as an epilogue's are.
    cycles = (most(sizes["taps_w"]) + 3) / min(most(channels), isa.lanes)

    def kernel(pitch: Pitches) -> Kernel:
        pixel_pitch = pitch if in_pixels else lambda _: channels
        pitches: dict[str, Constant] = {"table_pitch": tuple(map(pitch, computed))} if computed else {}
        pitches |= epilogue_geometry(layer, pixel_pitch)
        geometry = struct("Geometry", batch=batch, **sizes, in_pitch=pixel_pitch(x), **pitches)
        arguments = (geometry, epilogue_type(layer), element_type(x.dtype), element_type(tables[1].dtype))
        return Kernel(
            Instance("Resize", "kernels/resize.h", (*arguments, len(computed)) if computed else arguments),
            f"resize, {sizes['taps_h']}x{sizes['taps_w']} taps",
            taps,
            scratch_bytes=4 * sizes["in_w"] * channels,
            chunks=chunks_for(cycles, layer.output.size),
        )

    task = layer.pitched_task(kernel, accepts_pitch=in_pixels)
    yield replace(task, inputs=(x, *computed, *layer.operands))
