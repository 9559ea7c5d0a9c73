"""Races nnc's WebAssembly against onnxruntime-web, under Node and on one thread."""

import argparse
import json
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import numpy as np

import nnc
from benchmarks.accuracy import PEER_LIMIT, nnc_limit, relative_error
from benchmarks.nets import DEFAULT_FOLDER
from benchmarks.peers import FRAMEWORKS
from benchmarks.processes import Command, output_of
from benchmarks.race import NNC
from benchmarks.tables import digits, print_races
from benchmarks.timing import against_fastest
from benchmarks.workloads import Workload, build_if_missing, named_workload
from nnc.run.node import Node

_PEER = "onnxruntime-web"
_SCRIPT = Path(__file__).with_name("web_race.mjs")


def race(workload: Workload, packages: Path, rounds: int, folder: Path) -> list[str]:
    """A row of the table. The weights are in a file of their own, so the module is all code."""
    if workload.source != "onnx":
        raise nnc.Error(f"{_PEER} reads only ONNX files")
    graph = workload.load()
    artifact = nnc.compile(graph, folder / "model", target="wasm32", weights_mode="file", self_test=False)
    module = artifact.path / f"{artifact.name}.mjs"
    inputs = workload.inputs(graph)
    for k, array in enumerate(inputs):
        array.tofile(folder / f"input-{k}")
    paths = {"packages": packages, "onnx": workload.files["onnx"], "folder": folder}
    request = {"module": module.as_uri(), "rounds": rounds, **{key: str(x.absolute()) for key, x in paths.items()}}
    command: Command = [Node().executable, _SCRIPT, json.dumps(request)]
    reply = json.loads(output_of(command, f"race {workload.name}", f"npm install --prefix {packages} {_PEER}"))

    reference = FRAMEWORKS["onnx"].open(workload.files["onnx"], inputs, 1)
    reference.run()
    expected, errors = reference.outputs(), {}
    for engine, limit in (NNC, nnc_limit(())), (_PEER, PEER_LIMIT):
        outputs = [np.fromfile(folder / f"{engine}-{k}", x.dtype).reshape(x.shape) for k, x in enumerate(expected)]
        errors[engine] = relative_error(outputs, expected)
        if errors[engine] > limit:
            raise nnc.Error(f"{engine} is off by {errors[engine]:.1e} of the largest output; the limit is {limit:.0e}")
    seconds = reply["seconds"]
    return [
        workload.name,
        *(digits(1e3 * median(seconds[engine])) for engine in (NNC, _PEER)),
        f"{against_fastest(seconds[NNC], {_PEER: seconds[_PEER]}).ratio:.2f}",
        f"{sum(file.stat().st_size for file in (module, module.with_suffix('.wasm'))):,}",
        f"{errors[NNC]:.1e}",
        reply["versions"],
    ]


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.web", description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", default=["mobilenet_v2"], metavar="MODEL", help="a net or an .onnx file")
    add("--packages", type=Path, default=Path("build"), metavar="DIR", help=f"where npm installed {_PEER}")
    add("--rounds", type=int, default=15, metavar="N", help="default: 15")
    add("--cache", type=Path, default=DEFAULT_FOLDER, metavar="DIR", help="default: build/benchmarks")
    arguments = parser.parse_args(argv)
    if arguments.rounds < 1:
        parser.error("--rounds takes a positive number")

    def rows_of(name: str) -> list[list[str]]:
        build_if_missing(workload := named_workload(name, "onnx", arguments.cache), arguments.cache)
        with tempfile.TemporaryDirectory() as folder:
            return [race(workload, arguments.packages, arguments.rounds, Path(folder))]

    heading = ["Model", NNC, _PEER, "Ratio", "Bytes of code", "nnc's error", "Versions"]
    return print_races(heading, arguments.models, rows_of)


if __name__ == "__main__":
    sys.exit(main())
