"""The options that name a model's input files, and say how pictures become tensors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from nnc.cli.options import option

if TYPE_CHECKING:
    from nnc.ir import Array, Port
    from nnc.tensor_files.pictures import Preprocessing


@dataclass(frozen=True)
class PictureOptions:
    context: typer.Context
    mean: Annotated[
        str, option("--mean", metavar="M,M,M", help="A pixel of 0 to 255 becomes (pixel - mean) * scale.")
    ] = "0"
    scale: Annotated[
        str, option("--scale", metavar="S,S,S", help="Like --mean, one number or one a channel; 1/255 is a number.")
    ] = "1"
    channel_order: Annotated[
        Literal["rgb", "bgr"], option("--channel-order", case_sensitive=False, help="The model's order of colours.")
    ] = "rgb"
    layout: Annotated[
        Literal["auto", "nhwc", "nchw"], option("--layout", case_sensitive=False, help="The model's order of axes.")
    ] = "auto"

    @property
    def preprocessing(self) -> "Preprocessing":
        from nnc.tensor_files.pictures import Preprocessing

        mean, scale = _numbers("--mean", self.mean), _numbers("--scale", self.scale)
        return Preprocessing(mean, scale, self.channel_order, self.layout)


@dataclass(frozen=True)
class InputOptions(PictureOptions):
    input: Annotated[
        list[str] | None,
        option("--input", "-i", metavar="[NAME=]FILE", help="The inputs: .npy, .npz, raw bytes or pictures."),
    ] = None
    # An option cannot take a variable number of values, so the B of `--input A B` arrives as an argument.
    further_inputs: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="FILE")] = None

    def __post_init__(self) -> None:
        if self.further_inputs and len(self.input or ()) > 1:
            self.context.fail("the order of the inputs is unclear: give one --input for all the files, or one for each")

    @property
    def files(self) -> list[str]:
        return [*(self.input or ()), *(self.further_inputs or ())]

    def read(self, ports: Sequence["Port"]) -> list["Array"]:
        from nnc.tensor_files.arrays import read_inputs

        return read_inputs(self.files, ports, self.preprocessing)


def _numbers(flag: str, text: str) -> tuple[float, ...]:
    try:
        fractions = [number.partition("/") for number in text.split(",")]
        return tuple(float(top) / float(bottom if slash else 1) for top, slash, bottom in fractions)
    except (ValueError, ZeroDivisionError):
        raise typer.BadParameter(f"{text!r} is not a list of numbers such as 0.5 or 1/255", param_hint=flag) from None
