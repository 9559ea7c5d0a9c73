"""What `bench` and `profile` time: the inputs, and for a model with sizes those sizes and the state to start from."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, NamedTuple

import nnc
from nnc.cli.model import ModelToRun
from nnc.errors import Error, unknown_name
from nnc.option_types import Assignments, Option, number

if TYPE_CHECKING:
    from nnc.ir import Array, Size

At = Annotated[
    Mapping[str, int] | None,
    Option(
        Assignments(number("N", int, least=0), "sequence_length=12"),
        "The value of a size to time at.",
        unset="the most, and for state the least",
    ),
]


class Timed(NamedTuple):
    arrays: list["Array"]
    sizes: dict["Size", int]
    state_grows: bool
    state: bytes | None  # Saved, unless it is that of a new instance.

    @property
    def named_sizes(self) -> dict[str, int]:
        return {size.name: value for size, value in self.sizes.items()}


def what_to_time(model: ModelToRun, opened: "nnc.Graph | nnc.Artifact", at: Mapping[str, int] | None) -> Timed:
    import numpy as np

    from nnc.build.manifest import TensorInfo
    from nnc.ir import StateFormat, at_sizes, fixed, sizes_in
    from nnc.ir.sizing import read_sizes
    from nnc.samples import safe_inputs

    if isinstance(opened, nnc.Graph):
        kept = [variable.start.shape for variable in opened.state]
    else:
        kept = [
            TensorInfo.from_json(each, opened.sizes).shape for each in opened.manifest["state"] if "extents" in each
        ]
    held, known = sizes_in(kept), {size.name: size for size in opened.sizes if not size.is_count}
    if not known:
        model.refuse_flags(["at"], "needs a model with sizes: give a dimension bounds with --size")
    sizes = {size: size.least if size in held else size.most for size in known.values()}
    for name, value in at.items() if at and known else ():
        if name not in known:
            raise unknown_name("size", name, known)
        if value not in (size := known[name]).values:
            raise Error(f"--at {name}={value} is not one of the size's values, {size.bounds_text}")
        sizes[size] = value
    shapes = [tuple(map(fixed, at_sizes(shape, sizes))) for shape in kept]

    arrays = model.read_inputs(opened.inputs) if model.input else safe_inputs(opened.inputs, 0, sizes)
    found = read_sizes([*kept, *(port.shape for port in opened.inputs)], [*shapes, *(x.shape for x in arrays)])
    for size in (size for size in found if size.name in (at or ()) and found[size] != sizes[size]):
        raise Error(f"the inputs have {size.name}={found[size]}, not {sizes[size]}", "leave out --at or --input")
    if all(sizes[size] == size.least for size in held):
        return Timed(arrays, sizes | found, bool(held), None)
    if not isinstance(opened, nnc.Graph):
        raise Error(f"--at needs the model file to fill the state, and {model.path} is already compiled")
    state = [np.resize(variable.initial, shape) for variable, shape in zip(opened.state, shapes, strict=True)]
    return Timed(arrays, sizes | found, True, StateFormat.of(opened).save(state))
