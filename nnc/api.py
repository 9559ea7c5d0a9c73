"""Loading and compiling: the whole pipeline on one page.

model file -> import -> Graph -> passes -> Graph -> tasks -> Sequence -> C++ -> library
"""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy.typing as npt

from nnc import passes, sequence
from nnc.artifact import Artifact, build_artifact
from nnc.backends import cpu
from nnc.errors import Error, unknown_name
from nnc.importers import Boundary, import_model
from nnc.ir import Graph
from nnc.progress import step
from nnc.targets import Target, find_target, runs_on_host

StrPath = str | os.PathLike[str]

GOALS = ("none", "speed", "size", "memory")
# Everything that `disable` can turn off, in the order in which it happens: name -> description.
OPTIMISATIONS: Mapping[str, str] = {**passes.OPTIMISATIONS, **cpu.OPTIMISATIONS, **sequence.OPTIMISATIONS}


def load(
    path: StrPath,
    *,
    weights: StrPath | None = None,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    constants: Mapping[str, npt.ArrayLike] | None = None,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    format: str | None = None,
) -> Graph:
    """The model in a file, as a graph with static shapes.

    `input_shapes` and `constants` fix inputs' shapes and values by name. `inputs` and `outputs` cut the graph at
    named tensors and set their order. The format is recognised from the content unless `format` names it.
    """
    boundary = Boundary(
        input_shapes or {},
        constants or {},
        None if inputs is None else _names(inputs),
        None if outputs is None else _names(outputs),
    )
    with step(f"Reading {Path(path).name}"):
        return import_model(Path(path), boundary, None if weights is None else Path(weights), format)


def compile(
    graph: Graph,
    out_dir: StrPath,
    *,
    name: str = "model",
    target: str = "host",
    backend: str = "cpu",
    emit: str = "shared",
    optimize: str = "speed",
    disable: Iterable[str] = (),
    weights_mode: str = "embedded",
) -> Artifact:
    """Write the library `name` into `out_dir`, and build it unless `emit` is "source"."""
    pipeline = Pipeline.of(target=target, backend=backend, optimize=optimize, disable=disable)
    return pipeline.build(pipeline.lower(graph), Path(out_dir), name=name, emit=emit, weights_mode=weights_mode)


@dataclass(frozen=True)
class Pipeline:
    """The stages after import, under one choice of options. The tools that look inside a compile run them singly."""

    target: Target
    optimize: str
    disabled: frozenset[str]

    @staticmethod
    def of(
        *, target: str = "host", backend: str = "cpu", optimize: str = "speed", disable: Iterable[str] = ()
    ) -> "Pipeline":
        if backend in ("opencl", "hetero"):
            raise Error(f"the {backend} backend is not built yet", "use --backend cpu")
        _check_choice("backend", backend, ["cpu"])
        _check_choice("optimisation goal", optimize, GOALS)
        disabled = _names(disable)
        for name in disabled:
            _check_choice("optimisation", name, OPTIMISATIONS)
        return Pipeline(find_target(target), optimize, frozenset(OPTIMISATIONS if optimize == "none" else disabled))

    def require_host(self) -> None:
        """For tools that go on to run the code, so that they fail before the build and not after it."""
        if not runs_on_host(self.target):
            raise Error(f"this machine cannot run code for {self.target.name}", "`nnc targets` shows what it runs")

    def run_passes(self, graph: Graph) -> Graph:
        return passes.run_passes(require_graph(graph), self.disabled)

    def lower(self, graph: Graph) -> sequence.Sequence:
        with step("Optimising the graph"):
            graph = self.run_passes(graph)
        with step("Choosing kernels and packing weights"):
            tasks = cpu.select_tasks(graph, self.target.instruction_set, self.optimize, self.disabled)
            return sequence.sequence_graph(graph, tasks, self.disabled)

    def build(
        self,
        lowered: sequence.Sequence,
        out_dir: Path,
        *,
        name: str = "model",
        emit: str = "shared",
        weights_mode: str = "embedded",
        profiling: bool = False,
    ) -> Artifact:
        with step("Writing C++" if emit == "source" else "Compiling C++"):
            return build_artifact(
                lowered,
                out_dir,
                name=name,
                target=self.target,
                emit=emit,
                weights_mode=weights_mode,
                profiling=profiling,
                details={"backend": "cpu", "optimize": self.optimize, "disabled": sorted(self.disabled)},
            )


def require_graph(graph: object) -> Graph:
    if not isinstance(graph, Graph):
        raise Error(f"expected a graph, not {type(graph).__name__}", "read the model with nnc.load(path) first")
    return graph


def _names(names: Iterable[str]) -> list[str]:
    """A lone string is one name, not a list of letters."""
    return [names] if isinstance(names, str) else list(names)


def _check_choice(what: str, value: str, known: Collection[str]) -> None:
    if value not in known:
        raise unknown_name(what, str(value), known)
