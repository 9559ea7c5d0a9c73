"""The cases of the test data: each a folder with a model, `case.json`, and its own framework's results in `io.npz`."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

import nnc

Arrays = list[npt.NDArray[Any]]


class Case:
    def __init__(self, folder: Path) -> None:
        self.folder, self.name = folder, f"{folder.parent.name}/{folder.name}"
        self.description: dict[str, Any] = json.loads((folder / "case.json").read_bytes())
        self.model: Path = folder / self.description["model"]
        self.weights: Path | None = self.description["weights"] and folder / self.description["weights"]
        self.needs = set(self.description["needs"])
        keys = "input_shapes", "constants", "inputs", "outputs", "signature", "sizes", "state"
        self.boundary = {key: self.description.get(key) for key in keys}

    @property
    def group(self) -> str:
        """An advanced case needs recurrence, control flow, state, sparse weights or a custom operator."""
        if self.needs - {"fp16"}:
            return "advanced"
        return "float" if self.description["precision"] == "float" else "quantized"

    @cached_property
    def steps(self) -> list[tuple[Arrays, Arrays]]:
        """The inputs and the outputs of consecutive runs."""
        count = self.description["steps"]
        with np.load(self.folder / "io.npz") as file:
            stored = dict(file)

        def arrays(side: str, step: int) -> Arrays:
            """Steps are stacked, unless each has its own shapes."""
            if own := sum(key.startswith(f"step{step}_{side}_") for key in stored):
                return [stored[f"step{step}_{side}_{k}"] for k in range(own)]
            stacks = [stored[f"{side}_{k}"] for k in range(sum(key.startswith(side) for key in stored))]
            return [stack[step] for stack in stacks] if count > 1 else stacks

        return [(arrays("input", step), arrays("output", step)) for step in range(count)]

    def load(self) -> nnc.Graph:
        given = {key: value for key, value in self.boundary.items() if value is not None}  # Older commits know fewer.
        return nnc.load(self.model, weights=self.weights, **given)


def find_cases(root: Path, pattern: str = "*/*") -> list[Case]:
    return [Case(path.parent) for path in sorted(root.glob(f"{pattern}/case.json"))]
