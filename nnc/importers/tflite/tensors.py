"""A tensor's table: its type, its shape and its stored values."""

from math import prod
from typing import Any

import numpy as np

from nnc.errors import InvalidModel, Unsupported
from nnc.importers.tflite.file import items, text
from nnc.importers.tflite.schema import circle, name_of
from nnc.importers.tflite.sparsity import densify
from nnc.ir import Array, DType, TensorType
from nnc.ir.types import ELEMENT_TYPES

_TYPES = circle.TensorType.TensorType
_DTYPES = {getattr(_TYPES, dtype.name.upper()): dtype for dtype in ELEMENT_TYPES}
COMPLEX_TYPES: dict[int, DType] = {_TYPES.COMPLEX64: np.dtype(np.complex64), _TYPES.COMPLEX128: np.dtype(np.complex128)}


def element_type(code: int) -> DType:
    if code not in _DTYPES:
        raise Unsupported(f"tensors of type {name_of(_TYPES, code)} are not supported")
    return _DTYPES[code]


def type_code(dtype: DType) -> int:
    return int(getattr(_TYPES, dtype.name.upper()))


def is_integer(tensor: Any) -> bool:
    return tensor.type in _DTYPES and _DTYPES[tensor.type].kind in "iu"


def declared_shape(tensor: Any) -> tuple[int | None, ...]:
    """The signature marks an open extent with -1. The shape then holds 1, unless someone has chosen a size."""
    shape, signature = items(tensor.shape), items(tensor.shapeSignature)
    if len(signature) != len(shape):
        signature = shape
    return tuple(None if n < 0 or (n == 1 and mark < 0) else n for n, mark in zip(shape, signature, strict=True))


def stored_values(tensor: Any, data: Array) -> Array | None:
    """A view of `data`, unless the tensor is sparse. None if the tensor is not a constant."""
    # Circle's field for compression has the place of TFLite's field for a buffer in another file.
    if tensor.compressionType:
        raise Unsupported(f"the tensor {text(tensor.name)!r} is compressed or stored in another file")
    if not data.size and tensor.sparsity is None and prod(items(tensor.shape)) != 0:
        return None
    if tensor.type in COMPLEX_TYPES and data.size == prod(items(tensor.shape)) * COMPLEX_TYPES[tensor.type].itemsize:
        return data.view(COMPLEX_TYPES[tensor.type]).reshape(items(tensor.shape))
    dense = TensorType(tuple(items(tensor.shape)), element_type(tensor.type))
    if data.size % dense.dtype.itemsize or (tensor.sparsity is None and data.size != dense.nbytes):
        raise InvalidModel(f"the tensor {text(tensor.name)!r} is {dense}, but holds {data.size} bytes")
    values = data != 0 if dense.dtype == np.bool_ else data.view(dense.dtype)
    return values.reshape(dense.shape) if tensor.sparsity is None else densify(values, dense.shape, tensor.sparsity)
