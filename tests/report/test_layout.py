import random
from itertools import pairwise

import pytest

from nnc.report.layout import BOX_WIDTH, lay_out


def random_graph(nodes, seed):
    draw = random.Random(seed)
    return [
        [max(n - draw.choice((1, 1, 2, 5, 90)), 0) for _ in range(draw.randint(0, 3) * (n > 0))] for n in range(nodes)
    ]


@pytest.mark.parametrize("sources", [[], [[]], *(random_graph(300, seed) for seed in range(3))])
def test_nothing_overlaps_and_every_wire_arrives(sources):
    layout = lay_out(sources)
    for left, right in pairwise(sorted(layout.slots, key=lambda slot: (slot.row, slot.x))):
        assert left.row < right.row or right.x - left.x > (left.width + right.width) / 2
    assert all(slot.width / 2 <= slot.x <= layout.width - slot.width / 2 for slot in layout.slots)
    assert all(above.row == slot.row - 1 for slot in layout.slots for above in slot.above)

    def origins(slot):
        return [slot.node] if slot.node is not None else slot.refers or origins(slot.above[0])

    drawn = [{n for above in slot.above for n in origins(above)} for slot in layout.slots if slot.node is not None]
    assert drawn == list(map(set, sources))


def test_a_deep_graph_with_far_skips_stays_narrow():
    half = 1500
    sources = [[], *([n - 1] for n in range(1, half)), *([n - 1, 2 * half - n - 1] for n in range(half, 2 * half))]
    layout = lay_out(sources)
    assert layout.width < 5 * BOX_WIDTH and len(layout.slots) < 3 * len(sources)
