"""Random numbers for helpers that many tests share. Each test starts them anew, so order cannot matter."""

import numpy as np

RANDOM = np.random.default_rng(0)


def reseed():
    RANDOM.bit_generator.state = np.random.default_rng(0).bit_generator.state
