"""Sequences of tensors, as PyTorch exports `split` and `unbind`. They exist only during import."""

from collections.abc import Sequence

from nnc import ops
from nnc.importers.onnx.operators.common import known_int
from nnc.importers.onnx.operators.table import converts
from nnc.importers.operands import known_ints
from nnc.ir import BOOL, INT64, TensorType, Value, constant

# A sequence may only be the result of a maker, and the first input of a reader. `OnnxGraph` sees to that.
SEQUENCE_MAKERS = frozenset(
    {"SequenceConstruct", "SequenceEmpty", "SequenceErase", "SequenceInsert", "SplitToSequence"}
)
SEQUENCE_READERS = frozenset({"ConcatFromSequence", "SequenceAt", "SequenceErase", "SequenceInsert", "SequenceLength"})


class _Tensors(Value):
    def __init__(self, items: Sequence[Value]) -> None:
        super().__init__(TensorType((), BOOL))
        self.items = list(items)


def _index(position: Value | None, sequence: _Tensors, last: int) -> int:
    count = len(sequence.items)
    index = known_int(position, "position") if position else last
    ops.require(-count <= index <= last and last >= 0, f"position {index} is out of range for {count} tensors")
    return index + count * (index < 0)


@converts("SequenceEmpty")
def empty(*, dtype: int = 0) -> Value:
    return _Tensors([])


@converts("SequenceConstruct")
def construct(*items: Value) -> Value:
    return _Tensors(items)


@converts("SplitToSequence")
def split(x: Value, lengths: Value | None = None, *, axis: int = 0, keepdims: int = 1) -> Value:
    if lengths and lengths.rank:
        return _Tensors(ops.split(x, axis, known_ints(lengths, "sizes")))
    extent, length = x.shape[ops.normalize_axis(axis, x.rank)], known_int(lengths, "size") if lengths else 1
    ops.require(length > 0, f"cannot split into parts of {length}")
    parts = [ops.slice_axes(x, {axis: slice(start, start + length)}) for start in range(0, extent, length)]
    return _Tensors(parts if keepdims or lengths else [ops.squeeze(part, [axis]) for part in parts])


@converts("SequenceInsert")
def insert(sequence: _Tensors, item: Value, position: Value | None = None) -> Value:
    index = _index(position, sequence, last=len(sequence.items))
    return _Tensors([*sequence.items[:index], item, *sequence.items[index:]])


@converts("SequenceErase")
def erase(sequence: _Tensors, position: Value | None = None) -> Value:
    index = _index(position, sequence, last=len(sequence.items) - 1)
    return _Tensors(sequence.items[:index] + sequence.items[index + 1 :])


@converts("SequenceAt")
def item_at(sequence: _Tensors, position: Value) -> Value:
    return sequence.items[_index(position, sequence, last=len(sequence.items) - 1)]


@converts("SequenceLength")
def length_of(sequence: _Tensors) -> Value:
    return constant(len(sequence.items), INT64)


@converts("ConcatFromSequence")
def join(sequence: _Tensors, *, axis: int, new_axis: int = 0) -> Value:
    return ops.concat([ops.unsqueeze(item, [axis]) if new_axis else item for item in sequence.items], axis)
