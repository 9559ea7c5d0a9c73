"""The options of post-training quantization, and its report."""

import sys
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import nnc
from nnc.cli.options import PictureOptions, option, refuse_flags
from nnc.cli.text import say, say_table
from nnc.units import counted

if TYPE_CHECKING:
    from nnc.quantization import Quantized


@dataclass(frozen=True)
class QuantizeOptions(PictureOptions):
    quantize: Annotated[
        Literal["int8"] | None, option("--quantize", case_sensitive=False, help="Quantize a float model.")
    ] = None
    calibration: Annotated[
        Path | None, option("--calibration", metavar="PATH", help="Typical inputs: a folder of pictures, .npy or .npz.")
    ] = None
    keep_float: Annotated[
        list[str] | None,
        option("--keep-float", metavar="LAYER", help="Do not quantize this layer; * matches anything."),
    ] = None
    max_error: Annotated[
        str,
        option("--max-error", metavar="SHARE", help="The error allowed in any part of an output: 0.05 or 5%."),
    ] = "10%"

    @property
    def error_budget(self) -> float:
        number, is_percentage = (text := self.max_error.strip()).removesuffix("%"), text.endswith("%")
        try:
            share = float(number) / (100 if is_percentage else 1)
        except ValueError:
            share = 0
        if not 0 < share < inf:
            raise typer.BadParameter(f"{text!r} is not a share above 0, such as 0.05 or 5%", param_hint="--max-error")
        if share >= 1 and not is_percentage:
            raise typer.BadParameter(
                f"{text!r} is unclear: write {text}% or {share * 100:g}%", param_hint="--max-error"
            )
        return share

    def applied(self, graph: "nnc.Graph", report: bool = False) -> "nnc.Graph":
        if not self.quantize:
            refuse_flags(self.context, ("calibration", "keep_float", "max_error"), "needs --quantize int8")
            return graph
        if self.calibration is None:
            self.context.fail("--quantize needs --calibration, a folder of typical inputs")
        data = nnc.Calibration(self.calibration, **vars(self.preprocessing))
        quantized = nnc.quantize(graph, data, keep_float=self.keep_float or (), max_error=self.error_budget)
        if report:
            _say_report(quantized)
        else:
            say(_summary(quantized), stream=sys.stderr)
        return quantized.graph


def _say_report(quantized: "Quantized") -> None:
    rows = [(f"{each.own:.2%}", f"{each.accumulated:.2%}", each.operator, each.name) for each in quantized.layers]
    say("Error of each quantized layer, as a share of its float result")
    say_table(">><<", [("own", "accumulated", "operator", "layer"), *rows])
    if quantized.float_layers:
        say("In float: " + ", ".join(quantized.float_layers))
    say(_summary(quantized), "")


def _summary(quantized: "Quantized") -> str:
    parts = quantized.worst_parts
    errors = ", ".join(f"{error:.2%} in {name!r}{parts[name]}" for name, error in quantized.outputs.items())
    return f"Quantized to int8 on {counted(quantized.samples, 'sample')}, with an error of {errors}"
