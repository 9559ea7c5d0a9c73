import numpy as np

from nnc.ir import Graph, placeholder
from nnc.ops import Cast, Gather, Reshape
from nnc.samples import varied_inputs


def test_integers_suit_their_use():
    ids, mask, divisor = (placeholder(name, (4000,), np.int32) for name in ("ids", "attention_mask", "divisor"))
    pixels = placeholder("pixels", (4000,), np.uint8)
    rows = Gather(0)(np.zeros((30, 2), np.float32), Cast(np.dtype(np.int64))(Reshape((2, 2000))(ids)))
    graph = Graph([ids, mask, divisor, pixels], {"rows": rows})
    arrays = varied_inputs(graph, seed=0)
    assert [(array.min(), array.max()) for array in arrays] == [(0, 29), (0, 1), (1, 9), (0, 255)]
    assert np.array_equal(arrays[0], varied_inputs(graph, seed=0)[0])
    assert not np.array_equal(arrays[0], varied_inputs(graph, seed=1)[0])
