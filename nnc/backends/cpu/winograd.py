"""Plans for Winograd convolution, and what each is expected to cost."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from nnc import ops
from nnc.backends.cpp import Constant, Instance, Struct, struct
from nnc.backends.cpu.cook_toom import MOST_POINTS, Transform, cook_toom
from nnc.backends.cpu.direct import weights_and_bias
from nnc.backends.cpu.formulas import Layer
from nnc.backends.cpu.tiling import best_tile, claims_for, divide_up, even_block, heights
from nnc.backends.cpu.window import WindowPlan
from nnc.backends.kernel import Kernel, Pitches
from nnc.ir import Array
from nnc.targets import InstructionSet

_MOST_ERROR_GROWTH = 30
_FEWEST_PATCHES = 24  # In a block: with fewer, streaming the weights takes longer than using them.
PF = True
_LINE = 16  # Floats in a cache line.


def winograd_plans(layer: Layer, isa: InstructionSet) -> Iterator["Winograd"]:
    """Every variant that is accurate enough for this layer."""
    assert isinstance(layer.op, ops.Conv)
    window = layer.op.window
    if layer.op.groups > 1 or window.is_pointwise or max(window.dilations) > 1:
        return
    if not np.isfinite(weights_and_bias(layer)[0]).all():
        return

    def transforms(taps: int, stride: int) -> list[Transform]:
        if taps <= stride:
            return [cook_toom(1, 1)] if taps == 1 else []
        return [
            cook_toom(n, taps, stride)
            for n in range(2, MOST_POINTS)
            if (n - 1) * stride + taps <= MOST_POINTS + stride - 1
        ]

    for down, across in product(*map(transforms, (1, *window.kernel)[-2:], (1, *window.strides)[-2:])):
        if down.points * across.points > 1 and down.error_growth * across.error_growth <= _MOST_ERROR_GROWTH:
            yield Winograd(layer, isa, down, across)


class Winograd(WindowPlan):
    def __init__(self, layer: Layer, isa: InstructionSet, down: Transform, across: Transform) -> None:
        super().__init__(layer, isa)
        plane = self.plane
        self.down, self.across = down, across
        self.points = down.points * across.points
        self.patches = plane.batch * divide_up(plane.out_h, down.outputs) * divide_up(plane.out_w, across.outputs)
        self.weight_bytes = 4 * self.points * plane.in_channels * plane.out_channels
        fitting = isa.cache_bytes * 3 // 8 // (4 * self.points * plane.in_channels)
        cached = self.weight_bytes <= isa.cache_bytes // 4
        most = max(fitting // 2, 1) if cached else max(fitting, 2 * _FEWEST_PATCHES + 1)
        self.block = even_block(self.patches, most)
        self.blocks = divide_up(self.patches, self.block)
        self.tile, product_cycles = best_tile(isa, self.block, plane.in_channels, plane.out_channels)
        self.cycles = self._cycles(product_cycles, cached)

    def _cycles(self, product_cycles: float, weights_are_cached: bool) -> float:
        """The products overlap with streaming their weights; the transforms come on top."""
        isa, plane, down, across = self.isa, self.plane, self.down, self.across
        products = self.patches / self.block * self.points * product_cycles
        streaming = self.weight_bytes * (1 if weights_are_cached else self.blocks) / isa.memory_bandwidth
        forward = down.inputs * across.operations[0] + across.points * down.operations[0]
        inverse = across.points * down.operations[1] + down.outputs * across.operations[1]
        traffic = self.points * (2 + 2 * isa.vector_bytes / isa.cache_bandwidth)
        transforms = sum(
            self.patches * divide_up(channels, isa.lanes) * (operations / 2 + traffic)
            for channels, operations in ((plane.in_channels, forward), (plane.out_channels, inverse))
        )
        return max(products, streaming) + 0.25 * min(products, streaming) + transforms

    def as_stage(self) -> None:
        return None

    def kernel(self, pitch: Pitches) -> Kernel:
        plane, down, across = self.plane, self.down, self.across
        weights, bias = weights_and_bias(self.layer)
        taps = weights.reshape(plane.out_channels, plane.taps, plane.in_channels).transpose(1, 2, 0)
        transformed = np.kron(down.weights_to_points, across.weights_to_points) @ taps.reshape(plane.taps, -1)

        last_block = self.patches - (self.blocks - 1) * self.block
        tile = replace(self.tile, fewest_rows=min(self.tile.fewest_rows, *heights(last_block, self.tile.rows)))
        large_input, large_output = (
            x.type.nbytes > self.isa.cache_bytes // 2 and pitch(x) == x.shape[-1] and self.blocks > 1
            for x in (self.layer.inputs[0], self.layer.output)
        )
        geometry = struct(
            "Geometry",
            **self.geometry(pitch),
            block_patches=self.block,
            prefetch_input=large_input and PF,
            prefetch_output=large_output and PF,
        )
        arguments = (geometry, tile.type, _transform_type(down), _transform_type(across), self.layer.formula_type)
        return Kernel(
            Instance("Winograd", "kernels/winograd.h", arguments),
            f"winograd F({down.outputs}x{across.outputs}, {plane.kernel_h}x{plane.kernel_w}), {tile}",
            tile.pack(bias[None], transformed.reshape(1, -1, plane.out_channels)),
            scratch_bytes=self._scratch_bytes(),
            # A range that starts inside a block transforms that block's inputs again.
            claims=min(claims_for(self.cycles), max(self.blocks // 8, 1)),
        )

    def _scratch_bytes(self) -> int:
        def odd_lines(floats: int) -> int:
            return (divide_up(floats, _LINE) | 1) * _LINE

        channels, lanes = self.plane.in_channels, self.isa.lanes
        pitch = divide_up(channels, lanes) * lanes if channels % 128 else odd_lines(channels)
        return 4 * self.points * (odd_lines(self.block * pitch) + odd_lines(self.block * self.tile.width))


def _transform_type(transform: Transform) -> Struct:
    def rows(matrix: Array) -> Constant:
        return tuple(tuple(map(float, row)) for row in matrix.astype(np.float32))

    return struct(
        "Transform",
        inputs=transform.inputs,
        points=transform.points,
        outputs=transform.outputs,
        pairs=transform.pairs,
        to_points=rows(transform.to_points),
        from_points=rows(transform.from_points),
    )
