"""Colour spaces and adjustments. The last axis has the channels, and a hue is a fraction of a turn."""

import numpy as np

from nnc import ops
from nnc.importers.operands import cast
from nnc.importers.source import Converter
from nnc.ir import Value
from nnc.ops.checks import require_float


def _channels(x: Value) -> list[Value]:
    require_float(x.type)
    ops.require(x.shape[-1:] == (3,), f"its input {x.type} must have 3 channels")
    return ops.split(x, -1, [1, 1, 1])


def _hue_chroma_value(x: Value) -> tuple[Value, Value, Value]:
    red, green, blue = _channels(x)
    value = ops.Max(ops.Max(red, green), blue)
    chroma = ops.Sub(value, ops.Min(ops.Min(red, green), blue))

    def near(primary: int, ahead: Value, behind: Value) -> Value:
        return ops.Add(ops.Div(ops.Sub(ahead, behind), ops.Mul(chroma, 6)), primary / 3)

    hue = ops.Where(ops.Equal(green, value), near(1, blue, red), near(2, red, green))
    hue = ops.Where(ops.Less(0, chroma), ops.Where(ops.Equal(red, value), near(0, green, blue), hue), 0)
    return ops.Where(ops.Less(hue, 0), ops.Add(hue, 1), hue), chroma, value


def _saturation(chroma: Value, value: Value) -> Value:
    return ops.Where(ops.Less(0, value), ops.Div(chroma, value), 0)


def _rgb(hue: Value, chroma: Value, value: Value) -> Value:
    """Each channel falls from `value` by up to `chroma` as the hue turns away from it."""
    distance = ops.Abs(ops.Sub(ops.Mul(hue, 6), np.array([3, 2, 4], hue.dtype)))
    fall = ops.Mul(ops.Sub(distance, np.array([2, 1, 1], hue.dtype)), np.array([-1, 1, 1], hue.dtype))
    return ops.Sub(value, ops.Mul(chroma, ops.clip(fall, 0, 1)))


def _rgb_to_hsv(x: Value) -> Value:
    hue, chroma, value = _hue_chroma_value(x)
    return ops.concat([hue, _saturation(chroma, value), value], -1)


def _hsv_to_rgb(x: Value) -> Value:
    hue, saturation, value = _channels(x)
    return _rgb(hue, ops.Mul(saturation, value), value)


def _amount(amount: Value, x: Value) -> Value:
    return cast(ops.reshape(amount, ()), x.dtype)


def _adjust_hue(x: Value, delta: Value) -> Value:
    hue, chroma, value = _hue_chroma_value(x)
    return _rgb(ops.FloorMod(ops.Add(hue, _amount(delta, x)), 1), chroma, value)


def _adjust_saturation(x: Value, scale: Value) -> Value:
    hue, chroma, value = _hue_chroma_value(x)
    saturation = ops.clip(ops.Mul(_saturation(chroma, value), _amount(scale, x)), 0, 1)
    return _rgb(hue, ops.Mul(saturation, value), value)


def _adjust_contrast(x: Value, factor: Value) -> Value:
    ops.require(x.rank >= 3, f"its input {x.type} is not an image")
    mean = ops.Reduce("mean", (x.rank - 3, x.rank - 2))(x)
    return ops.Add(ops.Mul(ops.Sub(x, mean), _amount(factor, x)), mean)


CONVERTERS: dict[str, Converter] = {
    "AdjustContrastv2": _adjust_contrast,
    "AdjustHue": _adjust_hue,
    "AdjustSaturation": _adjust_saturation,
    "HSVToRGB": _hsv_to_rgb,
    "RGBToHSV": _rgb_to_hsv,
}
