"""What the example program's self-test stores: a short cycle of each input, and a sample of each output."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import count
from math import gcd

import numpy as np

from nnc.interpreter import Interpreter
from nnc.ir import Array, Graph, divide_up
from nnc.passes.quantized import DRIFT, may_drift
from nnc.samples import last_of_runs, runs_to_check, safe_inputs

# A prime, so that the cycle never lines up with rows or channels.
_MOST_ELEMENTS = 1021
_TOLERANCE = 1e-3  # Over an output's largest value, as in `nnc verify`.
_FLOAT16_DRIFT = 2e-2  # Beyond this, rounding every tensor harms the model, and the test should say so.


@dataclass(frozen=True)
class Sample:
    """Every `stride`-th element of an output."""

    stride: int
    values: tuple[str, ...]  # C literals, as is the tolerance.
    tolerance: str

    @staticmethod
    def of(output: Array, drift: float = 0) -> Sample:
        least = max(1, divide_up(output.size, _MOST_ELEMENTS))
        stride = next(stride for stride in count(least) if gcd(stride, output.size) == 1)  # Visits every channel.
        tolerance = 0.0
        if output.dtype.kind == "f":
            limits, largest = np.finfo(output.dtype), float(np.abs(output[np.isfinite(output)]).max(initial=0))
            # 32-bit NEON flushes denormals.
            tolerance = (_TOLERANCE + float(limits.eps)) * largest + float(np.finfo(np.float32).tiny)
        if drift and output.dtype.kind == "f":
            tolerance += drift * largest
        elif output.dtype.kind in "iu" and output.itemsize <= 2:
            tolerance = drift * 256**output.itemsize
        return Sample(stride, tuple(map(_literal, output.reshape(-1)[::stride])), f"{tolerance:.3g}")


@dataclass(frozen=True)
class SelfTest:
    cycles: tuple[bytes, ...]  # Each input is its cycle, over and over.
    samples: tuple[Sample, ...]  # Of the last run.
    runs: int = 1

    @staticmethod
    def record(graph: Graph, in_float16: bool = False) -> SelfTest:
        """`in_float16` is for code that keeps its tensors in 16 bits, which the interpreter does not."""
        cycles = [array.reshape(-1)[:_MOST_ELEMENTS] for array in safe_inputs(graph.inputs, seed=0)]
        inputs = [np.resize(cycle, port.shape) for cycle, port in zip(cycles, graph.inputs, strict=True)]
        runs = runs_to_check(graph)
        outputs = last_of_runs(Interpreter(graph).run, inputs, runs)
        drift = max(DRIFT * may_drift(graph), _FLOAT16_DRIFT * in_float16)
        samples = tuple(Sample.of(output, drift) for output in outputs)
        return SelfTest(tuple(cycle.tobytes() for cycle in cycles), samples, runs)


def _literal(element: np.generic) -> str:
    """Integers are compared exactly, so they keep every digit that a double holds."""
    text = f"{float(element):.8g}" if element.dtype.kind == "f" else repr(float(element))
    return {"nan": "NAN", "inf": "INFINITY", "-inf": "-INFINITY"}.get(text, text)
