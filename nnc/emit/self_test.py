"""What the example program's self-test stores: a short cycle of each input, and a sample of each output."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from math import gcd

import numpy as np

from nnc.errors import Error
from nnc.ir import Array, Graph, Sizes, Value, at_sizes, divide_up
from nnc.passes.quantized import DRIFT, float_layers, may_drift
from nnc.samples import safe_inputs
from nnc.sensitivity import DISTURBANCE, FLOAT16_DISTURBANCE, Reach, hides_jumps, jumps, largest
from nnc.size_series import Series, series_to_check, sizes_text
from nnc.units import bytes_text

_log = logging.getLogger(__name__)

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
    shape: tuple[int, ...]

    @staticmethod
    def of(output: Array, tolerances: Array | float = 0) -> Sample:
        least = max(1, divide_up(output.size, _MOST_ELEMENTS))
        stride = next(stride for stride in count(least) if gcd(stride, output.size or 1) == 1)  # Visits every channel.
        allowed = np.broadcast_to(tolerances, output.shape).flat[::stride]
        values = tuple(map(_literal, output.flat[::stride]))
        return Sample(stride, values, tuple(f"{x:.3g}" for x in allowed), output.shape)


@dataclass(frozen=True)
class Input:
    cycle: bytes  # Over and over.
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Case:
    """Consecutive runs of a new instance."""

    runs: tuple[tuple[Input, ...], ...]
    samples: tuple[Sample, ...]  # Of the last run.
    sizes: str


@dataclass(frozen=True)
class SelfTest:
    cases: tuple[Case, ...]  # One, unless the model has sizes.

    @property
    def cycles(self) -> list[bytes]:
        return list(dict.fromkeys(x.cycle for case in self.cases for run in case.runs for x in run))

    @staticmethod
    def record(graph: Graph, in_float16: bool = False, wanted: bool = False) -> SelfTest:
        """`in_float16` is for code that keeps its tensors in 16 bits. Unless `wanted`, the memory is bounded."""
        cases: list[Case] = []
        problems: dict[str, Error] = {}
        for series in reversed(series_to_check(graph, seed=0)):  # Should the work run out, the largest is left out.
            try:
                cases.insert(0, _record(graph, series, in_float16, wanted))
            except Error as error:
                problems[sizes_text(series[-1])] = error
        for sizes, problem in problems.items():
            if not cases:
                raise problem
            _log.warning("the self-test leaves out %s: on seeded inputs, %s", sizes, problem.message)
        return SelfTest(tuple(cases))


def _record(graph: Graph, series: Series, in_float16: bool, wanted: bool) -> Case:
    if not wanted and (needed := max(_peak_bytes(graph, sizes) for sizes in series)) > _MOST_UNASKED_BYTES:
        raise Error(f"the interpreter would need about {bytes_text(needed)}; --self-test stores one all the same")
    stored = tuple(
        tuple(Input(x.flat[:_MOST_ELEMENTS].tobytes(), x.shape) for x in safe_inputs(graph.inputs, 0, sizes))
        for sizes in series
    )
    arrays = {run: _arrays(graph, run) for run in dict.fromkeys(stored)}
    pairs, share = _PAIRS if float_layers(graph) else 0, _TOLERANCE + _FLOAT16_DRIFT * in_float16
    drifts, may_jump = may_drift(graph), bool(jumps(graph)) or any(map(hides_jumps, graph.nodes))
    disturbance = FLOAT16_DISTURBANCE if in_float16 else _FLIPPING if drifts else DISTURBANCE
    twins = Reach(graph, [arrays[run] for run in stored], disturbance, may_jump=True)

    def tolerances(k: int, y: Array) -> Array:
        moves = _SAFETY * twins.after(pairs)[k]
        if graph.counts and (drifts or in_float16) and y.size and np.isinf(moves).all():
            raise Error(f"rounding decides the length of output {graph.outputs[k].name!r}")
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
    return Case(stored, samples, sizes_text(series[-1]))


def _arrays(graph: Graph, run: Sequence[Input]) -> list[Array]:
    return [np.resize(np.frombuffer(x.cycle, port.dtype), x.shape) for x, port in zip(run, graph.inputs, strict=True)]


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


def _peak_bytes(graph: Graph, sizes: Sizes) -> int:
    """About what recording takes: the tensors that are alive, one layer's temporaries, and the outputs' reach."""

    def bytes_of(values: Iterable[Value]) -> int:
        return sum(at_sizes(value.type, sizes).nbytes for value in values)

    last_user = {value: node for node in graph.nodes for value in node.inputs}
    live, peak = bytes_of(graph.arguments), 0
    for node in graph.nodes:
        operands = {value for value in node.inputs if value.data is None}
        peak = max(peak, live + _COPIES * bytes_of([*operands, *node.outputs]))
        live += bytes_of(node.outputs) - bytes_of(value for value in operands if last_user[value] is node)
    return peak + _COPIES * bytes_of(graph.outputs)


def _literal(element: np.generic) -> str:
    """Integers are compared exactly, so they keep every digit that a double holds."""
    text = f"{float(element):.8g}" if element.dtype.kind == "f" else repr(float(element))
    return {"nan": "NAN", "inf": "INFINITY", "-inf": "-INFINITY"}.get(text, text)
