"""What the plans for a sliding-window layer have in common."""

from abc import ABC, abstractmethod

from nnc import ops
from nnc.backends.cpp import Constant
from nnc.backends.cpu.epilogue import epilogue_geometry
from nnc.backends.geometry import Plane
from nnc.backends.kernel import Kernel, Pitches, Task
from nnc.backends.layer import Layer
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
