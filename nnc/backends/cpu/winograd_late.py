"""Winograd convolution that transforms weights as it uses them: more arithmetic, for a quarter of the traffic."""

from collections.abc import Sequence
from dataclasses import replace

from nnc import ops
from nnc.backends.cpp import Instance
from nnc.backends.cpu.tiling import Tile, heights
from nnc.backends.cpu.winograd import Winograd, transform_type
from nnc.backends.layer import Layer
from nnc.ir import Array, divide_up
from nnc.targets import InstructionSet

_SUMS = 24  # The registers that the transform of the weights leaves free.
_CHUNK = 16  # The channels must come in multiples of this.
_MOST_CHANNELS = 1024  # It keeps one running sum, which would lose accuracy over more.
_SLOWDOWN = 1.35  # Its loads and its arithmetic are both at their limits, and get in each other's way.


class LateWinograd(Winograd):
    @staticmethod
    def suits(layer: Layer, isa: InstructionSet) -> bool:
        """Its tile reads a factor for every multiply-add, which only some processors do for nothing."""
        assert isinstance(layer.op, ops.Conv)
        is_3x3 = (layer.op.window.kernel, layer.op.window.strides) == ((3, 3), (1, 1))
        channels = layer.inputs[0].shape[-1]
        return isa.broadcasts_operands and is_3x3 and channels % _CHUNK == 0 and channels <= _MOST_CHANNELS

    @property
    def stored(self) -> int:
        return self.plane.taps

    def _tiles(self, block: int) -> Sequence[tuple[Tile, float]]:
        plane, down, across = self.plane, self.down, self.across
        counts = heights(block, max(_SUMS // across.points, 1))
        transform = down.weight_operations * plane.kernel_w + down.points * across.weight_operations
        steps = plane.in_channels * divide_up(plane.out_channels, self.isa.lanes)
        operations = block + sum(counts.values()) * transform / self.points
        tile = Tile(max(counts), 1, min(counts), 1, self.isa.lanes)
        return [(tile, _SLOWDOWN * steps * operations / self.isa.multiply_adds)]

    def _stored_weights(self, taps: Array) -> Array:
        return taps.swapaxes(0, 1)

    def _spare_weights(self, taps: Array) -> tuple[Array, ...]:
        return ()

    def _weights_type(self) -> tuple[Instance, ...]:
        down, across = (transform_type(replace(x, to_points=x.weights_to_points)) for x in (self.down, self.across))
        return (Instance("LateWeights", "kernels/winograd_late.h", (down, across)),)

    def _describe(self, tile: Tile) -> str:
        return "weights transformed in registers"

    def _input_floats(self) -> int:
        return self.block * self.plane.in_channels
