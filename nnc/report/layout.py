"""A layered drawing of a directed acyclic graph, top down, in time that is about linear in its size.

Nodes go into rows, a wire that passes a row takes a slot in it, sweeps order each row by its neighbours, and each row
then lies as close under them as it can. A wire that would pass many rows is cut, and a tag stands at each end.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

BOX_WIDTH, BOX_HEIGHT = 168, 54
ROW_PITCH = 86
_GAP = 16
_LONGEST_WIRE = 24  # In rows.


@dataclass(eq=False, repr=False)
class Slot:
    """A node, a tag that `refers` to the far ends of cut wires, or else a wire passing by."""

    row: int
    node: int | None = None
    refers: list[int] = field(default_factory=list)
    above: list["Slot"] = field(default_factory=list)
    below: list["Slot"] = field(default_factory=list)
    x: float = 0  # Of its middle.

    @property
    def width(self) -> int:
        return 0 if self.node is None and not self.refers else BOX_WIDTH


@dataclass(frozen=True)
class Layout:
    slots: list[Slot]
    width: int
    height: int


def lay_out(sources: Sequence[Sequence[int]]) -> Layout:
    """`sources[n]` is the nodes that node n reads. They all come before it."""
    slots = _slots(sources, _row_numbers(sources))
    rows: list[list[Slot]] = [[] for _ in range(1 + max((slot.row for slot in slots), default=-1))]
    for slot in slots:
        rows[slot.row].append(slot)
    for row in rows:
        _spread(row, [0] * len(row))
    for downwards in True, False, True:
        for row in rows if downwards else reversed(rows):
            wanted = {slot: fmean(n.x for n in (slot.above if downwards else slot.below) or [slot]) for slot in row}
            row.sort(key=wanted.__getitem__)
            _spread(row, [wanted[slot] for slot in row])
            _keep_on_axis(row)
    left = min((slot.x - slot.width / 2 for slot in slots), default=0) - _GAP
    for slot in slots:
        slot.x = round(slot.x - left)
    right = max((slot.x + slot.width / 2 for slot in slots), default=0) + _GAP
    return Layout(slots, round(right), len(rows) * ROW_PITCH)


def _row_numbers(sources: Sequence[Sequence[int]]) -> list[int]:
    """A result is as high as it can be, and every other node just above its first reader."""
    rows: list[int] = []
    for read in sources:
        rows.append(1 + max((rows[source] for source in read), default=-1))
    lowest: dict[int, int] = {}
    for node in reversed(range(len(sources))):
        rows[node] = lowest.get(node, rows[node])
        for source in sources[node]:
            lowest[source] = min(lowest.get(source, rows[node]), rows[node] - 1)
    return rows


def _slots(sources: Sequence[Sequence[int]], rows: Sequence[int]) -> list[Slot]:
    slots: list[Slot] = []
    trunks: list[list[Slot]] = []  # Each node's slot, and then those of the one wire that all its readers tap.
    cut: dict[int, list[int]] = defaultdict(list)

    def add(slot: Slot, *above: Slot) -> Slot:
        slots.append(slot)
        slot.above += above
        for other in above:
            other.below.append(slot)
        return slot

    for node, read in enumerate(sources):
        row, taps, far = rows[node], [], []
        for source in dict.fromkeys(read):
            trunk, length = trunks[source], row - rows[source]
            if length > _LONGEST_WIRE:
                far.append(source)
                cut[source].append(node)
                continue
            while len(trunk) < length:
                trunk.append(add(Slot(trunk[-1].row + 1), trunk[-1]))
            taps.append(trunk[length - 1])
        if far:
            taps.append(add(Slot(row - 1, refers=far)))
        trunks.append([add(Slot(row, node), *taps)])
    for source, readers in cut.items():
        add(Slot(rows[source] + 1, refers=readers), trunks[source][0])
    return slots


def _keep_on_axis(row: Sequence[Slot]) -> None:
    """A deep graph would drift sideways if each row's nodes did not reach across the middle."""
    if places := [slot.x for slot in row if slot.node is not None]:
        drift = max(places[0], 0) + min(places[-1], 0)
        for slot in row:
            slot.x -= drift


def _spread(row: Sequence[Slot], wanted: Sequence[float]) -> None:
    """The places nearest to those wanted, by least squares, that keep the order and leave no overlap."""
    packed, edge = [], 0.0
    for slot in row:
        packed.append(edge + slot.width / 2)
        edge += slot.width + _GAP
    runs: list[tuple[float, int]] = []  # Of slots that touch: the sum of their shifts, and their count.
    for place, at in zip(wanted, packed, strict=True):
        total, count = place - at, 1
        while runs and runs[-1][0] / runs[-1][1] > total / count:
            before = runs.pop()
            total, count = total + before[0], count + before[1]
        runs.append((total, count))
    shifts = (total / count for total, count in runs for _ in range(count))
    for slot, at, shift in zip(row, packed, shifts, strict=True):
        slot.x = at + shift
