"""Sequences of tensors, as PyTorch exports `split` and `unbind`. They exist only during import."""

from collections.abc import Iterable, Sequence
from math import prod

from onnx import GraphProto

from nnc import ops
from nnc.errors import Unsupported
from nnc.importers.onnx.layers import captured_names, domain_of, subgraphs
from nnc.importers.onnx.operators.common import converts, known_int, scalar, to_front
from nnc.importers.operands import known_extents
from nnc.ir import BOOL, INT64, TensorType, Value, constant, divide_up, fixed

# A sequence may only be the result of a maker, the first input of a reader, or handed on. `OnnxGraph` sees to that.
SEQUENCE_MAKERS = frozenset(
    {"SequenceConstruct", "SequenceEmpty", "SequenceErase", "SequenceInsert", "SplitToSequence"}
)
SEQUENCE_READERS = frozenset({"ConcatFromSequence", "SequenceAt", "SequenceErase", "SequenceInsert", "SequenceLength"})
SEQUENCE_CARRIERS = frozenset({"Identity", "If", "Loop"})


class Tensors(Value):
    """`stack`, where it is at hand, has the items as its rows. Code that uses it does not grow with their count."""

    def __init__(self, items: Sequence[Value], stack: Value | None = None) -> None:
        super().__init__(TensorType((), BOOL))
        self.items, self.stack = list(items), stack

    def stacked(self) -> Value:
        if len({item.type for item in self.items}) != 1:
            raise Unsupported("its output shape depends on the data, which chooses from tensors of several shapes")
        return self.stack or ops.concat([ops.unsqueeze(item, [0]) for item in self.items], 0)

    def extended(self, rows: Value) -> "Tensors":
        added = [ops.squeeze(row, [0]) for row in ops.split(rows, 0, [1] * fixed(rows.shape[0]))]
        return Tensors([*self.items, *added], None if self.items or not added else rows)


def sequence_names(graph: GraphProto, given: Iterable[str] = ()) -> set[str]:
    """The graph's sequences, if those that it is `given` are."""
    names = set(given)
    for node in (node for node in graph.node if not domain_of(node)):
        if node.op_type in SEQUENCE_MAKERS:
            names.update(filter(None, node.output))
        elif node.op_type == "If":
            for branch in subgraphs(node):
                inner = sequence_names(branch, names)
                names.update(name for name, x in zip(node.output, branch.output, strict=False) if x.name in inner)
        elif node.op_type in SEQUENCE_CARRIERS:
            carried = node.input[2:] if node.op_type == "Loop" else node.input
            names.update(name for name, source in zip(node.output, carried, strict=False) if name and source in names)
    return names


def only_appends(body: GraphProto, given: str, result: str) -> bool:
    """Whether a loop's body does nothing with a sequence but add one tensor to its end."""
    reads = [name for node in body.node for name in (*node.input, *captured_names(node))] + [
        x.name for x in body.output
    ]
    appends = (node for node in body.node if node.op_type == "SequenceInsert" and not any(node.input[2:]))
    is_appended = any((node.input[:1], node.output[:1]) == ([given], [result]) for node in appends)
    return is_appended and reads.count(given) == reads.count(result) == 1


def _index(position: Value | None, sequence: Tensors, last: int) -> int:
    count = len(sequence.items)
    index = known_int(position, "position") if position else last
    ops.require(-count <= index <= last and last >= 0, f"position {index} is out of range for {count} tensors")
    return index + count * (index < 0)


@converts("SequenceEmpty")
def empty(*, dtype: int = 0) -> Value:
    return Tensors([])


@converts("SequenceConstruct")
def construct(*items: Value) -> Value:
    return Tensors(items)


@converts("SplitToSequence")
def split(x: Value, lengths: Value | None = None, *, axis: int = 0, keepdims: int = 1) -> Value:
    if lengths and lengths.rank:
        return Tensors(ops.split(x, axis, known_extents(lengths, "sizes")))
    extent = x.shape[ops.normalize_axis(axis, x.rank)]
    (length,) = known_extents(lengths, "size") if lengths else [1]
    ops.require_at_least(length, 1, f"cannot split into parts of {length}")
    count = divide_up(extent, length)
    parts = [ops.slice_axes(x, {axis: slice(k * length, (k + 1) * length)}) for k in range(count)]
    # The specification ignores `keepdims` beside a size, but PyTorch's `unbind` and ONNX Runtime do not.
    items = parts if keepdims or length > 1 else [ops.squeeze(part, [axis]) for part in parts]
    if length != 1 or not items:
        return Tensors(items)
    return Tensors(items, ops.reshape(ops.transpose(x, to_front(axis, x.rank)), (extent, *items[0].shape)))


@converts("SequenceInsert")
def insert(sequence: Tensors, item: Value, position: Value | None = None) -> Value:
    index = _index(position, sequence, last=len(sequence.items))
    return Tensors([*sequence.items[:index], item, *sequence.items[index:]])


@converts("SequenceErase")
def erase(sequence: Tensors, position: Value | None = None) -> Value:
    index = _index(position, sequence, last=len(sequence.items) - 1)
    return Tensors(sequence.items[:index] + sequence.items[index + 1 :])


@converts("SequenceAt")
def item_at(sequence: Tensors, position: Value) -> Value:
    if position.data is None:
        return ops.Gather(0)(sequence.stacked(), scalar(position, "position"))
    return sequence.items[_index(position, sequence, last=len(sequence.items) - 1)]


@converts("SequenceLength")
def length_of(sequence: Tensors) -> Value:
    return constant(len(sequence.items), INT64)


@converts("ConcatFromSequence")
def join(sequence: Tensors, *, axis: int, new_axis: int = 0) -> Value:
    if stack := sequence.stack:
        along = ops.normalize_axis(axis, stack.rank - (not new_axis))
        moved = ops.transpose(stack, ops.Transpose(to_front(along, stack.rank)).inverse.permutation)
        before, after = moved.shape[:along], moved.shape[along + 2 :]
        return moved if new_axis else ops.reshape(moved, (*before, prod(moved.shape[along : along + 2]), *after))
    return ops.concat([ops.unsqueeze(item, [axis]) if new_axis else item for item in sequence.items], axis)
