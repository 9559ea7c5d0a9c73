"""Races libnnfw.so against onert, LiteRT and the standalone library: `python -m benchmarks.runtime`."""

import argparse
import ctypes
import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import median

import numpy as np

import nnc
from benchmarks.accuracy import nnc_limit, relative_error
from benchmarks.nets import DEFAULT_FOLDER
from benchmarks.peers import PEERS, Array, Runner
from benchmarks.timing import time_rounds
from benchmarks.workloads import Workload, build_if_missing, named_workload
from nnc.run.library import Library
from nnc.run.placement import Placement

NETS = ("mobilenet_v1", "mobilenet_v2", "inception_v3")
RATIOS = (("onert", "runtime"), ("LiteRT", "runtime"), ("standalone", "with artifact"))
_FLOAT32 = 0  # In nnfw.h.


def open_package(library: Path, package: Path, x: Array, y: Array, sessions: ExitStack) -> Runner:
    """Through the native API, of either runtime. The result has the shape of `y`."""
    api, session, result = ctypes.CDLL(str(library)), ctypes.c_void_p(), np.zeros_like(y)

    def call(function: str, *arguments: object) -> None:
        if status := getattr(api, f"nnfw_{function}")(*arguments):
            raise nnc.Error(f"nnfw_{function} of {library.name} failed with status {status}")

    call("create_session", ctypes.byref(session))
    sessions.callback(call, "close_session", session)
    call("load_model_from_file", session, os.fsencode(package))
    call("prepare", session)
    for function, array in ("set_input", x), ("set_output", result):
        call(function, session, 0, _FLOAT32, ctypes.c_void_p(array.ctypes.data), ctypes.c_size_t(array.nbytes))
    return Runner(partial(call, "run", session), lambda: [result])


def open_artifact(artifact: nnc.Artifact, threads: int, x: Array, y: Array, sessions: ExitStack) -> Runner:
    """Without a session, which would copy the input and the output."""
    path, result = artifact.path / f"lib{artifact.name}.so", np.zeros_like(y)
    library = Library(path, artifact.name, artifact.inputs, artifact.outputs, Placement.of(threads, None), None, None)
    sessions.callback(library.close)
    return Runner(library.bound_to([x], [result]), lambda: [result])


def onert_library() -> Path:
    spec = find_spec("onert")
    if spec is None or spec.origin is None:
        raise nnc.Error("onert is not installed", "pip install onert==0.1.0")
    return Path(spec.origin).parent / "native" / "libonert.so"


def race(workload: Workload, runtime: Path, thread_counts: Sequence[int], rounds: int, folder: Path) -> None:
    graph = workload.load()
    (x,) = workload.inputs(graph)
    plain = nnc.write_package(graph, folder / "plain")
    compiled = nnc.write_package(graph, folder / "compiled", artifacts=["host"])
    artifact = nnc.compile(graph, folder / "standalone")
    os.environ["NNC_FORBID_CODE"] = "0"
    for threads in thread_counts:
        os.environ["NUM_THREADS"] = os.environ["NNC_NUM_THREADS"] = str(threads)
        with ExitStack() as sessions:
            litert = PEERS["LiteRT"].open(workload.files_by_peer["LiteRT"], [x], threads)
            litert.run()
            (y,) = litert.outputs()
            runners = {
                "runtime": open_package(runtime / "libnnfw.so", plain, x, y, sessions),
                "onert": open_package(onert_library(), plain, x, y, sessions),
                "LiteRT": litert,
                "with artifact": open_package(runtime / "libnnfw.so", compiled, x, y, sessions),
                "standalone": open_artifact(artifact, threads, x, y, sessions),
            }
            engines: dict[str, Callable[[], object]] = {name: runner.run for name, runner in runners.items()}
            seconds = time_rounds(engines, rounds)
            for name, runner in runners.items():
                if (error := relative_error(runner.outputs(), [y])) > nnc_limit(()):
                    raise nnc.Error(f"{name} is off by {error:.1e} of the largest output of {workload.name}")
        times = [f"{1e3 * median(each):.1f}" for each in seconds.values()]
        ratios = [f"{np.median(np.divide(seconds[other], seconds[own])):.2f}" for other, own in RATIOS]
        print(f"| {' | '.join([workload.name, str(threads), *times, *ratios])} |", flush=True)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.runtime", description=__doc__)
    parser.add_argument("nets", nargs="*", default=NETS, metavar="NET", help=f"default: {' '.join(NETS)}")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2], metavar="N", help="default: 1 2")
    parser.add_argument("--rounds", type=int, default=25, metavar="N", help="default: 25")
    parser.add_argument("--runtime", type=Path, metavar="DIR", help="what nnc runtime wrote; by default it is built")
    parser.add_argument("--cache", type=Path, default=DEFAULT_FOLDER, metavar="DIR", help="default: build/benchmarks")
    arguments = parser.parse_args(argv)
    columns = ["Runtime, ms", "onert", "LiteRT", "With artifact", "Standalone", *(" / ".join(pair) for pair in RATIOS)]
    print(f"| Net | Threads | {' | '.join(columns)} |\n|---|{'--:|' * (len(columns) + 1)}")
    with tempfile.TemporaryDirectory() as folder:
        runtime = arguments.runtime or nnc.build_runtime(Path(folder, "runtime"))
        for net in arguments.nets:
            workload = named_workload(net, "tflite", arguments.cache)
            build_if_missing(workload, arguments.cache)
            race(workload, runtime, arguments.threads, arguments.rounds, Path(folder, net))
    return 0


if __name__ == "__main__":
    sys.exit(main())
