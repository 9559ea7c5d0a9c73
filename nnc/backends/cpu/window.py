"""What the plans for a sliding-window layer have in common, and the simplest of them: a pool's."""

from abc import ABC, abstractmethod

from nnc import ops
from nnc.backends.cpp import Constant, Instance, element_type, struct
from nnc.backends.cpu.formulas import epilogue_geometry, epilogue_type
from nnc.backends.cpu.tiling import chunks_for
from nnc.backends.geometry import Plane
from nnc.backends.kernel import Kernel, Pitches, Task
from nnc.backends.layer import Layer
from nnc.backends.tables import average_shares
from nnc.ir import FLOAT32, divide_up
from nnc.targets import InstructionSet


class WindowPlan(ABC):
    """One way to compute a sliding-window layer."""

    cycles: float  # Its estimated cost.

    def __init__(self, layer: Layer, isa: InstructionSet) -> None:
        assert isinstance(layer.op, ops.Filter | ops.Pool)
        self.layer = layer
        self.isa = isa
        self.window = layer.op.window
        self.plane = Plane.of(self.window, layer.inputs[0].shape, layer.output.shape)

    @abstractmethod
    def kernel(self, pitch: Pitches) -> Kernel: ...

    def as_stage(self) -> "WindowPlan | None":
        """The plan for computing the layer a row at a time, in a row pipeline, if there is one."""
        return self

    def task(self) -> Task:
        return self.layer.pitched_task(self.kernel)

    def geometry(self, pitch: Pitches) -> dict[str, Constant]:
        return {**vars(self.plane), "in_pitch": pitch(self.layer.inputs[0]), **epilogue_geometry(self.layer, pitch)}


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
            chunks=chunks_for(self.cycles),
        )
