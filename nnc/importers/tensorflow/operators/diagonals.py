"""Diagonals of matrices. `tf.eye` builds one too."""

from nnc import ops
from nnc.errors import Unsupported
from nnc.importers.operands import cast, extents, integers
from nnc.importers.source import Converter
from nnc.importers.tf_common.indexing import above_diagonal
from nnc.ir import INT32, Value, maximum, minimum


def _offset(k: Value | None) -> int:
    """How far the diagonal lies above the main one. `align` concerns only a band of several."""
    offsets = {0} if k is None else set(integers(k, "diagonal"))
    if len(offsets) != 1:
        raise Unsupported("it works on a band of several diagonals")
    return offsets.pop()


def _places(x: Value, k: Value | None) -> Value:
    """Where the diagonal's elements lie in a flattened matrix."""
    ops.require(x.rank >= 2, f"expected matrices, not {x.type}")
    (rows, columns), row, column = x.shape[-2:], max(-_offset(k), 0), max(_offset(k), 0)
    length = maximum(minimum(rows - row, columns - column), 0)
    return ops.Add(ops.Mul(ops.arange(length, INT32), columns + 1), row * columns + column)


def _part(x: Value, k: Value | None = None, padding: Value | None = None, *, align: str = "") -> Value:
    places = _places(x, k)
    return ops.Gather(x.rank - 2)(ops.reshape(x, (*x.shape[:-2], x.shape[-2] * x.shape[-1])), places)


def _set(x: Value, diagonal: Value, k: Value, *, align: str = "") -> Value:
    fits = diagonal.shape == (*x.shape[:-2], _places(x, k).size)
    ops.require(fits, f"{diagonal.type} is not a diagonal of {x.type}")
    rows, columns = (ops.arange(extent, INT32) for extent in x.shape[-2:])
    is_on = ops.Equal(above_diagonal(*x.shape[-2:]), _offset(k))
    places = ops.Where(is_on, ops.Min(ops.unsqueeze(rows, [1]), columns), 0)
    return ops.Where(is_on, ops.Gather(x.rank - 2)(diagonal, places), x)


def _matrices(diagonal: Value, k: Value, rows: Value, columns: Value, padding: Value, *, align: str = "") -> Value:
    """An extent of -1 is the least that fits. If both are, the matrices are square."""
    length, offset, stated = (
        diagonal.shape[-1],
        _offset(k),
        (*extents(rows, "rows", 1), *extents(columns, "columns", 1)),
    )
    least = [length + abs(offset)] * 2 if stated == (-1, -1) else [length - min(offset, 0), length + max(offset, 0)]
    shape = [smallest if extent == -1 else extent for extent, smallest in zip(stated, least, strict=True)]
    return _set(ops.broadcast_to(padding, (*diagonal.shape[:-1], *shape)), diagonal, k)


def _band_part(x: Value, lower: Value, upper: Value) -> Value:
    """A negative count keeps the whole triangle."""
    ops.require(x.rank >= 2, f"expected matrices, not {x.type}")
    distance = cast(above_diagonal(*x.shape[-2:]), lower.dtype)
    sides = ((ops.reshape(count, ()), side) for count, side in ((lower, ops.Neg(distance)), (upper, distance)))
    return ops.Where(ops.And(*(ops.Or(ops.Less(count, 0), ops.LessEqual(side, count)) for count, side in sides)), x, 0)


CONVERTERS: dict[str, Converter] = {
    "MatrixBandPart": _band_part,
    **dict.fromkeys(["MatrixDiagV2", "MatrixDiagV3"], _matrices),
    **dict.fromkeys(["MatrixDiagPart", "MatrixDiagPartV2", "MatrixDiagPartV3"], _part),
    **dict.fromkeys(["MatrixSetDiagV2", "MatrixSetDiagV3"], _set),
}
