"""The options that name a model's input files."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import typer

from nnc.cli.options import PictureOptions, option

if TYPE_CHECKING:
    from nnc.ir import Array, Port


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

    def read_or_make_up(self, ports: Sequence["Port"]) -> list["Array"]:
        from nnc.samples import safe_inputs

        return self.read(ports) if self.files else safe_inputs(ports, seed=0)
