"""Putting the way from pixels to a model's input in front of the model."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from math import prod

import numpy as np

from nnc import ops
from nnc.errors import Error, require_known, unknown_name
from nnc.ir import (
    FLOAT32,
    INT32,
    Array,
    DType,
    Graph,
    Value,
    constant,
    most,
    placeholder,
    ports_by_name,
    topological_order,
    verify_graph,
)
from nnc.ops.pixels import FORMATS, GRAY, PerChannel, ReadPixels, normalisation, picture_axes, pixel_bytes, require_fit


@dataclass(frozen=True)
class Pixels:
    """An input that takes interleaved uint8 pixels of `format`, and gives the model (pixel - mean) * scale.

    `mean` and `scale` are one number, or one for each of the model's channels, whose order is `channel_order`. A float
    input needs at least one of them. For a quantized input they lead to its real values; without either, the pixels
    span an 8-bit input's range.
    """

    format: str = "rgb"
    _: KW_ONLY
    mean: PerChannel = None
    scale: PerChannel = None
    channel_order: str = "rgb"
    layout: str = "auto"

    def __post_init__(self) -> None:
        object.__setattr__(self, "format", GRAY if self.format == "grey" else self.format)
        require_known("pixel format", self.format, FORMATS)
        require_known("channel order", self.channel_order, ("rgb", "bgr"))
        require_known("layout", self.layout, ("auto", "nhwc", "nchw"))


Preprocess = Pixels | str | Mapping[str, Pixels | str]


def add_preprocessing(graph: Graph, wanted: Preprocess) -> Graph:
    """`graph` with pixels in place of the named inputs, or of the only one that is a picture."""
    by_name = wanted if isinstance(wanted, Mapping) else {_sole_picture(graph, _as_pixels(wanted)).name: wanted}
    ports = ports_by_name(graph.inputs)
    for name in by_name.keys() - ports:
        raise unknown_name("input", str(name), ports)
    by_name = {ports[name].name: pixels for name, pixels in by_name.items()}

    graph, inputs, fed = graph.copy(), [], []
    for value in graph.inputs:
        given, result = (
            _from_pixels(value, _as_pixels(by_name[value.name])) if value.name in by_name else (value, value)
        )
        given.alias = value.alias
        inputs.append(given)
        fed.append((value.name, result))
    source = graph.source and replace(graph.source, preprocessing=Graph(inputs, fed))
    for value, (_, result) in zip(graph.inputs, fed, strict=True):
        if result is not value:
            graph.replace(value, result)
    graph.inputs, graph.source = inputs, source  # Only the copy has to be whole.
    verify_graph(graph := graph.copy())
    return graph


def _as_pixels(given: object) -> Pixels:
    if not isinstance(given, Pixels | str):
        raise Error(f"`preprocess` takes a pixel format or nnc.Pixels, or a dict of those by input, not {given!r:.80}")
    return given if isinstance(given, Pixels) else Pixels(given)


def _sole_picture(graph: Graph, pixels: Pixels) -> Value:
    def may_be_picture(value: Value) -> bool:
        with suppress(Error):  # It may be one in either layout.
            return value.rank >= 3 and picture_axes(value, pixels.layout) is not None
        return True

    pictures = graph.inputs if len(graph.inputs) == 1 else list(filter(may_be_picture, graph.inputs))
    if len(pictures) != 1:
        names = ", ".join(repr(value.name) for value in graph.inputs) or "none"
        raise Error(f"it is not clear which input takes pixels: the model has {names}", "say --preprocess NAME=FORMAT")
    return pictures[0]


def _from_pixels(port: Value, pixels: Pixels) -> tuple[Value, Value]:
    """The new input, and what it makes of `port`."""
    if (axes := picture_axes(port, pixels.layout)) is None or port.size == 0 or port.dtype.kind == "b":
        layout = "" if pixels.layout == "auto" else f" in the layout {pixels.layout}"
        raise Error(f"input {port.name!r} is {port.type}, which is not a picture of 1, 3 or 4 channels{layout}")
    if axes.channels == 4 and pixel_bytes(pixels.format) != 4:
        raise Error(
            f"input {port.name!r} has 4 channels, and a pixel of {pixels.format} has no fourth byte", "use rgba"
        )
    order = {1: GRAY, 3: pixels.channel_order, 4: f"{pixels.channel_order}a"}[axes.channels]
    shape = (*port.shape[:-3], axes.height, axes.width)
    given = placeholder(port.name, (*shape, pixel_bytes(pixels.format)), np.uint8)
    mean, scale = normalisation(port, axes.channels, pixels.mean, pixels.scale)
    picked = ReadPixels(pixels.format, order, _purpose(port, order, mean, scale))(given)

    # With a row as the last axis, the arithmetic fills its vectors.
    rows = ops.reshape(picked, (prod(shape[:-1]), prod(picked.shape[-2:])))
    values = _converted(rows, port, mean, scale, spans_range=pixels.mean is None and pixels.scale is None)
    values = ops.reshape(values, (prod(shape[:-2]), *picked.shape[-3:]))
    result = ops.reshape(ops.channels_first(values) if axes.channels_first else values, port.shape)
    for node in topological_order([result]):
        node.name = f"{port.name}/preprocess"
    return given, result


def _converted(rows: Value, port: Value, mean: Array, scale: Array, spans_range: bool) -> Value:
    if port.dtype.kind != "f":
        return _to_integers(rows, port, *_steps(port, mean, scale, spans_range))
    values = ops.Mul(ops.Sub(ops.Cast(FLOAT32)(rows), _along(rows, mean, FLOAT32)), _along(rows, scale, FLOAT32))
    return values if port.dtype == FLOAT32 else ops.Cast(port.dtype)(values)


def _steps(port: Value, mean: Array, scale: Array, spans_range: bool) -> tuple[Array, Array]:
    """The slope and the intercept that take a pixel to an integer input's stored value, before it is rounded."""
    if (grid := port.quantization) is None:
        return scale, -mean * scale
    if spans_range:
        return scale, mean + np.iinfo(port.dtype).min
    if len(grid.scale) > 1:
        raise Error(
            f"input {port.name!r} has several scales, which preprocessing cannot follow", "leave out --preprocess"
        )
    return scale / grid.scale[0], grid.zero_point[0] - mean * scale / grid.scale[0]


def _to_integers(rows: Value, port: Value, slope: Array, intercept: Array) -> Value:
    """In fixed point, so that the result is the same on every processor."""
    steps = np.arange(256)[:, None] * slope + intercept
    limits = np.iinfo(port.dtype if port.dtype.itemsize <= 2 else np.uint16 if port.dtype.kind == "u" else np.int16)
    require_fit(port, steps, limits.dtype)
    if port.dtype == np.uint8 and np.all(np.abs(steps - np.arange(256)[:, None]) < 0.5):
        return rows
    unit = 2.0 ** np.floor(np.log2(2**29 / max(np.abs(steps).max(), 1)))
    product = ops.Mul(ops.Cast(INT32)(rows), _along(rows, np.rint(slope * unit), INT32))
    total = ops.Add(product, _along(rows, np.rint(intercept * unit), INT32))
    stored = ops.Requantize()(total, np.float32(1 / unit), np.zeros((), limits.dtype))
    return stored if stored.dtype == port.dtype else ops.Cast(port.dtype)(stored)


def _keeps_values(mean: Array, scale: Array) -> bool:
    return not mean.any() and bool(np.all(scale == 1))


def _along(rows: Value, by_channel: Array, dtype: DType) -> Value:
    if np.ptp(by_channel) == 0:
        return constant(by_channel[0], dtype)
    longest = constant(np.resize(by_channel, most(rows.shape[-1])), dtype)
    return ops.slice_axes(longest, {0: ops.Span(0, rows.shape[-1])})


def _purpose(port: Value, order: str, mean: Array, scale: Array) -> str:
    means, scales = (", ".join(f"{number:g}" for number in numbers) for numbers in (mean, scale))
    return f"{order} {port.type}" + ("" if _keeps_values(mean, scale) else f", with mean {means} and scale {scales}")
