"""onert's exec_time.json: {backend: {operator: {"0" for float or "1": [[bytes, microseconds], ...]}}}.

The bytes are those of all of an operator's inputs and outputs, weights included. The file names neither its model
nor its device, and has no transfers.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nnc import ops
from nnc.backends.layer import Layer
from nnc.errors import Error
from nnc.ir import Graph, Node, Output
from nnc.scheduling.operators import OperatorTime
from nnc.scheduling.profile import DeviceProfile, TransferCost, amount, fingerprint

_BACKENDS = {"cpu": ("cpu", "acl_neon", "ruy", "xnnpack"), "opencl": ("acl_cl", "gpu_cl")}
_TRANSFER = TransferCost(0, 400e6)  # What onert assumes.
_UNSUPPORTED = 2**31 - 1  # Its time for an operator that a backend refused.
_NAMES: dict[type, tuple[str, ...]] = {
    ops.MaxPool: ("MaxPool2D", "Pool2D"),
    ops.AveragePool: ("AvgPool2D", "Pool2D"),
    ops.MatMul: ("BatchMatMul",),
    ops.Reduce: ("ReduceMean", "Mean", "ReduceSUM", "ReduceMax", "Reduce", "AvgPool2D", "Pool2D"),
    ops.Resize: ("ResizeBilinear", "ResizeNearestNeighbor"),
    ops.Normalize: ("InstanceNorm",),
}
_ELEMENTWISE = ("Add", "Mul", "BinaryArithmetic", "ReLU", "ElementwiseActivation")

_Curve = list[tuple[float, float]]  # Bytes and seconds, ascending.


@dataclass(frozen=True)
class ExecTimes:
    # By our device and onert's operator: one for each of its backends.
    curves: Mapping[str, Mapping[str, list[_Curve]]]

    @staticmethod
    def from_json(document: dict[str, Any], path: Path) -> ExecTimes:
        curves: dict[str, dict[str, list[_Curve]]] = {device: {} for device in _BACKENDS}
        try:
            for device, backends in _BACKENDS.items():
                for name, kinds in (item for backend in backends for item in document.get(backend, {}).items()):
                    points = [(amount(size), amount(time)) for size, time in kinds.get("0", [])]
                    if curve := sorted((size, time / 1e6) for size, time in points if size and time < _UNSUPPORTED):
                        curves[device].setdefault(name, []).append(curve)
        except (AttributeError, TypeError, ValueError) as problem:
            raise Error(f"{path} is a damaged exec_time.json: {problem}") from None
        for device, backends in _BACKENDS.items():
            if not curves[device]:
                wanted = f"an exec_time.json with float times for {' or '.join(backends)}"
                message = f"{path} is neither a profile of nnc's nor {wanted}"
                raise Error(message, "measure one with `nnc profile MODEL -o FILE`")
        return ExecTimes(curves)

    def for_graph(self, graph: Graph, target: str, gpu_precision: str) -> DeviceProfile:
        """An operator that the file lacks counts as free on both devices, unless it is one that decides the time."""
        operators = []
        for node in graph.nodes:
            cpu, gpu = (self._seconds(node, device) for device in _BACKENDS)
            if cpu is None and isinstance(Layer.of(node).op, ops.Conv | ops.MatMul):
                message = f"the exec_time.json has no CPU time for {_names(node)[0]}, which layer {node.name!r} is"
                raise Error(message, "it is of another model: measure this one with `nnc profile MODEL -o FILE`")
            operators.append(OperatorTime(node.name, node.op.kind, cpu or 0, 0 if cpu is None else gpu))
        return DeviceProfile(fingerprint(graph), target, gpu_precision, None, None, _TRANSFER, tuple(operators))

    def _seconds(self, node: Node, device: str) -> float | None:
        """On the fastest backend. Between measured sizes it is interpolated, and beyond them in proportion."""
        name = next((name for name in _names(node) if name in self.curves["cpu"]), "")  # The same on both devices.
        curves = self.curves[device].get(name, [])
        size = sum(value.type.nbytes for value in (*Layer.of(node).inputs, *node.outputs))

        def at_size(curve: _Curve) -> float:
            sizes, times = zip(*curve, strict=True)
            return float(np.interp(size, sizes, times) * size / np.clip(size, sizes[0], sizes[-1]))

        return min(map(at_size, curves), default=None)


def _names(node: Node) -> tuple[str, ...]:
    """What onert may call it, the likeliest first."""
    op = Layer.of(node).op
    if isinstance(op, ops.Conv):
        if op.groups > 1:
            return ("DepthwiseConv2D",)
        return ("FullyConnected", "Conv2D") if op.window.rank == 0 else ("Conv2D", "FullyConnected")
    if isinstance(op, ops.Reshape | ops.Concat | Output):  # nnc needs no kernel for them.
        return ()
    return _NAMES.get(type(op), (op.kind, *_ELEMENTWISE) if isinstance(op, ops.Pointwise) else (op.kind,))
