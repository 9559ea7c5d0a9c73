"""Running a graph through some or all of the compiler, on fixed inputs."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from nnc.api import Pipeline
from nnc.interpreter import Interpreter
from nnc.ir import Array, Graph
from nnc.verification.measure import differences
from nnc.verification.report import Difference


@dataclass(frozen=True)
class Trial:
    arrays: list[Array]
    tolerance: float
    threads: int

    def after_passes(self, graph: Graph, pipeline: Pipeline) -> list[Array]:
        return Interpreter(pipeline.run_passes(graph)).run(self.arrays)

    def compiled(self, graph: Graph, pipeline: Pipeline) -> list[Array]:
        with TemporaryDirectory(prefix="nnc-verify-") as folder:
            artifact = pipeline.build(pipeline.lower(graph), Path(folder))
            with artifact.session(threads=self.threads) as session:
                return session.run(self.arrays)

    def compare(self, graph: Graph, got: list[Array], expected: list[Array]) -> tuple[Difference, ...]:
        return differences((output.name for output in graph.outputs), got, expected, self.tolerance)
