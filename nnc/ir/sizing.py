"""Finding the sizes in types and operators, reading them off a run's shapes, and putting numbers in their place."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any, NamedTuple, Protocol, TypeVar, runtime_checkable

from nnc.errors import Error, shell_word
from nnc.ir.dims import Dim, Extent, Size

T = TypeVar("T")

Sizes = Mapping[Size, int]


@runtime_checkable
class _Body(Protocol):
    """A graph, which is built on this module."""

    @property
    def mentioned_sizes(self) -> tuple[Size, ...]: ...
    def at(self, sizes: Sizes) -> Any: ...


def sizes_in(*things: object) -> tuple[Size, ...]:
    """Of extents, and of the tuples, types, operators and graphs that hold them."""
    return tuple(dict.fromkeys(_walk(things)))


def is_sized(*things: object) -> bool:
    return any(_walk(things))


def _walk(things: Iterable[object]) -> Iterator[Size]:
    for thing in things:
        if thing is None or isinstance(thing, int | float | str | bytes):
            continue
        if isinstance(thing, Dim):
            yield from thing.sizes
        elif isinstance(thing, tuple | list):
            yield from _walk(thing)
        elif is_dataclass(thing):
            yield from _walk(getattr(thing, each.name) for each in fields(thing) if each.compare)
        elif isinstance(thing, _Body):
            yield from thing.mentioned_sizes


def at_sizes(thing: T, sizes: Mapping[Size, Extent]) -> T:
    """Whatever `sizes_in` takes, with these sizes as numbers, or as other extents."""
    found: Any = thing
    if isinstance(thing, Dim):
        found = thing.evaluate(sizes)
    elif not sizes or not is_sized(thing):
        pass
    elif isinstance(thing, tuple | list):
        found = getattr(thing, "_make", type(thing))(at_sizes(each, sizes) for each in thing)
    elif is_dataclass(thing):
        given = {each.name: at_sizes(getattr(thing, each.name), sizes) for each in fields(thing) if each.init}
        found = replace(found, **given)
    else:
        found = found.at(sizes)
    return found  # type: ignore[no-any-return]


class Reading(NamedTuple):
    """factor * size + rest == shapes[tensor][axis], where `rest` has only sizes that were read before."""

    size: Size
    tensor: int
    axis: int
    rest: Extent
    factor: int


def readings(shapes: Sequence[Sequence[Extent]], partial: bool = False) -> list[Reading]:
    """How a run finds its sizes from the shapes of its inputs and its state, whose extents are linear in them.

    With `partial`, those that cannot be found are left out.
    """
    places = [(k, axis, n) for k, shape in enumerate(shapes) for axis, n in enumerate(shape) if isinstance(n, Dim)]
    places.sort(key=lambda place: len(place[2].sizes))
    found: dict[Size, Reading] = {}
    while unknown := [size for size in sizes_in(*shapes) if size not in found]:
        for tensor, axis, extent in places:
            left = [size for size in extent.sizes if size not in found]
            factor = dict(extent.terms).get((left[0],), 0) // left[0].step if len(left) == 1 else 0
            if factor and left[0] not in sizes_in(rest := extent - factor * left[0].extent):
                found[left[0]] = Reading(left[0], tensor, axis, rest, factor)
        if not any(size in found for size in unknown):
            if partial:
                break
            hint = f"fix it with --size {shell_word(unknown[0].name)}=N, or bound the sum itself"
            raise Error(f"the size {unknown[0].name!r} is the extent of no input, so a run could not know it", hint)
    return list(found.values())


def read_sizes(declared: Sequence[Sequence[Extent]], given: Sequence[Sequence[int]]) -> dict[Size, int]:
    """Nothing is checked."""
    sizes: dict[Size, int] = {}
    for size, tensor, axis, rest, factor in readings(declared):
        sizes[size] = (given[tensor][axis] - int(at_sizes(rest, sizes))) // factor
    return sizes
