"""manifest.json: what an artifact is, and which files belong to it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from types import UnionType
from typing import Any, NotRequired, TypedDict, cast, get_args, get_origin, get_type_hints, is_typeddict

import numpy as np

from nnc.build.extents import extent_from_json
from nnc.errors import Error
from nnc.ir import DType, Quantization, Shape, Size, TensorType
from nnc.ops.frames import FITS, YUV_FORMATS, YUV_MATRICES, YUV_RANGES, Frame

MANIFEST = "manifest.json"
REPORT = "report.html"
FORMAT = "nnc-artifact"
FORMAT_VERSION = 1


class CallInfo(TypedDict):
    layers: list[str]
    kernel: str
    method: str
    device: str
    flops: int
    inputs: list[list[int]]
    outputs: list[list[int]]


class OpenCLInfo(TypedDict):
    arena_bytes: int
    flops: int  # Of the model's `total_flops`, those on the device.
    total_flops: int
    profiled_device: str | None
    profiled_threads: int | None


class SizeInfo(TypedDict):
    name: str
    least: int
    most: int
    step: int
    is_count: bool


class _Frame(TypedDict):
    """It also has the `scale` and the `offset` that follow from these."""

    width: int
    height: int
    model_width: int
    model_height: int
    fit: str
    fill: list[int]
    yuv_matrix: str
    yuv_range: str


class _Port(TypedDict):
    name: str
    shape: list[int]  # Where it has `extents`, also the text of those that depend on the sizes.
    dtype: str
    pixel_format: NotRequired[str]
    frame: NotRequired[_Frame]
    alias: NotRequired[str]


class Manifest(TypedDict):
    format: str
    format_version: int
    nnc_version: str
    name: str
    target: str
    architecture: str | None
    emit: str
    weights_mode: str
    details: dict[str, Any]  # How the model was compiled.
    inputs: list[dict[str, Any]]
    outputs: list[dict[str, Any]]
    sizes: NotRequired[list[SizeInfo]]
    arena_bytes: int
    arena_bytes_per_extra_thread: int
    instance_bytes: NotRequired[int]  # N_INSTANCE_SIZE
    ram_bytes: NotRequired[int]  # N_RAM_SIZE
    flash_bytes: NotRequired[int]  # These two once it is built for a microcontroller.
    stack_bytes: NotRequired[int | None]
    weights_bytes: int
    prepared_weights_bytes: NotRequired[int]  # N_PREPARED_WEIGHTS_SIZE
    calls: list[CallInfo] | None  # Only in a profiling build.
    toolchain: str | None  # As the user chose them.
    sysroot: str | None
    self_test: bool
    unpacked_weights_bytes: int  # What an instance allocates for weights that are stored as float16.
    state: list[dict[str, Any]]
    saved_state_bytes: int  # At most.
    opencl: OpenCLInfo | None  # None if the CPU does all the work.
    predicted_seconds: dict[str, float] | None  # By the profile: of the schedule, and of each device alone.
    sources_sha256: str
    library: str | None
    example_program: str | None
    weights_file: str
    files: list[str]  # All that nnc wrote, and so all that it may replace.


@dataclass(frozen=True)
class TensorInfo:
    """An input or an output of a compiled model."""

    name: str
    shape: Shape
    dtype: DType
    quantization: Quantization | None
    pixel_format: str | None = None  # Of an input with preprocessing compiled in.
    alias: str | None = None  # A second name by which callers may feed an input.
    frame: Frame | None = None  # Of an input that takes YUV, or frames of a given size.

    @classmethod
    def from_json(cls, port: Mapping[str, Any], sizes: tuple[Size, ...] = ()) -> "TensorInfo":
        shape = port["shape"]
        if "extents" in port:
            shape, port = [extent_from_json(n, sizes) for n in port["extents"]], {**port, "shape": []}
        if quantization := port["quantization"]:
            scale, zero_point = tuple(map(float, quantization["scale"])), tuple(map(int, quantization["zero_point"]))
            quantization = Quantization(scale, zero_point, axis := quantization["axis"])
            if not len(scale) == len(zero_point) == (1 if axis is None else shape[axis]):
                raise ValueError(f"the quantization of {port['name']!r} does not fit its shape")
        if fault := misfit(port, _Port, "a tensor"):
            raise ValueError(fault)
        checked = TensorType(tuple(shape), np.dtype(port["dtype"]))
        format, frame = port.get("pixel_format"), _read_frame(port, checked.shape)
        return cls(port["name"], checked.shape, checked.dtype, quantization, format, port.get("alias"), frame)


def _read_frame(port: Mapping[str, Any], shape: Shape) -> Frame | None:
    format = port.get("pixel_format", "")
    if "frame" not in port and format not in YUV_FORMATS:
        return None
    given = {key: port["frame"][key] for key in _Frame.__annotations__}
    given["fill"] = tuple(given["fill"])
    frame = Frame(**given)
    is_known = frame.fit in FITS and frame.yuv_matrix in YUV_MATRICES and frame.yuv_range in YUV_RANGES
    if not is_known or shape[-len(frame.shape(format)) :] != frame.shape(format):
        raise ValueError(f"the frame of {port['name']!r} is not one that it can take")
    return frame


def sizes_of(manifest: Manifest) -> tuple[Size, ...]:
    sizes = manifest.get("sizes", [])
    if any(not size["step"] or size["most"] not in range(size["least"], 2**31, size["step"]) for size in sizes):
        raise ValueError("the bounds of a size do not fit its step")
    return tuple(Size(size["name"], size["least"], size["most"], size["step"], size["is_count"]) for size in sizes)


def write_manifest(manifest: Manifest, folder: Path) -> None:
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n", encoding="ascii")


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    try:
        manifest = json.loads(path.read_bytes())
    except OSError as problem:
        message = f"{folder} is not a compiled model: cannot read {MANIFEST} ({problem.strerror})"
        raise Error(message, "name the folder that `nnc compile -o` wrote") from None
    except (ValueError, RecursionError):
        manifest = None
    way_out = "move it away, or use another folder"
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise Error(f"{path} is damaged, or was not written by nnc", way_out)
    if (version := manifest.get("format_version")) != FORMAT_VERSION:
        raise Error(f"{path} has format version {version}, and this nnc reads {FORMAT_VERSION}", "upgrade nnc")
    if fault := misfit(manifest, Manifest):
        raise Error(f"{path} is damaged: {fault}", way_out)
    products = filter(None, (manifest[key] for key in ("library", "example_program", "weights_file")))
    if not all(map(stays_inside, (*manifest["files"], *products))) or not manifest["name"].isidentifier():
        raise Error(f"{path} is damaged: its files must lie inside the folder", way_out)
    return cast(Manifest, manifest)


def stays_inside(file: str) -> bool:
    parts = PurePosixPath(file).parts
    return bool(parts) and not parts[0].startswith("/") and ".." not in parts and "\0" not in file


def misfit(value: Any, annotation: Any, place: str = "") -> str | None:
    """The first thing in `value` that the annotation rules out. Integers count things; further keys are allowed."""
    kind, arguments = get_origin(annotation) or annotation, get_args(annotation)
    parts: list[tuple[Any, Any, str]] = []
    if kind is UnionType:
        return None if value is None else misfit(value, arguments[0], place)  # Always `X | None`.
    if is_typeddict(kind) and isinstance(value, dict):
        if missing := sorted(kind.__required_keys__ - value.keys()):
            return f"{place or 'it'} lacks {', '.join(missing)}"
        hints = get_type_hints(kind)
        parts = [(value[key], hints[key], f"{place}.{key}".lstrip(".")) for key in hints if key in value]
    elif kind is list and isinstance(value, list):
        parts = [(item, arguments[0], f"{place}[{k}]") for k, item in enumerate(value)]
    elif kind is dict and isinstance(value, dict):
        parts = [(item, arguments[1], f"{place}.{key}") for key, item in value.items()]
    elif not _is_a(value, kind):
        return f"{place} cannot be {value!r:.60}"
    return next(filter(None, (misfit(*part) for part in parts)), None)


def _is_a(value: Any, kind: Any) -> bool:
    if kind is int:
        return type(value) is int and value >= 0
    return kind is Any or type(value) is kind or (kind is float and type(value) is int)
