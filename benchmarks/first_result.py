"""A peer's side of the footprint: `python -m benchmarks.first_result [PEER MODEL THREADS INPUTS.npz]`.

Prints the seconds that loading the model and running it once take. Without arguments it does neither, which shows
how much memory Python itself takes.
"""

import sys
import time
from importlib import import_module
from pathlib import Path

import numpy as np

from benchmarks.peers import PEERS


def main(name: str, model: str, threads: str, inputs: str) -> None:
    peer = PEERS[name]
    import_module(peer.module)
    with np.load(inputs) as file:
        arrays = list(file.values())
    start = time.perf_counter()
    runner = peer.open(Path(model), arrays, int(threads))
    runner.run()
    print(time.perf_counter() - start)


if __name__ == "__main__" and sys.argv[1:]:
    main(*sys.argv[1:])
