"""Operators that pick the best few of many."""

from nnc import ops
from nnc.importers.detection import only, ordered_corners, tally
from nnc.importers.operands import integer, known, require_rank
from nnc.ir import Value


def top_k(x: Value, k: Value) -> tuple[Value, ...]:
    return ops.TopK(ops.normalize_axis(-1, x.rank), integer(k, "k")).apply(x)


def threshold(operand: Value, what: str) -> float:
    return float(known(operand, what).item())


def decay(sigma: Value | None) -> float:
    """Soft suppression's Gaussian, as `Suppress` takes it."""
    width = 0 if sigma is None else threshold(sigma, "sigma")
    ops.require(width >= 0, f"its sigma {width} is negative")
    return 0.5 / width if width else 0.0


def suppressed(boxes: Value, scores: Value, suppress: ops.Suppress) -> tuple[Value, Value, Value]:
    """The indices and the scores of the boxes that are kept, filled up with zeros, and their number."""
    require_rank(boxes, 2, "boxes")
    require_rank(scores, 1, "scores")
    results = suppress.apply(ops.unsqueeze(ordered_corners(boxes), [0]), ops.unsqueeze(scores, [0, 1]))
    kept_scores, kept = (ops.squeeze(x, [0, 1]) for x in results)
    found = ops.LessEqual(0, kept)
    return only(found, kept), only(found, kept_scores), tally(found)
