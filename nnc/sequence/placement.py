"""Placing values inside one another, so that reshapes, slices, concatenations and outputs need no copy."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nnc.backends.kernel import Task, View
from nnc.ir import Extent, Graph, Value, fixed, is_sized, sizes_in


class Place(NamedTuple):
    owner: Value  # The value whose memory this is.
    offset: int  # In elements, as is the pitch.
    pitch: Extent


class Placement:
    """A forest of views: a value lives inside its parent, and a root owns memory.

    Say a [4, 3] is the last three columns of b [4, 8]. Then a starts at offset 5 with pitch 8, and so does anything
    inside a. That takes kernels that accept a pitch, and views that keep a's rows: a reshape has no pitch to follow.
    """

    def __init__(self, graph: Graph, tasks: Sequence[Task], in_place: bool) -> None:
        self._parent: dict[Value, View] = {}
        self._children: dict[Value, list[View]] = defaultdict(list)
        self._callers = {*graph.arguments, *graph.roots}
        self._dense = {x for task in tasks if not task.accepts_pitch for x in (*task.inputs, *task.outputs)}
        # Views of an input first: they always save a copy, and can move along with it afterwards.
        copies = [(task, task.view) for task in tasks if task.view and in_place]
        needless = set()
        for task, view in sorted(copies, key=lambda copy: copy[1].part not in copy[0].outputs):
            if self._add_view(view):
                needless.add(task)
        self.tasks = [task for task in tasks if task not in needless]

    def place(self, value: Value) -> Place:
        links = list(self._links(value))
        owner = links[-1].whole if links else value
        offset, pitch = 0, _row(owner)
        for link in reversed(links):
            offset += fixed(_pitched(link.offset, link.whole, pitch))
            if link.contiguous and pitch == _row(link.whole):
                pitch = _row(link.part)
        return Place(owner, offset, pitch)

    def _links(self, value: Value) -> Iterable[View]:
        while link := self._parent.get(value):
            yield link
            value = link.whole

    def _add_view(self, wanted: View) -> bool:
        root = self.sole_owner(wanted.part)
        whole = self.place(wanted.whole)
        if root is None or root is whole.owner:
            return False
        becomes_pitched = not wanted.contiguous or whole.pitch != _row(wanted.whole)
        keeps_rows = _row(root) == _row(wanted.part) and (not wanted.contiguous or _row(root) == _row(wanted.whole))
        if becomes_pitched and not (keeps_rows and self._accepts_pitch(root)):
            return False
        if is_sized(wanted.offset, wanted.whole.shape, whole.pitch) and not self._has_fixed_offsets(
            root, wanted, whole
        ):
            return False
        pitch = whole.pitch if becomes_pitched else 1
        if any(size.is_count and size not in sizes_in(root.shape) for size in sizes_in(pitch)):
            return False  # It may be computed before that count is known.
        link = self._parent[root] = View(root, wanted.whole, wanted.offset, wanted.contiguous)
        self._children[wanted.whole].append(link)
        return True

    def _has_fixed_offsets(self, root: Value, link: View, whole: Place) -> bool:
        """Whether `root`, and all inside it, would start at the same places at all sizes, as a call needs them to."""
        pending = [(root, link, whole.pitch)]
        while pending:
            value, link, pitch = pending.pop()
            if is_sized(_pitched(link.offset, link.whole, pitch)):
                return False
            pitch = _row(value) if link.contiguous and pitch == _row(link.whole) else pitch
            pending += [(inner.part, inner, pitch) for inner in self._children[value]]
        return True

    def sole_owner(self, value: Value) -> Value | None:
        """The owner of the value's memory, if the value is all of it and it is not the caller's or a constant."""
        owner = self.place(value).owner
        return owner if owner.size == value.size and owner not in self._callers and owner.data is None else None

    def _accepts_pitch(self, root: Value) -> bool:
        pending = [root]
        while pending:
            value = pending.pop()
            links = self._children[value]
            if value in self._dense or any(link.contiguous and _row(link.part) != _row(value) for link in links):
                return False
            pending.extend(link.part for link in links)
        return True


def _pitched(offset: Extent, value: Value, pitch: Extent) -> Extent:
    """Where the element at `offset` of a dense value lies, if its rows are `pitch` apart."""
    return offset + offset // _row(value) * (pitch - _row(value))


def _row(value: Value) -> Extent:
    return value.shape[-1] if value.rank and value.shape[-1] != 0 else 1
