"""Extents that the data decides. Each becomes a size of its own, named after the tensor that it is found for."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from nnc import ops
from nnc.errors import Error, Unsupported, shell_word
from nnc.importers.operands import cast, known_extents
from nnc.ir import (
    INT64,
    Dim,
    Extent,
    Size,
    Value,
    at_sizes,
    constant,
    minimum,
    most,
    sizes_in,
    symbolic,
    topological_order,
)
from nnc.ir.dims import operand_text

_MOST_COMPARED_BYTES = 4096


class Assumption(NamedTuple):
    """What the model's shape rules need of a count: narrower bounds, or that it equals an extent."""

    name: str
    value: Size | Extent


@dataclass
class Counts:
    """Those of one import."""

    bounds: Mapping[str, Size]  # The user's, by the name of a tensor.
    assumed: Sequence[Assumption] = ()
    extents: dict[Size, Extent] = field(default_factory=dict)  # As each was first handed out.
    found: dict[Size, Value] = field(default_factory=dict)  # As a graph takes them.
    used: set[str] = field(default_factory=set)  # Of `bounds`.
    tensors: Sequence[str] = ()  # The results, and then the operands, of the layer that is being converted.
    _extents: dict[int, Extent] = field(default_factory=dict)
    _named: dict[str, Extent] = field(default_factory=dict)
    _numbers: dict[Value, int] = field(default_factory=dict)
    _keys: dict[Hashable, int] = field(default_factory=dict)

    def extent(self, number: Value, at_most: Extent | None) -> Extent:
        """Exporters compute one mask or one length several times. It must still be one size."""
        if (key := self._value_number(number)) not in self._extents:
            size = self._size(at_most)
            own = [value for name, value in self.assumed if name == size.name]
            size = [size, *(value for value in own if isinstance(value, Size))][-1]
            extent = self._define(size, number, [value for value in own if not isinstance(value, Size)])
            self._extents[key], self.extents[size] = extent, _clamped(extent, at_most)
        return _clamped(self._extents[key], at_most)

    def _define(self, size: Size, number: Value, equals: Sequence[Extent]) -> Extent:
        """A second count, which must be 0, checks that the number is the extent that it is assumed to be."""
        extent = self._named[size.name] = size.extent
        for other in equals:  # The counts in it may have been narrowed since it was found.
            current = {each: self._named[each.name] for each in sizes_in(other) if each.is_count}
            extent = self._named[size.name] = at_sizes(other, current)
        if not equals or size in sizes_in(extent):
            self.found[size] = number
        if equals:
            check = Size(f"{size.name} - {operand_text(extent)}", 0, 0, is_count=True)
            self.found[check] = ops.Sub(cast(number, INT64), constant(extent, INT64))
        return extent

    def _size(self, at_most: Extent | None) -> Size:
        given = next((name for name in self.tensors if name in self.bounds), None)
        name = given or next(iter(self.tensors), "count")
        if given is not None:
            self.used.add(given)
            size = self.bounds[given]
        elif at_most is not None:
            size = Size(name, 0, most(at_most))
        else:
            hint = f"bound it with --size {shell_word(name)}=LEAST..MOST; a run whose data leaves the bounds fails"
            raise Unsupported(f"the data decides the length of {name!r}, and nothing bounds it", hint)
        if at_most is not None and size.least > most(at_most):
            raise Error(f"the size {name!r} is at most {most(at_most)}, and cannot be {size.bounds_text}")
        taken = self._named
        names = (name, *(f"{name}#{k}" for k in range(2, len(taken) + 2)))
        return replace(size, name=next(each for each in names if each not in taken), is_count=True)

    def _value_number(self, value: Value) -> int:
        """The same for values that are computed in the same way."""

        def number(x: Value) -> int:
            if x.data is not None and x.data.nbytes <= _MOST_COMPARED_BYTES:
                return intern((x.type, x.data.tobytes()))
            return self._numbers[x] if x.producer else intern(x)

        def intern(key: Hashable) -> int:
            return self._keys.setdefault(key, len(self._keys))

        for node in topological_order([value], known=lambda node: node.outputs[0] in self._numbers):
            key = (node.op, *map(number, node.inputs)) if node.op.foldable or not node.inputs else node
            self._numbers |= {y: intern((key, k)) for k, y in enumerate(node.outputs)}
        return number(value)


def _clamped(extent: Extent, at_most: Extent | None) -> Extent:
    return extent if at_most is None else minimum(extent, at_most)


_current: ContextVar[Counts] = ContextVar("counts")


@contextmanager
def counting(bounds: Mapping[str, Size], assumed: Sequence[Assumption] = ()) -> Iterator[Counts]:
    token = _current.set(Counts(bounds, assumed))
    try:
        yield _current.get()
    finally:
        _current.reset(token)


@contextmanager
def converting(tensors: Sequence[str]) -> Iterator[None]:
    """Around a layer's converter. The layers of a body keep the names of the one that it belongs to."""
    counts = _current.get(None) or Counts({})
    outer, counts.tensors = counts.tensors, counts.tensors or [name for name in tensors if name]
    try:
        yield
    finally:
        counts.tensors = outer


def count(number: Value, at_most: Extent | None = None) -> Extent:
    """One integer as an extent. A run fails if it is negative, or beyond the user's bounds.

    `at_most` is its worst case, if it has one. The caller sees to it that the number is no larger.
    """
    ops.require(number.size == 1 and number.dtype.kind in "iu", f"the count {number.type} is not one integer")
    if symbolic(number) is not None:
        return known_extents(number, "count")[0]
    while number.producer and (isinstance(op := number.producer.op, ops.Reshape) or op == ops.Cast(INT64)):
        if (source := number.producer.inputs[0]).dtype.kind != "i":
            break
        number = source
    return _current.get().extent(number if number.dtype.kind == "i" else cast(number, INT64), at_most)


def checked_count(number: Value, at_most: Extent) -> Extent:
    """For a number that the caller cannot vouch for: a run also fails if it is above `at_most`."""
    if isinstance(at_most, Dim) and symbolic(number) is None and number.dtype.kind == "i":
        number = cast(number, INT64)
        number = ops.Where(ops.LessEqual(number, constant(at_most, INT64)), number, -1)
    return count(number, at_most)
