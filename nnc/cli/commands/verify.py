from dataclasses import asdict
from typing import TYPE_CHECKING

import nnc
from nnc.cli.model import Json, ModelToRun
from nnc.cli.text import named_sizes_text, say, say_json, say_table
from nnc.options import VerifyOptions
from nnc.units import counted

if TYPE_CHECKING:
    from nnc.verification import Difference, Fault, Loss, Report

_SCOPES = {
    "same roundings": "a last bit decides a whole step here, so both sides of the {} rows took the same steps",
    "any roundings": "a last bit decides a whole step here, so the {} rows allow all that such steps do",
    "layer by layer": "{} rounds in its own way, so each layer was given that runtime's operands",
}


def verify(model: ModelToRun, options: VerifyOptions, json: Json) -> None:
    """Check the code against the interpreter and the framework."""
    graph = model.load()
    report = nnc.verify(graph, model.read_inputs(graph.inputs) if model.input else None, **model.remaining(options))
    if json:
        content = asdict(report)
        for comparison, fields in zip(report.comparisons, content["comparisons"], strict=True):
            fields["passed"] = comparison.passed
        say_json({"passed": report.passed, **content})
    else:
        quantized = str(model.quantizing["quantize"])
        _say_report(report, f"{model.path.name} in {quantized}" if report.losses else model.path.name, quantized)
    if not report.passed:
        raise _error(report, model.path.name)


def _say_report(report: "Report", model: str, quantized: str) -> None:
    rows = [
        (comparison.reference, comparison.scope, found.name, *_figures(found), _verdict(found))
        for comparison in report.comparisons
        for found in comparison.outputs
    ]
    say_table("<<<>>><", [("reference", "compared", "tensor", "by element", "overall", "allowed", ""), *rows])
    for comparison in report.comparisons:
        if comparison.scope in _SCOPES:
            figures = [f"{name!r} by {error:.1e}" for name, error in comparison.end_to_end.items()]
            unjudged = f". End to end, which is not judged, the code differs in {', '.join(figures)}" if figures else ""
            say(f"note: {_SCOPES[comparison.scope].format(comparison.reference)}{unjudged}")
    if report.sizes:
        say("Checked at " + "; ".join(map(named_sizes_text, report.sizes)))
    say(*(f"note: {note}" for note in report.notes))
    say(*(_loss(loss, quantized) for loss in report.losses))
    if report.passed:
        references = " and ".join(comparison.reference for comparison in report.comparisons)
        say(f"The code for {model} matches the {references}.")


def _verdict(found: "Difference") -> str:
    return "ok" if found.passed else f"MISMATCH: {found.detail}"


def _loss(loss: "Loss", quantized: str) -> str:
    inputs = {"calibration": "the calibration data", "seeded": "seeded inputs", "given": "the given inputs"}[
        loss.inputs
    ]
    budget = f"{'within' if loss.error <= loss.max_error else 'OVER'} the budget of {100 * loss.max_error:g}%"
    return f"{quantized} moves {loss.name!r}{loss.part} by {loss.error:.2%} from the float model on {inputs}, {budget}"


def _figures(found: "Difference") -> list[str]:
    figures = found.element_error, found.error, found.tolerance
    return ["" if x is None else counted(int(x), "step") if found.in_steps else f"{x:.1e}" for x in figures]


def _error(report: "Report", model: str) -> nnc.Error:
    if all(each.passed for each in report.comparisons):
        names = ", ".join(map(repr, report.unchecked))
        message = f"on these inputs {model} gives no finite value in {names}, so there is nothing to compare"
        return nnc.Error(message, "give inputs that the model is meant for, with --input")
    references = " and from ".join(each.reference for each in report.comparisons if not each.passed)
    message = f"the code for {model} differs from {references.replace('interpreter', 'the interpreter')}"
    message += f" at {named_sizes_text(report.sizes[-1])}" if report.sizes else ""
    if (fault := report.fault) is None:
        return nnc.Error(message, "no one layer explains it; rounding errors may add up on these inputs")
    error = next(filter(None, _figures(fault.difference)))
    lines = (
        message,
        f"  first layer that diverges: {fault.layer!r} ({fault.operator})",
        f"  there, {fault.difference.name!r} is {fault.difference.detail} (error {error})",
        f"  at fault: {_stage(fault)}",
    )
    return nnc.Error("\n".join(lines), fault.optimisation and f"--disable {fault.optimisation} avoids it")


def _stage(fault: "Fault") -> str:
    if fault.stage == "import":
        return "import (the interpreter already disagrees with the framework)"
    if fault.stage == "pass":
        return f"the pass {fault.optimisation!r}" if fault.optimisation else "a pass that cannot be disabled"
    return f"generated code ({fault.kernel})" if fault.kernel else "generated code"
