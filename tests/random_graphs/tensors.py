"""A model's tensors, each with its value and its tolerance in every run."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSETS = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
MOST_WHOLE = 2**20  # Sums of whole numbers up to here are exact, in any order.


@dataclass(frozen=True)
class FreeSize:
    name: str
    least: int
    most: int
    step: int
    runs: tuple  # Its value in each.


@dataclass(eq=False, repr=False)
class Tensor:
    """As it is in the first run, which has the largest inputs. The properties hold for all runs."""

    name: str
    value: np.ndarray
    tolerance: np.ndarray | None = None  # Of each element. None if every right implementation gives the same bits.
    node: onnx.NodeProto | None = None
    operands: tuple = ()
    is_constant: bool = False
    grid: tuple | None = None  # The scale and the zero point of a quantized tensor.
    later: tuple = ()  # The same tensor in the other runs.
    dimensions: tuple = ()  # Of an input: the name of each axis that has a free size.
    next: "Tensor | None" = None  # Of an input that is state: the result that the next run finds in it.

    def __post_init__(self):
        self.shape, self.rank, self.size, self.dtype = (
            getattr(self.value, a) for a in ("shape", "ndim", "size", "dtype")
        )

    @property
    def runs(self):
        return (self, *self.later)

    def in_run(self, k):
        return self if self.is_constant else self.runs[k]

    def extents(self, axis):
        return tuple(x.shape[axis] for x in self.runs)

    def is_fixed(self, axis):
        return len(set(self.extents(axis))) == 1

    @property
    def least_shape(self):
        return tuple(min(self.extents(axis)) for axis in range(self.rank))

    @cached_property
    def largest(self):
        return max(float(magnitudes(x.value).max(initial=0)) for x in self.runs)

    @cached_property
    def is_finite(self):
        return all(np.isfinite(x.value).all() for x in self.runs)

    @property
    def is_exact(self):
        return all(x.tolerance is None for x in self.runs)

    @property
    def is_whole(self):
        is_small = self.is_exact and self.largest <= MOST_WHOLE
        return is_small and all(np.array_equal(np.rint(x.value), x.value) for x in self.runs)

    @property
    def loosest(self):
        return max(0 if x.tolerance is None else float(x.tolerance.max(initial=0)) for x in self.runs)

    @property
    def info(self):
        names = dict(enumerate(self.dimensions))
        shape = [names.get(axis) or (n if self.is_fixed(axis) else None) for axis, n in enumerate(self.shape)]
        return helper.make_tensor_value_info(self.name, helper.np_dtype_to_tensor_dtype(self.dtype), shape)


def magnitudes(array):
    """Zero for what is not finite."""
    return np.where(np.isfinite(array), np.abs(array.astype(np.float64)), 0)


def ancestry(results, cuts=()):
    """The tensors that `results` depend on, operands first, going no further back than `cuts`."""
    found = {}

    def visit(tensor):
        if tensor not in found:
            for operand in () if tensor in cuts else tensor.operands:
                visit(operand)
            found[tensor] = None

    for result in results:
        visit(result)
    return list(found)


def nodes_of(tensors):
    return list({id(tensor.node): tensor.node for tensor in tensors if tensor.node}.values())


def make_model(nodes, leaves, outputs):
    inputs = [x.info for x in leaves if not x.is_constant]
    stored = [numpy_helper.from_array(x.value, x.name) for x in leaves if x.is_constant]
    graph = helper.make_graph(nodes, "random", inputs, outputs, stored)
    return helper.make_model(graph, ir_version=10, opset_imports=OPSETS)
