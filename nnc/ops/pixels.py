"""Pictures as cameras and decoders deliver them: rows of interleaved bytes."""

from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np

from nnc.errors import Error
from nnc.ir import Array, Op, Port, TensorType, Value
from nnc.ops.checks import require

GRAY = "gray"
# Each names a pixel's bytes in the order of memory.
FORMATS = ("rgb", "bgr", "rgba", "bgra", "argb", "abgr", GRAY)
LUMA = (19595, 38470, 7471)  # ITU-R BT.601's weights of red, green and blue, in 65536ths.

_CHANNEL_COUNTS = (1, 3, 4)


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
    height: int
    width: int
    channels: int
    channels_first: bool


def picture_axes(port: Port, layout: str) -> PictureAxes | None:
    """How the last three axes of an input, or its only two, are a picture in the layout "nhwc", "nchw" or "auto"."""
    if len(port.shape) < 2:
        return None
    a, b, c = (1, *port.shape)[-3:]
    readings = {"nhwc": PictureAxes(a, b, c, False), "nchw": PictureAxes(b, c, a, True)}
    fitting = [axes for name, axes in readings.items() if layout in ("auto", name) and axes.channels in _CHANNEL_COUNTS]
    if len(fitting) > 1:
        raise Error(
            f"input {port.name!r}, {TensorType(port.shape, port.dtype)}, may be NHWC or NCHW", "say which with --layout"
        )
    return fitting[0] if fitting else None
