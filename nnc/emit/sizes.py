"""The tables by which cpp_runtime/model/sizes.h reads and checks a run's sizes, and state.h keeps its lengths."""

from itertools import accumulate
from typing import NamedTuple

from nnc.backends.cpp import expression
from nnc.ir import Dim, Extent, Size, at_sizes, most, sizes_in
from nnc.ir.sizing import readings
from nnc.sequence import Sequence


class Formula(NamedTuple):
    text: str
    code: str


class SizeTables:
    def __init__(self, sequence: Sequence) -> None:
        self.sizes = sequence.sizes
        self._formulas: dict[Extent, int] = {}
        inputs, outputs, state = sequence.inputs, sequence.outputs, sequence.state
        shapes = [tensor.type.shape for tensor in (*inputs, *outputs, *state.starts)]
        places = [(k, axis) for k, shape in enumerate(shapes) for axis, n in enumerate(shape) if isinstance(n, Dim)]
        self.axes = [(k, axis, self._formula(shapes[k][axis])) for k, axis in places]
        self.first_axes = [0, *accumulate(sum(isinstance(n, Dim) for n in shape) for shape in shapes)]
        self.readings: list[tuple[Size, int, int, int, int]] = [
            (size, self.sizes.index(size), places.index((k, axis)), self._formula(rest), factor)
            for size, k, axis, rest, factor in readings(
                [() if 0 <= k - len(inputs) < len(outputs) else shape for k, shape in enumerate(shapes)]
            )
        ]
        self.lengths = [
            (length, self._formula(state.ends[length.variable].type.shape[length.axis]))
            for length in state.format.lengths
        ]
        # The largest inputs that a new instance takes.
        first = {size: size.least for size in sizes_in(*(tensor.type for tensor in state.starts))}
        self.first_shapes = [[most(n) for n in at_sizes(tensor.type.shape, first)] for tensor in inputs]

    @property
    def formulas(self) -> list[Formula]:
        return [Formula(str(extent), self._code(extent)) for extent in self._formulas]

    def _formula(self, extent: Extent) -> int:
        return self._formulas.setdefault(extent, len(self._formulas))

    def _code(self, extent: Extent) -> str:
        unknown = " || ".join(f"sizes[{self.sizes.index(size)}] < 0" for size in sizes_in(extent))
        return f"{unknown} ? nnc::kUnknown : " * bool(unknown) + expression(extent, self.sizes, wide=True)
