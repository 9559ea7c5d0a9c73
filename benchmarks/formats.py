"""Times one MobileNet, compiled from each format, side by side: `python -m benchmarks.formats`."""

import argparse
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

import nnc
from benchmarks.accuracy import nnc_limit, relative_error
from benchmarks.nets import DEFAULT_FOLDER
from benchmarks.peers import Array
from benchmarks.processes import output_of, python_module
from benchmarks.same_net import FILES, SIZE
from benchmarks.timing import time_rounds


def graphs(cache: Path) -> dict[str, nnc.Graph]:
    """The net from each format. The files are built on first use."""
    folder = cache.absolute() / "same_net"
    if not folder.exists():
        partial_folder = folder.with_suffix(".partial")  # An interrupted build must not look finished.
        output_of(python_module("same_net", partial_folder), "build the net", "pip install -e '.[benchmark]'")
        partial_folder.rename(folder)
    return {
        format: nnc.load(folder / model, weights=folder / weights, input_shapes={"image": (1, 3, SIZE, SIZE)})
        if weights
        else nnc.load(folder / model)
        for format, (model, weights) in FILES.items()
    }


def image_for(graph: nnc.Graph) -> Array:
    """The same pixels, in the model's own layout."""
    image = np.random.default_rng(1).uniform(-1, 1, (1, SIZE, SIZE, 3)).astype(np.float32)
    return image if graph.inputs[0].shape == image.shape else np.ascontiguousarray(image.transpose(0, 3, 1, 2))


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.formats", description=__doc__)
    parser.add_argument("--threads", type=int, default=1, metavar="N", help="default: 1")
    parser.add_argument("--rounds", type=int, default=21, metavar="N", help="default: 21")
    parser.add_argument("--cache", type=Path, default=DEFAULT_FOLDER, metavar="DIR", help="default: build/benchmarks")
    arguments = parser.parse_args(argv)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as sessions:
        engines = {}
        for format, graph in graphs(arguments.cache).items():
            print(f"{format}: compiling", file=sys.stderr)
            session = nnc.compile(graph, Path(folder, format)).session(threads=arguments.threads)
            engines[format] = partial(sessions.enter_context(session).run, [image_for(graph)])
        errors = {format: relative_error(run(), engines["tflite"]()) for format, run in engines.items()}
        seconds = time_rounds(engines, arguments.rounds)
    ratios = {format: float(np.median(np.divide(times, seconds["tflite"]))) for format, times in seconds.items()}
    print("| Format | ms | Time over TFLite's | Difference from TFLite's result |\n|---|--:|--:|--:|")
    for format, times in seconds.items():
        print(f"| {format} | {1e3 * median(times):.2f} | {ratios[format]:.3f} | {errors[format]:.1e} |")
    print(f"\nThe slowest takes {max(ratios.values()) / min(ratios.values()) - 1:.1%} longer than the fastest.")
    return 1 if max(errors.values()) > nnc_limit(()) else 0


if __name__ == "__main__":
    sys.exit(main())
