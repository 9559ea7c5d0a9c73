"""A graph's cards, placed and wired for the page's template to print as SVG."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from nnc.ir import Graph, all_nodes, bodies_of
from nnc.ops.control import If
from nnc.report.cards import Card, cards_of
from nnc.report.layout import BOX_HEIGHT, BOX_WIDTH, ROW_PITCH, Slot, lay_out

_MARGIN = (ROW_PITCH - BOX_HEIGHT) // 2
_TAG_HEIGHT = 22
_ARROW_PITCH = 14
_LEVELS = (8, 13, 18)
_TILE_SIDE = 1500
_TILE_MARGIN = 4  # For the outline of a chosen box.


@dataclass(frozen=True)
class Box:
    x: int
    y: int
    number: int
    card: Card


@dataclass(frozen=True)
class Tag:
    """One end of some wires that are too long to draw."""

    x: int
    y: int
    direction: str  # "from" or "to".
    ends: list[int]  # The numbers of the cards at their other ends.


@dataclass(frozen=True)
class Tile:
    """A browser lays out only the tiles in view. Otherwise the text of a large graph would take it half a minute."""

    x: int
    y: int
    width: int
    height: int
    boxes: list[Box] = field(default_factory=list)
    tags: list[Tag] = field(default_factory=list)


@dataclass(frozen=True)
class Drawing:
    caption: str
    width: int
    height: int
    cards: list[Card]
    tiles: dict[tuple[int, int], Tile]
    arrows: list[str]  # SVG paths, as are the wires, which end in no box.
    wires: list[str]


def drawings_of(graph: Graph) -> Iterator[Drawing]:
    """The graph's own, and then one for each body of a branch or a loop."""
    yield _draw(graph, "")
    for node in all_nodes(graph):
        for number, body in enumerate(bodies_of(node)):
            part = ("Then-branch", "Else-branch")[number] if isinstance(node.op, If) else "Body"
            yield _draw(body, f"{part} of {node.name}")


def _draw(graph: Graph, caption: str) -> Drawing:
    cards = cards_of(graph)
    layout = lay_out([card.sources for card in cards])
    drawing = Drawing(caption, layout.width, layout.height, cards, {}, [], [])
    for slot in sorted(layout.slots, key=lambda slot: slot.row):
        x, y = int(slot.x) - BOX_WIDTH // 2, _extent(slot)[0]
        if slot.node is not None:
            _tile_at(drawing, x, y).boxes.append(Box(x, y, slot.node, cards[slot.node]))
        elif slot.refers:
            _tile_at(drawing, x, y).tags.append(Tag(x, y, "to" if slot.above else "from", slot.refers))
        (drawing.arrows if slot.width else drawing.wires).extend(_paths_into(slot))
    return drawing


def _tile_at(drawing: Drawing, x: int, y: int) -> Tile:
    """Tiles overlap, so that one holds the whole of each box whose corner lies in its square."""
    square = x // _TILE_SIDE, y // _TILE_SIDE
    if square not in drawing.tiles:
        left, top = (max(index * _TILE_SIDE - _TILE_MARGIN, 0) for index in square)
        reach = _TILE_SIDE + 2 * _TILE_MARGIN
        width, height = min(reach + BOX_WIDTH, drawing.width - left), min(reach + BOX_HEIGHT, drawing.height - top)
        drawing.tiles[square] = Tile(left, top, width, height)
    return drawing.tiles[square]


def _extent(slot: Slot) -> tuple[int, int]:
    """Its top and its bottom. A tag lies against its wire."""
    top = slot.row * ROW_PITCH + _MARGIN
    if not slot.refers:
        return top, top + BOX_HEIGHT
    return (top, top + _TAG_HEIGHT) if slot.above else (top + BOX_HEIGHT - _TAG_HEIGHT, top + BOX_HEIGHT)


def _paths_into(slot: Slot) -> Iterator[str]:
    """Each runs level between the rows, where there is nothing to cross but other wires."""
    top, bottom = _extent(slot)
    pitch = min(_ARROW_PITCH, (BOX_WIDTH - 2 * _ARROW_PITCH) / max(len(slot.above), 1))
    for number, source in enumerate(sorted(slot.above, key=lambda source: source.x)):
        start, end = int(source.x), round(slot.x + (number - (len(slot.above) - 1) / 2) * pitch)
        y = _extent(source)[1]
        hub = slot if len(slot.above) > 1 else source  # Neighbouring fans take different levels, to be told apart.
        level, bend = y + _LEVELS[int(hub.x // BOX_WIDTH) % len(_LEVELS)], max(min((end - start) / 2, 40), -40)
        path = f"M{start} {y}Q{start} {level} {start + bend:g} {level}H{end - bend:g}Q{end} {level} {end} {top - 6}"
        yield f"{path}V{top if slot.width else bottom}"
