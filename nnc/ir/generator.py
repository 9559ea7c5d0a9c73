"""The random generator's state: a variable with the seed and the number of runs so far, both in 64 bits."""

import numpy as np

from nnc.errors import Error
from nnc.ir.graph import Graph

GENERATOR = "<random generator>"


def is_random(graph: Graph) -> bool:
    return any(variable.start.name == GENERATOR for variable in graph.state)


def checked_seed(seed: object) -> int:
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or not 0 <= int(seed) < 2**64:
        raise Error(f"the seed must be a whole number from 0 to 2**64 - 1, not {seed!r}")
    return int(seed)
