"""Tensor lists and the older tensor arrays. Either is the stack of its elements, and an array's flow holds that."""

from typing import Any

import numpy as np

from nnc import ops
from nnc.errors import Unsupported
from nnc.importers.control import UnshapedList
from nnc.importers.operands import extents, integers, known
from nnc.importers.source import Converter
from nnc.ir import INT32, Value, constant, fixed, is_sized, least, limits, maximum, symbolic
from nnc.ops.control import PutRow


def _reserve(length: Value, dtype: str) -> Value:
    return UnshapedList(extents(length, "length", 1)[0], np.dtype(dtype))


def _stack(items: Value, element_shape: Value | None = None) -> Value:
    """Elements that were never written are zeros."""
    if not isinstance(items, UnshapedList):
        return items
    shape = extents(element_shape, "element shape") if element_shape else [-1]
    if min(map(least, shape), default=0) < 0:
        raise Unsupported("it reads a list before anything says what shape the elements have")
    return items.shaped(shape)


def _holding(items: Value, element: Value) -> Value:
    items = items.shaped(element.shape) if isinstance(items, UnshapedList) else items
    if items.shape[1:] != element.shape:
        raise Unsupported(f"the elements of a list differ in shape: {list(items.shape[1:])} and {list(element.shape)}")
    return items


def _write(items: Value, index: Value, item: Value, grows: bool) -> Value:
    items = _holding(items, item)
    if (index.data is None or is_sized(items.shape[0])) and not grows:
        return PutRow()(items, ops.reshape(index, ()), item)
    if symbolic(index) is None:
        raise Unsupported("its output shape depends on the data: the list grows", "give the list a fixed size")
    (place,), length = extents(index, "index", 1), items.shape[0]
    ops.require(place >= 0 and (grows or place < length), f"the index {place} leaves a list of {length}")
    gap = ops.broadcast_to(constant(0, item.dtype), (maximum(place - length, 0), *item.shape))
    before, after = (ops.slice_axes(items, {0: part}) for part in (slice(place), slice(place + 1, None)))
    return ops.concat([before, gap, ops.unsqueeze(item, [0]), after], 0)


def _scatter(items: Value, indices: Value, rows: Value, grows: bool) -> Value:
    is_in_order = indices.producer is not None and indices.producer.op == ops.Iota(rows.shape[0], indices.dtype)
    if is_in_order and (items.shape[0] == rows.shape[0] or (grows and items.shape[0] == 0)):
        return rows
    places = integers(indices, "indices", fixed(rows.shape[0]))
    length = max([fixed(items.shape[0]), *(place + 1 for place in places if grows)])
    ops.require(all(0 <= place < length for place in places), f"its indices leave a list of {length}")
    if places == list(range(length)):
        return rows
    zero = ops.broadcast_to(constant(0, rows.dtype), (1, *rows.shape[1:]))
    kept = _holding(items, ops.squeeze(zero, [0]))
    order = np.minimum(limits.arange(length), fixed(kept.shape[0])) + len(places)
    order[places] = range(len(places))
    return ops.Gather(0)(ops.concat([rows, kept, zero], 0), order)


def _length(items: Value) -> Value:
    return constant(items.shape[0], INT32)


def _joined(items: Value) -> list[Value]:
    length, rows, *rest = items.shape
    return [ops.reshape(items, (length * rows, *rest)), ops.broadcast_to(constant(rows, np.int64), [length])]


def _new_array(
    size: Value,
    *,
    dtype: str,
    element_shape: Any,
    dynamic_size: bool,
    clear_after_read: bool,
    identical_element_shapes: bool,
    tensor_array_name: str,
) -> list[Value]:
    """The handle only says whether the array grows."""
    return [constant(dynamic_size), _reserve(size, dtype)]


def _grows(handle: Value) -> bool:
    return bool(known(handle, "tensor array"))


def _pick(items: Value, indices: Value, element_shape: Value | None = None, **_: Any) -> Value:
    return ops.Gather(0)(_stack(items, element_shape), indices)


def _list_stack(items: Value, element_shape: Value, *, element_dtype: str, num_elements: int) -> Value:
    ops.require(num_elements in (-1, items.shape[0]), f"the list has {items.shape[0]} elements, not {num_elements}")
    return _stack(items, element_shape)


CONVERTERS: dict[str, Converter] = {
    "EmptyTensorList": lambda shape, limit, *, element_dtype: _reserve(constant(0), element_dtype),
    "TensorListConcatV2": lambda items, shape, leading, *, element_dtype: _joined(_stack(items, shape)),
    "TensorListFromTensor": lambda x, shape: x,
    "TensorListGather": _pick,
    "TensorListGetItem": _pick,
    "TensorListLength": _length,
    "TensorListPushBack": lambda items, item: _write(items, _length(items), item, grows=True),
    "TensorListReserve": lambda shape, length, *, element_dtype: _reserve(length, element_dtype),
    "TensorListScatterIntoExistingList": lambda items, rows, indices: _scatter(items, indices, rows, grows=True),
    "TensorListSetItem": lambda items, index, item, *, resize_if_index_out_of_bounds=False: _write(
        items, index, item, resize_if_index_out_of_bounds
    ),
    "TensorListStack": _list_stack,
    "TensorArrayV3": _new_array,
    "TensorArrayConcatV3": lambda handle, flow, *, dtype, element_shape_except0: _joined(_stack(flow)),
    "TensorArrayGatherV3": lambda handle, indices, flow, *, dtype, element_shape: _pick(flow, indices),
    "TensorArrayReadV3": lambda handle, index, flow, *, dtype: _pick(flow, index),
    "TensorArrayScatterV3": lambda handle, indices, rows, flow: _scatter(flow, indices, rows, _grows(handle)),
    "TensorArraySizeV3": lambda handle, flow: _length(flow),
    "TensorArrayWriteV3": lambda handle, index, item, flow: _write(flow, index, item, _grows(handle)),
}
