"""Holding a model with free sizes to the same file imported at fixed shapes, run by run."""

import tempfile
from collections import Counter
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import onnx

import nnc
from nnc.errors import Unsupported
from nnc.passes import run_passes
from tests.random_graphs.checks import (
    BUILDS,
    GENERATED_CODE,
    Checker,
    Failure,
    bits,
    contents_of,
    describe,
    kernel_name,
    lower_optimised,
)
from tests.support.compiled import merged
from tests.support.graphs import assert_legal
from tests.support.programs import SIZED_RUNS, build_program, run_at_sizes
from tests.support.toolchains import toolchain


def load_options(case):
    return {
        "sizes": {size.name: (size.least, size.most, size.step) for size in case.sizes},
        "state": {x.name: y.name for x, y in case.state.items()},
    }


@dataclass
class SizedChecker(Checker):
    """A model may be refused, if the error names the layer and a size."""

    refusals: dict = field(default_factory=dict)  # The message, by case.
    features: Counter = field(default_factory=Counter)  # How many of the compiled models had each.
    _references: dict = field(default_factory=dict)

    def failures(self, cases):
        found = {case: self._interpreted(case) for case in cases}
        graphs = {case: each[1] for case, each in found.items() if isinstance(each, tuple)}
        return [each for each in found.values() if isinstance(each, Failure)] + self._compiled(graphs)

    def _interpreted(self, case):
        """None if it is refused."""
        stage = "import at fixed shapes"

        def check(graph):
            interpreter = nnc.Interpreter(graph)
            self._compare_runs(case, [interpreter.run(arrays) for arrays in _feeds(case)])

        def check_pass(name, graph):
            nonlocal stage, contents
            stage = f"pass {name}"
            if contents != (contents := contents_of(graph)):
                check(graph)
                self.passes[name] += 1
            stage = "the passes"

        try:
            with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
                onnx.save(case.model, file.name)
                self._references[case] = [
                    _at_fixed_shapes(file.name, case, k) for k in range(len(case.outputs[0].runs))
                ]
                stage = "import"
                imported = nnc.load(file.name, **load_options(case))
            check(imported)
            stage, contents = "the passes", contents_of(imported)
            assert_legal(graph := run_passes(imported, self.options.pipeline.disabled, observe=check_pass))
        except Exception as error:
            return self._failure(case, stage, error)
        return imported, graph

    def _failure(self, case, stage, error):
        names_layer = any(repr(node.name) in str(error) for node in case.nodes)
        if isinstance(error, Unsupported) and names_layer and stage in ("import", "the passes", "lowering"):
            self.refusals[case] = error.message
            return None
        return Failure((case,), stage, describe(error))

    def _compiled(self, graphs):
        if not graphs:
            return []
        stage = "lowering"
        try:
            lowered = lower_optimised(merged(graphs.values()), self.options.pipeline)
            stage = GENERATED_CODE
            instances = self._run(lowered, graphs)
        except Exception as error:
            items = list(graphs.items())
            if len(items) == 1:
                return list(filter(None, [self._failure(*graphs, stage, error)]))
            refused, halves = len(self.refusals), (items[: len(items) // 2], items[len(items) // 2 :])
            found = [failure for half in halves for failure in self._compiled(dict(half))]
            return found if found or len(self.refusals) > refused else [Failure(tuple(graphs), stage, describe(error))]
        self.kernels.update(map(kernel_name, lowered.calls))
        failures, runs = [], [[tuple(map(iter, run)) for run in instance] for instance in instances]
        for case, graph in graphs.items():
            self.features.update(_features(case, graph))
            (inputs, alone), (_, threaded) = (
                [
                    [[next(run[side]) for _ in ports] for run in instance]
                    for side, ports in enumerate((graph.inputs, graph.outputs))
                ]
                for instance in runs
            )
            try:
                self._compare_runs(case, alone)
                assert list(map(bits, threaded)) == list(map(bits, alone)), (
                    "the result depends on the threads or the arena"
                )
                assert list(map(bits, inputs)) == list(map(bits, _feeds(case))), "an input was overwritten"
            except AssertionError as error:
                failures.append(Failure((case,), GENERATED_CODE, describe(error)))
        return failures

    def _run(self, lowered, cases):
        options, tools = self.options, toolchain(self.options.target, self.options.compiler)
        feeds, references = (
            [list(chain(*run)) for run in zip(*map(runs_of, cases), strict=True)]
            for runs_of in (_feeds, self._references.get)
        )
        with tempfile.TemporaryDirectory() as folder:
            artifact = options.pipeline.build(lowered, Path(folder), emit="source")
            command = [*tools.emulator, build_program(artifact, SIZED_RUNS, tools, *BUILDS[options.build])]
            return run_at_sizes(artifact, command, list(zip(feeds, references, strict=True)), 1, 3, timeout=1800)

    def _compare_runs(self, case, runs):
        """The reference may be as far from the true value as the result, but in the other direction."""
        for k, (results, references) in enumerate(zip(runs, self._references[case], strict=True)):
            sizes = ", ".join(f"{size.name}={size.runs[k]}" for size in case.sizes)
            for y, got, right in zip(case.outputs, results, references, strict=True):
                tolerance = None if y.runs[k].tolerance is None else 2 * y.runs[k].tolerance
                self._compare_one(f"in run {k} ({sizes}), {y.name}", got, right, tolerance)


def _feeds(case):
    return [[x.runs[k].value for x in case.inputs if not x.next] for k in range(len(case.outputs[0].runs))]


def _at_fixed_shapes(path, case, k):
    """The state is an ordinary input here. Where the file is refused, ONNX Runtime's values stand in."""
    try:
        graph = nnc.load(path, sizes={size.name: size.runs[k] for size in case.sizes})
    except nnc.Error as error:
        if not isinstance(error, Unsupported) and all(size.runs[k] for size in case.sizes):
            raise
        return [y.runs[k].value for y in case.outputs]
    return list(nnc.Interpreter(graph).run([x.runs[k].value for x in case.inputs]))[: len(case.outputs)]


def _features(case, graph):
    found = {
        **{size.name.rstrip("_0123456789"): True for size in case.sizes},
        "a step": any(size.step > 1 for size in case.sizes),
        "an empty run": any(not each.size for y in case.layers for each in y.runs),
        "counts": graph.counts,
        "state": graph.state,
        "int8": any(y.grid for y in case.tensors),
    }
    return [name for name, has in found.items() if has]
