"""Compute only the rows that are read: a classifier's first token, or a language model's last."""

from math import prod
from typing import NamedTuple

from nnc import ops
from nnc.ir import Graph, Node, Value, most
from nnc.ops.checks import replaced
from nnc.ops.low_bit import LowBitDense, QuantizeGroups
from nnc.passes.rewrite import replace_node


class _Rows(NamedTuple):
    axis: int
    span: ops.Span

    def of(self, x: Value) -> Value:
        return ops.slice_axes(x, {self.axis: self.span})


def hoist_rows(graph: Graph) -> Graph:
    """f(x)[rows] == f(x[rows]), for an f that treats each row alone."""
    graph = graph.copy()
    wanted = _wanted_rows(graph)
    cut: dict[Value, Value] = {}
    for node in graph.nodes:
        if isinstance(node.op, ops.Slice) and node.inputs[0] in cut:
            replace_node(graph, node, cut[node.inputs[0]])
        elif node in wanted and (_is_product(node) or any(x in cut for x in node.inputs)):
            rows, read = wanted[node], _rows_read(node, wanted[node]) or {}
            operands = [cut.get(x) or read[x].of(x) if x in read else x for x in node.inputs]
            if isinstance(op := node.op, ops.Reshape):
                op = ops.Reshape(replaced(op.shape, rows.axis, rows.span.length))
            cut |= zip(node.outputs, op.apply(*operands, name=node.name), strict=True)
    return graph


def _wanted_rows(graph: Graph) -> dict[Node, _Rows]:
    """The nodes that can compute some rows alone, and whose users all read the same few."""
    wanted: dict[Node, _Rows] = {}

    def read_by(user: Node, x: Value) -> _Rows | None:
        if not isinstance(user.op, ops.Slice):
            return (_rows_read(user, wanted[user]) or {}).get(x) if user in wanted else None
        cuts = [_Rows(axis, span) for axis, span in enumerate(user.op.spans) if span != ops.Span(0, x.shape[axis])]
        return cuts[0] if len(cuts) == 1 and 2 * most(user.output.size) <= most(x.size) else None

    for node in reversed(graph.nodes):
        demands = {read_by(user, y) for y in node.outputs for user in y.users}
        if len(demands) == 1 and (rows := demands.pop()) and _rows_read(node, rows):
            wanted[node] = rows
    return wanted


def _rows_read(node: Node, rows: _Rows) -> dict[Value, _Rows] | None:
    """What these rows of the result need of the operands that they do not need whole."""
    op, y, axis = node.op, node.outputs[0], rows.axis
    if isinstance(op, ops.Pointwise) and not op.may_fail(node.inputs):
        aligned = ((x, axis - y.rank + x.rank) for x in node.inputs)
        return {x: rows._replace(axis=k) for x, k in aligned if k >= 0 and x.shape[k] != 1}
    if not node.inputs or (x := node.inputs[0]) in node.inputs[1:]:
        return None
    if isinstance(op, ops.Reshape):
        place = prod(y.shape[:axis]), y.shape[axis]
        same = [k for k in range(x.rank) if (prod(x.shape[:k]), x.shape[k]) == place]
        return {x: rows._replace(axis=same[0])} if same else None
    if isinstance(op, ops.Normalize | ops.Reduce):
        return None if axis in op.axes else {x: rows}
    if isinstance(op, ops.Softmax):
        return None if axis == op.axis else {x: rows}
    if isinstance(op, ops.MatMul):
        return {x: rows._replace(axis=x.rank - 2)} if axis == y.rank - 2 else None
    if axis == y.rank - 1 or not _is_product(node):
        return None
    return dict.fromkeys(node.inputs[:-3] if isinstance(op, LowBitDense) else [x], rows)


def _is_product(node: Node) -> bool:
    """A cut starts at one. Elsewhere it would save little, and part an elementwise step from the layer before it."""
    op = node.op
    is_dense = isinstance(op, ops.Conv | ops.IntegerConv) and op.window.is_pointwise
    return is_dense or isinstance(op, ops.MatMul | LowBitDense | QuantizeGroups)
