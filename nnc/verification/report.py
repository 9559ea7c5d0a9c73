"""What a verification found."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Difference:
    """How far one tensor is from its reference."""

    name: str
    # The largest gap, over the largest finite reference value.
    # Infinite where the shapes, the types, or the NaNs and infinities differ.
    error: float
    tolerance: float
    detail: str  # The worst element, in words.
    in_steps: bool = False  # For a quantized tensor, both figures count its steps instead.
    # The largest gap over its own element's scale. None where `error` settles the matter.
    element_error: float | None = None

    @property
    def passed(self) -> bool:
        return max(self.error, self.element_error or 0) <= self.tolerance


@dataclass(frozen=True)
class Comparison:
    """The generated code's outputs beside those of one reference.

    Unless it is end to end, the last of `outputs` may be the tensor inside the model that comes closest to failing.
    """

    reference: str
    outputs: tuple[Difference, ...]
    scope: Literal["end to end", "same roundings", "any roundings", "layer by layer"] = "end to end"
    # With another scope, each output's `error` end to end. It is not judged.
    end_to_end: Mapping[str, float] = field(default_factory=dict)

    @property
    def passed(self) -> bool:
        return all(output.passed for output in self.outputs)

    @property
    def errors(self) -> dict[str, float]:
        return {output.name: output.error for output in self.outputs}


@dataclass(frozen=True)
class Fault:
    """The first layer that diverges, and the stage that makes it."""

    stage: Literal["import", "pass", "generated code"]
    layer: str  # As the source model names it.
    operator: str
    difference: Difference
    optimisation: str | None = None  # Disabling it avoids the fault.
    kernel: str | None = None


@dataclass(frozen=True)
class Loss:
    """How far nnc's own quantization moves an output from the float model's, in its worst part."""

    name: str
    part: str  # An index such as "[:, 4:7]", or nothing for the whole output.
    error: float  # A root mean square, over that of the part.
    max_error: float
    inputs: Literal["calibration", "seeded", "given"]


@dataclass(frozen=True)
class Report:
    comparisons: tuple[Comparison, ...]
    fault: Fault | None
    notes: tuple[str, ...]  # What limits the check, such as a framework that is not installed.
    unchecked: tuple[str, ...] = ()  # The outputs that have no finite value to compare on these inputs.
    losses: tuple[Loss, ...] = ()
    sizes: tuple[Mapping[str, int], ...] = ()  # Those that were checked, in order. A mismatch ends the check.

    @property
    def passed(self) -> bool:
        return not self.unchecked and all(comparison.passed for comparison in self.comparisons)

    def __bool__(self) -> bool:
        """So that `assert nnc.verify(graph)` can fail."""
        return self.passed
