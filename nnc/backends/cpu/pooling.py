"""The plan for a max, an average or a sum pool."""

from nnc import ops
from nnc.backends.cpp import Instance, element_type, struct
from nnc.backends.cpu.epilogue import epilogue_type
from nnc.backends.cpu.tiling import claims_for
from nnc.backends.cpu.window import WindowPlan
from nnc.backends.kernel import Kernel, Pitches
from nnc.backends.layer import Layer
from nnc.backends.tables import average_shares
from nnc.ir import FLOAT32, divide_up
from nnc.targets import InstructionSet


class Pooling(WindowPlan):
    def __init__(self, layer: Layer, isa: InstructionSet) -> None:
        super().__init__(layer, isa)
        self.cycles = 2 * self.plane.out_pixels * divide_up(self.plane.in_channels, isa.lanes) * self.plane.taps

    def kernel(self, pitch: Pitches) -> Kernel:
        op, (x,), geometry = self.layer.op, self.layer.inputs, self.geometry(pitch)
        if x.dtype != FLOAT32:
            geometry["input_zero"] = op.zero_point if isinstance(op, ops.SumPool) else 0
        sums = not isinstance(op, ops.MaxPool)
        arguments = (struct("Geometry", **geometry), sums, epilogue_type(self.layer), element_type(x.dtype))
        return Kernel(
            Instance("Pool", "kernels/pool.h", arguments),
            f"{op.kind.removesuffix('Pool').lower()} pool {self.window}",
            average_shares(op, x.shape) if isinstance(op, ops.AveragePool) else None,
            claims=claims_for(self.cycles),
        )
