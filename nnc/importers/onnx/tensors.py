"""ONNX's element types and stored tensors."""

import os
from pathlib import Path

import numpy as np
from onnx import SparseTensorProto, TensorProto, ValueInfoProto, helper, numpy_helper

from nnc.errors import InvalidModel, Unsupported
from nnc.files import require_content
from nnc.importers.refusals import IN_FLOAT32
from nnc.importers.source import Declaration
from nnc.ir import Array, DType, TensorType, limits
from nnc.ir.types import ELEMENT_TYPES
from nnc.ops import require

_MOST_DIGITS = 20
_DTYPES: dict[int, DType] = {helper.np_dtype_to_tensor_dtype(dtype): dtype for dtype in ELEMENT_TYPES}
_TYPE_NAMES = {code: name.lower() for name, code in TensorProto.DataType.items() if code != TensorProto.UNDEFINED}


def element_type(code: int, holder: str = "its result") -> DType:
    require(code in _TYPE_NAMES, f"{holder} has the unknown element type {code}")
    if code not in _DTYPES:
        hint = IN_FLOAT32 if "float" in _TYPE_NAMES[code] else None
        raise Unsupported(f"{holder} is of {_TYPE_NAMES[code]}, which nnc does not compute with", hint)
    return _DTYPES[code]


def declared_type(info: ValueInfoProto) -> Declaration:
    if (kind := info.type.WhichOneof("value")) not in (None, "tensor_type"):
        raise Unsupported(f"{info.name!r} is of {kind.replace('_', ' ')}, but nnc's inputs and outputs are tensors")
    tensor = info.type.tensor_type
    # Some exporters write an unknown extent as -1.
    shape = tuple(d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else None for d in tensor.shape.dim)
    dtype = element_type(tensor.elem_type, f"the tensor {info.name!r}") if tensor.elem_type else None
    return Declaration(shape if tensor.HasField("shape") else None, dtype)


def stored_type(tensor: TensorProto) -> TensorType:
    return TensorType(tuple(tensor.dims), element_type(tensor.data_type, f"the tensor {tensor.name!r}"))


def read_tensor(tensor: TensorProto | SparseTensorProto, model_path: Path) -> Array:
    if isinstance(tensor, SparseTensorProto):
        return _read_sparse(tensor, model_path)
    expected = stored_type(tensor)
    if tensor.data_location == TensorProto.EXTERNAL:
        return _read_external(tensor, expected, model_path)
    try:
        return numpy_helper.to_array(tensor)
    except ValueError:
        raise InvalidModel(f"the data of the tensor {tensor.name!r} does not match its type, {expected}") from None


def _read_sparse(tensor: SparseTensorProto, model_path: Path) -> Array:
    values, indices = read_tensor(tensor.values, model_path), read_tensor(tensor.indices, model_path)
    limits.spend_bytes(TensorType(tuple(tensor.dims), values.dtype).nbytes)
    dense = np.zeros(tuple(tensor.dims), values.dtype)
    try:
        target, index = (dense.reshape(-1), (indices,)) if indices.ndim == 1 else (dense, tuple(indices.T))
        target.reshape(-1)[np.ravel_multi_index(index, target.shape)] = values
    except (TypeError, ValueError):
        raise InvalidModel(f"the indices of the sparse tensor {tensor.values.name!r} do not fit it") from None
    return dense


def _read_external(tensor: TensorProto, expected: TensorType, model_path: Path) -> Array:
    entries = {entry.key: str(entry.value) for entry in tensor.external_data}
    file = _data_file(entries.get("location", ""), model_path)
    offset, length = entries.get("offset", "0"), entries.get("length", str(expected.nbytes))
    fits = all(x.isdecimal() and len(x) <= _MOST_DIGITS for x in (offset, length)) and int(length) == expected.nbytes
    require(fits, f"the offset and length of the tensor {tensor.name!r} in {file.name} do not fit its type, {expected}")
    if expected.nbytes:
        require_content(file, "the weights file")
    if int(offset) + expected.nbytes > file.stat().st_size:
        raise InvalidModel(f"the weights file {file} is cut short", "download or export it again")
    limits.read_part(file.resolve(), expected.nbytes)
    return np.fromfile(file, expected.dtype, expected.size, offset=int(offset)).reshape(expected.shape)


def _data_file(location: str, model_path: Path) -> Path:
    """A model must not be able to copy any file on this machine into the library that it becomes."""
    require(location != "" and "\0" not in location, "an external tensor names no file")
    file = model_path.parent / location
    # Download caches link the model and its weights into one other folder.
    folders = model_path.parent.resolve(), model_path.resolve().parent
    real = Path(os.path.realpath(file))  # Unlike `resolve`, it lets a loop of links be a missing file.
    if not any(real.is_relative_to(folder) for folder in folders):
        raise InvalidModel(
            f"the weights file {location!r} lies outside the model's folder", "keep the weights beside the model"
        )
    if not file.is_file():
        raise InvalidModel(f"the weights file {file} is missing", "copy it along with the model")
    return file
