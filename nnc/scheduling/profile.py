"""A profile: what each operator of one model takes on each device of one machine. docs/opencl.md has its format."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from nnc import ops
from nnc.backends.layer import Layer
from nnc.errors import Error
from nnc.files import replacing, require_content
from nnc.ir import Graph, Node

FORMAT = "nnc-profile"
FORMAT_VERSION = 1

_MEASURE = "measure it with `nnc profile MODEL -o FILE`"
_OF_THE_RUNTIME = "runtime:"  # Starts the fingerprint of a profile that the on-device runtime gathered.


class OperatorTime(NamedTuple):
    layer: str
    operator: str
    cpu: float
    opencl: float | None  # None: it is not to run there.


class OperatorSize(NamedTuple):
    """By these the on-device runtime, which cannot compute a fingerprint, finds an operator among its own layers."""

    elements: int  # Of its first result.
    multiply_adds: int  # Of a float convolution, and otherwise 0.

    @staticmethod
    def of(node: Node) -> OperatorSize:
        layer, elements = Layer.of(node), node.outputs[0].size
        if not isinstance(layer.op, ops.Conv):
            return OperatorSize(elements, 0)
        return OperatorSize(elements, elements // node.output.shape[-1] * layer.inputs[1].size)


class Crossing(NamedTuple):
    """The cost of moving a tensor between the host and the device."""

    latency: float
    bytes_per_second: float

    def seconds(self, size: int) -> float:
        return self.latency + size / self.bytes_per_second


@dataclass(frozen=True)
class DeviceProfile:
    model: str  # Its fingerprint.
    target: str
    gpu_precision: str
    threads: int | None  # None where it is not known, as is the device.
    opencl_device: str | None
    crossing: Crossing
    operators: tuple[OperatorTime, ...]  # For each node of the optimised graph.
    sizes: tuple[OperatorSize, ...] = ()  # For each operator, or for none.

    def require_fit(self, graph: Graph, target: str, gpu_precision: str) -> None:
        if self.model.startswith(_OF_THE_RUNTIME):
            raise Error("the profile is of the on-device runtime's layers, and not of compiled ones", _MEASURE)
        if self.target != target:
            hint = f"compile with --target {self.target}, or {_MEASURE} on this device"
            raise Error(f"the profile was measured on another device: {self.target}, not {target}", hint)
        if self.gpu_precision != gpu_precision:
            hint = f"compile with --gpu-precision {self.gpu_precision}, or {_MEASURE} in {gpu_precision}"
            raise Error(f"the profile was measured in {self.gpu_precision}, not {gpu_precision}", hint)
        if self.model != fingerprint(graph) or len(self.operators) != len(graph.nodes):
            message = "the profile is of another model, or of this one under other shapes, options or version of nnc"
            raise Error(message, f"{_MEASURE} and the options of this compile")

    def write(self, path: Path) -> None:
        sizes = [size._asdict() for size in self.sizes] or [{}] * len(self.operators)
        document = {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            **{key: getattr(self, key) for key in ("model", "target", "gpu_precision", "threads", "opencl_device")},
            "transfer": {
                "latency_us": _microseconds(self.crossing.latency),
                "bytes_per_us": self.crossing.bytes_per_second / 1e6,
            },
            "operators": [
                {"layer": layer, "operator": operator, "cpu_us": _microseconds(cpu), "opencl_us": _microseconds(gpu)}
                | size
                for (layer, operator, cpu, gpu), size in zip(self.operators, sizes, strict=True)
            ],
        }
        try:
            with replacing(path) as file:
                file.write(json.dumps(document, indent=1).encode() + b"\n")
        except OSError as problem:
            raise Error(f"cannot write the profile {path}: {problem.strerror}") from None

    @staticmethod
    def from_json(document: dict[str, Any], path: Path) -> DeviceProfile:
        if not isinstance(version := document.get("format_version"), int):
            raise Error(f"the profile {path} is damaged: its format_version is {version!r}", _MEASURE)
        if version != FORMAT_VERSION:
            raise Error(f"{path} has format version {version}, and this nnc reads {FORMAT_VERSION}", "upgrade nnc")
        try:
            transfer = document["transfer"]
            if (rate := amount(transfer["bytes_per_us"])) == 0:
                raise ValueError("transfers move no bytes")
            return DeviceProfile(
                str(document["model"]),
                str(document["target"]),
                str(document["gpu_precision"]),
                None if document["threads"] is None else int(amount(document["threads"])),
                None if document["opencl_device"] is None else str(document["opencl_device"]),
                Crossing(amount(transfer["latency_us"]) / 1e6, rate * 1e6),
                tuple(map(_operator, document["operators"])),
                _sizes(document["operators"]),
            )
        except (KeyError, TypeError, ValueError) as problem:
            reason = f"it lacks {problem}" if isinstance(problem, KeyError) else problem
            raise Error(f"the profile {path} is damaged: {reason}", _MEASURE) from None


def read_json(path: Path) -> dict[str, Any]:
    try:
        if path.exists():
            require_content(path, "a profile", Error)
        document = json.loads(path.read_bytes())
    except OSError as problem:
        raise Error(f"cannot read the profile {path}: {problem.strerror}", _MEASURE) from None
    except (ValueError, RecursionError):
        document = None
    if not isinstance(document, dict):
        raise Error(f"{path} is damaged, or is not a profile", _MEASURE)
    return document


def fingerprint(graph: Graph) -> str:
    """Of all that decides the times: operators, types and wiring. A model keeps it when it is trained again."""
    numbers = {
        value: k for k, value in enumerate([*graph.arguments, *(y for node in graph.nodes for y in node.outputs)])
    }
    lines = (
        f"{node.op.kind} {node.flops} {[(numbers.get(x), str(x.type)) for x in (*node.inputs, *node.outputs)]}"
        for node in graph.nodes
    )
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()


def amount(number: object) -> float:
    if isinstance(number, bool) or not isinstance(number, int | float) or not 0 <= number < 1e30:
        raise ValueError(f"{number!r} is not a number from 0 up")
    return float(number)


def _operator(entry: dict[str, Any]) -> OperatorTime:
    gpu = None if entry["opencl_us"] is None else amount(entry["opencl_us"]) / 1e6
    return OperatorTime(str(entry["layer"]), str(entry["operator"]), amount(entry["cpu_us"]) / 1e6, gpu)


def _sizes(entries: list[dict[str, Any]]) -> tuple[OperatorSize, ...]:
    if not all("elements" in entry for entry in entries):
        return ()
    return tuple(OperatorSize(*(int(amount(entry[key])) for key in OperatorSize._fields)) for entry in entries)


def _microseconds(seconds: float | None) -> float | None:
    return None if seconds is None else round(seconds * 1e6, 3)
