"""FindPeaks: where each channel of a heat map [1, height, width, channels] is highest, to a fraction of a pixel."""

from pathlib import Path

import numpy as np

import nnc


def infer(heat, *, temperature=1.0):
    """The positions, as (x, y) for each channel, and the heights."""
    if len(heat.shape) != 4 or heat.shape[0] != 1 or heat.dtype != np.float32:
        raise ValueError(f"expected float32 [1, height, width, channels], not {heat.dtype} {heat.shape}")
    if not temperature > 0:
        raise ValueError("the temperature must be positive")
    channels = heat.shape[3]
    return [((channels, 2), np.float32), ((channels,), np.float32)]


def evaluate(heat, *, temperature):
    """The mean position under a softmax of each channel."""
    heights = heat[0].max(axis=(0, 1))
    if not np.isfinite(heights).all():
        raise ValueError("a channel has no finite peak")
    weights = np.exp((heat[0] - heights) / temperature)
    y, x = np.indices(weights.shape[:2])
    positions = np.einsum("hwc,hwp->cp", weights, np.stack([x, y], axis=-1)) / weights.sum(axis=(0, 1))[:, None]
    return positions, heights


find_peaks = nnc.CustomOperator(
    "FindPeaks",
    domain="com.example",
    infer=infer,
    evaluate=evaluate,
    source=Path(__file__).with_name("find_peaks.c"),
    function="find_peaks",
)
