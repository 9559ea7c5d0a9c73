"""The shapes of a model's inputs, from what the file declares and the user's `input_shapes` and `sizes`."""

import logging
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from nnc.errors import Error, shell_word, unknown_name
from nnc.importers.source import Declaration
from nnc.ir import Dim, Extent, Shape, Size, as_extent, least
from nnc.units import parse_size

_log = logging.getLogger(__name__)

# Each axis has a number, a dimension's name, or neither.
Pattern = tuple[Extent | str | None, ...]

_LARGEST_EXTENT = 2**31 - 1
_FORMS = "give a number, (least, most), (least, most, step) or a sum of other names; as a flag, NAME=32..640:32"


def shape_pattern(name: str, declared: Declaration, given: Sequence[Extent | str] | None) -> Pattern | None:
    """A given shape overrides the file's extents, as it must to run a convolutional net at another size."""
    if given is None:
        names = dict(enumerate(declared.dimension_names))
        return declared.shape and tuple(names.get(k) or None if n is None else n for k, n in enumerate(declared.shape))
    is_list = isinstance(given, Iterable) and not isinstance(given, str)
    if not is_list or not all(n.strip() if isinstance(n, str) else isinstance(n, Dim) or _is_whole(n) for n in given):
        hint = "each axis takes a number, or a name that `sizes` bounds"
        raise Error(f"the shape {given!r} of input {name!r} is not a list of sizes", hint)
    if declared.shape is not None and len(given) != len(declared.shape):
        has_names = any(isinstance(n, str) for n in given)
        raise Error(
            f"input {name!r} has the shape {shape_text(declared.shape)}, which cannot become {shape_text(given)}",
            "if a name holds an x, put commas between the axes: 1,max_length" if has_names else None,
        )
    return tuple(str(n) if isinstance(n, str) else as_extent(n) for n in given)


def shape_text(shape: Sequence[Extent | str | None]) -> str:
    """As --input-shape takes it."""
    words = ["?" if n is None else str(n) for n in shape]
    if any(isinstance(n, str | Dim) for n in shape):
        return ",".join(words) + "," * (len(words) == 1 and "x" in words[0])
    return "x".join(words) or "()"


def size_flags(sizes: Iterable[Size]) -> str:
    return " ".join(f"--size {shell_word(size.name)}={size.bounds_text}" for size in sizes)


def sum_terms(text: str) -> list[tuple[int, str]]:
    """Each coefficient with its name, which is empty for a constant. Any other text is one name."""
    terms: list[tuple[int, str]] = []
    for part in re.sub(r" - |-(?= *\d+ *$)", "+-", text).split("+"):
        sign, word = (-1, part[1:].strip()) if part.startswith("-") else (1, part.strip())
        if not word or (sign < 0 and not terms):
            return [(1, text)]
        factor, name = match.groups("") if (match := re.fullmatch(r"(\d+)(?: *\* *(.+))?", word)) else ("1", word)
        terms.append((sign * int(factor), name))
    return terms


class Dimensions:
    """The user's `sizes`, checked."""

    def __init__(self, sizes: Mapping[str, object]) -> None:
        if not isinstance(sizes, Mapping) or not all(isinstance(name, str) and name for name in sizes):
            raise Error(f"`sizes` must be a dict by the names of dimensions, not {sizes!r}")
        self._given = {name: _checked(name, value) for name, value in sizes.items()}

    def parts(self, name: str, within: tuple[str, ...] = ()) -> list[str]:
        """The name, and all those that it is a sum of."""
        if name in within:
            raise Error(f"the size {name!r} is defined by itself", "give a number or bounds to the parts of a sum")
        terms = self._terms(name) or ()
        return [name, *(each for _, part in terms if part for each in self.parts(part, (*within, name)))]

    def unfixed(self, name: str) -> list[str]:
        """The names that need an entry before this one has an extent."""
        return [part for part in self.parts(name) if part not in self._given and self._terms(part) is None]

    def count_bounds(self, patterns: Iterable[Pattern], known: Iterable[str], tensors: Collection[str]) -> list[Size]:
        """The entries that are no dimension. `known` are the file's own names, even where they are overridden."""
        used = dict.fromkeys(part for each in patterns for n in each if isinstance(n, str) for part in self.parts(n))
        unused = dict.fromkeys(part for name in known for part in self.parts(name))
        bounds = []
        for name, value in self._given.items():
            if name in used:
                continue
            if name in unused:
                _log.warning("the size %r changes nothing: the inputs that have it are cut off or given a shape", name)
            elif name not in tensors:
                error = unknown_name("size", name, used | unused)
                naming = "name an input's axes with --input-shape, as in image=1,3,height,width"
                raise Error(error.message, f"{error.hint.rstrip()} (or {naming})" if error.hint else naming)
            elif isinstance(value, Size):
                bounds.append(value)
            else:
                hint = f"give its length bounds: --size {shell_word(name)}=LEAST..MOST, with MOST above LEAST"
                raise Error(f"{name!r} is a tensor, and no dimension of an input", hint)
        return bounds

    def assume_batch(self, patterns: Mapping[str, Pattern | None], state: Collection[str]) -> dict[str, Pattern | None]:
        """An input whose batch alone is unfixed has 1 there, unless the error that lists all dimensions must come.

        The batch is the first axis, or the second of recurrent state. A name that also stands elsewhere is a length.
        """
        known = {name: each for name, each in patterns.items() if each}
        lengths = {n for each in known.values() for n in each[1:] if isinstance(n, str) and "batch" not in n.lower()}
        batches = {}
        for name, each in known.items():
            axes = [axis for axis, n in enumerate(each) if self.is_open(n)]
            if (axes == [0] or (axes == [1] and name in state)) and each[axes[0]] not in lengths:
                batches[name] = each[axes[0]]
        named = set(batches.values()) - {None}
        assumed = dict(patterns) | {
            name: tuple(1 if n in named or (n is None and name in batches) else n for n in each)
            for name, each in known.items()
        }
        if any(self.shape(each) is None for each in assumed.values()):
            return dict(patterns)
        for name, batch in batches.items():
            if batch is None or name == next(first for first in batches if batches[first] == batch):
                flag = "--input-shape" if batch is None else f"--size {shell_word(str(batch))}=N or --input-shape"
                shape = shape_text(assumed[name] or ())
                _log.warning("input %r has no fixed batch size; using %s (%s changes it)", name, shape, flag)
        return assumed

    def is_open(self, axis: Extent | str | None) -> bool:
        return axis is None or (isinstance(axis, str) and bool(self.unfixed(axis)))

    def shape(self, pattern: Pattern | None) -> Shape | None:
        """None while any of it is unfixed."""
        if pattern is None or any(map(self.is_open, pattern)):
            return None
        return tuple(self._extent(n) if isinstance(n, str) else n for n in pattern if n is not None)

    def _extent(self, name: str) -> Extent:
        if (terms := self._terms(name)) is None:
            value = self._given[name]
            return value.extent if isinstance(value, Size) else int(value)
        total = sum(factor * (self._extent(part) if part else 1) for factor, part in terms)
        if least(total) < 0:
            raise Error(f"the size {name!r} can be {least(total)}", "narrow the bounds of its parts")
        return total

    def _terms(self, name: str) -> list[tuple[int, str]] | None:
        """None unless it is a sum, by its entry or by its own name."""
        if not isinstance(text := self._given.get(name, name), str):
            return None
        terms = [(1, text)] if text != name and text in self._given else sum_terms(text)
        return None if name not in self._given and terms == [(1, name)] else terms


def _checked(name: str, given: object) -> int | str | Size:
    def refusal(problem: str) -> Error:
        return Error(f"the size {name!r} cannot be {given!r}{problem}", _FORMS)

    try:
        value = parse_size(given) if isinstance(given, str) else given
    except ValueError:
        raise refusal("") from None
    if isinstance(value, str):
        return value
    value = value.tolist() if isinstance(value, np.ndarray) else value
    numbers: list[Any] = list(value) if isinstance(value, tuple | list) else [value, value]
    if len(numbers) not in (2, 3) or not all(map(_is_whole, numbers)):
        raise refusal("")
    fewest, largest, step = map(int, [*numbers, 1][:3])
    if largest > _LARGEST_EXTENT:
        raise refusal(f": no extent is above {_LARGEST_EXTENT}")
    if fewest > largest or not step:
        raise refusal(": its least is above its most" if step else ": its step is 0")
    largest -= (largest - fewest) % step
    return fewest if fewest == largest else Size(name, fewest, largest, step)


def _is_whole(number: object) -> bool:
    return isinstance(number, int | np.integer) and not isinstance(number, bool) and bool(number >= 0)
