"""What a verification found."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Difference:
    """How far one tensor is from its reference: the largest error, over the largest finite reference value."""

    name: str
    error: float  # Infinite where the shapes, the types, or the NaNs and infinities differ.
    tolerance: float
    detail: str  # The worst element, in words.
    in_steps: bool = False  # For a quantized tensor, both figures count its steps instead.

    @property
    def passed(self) -> bool:
        return self.error <= self.tolerance


@dataclass(frozen=True)
class Comparison:
    """The generated code's outputs beside those of one reference."""

    reference: str
    outputs: tuple[Difference, ...]

    @property
    def passed(self) -> bool:
        return all(output.passed for output in self.outputs)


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
class Report:
    comparisons: tuple[Comparison, ...]
    fault: Fault | None
    notes: tuple[str, ...]  # What limits the check, such as a framework that is not installed.

    @property
    def passed(self) -> bool:
        return all(comparison.passed for comparison in self.comparisons)

    def __bool__(self) -> bool:
        """So that `assert nnc.verify(graph)` can fail."""
        return self.passed
