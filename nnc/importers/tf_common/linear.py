"""Transposed convolutions."""

from collections.abc import Sequence
from dataclasses import replace

from nnc import ops
from nnc.ir import Shape


def backward_conv(forward: ops.Window, extents: Shape, result: Sequence[int], groups: int = 1) -> ops.ConvTranspose:
    """The result starts where the forward convolution's padding would end, and is cut or lengthened to its shape."""
    before = [skipped for skipped, _ in forward.pads]
    whole = ops.ConvTranspose(replace(forward, pads=((0, 0),) * forward.rank)).extents(extents)
    surplus = [n - skipped - kept for n, skipped, kept in zip(whole, before, result, strict=True)]
    pads = tuple((skipped, max(n, 0)) for skipped, n in zip(before, surplus, strict=True))
    lengthened = tuple(max(-n, 0) for n in surplus) if min(surplus) < 0 else ()
    return ops.ConvTranspose(replace(forward, pads=pads), groups, lengthened)
