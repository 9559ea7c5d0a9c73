"""The long mode: python -m tests.random_graphs --graphs 5000, or --sized --graphs 2000"""

import argparse
import gc
import os
import sys
from collections import Counter, defaultdict
from itertools import groupby
from pathlib import Path

from tests.random_graphs.batches import BATCH, options_for, sized_options_for
from tests.random_graphs.cases import draw_case
from tests.random_graphs.checks import Checker
from tests.random_graphs.narrowing import narrowed, report
from tests.random_graphs.sized_checks import SizedChecker
from tests.support.opencl import pocl_settings


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.random_graphs", description="Random graphs through nnc.")
    parser.add_argument("--graphs", type=int, default=5000, help="how many")
    parser.add_argument("--first", type=int, default=0, help="the number of the first, which also fixes its options")
    parser.add_argument("--sized", action="store_true", help="with sizes that are chosen at run time")
    parser.add_argument("--failures", type=Path, default=Path("build/random-graphs"), help="where to save those")
    arguments = parser.parse_args()
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    os.environ.update(pocl_settings(Path("build").absolute()))
    gc.set_threshold(50_000)  # Graphs are full of cycles.

    counts, failed, refused, closest = defaultdict(Counter), 0, 0, 0
    for batch, seeds in groupby(range(arguments.first, arguments.first + arguments.graphs), lambda seed: seed // BATCH):
        options = (sized_options_for if arguments.sized else options_for)(batch)
        cases = [draw_case(seed, options.rounds_weights, arguments.sized) for seed in seeds]
        checker = (SizedChecker if arguments.sized else Checker)(options)
        failures = checker.failures(cases)
        if arguments.sized:
            for case, message in checker.refusals.items():
                print(f"graph {case.seed} is refused:", *message.split("\n")[-1:], flush=True)
            refused += len(checker.refusals)
            counts["Compiled graphs, by what they have"].update(checker.features)
        for failure in failures:
            print(report(narrowed(failure, options), options, arguments.failures), flush=True)
        print(f"graphs {cases[0].seed} to {cases[-1].seed}: {len(failures)} failed, {options}", flush=True)
        failed, closest = failed + len(failures), max(closest, checker.closest)
        _count(counts, cases, checker)
    for title, counter in counts.items():
        print(f"\n{title} ({len(counter)}):", ", ".join(f"{name} {count}" for name, count in counter.most_common()))
    total = f"{arguments.graphs} graphs, {failed} failed" + f", {refused} refused" * arguments.sized
    print(f"\n{total}. A right result used at most {closest:.0%} of its tolerance.")
    return bool(failed)


def _count(counts, cases, checker):
    options = checker.options
    counts["Operators"].update(node.op_type for case in cases for node in case.nodes)
    counts["Graphs, by data"].update(case.data for case in cases)
    counts["Winograd layers, by data"].update(checker.winograd)
    counts["Outputs, by tolerance"].update(_tolerance_class(y) for case in cases for y in case.outputs)
    counts["Changes, by pass"].update(checker.passes)
    counts["Calls, by kernel"].update(checker.kernels)
    counts["Graphs, by disabled optimisation"].update(dict.fromkeys(options.pipeline.disabled, len(cases)))
    counts["Graphs, by goal"][options.optimize] += len(cases)
    counts["Graphs, by backend"][options.backend] += len(cases)
    counts["Graphs, by target"][options.target] += len(cases)
    counts["Graphs, by build"][f"{options.build} {options.compiler}"] += len(cases)


def _tolerance_class(y):
    return next(
        name for name, most in (("exact", 0), ("to 1e-5", 1e-5), ("to 2e-4", 1)) if y.loosest <= most * y.largest
    )


if __name__ == "__main__":
    sys.exit(main())
