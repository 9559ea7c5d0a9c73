"""The plan for a depthwise convolution. Mirrors cpp_runtime/kernels/depthwise.h."""

from typing import NamedTuple

import numpy as np

from nnc import ops
from nnc.backends.cpp import Constant, Instance, element_type, struct
from nnc.backends.cpu.arithmetic import product_type
from nnc.backends.cpu.formulas import epilogue_type, is_short
from nnc.backends.cpu.tiling import Tile
from nnc.backends.cpu.window import WindowPlan
from nnc.backends.geometry import Plane
from nnc.backends.kernel import Kernel, Panels, Pitches
from nnc.backends.layer import Layer
from nnc.ir import FLOAT16, INT32, Array, Extent, divide_up, is_sized, most
from nnc.ops.reduction import is_long_sum
from nnc.targets import InstructionSet

_HEADER = "kernels/depthwise.h"
_FLOAT_PIXELS = 8  # Enough independent sums to hide a multiply-add's latency.
_MOST_SLICES_IN_GROUP = 4
_GROUP_PENALTY = 1.25  # Groups share no loads, and their loads straddle cache lines.
_GATHER_PENALTY = 0.25  # With a stride, each further pixel of a group has its own load.
_PARTIAL_SLICE_PENALTY = 1.2
_LONE_PIXEL_PENALTY = 2  # It tests for padding, and loads every weight for itself.


class Slice(NamedTuple):
    """The channels that a tile computes together. Mirrors cpp_runtime/kernels/depthwise_slices.h."""

    type: Instance
    most_pixels: int
    weights: Array  # [channels, taps]
    bias: Array  # In the order of the sums.
    geometry: dict[str, Constant]
    description: str = ""


class Depthwise(WindowPlan):
    def __init__(self, layer: Layer, isa: InstructionSet) -> None:
        super().__init__(layer, isa)
        self.cycles = self.plane.out_pixels * divide_up(self.plane.in_channels, isa.lanes) * self.plane.taps
        self._vectors = 2 if isinstance(layer.op, ops.IntegerConv) and not isa.slides_depthwise else 1

    def kernel(self, pitch: Pitches) -> Kernel:
        weights, bias = self.layer.weights_and_bias()
        group = self._group(pitch)
        channels = self._slice(np.tile(weights.reshape(len(weights), -1), (group, 1)), np.tile(bias, group))
        width = self.extents.out_w if group == 1 else _unpadded_width(self.plane) // group
        pixels, last_pixels = tile_pixels(width, channels.most_pixels)
        tile = Tile(pixels, self._vectors, pixels, self._vectors, self.isa.lanes, self.isa.lane_bytes)
        overhang = {} if last_pixels else {"overhang": self._overhang()}
        geometry = struct("Geometry", **self.geometry(pitch), **channels.geometry, **overhang)
        arguments = (geometry, pixels, last_pixels, epilogue_type(self.layer), channels.type, group)
        return Kernel(
            Instance("Depthwise", _HEADER, arguments),
            f"depthwise {self.window}{channels.description}" + f", {group} pixels together" * (group > 1),
            tile.pack(channels.bias[None], channels.weights.T[None]),
            chunks=self.chunks,
            panels={self.layer.node: Panels(tile.width, tile.padded(len(channels.weights)), channels.weights.itemsize)},
        )

    def _group(self, pitch: Pitches) -> int:
        """How many neighbouring pixels count as one."""
        layer, plane = self.layer, self.plane
        pitches = {pitch(layer.inputs[0]), pitch(layer.output), *layer.operand_pitches(pitch)}
        is_fixed = not is_sized(self.extents.in_w, self.extents.out_w, self.extents.pad_left)
        is_inlined = layer.epilogue is None or is_short(layer.epilogue)
        can_gather = plane.stride_w == 1 or self._vectors == 2  # Only an IntegerSlice gathers pixels that lie apart.
        if not (can_gather and is_fixed and is_inlined and pitches <= {0, plane.in_channels}):
            return 1
        return best_group(plane, self._vectors * self.isa.lanes)

    def _overhang(self) -> tuple[int, int]:
        """The most padding that a row's windows read, on its left and on its right."""
        extents = self.extents
        return most(extents.pad_left), most(extents.reach(1, extents.out_w)[1] - extents.pad_left - extents.in_w)

    def _slice(self, weights: Array, bias: Array) -> Slice:
        op, isa = self.layer.op, self.isa
        if not isinstance(op, ops.IntegerConv):
            is_long = is_long_sum(self.plane.taps, isa.lane_bytes)
            if isa.slides_depthwise and isa.lanes > 1 and not is_long:  # Single floats have 32 registers of their own.
                return Slice(
                    Instance("SlidingFloatSlice", _HEADER, ()), isa.integer_depthwise_pixels, weights, bias, {}
                )
            type_ = Instance("PlainSlice", _HEADER, (element_type(weights.dtype), is_long))
            description = ", float16" * (weights.dtype == FLOAT16) + ", summed in blocks" * is_long
            return Slice(type_, _FLOAT_PIXELS, weights, bias, {}, description)
        byte, zero = element_type(self.layer.inputs[0].dtype), op.input_zero
        if isa.slides_depthwise:
            weights = narrow if np.array_equal(narrow := weights.astype(np.int8), weights) else weights
            bias = (bias - zero * weights.sum(axis=1, dtype=np.int64)).astype(INT32)
            zero = zero if op.window.is_padded else 0  # So that more layers share their code.
            type_ = Instance("SlidingSlice", _HEADER, (byte, element_type(weights.dtype)))
        else:
            if not isa.pairs.takes_halves:  # Then one vector sums a slice's even channels, and one the odd.
                bias = np.pad(bias, (0, -len(bias) % (2 * isa.lanes))).reshape(-1, isa.lanes, 2).swapaxes(1, 2).ravel()
            type_ = Instance("IntegerSlice", _HEADER, (product_type(isa.pairs), byte))
        return Slice(type_, isa.integer_depthwise_pixels, weights, bias, {"input_zero": zero}, ", int8")


def best_group(plane: Plane[int], width: int) -> int:
    """The number of pixels together that takes the fewest slices of `width` channels for a row."""

    def slices(pixels: int) -> float:
        whole, rest = divmod(pixels * plane.in_channels, width)
        return whole + _PARTIAL_SLICE_PENALTY * (rest > 0)

    def cost(group: int) -> float:
        groups = _unpadded_width(plane) // group
        lone = plane.out_w - groups * group
        gathering = _GATHER_PENALTY * (group - 1) * (plane.stride_w > 1)
        return (_GROUP_PENALTY + gathering) * groups * slices(group) + _LONE_PIXEL_PENALTY * lone * slices(1)

    best = min(range(2, _MOST_SLICES_IN_GROUP * width // plane.in_channels + 1), key=cost, default=1)
    return best if cost(best) < plane.out_w * slices(1) else 1


def _unpadded_width(plane: Plane[int]) -> int:
    """How many of a row's windows meet no padding."""
    starts = plane.in_w + plane.pad_left - (plane.kernel_w - 1) * plane.dilation_w
    return max(min(divide_up(starts, plane.stride_w), plane.out_w) - divide_up(plane.pad_left, plane.stride_w), 0)


def tile_pixels(width: Extent, limit: int) -> tuple[int, int]:
    """In each tile of a row, and in its last. 0 stands for a row that is cut at run time."""
    if not isinstance(width, int):
        return min(most(width), limit), 0
    pixels = divide_up(width, divide_up(width, limit))
    return pixels, (width - 1) % pixels + 1
