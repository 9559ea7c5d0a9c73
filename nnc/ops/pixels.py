"""Pictures as cameras and decoders deliver them: rows of interleaved bytes."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np

from nnc.errors import Error
from nnc.ir import Array, DType, Extent, Op, Port, TensorType, Value, fixed
from nnc.ops.checks import require

_log = logging.getLogger(__name__)

PerChannel = float | Sequence[float] | None

GRAY = "gray"
# Each names a pixel's bytes in the order of memory.
FORMATS = ("rgb", "bgr", "rgba", "bgra", "argb", "abgr", GRAY)
LUMA = (19595, 38470, 7471)  # ITU-R BT.601's weights of red, green and blue, in 65536ths.

_CHANNEL_COUNTS = (1, 3, 4)
_MOST_SATURATED, _FEWEST_STEPS = 0.25, 8


def pixel_bytes(format: str) -> int:
    return 1 if format == GRAY else len(format)


@dataclass(frozen=True)
class ReadPixels(Op):
    """uint8 [..., height, width, bytes] from one format to another.

    It reads an input of the graph, whose rows may lie further apart in compiled code than they need to.
    """

    foldable: ClassVar[bool] = False

    source: str
    result: str
    purpose: str = field(default="", repr=False)  # For people: what the pixels then become.

    @property
    def is_luma(self) -> bool:
        return self.result == GRAY != self.source

    @property
    def positions(self) -> tuple[int, ...]:
        """Where in a pixel each byte of the result is; for luma, where red, green and blue are."""
        if self.source == GRAY:
            return (0,) * pixel_bytes(self.result)
        return tuple(map(self.source.index, "rgb" if self.is_luma else self.result))

    def infer(self, x: TensorType) -> TensorType:
        fits = x.dtype == np.uint8 and x.rank >= 3 and x.shape[-1] == pixel_bytes(self.source)
        require(fits and (pixel_bytes(self.result) < 4 or x.shape[-1] == 4), f"{self} cannot read {x}")
        return x.with_shape((*x.shape[:-1], pixel_bytes(self.result)))

    def evaluate(self, x: Array) -> Array:
        picked = x[..., self.positions]
        return ((picked @ np.array(LUMA)[:, None] + 2**15) >> 16).astype(np.uint8) if self.is_luma else picked


def pixel_format(port: Port) -> str | None:
    """Of an input, of a graph or of an artifact, that has preprocessing compiled in."""
    if isinstance(port, Value):
        return next((user.op.source for user in port.users if isinstance(user.op, ReadPixels)), None)
    return getattr(port, "pixel_format", None)


class PictureAxes(NamedTuple):
    height: Extent
    width: Extent
    channels: int
    channels_first: bool


def picture_axes(port: Port, layout: str) -> PictureAxes | None:
    """How the last three axes of an input, or its only two, are a picture in the layout "nhwc", "nchw" or "auto"."""
    if len(port.shape) < 2:
        return None
    a, b, c = (1, *port.shape)[-3:]
    fitting = [
        PictureAxes(height, width, fixed(channels), name == "nchw")
        for name, (height, width, channels) in {"nhwc": (a, b, c), "nchw": (b, c, a)}.items()
        if layout in ("auto", name) and channels in _CHANNEL_COUNTS
    ]
    if len(fitting) > 1:
        raise Error(
            f"input {port.name!r}, {TensorType(port.shape, port.dtype)}, may be NHWC or NCHW", "say which with --layout"
        )
    return fitting[0] if fitting else None


def normalisation(port: Port, channels: int, mean: PerChannel, scale: PerChannel) -> tuple[Array, Array]:
    """The numbers of (pixel - mean) * scale. No model file says what its input expects, so there is no default."""
    if mean is None and scale is None and (port.dtype.kind == "f" or (port.quantization and port.dtype.itemsize > 1)):
        raise Error(
            f"a picture for input {port.name!r} needs a mean or a scale: the model does not say which values it takes",
            "use what it was trained with: --scale 1/255 for 0 to 1, --mean 127.5 --scale 1/127.5 for -1 to 1, "
            "--mean 123.675,116.28,103.53 --scale 1/58.395,1/57.12,1/57.375 for torchvision's models, "
            "or --scale 1 for 0 to 255 (in Python, `mean` and `scale`)",
        )
    means = _numbers("mean", 0 if mean is None else mean, port, channels)
    scales = _numbers("scale", 1 if scale is None else scale, port, channels)
    _require_byte_units(means, scales)
    return means, scales


def _numbers(name: str, given: PerChannel, port: Port, channels: int) -> Array:
    try:
        numbers = np.array(given, np.float64, ndmin=1)
    except (TypeError, ValueError):
        numbers = np.array([np.nan])
    if numbers.ndim > 1 or not np.all(np.abs(numbers) < np.finfo(np.float32).max):
        raise Error(f"the {name} {given!r:.80} is not a finite number, or a list of those")
    if len(numbers) not in (1, channels):
        raise Error(f"--{name} has {len(numbers)} numbers, but input {port.name!r} has {channels} channel(s)")
    return numbers


def _require_byte_units(mean: Array, scale: Array) -> None:
    """Training code states a mean and a deviation for pixels of 0 to 1, and divides by the deviation."""
    is_unit_mean = bool(np.all((mean > 0) & (mean < 1)))
    deviation = None
    # A scale alone gives itself away only by the slight differences between the colours.
    if scale.min() > 0 and (is_unit_mean or 0 < np.ptp(scale) < scale.min() / 4):
        low, high = (0.05, 1) if is_unit_mean else (0.15, 0.35)
        deviation = next((each for each in (scale, 1 / scale) if np.all((each > low) & (each < high))), None)
    if not is_unit_mean and deviation is None:
        return
    means = ",".join(f"{number:g}" for number in (mean * 255 if is_unit_mean else mean))
    if deviation is None and np.all(scale == 1):
        deviation = scale
    scales = ",".join(f"1/{1 / x:g}" if x else "0" for x in (scale if deviation is None else 1 / (255 * deviation)))
    name, numbers = ("mean", mean) if is_unit_mean else ("scale", scale)
    raise Error(
        f"the {name} {','.join(f'{x:g}' for x in numbers)} is meant for pixels of 0 to 1, "
        "but (pixel - mean) * scale takes pixels of 0 to 255",
        f"use --mean {means} --scale {scales}: the mean times 255, and 1 / (255 * deviation)",
    )


def require_fit(port: Port, steps: Array, dtype: DType) -> None:
    """`steps` holds what an integer input stores for each of a pixel's 256 levels, before it saturates at `dtype`.

    Calibration may cut off a quantized input's extremes. The usual wrong means and scales cut off about half.
    """
    lost = np.mean((steps < np.iinfo(dtype).min - 1) | (steps > np.iinfo(dtype).max + 1))
    message = f"with this mean and scale, {lost:.0%} of the pixel values lie outside the range of input {port.name!r}"
    hint = (
        "they lead to a quantized input's real values; " * bool(port.quantization) + "correct them, or leave out both"
    )
    if lost > (_MOST_SATURATED if port.quantization else 0):
        raise Error(message, hint)
    if np.ptp(steps, axis=0).max() < _FEWEST_STEPS:
        raise Error(f"with this scale, black and white are almost the same value of input {port.name!r}", hint)
    if lost:
        _log.warning("%s, and saturate", message)
