"""From a model that fails to the fewest layers that do."""

from dataclasses import replace

import numpy as np
import onnx

from tests.random_graphs.checks import GENERATED_CODE, Checker
from tests.random_graphs.sized_checks import SizedChecker, load_options


def narrowed(failure, options):
    """A failure of the same stage, which no step of `_parts` keeps. One that needs its whole batch stays as it is."""
    checker = (SizedChecker if failure.cases[0].free_sizes else Checker)(options)

    def failing(cases):
        if failure.stage in (GENERATED_CODE, "lowering"):
            found = (each for case in cases for each in checker.failures([case]))
        else:
            found = map(checker.failure_before_code, cases)
        return next((each for each in found if each and each.stage == failure.stage), None)

    while len(failure.cases) == 1 and (smaller := failing(_parts(*failure.cases))):
        failure = smaller
    return failure


def _parts(case):
    """The models with an output less, ending at an earlier layer or starting at a later one; the smallest first."""
    inner = [y for y in case.layers if y in case.tensors and y not in case.cuts]
    parts = [replace(case, outputs=(y,)) for y in inner if (y,) != case.outputs]
    parts += [
        replace(case, outputs=rest) for y in case.outputs if (rest := tuple(z for z in case.outputs if z is not y))
    ]
    for y in () if case.free_sizes else inner:  # No input could say how a computed extent follows from the sizes.
        siblings = {z for z in case.tensors if z.node is y.node}  # A node's results go together.
        if siblings.isdisjoint(case.outputs):
            parts.append(replace(case, cuts=case.cuts | siblings))
    return sorted(parts, key=lambda part: len(part.nodes))


def report(failure, options, folder):
    """Saves each model with its inputs, and describes the failure."""
    lines = [f"{failure.stage}: {failure.problem}", f"with {options}"]
    folder.mkdir(parents=True, exist_ok=True)
    for case in failure.cases:
        path = folder / f"{case.seed}.onnx"
        onnx.save(case.model, path)
        np.savez(path.with_suffix(".npz"), **{x.name: x.value for x in case.inputs})
        lines += [
            f"graph {case.seed}, saved as {path}",
            *[f"  {load_options(case)}"] * bool(case.free_sizes),
            *(f"  {x.name}: {x.dtype}{' '.join(str(list(each.shape)) for each in x.runs)}" for x in case.inputs),
            *(
                f"  {x.name} = {x.value.tolist()}"
                for x in case.tensors
                if x.is_constant and x.size <= 8 and x.dtype.kind == "i"
            ),
        ]
        lines += [f"  {onnx.printer.to_text(node).strip()}" for node in case.nodes]
    return "\n".join(lines)
