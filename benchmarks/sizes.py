"""Races one library with run-time sizes against the peers, and against libraries of fixed shapes."""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

import nnc
from benchmarks.accuracy import nnc_limit
from benchmarks.nets import DEFAULT_FOLDER
from benchmarks.race import NNC, check, open_peers
from benchmarks.tables import digits, print_races
from benchmarks.timing import against_fastest, time_rounds
from benchmarks.workloads import MINILM, Workload, detector, hub_file, minilm

_FIXED, _PEERS = "Fixed", ("ONNX Runtime", "OpenVINO")


@dataclass(frozen=True)
class Sweep:
    """A model with bounded sizes. A point is the number of tokens, pixels along a side, or phonemes."""

    sizes: Mapping[str, int | tuple[int, ...]]
    workload: Callable[[Path, int], Workload]  # From the cache's folder and a point. It has a sample.
    points: Sequence[int]
    fixed_at: Sequence[int] = ()  # The points that also get a library of their own.
    limit: float = nnc_limit(())  # Of nnc's error.


def _piper(cache: Path, phonemes: int) -> Workload:
    """Without its noise, so that results can be compared. Its exporter puts a blank before and after each phoneme."""
    path = hub_file("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx", cache / "piper")
    symbols = np.random.default_rng(1).integers(14, 60, (1, phonemes)) * (np.arange(phonemes) % 2 == 0)
    sample = [symbols, np.array([phonemes]), np.array([0, 1, 0], np.float32)]
    return Workload("piper", {"onnx": path}, "onnx", sample=sample)


SWEEPS = {
    MINILM: Sweep({"batch_size": 1, "sequence_length": (1, 256)}, minilm, (4, 12, 50, 128, 256), (128, 256)),
    "detector": Sweep(dict.fromkeys(("height", "width"), (160, 640, 32)), detector, (160, 320, 640), (320, 640)),
    # The voice amplifies rounding: with its optimiser off, ONNX Runtime differs from itself by up to 7e-4.
    "piper": Sweep({"batch_size": 1, "phonemes": (1, 400), "/Range_output_0": (1, 2000)}, _piper, (20, 100), (), 1e-3),
}


def rows(sweep: Sweep, cache: Path, thread_counts: Sequence[int], rounds: int) -> Iterator[list[str]]:
    workloads = {point: sweep.workload(cache, point) for point in sweep.points}
    first = workloads[sweep.points[0]]
    with tempfile.TemporaryDirectory() as folder:
        print(f"{first.name}: compiling", file=sys.stderr)
        sized = nnc.compile(nnc.load(first.files[first.source], sizes=sweep.sizes), Path(folder, "sized"))
        fixed = {point: nnc.compile(workloads[point].load(), Path(folder, str(point))) for point in sweep.fixed_at}
        for threads in thread_counts:
            for point, workload in workloads.items():
                artifacts = {NNC: sized} | ({_FIXED: fixed[point]} if point in fixed else {})
                yield [
                    workload.name,
                    str(point),
                    str(threads),
                    *_race(workload, artifacts, threads, rounds, sweep.limit),
                ]


def _race(
    workload: Workload, artifacts: Mapping[str, nnc.Artifact], threads: int, rounds: int, limit: float
) -> list[str]:
    assert workload.sample
    field = open_peers(workload, workload.sample, threads)
    with ExitStack() as sessions:
        runs = {
            name: partial(sessions.enter_context(artifact.session(threads=threads)).run, workload.sample)
            for name, artifact in artifacts.items()
        }
        error, *_ = (check(run(), field, limit) for run in runs.values())
        seconds = time_rounds({**runs, **{name: runner.run for name, runner in field.runners.items()}}, rounds)
    others = (_FIXED, *_PEERS)
    times = (digits(1e3 * median(seconds[name])) if name in seconds else "-" for name in (NNC, *others))
    ratios = (f"{against_fastest(seconds[NNC], {n: seconds[n]}).ratio:.2f}" if n in seconds else "-" for n in others)
    return [*times, *ratios, f"{error:.1e}"]


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sizes", description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"of {', '.join(SWEEPS)} (default: all)")
    parser.add_argument("--threads", type=int, nargs="+", default=[1], metavar="N", help="default: 1")
    parser.add_argument("--rounds", type=int, default=9, metavar="N", help="default: 9")
    parser.add_argument("--cache", type=Path, default=DEFAULT_FOLDER, metavar="DIR", help="default: build/benchmarks")
    arguments = parser.parse_args(argv)
    if unknown := set(arguments.models) - SWEEPS.keys():
        parser.error(f"unknown model {min(unknown)!r}")
    if min(arguments.rounds, *arguments.threads) < 1:
        parser.error("--threads and --rounds take positive numbers")
    others, settings = (_FIXED, *_PEERS), (arguments.cache, arguments.threads, arguments.rounds)
    heading = ["Model", "Size", "Threads", NNC, *others, *(f"{name} / {NNC}" for name in others), "nnc's error"]
    return print_races(heading, arguments.models or SWEEPS, lambda name: rows(SWEEPS[name], *settings))


if __name__ == "__main__":
    sys.exit(main())
