from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import nnc
from nnc.cli.input_options import InputOptions
from nnc.cli.json_output import say_json
from nnc.cli.options import CodeOptions, Json, LoadOptions, Model, SessionOptions, option
from nnc.cli.quantizing import QuantizeOptions
from nnc.cli.text import say, say_table
from nnc.units import counted

if TYPE_CHECKING:
    from nnc.verification import Difference, Fault, Report


def verify(
    model: Model,
    given: InputOptions,
    loading: LoadOptions,
    quantizing: QuantizeOptions,
    code: CodeOptions,
    running: SessionOptions,
    seed: Annotated[int, option("--seed", metavar="N", min=0, help="Draws the inputs if there is no --input.")] = 0,
    tolerance: Annotated[
        float, option("--tolerance", metavar="X", min=0, help="The error allowed, over an output's largest value.")
    ] = 1e-3,
    json: Json = False,
) -> None:
    """Check the code against the interpreter and the framework."""
    graph = quantizing.applied(loading.load(model))
    arrays = given.read(graph.inputs) if given.files else None
    report = nnc.verify(graph, arrays, seed=seed, tolerance=tolerance, **running.keywords, **code.keywords)
    if json:
        content = asdict(report)
        for comparison, fields in zip(report.comparisons, content["comparisons"], strict=True):
            fields["passed"] = comparison.passed
        say_json({"passed": report.passed, **content})
    else:
        _say_report(report, model.name)
    if not report.passed:
        raise _error(report, model.name)


def _say_report(report: "Report", model: str) -> None:
    rows = [
        (comparison.reference, found.name, *_figures(found))
        + (("ok",) if found.passed else (f"MISMATCH: {found.detail}",))
        for comparison in report.comparisons
        for found in comparison.outputs
    ]
    say_table("<<>><", [("reference", "output", "error", "allowed", ""), *rows])
    say(*(f"note: {note}" for note in report.notes))
    if report.passed:
        references = " and ".join(comparison.reference for comparison in report.comparisons)
        say(f"The code for {model} matches the {references}.")


def _figures(found: "Difference") -> list[str]:
    return [counted(int(x), "step") if found.in_steps else f"{x:.1e}" for x in (found.error, found.tolerance)]


def _error(report: "Report", model: str) -> nnc.Error:
    references = " and from ".join(each.reference for each in report.comparisons if not each.passed)
    message = f"the code for {model} differs from {references.replace('interpreter', 'the interpreter')}"
    if (fault := report.fault) is None:
        return nnc.Error(message, "no one layer explains it; rounding errors may add up on these inputs")
    lines = (
        message,
        f"  first layer that diverges: {fault.layer!r} ({fault.operator})",
        f"  there, {fault.difference.name!r} is {fault.difference.detail} (error {_figures(fault.difference)[0]})",
        f"  at fault: {_stage(fault)}",
    )
    return nnc.Error("\n".join(lines), fault.optimisation and f"--disable {fault.optimisation} avoids it")


def _stage(fault: "Fault") -> str:
    if fault.stage == "import":
        return "import (the interpreter already disagrees with the framework)"
    if fault.stage == "pass":
        return f"the pass {fault.optimisation!r}" if fault.optimisation else "a pass that cannot be disabled"
    return f"generated code ({fault.kernel})" if fault.kernel else "generated code"
