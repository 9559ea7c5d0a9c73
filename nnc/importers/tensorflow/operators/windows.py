"""Layouts and sliding windows. TensorFlow lists sizes for every axis, in the order of `data_format`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from nnc import ops
from nnc.errors import Unsupported
from nnc.ir import Shape

T = TypeVar("T")

_CHANNELS_FIRST = ("NCHW", "NCDHW", "CHANNELS_FIRST")
_CHANNELS_LAST = ("NHWC", "NDHWC", "CHANNELS_LAST")


def is_channels_first(data_format: str) -> bool:
    if data_format not in _CHANNELS_FIRST + _CHANNELS_LAST:
        raise Unsupported(f"its data_format {data_format} is not supported")
    return data_format in _CHANNELS_FIRST


def spatial(per_axis: Sequence[T], data_format: str, neutral: T | None = None) -> list[T]:
    """The entries of the spatial axes. If there is a `neutral` one, the batch and the channels must have it."""
    batch, *rest = per_axis
    channels = rest.pop(0 if is_channels_first(data_format) else -1)
    if neutral is not None and not batch == channels == neutral:
        raise Unsupported("its window moves over the batch or the channels")
    return rest


def padded(window: ops.Window, extents: Shape, padding: str, explicit: Sequence[int], data_format: str) -> ops.Window:
    ops.require(padding in ("VALID", "SAME", "EXPLICIT"), f"there is no padding {padding!r}")
    if padding == "EXPLICIT":
        pairs = list(zip(explicit[::2], explicit[1::2], strict=True))
        return replace(window, pads=tuple(spatial(pairs, data_format, (0, 0))))
    return window.same_padded(extents) if padding == "SAME" else window
