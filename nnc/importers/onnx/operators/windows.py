"""ONNX's ways to state a sliding window."""

from dataclasses import replace

from nnc.importers.onnx.operators.common import Ints, before_and_after, choose
from nnc.ops import Window, require

# Whether the odd element of the padding goes first; None where the padding is not computed.
_EXTRA_BEFORE = {"NOTSET": None, "VALID": None, "SAME_UPPER": False, "SAME_LOWER": True}


def extra_goes_before(auto_pad: str) -> bool | None:
    return choose("auto_pad", auto_pad or "NOTSET", _EXTRA_BEFORE)


def stated_window(kernel: Ints, strides: Ints, dilations: Ints, pads: Ints) -> Window:
    return Window.of(kernel, strides or None, dilations or None, before_and_after(pads, len(kernel)) if pads else None)


def auto_padded(window: Window, extents: Ints, auto_pad: str) -> Window:
    require(window.rank == len(extents), f"its {window.rank}-D window does not fit {len(extents)} spatial axes")
    extra_before = extra_goes_before(auto_pad)
    padded = window if extra_before is None else window.same_padded(extents, extra_before)
    agrees = not window.is_padded or (padded == window and auto_pad != "VALID")
    require(agrees, f"its pads contradict auto_pad={auto_pad}")
    return padded


def rounded_up(window: Window, extents: Ints) -> Window:
    """Ceil mode: a last window may overhang the end, provided that it starts before the input ends."""
    pads = []
    for extent, span, stride, (before, after) in zip(extents, window.spans, window.strides, window.pads, strict=True):
        last_start = -((span - extent - before - after) // stride) * stride
        if last_start >= before + extent:
            last_start -= stride
        pads.append((before, max(last_start + span - before - extent, 0)))
    return replace(window, pads=tuple(pads), rule="other")
