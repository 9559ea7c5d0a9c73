"""One model with every kind of size: free, stepped, summed, counted, and the length of a state that grows."""

import numpy as np

import nnc
from nnc import ops
from nnc.importers.generator import draw, drawing
from nnc.ir import INT32, Graph, Size, Variable, placeholder
from nnc.passes.preprocess import add_preprocessing

ODD_NAME = 'h */ "%s\\??/\n'


def sized_model():
    n, past, h, w = (
        size.extent for size in (Size("n", 0, 6), Size("past", 0, 9), Size(ODD_NAME, 2, 8, 3), Size("w", 1, 5))
    )
    count = Size("kept", 0, 7, is_count=True)
    x, mask, k = placeholder("x", (2, n)), placeholder("mask", (past + n,)), placeholder("k", (), INT32)
    image, cache = placeholder("image", (1, h, w, 3), np.uint8), placeholder("cache", (2, past))
    longer, doubled = ops.concat([cache, x], 1), ops.Mul(k, 2)
    with drawing() as generator:
        noise = draw("uniform", (n,))
    outputs = {
        "history": ops.Mul(longer, mask),
        # Its first part is computed ahead of the count.
        "counted": ops.concat([ops.reshape(doubled, (1,)), ops.arange(count.extent, INT32)], 0),
        "rgb": image,
        "noise": noise,
    }
    state = [Variable(cache, longer, np.zeros((2, 0), np.float32)), *generator.state]
    graph = Graph([x, mask, k, image], outputs, state=state, counts={count: ops.Sub(doubled, k)})
    return add_preprocessing(graph, {"image": nnc.Pixels("bgra", scale=1, layout="nhwc")})


def feed(n, past=0, k=3, h=5, w=2):
    rng = np.random.default_rng([n, past, h, w])
    x, mask = (rng.standard_normal(shape, np.float32) for shape in ((2, n), (past + n,)))
    return [x, mask, np.array(k, np.int32), rng.integers(0, 256, (1, h, w, 4), np.uint8)]
