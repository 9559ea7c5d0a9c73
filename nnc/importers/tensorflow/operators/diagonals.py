"""Diagonals of matrices. `tf.eye` builds one too."""

import numpy as np

from nnc import ops
from nnc.errors import Unsupported
from nnc.importers.operands import integer, integers
from nnc.importers.source import Converter
from nnc.ir import INT32, Array, Value, constant, limits


def _offset(k: Value | None) -> int:
    """How far the diagonal lies above the main one. `align` concerns only a band of several."""
    offsets = {0} if k is None else set(integers(k, "diagonal"))
    if len(offsets) != 1:
        raise Unsupported("it works on a band of several diagonals")
    return offsets.pop()


def _places(x: Value, k: Value | None) -> Array:
    """Where the diagonal's elements lie in a flattened matrix."""
    ops.require(x.rank >= 2, f"expected matrices, not {x.type}")
    return limits.arange(x.shape[-2] * x.shape[-1], INT32).reshape(x.shape[-2:]).diagonal(_offset(k))


def _part(x: Value, k: Value | None = None, padding: Value | None = None, *, align: str = "") -> Value:
    return ops.Gather(x.rank - 2)(ops.reshape(x, (*x.shape[:-2], -1)), constant(_places(x, k).copy()))


def _set(x: Value, diagonal: Value, k: Value, *, align: str = "") -> Value:
    fits = diagonal.shape == (*x.shape[:-2], len(_places(x, k)))
    ops.require(fits, f"{diagonal.type} is not a diagonal of {x.type}")
    rows, columns = np.indices(x.shape[-2:], INT32)
    is_on = columns - rows == _offset(k)
    return ops.Where(is_on, ops.Gather(x.rank - 2)(diagonal, np.minimum(rows, columns) * is_on), x)


def _matrices(diagonal: Value, k: Value, rows: Value, columns: Value, padding: Value, *, align: str = "") -> Value:
    """An extent of -1 is the least that fits. If both are, the matrices are square."""
    length, offset, stated = diagonal.shape[-1], _offset(k), (integer(rows, "rows"), integer(columns, "columns"))
    least = [length + abs(offset)] * 2 if stated == (-1, -1) else [length - min(offset, 0), length + max(offset, 0)]
    extents = [smallest if extent == -1 else extent for extent, smallest in zip(stated, least, strict=True)]
    return _set(ops.broadcast_to(padding, (*diagonal.shape[:-1], *extents)), diagonal, k)


def _band_part(x: Value, lower: Value, upper: Value) -> Value:
    """A negative count keeps the whole triangle."""
    (rows, columns), below, above = x.shape[-2:], integer(lower, "band"), integer(upper, "band")
    limits.require_table(rows, columns)
    distance = limits.arange(columns) - limits.arange(rows)[:, None]
    return ops.Where(((below < 0) | (-distance <= below)) & ((above < 0) | (distance <= above)), x, 0)


CONVERTERS: dict[str, Converter] = {
    "MatrixBandPart": _band_part,
    **dict.fromkeys(["MatrixDiagV2", "MatrixDiagV3"], _matrices),
    **dict.fromkeys(["MatrixDiagPart", "MatrixDiagPartV2", "MatrixDiagPartV3"], _part),
    **dict.fromkeys(["MatrixSetDiagV2", "MatrixSetDiagV3"], _set),
}
