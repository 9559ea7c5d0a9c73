"""Writing at places that another tensor holds."""

from dataclasses import dataclass

import numpy as np

from nnc.ir import INT32, Array, Op, TensorType
from nnc.ops.checks import common_dtype, require
from nnc.ops.elementwise import Function
from nnc.ops.sums import sum_type


@dataclass(frozen=True)
class Scatter(Op):
    """x, in which `updates[k]` replaces the row `places[k]`, or is combined with it, for each k in turn.

    An update whose place is no row of x is left out.
    """

    combine: Function | None = None

    def infer(self, x: TensorType, places: TensorType, updates: TensorType) -> TensorType:
        common_dtype(x, updates)
        require(places.dtype == INT32, f"the places {places} are not int32")
        fits = x.rank > 0 and updates.shape == (*places.shape, *x.shape[1:])
        require(fits, f"the updates {updates} do not fit the indices")
        if self.combine:
            self.combine.infer(x, x)
        return x

    def evaluate(self, x: Array, places: Array, updates: Array) -> Array:
        result = x.astype(sum_type(x.dtype, places.size) if self.combine else x.dtype)
        inside = (places >= 0) & (places < len(x))
        if self.combine:
            assert isinstance(self.combine.meaning, np.ufunc)
            self.combine.meaning.at(result, places[inside], updates[inside].astype(result.dtype))
        else:
            result[places[inside]] = updates[inside]
        return result.astype(x.dtype, copy=False)
