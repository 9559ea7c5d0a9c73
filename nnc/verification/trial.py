"""Running a graph through some or all of the compiler, on fixed inputs."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from nnc.api import Pipeline
from nnc.interpreter import Interpreter
from nnc.ir import Array, Graph, Output, Value
from nnc.ops import Cast, Concat, Reshape, Sigmoid, Slice, Tanh, Transpose
from nnc.samples import last_of_runs
from nnc.verification.measure import difference, difference_in_steps
from nnc.verification.report import Difference


class CompiledRun(NamedTuple):
    outputs: list[Array]
    fell_back: bool  # From the OpenCL device to the CPU.


@dataclass(frozen=True)
class Trial:
    arrays: list[Array]
    tolerance: float
    running: Mapping[str, Any]  # The arguments of `Artifact.session`.
    sigmoid_noise: float = 0  # The reference's absolute error in a sigmoid or a tanh.
    # For a quantized graph, the share of its range by which a result may move; 0 demands the same bits.
    drift: float | None = None
    runs: int = 1  # Consecutive ones, of which the last is compared.
    allowances: Mapping[str, float] = field(default_factory=dict)  # What some outputs get on top of the tolerance.

    def interpreted(self, graph: Graph) -> list[Array]:
        return last_of_runs(Interpreter(graph).run, self.arrays, self.runs)

    def after_passes(self, graph: Graph, pipeline: Pipeline) -> list[Array]:
        return self.interpreted(pipeline.run_passes(graph))

    def compiled(self, graph: Graph, pipeline: Pipeline) -> list[Array]:
        return self.compiled_run(graph, pipeline).outputs

    def compiled_run(self, graph: Graph, pipeline: Pipeline) -> CompiledRun:
        with TemporaryDirectory(prefix="nnc-verify-") as folder:
            artifact = pipeline.build(pipeline.lower(graph), Path(folder))
            with artifact.session(**self.running) as session:
                fell_back = bool(artifact.manifest.get("opencl")) and session.opencl_device is None
                return CompiledRun(last_of_runs(session.run, self.arrays, self.runs), fell_back)

    def compare(self, graph: Graph, got: list[Array], expected: list[Array]) -> tuple[Difference, ...]:
        return tuple(self.measure(*each) for each in zip(graph.outputs, got, expected, strict=True))

    def measure(self, value: Value, got: Array, expected: Array) -> Difference:
        if self.drift is not None and value.dtype.kind in "iu" and value.quantization:
            return difference_in_steps(value.name, got, expected, self.drift)
        if self.drift == 0:
            return replace(difference(value.name, got, expected, 0), tolerance=0.0)
        tolerance = max(self.tolerance, self.drift or 0) + self.allowances.get(value.name, 0)
        return difference(value.name, got, expected, tolerance, self.sigmoid_noise * _holds_sigmoids(value))


def _holds_sigmoids(value: Value) -> bool:
    if (node := value.producer) is None or value.dtype.kind != "f":
        return False
    moves = isinstance(node.op, Output | Cast | Concat | Reshape | Slice | Transpose)
    return any(map(_holds_sigmoids, node.inputs)) if moves else node.op in (Sigmoid, Tanh)
