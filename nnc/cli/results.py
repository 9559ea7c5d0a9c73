"""Showing a model's outputs: as arrays, or as the classes with the highest scores."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from nnc.cli.text import one_line, say, say_table, type_text
from nnc.errors import Error
from nnc.files import read_text
from nnc.ir import Array, Extent, Port
from nnc.ops import Dequantize
from nnc.ops.quantizing import Grid
from nnc.units import counted

_log = logging.getLogger(__name__)

E = TypeVar("E", bound=Extent)

_DEFAULT_TOP_K = 5
_NUMBERED = re.compile(r"(\d{1,9})(?:\s*[:,;]\s*|\s+)(\S.*)")


def read_labels(path: Path, outputs: Sequence[Port]) -> list[str]:
    """One label to a line, or "INDEX LABEL". The count must be an output's: one too many would shift them all."""
    labels = [line.strip() for line in read_text(path, "a list of labels").split("\n") if line.strip()]
    numbered = {int(match[1]): match[2] for label in labels if (match := _NUMBERED.fullmatch(label))}
    if sorted(numbered) == list(range(len(labels))):
        labels = [numbered[index] for index in range(len(labels))]
    classes = [_classes(port.shape) for port in outputs]
    if len(labels) not in classes and labels and len(labels) - 1 in classes and "background" in labels[0].lower():
        _log.warning("the model has no class for the first label, %r; leaving it out", labels.pop(0))
    if len(labels) not in classes:
        scores = ", ".join(f"{port.name!r} is {type_text(port)}" for port in outputs)
        hint = "give one label to a line, for each class"
        if len(labels) - 1 in classes:
            hint = f"remove the line that the model has no class for; is it the first, {labels[0]!r}?"
        elif len(labels) + 1 in classes:
            hint = "if the model's class 0 is the background, add a first line for it"
        raise Error(f"{path} has {counted(len(labels), 'label')}, but {scores}", hint)
    return labels


def say_outputs(ports: Sequence[Port], arrays: Sequence[Array], labels: list[str] | None, top_k: int | None) -> None:
    for port, array in zip(ports, arrays, strict=True):
        say(f"{one_line(port.name)}: {type_text(array)}" + ", shown dequantized" * bool(port.quantization))
        if port.quantization:
            grid = Grid.of(port.quantization, port.dtype, array.ndim)
            (array,) = Dequantize().run([array, grid.scale, grid.zero_point])
        names = labels if labels and len(labels) == _classes(array.shape) else None
        if array.size and (names or (top_k and not labels)):
            for k, scores in enumerate(rows := array.reshape(-1, _classes(array.shape))):
                say(*[f" row {k}"] * (len(rows) > 1))
                best = np.argsort(-scores.astype(np.float64), kind="stable")[: top_k or _DEFAULT_TOP_K]
                say_table(">><", [(index, f"{scores[index]:.6g}", names[index] if names else "") for index in best])
        else:
            say("  " + np.array2string(array, max_line_width=118, precision=6, threshold=64, prefix="  "))


def _classes(shape: Sequence[E]) -> E | int:
    """The last axis, not counting those of one element that a fully convolutional classifier leaves."""
    return next((extent for extent in reversed(shape) if extent != 1), 1)
