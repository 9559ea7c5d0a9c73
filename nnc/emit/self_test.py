"""What the example program's self-test stores: a short cycle of each input, and a sample of each output."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from math import gcd

import numpy as np

from nnc.errors import Error
from nnc.ir import Array, Graph, Value, divide_up
from nnc.passes.quantized import DRIFT, float_layers, may_drift
from nnc.samples import runs_to_check, safe_inputs
from nnc.sensitivity import DISTURBANCE, FLOAT16_DISTURBANCE, Reach, hides_jumps, jumps, largest
from nnc.units import bytes_text

# A prime, so that the cycle never lines up with rows or channels.
_MOST_ELEMENTS = 1021
_TOLERANCE = 1e-3  # As in `nnc verify`.
_FLOAT16_DRIFT = 2e-2  # Beyond this, rounding every tensor harms the model, and the test should say so.
_PAIRS, _SAFETY = 2, 2  # Pairs of twins, and how much further than they the code may move an element.
_FLIPPING = 2.0**-21  # A few roundings, so that twins flip quantization steps about as often as the code does.
_MOST_UNASKED_BYTES = 512 * 2**20
_COPIES = 3  # Of a layer's operands and results, while a twin computes it.


@dataclass(frozen=True)
class Sample:
    """Every `stride`-th element of an output."""

    stride: int
    values: tuple[str, ...]  # C literals, as are the tolerances.
    tolerances: tuple[str, ...]

    @staticmethod
    def of(output: Array, tolerances: Array | float = 0) -> Sample:
        least = max(1, divide_up(output.size, _MOST_ELEMENTS))
        stride = next(stride for stride in count(least) if gcd(stride, output.size) == 1)  # Visits every channel.
        allowed = np.broadcast_to(tolerances, output.shape).flat[::stride]
        return Sample(stride, tuple(map(_literal, output.flat[::stride])), tuple(f"{x:.3g}" for x in allowed))


@dataclass(frozen=True)
class SelfTest:
    cycles: tuple[bytes, ...]  # Each input is its cycle, over and over.
    samples: tuple[Sample, ...]  # Of the last run.
    runs: int = 1

    @staticmethod
    def record(graph: Graph, in_float16: bool = False, wanted: bool = False) -> SelfTest:
        """`in_float16` is for code that keeps its tensors in 16 bits. Unless `wanted`, the memory is bounded."""
        if not wanted and (needed := _peak_bytes(graph)) > _MOST_UNASKED_BYTES:
            raise Error(f"the interpreter would need about {bytes_text(needed)}; --self-test stores one all the same")
        cycles = [array.reshape(-1)[:_MOST_ELEMENTS].copy() for array in safe_inputs(graph.inputs, seed=0)]
        inputs = [np.resize(cycle, port.shape) for cycle, port in zip(cycles, graph.inputs, strict=True)]
        runs = runs_to_check(graph)
        pairs, share = _PAIRS if float_layers(graph) else 0, _TOLERANCE + _FLOAT16_DRIFT * in_float16
        drifts, may_jump = may_drift(graph), bool(jumps(graph)) or any(map(hides_jumps, graph.nodes))
        disturbance = FLOAT16_DISTURBANCE if in_float16 else _FLIPPING if drifts else DISTURBANCE
        twins = Reach(graph, [inputs] * runs, disturbance, may_jump=True)

        def tolerances(k: int, y: Array) -> Array:
            moves = _SAFETY * twins.after(pairs)[k]
            if drifts:  # Once one step has differed, any element may move as far as nearly all do in the twins.
                moves = np.where(np.isfinite(moves), moves, 0)
                return np.asarray(np.maximum(moves, max(_overall(y, DRIFT), np.quantile(np.append(moves, 0), 0.99))))
            overall = _overall(y, share) + (twins.noise(k, _TOLERANCE) if pairs else 0)
            return _on_own_scale(y, share, moves, overall, may_jump)

        outputs = twins.undisturbed[-1]
        samples = tuple(Sample.of(y, tolerances(k, y)) for k, y in enumerate(outputs))
        for (name, value), y, sample in zip(graph.results, outputs, samples, strict=True):
            if value.data is None and y.size and not np.isfinite(y.flat[:: sample.stride]).any():
                raise Error(f"output {name!r} has no finite value to compare")
        return SelfTest(tuple(cycle.tobytes() for cycle in cycles), samples, runs)


def _on_own_scale(output: Array, share: float, moves: Array, overall: float, may_jump: bool) -> Array:
    """A share of each element, and what rounding moves it by. Only a jump takes that beyond `overall`."""
    if output.dtype.kind != "f":
        return np.where(np.isfinite(moves), moves, 0)
    limits = np.finfo(output.dtype)
    # Below the smallest normal number, float16 loses digits and 32-bit NEON flushes to zero.
    least = max(float(limits.smallest_subnormal), float(np.finfo(np.float32).tiny))
    own = (share + float(limits.eps)) * np.abs(output, dtype=moves.dtype) + moves
    return np.where(np.isfinite(own) & (may_jump | (own < overall)), own, overall) + least


def _overall(output: Array, share: float) -> float:
    if output.dtype.kind == "f":
        return (share + float(np.finfo(output.dtype).eps)) * largest(output)
    return share * 256.0**output.itemsize if output.dtype.kind in "iu" and output.itemsize <= 2 else 0


def _peak_bytes(graph: Graph) -> int:
    """About what recording takes: the tensors that are alive, one layer's temporaries, and the outputs' reach."""
    last_user = {value: node for node in graph.nodes for value in node.inputs}
    live, peak = _bytes(graph.arguments), 0
    for node in graph.nodes:
        operands = {value for value in node.inputs if value.data is None}
        peak = max(peak, live + _COPIES * _bytes([*operands, *node.outputs]))
        live += _bytes(node.outputs) - _bytes(value for value in operands if last_user[value] is node)
    return peak + _COPIES * _bytes(graph.outputs)


def _bytes(values: Iterable[Value]) -> int:
    return sum(value.type.nbytes for value in values)


def _literal(element: np.generic) -> str:
    """Integers are compared exactly, so they keep every digit that a double holds."""
    text = f"{float(element):.8g}" if element.dtype.kind == "f" else repr(float(element))
    return {"nan": "NAN", "inf": "INFINITY", "-inf": "-INFINITY"}.get(text, text)
