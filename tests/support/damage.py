"""Files as a bad download or a slip in an editor leaves them."""

import numpy as np

import nnc


def load_damaged(content, path, count, model=None, **options):
    """Writes `count` damaged copies of `content` to `path` in turn. Loading may fail, but only with an nnc.Error."""
    path.write_bytes(content)
    nnc.load(model or path, **options)
    rng, refused = np.random.default_rng(0), 0
    for k in range(count):
        damaged, place = bytearray(content), rng.integers(len(content))
        if k % 8:
            damaged[place] = rng.choice(damaged) if k % 2 else rng.integers(256)
        else:
            del damaged[place:]
        path.write_bytes(damaged)
        try:
            nnc.load(model or path, **options)
        except nnc.Error:
            refused += 1
    assert 0 < refused < count
