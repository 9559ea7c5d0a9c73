"""Taking models through every stage of the compiler, and holding each stage to ONNX Runtime's values."""

import tempfile
import traceback
from collections import Counter
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np
import onnx

import nnc
from nnc.api import Pipeline
from nnc.backends import cpu
from nnc.ir import all_nodes
from nnc.passes import run_passes
from tests.support.compiled import merged
from tests.support.graphs import assert_legal
from tests.support.programs import ADDRESSES_AND_UB, INSTANCES, UNOPTIMISED, build_program, run_program
from tests.support.toolchains import toolchain

BUILDS = {"quick": UNOPTIMISED, "release": ("-O2",), "sanitized": (*UNOPTIMISED, *ADDRESSES_AND_UB)}
GENERATED_CODE = "generated code"
_UNDERFLOW = 1e-35  # Some processors take subnormal numbers for zero.


@dataclass(frozen=True)
class Options:
    target: str
    optimize: str = "speed"
    disable: tuple = ()
    compiler: str = "clang++"
    build: str = "quick"
    backend: str = "cpu"

    @property
    def pipeline(self):
        return Pipeline.of(target=self.target, backend=self.backend, optimize=self.optimize, disable=self.disable)

    @property
    def rounds_weights(self):
        return self.optimize == "size" and "float16-weights" not in self.disable


@dataclass(frozen=True)
class Failure:
    cases: tuple  # More than one, if they fail only in one library.
    stage: str
    problem: str


@dataclass
class Checker:
    options: Options
    passes: Counter = field(default_factory=Counter)  # How often each pass changed a graph.
    kernels: Counter = field(default_factory=Counter)
    winograd: Counter = field(default_factory=Counter)  # Its layers, by the kind of data.
    closest: float = 0  # The largest share of its tolerance that a right result has used.

    def failures(self, cases):
        """All the cases that the interpreter gets right share one compile."""
        graphs, failures = {}, []
        for case in cases:
            found = self._interpreted(case)
            if isinstance(found, Failure):
                failures.append(found)
            else:
                graphs[case] = found
        return failures + (self._compiled(graphs) if graphs else [])

    def failure_before_code(self, case):
        found = self._interpreted(case)
        return found if isinstance(found, Failure) else None

    def _interpreted(self, case):
        """The graph as imported and after the passes, if it is right at every step."""
        stage, arrays, model = "import", [x.value for x in case.inputs], case.model
        onnx.checker.check_model(model)

        def check_pass(name, graph):
            nonlocal stage, contents
            stage = f"pass {name}"
            if contents != (contents := contents_of(graph)):
                self._compare(case, nnc.Interpreter(graph).run(arrays))
                self.passes[name] += 1
            stage = "the passes"

        try:
            with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
                onnx.save(model, file.name)
                imported = nnc.load(file.name)
            self._compare(case, nnc.Interpreter(imported).run(arrays))
            stage, contents = "the passes", (original := contents_of(imported))
            graph = run_passes(imported, self.options.pipeline.disabled, observe=check_pass)
            assert_legal(graph)
            assert contents_of(imported) == original, "a pass changed its argument"
        except Exception as error:
            return Failure((case,), stage, describe(error))
        return imported, graph

    def _compiled(self, graphs):
        try:
            results = self._run_together(graphs)
        except Exception as error:
            return self._in_halves(graphs) or [Failure(tuple(graphs), GENERATED_CODE, describe(error))]
        failures = []
        for case in graphs:
            inputs, alone, threaded, references = (
                [next(arrays) for _ in ports]
                for arrays, ports in zip(results, [case.inputs, *[case.outputs] * 3], strict=True)
            )
            try:
                self._compare(case, alone, references)
                assert bits(threaded) == bits(alone), "the result depends on the threads, or on what the arena held"
                assert bits(inputs) == bits(x.value for x in case.inputs), "an input was overwritten"
            except AssertionError as error:
                failures.append(Failure((case,), GENERATED_CODE, describe(error)))
        return failures

    def _in_halves(self, graphs):
        items = list(graphs.items())
        halves = (items[: len(items) // 2], items[len(items) // 2 :]) if len(items) > 1 else ()
        return next(filter(None, (self._compiled(dict(half)) for half in halves)), [])

    def _run_together(self, graphs):
        """Iterators over the inputs afterwards, the outputs on one thread and on three, and the right outputs."""
        options, (imported, optimised) = self.options, zip(*graphs.values(), strict=True)
        arrays, tools = [x.value for case in graphs for x in case.inputs], toolchain(options.target, options.compiler)
        if options.rounds_weights:
            lowered = options.pipeline.lower(merged(imported))
            references = nnc.Interpreter(options.pipeline.run_passes(merged(imported))).run(arrays)
        else:
            for case, graph in zip(graphs, optimised, strict=True):
                for node in all_nodes(graph):
                    node.name = case.data  # That is all that a call remembers of its model.
            lowered = lower_optimised(merged(optimised), options.pipeline)
            references = [y.value for case in graphs for y in case.outputs]
        with tempfile.TemporaryDirectory() as folder:
            artifact = options.pipeline.build(lowered, Path(folder), emit="source")
            program = build_program(artifact, INSTANCES, tools, *BUILDS[options.build])
            # On the GPU the instances take turns, so that only the first spends minutes on compiling the kernels.
            turns = [(1, 3)] if options.backend == "cpu" else [(1,), (3,)]
            runs = (
                run_program(artifact, [*tools.emulator, program], arrays, 1, *threads, timeout=1800)
                for threads in turns
            )
            (inputs, alone), (_, threaded) = chain.from_iterable(runs)
        self.kernels.update(map(kernel_name, lowered.calls))
        self.winograd.update(call.layers[0] for call in lowered.calls if kernel_name(call) == "Winograd")
        return [iter(each) for each in (inputs, alone, threaded, references)]

    def _compare(self, case, results, references=None):
        for y, got, right in zip(case.outputs, results, references or [y.value for y in case.outputs], strict=True):
            tolerance = y.tolerance if y.is_exact or not self.options.rounds_weights else y.loosest
            self._compare_one(y.name, got, right, tolerance)

    def _compare_one(self, name, got, right, allowed):
        """With `allowed` None, to the bit."""
        assert (got.shape, got.dtype) == (right.shape, right.dtype), f"{name} is {got.dtype}{list(got.shape)}"
        wrong = (got != right) & ~(np.isnan(got) & np.isnan(right))
        tolerance = np.zeros(right.shape)
        if allowed is not None:
            tolerance += _UNDERFLOW + allowed
            with np.errstate(invalid="ignore"):
                used = np.where(wrong, np.abs(got - right) / tolerance, 0)
            wrong = ~(used <= 1)
        if wrong.any():
            first = tuple(np.argwhere(wrong)[0].tolist())
            raise AssertionError(
                f"{name}{list(first)} is {got[first]!s}, not {right[first]!s} within {tolerance[first]:.2g}; "
                f"{wrong.sum()} of {right.size} elements are wrong"
            )
        if allowed is not None:
            self.closest = max(self.closest, float(used.max(initial=0)))


def lower_optimised(graph, stages):
    """`Pipeline.lower`, without running the passes again."""
    prepared = cpu.fill_vectors(graph, stages.target.instruction_set.lanes)
    return stages.lower_prepared(prepared, stages.offload.schedule(prepared, stages.target))


def kernel_name(call):
    return ("OpenCL " if call.kernel.device == "opencl" else "") + call.kernel.type.template


def contents_of(graph):
    """Equal for graphs that compute the same way."""
    places = {
        value: k for k, value in enumerate([*graph.arguments, *(y for node in graph.nodes for y in node.outputs)])
    }
    return [
        (node.op, [places[x] if x.data is None else (x.type, x.data.tobytes()) for x in node.inputs])
        for node in graph.nodes
    ]


def bits(arrays):
    return [array.tobytes() for array in arrays]


def describe(error):
    return (
        str(error) if isinstance(error, AssertionError) and str(error) else "".join(traceback.format_exception(error))
    )
