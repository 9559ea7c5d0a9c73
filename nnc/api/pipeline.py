"""The stages after import: Graph -> passes -> Graph -> tasks -> Sequence -> C++ -> library."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Unpack

from nnc import passes, sequence
from nnc.backends import cpu, opencl
from nnc.backends.kernel import Launch
from nnc.build.artifact import build_artifact
from nnc.emit import SelfTest
from nnc.emit.storage import Storage
from nnc.errors import Error, Unsupported, require_known
from nnc.ir import Graph, StateFormat
from nnc.option_types import with_options
from nnc.options import (
    CodeOptions,
    LibraryOptions,
)
from nnc.passes import attention, caches, float16, float16_weights, low_bit
from nnc.passes.quantized import is_quantized
from nnc.progress import step
from nnc.run import Artifact, find_device
from nnc.scheduling import Offload, Schedule, interleave
from nnc.targets import Target, ToolchainChoice, find_target

_log = logging.getLogger(__name__)

GOALS = ("none", "speed", "size", "memory")
# Everything that `disable` can turn off, in the order in which it happens: name -> description.
OPTIMISATIONS: Mapping[str, str] = {
    **passes.OPTIMISATIONS,
    **float16_weights.OPTIMISATIONS,
    **cpu.OPTIMISATIONS,
    **sequence.OPTIMISATIONS,
}
# The GPU has kernels only for the parts of attention and for weights in float, and cannot reach the state.
CPU_ONLY = frozenset({attention.NAME, caches.NAME, low_bit.NAME})


@dataclass(frozen=True)
class Pipeline:
    """The stages after import, under one choice of options. The tools that look inside a compile run them singly."""

    options: CodeOptions  # As they were given. The other fields hold some of them, checked and resolved.
    target: Target
    disabled: frozenset[str]
    choice: ToolchainChoice
    offload: Offload

    @staticmethod
    @with_options
    def of(**options: Unpack[CodeOptions]) -> "Pipeline":
        offload = Offload.of(options["backend"], options["gpu_precision"], options["profile"], options["pin"])
        require_known("optimisation goal", options["optimize"], GOALS)
        for name in options["disable"]:
            require_known("optimisation", name, OPTIMISATIONS)
        disabled = frozenset(OPTIMISATIONS if options["optimize"] == "none" else options["disable"])
        target, choice = find_target(options["target"]), ToolchainChoice.of(options["toolchain"], options["sysroot"])
        if offload.backend != "cpu" and target.system != "hosted":
            raise Unsupported(
                f"{target.name} has no OpenCL, which --backend {offload.backend} needs", "use --backend cpu"
            )
        require_known("CPU precision", options["cpu_precision"], ("float32", "float16"))
        if options["cpu_precision"] == "float16":
            if offload.backend != "cpu":
                hint = "use --backend cpu, or --gpu-precision for the GPU's layers"
                raise Unsupported(f"--cpu-precision float16 cannot be combined with --backend {offload.backend}", hint)
            target = target.with_float16()
        return Pipeline(options, target, disabled, choice, offload)

    @property
    def optimize(self) -> str:
        return self.options["optimize"]

    @property
    def uses_float16(self) -> bool:
        """For tensors, on either device."""
        return "float16" in (self.options["cpu_precision"], self.offload.gpu_precision)

    def require_runnable(self, device: str | None) -> None:
        """For tools that go on to run the code, so that they fail before the build and not after it."""
        find_device(device, self.target, self.choice.sysroot)
        self.choice.find(self.target)

    def without(self, optimisation: str) -> "Pipeline":
        return replace(self, disabled=self.disabled | {optimisation})

    def rounds_weights(self, graph: Graph) -> bool:
        """A quantized model's weights are small already, and its bits are promised."""
        return self.optimize == "size" and float16_weights.NAME not in self.disabled and not is_quantized(graph)

    def run_passes(self, graph: Graph, observe: passes.Observer | None = None) -> Graph:
        disabled = self.disabled if self.offload.backend == "cpu" else self.disabled | CPU_ONLY
        return passes.run_passes(require_graph(graph), disabled, self.rounds_weights(graph), observe)

    def prepare(self, graph: Graph, observe: passes.Observer | None = None) -> Graph:
        """The graph whose nodes the devices share out."""
        with step("Optimising the graph"):
            graph = cpu.fill_vectors(self.run_passes(graph, observe), self.target.instruction_set.lanes)
            if observe:
                observe("fill-vectors", graph)
            if self.options["cpu_precision"] == "float16":
                graph = float16.compute_in_float16(graph)
                if observe:
                    observe("float16", graph)
            return graph

    def lower(self, graph: Graph, fallback: bool = True, observe: passes.Observer | None = None) -> sequence.Sequence:
        """With `fallback`, a sequence that uses the GPU also holds one that does not."""
        prepared = self.prepare(graph, observe)
        schedule = self.offload.schedule(prepared, self.target)
        halves = self.rounds_weights(graph)
        if self.options["cpu_precision"] == "float16" and not any(map(float16.may_overflow, prepared.nodes)):
            _log.warning("--cpu-precision float16 changes nothing: no layer of this model can use it; -v says why")
        lowered = self.lower_prepared(prepared, schedule, StateFormat.of(graph), fallback, halves)
        if self.offload.profile and self.offload.backend != "hetero":  # A schedule leaves each device only some layers.
            schedule.choices.note_unused()
        if halves:
            name = float16_weights.NAME
            _log.warning("--optimize size rounds weights to float16; --disable %s keeps them exact", name)
        return lowered

    def lower_prepared(
        self,
        graph: Graph,
        schedule: Schedule,
        state_format: StateFormat | None = None,
        fallback: bool = False,
        halves: bool = False,
    ) -> sequence.Sequence:
        """With `halves`, the weights are stored as float16."""
        isa, choices, max_ram = self.target.instruction_set, schedule.choices, self.options["max_ram"]
        saves_memory = self.optimize == "memory" or max_ram is not None
        holds_ports = saves_memory and not schedule.on_gpu and sequence.ARENA_PORTS not in self.disabled

        def lower(arena_bytes: int | None) -> sequence.Sequence:
            budget = None if arena_bytes is None else cpu.Budget(arena_bytes, holds_ports)
            optimize = "memory" if arena_bytes == 0 else self.optimize
            disabled = self.disabled if budget is None else self.disabled | {"winograd"}  # Its weights take RAM.
            cpu_tasks = partial(cpu.select_tasks, graph, isa, optimize, disabled, choices=choices, budget=budget)
            alone = cpu_tasks(shared=schedule.on_gpu) if fallback and schedule.on_gpu else None
            if schedule.on_gpu:
                tasks = interleave(schedule, opencl.gpu_for(self.target, self.offload.gpu_precision), cpu_tasks, alone)
            else:
                tasks = cpu_tasks()
            lowered = sequence.sequence_graph(graph, tasks, self.disabled, state_format, alone, holds_ports)
            if halves:
                lowered.weights.halve()
            return lowered

        with step("Choosing kernels and packing weights"):
            if max_ram is None:
                lowered = sequence.smallest(lower) if saves_memory else lower(None)
            else:
                lowered = sequence.fit(int(max_ram), lower, self.ram_bytes, for_speed=self.optimize != "memory")
        choices.require_allowed()
        if schedule.on_gpu and not any(isinstance(call.kernel, Launch) for call in lowered.calls):
            on_cpu = replace(schedule, on_gpu=frozenset())  # The GPU had only views.
            return self.lower_prepared(graph, on_cpu, state_format, halves=halves)
        return replace(lowered, prediction=schedule.prediction)

    def ram_bytes(self, lowered: sequence.Sequence) -> int:
        """All the writable memory of one instance on one thread, but for the stack."""
        return Storage(lowered, self.target, error_texts=self.options["error_texts"]).ram

    @with_options
    def build(
        self,
        lowered: sequence.Sequence,
        out_dir: Path,
        *,
        profiling: bool = False,
        self_test: SelfTest | None = None,
        report: str | None = None,
        quantization: Mapping[str, object] | None = None,
        **library: Unpack[LibraryOptions],
    ) -> Artifact:
        with step("Writing C++" if library["emit"] == "source" else "Compiling C++"):
            build_artifact(
                replace(lowered, fallback=None) if profiling else lowered,  # Its calls have no place in a profile.
                out_dir,
                target=self.target,
                profiling=profiling,
                error_texts=self.options["error_texts"],
                choice=self.choice,
                self_test=self_test,
                report=report,
                details={
                    "backend": self.offload.backend,
                    "cpu_precision": self.options["cpu_precision"],
                    "gpu_precision": self.offload.gpu_precision,
                    "optimize": self.optimize,
                    "disabled": sorted(self.disabled),
                    "quantization": quantization,
                },
                **library,
            )
        return Artifact.open(out_dir)


def require_graph(graph: object) -> Graph:
    if not isinstance(graph, Graph):
        raise Error(f"expected a graph, not {type(graph).__name__}", "read the model with nnc.load(path) first")
    return graph
