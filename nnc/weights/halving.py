"""Storing weights as float16 wherever that loses nothing. cpp_runtime/model/halves.h describes the format."""

import struct
from collections.abc import Sequence

import numpy as np

from nnc.ir import Array, aligned

_ESCAPE = 0x7FFF
_EXPONENTS = 30  # Of float16's normal numbers.
_MOST_WORTHWHILE = 0.875  # Of the size: for less gain, weights are better mapped than unpacked.


def halved_segments(parts: Sequence[Array]) -> list[bytes]:
    """None where the gain is too small."""
    segments = [_segment(part) for part in parts]
    size = sum(map(len, segments))
    if aligned(size) > _MOST_WORTHWHILE * sum(aligned(part.nbytes) for part in parts) or not size:
        return []
    return [*segments, bytes(aligned(size) - size)]


def _segment(array: Array) -> bytes:
    plain = array.tobytes().ljust(aligned(array.nbytes), b"\0")
    words = np.frombuffer(plain, "<u4")
    exponents, is_zero = (words >> 23 & 0xFF).astype(np.int16), words << 1 == 0
    is_short = (words & 0x1FFF == 0) & (exponents > 0)
    # The scale under which most of them are normal numbers.
    counts = np.bincount(exponents[is_short], minlength=256)
    offset = int(np.convolve(counts[1:255], np.ones(_EXPONENTS, int), "valid").argmax())
    fits = is_zero | (is_short & (exponents > offset) & (exponents <= offset + _EXPONENTS))
    exceptions: Array = words[~fits]
    if 2 * len(exceptions) >= len(words):
        return struct.pack("<IIQ", 0, 0, len(words)) + plain
    magnitudes = np.where(is_zero, 0, (words >> 13 & 0x3FFFF) - np.uint32(offset << 10))
    halves: Array = np.where(fits, words >> 16 & 0x8000 | magnitudes, _ESCAPE).astype("<u2")
    return struct.pack("<IIQ", 1, offset, len(words)) + halves.tobytes() + exceptions.tobytes()
