"""Operators that take, or replace, regular parts of a tensor."""

from nnc import ops
from nnc.importers.offsets import offsets
from nnc.importers.operands import with_rank
from nnc.importers.source import Converter
from nnc.importers.tf_common import slicing
from nnc.ir import INT64, Value, constant, limits
from nnc.ops.control import PutRow


def _dynamic_update_slice(x: Value, update: Value, start: Value) -> Value:
    """A start is moved as far as it takes for the update to fit."""
    fits = update.rank == x.rank and all(n <= extent for n, extent in zip(update.shape, x.shape, strict=True))
    ops.require(fits, f"its update {update.type} does not fit in {x.type}")
    if update.size == 0:
        return x
    if x.rank and update.shape == (1, *x.shape[1:]):
        place = offsets(start, "start")[0].value
        return PutRow()(x, ops.clip(place, 0, x.shape[0] - 1), ops.squeeze(update, [0]))
    covered = constant(True)
    for axis, first in enumerate(slicing.coordinates(start, x, "start")):
        extent, length = x.shape[axis], update.shape[axis]
        if length < extent:
            wanted = ops.Sub(limits.arange(extent, INT64), ops.clip(first, 0, extent - length))
            nearest = ops.clip(wanted, 0, length - 1)
            update = ops.Gather(axis)(update, nearest)
            covered = ops.And(covered, with_rank(ops.Equal(wanted, nearest), x.rank - axis))
    return ops.Where(covered, update, x)


CONVERTERS: dict[str, Converter] = {
    "DYNAMIC_UPDATE_SLICE": _dynamic_update_slice,
    "REVERSE_V2": slicing.reverse,
    "SLICE": slicing.sized_slice,
    "SPLIT": slicing.split,
    "SPLIT_V": slicing.split_v,
    "STRIDED_SLICE": slicing.strided_slice,
    "UNPACK": slicing.unpack,
}
